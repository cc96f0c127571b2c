"""Readers of text files that contain only numbers."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mklstudy.datasets.dataset import Dataset
from mklstudy.datasets.readers import MFEAT_VIEWS, parsing
from mklstudy.errors import InputError


def read_german(paths: Sequence[Path]) -> Dataset:
    """Read UCI's `german.data-numeric`. Class 1 is a bad credit risk."""
    (path,) = parsing.check_paths(paths, "table")
    values, ratings = _read_labelled_matrix(path, [1, 2], delimiter=None, n_columns=25)
    return Dataset(values, parsing.make_numbered_names("attribute", 24), ratings - 1, ["good", "bad"])


def read_pendigits(paths: Sequence[Path]) -> Dataset:
    """Read `pendigits.tra`, then `pendigits.tes`. Class 1 is the digits 4 to 9."""
    parsing.check_paths(paths, "training rows", "test rows")
    subsets = [_read_labelled_matrix(path, range(10), n_columns=17) for path in paths]
    values, digits = (np.concatenate(arrays) for arrays in zip(*subsets, strict=True))
    columns = [f"{axis}_{point}" for point in range(1, 9) for axis in "xy"]
    return Dataset(values, columns, (digits >= 4).astype(int), ["digits 0-3", "digits 4-9"])


def read_gisette(paths: Sequence[Path]) -> Dataset:
    """Read space-separated integers and a file of their ±1 labels. Class 1 is +1."""
    data_path, labels_path = parsing.check_paths(paths, "data", "labels")
    with parsing.open_text(data_path) as text:
        values = parsing.parse_matrix(text, np.int16)
    with parsing.open_text(labels_path) as text:
        signs = parsing.check_labels(parsing.parse_matrix(text, int, n_columns=1)[:, 0], [-1, 1])
    parsing.check_row_counts(data_path, values, labels_path, signs)
    columns = parsing.make_numbered_names("feature", values.shape[1])
    return Dataset(values, columns, (signs > 0).astype(int), ["-1", "+1"])


def read_mfeat(paths: Sequence[Path]) -> Dataset:
    """Read six views of the same digits, each with a header line and the digit in its last column."""
    from mklstudy.datasets.readers.views import concatenate_views  # Imports SciPy, which the other readers avoid.

    parsing.check_paths(paths, *MFEAT_VIEWS)
    views, digits = zip(*(_read_labelled_matrix(path, range(10), has_header=True) for path in paths), strict=True)
    for path, view_digits in zip(paths, digits, strict=True):
        parsing.check_row_counts(paths[0], digits[0], path, view_digits)
        if not np.array_equal(digits[0], view_digits):
            raise InputError(f"{paths[0]} and {path} give different labels to the same rows.")
    classes, labels = np.unique(digits[0], return_inverse=True)
    return concatenate_views(dict(zip(MFEAT_VIEWS, views, strict=True)), labels, list(map(str, classes)), np.float64)


def _read_labelled_matrix(
    path: Path,
    allowed_labels: Sequence[int],
    *,
    delimiter: str | None = ",",
    n_columns: int | None = None,
    has_header: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the feature columns and the integer labels, which are in the last column."""
    with parsing.open_text(path) as text:
        if has_header:
            text.readline()
        matrix = parsing.parse_matrix(text, float, delimiter=delimiter, n_columns=n_columns)
        return np.ascontiguousarray(matrix[:, :-1]), parsing.check_labels(matrix[:, -1], allowed_labels).astype(int)
