"""Subsampling and duplicate detection that the quality checks share."""

import numpy as np

from mklstudy.io.table import make_batches


def subsample_evenly(items: np.ndarray, max_items: int) -> np.ndarray:
    """Return at most `max_items` evenly spaced elements of `items`."""
    return items[:: -(-len(items) // max_items) or 1]


def hash_rows(values: np.ndarray) -> np.ndarray:
    """Return the (n_samples,) uint64 hashes of the rows of the (n_samples, n_features) float64 `values`."""
    factors = np.random.default_rng(0).integers(2**63, size=values.shape[1], dtype=np.uint64) | np.uint64(1)
    hashes = np.empty(len(values), np.uint64)
    for rows in make_batches(*values.shape):
        bits = np.ascontiguousarray(values[rows]).view(np.uint64)
        hashes[rows] = (bits ^ bits >> np.uint64(32)) @ factors  # Round numbers differ only in their high bits.
    return hashes


def find_first_occurrences(keys: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return the sorted indices of the first row with each distinct pair of `keys` and integer `codes` >= -1."""
    pairs = np.unique(keys, return_inverse=True)[1] * (codes.max() + 2) + codes + 1
    return np.sort(np.unique(pairs, return_index=True)[1])


def compute_chance_agreement(labels: np.ndarray) -> float:
    """Return the probability that two rows drawn with replacement have the same one of the integer `labels`."""
    return float(np.sum((np.bincount(labels) / len(labels)) ** 2))
