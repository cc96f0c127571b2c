"""Checking that kernels are positive semi-definite, and repairing indefinite ones."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from multikernel._kernels.kernel_set import KernelSet, PrecomputedKernelSet, PreparedSamples
from multikernel._kernels.pairwise import compute_inner_products, compute_squared_norms
from multikernel._kernels.table import StoredSamples
from multikernel._serialization.registry import storable
from multikernel._validation.parameters import check_choice

_MAX_CHECKED_SAMPLES = 500
_MAX_REPAIR_SAMPLES = 10_000
_REPAIR_ADVICE = "pass repair='clip' to its Custom, Distance or Precomputed kernel"
_TOLERANCE = 1e-3  # Rounding the entries to three decimals shifts the eigenvalues by up to 0.0006 √n_samples.


def check_definiteness(kernels: KernelSet, samples: PreparedSamples, diagonals: np.ndarray) -> None:
    """Raise ValueError if a kernel is asymmetric or indefinite, unless its formula guarantees that it is not.

    The check uses evenly spaced samples, and the sample that is smallest in `diagonals` (n_terms, n_samples).
    """
    is_precomputed, n_functions = isinstance(kernels, PrecomputedKernelSet), len(kernels.pairwise_functions)
    is_definite = np.array([not is_precomputed and function.is_definite for function in kernels.pairwise_functions])
    advice = "use Precomputed(matrix, repair='clip')" if is_precomputed else _REPAIR_ADVICE
    for term_index in np.flatnonzero(~is_definite[kernels.terms["base"]] | (kernels.terms["coef0"] < 0)):
        kernel_index, function_index = list(kernels.term_indices).index(term_index), kernels.terms["base"][term_index]
        views = samples.views if is_precomputed else [samples.views[function_index]]
        norm_indices = [function_index]
        if function_index >= kernels.n_stored_functions:  # A single feature's values are appended to the norms.
            norm_indices.append(function_index + n_functions - kernels.n_stored_functions)
        indices = np.linspace(0, len(samples) - 1, min(len(samples), _MAX_CHECKED_SAMPLES)).round().astype(int)
        indices = np.union1d(indices, diagonals[term_index].argmin())
        subsample = replace(samples, views=views, norms=samples.norms[norm_indices]).take(indices)
        gram = kernels.select_kernels(np.array([kernel_index])).compute_matrix(np.ones(1), subsample, subsample)
        _check_gram(gram, f"Kernel {kernel_index}", advice)


def _check_gram(gram: np.ndarray, name: str, advice: str) -> None:
    """Raise ValueError unless `gram` is symmetric and positive semi-definite, up to the rounding of its entries."""
    tolerance = _TOLERANCE * np.abs(gram.diagonal()).mean()
    if np.abs(gram - gram.T).max() > tolerance:
        raise ValueError(f"{name} is not symmetric, so it is not positive semi-definite. Use (K + K.T) / 2.")
    try:
        np.linalg.cholesky(gram + (tolerance * np.sqrt(len(gram)) + 1e-300) * np.eye(len(gram)))
    except np.linalg.LinAlgError:
        eigenvalues = np.linalg.eigvalsh(gram)
        raise ValueError(
            f"{name} is not positive semi-definite: on {len(gram)} training samples it has the negative eigenvalue "
            f"{eigenvalues[0]:.3g}, and its largest is {eigenvalues[-1]:.3g}. To set the negative eigenvalues to "
            f"zero in both training and prediction, {advice}."
        ) from None


@storable("repaired", {"training_samples": "training"})
@dataclass(frozen=True)
class RepairedKernel:
    """The pairwise function φ(x) · φ(z), where φ(x) = k(x, training samples) · projection for an indefinite k."""

    kernel: KernelSet
    training_samples: StoredSamples
    projection: np.ndarray  # (n_train, n_components)

    is_definite = True
    compute_norms = staticmethod(compute_squared_norms)
    compute_pairwise = staticmethod(compute_inner_products)

    @property
    def columns(self) -> np.ndarray:
        return self.kernel.columns

    @cached_property
    def _prepared_samples(self) -> PreparedSamples:
        return self.kernel.prepare_samples(self.training_samples.restore())

    def prepare_view(self, X: Any) -> np.ndarray:
        samples = self.kernel.prepare_samples(X)
        return self.kernel.compute_matrix(np.ones(1), samples, self._prepared_samples) @ self.projection


def repair_kernel(kernel: KernelSet, X: Any, sample_weight: np.ndarray, repair: str) -> RepairedKernel:
    """Make the single kernel in `kernel` positive semi-definite.

    With the training Gram matrix K = U Λ Uᵀ, the projection is U |Λ|^(−1/2).

    Parameters
    ----------
    kernel : KernelSet
    X : ndarray, CSR matrix or MixedTable of shape (n_samples, n_features)
    sample_weight : ndarray of shape (n_samples,)
        Weighting a sample is equivalent to repeating it.
    repair : {"clip", "flip"}
        "clip" drops the negative eigenvalues, and "flip" uses their absolute values.
    """
    check_choice("repair", repair, ("clip", "flip", None))
    indices = np.flatnonzero(sample_weight)
    if len(indices) > _MAX_REPAIR_SAMPLES:
        raise ValueError(
            f"repair={repair!r} requires a full eigendecomposition of the kernel matrix, so it supports at most "
            f"{_MAX_REPAIR_SAMPLES:,} training samples; got {len(indices):,}."
        )
    samples = kernel.prepare_training_subset(X, indices)
    gram = kernel.compute_matrix(np.ones(1), samples, samples)
    if np.abs(gram - gram.T).max() > _TOLERANCE * np.abs(gram).max():
        raise ValueError(f"repair={repair!r} cannot be applied to a kernel that is not symmetric. Use (K + K.T) / 2.")
    sqrt_weights = np.sqrt(sample_weight[indices] / sample_weight[indices].mean())
    eigenvalues, eigenvectors = np.linalg.eigh(gram * np.outer(sqrt_weights, sqrt_weights))
    mask = (eigenvalues if repair == "clip" else np.abs(eigenvalues)) > 1e-10 * np.abs(eigenvalues).max()
    projection = sqrt_weights[:, None] * eigenvectors[:, mask] / np.sqrt(np.abs(eigenvalues[mask]))
    return RepairedKernel(kernel, StoredSamples.from_samples(X[indices], kernel.columns), projection)
