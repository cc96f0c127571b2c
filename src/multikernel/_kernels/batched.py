"""Gram matrices for a batch of small problems, for which Python overhead would otherwise dominate the time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from multikernel._jit import add_scaled, as_runtime_int, dot, fill_zeros, jit_noalloc
from multikernel._kernels.blocks import KernelBlock, evaluate_terms_into
from multikernel._kernels.kernel_set import KernelSet


@dataclass(frozen=True)
class BatchedMatrices:
    """One kernel matrix per problem."""

    values: np.ndarray  # (n_problems, n_samples, n_samples)

    def add_diagonal(self, ridge: np.ndarray) -> Self:
        """Return new matrices with `ridge` (n_problems, n_samples) added to their diagonals."""
        return type(self)(self.values + ridge[:, :, None] * np.eye(ridge.shape[1]))


@dataclass(frozen=True)
class BatchedGrams:
    """The counterpart of Grams for problems that are padded to one size. Arrays have a leading axis of problems."""

    kernels: KernelSet
    values: np.ndarray  # (n_all_problems, n_terms, n_samples, n_samples)
    problem_indices: np.ndarray  # (n_problems,): the selected entries of `values`.

    @classmethod
    def from_block(cls, kernels: KernelSet, block: KernelBlock, indices: np.ndarray) -> Self:
        """Evaluate the terms of a square `block` on each problem's sample `indices` (n_problems, n_samples)."""
        n_problems, n_samples = indices.shape
        row_indices = block.row_indices[indices] if len(block.row_indices) else indices.astype(np.uint32)
        norms, factors = block.row_norms[:, indices].swapaxes(0, 1).copy(), np.empty((n_problems, 0, 0))
        if block.row_factors.size:
            factors = block.row_factors[:, indices].swapaxes(0, 1).copy()
        values = np.empty((n_problems, len(block.terms), n_samples, n_samples))
        _evaluate_batch(values, block, row_indices, norms, factors, np.empty((2, n_samples)))
        return cls(kernels, values, np.arange(n_problems))

    @classmethod
    def from_values(cls, kernels: KernelSet, values: np.ndarray, indices: np.ndarray) -> Self:
        """Gather each problem's sample `indices` (n_problems, n_samples) from `values` (n_terms, n_total, n_total)."""
        out = np.empty((len(indices), len(values), indices.shape[1], indices.shape[1]))
        _gather_batch(out, values, indices.astype(np.uint32))
        return cls(kernels, out, np.arange(len(indices)))

    def __len__(self) -> int:
        return self.values.shape[-1]

    def select(self, problem_indices: np.ndarray) -> Self:
        """Return the problems at `problem_indices`, without copying their values."""
        return replace(self, problem_indices=self.problem_indices[problem_indices])

    def allocate_buffer(self) -> np.ndarray:
        """Return a buffer that successive calls to `build_matrix` can reuse."""
        return np.empty((len(self.problem_indices), len(self), len(self)))

    def build_matrix(
        self, weights: np.ndarray, squared: bool = False, buffer: np.ndarray | None = None
    ) -> BatchedMatrices:
        """Return Σₘ weights[m] Kₘ, or its element-wise square. `weights` is (n_kernels,) or (n_problems, n_kernels)."""
        n_problems = len(self.problem_indices)
        if n_problems == len(self.values) and weights.shape == (1,) and weights[0] == 1 and not squared:
            return BatchedMatrices(self.values[:, 0])
        out = (self.allocate_buffer() if buffer is None else buffer)[:n_problems]
        term_weights = np.full((n_problems, len(self.kernels.terms)), self.kernels.merge_weights(weights), np.float64)
        _combine_batch(out.reshape(n_problems, -1), self._flat_values, self.problem_indices, term_weights)
        return BatchedMatrices(np.square(out, out=out) if squared else out)

    def compute_quadratic_forms(self, coef: np.ndarray) -> np.ndarray:
        """Return coefᵀ Kₘ coef, of shape (n_problems, n_kernels), for `coef` of shape (n_problems, n_samples)."""
        out, workspace = np.empty((len(self.problem_indices), len(self.kernels.terms))), np.empty(len(self) ** 2)
        _compute_quadratic_forms(out, self._flat_values, self.problem_indices, np.ascontiguousarray(coef), workspace)
        return np.maximum(out, 0.0)[:, self.kernels.term_indices]

    def matvec_terms(self, vectors: np.ndarray) -> np.ndarray:
        """Return Kₜ · vector, of shape (n_problems, n_terms, n_samples), for `vectors` (n_problems, n_samples)."""
        return np.array([self.values[p] @ vector for p, vector in zip(self.problem_indices, vectors, strict=True)])

    def iter_strips(self) -> Iterator[tuple[int, np.ndarray]]:
        """Yield a copy of all term values as a single strip that starts at row 0; see `Grams.iter_strips`."""
        yield 0, self.values[self.problem_indices]

    @property
    def _flat_values(self) -> np.ndarray:
        return self.values.reshape(*self.values.shape[:2], -1)


@jit_noalloc
def _evaluate_batch(
    out: np.ndarray, block: KernelBlock, rows: np.ndarray, norms: np.ndarray, factors: np.ndarray, workspace: np.ndarray
) -> None:
    """Write the terms of `block` to out[p], with the row indices, norms and factors of each problem p."""
    terms, pairwise_values, squared = block.terms, block.pairwise_values, block.squared
    for p in range(len(out)):
        subblock = KernelBlock(terms, pairwise_values, norms[p], norms[p], factors[p], factors[p], squared, rows[p])
        evaluate_terms_into(out[p], subblock, as_runtime_int(0), workspace)


@jit_noalloc
def _gather_batch(out: np.ndarray, values: np.ndarray, indices: np.ndarray) -> None:
    """Set out[p, t, i, j] = values[t, indices[p, i], indices[p, j]]."""
    for p in range(len(out)):
        row_indices = indices[p]
        for t in range(len(values)):
            for i in range(len(row_indices)):
                source, target = values[t, row_indices[i]], out[p, t, i]
                for j in range(len(row_indices)):
                    target[j] = source[row_indices[j]]


@jit_noalloc
def _combine_batch(out: np.ndarray, values: np.ndarray, problem_indices: np.ndarray, weights: np.ndarray) -> None:
    """Set out[p] = Σₜ weights[p, t] · values[problem_indices[p], t], for flattened matrices."""
    for p in range(len(problem_indices)):
        fill_zeros(out[p])
        for t in range(weights.shape[1]):
            add_scaled(out[p], weights[p, t], values[problem_indices[p], t])


@jit_noalloc
def _compute_quadratic_forms(
    out: np.ndarray, values: np.ndarray, problem_indices: np.ndarray, coef: np.ndarray, outer_product: np.ndarray
) -> None:
    """Set out[p, t] = coef[p]ᵀ values[problem_indices[p], t] coef[p]. `outer_product` is a workspace (n_samples²,)."""
    n_samples = coef.shape[1]
    for p in range(len(problem_indices)):
        for i in range(n_samples):
            row, problem_coef = outer_product[i * n_samples : (i + 1) * n_samples], coef[p]
            for j in range(n_samples):
                row[j] = problem_coef[i] * problem_coef[j]
        for t in range(out.shape[1]):
            out[p, t] = dot(outer_product, values[problem_indices[p], t])
