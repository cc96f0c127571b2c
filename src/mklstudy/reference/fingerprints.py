"""Hashes of a prepared data set and of its splits, which do not depend on the machine or on the code."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from mklstudy.datasets.dataset import Dataset


def compute_fingerprints(dataset: Dataset, test_indices: Mapping[str, np.ndarray]) -> dict[str, str]:
    """Return a hash of each part of `dataset` that a score depends on. `test_indices` is by the name of the split."""
    categorical = [index for index, name in enumerate(dataset.columns) if name in dataset.categories]
    return {
        "values": _hash_json([_hash_array(dataset.values), categorical]),
        "labels": _hash_array(dataset.labels),
        "views": _hash_json(list(dataset.views.values())),
        "groups": _hash_json(None if dataset.groups is None else dataset.groups.tolist()),
        "splits": _hash_json({name: indices.tolist() for name, indices in test_indices.items()}),
    }


def _hash_array(array: np.ndarray) -> str:
    """Hash `array` in single precision, since the last bit of a value that a reader computes depends on the CPU."""
    rounded = array.astype(np.float32) + np.float32(0)  # The sum replaces -0.0 with 0.0.
    canonical = np.where(np.isnan(rounded), np.float32(np.nan), rounded).astype("<f4")
    return _hash_json([array.shape, hashlib.sha256(canonical.tobytes()).hexdigest()])


def _hash_json(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]
