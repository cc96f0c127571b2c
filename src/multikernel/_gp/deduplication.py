"""Exact duplicates and near-duplicates among the training samples."""

from collections.abc import Iterable
from dataclasses import replace
from hashlib import blake2b
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from multikernel._gp.observations import Observations
from multikernel._kernels.table import MixedTable, densify, select_columns
from multikernel._preprocessing.encoder import TableEncoder
from multikernel.duplicates import find_near_duplicates

_MAX_HASHED_FEATURES = 256
_MAX_ENTROPY_SAMPLES = 2000


def find_duplicate_samples(X: MixedTable, columns: np.ndarray, observations: Observations) -> np.ndarray:
    """Return for each sample the index of the first sample that it duplicates, which is usually its own.

    A duplicate has the same target, group, object columns and numeric `columns`. If the features have so few distinct
    values that independent samples often coincide, no sample is a duplicate.
    """
    identity = np.arange(len(X))
    object_codes = [_encode_objects(values) for values in X.object_columns.values()]
    groups = [] if observations.groups is None else [observations.groups]
    keys = np.column_stack([observations.targets, observations.weights > 0, *groups, *object_codes])
    # A subset of the features distinguishes most samples, so only the others are hashed in full.
    subset = columns[:: max(1, len(columns) // _MAX_HASHED_FEATURES)]
    first_indices = _find_first_equal_rows(select_columns(X.numeric_values, subset), keys)
    candidates = np.flatnonzero(np.bincount(first_indices)[first_indices] > 1)
    if len(candidates) and len(subset) < len(columns):
        values = select_columns(X.numeric_values[candidates], columns)
        first_indices[candidates] = candidates[_find_first_equal_rows(values, keys[candidates])]
    distinct = np.flatnonzero(first_indices == identity)
    if len(distinct) == len(X):
        return identity
    sample = distinct[:: 1 + len(distinct) // _MAX_ENTROPY_SAMPLES]
    features = [
        *densify(select_columns(X.numeric_values[sample], subset)).T,
        *(codes[sample] for codes in object_codes),
    ]
    return identity if _is_low_cardinality(features) else first_indices


def group_near_duplicates(X: MixedTable, encoder: TableEncoder, observations: Observations) -> Observations:
    """Return `observations` with groups that also keep each set of near-duplicates together."""
    if len(encoder.columns) == 0:
        return observations
    categorical = np.flatnonzero(np.isin(encoder.columns, list(encoder.categories))).tolist()
    classes = None if observations.likelihood.get_link() is None else observations.likelihood.get_strata()
    labels = find_near_duplicates(select_columns(X.numeric_values, encoder.columns), categorical, classes=classes)
    if labels.max() + 1 == len(labels):
        return observations
    # The nodes are the existing groups, followed by the sets of near-duplicates. Each sample is an edge.
    n_samples, units = len(labels), observations.units
    graph = sparse.coo_array((np.ones(n_samples), (units, n_samples + labels)), (2 * n_samples, 2 * n_samples))
    groups = connected_components(graph, directed=False)[1][units]
    return replace(observations, groups=groups).take(slice(None)) if np.ptp(groups) else observations


def _encode_objects(values: np.ndarray) -> np.ndarray:
    """Return equal codes for equal strings and numbers, and a unique code for any other object."""
    keys = [value if isinstance(value, str | int | float) else (index,) for index, value in enumerate(values.tolist())]
    return pd.factorize(np.fromiter(keys, object))[0]


def _find_first_equal_rows(values: Any, keys: np.ndarray) -> np.ndarray:
    rows: Iterable[tuple[np.ndarray, ...]]
    if sparse.issparse(values):
        values = values.sorted_indices()
        values.eliminate_zeros()
        boundaries = values.indptr[1:-1]
        rows = zip(np.split(values.indices, boundaries), np.split(values.data, boundaries), keys, strict=True)
    else:
        rows = zip(values, keys, strict=True)
    first_index_by_digest: dict[bytes, int] = {}
    digests = (blake2b(b"".join(array.tobytes() for array in row), digest_size=16).digest() for row in rows)
    return np.array([first_index_by_digest.setdefault(digest, index) for index, digest in enumerate(digests)])


def _is_low_cardinality(features: list[np.ndarray]) -> bool:
    """Return whether two samples with independent features like these coincide with probability above 1 / n²."""
    n_samples = len(features[0])
    probabilities = [np.square(np.unique(values, return_counts=True)[1] / n_samples).sum() for values in features]
    return bool(-np.log(probabilities).sum() < 2 * np.log(max(n_samples, 100)))
