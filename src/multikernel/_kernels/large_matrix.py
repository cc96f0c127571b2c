"""A kernel matrix that exceeds the cache: one principal submatrix is cached, and the rest is computed in tiles."""

from typing import Self

import numpy as np

from multikernel._jit import add_scaled, jit_noalloc
from multikernel._kernels.blocks import EMPTY_BLOCK, KernelBlock, apply_gates, combine_row, combine_terms
from multikernel._kernels.kernel_set import KernelSet, PreparedSamples
from multikernel._kernels.matrix import KernelMatrix
from multikernel._threads import map_in_threads, raise_if_cancelled

_MAX_TILE_ROWS, _TILE_COLUMNS, _MAX_TILE_ENTRIES = 256, 1024, 2**22
_Batch = tuple[np.ndarray, PreparedSamples]  # Sample indices, and the samples at those indices.


class LargeKernelMatrix:
    """A combined kernel matrix that caches its values among at most `capacity` samples.

    The results do not depend on the number of threads.

    Parameters
    ----------
    kernels : KernelSet
    samples : PreparedSamples
    terms : ndarray of shape (n_terms,)
        The weighted terms to sum.
    squared : bool
        Whether the sum is squared element-wise.
    gates : ndarray of shape (n_terms, n_samples), or None
    capacity : int
    """

    def __init__(
        self,
        kernels: KernelSet,
        samples: PreparedSamples,
        terms: np.ndarray,
        squared: bool,
        gates: np.ndarray | None,
        capacity: int,
    ) -> None:
        self._kernels, self._samples, self._terms, self._squared, self._gates = kernels, samples, terms, squared, gates
        self.capacity = capacity
        self.cached_indices = np.empty(0, dtype=np.intp)  # The sample index in each slot of the cache.
        self._cache = np.empty((capacity, capacity))
        self._ridge = np.zeros(len(samples))
        n_rows = _MAX_TILE_ENTRIES // (_TILE_COLUMNS * len(kernels.pairwise_functions))
        self._tile_rows = int(np.clip(n_rows, 16, _MAX_TILE_ROWS))

    def add_diagonal(self, ridge: np.ndarray) -> Self:
        """Add `ridge` (n_samples,) to the diagonal in place, clear the cache, and return this matrix."""
        self._ridge += ridge
        self.cached_indices = self.cached_indices[:0]
        return self

    def cache_rows(self, indices: np.ndarray, n_threads: int) -> KernelMatrix:
        """Cache the submatrix of the samples at `indices`, and return it in the order of the new `cached_indices`.

        `indices` must be at least as long as `cached_indices`. Samples that are already cached keep their slots.
        """
        cached_indices = np.append(self.cached_indices, np.full(len(indices) - len(self.cached_indices), -1))
        is_free = ~np.isin(cached_indices, indices)
        reused_slots, free_slots = np.flatnonzero(~is_free), np.flatnonzero(is_free)
        cached_indices[free_slots] = np.setdiff1d(indices, cached_indices[reused_slots])
        row_batches, slots = self._make_batches(cached_indices[free_slots]), np.concatenate([reused_slots, free_slots])

        def fill_columns(column_start: int) -> None:
            """Evaluate each new sample against the reused samples and the new samples up to itself."""
            column_slots = slots[column_start : column_start + _TILE_COLUMNS]
            columns = cached_indices[column_slots], self._samples.take(cached_indices[column_slots])
            for row_start, rows in zip(range(len(reused_slots), len(slots), self._tile_rows), row_batches, strict=True):
                if column_start < row_start + self._tile_rows:
                    tile = combine_terms(self._make_tile(rows, columns))
                    row_slots = slots[row_start : row_start + self._tile_rows]
                    _scatter_symmetric(self._cache, tile, row_slots, column_slots, row_start - column_start)

        list(map_in_threads(fill_columns, range(0, len(slots), _TILE_COLUMNS), n_threads))
        self._cache[free_slots, free_slots] += self._ridge[cached_indices[free_slots]]
        self.cached_indices = cached_indices
        diagonal = self._cache.diagonal()[: len(slots)].copy()
        return KernelMatrix(EMPTY_BLOCK, diagonal, self._cache, np.arange(len(slots) + 1), np.empty((0, 0)))

    def matvec(self, vector: np.ndarray, indices: np.ndarray, n_threads: int) -> np.ndarray:
        """Return (K · vector)[indices], evaluating K only for the non-zero entries of `vector` (n_samples,)."""
        support_batches = self._make_batches(np.flatnonzero(vector))

        def compute_chunk(start: int) -> np.ndarray:
            chunk_indices = indices[start : start + _TILE_COLUMNS]
            columns = chunk_indices, self._samples.take(chunk_indices)
            out, workspace = self._ridge[chunk_indices] * vector[chunk_indices], np.empty((3, len(chunk_indices)))
            for rows in support_batches:
                _add_weighted_rows(out, self._make_tile(rows, columns), vector[rows[0]], workspace)
            return out

        chunks = map_in_threads(compute_chunk, range(0, len(indices), _TILE_COLUMNS), n_threads)
        return np.concatenate([np.empty(0), *chunks])

    def _make_batches(self, indices: np.ndarray) -> list[_Batch]:
        """Split `indices` into batches, each of which forms the rows of a tile."""
        batches = (indices[start : start + self._tile_rows] for start in range(0, len(indices), self._tile_rows))
        return [(batch, self._samples.take(batch)) for batch in batches]

    def _make_tile(self, rows: _Batch, columns: _Batch) -> KernelBlock:
        raise_if_cancelled()
        (row_indices, left), (column_indices, right), gates = rows, columns, self._gates
        pairwise_values = self._kernels.compute_pairwise(left, right)
        tile = self._kernels.make_block(self._terms, pairwise_values, left, right, self._squared)
        return tile if gates is None else apply_gates(tile, gates[:, row_indices], gates[:, column_indices])


@jit_noalloc
def _add_weighted_rows(out: np.ndarray, block: KernelBlock, vector: np.ndarray, workspace: np.ndarray) -> None:
    """Add Σᵢ vector[i] · (row i of the combined kernel) to `out`. `workspace` has shape (3, n_columns)."""
    for i in range(len(vector)):
        combine_row(workspace[2], block, i, workspace)
        add_scaled(out, vector[i], workspace[2])


@jit_noalloc
def _scatter_symmetric(out: np.ndarray, tile: np.ndarray, rows: np.ndarray, columns: np.ndarray, offset: int) -> None:
    """Write tile[i, j] to out[rows[i], columns[j]] and to out[columns[j], rows[i]], for all j ≤ i + offset.

    The transposed copy processes eight columns at a time, so that it uses all of each cache line that it reads.
    """
    for i in range(len(rows)):
        target, source = out[rows[i]], tile[i]
        for j in range(min(len(columns), i + offset + 1)):
            target[np.uint64(columns[j])] = source[j]
    for start in range(0, len(columns), 8):
        for i in range(len(rows)):
            for j in range(start, min(start + 8, len(columns), i + offset + 1)):
                out[np.uint64(columns[j]), np.uint64(rows[i])] = tile[i, j]
