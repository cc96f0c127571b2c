"""Encoding of a validated table as one float matrix of numeric values and category codes."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from multikernel._serialization.registry import storable
from multikernel._validation.tables import NUMERIC_KINDS, find_non_numeric_columns, get_column, get_column_values

_MAX_CATEGORIES = 1000
_MAX_NUMERIC_STRINGS = 10  # A text column with more distinct numbers than this may be a numeric feature.
_MIN_SAMPLES_FOR_WARNING = 10  # Fewer values may all be unknown categories by chance.
_FLOAT_DTYPES = [np.float64, np.float32]


@storable("encoder", stored_names={"categories": "levels"})
@dataclass(frozen=True)
class TableEncoder:
    """Converts the used columns of a table to floats, with ordinal codes for the categorical ones."""

    columns: np.ndarray  # The indices of the used columns.
    categories: dict[int, list[Any]]  # The categories of each categorical column, by column index.

    @classmethod
    def fit(cls, table: Any, views: Iterable[np.ndarray], categorical: Iterable[int]) -> Self:
        """Find the categories of the columns that are in `categorical`, contain strings or have a categorical dtype.

        `views` has the column indices of each view. A column that is in no view is ignored.
        """
        is_used = np.zeros(table.shape[1], bool)
        for view in views:
            is_used[view] = True
        declared = {int(column) for column in categorical}
        candidates = {*declared, *find_non_numeric_columns(table).tolist()}
        categories = {}
        for column in sorted(column for column in candidates if is_used[column]):
            values = get_column_values(table, column)
            is_declared = column in declared or isinstance(values.dtype, pd.CategoricalDtype)
            if is_declared or _is_text(values):
                codes, uniques = pd.factorize(values)
                if not is_declared:
                    _check_not_numeric_strings(uniques, table, column)
                categories[column] = _select_categories(codes, uniques)
        return cls(np.flatnonzero(is_used), categories)

    def encode(self, table: Any) -> Any:
        """Return a float array or CSR array of the table's shape, with NaN for missing values.

        An infrequent or unknown category has the code -1. The values of unused columns are unspecified.
        """
        non_numeric = np.union1d(find_non_numeric_columns(table), list(self.categories)).astype(int)
        X = _convert_numeric_columns(table, non_numeric)
        columns = non_numeric[np.isin(non_numeric, self.columns)]
        if len(columns):
            values = [
                self._encode_categories(table, column) if column in self.categories else _parse_numbers(table, column)
                for column in columns.tolist()
            ]
            X = _replace_columns(X, columns, np.column_stack(values))
        self._check_no_infinity(X, table)
        return X

    def _encode_categories(self, table: Any, column: int) -> np.ndarray:
        indices, uniques = pd.factorize(get_column_values(table, column))  # A missing value has the index -1.
        values = uniques.tolist()
        codes = {category: code for code, category in enumerate(self.categories[column])}
        if codes and codes.keys().isdisjoint(values) and np.sum(indices >= 0) >= _MIN_SAMPLES_FOR_WARNING:
            warnings.warn(
                f"Column {get_column(table, column).name!r} contains none of the categories seen during fit: "
                f"got values such as {values[0]!r}, expected values such as {next(iter(codes))!r}.",
                stacklevel=2,
            )
        return np.array([*(codes.get(value, -1) for value in values), np.nan])[indices]

    def _check_no_infinity(self, X: Any, table: Any) -> None:
        columns = X.indices[np.isinf(X.data)] if sparse.issparse(X) else np.flatnonzero(np.isinf(X).any(axis=0))
        columns = columns[np.isin(columns, self.columns)]
        if len(columns):
            name = get_column(table, int(columns[0])).name
            raise ValueError(f"Column {name!r} contains infinity. Use NaN for missing values.")


def _is_text(values: Any) -> bool:
    if isinstance(values, pd.arrays.NumpyExtensionArray):
        values = np.asarray(values)  # infer_dtype does not inspect the objects inside this wrapper.
    return pd.api.types.infer_dtype(values, skipna=True) in ("string", "bytes") and not pd.isna(values).all()


def _check_not_numeric_strings(uniques: Any, table: Any, column: int) -> None:
    """Raise if most distinct strings are numbers, as when one value "<18" turns a column of ages into text."""
    if len(uniques) <= _MAX_NUMERIC_STRINGS:
        return
    strings = pd.Series(uniques, dtype=object)
    is_number = pd.to_numeric(strings, errors="coerce").notna()
    if is_number.sum() > max(_MAX_NUMERIC_STRINGS, len(strings) / 2):
        examples = ", ".join(map(repr, strings[~is_number][:3]))
        raise ValueError(
            f"Column {get_column(table, column).name!r} contains numbers stored as text"
            f"{f', mixed with {examples}' if examples else ''}. Convert it to numbers, or list it in `categorical`."
        )


def _select_categories(codes: np.ndarray, uniques: Any) -> list[Any]:
    """Return the most frequent values that occur at least twice, in an order independent of the sample order."""
    counts = np.bincount(codes + 1)[1:]
    repeated = zip(uniques[counts > 1].tolist(), counts[counts > 1].tolist(), strict=True)
    return [value for value, _ in sorted(repeated, key=lambda item: (-item[1], str(item[0])))[:_MAX_CATEGORIES]]


def _parse_numbers(table: Any, column: int) -> np.ndarray:
    """Convert a column that has a non-numeric dtype, but is not categorical, to floats."""
    series = get_column(table, column)
    is_missing = series.isna().to_numpy()
    if series.dtype.kind in "mMc" and not is_missing.all():
        raise ValueError(f"Column {series.name!r} has dtype {series.dtype}. Convert it to real numbers or exclude it.")
    try:
        return np.where(is_missing, np.nan, series.to_numpy(object)).astype(float)
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"Column {series.name!r} is treated as numeric, but {error}. Correct it, or list it in `categorical`."
        ) from error


def _convert_numeric_columns(table: Any, skipped_columns: np.ndarray) -> Any:
    """Return the table as floats. If there are `skipped_columns`, it is a copy with unspecified values in them."""
    if not isinstance(table, pd.DataFrame):
        if table.dtype.kind not in NUMERIC_KINDS:
            return np.zeros(table.shape)
        return table.astype(table.dtype if table.dtype in _FLOAT_DTYPES else np.float64, copy=len(skipped_columns) > 0)
    columns = np.delete(np.arange(table.shape[1]), skipped_columns)
    numeric_table = table.iloc[:, columns] if len(skipped_columns) else table
    is_float32 = len(columns) > 0 and all(dtype == np.float32 for dtype in numeric_table.dtypes.unique())
    values = numeric_table.to_numpy(np.float32 if is_float32 else np.float64)
    if len(skipped_columns) == 0:
        return values
    X = np.zeros(table.shape, values.dtype, order="F")
    X[:, columns] = values
    return X


def _replace_columns(X: Any, columns: np.ndarray, values: np.ndarray) -> Any:
    """Return X with `values` in `columns`. A dense X is modified in place."""
    if not sparse.issparse(X):
        X[:, columns] = values
        return X
    order = np.arange(X.shape[1])
    order[columns] = X.shape[1] + np.arange(len(columns))
    return sparse.hstack([X, sparse.csr_array(values.astype(X.dtype))], format="csr")[:, order]
