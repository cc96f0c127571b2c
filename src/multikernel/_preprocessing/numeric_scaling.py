"""Compiled loops that reduce the skewness of numeric features, standardize them and soft-clip their tails."""

from typing import Any

import numpy as np

from multikernel._jit import jit_forceinline, jit_noalloc, jit_reassociate

# The scaling parameters of one feature, whose field names are part of the file format. A value x is transformed by:
#   1. the signed square root of x - origin, applied `roots` times; x is unchanged if `roots` is zero
#   2. z = (x - centre) * scale
#   3. z / sqrt(1 + softness * z²) - mean
# `variance` is that of the result on the training samples.
PARAMS_DTYPE = np.dtype(
    [(name, "f8") for name in ("origin", "roots", "centre", "scale", "softness", "mean", "variance")]
)

_CLIP_LIMIT = 5.0  # The bound on soft-clipped values, in standard deviations.
_OUTLIER_Z_SCORE = 3.0  # Values beyond this many standard deviations are outliers...
_OUTLIER_STD_RATIO = 3.0  # ...if removing them reduces the standard deviation by more than this factor.
_MAX_SKEWNESS = 1.0
_MAX_ROOTS = 2
_MAX_MAGNITUDE = 1e100  # The cubes of larger values overflow.


@jit_reassociate
def _compute_moments(values: np.ndarray, center: float, radius: float) -> tuple[float, float, float]:
    """Return the mean, standard deviation and skewness of the values within `radius` of `center`, ignoring NaN."""
    n_values = total = deviation_sum = square_sum = cube_sum = 0.0
    for i in range(len(values)):
        value = values[i]
        is_inside = abs(value - center) <= radius
        n_values += 1.0 if is_inside else 0.0
        total += value if is_inside else 0.0
    if n_values == 0:
        return 0.0, 0.0, 0.0
    mean = total / n_values
    for i in range(len(values)):
        value = values[i]
        deviation = value - mean if abs(value - center) <= radius else 0.0
        deviation_sum += deviation
        square_sum += deviation * deviation
        cube_sum += deviation * deviation * deviation
    std = np.sqrt(max(0.0, square_sum / n_values - (deviation_sum / n_values) ** 2))
    if std <= 1e-14 * abs(mean):  # The feature is constant up to rounding error.
        return mean, 0.0, 0.0
    return mean, std, cube_sum / n_values / std**3


@jit_noalloc
def _compute_inlier_moments(values: np.ndarray) -> tuple[float, float, float, float]:
    """Remove outliers iteratively, and return the inliers' mean, standard deviation, skewness and lower bound."""
    mean, std, skewness = _compute_moments(values, 0.0, _MAX_MAGNITUDE)
    lower_bound = -_MAX_MAGNITUDE
    while True:
        trimmed_mean, trimmed_std, trimmed_skewness = _compute_moments(values, mean, _OUTLIER_Z_SCORE * std)
        if not 0 < _OUTLIER_STD_RATIO * trimmed_std < std:
            return mean, std, skewness, lower_bound
        lower_bound = max(lower_bound, mean - _OUTLIER_Z_SCORE * std)
        mean, std, skewness = trimmed_mean, trimmed_std, trimmed_skewness


@jit_noalloc
def _find_minimum(values: np.ndarray, lower_bound: float) -> float:
    """Return the smallest value that is at least `lower_bound`."""
    minimum = np.inf
    for value in values:
        if lower_bound <= value < minimum:
            minimum = value
    return minimum


@jit_noalloc
def _apply_signed_sqrt(values: np.ndarray, origin: float) -> None:
    """Replace each value x by the signed square root of x - origin."""
    for i in range(len(values)):
        value = values[i] - origin
        values[i] = np.copysign(np.sqrt(abs(value)), value)


@jit_forceinline
def _soft_clip(value: float, center: float, scale: float, softness: float) -> float:
    """Return z / sqrt(1 + softness * z²) for z = (value - center) * scale."""
    z = (value - center) * scale
    z = _MAX_MAGNITUDE if z > _MAX_MAGNITUDE else -_MAX_MAGNITUDE if z < -_MAX_MAGNITUDE else z
    return z / np.sqrt(1.0 + z * z * softness)


@jit_noalloc
def _fit_feature(params: Any, values: np.ndarray) -> None:
    """Fill one record of PARAMS_DTYPE from a feature's `values`, which are overwritten."""
    center, std, skewness, lower_bound = _compute_inlier_moments(values)
    while skewness > _MAX_SKEWNESS and params.roots < _MAX_ROOTS:
        if params.roots == 0:
            params.origin = _find_minimum(values, lower_bound)
        _apply_signed_sqrt(values, params.origin if params.roots == 0 else 0.0)
        params.roots += 1
        center, std, skewness, lower_bound = _compute_inlier_moments(values)
    scale = 1 / std if std > 0 else 0.0
    for i in range(len(values)):
        values[i] = _soft_clip(values[i], center, scale, 1 / _CLIP_LIMIT**2)
    params.centre, params.scale, params.softness = center, scale, 1 / _CLIP_LIMIT**2
    mean, std, _ = _compute_moments(values, 0.0, _MAX_MAGNITUDE)
    params.mean, params.variance = mean, std**2


@jit_noalloc
def fit_features(params: np.ndarray, features: np.ndarray, standardize_only: bool) -> None:
    """Estimate the scaling parameters of each feature.

    Parameters
    ----------
    params : ndarray of shape (n_features,) and dtype PARAMS_DTYPE
        The output, which must be initialized to zeros.
    features : ndarray of shape (n_features, n_samples)
        The training values, with NaN for missing ones. They are overwritten.
    standardize_only : bool
        Whether to skip outlier removal, square roots and soft clipping.
    """
    for j in range(len(features)):
        if not standardize_only:
            _fit_feature(params[j], features[j])
            continue
        center, std, _ = _compute_moments(features[j], 0.0, _MAX_MAGNITUDE)
        if std > 0:
            params[j].centre, params[j].scale, params[j].variance = center, 1 / std, 1.0


@jit_noalloc
def scale_features(features: np.ndarray, params: np.ndarray, factor: float) -> None:
    """Transform each feature in place.

    Parameters
    ----------
    features : ndarray of shape (n_features, n_samples)
        The values to transform. NaN becomes zero.
    params : ndarray of shape (n_features,) and dtype PARAMS_DTYPE
        The output of `fit_features`.
    factor : float
        A multiplier that is applied last.
    """
    for j in range(len(features)):
        values, record = features[j], params[j]
        for root_index in range(int(record.roots)):
            _apply_signed_sqrt(values, record.origin if root_index == 0 else 0.0)
        center, scale, softness, mean = record.centre, record.scale, record.softness, record.mean
        for i in range(len(values)):
            value = (_soft_clip(values[i], center, scale, softness) - mean) * factor
            values[i] = value if value == value else 0.0
