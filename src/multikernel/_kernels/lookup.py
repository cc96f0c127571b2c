"""A pairwise function that looks up its values in a precomputed matrix, by sample identifier."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from multikernel._kernels.table import densify, select_columns
from multikernel._serialization.registry import storable


@storable("lookup", {"is_distance": "distance"})
@dataclass(frozen=True)
class MatrixLookup:
    """The entries of a similarity matrix, or −d / 2 for the entries of a distance matrix, as in PairwiseDistance.

    `matrix` is the user's object, unconverted, so that a model and its pickle contain only one copy of it.
    """

    columns: np.ndarray
    matrix: Any
    ids: Any
    is_distance: bool

    is_definite = False

    @cached_property
    def _values(self) -> np.ndarray:
        values = densify(self.matrix)
        if values.ndim != 2 or values.shape[0] != values.shape[1]:
            raise ValueError(
                f"Precomputed requires a square matrix; got shape {values.shape}. "
                "If one of its columns contains the identifiers, pass that column as `ids` instead."
            )
        return values

    @cached_property
    def _row_index_by_id(self) -> dict[Any, int]:
        n_rows = len(self._values)
        ids = list(self.ids if self.ids is not None else _get_default_ids(self.matrix, n_rows))
        if len(ids) != n_rows:
            raise ValueError(f"Precomputed has {len(ids)} ids for a matrix of {n_rows} rows.")
        for sample_id, count in Counter(ids).most_common(1):
            if count > 1:
                raise ValueError(f"The ids of Precomputed must be unique, but {sample_id!r} occurs {count} times.")
        return {sample_id: index for index, sample_id in enumerate(ids)}

    @cached_property
    def _column_indices(self) -> np.ndarray:
        """The column index of each row's identifier. A DataFrame may order its columns differently from its rows."""
        index_by_name = {str(name): index for index, name in enumerate(getattr(self.matrix, "columns", []))}
        names = [str(sample_id) for sample_id in self._row_index_by_id]
        has_named_columns = index_by_name.keys() == set(names)
        return np.array([index_by_name[name] for name in names] if has_named_columns else range(len(names)))

    def prepare_view(self, X: Any) -> np.ndarray:
        """Return the row index in `matrix` of each sample's identifier."""
        ids, index_by_id = densify(select_columns(X, self.columns))[:, 0].tolist(), self._row_index_by_id
        if unknown_ids := [sample_id for sample_id in ids if sample_id not in index_by_id]:
            raise ValueError(
                f"Precomputed has no row for the identifier {unknown_ids[0]!r} ({len(unknown_ids)} unknown in total); "
                f"its first id is {next(iter(index_by_id))!r}. The matrix must include all samples to fit and predict."
            )
        return np.array([index_by_id[sample_id] for sample_id in ids], dtype=np.intp)

    def compute_norms(self, view: np.ndarray) -> np.ndarray:
        diagonal = self._get_entries(view, view)
        if self.is_distance and (diagonal > 1e-3).any():
            raise ValueError("Precomputed(distance=True) needs a zero diagonal. For similarities, set distance=False.")
        if not self.is_distance and len(view) > 1 and not diagonal.any() and self._get_entries(view[0], view).any():
            raise ValueError("The matrix of Precomputed has a zero diagonal. For distances, set distance=True.")
        return np.zeros(len(view)) if self.is_distance else diagonal

    def compute_pairwise(self, out: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
        for start in range(0, len(left), 256):
            out[start : start + 256] = self._get_entries(left[start : start + 256, None], right)
        if self.is_distance:
            out *= -0.5

    def _get_entries(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Return the validated entries for two arrays of row indices, which are broadcast against each other."""
        entries = self._values[left, self._column_indices[right]].astype(np.float64, copy=False)
        if not np.isfinite(entries).all():
            raise ValueError("The matrix of Precomputed contains NaN or infinity for a required pair of samples.")
        if self.is_distance and (entries < -1e-9).any():
            raise ValueError(f"The distance matrix of Precomputed contains the negative value {entries.min():g}.")
        return entries


def _get_default_ids(matrix: Any, n_rows: int) -> Any:
    """Return a DataFrame's index if it is not the default, or else its column names; for an array, the row indices."""
    if not nw.dependencies.is_into_dataframe(matrix):
        return range(n_rows)
    index = list(getattr(matrix, "index", range(n_rows)))
    use_column_names = index == list(range(n_rows)) and list(map(str, matrix.columns)) != list(map(str, index))
    return matrix.columns if use_column_names else index
