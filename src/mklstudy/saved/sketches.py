"""Quantised random projections of training rows, in which a saved model finds their near-duplicates.

A projection has at most half as many dimensions as its rows have columns, so it preserves distances approximately
without storing the rows.
"""

from typing import TypedDict

import numpy as np

from multikernel.duplicates import find_near_duplicates

_MIN_DIMENSIONS, _MAX_DIMENSIONS = 3, 32
_MIN_ROWS = 10
_STEPS_PER_DEVIATION = 32


class Sketch(TypedDict):
    """A projection and its training rows. It is a dict, because a saved model refers to no class of mklstudy."""

    centers: np.ndarray  # (n_columns,)
    scales: np.ndarray  # (n_columns,)
    step: float  # The quantisation step of `points`.
    points: np.ndarray  # (n_distinct_rows, n_dimensions), sorted integers.


def make_sketch(values: np.ndarray) -> Sketch | None:
    """Project `values`, (n_rows, n_columns). Return None if there are too few rows or columns."""
    if len(values) < _MIN_ROWS or values.shape[1] < 2 * _MIN_DIMENSIONS:
        return None
    masked = np.ma.masked_invalid(values)
    centers = np.ma.median(masked, axis=0).filled(0)
    scales = np.ma.median(np.ma.masked_equal(abs(masked - centers), 0), axis=0).filled(np.inf)
    projected = _project_rows(values, centers, scales)
    step = float(projected.std()) / _STEPS_PER_DEVIATION or 1.0
    points = np.unique(np.round(projected / step).astype(np.int32), axis=0)
    return Sketch(centers=centers, scales=scales, step=step, points=points)


def match_sketch(sketch: Sketch, values: np.ndarray) -> np.ndarray:
    """Return the mask of the rows of `values` that are near-duplicates of a row of `sketch`."""
    points = np.round(_project_rows(values, sketch["centers"], sketch["scales"]) / sketch["step"])
    points, inverse = np.unique(points, axis=0, return_inverse=True)
    labels = find_near_duplicates(np.vstack([points, sketch["points"]]))
    return np.isin(labels[: len(points)], labels[len(points) :])[inverse.ravel()]


def _project_rows(values: np.ndarray, centers: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Standardise `values` robustly, with missing values at the center, and apply a fixed random projection."""
    n_columns = values.shape[1]
    # Saved models depend on this matrix, and NumPy guarantees the stream of RandomState only.
    matrix = np.random.RandomState(0).standard_normal((n_columns, min(_MAX_DIMENSIONS, n_columns // 2)))
    with np.errstate(invalid="ignore", over="ignore"):
        return np.nan_to_num(np.arcsinh((values - centers) / scales), posinf=0, neginf=0) @ matrix
