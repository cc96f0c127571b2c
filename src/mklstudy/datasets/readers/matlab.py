"""Readers of MATLAB files in the layout of multi-view papers: a cell array of views, and the labels."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse
from scipy.io.matlab import MatlabOpaque

from mklstudy.datasets.dataset import Dataset
from mklstudy.datasets.readers.matfile import load_variables
from mklstudy.datasets.readers.parsing import check_paths, make_numbered_names, wrap_read_errors
from mklstudy.datasets.readers.reduction import add_reduction_options
from mklstudy.datasets.readers.views import Matrix, concatenate_views, find_smallest_dtype
from mklstudy.errors import InputError

# The accepted variable names. Case and underscores are ignored.
VIEW_VARIABLES = ("X", "Xs", "data", "fea", "feature", "features", "views")
LABEL_VARIABLES = ("y", "gt", "gnd", "label", "labels", "truth", "truelabel", "truelabels", "groundtruth", "target")
MAX_COLUMNS, MAX_CELLS = 500_000, 250_000_000

EncodedLabels: TypeAlias = tuple[np.ndarray, list[str]]  # The class index of each sample, and the class names.


@add_reduction_options
def read_matlab(paths: Sequence[Path], view_names: Sequence[str] | None = None) -> Dataset:
    """Read a cell array of views, each dense or sparse, with the samples in its rows or its columns.

    The classes are sorted by label.

    Args:
        paths: A single path.
        view_names: Names of the first views; any further views are dropped. By default all views are read, and
            named `view_1`, `view_2` and so on.
    """
    (path,) = check_paths(paths, "MATLAB file")
    with wrap_read_errors(path):
        variables = load_variables(path)
        variable_name, cells = _find_views(variables)
        labels, classes = _find_labels(variables)
        view_names = make_numbered_names("view", len(cells)) if view_names is None else view_names
        if len(cells) < len(view_names):
            raise ValueError(f"{variable_name} contains {len(cells)} views instead of {len(view_names)}")
        views = {f"{variable_name}{{{index + 1}}}": cells[index] for index in range(len(view_names))}
        return _make_dataset(views, view_names, labels, classes)


@add_reduction_options
def read_matlab_files(paths: Sequence[Path], view_names: Sequence[str] | None = None) -> Dataset:
    """Read one MATLAB file for each view, and then one of the labels. Each contains a single variable."""
    view_names = view_names or make_numbered_names("view", max(len(paths) - 1, 1))
    *view_paths, labels_path = check_paths(paths, *view_names, "labels")
    views = {str(path): _load_only_variable(path) for path in view_paths}
    label_values = _load_only_variable(labels_path)
    with wrap_read_errors(f"the views of {labels_path}"):
        return _make_dataset(views, view_names, *_parse_labels(labels_path.name, label_values))


def _load_only_variable(path: Path) -> Any:
    with wrap_read_errors(path):
        if len(variables := load_variables(path)) != 1:
            raise ValueError(f"it contains {len(variables)} variables instead of one")
    return next(iter(variables.values()))


def _make_dataset(
    views: Mapping[str, Any], view_names: Sequence[str], labels: np.ndarray, classes: list[str]
) -> Dataset:
    """Validate and concatenate `views`, whose keys identify them in error messages."""
    for name, view in views.items():
        _check_numeric_matrix(name, view)
    matrices = _orient_views(views, len(labels))
    _check_size(len(labels), sum(matrix.shape[1] for matrix in matrices))
    dtype = find_smallest_dtype([_get_stored_values(matrix) for matrix in matrices])
    return concatenate_views(dict(zip(view_names, matrices, strict=True)), labels, classes, dtype)


# The files of the built-in datasets name neither their views nor their classes.
read_citations = partial(read_matlab, view_names=["links", "words"])
read_movies = partial(read_matlab, view_names=["keywords", "actors"])
read_bbcsport = partial(read_matlab, view_names=make_numbered_names("segment", 2))
read_reuters = partial(read_matlab, view_names=make_numbered_names("language", 5))
read_pie = partial(read_matlab, view_names=["intensity", "lbp", "gabor"])


def read_webkb(paths: Sequence[Path]) -> Dataset:
    """Read Blum and Mitchell's web pages. Class 1 is a course's home page, which the file labels 1."""
    dataset = read_matlab(paths, view_names=["anchor", "page"])
    if dataset.classes != ["1", "2"]:
        raise InputError(f"{paths[0]} has the labels {', '.join(dataset.classes)} instead of 1 and 2.")
    return replace(dataset, labels=1 - dataset.labels, classes=["other", "course"])


def _select_variables(variables: Mapping[str, Any], accepted_names: Sequence[str], role: str) -> dict[str, Any]:
    """Return the variables that have one of `accepted_names`; raise ValueError if there is none."""
    lowercase_names = {name.lower() for name in accepted_names}
    if matches := {
        name: value for name, value in variables.items() if name.lower().replace("_", "") in lowercase_names
    }:
        return matches
    message = f"it has no variable for {role}, named one of {', '.join(accepted_names)}"
    message += f"; it contains {', '.join(variables) or 'none'}"
    if any(isinstance(value, MatlabOpaque) for value in variables.values()):
        message += ". A string, categorical or table variable cannot be read: convert it with cellstr or double"
    raise ValueError(message)


def _find_views(variables: Mapping[str, Any]) -> tuple[str, list[Any]]:
    """Return the name and the cells of the cell array of views."""
    matches = _select_variables(variables, VIEW_VARIABLES, "the views")
    names = [name for name, value in matches.items() if _is_cell_array(value)]
    if not names:
        raise ValueError(f"{next(iter(matches))} is not a cell array; save the views as in X = {{A, B}}")
    if len(names) > 1:
        raise ValueError(f"{' and '.join(names)} could each be the views; save only one of them")
    name, cells = names[0], matches[names[0]]
    if not _is_vector(cells):
        raise ValueError(f"{name} is a {_format_shape(cells)} cell array, but should be one row or column of views")
    return name, list(cells.flat)


def _find_labels(variables: Mapping[str, Any]) -> EncodedLabels:
    matches = _select_variables(variables, LABEL_VARIABLES, "the labels")
    labels, classes = _parse_label_copies(matches)
    if len(classes) < 2:
        raise ValueError(f"{next(iter(matches))} contains only one class")
    return labels, classes


def _parse_label_copies(copies: Mapping[str, Any]) -> EncodedLabels:
    """Parse one or more copies of the labels, which must agree."""
    (first_name, (labels, classes)), *others = [(name, _parse_labels(name, value)) for name, value in copies.items()]
    for name, (other_labels, _) in others:
        if not np.array_equal(labels, other_labels):
            raise ValueError(
                f"{first_name} and {name} could each be the labels, and they differ; save only one of them"
            )
    return labels, classes


def _parse_labels(name: str, value: Any) -> EncodedLabels:
    """Parse integers, text, a one-hot matrix, or a cell array with one label per sample or one copy per view."""
    if _is_cell_array(value) and _is_vector(value):
        if not all(isinstance(cell, np.ndarray) and cell.size <= 1 and not _is_cell_array(cell) for cell in value.flat):
            return _parse_label_copies({f"{name}{{{index + 1}}}": cell for index, cell in enumerate(value.flat)})
        value = _concatenate_label_cells(name, list(value.flat))
    if _is_text(value):
        labels = np.strings.strip(value.ravel())  # A character matrix pads its rows with spaces.
        if not labels.size or "" in labels:
            raise ValueError(f"{name} contains an empty label")
        classes, class_indices = np.unique(labels, return_inverse=True)
        return class_indices, classes.tolist()
    _check_numeric_matrix(name, value)
    if sparse.issparse(value):
        _check_size(max(value.shape), min(value.shape))
        value = value.toarray()
    labels = value.ravel() if _is_vector(value) else _decode_one_hot(name, value)
    classes, class_indices = np.unique(labels, return_inverse=True)
    for label in classes.tolist():
        if not float(label).is_integer():
            raise ValueError(f"{name} contains the label {label}, but a label must be an integer or text")
    return class_indices, [str(int(label)) for label in classes]


def _concatenate_label_cells(name: str, cells: Sequence[np.ndarray]) -> np.ndarray:
    """Convert cells with one label each to an array of shape (n_samples, 1)."""
    for sample_number, cell in enumerate(cells, start=1):
        if not cell.size:
            raise ValueError(f"{name} has no label for sample {sample_number}")
    if len({_is_text(cell) for cell in cells}) > 1:
        raise ValueError(f"{name} mixes text with other labels")
    return np.array([[cell.item()] for cell in cells])


def _decode_one_hot(name: str, matrix: np.ndarray) -> np.ndarray:
    """Return the 1-based class of each sample. Samples are rows or columns, and entries other than 1 are 0 or -1."""
    is_one = matrix == 1
    class_axes = [axis for axis in (0, 1) if (is_one.sum(axis=axis) == 1).all()]
    if len(class_axes) != 1 or not np.isin(matrix, (-1, 0, 1)).all():
        raise ValueError(f"{name} is {_format_shape(matrix)}, but neither a vector of labels nor a one-hot matrix")
    return is_one.argmax(axis=class_axes[0]) + 1


def _orient_views(views: Mapping[str, Matrix], n_samples: int) -> list[Matrix]:
    """Return the views with shape (n_samples, n_features). A square view is assumed to be oriented like the others."""
    for name, view in views.items():
        if n_samples not in view.shape:
            raise ValueError(f"{name} is {_format_shape(view)}, but there are {n_samples} labels")
    square_shape = (n_samples, n_samples)
    sample_axes = {view.shape.index(n_samples) for view in views.values() if view.shape != square_shape}
    for name, view in views.items():
        if view.shape == square_shape and len(sample_axes) != 1 and not _is_symmetric(view):
            raise ValueError(
                f"{name} is {_format_shape(view)}, so it is ambiguous whether its rows or its columns are the samples; "
                "put the samples in its rows, and add a column of zeros"
            )
    return [view.T if view.shape[0] != n_samples or sample_axes == {1} else view for view in views.values()]


def _check_numeric_matrix(name: str, value: Any) -> None:
    is_sparse = sparse.issparse(value)
    if not (is_sparse or (isinstance(value, np.ndarray) and value.ndim == 2)) or value.dtype.kind not in "biuf":
        raise ValueError(f"{name} is not a two-dimensional matrix of real numbers")
    if 0 in value.shape:
        raise ValueError(f"{name} is empty")
    if is_sparse and (value.indices.min(initial=0) < 0 or value.indices.max(initial=0) >= value.shape[0]):
        raise ValueError(f"{name} is a corrupt sparse matrix")  # toarray() would write out of bounds.
    if np.isinf(_get_stored_values(value)).any():
        raise ValueError(f"{name} contains an infinite value; use NaN for a missing value")


def _check_size(n_samples: int, n_columns: int) -> None:
    if n_columns > MAX_COLUMNS or n_samples * n_columns > MAX_CELLS:
        raise ValueError(
            f"it has {n_samples:,} samples and {n_columns:,} columns, over the limit of {MAX_COLUMNS:,} columns or "
            f"{MAX_CELLS:,} cells, zeros included; save fewer samples or columns"
        )


def _get_stored_values(matrix: Matrix) -> np.ndarray:
    return matrix if isinstance(matrix, np.ndarray) else matrix.data


def _is_symmetric(view: Matrix) -> bool:
    return np.array_equal(view, view.T, equal_nan=True) if isinstance(view, np.ndarray) else not (view != view.T).nnz


def _is_cell_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == object


def _is_text(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind == "U"


def _is_vector(array: np.ndarray) -> bool:
    return 0 < array.size == max(array.shape)


def _format_shape(matrix: Matrix) -> str:
    return " × ".join(map(str, matrix.shape))
