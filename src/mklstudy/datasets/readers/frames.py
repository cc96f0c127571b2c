"""Reading data frames indexed by sample identifier, and joining them into a `Dataset`."""

import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from mklstudy.datasets.dataset import Dataset
from mklstudy.datasets.readers.parsing import open_text, wrap_read_errors
from mklstudy.errors import InputError
from mklstudy.tasks.survival import Survival


@contextmanager
def open_table(path: Path, member: str | None = None) -> Iterator[IO[str]]:
    """Like `open_text`, but `member` defaults to the only file of a zip archive."""
    if member is None and zipfile.is_zipfile(path):
        with wrap_read_errors(path), zipfile.ZipFile(path) as archive:
            members = archive.namelist()
        if len(members) != 1:
            raise InputError(f"Cannot read {path}: the archive contains {len(members)} files instead of one.")
        member = members[0]
    with open_text(path, member) as text:
        yield text


def read_frame(
    path: Path, required: Iterable[str] = (), *, index: str | None = None, member: str | None = None, **options: Any
) -> pd.DataFrame:
    """Read a table that has the columns `required`, indexed by the text in the column `index`.

    `options` are passed to `pandas.read_csv`.
    """
    with open_table(path, member) as text:
        frame = pd.read_csv(text, low_memory=False, **{"dtype": {index: str}} | options)
    check_columns(path, frame, [*required, *filter(None, [index])])
    return frame.set_index(index) if index else frame


def check_columns(path: Path, frame: pd.DataFrame, required: Iterable[str]) -> pd.DataFrame:
    """Return `frame`, which was read from `path`, after checking that it has the columns `required`."""
    if missing := [name for name in required if name not in frame.columns]:
        raise InputError(f"Cannot read {path}: it has no column {missing[0]!r}.")
    return frame


def make_frame(matrix: np.ndarray) -> pd.DataFrame:
    """Return `matrix` as a frame whose columns are numbered from 1."""
    return pd.DataFrame(matrix, columns=range(1, matrix.shape[1] + 1))


def make_classification_dataset(
    views: Mapping[str, pd.DataFrame],
    labels: pd.Series,
    classes: Mapping[str, Sequence[Any]] | None = None,
    groups: pd.Series | None = None,
) -> Dataset:
    """Return the samples whose label is not missing, in the order of `labels`.

    Args:
        views: See `_join_views`.
        labels: The label of each sample, by identifier.
        classes: The labels of each class, in class order. By default each label is a class, in sorted order.
        groups: The group of each sample, by identifier. It is ignored if no two samples share a group.
    """
    labels = labels.dropna()
    classes = classes or {str(label): [label] for label in sorted(labels.unique())}
    index_by_label = {label: index for index, members in enumerate(classes.values()) for label in members}
    if unknown := [label for label in labels.tolist() if label not in index_by_label]:
        raise InputError(f"The label {unknown[0]!r} is not one of {', '.join(map(repr, index_by_label))}.")
    class_indices = np.array([index_by_label[label] for label in labels.tolist()])
    dataset = _join_views(views, labels.index, class_indices, list(classes))
    if groups is None or (groups := groups[labels.index]).is_unique:
        return dataset
    if groups.isna().any():
        raise InputError(f"Sample {groups.index[groups.isna()][0]!r} has no value in the group column {groups.name!r}.")
    return replace(dataset, groups=pd.factorize(groups, sort=True)[0])


def make_survival_dataset(views: Mapping[str, pd.DataFrame], event: pd.Series, time: pd.Series) -> Dataset:
    """Return the samples whose `event` indicator and follow-up `time` are not missing, in their order."""
    target = pd.concat([event, time], axis=1).dropna()
    y = target.to_numpy(np.float64)
    if not (np.isin(y[:, 0], (0, 1)).all() and y[:, 0].any() and (y[:, 1] >= 0).all()):
        raise InputError(f"{event.name!r} must be 0 or 1 with at least one event, and {time.name!r} at least 0.")
    return replace(_join_views(views, target.index, y, []), task_params=Survival.from_target(y).params)


def _join_views(views: Mapping[str, pd.DataFrame], ids: pd.Index, labels: np.ndarray, classes: list[str]) -> Dataset:
    """Join `views`, which are indexed by identifier, to the samples `ids`. Columns are named `VIEW.COLUMN`.

    A sample that a view lacks has NaN in its columns. Each column is numeric or of dtype "category".
    """
    for name, index in {"the target": ids, **{f"view {name!r}": view.index for name, view in views.items()}}.items():
        if index.has_duplicates:
            raise InputError(f"Sample {index[index.duplicated()][0]!r} occurs more than once in {name}.")
        if not index.isin(ids).any():
            raise InputError(f"No labelled sample occurs in {name}.")
    is_float32 = all((view.dtypes == np.float32).all() for view in views.values())
    shape = (len(ids), sum(view.shape[1] for view in views.values()))
    values = np.full(shape, np.nan, np.float32 if is_float32 else np.float64)
    columns: list[str] = []
    categories: dict[str, list[str]] = {}
    view_indices = {}
    for name, view in views.items():
        start, stop = len(columns), len(columns) + view.shape[1]
        columns += _make_names_unique(f"{name}.{column}" for column in view.columns)
        view_indices[name] = list(range(start, stop))
        matrix, levels = _encode_view(name, view, values.dtype)
        categories |= {columns[start + index]: names for index, names in levels.items()}
        for source_row, row in enumerate(ids.get_indexer(view.index)):  # Row by row, so that no wide view is copied.
            if row >= 0:
                values[row, start:stop] = matrix[source_row]
    values[np.isnan(values)] = np.nan  # R's NA is a signalling NaN, on which NumPy's functions warn.
    return Dataset(values, columns, labels, classes, categories=categories, views=view_indices)


def _encode_view(name: str, view: pd.DataFrame, dtype: np.dtype) -> tuple[np.ndarray, dict[int, list[str]]]:
    """Return the values of `view`, and the sorted levels of each categorical column by column index."""
    if view.empty:
        raise InputError(f"View {name!r} has no columns.")
    levels, view = {}, view.copy(deep=False)
    for index, column_dtype in enumerate(view.dtypes):
        if isinstance(column_dtype, pd.CategoricalDtype):
            codes, names = pd.factorize(view.iloc[:, index].astype("string"), sort=True)
            view.isetitem(index, np.where(codes < 0, np.nan, codes))
            levels[index] = names.tolist()
        elif column_dtype.kind not in "biuf":
            raise InputError(f"Column {view.columns[index]!r} of view {name!r} is not numeric.")
    matrix = view.to_numpy(dtype, na_value=np.nan)
    if np.isinf(matrix).any():
        raise InputError(f"View {name!r} contains an infinite value.")
    return matrix, levels


def _make_names_unique(names: Iterable[str]) -> Iterator[str]:
    """Append `_2`, `_3` and so on to the repetitions of a name."""
    counts: Counter[str] = Counter()
    for name in names:
        counts[name] += 1
        yield name if counts[name] == 1 else f"{name}_{counts[name]}"
