"""Read a square matrix of distances or similarities as a view.

The features of a sample are its distances to the training samples, so a new sample needs only those. No labels are
used. The distance of a sample to itself is replaced by the distance to its nearest neighbour, because no new sample has
a zero there and training rows should resemble new ones.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mklstudy.errors import InputError
from mklstudy.io.features import Features
from mklstudy.io.identifiers import match_ids
from mklstudy.io.numbers import NumberParser
from mklstudy.io.table import Table
from mklstudy.messages import format_examples

DISTANCE, SIMILARITY = "distance", "similarity"
RELATIVE_TOLERANCE = 1e-3


def select_sample_columns(table: Table, sample_ids: Sequence[str]) -> Table:
    """Return the columns of the samples `sample_ids`, in that order and with those names."""
    indices = match_ids(sample_ids, table.names)[0]
    if missing_ids := [sample_id for sample_id, index in zip(sample_ids, indices, strict=True) if index < 0]:
        raise InputError(
            "The file was read as a distance or similarity matrix, but has no column for "
            f"{format_examples(missing_ids)}. If its features are only numbered like the samples, rename them."
        )
    return replace(table.select_columns(indices), names=list(sample_ids))


def read_square_matrix(table: Table, decimal: str | None) -> tuple[Features, str]:
    """Return the features and the kind of a matrix whose columns are in the same order as its rows."""
    parser = NumberParser(table, decimal)
    values = parser.resolve_columns(advice="correct it.")
    if len(missing_cells := np.argwhere(np.isnan(values))):
        row_name, column_name = (table.names[index] for index in missing_cells[0])
        raise InputError(
            f"The file was read as a distance or similarity matrix, but has no value for {row_name!r} and "
            f"{column_name!r}. Fill in both triangles, and remove the samples that lack this view."
        )
    tolerance = RELATIVE_TOLERANCE * np.abs(values).max()
    if not np.abs(values - values.T).max() <= tolerance:
        raise InputError(
            "Both the rows and the columns are named like samples, but the file is not a full, symmetric matrix. "
            "Fill in both triangles; or, if its features are only numbered like the samples, rename them."
        )
    kind = DISTANCE if np.abs(values.diagonal()).max() <= tolerance else SIMILARITY
    replace_self_distance(values, range(len(values)), kind)
    return Features(table.names, values, list(range(len(values))), parser.format, table.file_info), kind


def replace_self_distance(values: np.ndarray, self_indices: Sequence[int], kind: str) -> None:
    """Set `values[i, self_indices[i]]` to the second-nearest value of row i if it is the nearest; -1 skips a row."""
    sign = 1 if kind == DISTANCE else -1
    for row, index in zip(values, self_indices, strict=True):
        if index >= 0:
            nearest = np.fmin.reduce(np.delete(sign * row, index), initial=np.inf)
            if sign * row[index] < nearest < np.inf:
                row[index] = sign * nearest
