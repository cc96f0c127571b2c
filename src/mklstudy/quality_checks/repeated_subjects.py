"""Detect a column that identifies subjects with several rows each.

If the rows of a subject are split across folds, a model can score by recognising the subject. Apart from its name, such
a column is recognised by a target or by measurements that hardly vary among the rows that share one of its values.
"""

import shlex
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa

from mklstudy.datasets.dataset import Dataset
from mklstudy.errors import InputError
from mklstudy.io.cells import MISSING, POINT, Column
from mklstudy.io.column_types import IGNORED
from mklstudy.io.features import Features
from mklstudy.io.header import is_id_name
from mklstudy.io.name_patterns import SUBJECT_PATTERNS, extract_subjects
from mklstudy.io.table import Table
from mklstudy.messages import format_examples
from mklstudy.quality_checks import sampling

MIN_SUBJECTS, MIN_SUBJECTS_FOR_STATISTICS = 6, 10
MIN_KAPPA = 0.9
MIN_ICC, MIN_ICC_IF_SMALL, MAX_SMALL_SUBJECT_ROWS = 0.5, 0.2, 20
FALSE_POSITIVE_RATE = 0.001
MIN_DOMINANT_FRACTION, MIN_DOMINANT_RATIO = 0.2, 4
COLUMNS_PER_SIDE, MAX_MEASUREMENTS = 50, 30


def check_repeated_ids(name: str, ids: list[str], groups: np.ndarray | None) -> None:
    """Raise InputError if an identifier in the column `name` has several rows that are not all in one of `groups`."""
    cv_groups = range(len(ids)) if groups is None else groups.tolist()
    group_counts = Counter(text for text, _ in dict.fromkeys(zip(ids, cv_groups, strict=True)) if text)
    if duplicates := [text for text, count in group_counts.items() if count > 1]:
        raise InputError(
            f"Identifiers repeat in column {name!r}: {format_examples(duplicates)}. Correct them; or, if a subject has "
            f"several rows, add --groups {shlex.quote(name)} to keep them together. A table in long format, with one "
            "row per measurement, must be pivoted to one row per sample."
        )


def check_table_subjects(
    table: Table, features: Features, categorical: Sequence[str], dataset: Dataset, labels: np.ndarray
) -> None:
    """Raise InputError if a column of the main table looks like a subject, unless it matches `categorical`.

    Args:
        labels: (n_samples,) the target as classes.
    """
    ignored = {index for index, inference in features.inferences.items() if inference.detail == IGNORED}
    label_indices = _find_label_columns(features) | ignored
    indices = sorted(label_indices.union(features.integer_indices) - features.get_matches(categorical))
    # Among thousands of count columns, a subject column is near either end or is named like an identifier.
    outer_indices = {*indices[:COLUMNS_PER_SIDE], *indices[-COLUMNS_PER_SIDE:]}
    indices = [i for i in indices if i in outer_indices or (i in label_indices and is_id_name(table.names[i]))]
    if not indices:
        return
    detector = _SubjectDetector(dataset, labels, np.log(FALSE_POSITIVE_RATE / len(indices)))
    for index in sorted(indices, key=lambda i: (not is_id_name(table.names[i]), i not in label_indices)):
        cell_indices = table.row_offsets + table.column_offsets[index]
        numbers = None if index in label_indices else table.grid.numbers[cell_indices]
        if evidence := detector.find_evidence(table.get_column(index), numbers, index in ignored):
            raise _make_subject_error(table.names[index], evidence, "Add")


def check_id_subjects(dataset: Dataset, labels: np.ndarray) -> None:
    """Raise InputError if a prefix of the identifiers, such as P01 in P01_a and P01_b, looks like a subject."""
    ids, candidates = [] if dataset.ids is None else dataset.ids.tolist(), {}
    for pattern in SUBJECT_PATTERNS:
        with suppress(InputError):
            if MIN_SUBJECTS <= len(set(subjects := extract_subjects(ids, pattern))) < len(ids):
                candidates[pattern] = subjects
    if not candidates:
        return
    detector = _SubjectDetector(dataset, labels, np.log(FALSE_POSITIVE_RATE / len(candidates)))
    for pattern, subjects in candidates.items():
        flags = np.where(np.array(subjects) == "", MISSING, 0)
        if evidence := detector.find_evidence(Column("", pa.array(subjects), flags, np.arange(len(ids))), None, False):
            row = int(flags.argmin())
            raise InputError(
                f"A prefix of the identifiers, such as {ids[row][: len(subjects[row])]!r} in {ids[row]!r}, looks like "
                f"a subject with several rows: {evidence}. Scores would be optimistically biased if a subject's rows "
                f"were split across folds. Add --group-pattern {shlex.quote(pattern)} to keep them together, or add "
                "--independent if the rows are separate cases."
            )


def check_view_subjects(view: str, features: Features, categorical: Sequence[str]) -> None:
    """Raise InputError if a view file has repeated labels under an identifier-like name not in `categorical`."""
    for index in sorted(_find_label_columns(features) - features.get_matches(categorical)):
        if is_id_name(features.names[index]):
            evidence = f"it is named like an identifier, and repeats in the file of view {view!r}"
            raise _make_subject_error(features.names[index], evidence, "Copy it into the table and add")


def _find_label_columns(features: Features) -> set[int]:
    """Return the indices of the columns with repeated labels, except those with fewer than MIN_SUBJECTS levels."""
    return {
        index
        for index, inference in features.inferences.items()
        if inference.has_repeated_labels and (not inference.levels or len(inference.levels.names) >= MIN_SUBJECTS)
    }


def _make_subject_error(name: str, evidence: str, action: str) -> InputError:
    return InputError(
        f"Column {name!r} looks like a subject with several rows: {evidence}. Scores would be optimistically biased if "
        f"a subject's rows were split across folds. {action} --groups {shlex.quote(name)} to keep them together, or "
        "add --independent if the rows are separate cases."
    )


class _SubjectDetector:
    """Tests candidate columns against the class `labels` and the measurements, at the log level `log_alpha`."""

    def __init__(self, dataset: Dataset, labels: np.ndarray, log_alpha: float) -> None:
        self.labels, self.log_alpha, self.row_hashes = labels, log_alpha, sampling.hash_rows(dataset.values)
        self.ranks: dict[str, np.ndarray] = {}  # The midranks of some continuous columns; NaN where a value is missing.
        for index in sampling.subsample_evenly(np.arange(len(dataset.columns)), 4 * MAX_MEASUREMENTS).tolist():
            name, values = dataset.columns[index], dataset.values[:, index]
            if len(self.ranks) < MAX_MEASUREMENTS and name not in dataset.categories:
                _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
                if len(counts) > 10 and 2 * counts.max() < len(values):
                    self.ranks[name] = np.where(np.isnan(values), np.nan, (counts.cumsum() - counts / 2)[inverse])

    def find_evidence(self, column: Column, numbers: np.ndarray | None, is_ignored: bool) -> str | None:
        """Return why `column` looks like a subject, if it does. `numbers` has its values if it is a numeric feature."""
        codes, rows = np.asarray(column.text.dictionary_encode().indices), np.flatnonzero(~column.has_flag(MISSING))
        n_subjects = len(np.unique(codes[rows]))
        if not MIN_SUBJECTS <= n_subjects < len(rows):
            return None
        # Duplicate rows are not evidence of a subject.
        unique_rows = rows[sampling.find_first_occurrences(self.row_hashes[rows], codes[rows])]
        if is_id_name(column.name) and (len(unique_rows) > n_subjects or 0.9 * len(rows) > n_subjects):
            return f"it is named like an identifier, and has {n_subjects:,} values in {len(rows):,} rows"
        if len(unique_rows) == n_subjects or (is_ignored and column.has_flag(POINT).any()):
            return None
        subjects, labels = codes[unique_rows], self.labels[unique_rows]
        is_label = numbers is None or _is_blocked_or_balanced(codes[rows])
        determines_target = not is_ignored and _determines_target(subjects, labels, self.log_alpha)
        if determines_target and _is_subtype(np.unique(subjects, return_counts=True)[1], labels.max() + 1):
            return None
        if determines_target and (is_label or (numbers is not None and _is_unordered(numbers[unique_rows], labels))):
            return f"the target hardly varies within any of its {n_subjects:,} values"
        measurements = [ranks[unique_rows] for name, ranks in self.ranks.items() if name != column.name]
        if is_label and n_subjects >= MIN_SUBJECTS_FOR_STATISTICS and _has_high_icc(subjects, measurements):
            return f"rows that share one of its {n_subjects:,} values have similar measurements"
        return None


def _is_blocked_or_balanced(codes: np.ndarray) -> bool:
    """Return True if equal `codes` are contiguous or equally frequent, which the values of a measurement are not."""
    counts = np.unique(codes, return_counts=True)[1]
    return bool(np.count_nonzero(np.diff(codes)) < len(counts) or counts.min() == counts.max())


def _is_unordered(numbers: np.ndarray, labels: np.ndarray) -> bool:
    """Return True if adjacent `numbers` differ in label about as often as random pairs, unlike a measurement."""
    sorted_labels = labels[np.unique(numbers, return_index=True)[1]]
    n_transitions = int(np.count_nonzero(np.diff(sorted_labels)))
    return n_transitions > max(3, 0.5 * len(sorted_labels) * (1 - sampling.compute_chance_agreement(sorted_labels)))


def _determines_target(subjects: np.ndarray, labels: np.ndarray, log_alpha: float) -> bool:
    """Return True if the `labels` within `subjects` agree with Fleiss's kappa >= MIN_KAPPA, and significantly so."""
    n_classes, chance_agreement = labels.max() + 1, sampling.compute_chance_agreement(labels)
    pairs, pair_counts = np.unique(subjects.astype(np.int64) * n_classes + labels, return_counts=True)
    subject_sizes = np.bincount(subjects)
    n_subjects = np.count_nonzero(subject_sizes)
    n_repeats = len(subjects) - n_subjects
    if n_repeats * np.log(chance_agreement) > log_alpha:
        return False
    if n_subjects < MIN_SUBJECTS_FOR_STATISTICS:
        return bool(len(pairs) == n_subjects >= 3 * n_classes)
    agreement = np.sum(pair_counts * (pair_counts - 1) / subject_sizes[pairs // n_classes]) / n_repeats
    return bool(agreement - chance_agreement >= MIN_KAPPA * (1 - chance_agreement))


def _is_subtype(sizes: np.ndarray, n_classes: int) -> bool:
    """Return True if values with these row counts are subtypes of the classes, which leak the target, and not subjects.

    Subtypes are hardly more numerous than the classes, or they are few and one, such as "normal", is dominant.
    """
    is_dominant = sizes.max() >= max(MIN_DOMINANT_FRACTION * sizes.sum(), MIN_DOMINANT_RATIO * np.median(sizes))
    return bool(len(sizes) < 1.5 * n_classes or (is_dominant and len(sizes) < 2 * MIN_SUBJECTS_FOR_STATISTICS))


def _has_high_icc(subjects: np.ndarray, measurements: list[np.ndarray]) -> bool:
    """Return True if the median intraclass correlation of `measurements` is high and exceeds its sampling noise."""
    if len(measurements) < 3:
        return False
    n_subjects = len(np.unique(subjects))
    are_small = n_subjects >= 2 * MIN_SUBJECTS_FOR_STATISTICS and len(subjects) <= MAX_SMALL_SUBJECT_ROWS * n_subjects
    noise_level = 4 * np.sqrt(2 / (len(subjects) - n_subjects) / min(len(measurements), 5))
    median_icc = np.median([_compute_icc(subjects, values) for values in measurements])
    return bool(median_icc >= max(MIN_ICC_IF_SMALL if are_small else MIN_ICC, min(noise_level, 0.95)))


def _compute_icc(subjects: np.ndarray, values: np.ndarray) -> float:
    """Return 1 minus the within-subject variance of the (n_samples,) `values` over their variance, ignoring NaN."""
    subjects, values = subjects[~np.isnan(values)], values[~np.isnan(values)]
    subject_sizes = np.bincount(subjects)
    n_repeats = len(subjects) - np.count_nonzero(subject_sizes)
    if n_repeats < 3 or values.min() == values.max():
        return 0.0
    means = np.bincount(subjects, values) / np.maximum(subject_sizes, 1)
    return float(1 - np.sum((values - means[subjects]) ** 2) / n_repeats / values.var(ddof=1))
