"""Readers of comma-separated tables with numeric and categorical columns."""

import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

import numpy as np

from mklstudy.datasets.dataset import Dataset
from mklstudy.datasets.readers.parsing import check_labels, check_paths, make_numbered_names, open_text

# fmt: off
_HEART_COLUMNS = [
    "age", "sex", "cp", "trestbps", "chol", "fbs", "restecg", "thalach", "exang", "oldpeak", "slope", "ca",
    "thal",
]
_ADULT_COLUMNS = [
    "age", "workclass", "fnlwgt", "education", "education-num", "marital-status", "occupation",
    "relationship", "race", "sex", "capital-gain", "capital-loss", "hours-per-week", "native-country",
]
_MUSHROOM_COLUMNS = [
    "cap-shape", "cap-surface", "cap-color", "bruises", "odor", "gill-attachment", "gill-spacing",
    "gill-size", "gill-color", "stalk-shape", "stalk-root", "stalk-surface-above-ring",
    "stalk-surface-below-ring", "stalk-color-above-ring", "stalk-color-below-ring", "veil-type",
    "veil-color", "ring-number", "ring-type", "spore-print-color", "population", "habitat",
]
# fmt: on
_ADULT_NUMERIC_COLUMNS = {"age", "fnlwgt", "education-num", "capital-gain", "capital-loss", "hours-per-week"}
_MISSING_MARKERS = {"?", "<null>"}
_KEEL_ATTRIBUTE = re.compile(r"@attribute\s+('[^']+'|[^\s{]+)\s*(\{)?", re.IGNORECASE)


def read_heart(paths: Sequence[Path]) -> Dataset:
    """Read UCI's processed heart disease layout. Class 1 is disease: a value above 0 in the last column."""
    with open_text(check_paths(paths, "table")[0]) as text:
        *features, diagnoses = _split_columns(text, len(_HEART_COLUMNS) + 1)
        labels = check_labels(_parse_numbers("diagnosis", diagnoses), range(5)) > 0
        return _make_dataset(_HEART_COLUMNS, features, {"ca", "thal"}, labels, ["healthy", "disease"])


def read_adult(paths: Sequence[Path]) -> Dataset:
    """Read UCI's `adult.data`. Class 1 is `<=50K`."""
    classes = [">50K", "<=50K"]
    with open_text(check_paths(paths, "table")[0]) as text:
        *features, incomes = _split_columns(text, len(_ADULT_COLUMNS) + 1)
        labels = check_labels(np.array(incomes), classes) == "<=50K"
        return _make_dataset(_ADULT_COLUMNS, features, set(_ADULT_COLUMNS) - _ADULT_NUMERIC_COLUMNS, labels, classes)


def read_mushrooms(paths: Sequence[Path]) -> Dataset:
    """Read UCI's `agaricus-lepiota.data`, whose first column is the label. Class 1 is poisonous."""
    with open_text(check_paths(paths, "table")[0]) as text:
        letters, *features = _split_columns(text, len(_MUSHROOM_COLUMNS) + 1)
        labels = check_labels(np.array(letters), ["e", "p"]) == "p"
        return _make_dataset(_MUSHROOM_COLUMNS, features, _MUSHROOM_COLUMNS, labels, ["edible", "poisonous"])


def read_keel(paths: Sequence[Path]) -> Dataset:
    """Read a KEEL table whose last column is the label. The classes are sorted by name.

    Columns that the header declares with a `{…}` list are categorical. Without a header, all are numeric.
    """
    with open_text(check_paths(paths, "table")[0]) as text:
        return parse_keel(text.readlines())


def parse_keel(lines: Sequence[str]) -> Dataset:
    """Parse the lines of a KEEL file."""
    attributes = [match for line in lines if (match := _KEEL_ATTRIBUTE.match(line))]
    names = [match[1].strip("'") for match in attributes]
    categorical_names = {match[1].strip("'") for match in attributes if match[2]}
    outputs = [line.partition(" ")[2].strip().strip("'") for line in lines if line.lower().startswith("@output")]
    if outputs and outputs != names[-1:]:
        raise ValueError("its output must be its last attribute, and no other")
    data_lines = ("" if line.startswith(("@", "%")) else line for line in lines)
    *features, targets = _split_columns(data_lines, len(names) or None)
    if not features:
        raise ValueError("it has one column, but needs features and a label, separated by commas")
    if _MISSING_MARKERS.intersection(targets):
        raise ValueError("a row has no label")
    classes, labels = np.unique(targets, return_inverse=True)
    feature_names = names[:-1] or make_numbered_names("x", len(features))
    return _make_dataset(feature_names, features, categorical_names, labels, classes.tolist())


def _split_columns(lines: Iterable[str], n_columns: int | None) -> list[Sequence[str]]:
    """Return the stripped cells of each column. If `n_columns` is None, the first row determines it."""
    rows = []
    for line_number, line in enumerate(lines, start=1):
        if line.strip():
            rows.append([cell.strip() for cell in line.split(",")])
            n_columns = n_columns or len(rows[0])
            if len(rows[-1]) != n_columns:
                raise ValueError(f"line {line_number} has {len(rows[-1])} columns instead of {n_columns}")
    if not rows:
        raise ValueError("it contains no rows")
    return list(zip(*rows, strict=True))


def _make_dataset(
    names: list[str], columns: list[Sequence[str]], categorical: Collection[str], labels: np.ndarray, classes: list[str]
) -> Dataset:
    """Parse the cells of `columns`. In the columns named in `categorical`, `?` is a level and not a missing value."""
    values, categories = np.empty((len(labels), len(columns))), {}
    for index, (name, cells) in enumerate(zip(names, columns, strict=True)):
        if name in categorical:
            levels, values[:, index] = np.unique(cells, return_inverse=True)
            categories[name] = levels.tolist()
        else:
            values[:, index] = _parse_numbers(name, cells)
    return Dataset(values, list(names), labels.astype(int), classes, categories)


def _parse_numbers(name: str, cells: Sequence[str]) -> np.ndarray:
    try:
        return np.array([np.nan if cell in _MISSING_MARKERS else float(cell) for cell in cells])
    except ValueError as error:
        raise ValueError(f"in column {name}, {error}") from error
