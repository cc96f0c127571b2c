"""The Gram matrices of the training samples, with the operations that the weighting methods need."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from multikernel._jit import allocate_aligned, jit_noalloc
from multikernel._kernels import blocks
from multikernel._kernels.batched import BatchedGrams
from multikernel._kernels.blocks import KernelBlock, combine_row
from multikernel._kernels.kernel_set import KernelSet, PreparedSamples
from multikernel._kernels.large_matrix import LargeKernelMatrix
from multikernel._kernels.matrix import KernelMatrix
from multikernel._kernels.pairwise import InnerProduct, UserFunction
from multikernel._threads import raise_if_cancelled

DEFAULT_CACHE_SIZE = 1000  # In megabytes.
FLOATS_PER_MEGABYTE = 125_000
_MAX_TILE_ROWS, _MAX_TILE_ENTRIES = 256, 2**22
_CPU_CACHE_ENTRIES, _MAX_STRIP_ENTRIES, _SYMMETRIC_STRIP_ROWS = 2**20, 2**18, 16
_MIN_ON_DEMAND_SAMPLES = 1500
_MIN_HUGE_PAGE_SAMPLES = 1000  # NumPy requests huge pages, which speed up a large matrix more than alignment does.

AnyKernelMatrix = KernelMatrix | LargeKernelMatrix


@dataclass(frozen=True)
class Grams:
    """The Gram matrices of all kernels on one set of samples.

    The pairwise values are cached if they fit in `cache_capacity`. Otherwise each method recomputes them tile by tile,
    and only the combined matrix is stored in full. If that does not fit either, it is a LargeKernelMatrix.

    Attributes
    ----------
    cache_capacity : int
        The maximum number of kernel values and pairwise values to store.
    pairwise_values : ndarray of shape (n_stored_functions, n_total, n_total), or None
        The cached values, possibly of a superset of `samples`.
    row_indices : ndarray
        The indices of `samples` in `pairwise_values`, or ALL_ROWS.
    is_evaluated : bool
        Whether `pairwise_values` contains the kernel values of each term, on exactly `samples`.
    on_demand : bool
        Whether to use a LargeKernelMatrix even if the matrix fits, so that only the required rows are computed.
    """

    kernels: KernelSet
    samples: PreparedSamples
    cache_capacity: int = DEFAULT_CACHE_SIZE * FLOATS_PER_MEGABYTE
    pairwise_values: np.ndarray | None = None
    row_indices: np.ndarray = field(default_factory=lambda: blocks.ALL_ROWS)
    is_evaluated: bool = False
    on_demand: bool = False

    def __len__(self) -> int:
        return len(self.samples)

    def cache_pairwise_values(self, reserved_floats: int | None = None) -> Self:
        """Cache the pairwise values if they and `reserved_floats` (default n_samples²) fit in `cache_capacity`."""
        n_entries = len(self) ** 2
        available_floats = self.cache_capacity - (n_entries if reserved_floats is None else reserved_floats)
        if self.pairwise_values is not None or self.kernels.n_stored_functions * n_entries > available_floats:
            return self
        return replace(self, pairwise_values=self.kernels.compute_pairwise(self.samples, self.samples))

    def take(self, indices: np.ndarray) -> "Grams":
        """Return the Grams of the samples at `indices`. Cached pairwise values are shared, not copied."""
        if len(indices) == len(self) and np.array_equal(indices, np.arange(len(self))):
            return self
        if self.pairwise_values is None:
            return replace(self, samples=self.samples.take(indices))
        row_indices = self.row_indices[indices] if len(self.row_indices) else indices.astype(np.uint32)
        samples = PreparedSamples([], self.samples.norms.take(indices, axis=1))
        return Grams(self.kernels, samples, self.cache_capacity, self.pairwise_values, row_indices)

    def evaluate_kernels(self) -> "Grams":
        """Cache the kernel values of each term, if they are few enough that reading is faster than evaluating."""
        if self.pairwise_values is None or max(len(self.kernels.terms), 32) * len(self) ** 2 > 4 * _CPU_CACHE_ENTRIES:
            return self
        ((_, block),) = self.iter_tiles(self.kernels.terms)
        return self._with_values(blocks.evaluate_terms(block, 0, len(self), len(self)), self.kernels.term_indices)

    def sum_kernels(self, weights: np.ndarray, squared: bool) -> "Grams":
        """Return Grams with a single evaluated kernel, equal to `build_matrix(weights, squared)`."""
        tiles, out = self.iter_tiles(self.kernels.scale_terms(weights), squared), np.empty((len(self), len(self)))
        if self.pairwise_values is None:
            _combine_tiles(out, tiles)
        else:
            _combine_symmetric(out, next(tiles)[1], np.empty((2, len(self))))
        return self._with_values(out[None], np.zeros(1, dtype=int))

    def _with_values(self, values: np.ndarray, term_indices: np.ndarray) -> "Grams":
        """Return Grams whose terms are the evaluated `values`, of shape (n_terms, n_samples, n_samples)."""
        kernels = KernelSet(list(range(len(values))), blocks.make_identity_terms(len(values)), term_indices)
        samples = PreparedSamples([], values.diagonal(axis1=1, axis2=2).copy())
        return Grams(kernels, samples, self.cache_capacity, values, is_evaluated=True)

    def make_batch(self, indices: np.ndarray) -> BatchedGrams:
        """Return the Grams of each problem's sample `indices` (n_problems, n_samples). Requires cached values."""
        if self.is_evaluated:
            return BatchedGrams.from_values(self.kernels, np.asarray(self.pairwise_values), indices)
        ((_, block),) = self.iter_tiles(self.kernels.terms)
        return BatchedGrams.from_block(self.kernels, block, indices)

    def with_kernels(self, kernels: KernelSet, samples: PreparedSamples) -> "Grams":
        """Return Grams for refitted `kernels` on the same samples, reusing the cache if the functions are identical."""
        old, new = self.kernels.pairwise_functions, kernels.pairwise_functions
        if len(old) == len(new) and all(map(_is_same_function, old, new)):
            return Grams(kernels, samples, self.cache_capacity, self.pairwise_values, self.row_indices)
        return Grams(kernels, samples, self.cache_capacity)

    def allocate_buffer(self) -> np.ndarray | None:
        """Return a buffer that calls to `build_matrix` can reuse to avoid page faults.

        Return None if the combined matrix is a LargeKernelMatrix.
        """
        n_samples = len(self)
        if n_samples**2 > self.cache_capacity or (self.on_demand and n_samples > _MIN_ON_DEMAND_SAMPLES):
            return None
        shape = n_samples, n_samples
        return allocate_aligned(*shape) if n_samples < _MIN_HUGE_PAGE_SAMPLES else np.empty(shape)

    def iter_tiles(
        self, terms: np.ndarray, squared: bool = False, gates: np.ndarray | None = None
    ) -> Iterator[tuple[int, KernelBlock]]:
        """Yield (index of the first row, tile) for tiles of `terms` that cover the lower triangle.

        With cached pairwise values there is one square tile. `gates` has shape (n_terms, n_samples).
        """
        max_rows = _MAX_TILE_ENTRIES // (len(self) * len(self.kernels.pairwise_functions))
        n_rows = min(max(max_rows, 1), _MAX_TILE_ROWS) if self.pairwise_values is None else len(self)
        for start in range(0, len(self), n_rows):
            rows, columns = slice(start, start + n_rows), slice(start + n_rows)
            left, right, pairwise_values = self.samples, self.samples, self.pairwise_values
            if pairwise_values is None:
                raise_if_cancelled()
                left, right = left.take(rows), right.take(columns)
                pairwise_values = self.kernels.compute_pairwise(left, right)
            tile = self.kernels.make_block(terms, pairwise_values, left, right, squared, self.row_indices)
            yield start, tile if gates is None else blocks.apply_gates(tile, gates[:, rows], gates[:, columns])

    def build_matrix(
        self, weights: np.ndarray, squared: bool = False, buffer: np.ndarray | None = None
    ) -> AnyKernelMatrix:
        """Return Σₘ weights[m] Kₘ, or its element-wise square. `buffer` is a result of `allocate_buffer`."""
        return self._build_matrix(self.kernels.scale_terms(weights), squared, None, buffer)

    def make_matrix_builder(self, weights: np.ndarray, squared: bool) -> Callable[[int], AnyKernelMatrix]:
        """Return a function from an index to `build_matrix(weights[index], squared)`.

        `weights` has shape (n_candidates, n_kernels). Small matrices are all computed in one matrix product.
        """
        if not self.is_evaluated or len(weights) * len(self) ** 2 > _CPU_CACHE_ENTRIES:
            return lambda index: self.build_matrix(weights[index], squared)
        matrices = np.tensordot(self.kernels.merge_weights(weights), np.asarray(self.pairwise_values), 1)
        return lambda index: KernelMatrix.from_array(matrices[index] ** 2 if squared else matrices[index])

    def build_gated_matrix(self, gates: np.ndarray, buffer: np.ndarray | None = None) -> AnyKernelMatrix:
        """Return Σₘ gates[m, i] Kₘ(i, j) gates[m, j], for `gates` of shape (n_kernels, n_samples)."""
        return self._build_matrix(self.kernels.terms[self.kernels.term_indices], False, gates, buffer)

    def _build_matrix(
        self, terms: np.ndarray, squared: bool, gates: np.ndarray | None, buffer: np.ndarray | None
    ) -> AnyKernelMatrix:
        buffer = self.allocate_buffer() if buffer is None else buffer
        if buffer is None:
            capacity = min(len(self), math.isqrt(self.cache_capacity))
            return LargeKernelMatrix(self.kernels, self.samples, terms, squared, gates, capacity)
        tiles = self.iter_tiles(terms, squared, gates)
        if self.pairwise_values is None:
            return KernelMatrix.from_array(_combine_tiles(buffer, tiles))
        return KernelMatrix.from_block(next(tiles)[1], buffer)

    def iter_strips(self) -> Iterator[tuple[int, np.ndarray]]:
        """Yield (start, values), where `values` is every term on rows start:stop and columns :stop.

        `values` has shape (n_terms, stop − start, stop), and the strips cover the lower triangle.
        """
        n_strip_rows = max(4, _MAX_STRIP_ENTRIES // (len(self.kernels.terms) * len(self)))
        for offset, tile in self.iter_tiles(self.kernels.terms):
            for start in range(0, tile.row_norms.shape[1], n_strip_rows):
                stop = min(start + n_strip_rows, tile.row_norms.shape[1])
                yield offset + start, blocks.evaluate_terms(tile, start, stop, offset + stop)

    def matvec(self, vectors: np.ndarray) -> np.ndarray:
        """Return Kₘ · vectors[m], of shape (n_kernels, n_samples). It is defined only where `vectors` is non-zero."""
        return self._matvec(self.kernels.terms[self.kernels.term_indices], vectors)

    def matvec_terms(self, vector: np.ndarray) -> np.ndarray:
        """Return Kₜ · vector, of shape (n_terms, n_samples). It is defined only where `vector` is non-zero."""
        return self._matvec(self.kernels.terms, np.tile(vector, (len(self.kernels.terms), 1)))

    def _matvec(self, terms: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        support, out = np.flatnonzero(vectors.any(axis=0)), np.zeros(vectors.shape)
        if len(support) >= len(self) * (1.0 if self.pairwise_values is None else 0.9):
            for start, tile in self.iter_tiles(terms):
                blocks.add_tile_matvec(out, tile, start, np.ascontiguousarray(vectors), np.empty((3, len(self))))
        elif len(support):
            out[:, support] = self.take(support)._matvec(terms, vectors[:, support])
        return out

    def compute_quadratic_forms(self, coef: np.ndarray) -> np.ndarray:
        """Return coefᵀ Kₘ coef, of shape (n_kernels,), for `coef` of shape (n_samples,)."""
        support, terms = np.flatnonzero(coef), self.kernels.terms
        out, factors = np.zeros(len(terms)), np.repeat(coef[None, support], len(terms), axis=0)
        for start, tile in self.take(support).iter_tiles(terms, gates=factors) if len(support) else ():
            blocks.add_tile_sums(out, tile, start, np.zeros((2 + len(terms), len(support))))
        return np.maximum(out, 0.0)[self.kernels.term_indices]


def _combine_tiles(out: np.ndarray, tiles: Iterator[tuple[int, KernelBlock]]) -> np.ndarray:
    """Write the symmetric combined kernel to `out`, from `tiles` that cover its lower triangle, and return `out`."""
    for start, tile in tiles:
        stop = start + tile.row_norms.shape[1]
        blocks.combine_terms(tile, out[start:stop])
        out[:start, start:stop] = out[start:stop, :start].T
    return out


@jit_noalloc
def _combine_symmetric(out: np.ndarray, block: KernelBlock, workspace: np.ndarray) -> None:
    """Write the combined kernel of a symmetric `block` to `out`, evaluating little more than its lower triangle."""
    for start in range(0, len(out), _SYMMETRIC_STRIP_ROWS):
        stop = min(start + _SYMMETRIC_STRIP_ROWS, len(out))
        for i in range(start, stop):
            combine_row(out[i, :stop], block, i, workspace)
        for j in range(start):
            for i in range(start, stop):
                out[j, i] = out[i, j]


def _is_same_function(old: object, new: object) -> bool:
    """Return whether two pairwise functions, fitted from the same kernel list, are guaranteed to have equal values."""
    if isinstance(old, InnerProduct) and isinstance(new, InnerProduct):
        return old.shift is None and new.shift is None and np.array_equal(old.columns, new.columns)
    if isinstance(old, UserFunction) and isinstance(new, UserFunction):
        return old.function is new.function and np.array_equal(old.columns, new.columns)
    return isinstance(old, int) and old == new  # The index of a precomputed kernel.
