"""Concatenating views of the same samples, and choosing a dtype for their values."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
from scipy import sparse

from mklstudy.datasets.dataset import Dataset
from mklstudy.datasets.readers.parsing import make_numbered_names

Matrix: TypeAlias = np.ndarray | sparse.sparray | sparse.spmatrix


def concatenate_views(views: Mapping[str, Matrix], labels: np.ndarray, classes: list[str], dtype: type) -> Dataset:
    """Concatenate dense or sparse views of shape (n_samples, n_features), with columns named `VIEW_1`, `VIEW_2`, ..."""
    values: np.ndarray = np.empty((len(labels), sum(view.shape[1] for view in views.values())), dtype)
    columns: list[str] = []
    view_indices = {}
    for name, view in views.items():
        start, stop = len(columns), len(columns) + view.shape[1]
        values[:, start:stop] = view if isinstance(view, np.ndarray) else view.astype(dtype).toarray()
        view_indices[name] = list(range(start, stop))
        columns += make_numbered_names(name, view.shape[1])
    return Dataset(values, columns, labels, classes, views=view_indices)


def find_smallest_dtype(arrays: Sequence[np.ndarray]) -> type:
    """Return the first of uint8, int16, float32 and float64 that represents all values of `arrays` exactly."""
    with np.errstate(invalid="ignore", over="ignore"):
        for dtype in (np.uint8, np.int16, np.float32):
            if all(np.array_equal(array.astype(dtype), array, equal_nan=True) for array in arrays):
                return dtype
    return np.float64
