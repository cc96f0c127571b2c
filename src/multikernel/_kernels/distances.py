"""Distances as pairwise functions.

The pairwise value is −d / 2 and the norms are zero, so the Gaussian term exp(γ (2 · value − norms)) equals exp(−γ d).
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from multikernel._jit import jit_forceinline, jit_noalloc
from multikernel._kernels.pairwise import compute_column_moments, densify_if_faster
from multikernel._kernels.table import densify, select_columns
from multikernel._kernels.view_statistics import ViewStatistics
from multikernel._serialization.registry import storable
from multikernel._validation.parameters import check_choice

_ADDITIVE_METRICS = ("cityblock", "chisquare", "braycurtis")  # Sums over the features, computed without SciPy.
_BOOLEAN_METRICS = ("dice", "jaccard", "rogerstanimoto", "sokalsneath", "yule")
_NON_NEGATIVE_METRICS = ("chisquare", "braycurtis", "jensenshannon")
_EUCLIDEAN_METRICS = ("euclidean", "sqeuclidean", "seuclidean", "mahalanobis")
# Metrics of negative type, for which exp(−γ d) is positive semi-definite for every γ.
_DEFINITE_METRICS = (*_ADDITIVE_METRICS, *_EUCLIDEAN_METRICS, "cosine", "correlation", "hamming")
_METRICS = sorted({*_DEFINITE_METRICS, *_BOOLEAN_METRICS, "canberra", "chebyshev", "jensenshannon"})
_METRIC_ALIASES = {
    "manhattan": "cityblock",
    "l1": "cityblock",
    "l2": "euclidean",
    "bray-curtis": "braycurtis",
    "minkowski": "euclidean",
}
_TILE_SAMPLES, _TILE_FEATURES = 256, 128  # A tile of 256 kB fits in the L2 cache.


@storable("distances")
@dataclass(frozen=True)
class PairwiseDistance:
    """A distance on `columns`. `metric` is the name of a SciPy metric, "chisquare", or a function of two samples."""

    columns: np.ndarray
    metric: str | Callable[[Any, Any], float]
    options: dict[str, Any] = field(default_factory=dict)  # Keyword arguments for `cdist`.

    @property
    def is_definite(self) -> bool:
        return self.metric in _DEFINITE_METRICS

    def prepare_view(self, X: Any) -> Any:
        view: Any = select_columns(X, self.columns)
        if self.metric in _NON_NEGATIVE_METRICS and view.shape[0] and view.min() < 0:
            raise ValueError(
                f"The {self.metric} distance requires non-negative values, such as counts or proportions, but its "
                f"columns contain {view.min():g}. Do not center or standardize them."
            )
        if self.metric not in _ADDITIVE_METRICS:
            # SciPy's boolean metrics return different values if the input is not boolean.
            return densify(view) != 0 if self.metric in _BOOLEAN_METRICS else densify(view)
        if sparse.issparse(view) and not view.has_canonical_format:
            view = view.copy()
            view.sum_duplicates()
        return densify_if_faster(view)

    def compute_norms(self, view: Any) -> np.ndarray:
        return np.zeros(view.shape[0])

    def compute_pairwise(self, out: np.ndarray, left: Any, right: Any) -> None:
        if self.metric in _ADDITIVE_METRICS:
            compute_additive_distances(out, left, right, self.metric == "chisquare")
        else:
            out[:] = self._call_metric(left, right)
        if self.metric == "braycurtis":
            right_sums = right.sum(axis=1)
            for row, left_sum in zip(out, left.sum(axis=1), strict=True):
                row /= np.maximum(left_sum + right_sums, np.finfo(out.dtype).tiny)
        out *= -0.5

    def _call_metric(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        if callable(self.metric):
            distances = np.array([[self.metric(x, z) for z in right] for x in left], dtype=np.float64)
        else:
            distances = cdist(left, right, self.metric, **self.options)
        if self.metric == "jensenshannon":  # For proportional rows, SciPy takes the root of a negative rounding error.
            distances[np.isnan(distances) & np.outer(left.any(axis=1), right.any(axis=1))] = 0.0
        if not (np.isfinite(distances).all() and (distances > -1e-9).all()):
            raise ValueError(
                f"metric={self.metric!r} is negative or undefined for some pairs of samples. "
                "A sample that is constant or all zeros can cause this."
            )
        return distances.reshape(len(left), len(right))


def resolve_metric(metric: Any, view: ViewStatistics) -> tuple[Any, dict[str, Any]]:
    """Return the canonical name of `metric`, and the `cdist` options that SciPy would otherwise estimate per batch."""
    if callable(metric):
        return metric, {}
    name = _METRIC_ALIASES.get(metric.lower(), metric.lower()) if isinstance(metric, str) else metric
    check_choice("metric, if not a function,", name, _METRICS)
    if name == "seuclidean":
        variances = compute_column_moments(densify(view.values), view.sample_weight)[1]
        return name, {"V": np.where(variances > 0, variances, np.inf)}
    if name == "mahalanobis":
        covariance = np.cov(densify(view.values), rowvar=False, ddof=0, aweights=view.sample_weight)
        return name, {"VI": np.linalg.pinv(np.atleast_2d(covariance), hermitian=True)}
    return name, {}


def compute_additive_distances(out: np.ndarray, left: Any, right: Any, chi_square: bool = False) -> None:
    """Write the L1 or chi-square distances between the rows of two arrays or sparse matrices to `out`."""
    if sparse.issparse(left) or sparse.issparse(right):
        _compute_sparse_distances(out, sparse.csr_array(left), sparse.csc_array(right), chi_square)
    else:
        _compute_dense_distances(out, left, right, chi_square)


def _compute_dense_distances(out: np.ndarray, left: np.ndarray, right: np.ndarray, chi_square: bool) -> None:
    """Write Σₖ |xₖ − zₖ|, or Σₖ (xₖ − zₖ)² / (xₖ + zₖ) if `chi_square`, to `out`, of shape (n_left, n_right)."""
    is_symmetric, left = left is right, np.ascontiguousarray(left)
    tile_size = _TILE_SAMPLES // 2 if is_symmetric else _TILE_SAMPLES
    for start in range(0, len(right), tile_size):
        stop, row_start = start + tile_size, start if is_symmetric else 0
        sums = np.zeros((len(left) - row_start, len(right[start:stop])), dtype=left.dtype)
        for feature_start in range(0, left.shape[1], _TILE_FEATURES):
            tile = np.ascontiguousarray(right[start:stop, feature_start : feature_start + _TILE_FEATURES].T)
            _add_tile_distances(sums, left[row_start:], feature_start, tile, chi_square)
        out[row_start:, start:stop] = sums
        if is_symmetric:
            out[start:stop, stop:] = sums[tile_size:].T


def _compute_sparse_distances(out: np.ndarray, left: Any, right: Any, chi_square: bool) -> None:
    """Like `_compute_dense_distances`, for a CSR matrix `left` and a CSC matrix `right`."""
    np.add(abs(left).sum(axis=1)[:, None], abs(right).sum(axis=1), out=out)
    csr, csc = ((X.indptr.astype(np.uint64), X.indices.astype(np.uint32), X.data) for X in (left, right))
    _correct_overlaps(out, csr, csc, chi_square)
    np.maximum(out, 0.0, out=out)


@jit_forceinline
def _difference(x: float, z: float, chi_square: bool) -> float:
    """Return one feature's contribution to the distance."""
    if chi_square:
        return (x - z) * (x - z) / (x + z) if x + z > 0 else x + z
    return abs(x - z)


@jit_forceinline
def _add_row_distances(sums: np.ndarray, row: np.ndarray, tile: np.ndarray, chi_square: bool) -> None:
    """Add the distances between `row` and the samples of `tile` (n_features, n_samples) to `sums` (n_samples,).

    The loop is unrolled over four features to reduce loads and stores.
    """
    n_unrolled = len(tile) - len(tile) % 4
    for k in range(0, n_unrolled, 4):
        x0, x1, x2, x3 = row[k], row[k + 1], row[k + 2], row[k + 3]
        z0, z1, z2, z3 = tile[k], tile[k + 1], tile[k + 2], tile[k + 3]
        for j in range(len(sums)):
            partial_sum = _difference(x0, z0[j], chi_square) + _difference(x1, z1[j], chi_square)
            sums[j] += partial_sum + (_difference(x2, z2[j], chi_square) + _difference(x3, z3[j], chi_square))
    for k in range(n_unrolled, len(tile)):
        x0, z0 = row[k], tile[k]
        for j in range(len(sums)):
            sums[j] += _difference(x0, z0[j], chi_square)


@jit_noalloc
def _add_tile_distances(sums: np.ndarray, left: np.ndarray, start: int, tile: np.ndarray, chi_square: bool) -> None:
    """Call `_add_row_distances` for each row of `left`. `start` is the index of the first feature in `tile`."""
    for i in range(len(left)):
        if chi_square:  # Passing a constant removes the branch from the inner loop.
            _add_row_distances(sums[i], left[i, start:], tile, True)
        else:
            _add_row_distances(sums[i], left[i, start:], tile, False)


@jit_noalloc
def _correct_overlaps(out: np.ndarray, left_csr: Any, right_csc: Any, chi_square: bool) -> None:
    """For each feature that is non-zero in both samples, replace |x| + |z| in `out` by the true contribution."""
    left_indptr, left_features, left_data = left_csr
    right_indptr, right_samples, right_data = right_csc
    for i in range(len(out)):
        for left_entry in range(left_indptr[i], left_indptr[i + 1]):
            x, feature = left_data[left_entry], left_features[left_entry]
            for right_entry in range(right_indptr[feature], right_indptr[feature + 1]):
                z = right_data[right_entry]
                out[i, right_samples[right_entry]] += _difference(x, z, chi_square) - abs(x) - abs(z)
