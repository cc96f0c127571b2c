"""Distinguishing duplicates of one sample from distinct samples whose values are equal by chance.

Duplicates on both sides of a split bias every score optimistically. But if few distinct rows are possible, keeping
equal rows in one fold would test each model only on values that it has never seen.
"""

import numpy as np

from mklstudy.datasets.dataset import Dataset
from mklstudy.datasets.selection import factorize_rows

_MAX_COUNT_RATIO = 4  # A row may be this many times as frequent as expected under independent columns.
_MIN_CONFLICT_FRACTION = 0.1
_MAX_NARROW_COLUMNS, _MIN_SAMPLES_PER_PATTERN = 10, 20


def label_duplicates(dataset: Dataset) -> np.ndarray:
    """Return an integer for each sample, which is equal only among duplicates."""
    patterns = factorize_rows(dataset.values)
    counts = np.bincount(patterns)
    if counts.max() == 1 or _is_low_cardinality(dataset, patterns, counts):
        return np.arange(len(patterns))
    equal_by_chance = _compute_expected_counts(dataset.values, patterns) * _MAX_COUNT_RATIO >= counts
    labels = np.where(equal_by_chance[patterns], len(counts) + np.arange(len(patterns)), patterns)
    return np.unique(labels, return_inverse=True)[1]


def _is_low_cardinality(dataset: Dataset, patterns: np.ndarray, counts: np.ndarray) -> bool:
    """Return True if a narrow table has few distinct rows, or if equal rows often have different targets."""
    if len(dataset.columns) <= _MAX_NARROW_COLUMNS and len(counts) * _MIN_SAMPLES_PER_PATTERN <= len(patterns):
        return True
    first_indices = np.unique(patterns, return_index=True)[1]
    conflicts = np.unique(patterns[np.nonzero(dataset.labels != dataset.labels[first_indices][patterns])[0]])
    # One or two conflicts may be duplicates with a corrected label.
    return len(conflicts) >= max(3, _MIN_CONFLICT_FRACTION * np.sum(counts > 1)) and len(dataset.columns) <= 100


def _compute_expected_counts(values: np.ndarray, patterns: np.ndarray) -> np.ndarray:
    """Return the expected count of each distinct row if the columns of `values` were independent."""
    first_indices = np.unique(patterns, return_index=True)[1]
    expected = np.full(len(first_indices), float(len(values)))
    for column in values.T:
        codes, counts = np.unique(column, return_inverse=True, return_counts=True)[1:]
        expected *= counts[codes[first_indices]] / len(values)
        if expected.max() * _MAX_COUNT_RATIO < 2:
            break
    return expected
