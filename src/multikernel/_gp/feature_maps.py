"""Transformations of a preprocessed view, each of which gives the view another distance."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from multikernel._jit import jit_noalloc
from multikernel._serialization.registry import storable

_NEGLIGIBLE = 1e-12  # Smaller values would give subnormal products in float32.
_MAX_SKEWNESS = 1.0
_N_QUANTILES = 17
_MIN_BIN_WIDTH = 1e-6  # Tied quantiles make a step of this width, at whose center a tied value has its mid-rank.


@storable("metric")
@dataclass(frozen=True)
class FeatureWeighting:
    """A linear map: an optional whitening or selection of features, and then a factor for each feature."""

    factors: np.ndarray
    whitening: np.ndarray | None = None  # (n_features, n_features)
    columns: np.ndarray | None = None

    def transform(self, values: Any) -> Any:
        """Map an array or a CSR array of shape (n_samples, n_features)."""
        if self.whitening is not None:
            return values @ (self.whitening * self.factors)
        if self.columns is not None:
            values = values[:, self.columns] if sparse.issparse(values) else values.take(self.columns, axis=1)
        if not sparse.issparse(values):
            return values * self.factors
        return sparse.csr_array(
            (values.data * self.factors[values.indices], values.indices, values.indptr), values.shape
        )


@storable("unscaler")
@dataclass(frozen=True)
class Unscaler:
    """Undoes the scaling of each feature, so that features with a large variance in the input weigh more.

    If most features are skewed, all are left at their square roots. A sample beyond `radius` from the center is
    projected onto that sphere, so that outliers do not dominate the distance. The arrays have shape (n_features,).
    """

    params: np.ndarray  # Of PARAMS_DTYPE.
    take_roots: bool
    origins: np.ndarray
    radius: float

    @classmethod
    def fit(cls, values: Any, params: np.ndarray) -> Self | FeatureWeighting:
        """Fit to the preprocessed `values`. A sparse view is only multiplied by factors, which keeps it sparse."""
        if sparse.issparse(values):
            stds = _invert_scales(params)
            return FeatureWeighting((stds / (stds.max() or 1.0)).astype(values.dtype))
        unscaler = cls(params, False, np.zeros(len(params)), 1.0)
        restored = unscaler._restore_inputs(values)
        deviations = restored - restored.mean(axis=0)
        squares = np.square(deviations)
        is_skewed = (
            np.einsum("ij,ij->j", squares, deviations) / len(values) > _MAX_SKEWNESS * squares.mean(axis=0) ** 1.5
        )
        origins = np.where(params["roots"] == 0, restored.min(axis=0), 0.0)
        unscaler = replace(unscaler, take_roots=bool(is_skewed.mean() > 0.5), origins=origins)
        norms = np.linalg.norm(unscaler._center(restored), axis=1)
        return replace(unscaler, radius=2 * np.quantile(norms, 0.98, method="lower") or norms.max() or 1.0)

    def transform(self, values: np.ndarray) -> np.ndarray:
        """Map an array of shape (n_samples, n_features) into the unit ball."""
        centered = self._center(self._restore_inputs(values))
        centered /= np.maximum(np.linalg.norm(centered, axis=1, keepdims=True), self.radius)
        centered[np.abs(centered) < _NEGLIGIBLE] = 0.0
        return centered.astype(values.dtype, copy=False)

    def _restore_inputs(self, values: np.ndarray) -> np.ndarray:
        """Return the input values, up to a shift of each feature, in float64."""
        roots, softness = self.params["roots"], self.params["softness"]
        clipped = values + self.params["mean"]
        restored = clipped / np.sqrt(np.maximum(1 - softness * np.square(clipped), 1e-4))
        restored *= _invert_scales(self.params)
        restored += np.where(roots > 0, self.params["centre"], 0.0)
        for n_roots in range(int(roots.max())):
            restored *= np.where(roots > n_roots, np.abs(restored), 1.0)
        return restored

    def _center(self, restored: np.ndarray) -> np.ndarray:
        """Take roots if required, and subtract the value that preprocessing maps to zero."""
        center = self._restore_inputs(np.zeros((1, len(self.params))))
        if self.take_roots:
            restored, center = (np.sqrt(np.maximum(array - self.origins, 0.0)) for array in (restored, center))
        return restored - center


def _invert_scales(params: np.ndarray) -> np.ndarray:
    return np.divide(1.0, params["scale"], out=np.zeros(len(params)), where=params["scale"] > 0)


@storable("rank transform")
@dataclass(frozen=True)
class RankTransform:
    """Replaces each value by its centered rank, interpolated linearly between training quantiles."""

    quantiles: np.ndarray  # (n_quantiles, n_features)

    @classmethod
    def fit(cls, values: np.ndarray) -> Self:
        indices = np.linspace(0, len(values) - 1, _N_QUANTILES).round().astype(int)
        return cls(np.ascontiguousarray(np.sort(values.T.copy())[:, indices].T))

    def transform(self, values: np.ndarray) -> np.ndarray:
        """Map an array of shape (n_samples, n_features)."""
        centers = (self.quantiles[1:] + self.quantiles[:-1]) / 2
        slopes = 1 / np.maximum(np.diff(self.quantiles, axis=0), _MIN_BIN_WIDTH)
        ranks = np.zeros(values.shape, values.dtype)
        _add_ramps(ranks, np.ascontiguousarray(values), centers, slopes, values.dtype.type(0.5))
        return ranks


@jit_noalloc
def _add_ramps(out: np.ndarray, values: np.ndarray, centers: np.ndarray, slopes: np.ndarray, bound: float) -> None:
    """Add Σₖ clip((values − centers[k]) · slopes[k], −bound, bound) to `out`."""
    for i in range(len(out)):
        row, out_row = values[i], out[i]
        for k in range(len(centers)):
            center, slope = centers[k], slopes[k]
            for j in range(len(row)):
                ramp = (row[j] - center[j]) * slope[j]
                ramp = ramp if ramp < bound else bound
                out_row[j] += ramp if ramp > -bound else -bound
