"""Weighted statistics of selected training columns, from which kernels compute their default parameters."""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from multikernel._kernels.pairwise import InnerProduct, PairwiseFunction, compute_column_moments, densify_if_faster
from multikernel._kernels.table import densify, select_columns

_MAX_EXACT_SAMPLES, _N_DRAWS = 400, 200
_MAX_MEAN_RATIO = 1e4  # Above this ratio of mean ‖x‖² to variance, distances from uncentered products lose precision.
_DRAW_OFFSET = (5**0.5 - 1) / 2  # Irrational, so that no draw falls on the boundary between two samples.


class Moments(NamedTuple):
    """The weighted moments of a view."""

    mean: np.ndarray  # (n_features,)
    variance: float  # The sum of the columns' variances.
    mean_square: float  # The mean of ‖x‖².

    @property
    def has_large_mean(self) -> bool:
        return self.mean_square > _MAX_MEAN_RATIO * self.variance


class ViewStatistics:
    """Lazily computed statistics of a view, and the pairwise functions that its kernels share.

    Parameters
    ----------
    X : ndarray, CSR matrix or MixedTable of shape (n_samples, n_features)
    columns : ndarray
        The indices of the view's columns.
    sample_weight : ndarray of shape (n_samples,)
        Samples of zero weight do not affect the statistics.
    center : bool
        Whether kernels should center the columns before taking inner products.
    """

    def __init__(self, X: Any, columns: np.ndarray, sample_weight: np.ndarray, center: bool) -> None:
        self.X, self.columns, self.sample_weight, self.center = X, columns, sample_weight, center
        self._functions: dict[Hashable, PairwiseFunction] = {}
        self._subsample_distances: dict[int, np.ndarray] = {}

    @property
    def values(self) -> Any:
        return select_columns(self.X, self.columns)

    @cached_property
    def moments(self) -> Moments:
        if not self.center:
            return _compute_moments(self.values, self.sample_weight)[0]
        values = densify_if_faster(self.values)
        moments, variances = _compute_moments(values, self.sample_weight)
        if moments.has_large_mean and sparse.issparse(values):
            moments, variances = _compute_moments(densify(values), self.sample_weight)
        # A constant column must be centered to exactly zero, or normalization would amplify its rounding error.
        first_sample = densify(values[[np.flatnonzero(self.sample_weight)[0]]])[0]
        return moments._replace(mean=np.where(variances > 0, moments.mean, first_sample))

    def get_function(self, key: Hashable, factory: Callable[[], PairwiseFunction]) -> PairwiseFunction:
        """Return the pairwise function that is cached under `key`, calling `factory` on first use."""
        if key not in self._functions:
            self._functions[key] = factory()
        return self._functions[key]

    def get_inner_product(self, center: bool) -> PairwiseFunction:
        """Return the shared inner product on the view's columns, after subtracting their mean if `center`."""
        mean, always_dense = self.moments.mean, self.moments.has_large_mean or len(self.columns) == 1
        if center:
            return self.get_function("centered", lambda: InnerProduct(self.columns, mean, always_dense))
        return self.get_function("uncentered", lambda: InnerProduct(self.columns))

    @cached_property
    def subsample(self) -> tuple[np.ndarray, np.ndarray]:
        """The indices and normalized weights of a representative subsample; exact for up to 400 distinct samples."""
        indices = np.flatnonzero(self.sample_weight)
        weights = self.sample_weight[indices]
        if len(indices) > _MAX_EXACT_SAMPLES:
            selected, weights = _sample_systematically(_compute_sort_keys(self.values)[indices], weights)
            indices = indices[selected]
        return indices, weights / weights.sum()

    def compute_subsample_pairwise(self, function: PairwiseFunction, prepared_view: Any = None) -> np.ndarray:
        """Return the square matrix of `function` on the subsample, which may be passed as `prepared_view`."""
        if id(function) in self._subsample_distances:
            return self._subsample_distances[id(function)]
        indices = self.subsample[0]
        prepared_view = function.prepare_view(self.X[indices]) if prepared_view is None else prepared_view
        out = np.empty((len(indices), len(indices)))
        function.compute_pairwise(out, prepared_view, prepared_view)
        return out

    def compute_mean_distance(self, function: PairwiseFunction) -> float:
        """Return the weighted mean distance between samples, for a `function` whose values are −distance / 2."""
        pairwise_values = self._subsample_distances[id(function)] = self.compute_subsample_pairwise(function)
        weights = self.subsample[1]
        return float(-2 * weights @ pairwise_values @ weights)


@np.errstate(over="ignore", invalid="ignore")
def _compute_moments(values: Any, sample_weight: np.ndarray) -> tuple[Moments, np.ndarray]:
    """Return the moments of `values` (n_samples, n_features), and the variance of each column."""
    mean, variances = compute_column_moments(values, sample_weight)
    moments = Moments(mean, float(variances.sum()), float(variances.sum() + mean @ mean))
    if not np.isfinite(moments.mean_square):
        raise ValueError("The kernels overflow because X contains very large values. Scale the features.")
    return moments, variances


def _compute_sort_keys(values: Any) -> np.ndarray:
    """Return one key per sample. Equal samples have equal keys, and shifting the columns preserves the key order."""
    if values.dtype.kind in "OU":
        labels = values[:, 0]
        is_label_column = values.shape[1] == 1 and all(isinstance(label, str | int) for label in labels)
        return np.array([str(label) for label in labels], dtype=object) if is_label_column else np.arange(len(labels))
    direction = np.random.default_rng(0).standard_normal(values.shape[1])
    # BLAS could round equal rows differently, depending on their row index.
    return values @ direction if sparse.issparse(values) else np.einsum("ij,j->i", values, direction)


def _sample_systematically(keys: np.ndarray, sample_weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Draw samples at regular intervals in the order of `keys`; return their indices and importance weights.

    Samples with equal keys are merged and their weights summed, so repeating a sample is equivalent to weighting it.
    Half of the sampling probability is uniform, so that one very frequent sample cannot take all the draws.
    """
    _, indices, inverse = np.unique(keys, return_index=True, return_inverse=True)
    weights = np.bincount(inverse, sample_weight) / sample_weight.sum()
    if len(indices) <= _MAX_EXACT_SAMPLES:
        return indices, weights
    probabilities = (weights + 1 / len(indices)) / 2
    draws = np.searchsorted(np.cumsum(probabilities), (np.arange(_N_DRAWS) + _DRAW_OFFSET) / _N_DRAWS)
    selected, counts = np.unique(draws, return_counts=True)
    return indices[selected], counts * weights[selected] / probabilities[selected]
