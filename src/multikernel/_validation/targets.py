"""Validation of the arguments of `fit` that have one value per sample: `y`, `sample_weight` and `groups`."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

# On small data, scikit-learn's checks of y take a third of the fit time. Integer dtypes always pass them.
_INTEGER_KINDS = "biu"


def validate_target(estimator: BaseEstimator, X: Any, y: Any, dtype: Any) -> np.ndarray:
    """Return `y` with shape (n_samples,), converted to `dtype` unless that is None."""
    if y is None:
        raise ValueError(f"{type(estimator).__name__} requires y to be passed, but the target y is None.")
    is_vector = type(y) is np.ndarray and y.shape == X.shape[:1]
    if is_vector and (y.dtype.kind in _INTEGER_KINDS or (y.dtype == np.float64 and np.isfinite(y).all())):
        return y if dtype is None else y.astype(dtype)
    y = column_or_1d(y, warn=True)
    _check_no_missing_values("y", y)
    y = check_array(y, ensure_2d=False, dtype=dtype, input_name="y")
    check_consistent_length(X, y)
    return y


def encode_class_labels(estimator: BaseEstimator, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
    """Validate a classification target, and return the sorted classes and each sample's index into them."""
    y = validate_target(estimator, X, y, None)
    is_integer = y.dtype.kind in _INTEGER_KINDS
    if not is_integer:
        check_classification_targets(y)
    classes, class_indices = np.unique(y, return_inverse=True)
    if is_integer and 2 * len(classes) > len(y):
        check_classification_targets(y)  # Warns that y looks like a regression target.
    return classes, class_indices


def validate_sample_weight(X: Any, sample_weight: Any) -> np.ndarray:
    """Return a new array of non-negative weights with shape (n_samples,); all ones if `sample_weight` is None."""
    if sample_weight is None:
        return np.ones(X.shape[0])
    if np.isscalar(sample_weight):
        sample_weight = np.full(X.shape[0], sample_weight)
    sample_weight = check_array(sample_weight, ensure_2d=False, dtype=np.float64, copy=True, input_name="sample_weight")
    _check_shape("sample_weight", sample_weight, X)
    if (sample_weight < 0).any() or not sample_weight.any():
        raise ValueError("sample_weight must be non-negative, and the weights must not all be zero.")
    return sample_weight


def validate_groups(X: Any, groups: Any) -> np.ndarray | None:
    """Return each sample's group as an integer code, or None if `groups` is None."""
    if groups is None:
        return None
    if isinstance(groups, str):
        raise ValueError(f"groups must have one label per sample, such as X[{groups!r}], not a column name.")
    _check_no_missing_values("groups", groups)
    groups = check_array(groups, ensure_2d=False, dtype=None, input_name="groups")
    _check_shape("groups", groups, X)
    return np.unique(groups, return_inverse=True)[1]


def _check_shape(name: str, values: np.ndarray, X: Any) -> None:
    if values.shape != X.shape[:1]:
        raise ValueError(f"{name} has shape {values.shape}, but X has {X.shape[0]} samples.")


def _check_no_missing_values(name: str, values: Any) -> None:
    missing_indices = np.flatnonzero(pd.isna(np.asarray(values)))
    if len(missing_indices):
        raise ValueError(
            f"Input {name} contains NaN or None, first in row {missing_indices[0]}. "
            "Impute the missing values or drop those rows."
        )
