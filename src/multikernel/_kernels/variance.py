"""The variance ratio of a kernel: its variance in feature space, mean k(x, x) − mean k(x, z), over mean k(x, x).

The mean diagonal is cheap to compute on all samples. The ratio is estimated on a subsample, where it is also in [0, 1].
"""

from typing import Any

import numpy as np

from multikernel._kernels.blocks import IDENTITY, KernelBlock, add_tile_sums, compute_diagonals
from multikernel._kernels.pairwise import InnerProduct, PairwiseFunction
from multikernel._kernels.view_statistics import ViewStatistics

_MIN_RATIO = 1e-10  # Below it a kernel is constant up to rounding errors, which normalization must not amplify.


@np.errstate(over="ignore", invalid="ignore")
def compute_variance_ratios(
    terms: np.ndarray, function: PairwiseFunction, view: ViewStatistics, prepared_view: Any, norms: np.ndarray
) -> np.ndarray:
    """Return the variance ratio of each term, of shape (n_terms,).

    A linear kernel on centered columns has zero mean, so its ratio is 1 and is not estimated.

    Parameters
    ----------
    terms : ndarray of shape (n_terms,)
        Terms that all use `function`.
    function : PairwiseFunction
    view : ViewStatistics
        Provides the weighted subsample.
    prepared_view : array-like of length n_samples
        The training samples, as prepared by `function`.
    norms : ndarray of shape (n_samples,)
    """
    ratios = np.ones(len(terms))
    is_centered = isinstance(function, InnerProduct) and function.shift is not None
    mask = (terms["kind"] != IDENTITY) | (not is_centered)
    if not mask.any():
        return ratios
    terms = terms[mask]
    terms["base"] = 0
    indices, weights = view.subsample
    norms, factors, means = norms[None, indices], np.tile(weights, (len(terms), 1)), np.zeros(len(terms))
    pairwise_values = view.compute_subsample_pairwise(function, prepared_view[indices])
    block = KernelBlock(terms, pairwise_values[None], norms, norms, factors, factors, False)
    add_tile_sums(means, block, 0, np.zeros((2 + len(terms), len(indices))))
    ratios[mask] = _compute_ratios(means, compute_diagonals(terms, norms) @ weights)
    return ratios


def compute_precomputed_variance_ratios(X: np.ndarray, sample_weight: np.ndarray) -> np.ndarray:
    """Return the exact variance ratio of each kernel in X, of shape (n_samples, n_samples, n_kernels)."""
    weights = sample_weight / sample_weight.sum()
    return _compute_ratios(weights @ np.tensordot(weights, X, 1), X.diagonal() @ weights)


def _compute_ratios(means: np.ndarray, diagonal_means: np.ndarray) -> np.ndarray:
    ratios = 1 - np.divide(means, diagonal_means, out=np.zeros_like(means), where=diagonal_means > 0)
    return np.where(ratios > _MIN_RATIO, ratios, 1.0)
