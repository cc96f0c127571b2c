"""Fitting kernels to the training data: parameter defaults, deduplication, validation and normalization."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from multikernel._kernels.blocks import IDENTITY, TERM_DTYPE, Formula, compute_diagonals, make_identity_terms
from multikernel._kernels.definiteness import check_definiteness, repair_kernel
from multikernel._kernels.kernel_set import KernelSet, PrecomputedKernelSet, PreparedSamples
from multikernel._kernels.pairwise import is_single_feature_product
from multikernel._kernels.table import check_numeric_columns
from multikernel._kernels.variance import compute_precomputed_variance_ratios, compute_variance_ratios
from multikernel._kernels.view_statistics import ViewStatistics
from multikernel.kernels import Kernel, ResolvedKernel

NORMALIZATIONS = ("variance", "mean_diagonal", "cosine", None)
_MAX_KERNEL_VALUE = 1e100


def fit_kernels(
    kernels: Sequence[Kernel], columns: Sequence[np.ndarray], X: Any, sample_weight: np.ndarray, normalize: str | None
) -> tuple[KernelSet, PreparedSamples]:
    """Fit `kernels` to the training samples, and return the kernel set and the prepared samples.

    Parameters
    ----------
    kernels : sequence of Kernel
    columns : sequence of ndarray
        The column indices of each kernel.
    X : ndarray, CSR matrix or MixedTable of shape (n_samples, n_features)
    sample_weight : ndarray of shape (n_samples,)
        Samples of zero weight do not affect widths, centers or normalization factors.
    normalize : one of NORMALIZATIONS
    """
    views: dict[bytes, ViewStatistics] = {}
    functions_by_id, formulas = {}, []
    for kernel, indices in zip(kernels, columns, strict=True):
        view = views.setdefault(indices.tobytes(), ViewStatistics(X, indices, sample_weight, normalize == "variance"))
        function, formula = _resolve_kernel(kernel, view)
        functions_by_id[id(function)] = function, view
        formulas.append((id(function), formula))
    functions_and_views = sorted(functions_by_id.values(), key=lambda pair: is_single_feature_product(pair[0]))
    functions = [function for function, _ in functions_and_views]
    function_indices = {id(function): index for index, function in enumerate(functions)}
    kernel_terms = [(function_indices[function_id], *formula, 1.0) for function_id, formula in formulas]
    # Sorting lets each term reuse the values that the previous term computed.
    term_indices = {term: index for index, term in enumerate(sorted(set(kernel_terms)))}
    terms = np.array(list(term_indices), TERM_DTYPE)
    kernel_set = KernelSet(functions, terms, np.array([term_indices[term] for term in kernel_terms]))
    samples, ratios = kernel_set.prepare_samples(X), np.ones(len(terms))
    if normalize == "variance":
        for index, (function, view) in enumerate(functions_and_views):
            mask, prepared_view, norms = terms["base"] == index, samples.views[index], samples.norms[index]
            ratios[mask] = compute_variance_ratios(terms[mask], function, view, prepared_view, norms)
    return _normalize_kernels(kernel_set, samples, sample_weight, normalize, ratios), samples


def fit_precomputed_kernels(
    X: np.ndarray, sample_weight: np.ndarray, normalize: str | None
) -> tuple[KernelSet, PreparedSamples]:
    """Like `fit_kernels`, for precomputed kernels X of shape (n_samples, n_samples, n_kernels)."""
    if normalize == "cosine":
        raise ValueError(
            "normalize='cosine' cannot be used with kernels='precomputed', because X does not contain k(x, x) "
            "for new samples. Normalize the kernels beforehand, or use normalize='variance'."
        )
    n_kernels = X.shape[2]
    samples = PreparedSamples([np.arange(len(X))], np.ascontiguousarray(X.diagonal()), X)
    kernel_set = PrecomputedKernelSet(list(range(n_kernels)), make_identity_terms(n_kernels), np.arange(n_kernels))
    ratios = compute_precomputed_variance_ratios(X, sample_weight) if normalize == "variance" else np.ones(n_kernels)
    return _normalize_kernels(kernel_set, samples, sample_weight, normalize, ratios), samples


def _resolve_kernel(kernel: Kernel, view: ViewStatistics) -> ResolvedKernel:
    """Validate the columns of `kernel`, resolve its parameters, and apply its `repair`."""
    if kernel.input_type == "numbers":
        check_numeric_columns(view.X, view.columns, type(kernel).__name__)
    function, formula = kernel.resolve_parameters(view)
    if kernel.repair is None:
        return function, formula
    raw_kernel = KernelSet([function], np.array([(0, *formula, 1.0)], TERM_DTYPE), np.zeros(1, dtype=int))
    return repair_kernel(raw_kernel, view.X, view.sample_weight, kernel.repair), Formula(IDENTITY)


def _normalize_kernels(
    kernels: KernelSet, samples: PreparedSamples, sample_weight: np.ndarray, normalize: str | None, ratios: np.ndarray
) -> KernelSet:
    """Validate the kernels and set their normalization factors.

    `ratios`, of shape (n_terms,), is each term's variance over its mean diagonal if normalize="variance", else 1.
    """
    diagonals = compute_diagonals(kernels.terms, samples.norms)
    for term_index in np.flatnonzero(~(np.abs(diagonals).max(axis=1) < _MAX_KERNEL_VALUE)):
        raise ValueError(
            f"Kernel {list(kernels.term_indices).index(term_index)} overflows: its values exceed "
            f"{_MAX_KERNEL_VALUE:g}. Scale the features, or lower its degree or gamma."
        )
    check_definiteness(kernels, samples, diagonals)
    terms = kernels.terms.copy()
    if normalize in ("variance", "mean_diagonal"):
        scales = diagonals @ sample_weight / sample_weight.sum() * ratios
        terms["weight"] = np.divide(1.0, scales, out=np.zeros_like(scales), where=scales > 0)
    return replace(kernels, terms=terms, cosine=normalize == "cosine")
