"""Reader of the bundled multi-view datasets: CSV files whose feature columns are named `VIEW.COLUMN`."""

import csv
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import takewhile
from pathlib import Path

import numpy as np

from mklstudy.datasets.dataset import Dataset
from mklstudy.datasets.readers.parsing import check_paths, open_text
from mklstudy.datasets.readers.views import find_smallest_dtype

# `cohort` and `split` record a sample's origin, and are not used.
_METADATA_COLUMNS = ("label", "group", "cohort", "split")
# The positive class of a binary target. PD is Parkinson's disease, and PS a poorly segmented cell.
_POSITIVE_CLASSES = {"ad", "cancer", "Impaired", "PD", "PS", "yes"}


def read_multiview_csv(paths: Sequence[Path]) -> Dataset:
    """Read a table with the column `label`, optionally `group`, `cohort` and `split`, and then numeric features."""
    with open_text(check_paths(paths, "table")[0]) as text:
        rows = (row for row in csv.reader(text) if row)
        metadata_names, columns = _split_header(next(rows, []))
        metadata_cells, values = _parse_rows(rows, len(metadata_names), len(columns))
        metadata = dict(zip(metadata_names, metadata_cells.T, strict=True))
        for name in ("label", "group"):
            if "" in metadata.get(name, ()):
                raise ValueError(f"a row has no {name}")
    classes = sorted(set(metadata["label"].tolist()))
    if len(classes) == 2:
        classes.sort(key=lambda name: name in _POSITIVE_CLASSES)
    labels = np.array([classes.index(label) for label in metadata["label"]])
    groups = np.unique(metadata["group"], return_inverse=True)[1] if "group" in metadata else None
    views: dict[str, list[int]] = {}
    for index, name in enumerate(columns):
        views.setdefault(name.partition(".")[0], []).append(index)
    return Dataset(values, columns, labels, classes, views=views, groups=groups)


def _split_header(header: list[str]) -> tuple[list[str], list[str]]:
    """Return the names of the leading metadata columns and the names of the features."""
    metadata_names = list(takewhile(lambda name: name in _METADATA_COLUMNS, header))
    feature_names = header[len(metadata_names) :]
    if "label" not in metadata_names or not feature_names:
        raise ValueError("its header should start with `label`, followed by columns named VIEW.COLUMN")
    for name, n_occurrences in Counter(header).items():
        if n_occurrences > 1:
            raise ValueError(f"it has {n_occurrences} columns named {name!r}")
    for name in feature_names:
        if "." not in name[1:]:
            raise ValueError(f"its column {name!r} is not named VIEW.COLUMN")
    return metadata_names, feature_names


def _parse_rows(rows: Iterable[list[str]], n_metadata: int, n_features: int) -> tuple[np.ndarray, np.ndarray]:
    """Return text of shape (n_samples, n_metadata) and values of shape (n_samples, n_features); NaN if empty."""
    metadata, values = [], []
    for row_number, row in enumerate(rows, start=1):
        if len(row) != n_metadata + n_features:
            raise ValueError(f"row {row_number} has {len(row)} columns instead of {n_metadata + n_features}")
        metadata.append(row[:n_metadata])
        try:
            values.append(np.array([float(cell or "nan") for cell in row[n_metadata:]]))
        except ValueError as error:
            raise ValueError(f"in row {row_number}, {error}") from error
        if np.isinf(values[-1]).any():
            raise ValueError(f"row {row_number} contains an infinite value")
    if not values:
        raise ValueError("it contains no rows")
    return np.array(metadata), np.array(values, find_smallest_dtype(values))
