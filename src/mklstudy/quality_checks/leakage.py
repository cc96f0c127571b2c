"""Detect columns that leak the target.

As in a runs test, the rows are sorted by one column and the label transitions between neighbours are counted. A column
is reported if it has very few transitions, and if that is improbable for every column of a table of noise.
"""

import numpy as np
from scipy.special import gammaln

from mklstudy.datasets.dataset import Dataset
from mklstudy.io.table import make_batches
from mklstudy.quality_checks.sampling import compute_chance_agreement, find_first_occurrences, hash_rows

MAX_TRANSITION_RATIO = 0.05
FALSE_POSITIVE_RATE = 0.001
MAX_ROWS = 20_000
SCREENING_ROWS, MAX_SCREENING_RATIO = 48, 0.4
MAX_WARNINGS = 10


def find_leakage(dataset: Dataset, labels: np.ndarray) -> list[str]:
    """Return a warning for each column that alone predicts the (n_samples,) class `labels` almost perfectly."""
    rows = _sample_independent_rows(dataset, labels)
    labels, class_counts = labels[rows], np.unique(labels[rows], return_counts=True)[1]
    if len(class_counts) < 2:
        return []
    columns = _screen_columns(dataset.values, rows, labels)
    ratios, n_transitions = _count_transitions(dataset.values, rows, columns, labels, min_tie_fraction=0.8)
    log_alpha, is_candidate = np.log(FALSE_POSITIVE_RATE / len(dataset.columns)), ratios <= MAX_TRANSITION_RATIO
    significant = [n for n in np.unique(n_transitions[is_candidate]) if _bound_log_p_value(n, class_counts) < log_alpha]
    leaks = columns[is_candidate & np.isin(n_transitions, significant)]
    warnings = [
        f"Column {dataset.columns[index]!r} alone predicts the target almost perfectly and may leak it; "
        "if it is not known before the outcome, list it in --ignore."
        for index in leaks[:MAX_WARNINGS]
    ]
    if len(leaks) > MAX_WARNINGS:
        warnings.append(f"{len(leaks) - MAX_WARNINGS:,} more columns may leak the target.")
    return warnings


def _sample_independent_rows(dataset: Dataset, labels: np.ndarray) -> np.ndarray:
    """Return shuffled row indices with one row per group or duplicate and label, as repeats would fake a pattern."""
    rows = np.random.default_rng(0).permutation(len(labels))[:MAX_ROWS]
    keys = hash_rows(dataset.values)[rows] if dataset.groups is None else dataset.groups[rows]
    # With a few low-cardinality columns, rows are equal by chance, and dropping them would remove the evidence.
    if dataset.groups is None and len(dataset.columns) <= 10 and len(np.unique(keys)) <= 30:
        return rows
    return rows[find_first_occurrences(keys, labels[rows])]


def _screen_columns(values: np.ndarray, rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the candidate columns according to about SCREENING_ROWS rows, to avoid sorting all of a wide table."""
    columns, classes = np.arange(values.shape[1]), np.unique(labels)
    rows_per_class = max(SCREENING_ROWS // len(classes), 4)
    subset = np.sort(np.concatenate([np.flatnonzero(labels == label)[:rows_per_class] for label in classes]))
    ratios = _count_transitions(values, rows[subset], columns, labels[subset], min_tie_fraction=0.2)[0]
    return columns[ratios <= MAX_SCREENING_RATIO]


def _count_transitions(
    values: np.ndarray, rows: np.ndarray, columns: np.ndarray, labels: np.ndarray, min_tie_fraction: float
) -> tuple[np.ndarray, np.ndarray]:
    """Sort `labels` by each of the `columns` of `values[rows]`, and count the label transitions.

    Args:
        labels: (n_rows,) the class of each of `rows`.
        min_tie_fraction: A column counts as categorical if a larger fraction of its neighbours are tied. Its codes may
            list the classes in any order, so only transitions within a code are excess transitions.

    Returns:
        (n_columns,) the excess transitions divided by the number expected under permutation, and (n_columns,) the
        total transitions.
    """
    min_transitions, (excess, total) = len(np.unique(labels)) - 1, np.zeros((2, len(columns)), int)
    for batch in make_batches(len(columns), len(rows)):
        block = np.ascontiguousarray(values[np.ix_(rows, columns[batch])].T)
        block[np.isnan(block)] = np.inf
        order = np.argsort(block, axis=1, kind="stable")
        block, sorted_labels = np.take_along_axis(block, order, axis=1), labels[order]
        transitions, ties = sorted_labels[:, 1:] != sorted_labels[:, :-1], block[:, 1:] == block[:, :-1]
        total[batch], is_categorical = transitions.sum(axis=1), ties.mean(axis=1) > min_tie_fraction
        excess[batch] = np.where(is_categorical, (transitions & ties).sum(axis=1), total[batch] - min_transitions)
    return excess / (len(labels) * (1 - compute_chance_agreement(labels))), total


def _bound_log_p_value(n_transitions: int, class_counts: np.ndarray) -> float:
    """Return an upper bound on the log probability that permuted labels have at most `n_transitions` transitions."""
    n_samples, n_classes, k = class_counts.sum(), len(class_counts), np.arange(n_transitions + 1)
    log_binomials = gammaln(n_samples) - gammaln(k + 1) - gammaln(n_samples - k)
    log_sequences = np.log(n_classes) + np.logaddexp.reduce(log_binomials + k * np.log(n_classes - 1))
    return float(log_sequences - gammaln(n_samples + 1) + gammaln(class_counts + 1).sum())
