"""Predictions as the rows of a CSV or Excel file."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from mklstudy.analysis.formatting import join_words
from mklstudy.messages import pluralize
from mklstudy.tasks.base import Task

Columns: TypeAlias = dict[str, Sequence[Any]]


def format_prediction_rows(
    prediction: tuple[np.ndarray, np.ndarray | None, np.ndarray | None],
    task: Task,
    mask: np.ndarray,
    extra_columns: Columns,
) -> Iterator[list[Any]]:
    """Yield the header, then each row's number, prediction, extra columns, and probabilities or interval bounds.

    Args:
        prediction: The fields of a `Prediction` for the rows in `mask`.
        task: The task of the model.
        mask: Whether each row has a prediction. The other rows get empty cells.
        extra_columns: Columns such as the identifiers, with a value for every row.
    """
    names, matrix = task.get_prediction_columns(*prediction)
    yield ["row", task.prediction_name, *extra_columns, *names]
    results = zip(task.decode(prediction[0]), matrix.tolist(), strict=True)
    for row_number, (has_prediction, *extra_cells) in enumerate(zip(mask, *extra_columns.values(), strict=True), 1):
        y_pred, cells = next(results) if has_prediction else (None, [None] * len(names))
        yield [row_number, y_pred, *extra_cells, *cells]


def append_columns(rows: Iterator[list[Any]], columns: Columns) -> Iterator[list[Any]]:
    """Yield the header and `rows` with `columns` at their end. A name that the header has already gets a suffix."""
    header = next(rows)
    yield [*header, *(f"{name}_2" if name in header else name for name in columns)]
    for row, *cells in zip(rows, *columns.values(), strict=True):
        yield [*row, *cells]


def scatter_columns(arrays: Mapping[str, np.ndarray], indices: np.ndarray, n_rows: int) -> Columns:
    """Return columns of `n_rows` cells that have the values of `arrays` at `indices`, and None elsewhere."""
    cells = np.full((len(arrays), n_rows), None)
    for column, values in zip(cells, arrays.values(), strict=True):
        column[indices] = values.tolist()
    return dict(zip(arrays, cells.tolist(), strict=True))


def make_view_columns(values: np.ndarray, views: Mapping[str, Any]) -> Columns:
    """Return a column for each view: 1 where a row of `values` has any of the view's column indices, otherwise 0."""
    return {f"has_view_{name}": mask.astype(int).tolist() for name, mask in _find_present_views(values, views).items()}


def describe_missing_views(values: np.ndarray, views: Mapping[str, Any]) -> str:
    """Return a sentence on the views that some rows of `values` lack, or "" if there are none."""
    n_missing = {name: int(np.sum(~mask)) for name, mask in _find_present_views(values, views).items()}
    phrases = [f"{name!r} for {pluralize(count, 'sample')}" for name, count in n_missing.items() if count]
    return f"Not everything was measured: the data lack {join_words(phrases)}." if phrases else ""


def _find_present_views(values: np.ndarray, views: Mapping[str, Any]) -> dict[str, np.ndarray]:
    is_observed = ~np.isnan(values)
    return {name: is_observed[:, columns].any(axis=1) for name, columns in views.items()}


def make_id_column(name: str | None, ids: np.ndarray | None) -> Columns:
    """Return the identifier column, if there is one, under a name that differs from those of the other columns."""
    is_reserved = name in ("row", "prediction", "risk", "observed", "observed_time", "observed_event", "lower", "upper")
    return {} if ids is None else {f"{name}_id" if is_reserved else str(name): ids.tolist()}


def make_observed_column(task: Task, y_true: np.ndarray) -> Columns:
    """Return the columns of true target values, with None where the target is missing."""
    is_observed = task.is_observed(y_true)
    columns = {name: iter(values) for name, values in task.get_observed_columns(y_true[is_observed]).items()}
    return {name: [next(values) if flag else None for flag in is_observed] for name, values in columns.items()}
