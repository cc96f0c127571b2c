"""Representations of X: an array, a sparse matrix, or a MixedTable if some columns contain strings or other objects."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from multikernel._serialization.registry import storable

_STORED_NAMES = {"numeric_values": "numbers", "object_columns": "objects"}


@storable("table", _STORED_NAMES)
@dataclass(frozen=True)
class MixedTable:
    """An array-like X in which some columns are not numeric."""

    numeric_values: Any  # An array or CSR matrix of shape (n_samples, n_features), with zeros in the object columns.
    object_columns: dict[int, np.ndarray]  # By column index.

    @property
    def shape(self) -> tuple[int, int]:
        return self.numeric_values.shape

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, row_indices: np.ndarray | slice) -> "MixedTable":
        object_columns = {index: column[row_indices] for index, column in self.object_columns.items()}
        return MixedTable(self.numeric_values[row_indices], object_columns)


@storable("kept rows", _STORED_NAMES | {"n_features": "width"})
@dataclass(frozen=True)
class StoredSamples:
    """A copy of samples of X, restricted to the columns that a model uses."""

    n_features: int  # The number of columns of X.
    columns: np.ndarray  # The sorted indices in X of the columns of `numeric_values`.
    numeric_values: Any
    object_columns: dict[int, np.ndarray]

    @classmethod
    def from_samples(cls, X: Any, columns: np.ndarray) -> Self:
        """Copy the columns of X at the sorted indices `columns`."""
        table = X if isinstance(X, MixedTable) else MixedTable(X, {})
        object_columns = {index: column.copy() for index, column in table.object_columns.items() if index in columns}
        values = select_columns(table.numeric_values, columns)
        return cls(X.shape[1], columns, values.copy() if values is table.numeric_values else values, object_columns)

    def restore(self) -> Any:
        """Return the samples with all `n_features` columns, of which those that were not stored are zero."""
        values = scatter_columns(self.numeric_values, self.columns, self.n_features)
        return MixedTable(values, self.object_columns) if self.object_columns else values


def scatter_columns(values: Any, columns: np.ndarray, n_features: int) -> Any:
    """Return a matrix of shape (n_samples, n_features) with `values` at the sorted `columns` and zeros elsewhere."""
    if len(columns) == n_features:
        return values
    shape = (values.shape[0], n_features)
    if sparse.issparse(values):
        return sparse.csr_array((values.data, columns[values.indices], values.indptr), shape=shape)
    out = np.zeros(shape)
    out[:, columns] = values
    return out


def select_columns(X: Any, columns: np.ndarray) -> Any:
    """Return the columns at the indices `columns` of an array, sparse matrix or MixedTable.

    The result is an object array if any of them is an object column. Selecting all columns in order does not copy.
    """
    if not isinstance(X, MixedTable):
        if len(columns) == X.shape[1] and (columns[1:] > columns[:-1]).all():
            return X
        return X[:, columns] if sparse.issparse(X) else X.take(columns, axis=1)
    values = select_columns(X.numeric_values, columns)
    if X.object_columns.keys().isdisjoint(columns.tolist()):
        return values
    values = densify(values).astype(object)
    for output_index, column_index in enumerate(columns.tolist()):
        if column_index in X.object_columns:
            values[:, output_index] = X.object_columns[column_index]
    return values


def check_numeric_columns(X: Any, columns: np.ndarray, name: str) -> None:
    """Raise ValueError if `columns` includes an object column. `name` is the kernel or gate that selected them."""
    if isinstance(X, MixedTable) and (object_indices := X.object_columns.keys() & set(columns.tolist())):
        raise ValueError(
            f"{name} requires numeric columns, but its `columns` include column {min(object_indices)} of X, which "
            "another kernel uses as strings, identifiers or objects. Exclude that column."
        )


def densify(matrix: Any) -> np.ndarray:
    """Convert a sparse matrix or an array-like to an array."""
    return matrix.toarray() if sparse.issparse(matrix) else np.asarray(matrix)
