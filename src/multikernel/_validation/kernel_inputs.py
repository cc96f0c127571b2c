"""Validation of X for the SVM estimators, whose kernels take finite floats, objects or precomputed values.

DataFrames and object arrays are validated by column, so a column that no kernel uses may contain anything.
"""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from multikernel._validation.tables import NUMERIC_KINDS

_FLOAT_CHECK_PARAMS: dict[str, Any] = {"accept_sparse": "csr", "dtype": np.float64, "order": "C"}


def is_dataframe(X: Any) -> bool:
    """Return whether X is a DataFrame of pandas, polars or another library that narwhals supports."""
    if isinstance(X, np.ndarray):
        return False
    return X.ndim == 2 if hasattr(X, "iloc") else nw.dependencies.is_into_dataframe(X)


def expose_column_names(X: Any) -> Any:
    """Return X, or an empty pandas frame with its columns: scikit-learn 1.7 cannot read those of a polars frame."""
    if hasattr(X, "iloc") or not is_dataframe(X):
        return X
    return pd.DataFrame(columns=nw.from_native(X, eager_only=True).columns)


def validate_float_matrix(estimator: BaseEstimator, X: Any, *, reset: bool) -> Any:
    """Return X as a finite, C-contiguous float64 array or as a CSR array; `reset` is that of `validate_data`."""
    # scikit-learn's checks take a sixth of the time of a small fit, so skip them where they would return X unchanged.
    is_float_array = type(X) is np.ndarray and X.ndim == 2 and X.dtype == np.float64 and X.flags.c_contiguous
    is_valid = is_float_array and X.size > 0 and bool(np.isfinite(X).all())
    if is_valid and reset:
        vars(estimator).pop("feature_names_in_", None)
        estimator.n_features_in_ = X.shape[1]
        return X
    X = validate_data(estimator, X, reset=reset, skip_check_array=is_valid, **_FLOAT_CHECK_PARAMS)
    return sparse.csr_array(X) if sparse.issparse(X) else X


def validate_precomputed_kernels(estimator: BaseEstimator, X: Any, n_kernels: int | None) -> np.ndarray:
    """Return X with shape (n_samples, n_train_samples, n_kernels). Pass `n_kernels=None` for the training data."""
    if n_kernels is None:
        X = np.atleast_3d(validate_data(estimator, X, dtype=np.float64, allow_nd=True))
        if X.ndim != 3 or X.shape[0] != X.shape[1]:
            raise _make_shape_error("be square for training, with shape (n_samples, n_samples, n_kernels)", X.shape)
        return X
    requirement = f"have shape (n_samples, n_train_samples={estimator.n_features_in_}, n_kernels={n_kernels})"
    shape = np.shape(X) if isinstance(X, np.ndarray | list | tuple) else ()
    if len(shape) == 3 and shape[1:] != (estimator.n_features_in_, n_kernels):
        raise _make_shape_error(requirement, shape)  # Takes precedence over scikit-learn's error about n_features.
    X = np.atleast_3d(validate_data(estimator, X, reset=False, dtype=np.float64, allow_nd=True))
    if X.shape[2:] != (n_kernels,):
        raise _make_shape_error(requirement, X.shape)
    return X


def _make_shape_error(requirement: str, shape: tuple[int, ...]) -> ValueError:
    return ValueError(
        f"Precomputed kernels must {requirement}, got {shape}. The kernels must be on the last axis: "
        "for a list of matrices, or an array with the kernels first, pass np.stack(matrices, axis=-1)."
    )


def check_mixed_array(X: Any) -> np.ndarray:
    """Return an array or nested lists as a 2D array with unconverted values. A 1D input of objects is one column."""
    array = np.asarray(X) if hasattr(X, "__array__") else np.array(X, dtype=object)
    if array.ndim == 1 and array.dtype.kind in "OU" and not _is_numeric(array):
        array = array[:, None]
    return check_array(array, dtype=None, ensure_all_finite=False, input_name="X")


def find_object_columns(X: Any, columns: np.ndarray) -> list[int]:
    """Return those of `columns` that contain a value that is not a number."""
    if sparse.issparse(X) or np.asarray(_take_columns(X, columns)).dtype.kind in NUMERIC_KINDS:
        return []
    return [column for column in columns.tolist() if not _is_numeric(np.asarray(_take_columns(X, [column])))]


def extract_object_column(X: Any, column: int) -> np.ndarray:
    """Return one column of an array or a DataFrame as an object array of shape (n_samples,)."""
    if X.shape[0] == 0:
        raise ValueError("X has 0 samples; at least 1 is required.")
    if isinstance(X, np.ndarray):
        return X[:, column].astype(object)
    series = X.iloc[:, column] if hasattr(X, "iloc") else nw.from_native(X, eager_only=True)[:, column]
    return np.fromiter(series.to_list(), dtype=object, count=len(series))


def extract_numeric_columns(X: Any, columns: np.ndarray, feature_names: Sequence[Any]) -> Any:
    """Return `columns` of an array or a DataFrame as finite floats. An error names the invalid column."""
    if len(columns) == 0:
        return np.empty((X.shape[0], 0))
    try:
        values = _convert_to_float(_take_columns(X, columns))
    except (TypeError, ValueError):
        if X.shape[0] > 0:
            _check_columns_are_numeric(X, columns, feature_names)
        raise
    if not np.isfinite(values.data if sparse.issparse(values) else values).all():
        entries = sparse.coo_array(values)
        index = np.isfinite(entries.data).argmin()
        name = feature_names[columns[entries.col[index]]]
        invalid_value = "NaN" if np.isnan(entries.data[index]) else "infinity"
        raise ValueError(f"Column {name!r} contains {invalid_value}. Impute those values or exclude the column.")
    return values


def _check_columns_are_numeric(X: Any, columns: np.ndarray, feature_names: Sequence[Any]) -> None:
    for column in columns.tolist():
        try:
            _convert_to_float(_take_columns(X, [column]))
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"Column {feature_names[column]!r} is not numeric. Encode it, exclude it, or select it in a kernel "
                "that accepts its type, such as Spectrum or Custom."
            ) from error


def _convert_to_float(X: Any) -> Any:
    dtypes = set(X.dtypes) if hasattr(X, "iloc") else ()
    if dtypes and all(isinstance(dtype, np.dtype) and dtype.kind in NUMERIC_KINDS for dtype in dtypes):
        X = X.to_numpy(np.float64)  # check_array would spend 10 µs on the dtype of each column.
    values = check_array(X, ensure_all_finite=False, input_name="X", **_FLOAT_CHECK_PARAMS)
    return sparse.csr_array(values) if sparse.issparse(values) else values


def _take_columns(X: Any, columns: Any) -> Any:
    """Return `columns` of an array or a DataFrame, without a copy if they are all of its columns."""
    if len(columns) == X.shape[1] and np.array_equal(columns, np.arange(X.shape[1])):
        return X
    if isinstance(X, np.ndarray):
        return X[:, columns]
    return X.iloc[:, columns] if hasattr(X, "iloc") else nw.from_native(X, eager_only=True)[:, columns].to_native()


def _is_numeric(array: np.ndarray) -> bool:
    return array.dtype.kind in NUMERIC_KINDS or all(isinstance(value, Real | np.bool_) for value in array.flat)
