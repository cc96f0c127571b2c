"""The kernel matrix in the form that the compiled solver reads."""

from typing import NamedTuple

import numpy as np

from multikernel._jit import add_scaled, allocate_aligned, jit_noalloc
from multikernel._kernels.blocks import EMPTY_BLOCK, KernelBlock, combine_row, compute_diagonals


class KernelMatrix(NamedTuple):
    """A kernel matrix whose rows are evaluated on first use and then cached. It is not thread-safe."""

    block: KernelBlock
    diagonal: np.ndarray  # (n_samples,)
    rows: np.ndarray  # (n_samples, ≥ n_samples), filled in order of use so that unused pages are never touched.
    slots: np.ndarray  # (n_samples + 1,): each row's index in `rows`, or −1; the last entry counts the cached rows.
    workspace: np.ndarray

    @classmethod
    def from_block(cls, block: KernelBlock, buffer: np.ndarray) -> "KernelMatrix":
        """Return the lazily evaluated combined kernel of a square `block`, with `buffer` as its row cache."""
        diagonals = compute_diagonals(block.terms, block.row_norms)
        diagonal = (diagonals * block.row_factors**2 if block.row_factors.size else diagonals).sum(axis=0)
        slots = np.full(len(diagonal) + 1, -1)
        slots[-1] = 0
        return cls(block, diagonal**2 if block.squared else diagonal, buffer, slots, allocate_aligned(2, len(diagonal)))

    @classmethod
    def from_array(cls, values: np.ndarray) -> "KernelMatrix":
        """Wrap a fully evaluated matrix of shape (n_samples, ≥ n_samples)."""
        values = np.require(values, np.float64, ["C", "W"])
        return cls(EMPTY_BLOCK, values.diagonal().copy(), values, np.arange(len(values) + 1), np.empty((0, 0)))

    def add_diagonal(self, ridge: np.ndarray) -> "KernelMatrix":
        """Add `ridge` (n_samples,) to the diagonal in place, and return this matrix."""
        cached_indices = np.flatnonzero(self.slots[:-1] >= 0)
        self.rows[self.slots[cached_indices], cached_indices] += ridge[cached_indices]
        self.diagonal[:] += ridge
        return self


@jit_noalloc
def load_row(matrix: KernelMatrix, i: int) -> int:
    """Return the index of row i in `matrix.rows`, evaluating the row first if it is not cached."""
    slots = matrix.slots
    if slots[i] < 0:
        slots[i] = slots[-1]
        slots[-1] += 1
        combine_row(matrix.rows[slots[i], : len(matrix.diagonal)], matrix.block, i, matrix.workspace)
        matrix.rows[slots[i], i] = matrix.diagonal[i]
    return slots[i]


@jit_noalloc
def add_matvec(out: np.ndarray, matrix: KernelMatrix, vector: np.ndarray) -> None:
    """Add K · vector to `out`. Rows with a non-zero coefficient are added four at a time to reduce loads and stores."""
    rows, slots = matrix.rows, matrix.slots
    i0 = i1 = i2 = i3 = n_pending = 0
    for i in range(len(vector)):
        if vector[i] != 0.0:
            if slots[i] < 0:
                load_row(matrix, i)
            i0, i1, i2, i3, n_pending = i, i0, i1, i2, n_pending + 1
        if n_pending == 4:
            row0, row1, row2, row3 = rows[slots[i0]], rows[slots[i1]], rows[slots[i2]], rows[slots[i3]]
            coef0, coef1, coef2, coef3, n_pending = vector[i0], vector[i1], vector[i2], vector[i3], 0
            for k in range(len(vector)):
                out[k] += coef0 * row0[k] + coef1 * row1[k] + coef2 * row2[k] + coef3 * row3[k]
    for _ in range(n_pending):
        add_scaled(out[: len(vector)], vector[i0], rows[slots[i0]])
        i0, i1 = i1, i2
