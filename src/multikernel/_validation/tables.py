"""Validation of X for the estimators that accept categorical features and missing values.

A table is a validated X whose values are not yet converted: a pandas DataFrame, a 2D array or a CSR array.
"""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

NUMERIC_KINDS = "biuf"  # The `dtype.kind` of booleans, signed and unsigned integers, and floats.


def validate_table(estimator: BaseEstimator, X: Any, *, reset: bool) -> Any:
    """Return X as a table. Set the estimator's feature count and names if `reset`, and check them otherwise."""
    return validate_data(estimator, _convert_to_table(X), reset=reset, skip_check_array=True)


def _convert_to_table(X: Any) -> Any:
    if isinstance(X, pd.DataFrame):
        if 0 in X.shape:
            raise ValueError(f"X is empty: it has {X.shape[0]} sample(s) and {X.shape[1]} feature(s).")
        return X
    if type(X) is dict or (isinstance(X, list | tuple) and X and getattr(X[0], "ndim", 1) == 2):
        raise ValueError("X must be a single table. Concatenate the views by column, and select them with `views`.")
    if nw.dependencies.is_polars_lazyframe(X):
        raise ValueError("X is a polars LazyFrame. Pass X.collect().")
    if nw.dependencies.is_into_dataframe(X):
        return _convert_to_table(nw.from_native(X, eager_only=True).to_pandas())
    if isinstance(X, list | tuple) and np.asarray(X).dtype.kind in "US":
        X = np.array(X, dtype=object)  # Otherwise NumPy converts the numbers in a mixed list to strings.
    table = check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False, input_name="X")
    if sparse.issparse(table):
        table = sparse.csr_array(table, copy=not table.has_canonical_format)
        table.sum_duplicates()
    return table


def get_column_values(table: Any, column: int) -> Any:
    """Return one column as a NumPy or pandas array, which has much less overhead than a Series."""
    if isinstance(table, pd.DataFrame):
        return table.iloc[:, column].array
    return table[:, [column]].toarray()[:, 0] if sparse.issparse(table) else table[:, column]


def get_column(table: Any, column: int) -> pd.Series:
    """Return one column as a Series, whose name is the column's label, or its index if the table has no labels."""
    if isinstance(table, pd.DataFrame):
        return table.iloc[:, column]
    return pd.Series(get_column_values(table, column), name=column)


def find_non_numeric_columns(table: Any) -> np.ndarray:
    """Return the indices of the columns whose dtype is not numeric."""
    if not isinstance(table, pd.DataFrame):
        return np.arange(0 if table.dtype.kind in NUMERIC_KINDS else table.shape[1])
    codes, dtypes = pd.factorize(table.dtypes.to_numpy())
    return np.flatnonzero(np.array([dtype.kind not in NUMERIC_KINDS for dtype in dtypes])[codes])
