"""Detect a date or a batch that predicts the target.

Measurements differ between batches for technical reasons. If the target does too, a model can score by recognising the
batch, and every column with a batch effect appears to be associated with the target.
"""

import re
import shlex
from collections.abc import Collection

import numpy as np
from scipy.stats import rankdata

from mklstudy.datasets.dataset import Dataset
from mklstudy.errors import InputError
from mklstudy.io.batches import Batches, read_batches
from mklstudy.io.cells import Column
from mklstudy.io.column_types import DATES, IGNORED, MAX_LEVELS
from mklstudy.io.features import Features
from mklstudy.io.header import split_words
from mklstudy.io.table import Table

FALSE_POSITIVE_RATE = 0.005  # For each kind of column, dates and batches, in one table.
MIN_EXPLAINED_VARIANCE = 0.02
N_PERMUTATIONS, MAX_ROWS, MAX_CANDIDATES = 4000, 3000, 20
N_RANGES = 3  # A trend is detected with more power in a few consecutive ranges than in many batches.

_BATCH_WORD = (
    "site|cent(er|re)|batch|plate|run|lane|flow ?cell|chip|slide|hospital|clinic|institut(e|ion)|lab|laboratory"
    "|cohort|study|dataset|scanner|instrument|machine|sequencer|platform|operator|technician|kit|lot"
)
_BATCH_NAME = re.compile(rf"(.* )?(seq|rna)?({_BATCH_WORD}) ?(id|no|nr|num|number|code|name|label|barcode|#|\d+)?")
_BATCH_LEVEL = re.compile(rf"(?i)({_BATCH_WORD})[ _.-]?(\d+|[a-z])")
# "Tumour site" is an anatomical location, and "days in hospital" is a duration.
_PREDICTOR_WORDS = re.compile(
    r"\b(tumou?r|primary|anatomic(al)?|body|biopsy|metasta\w+|lesion|disease|cancer|infection|injury|fracture|surgical"
    r"|relapse|recurrence|binding|splice|days?|hours?|time|in|to|of|at|per|n)\b"
)


def list_date_columns(features: Features) -> list[int]:
    """Return the indices of the dates: those that were left out, and numbers such as 20210115 that are named so."""
    indices = {index for index, inference in features.inferences.items() if inference.detail == DATES}
    return sorted(indices.union(i for i in features.integer_indices if "date" in split_words(features.names[i])))


def list_batch_columns(features: Features) -> list[int]:
    """Return the indices of the columns of labels or integers whose name or levels suggest a site or a batch."""
    labels = {index: value for index, value in features.inferences.items() if value.has_repeated_labels}
    indices = []
    for index in sorted({*labels, *features.integer_indices}):
        name, levels = " ".join(split_words(features.names[index])), labels[index].levels if index in labels else None
        has_batch_levels = levels is not None and all(map(_BATCH_LEVEL.fullmatch, levels.names))
        if has_batch_levels or (_BATCH_NAME.fullmatch(name) and not _PREDICTOR_WORDS.search(name)):
            indices.append(index)
    return indices


def check_confounding(
    table: Table, features: Features, indices: list[int], explained: Collection[int], dataset: Dataset
) -> None:
    """Raise InputError if one of the columns `indices` of `table`, other than those `explained`, predicts the target.

    A column that is no feature is tested within the dataset's sites, since the findings are conditional on those.
    """
    ignored = {index for index, inference in features.inferences.items() if inference.detail == IGNORED}
    indices = [index for index in indices if index not in explained and index not in ignored][:MAX_CANDIDATES]
    if not indices:
        return
    rng = np.random.default_rng(0)
    rows = rng.permutation(len(dataset.labels))
    if dataset.groups is not None:  # The rows of a group are not exchangeable with others.
        rows = rows[np.sort(np.unique(dataset.groups[rows], return_index=True)[1])]
    rows = rows[:MAX_ROWS]
    scores = _compute_target_scores(dataset, rows)
    for index in indices:
        column = table.get_column(index)
        batches = read_batches(column)
        if batches.n_named < 2 or (batches.period is None and batches.n_named > min(MAX_LEVELS, len(table) / 2)):
            continue
        is_conditional = dataset.sites is not None and index not in features.used_indices
        strata = dataset.sites[rows] if dataset.sites is not None and is_conditional else np.zeros(len(rows), int)
        # That a date is missing, as that of a death is for survivors, says nothing of batches.
        mask = batches.codes[rows] < batches.n_named
        partitions = [batches.codes[rows][mask]]
        if batches.period and batches.n_named > 2 * N_RANGES:
            partitions.append(_split_into_ranges(partitions[0]))
        alpha = FALSE_POSITIVE_RATE / len(indices) / len(partitions)
        for codes in partitions:
            if share := _test_association(codes, scores[mask], strata[mask], alpha, rng):
                raise _make_error(column, batches, share, has_site=dataset.sites is not None)


def predicts_target(values: np.ndarray, dataset: Dataset, alpha: float) -> bool:
    """Return True if the target differs between ranges of the (n_samples,) `values`, ignoring NaN."""
    rng = np.random.default_rng(0)
    rows = rng.permutation(np.flatnonzero(~np.isnan(values)))[:MAX_ROWS]
    codes, scores = _split_into_ranges(values[rows]), _compute_target_scores(dataset, rows)
    return _test_association(codes, scores, np.zeros(len(rows), int), alpha, rng) is not None


def _split_into_ranges(values: np.ndarray) -> np.ndarray:
    """Return the index of each value's range, of N_RANGES with about equally many values."""
    return N_RANGES * (rankdata(values, "min").astype(int) - 1) // max(len(values), 1)


def _compute_target_scores(dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    """Return (n_rows, n_scores) values of the target whose means can be compared between batches."""
    compute_scores = dataset.task.select(
        classification=lambda y: (y[:, None] == np.unique(y)).astype(float),
        regression=lambda y: rankdata(y)[:, None],
        survival=_compute_log_rank_scores,
    )
    return compute_scores(dataset.labels[rows])


def _compute_log_rank_scores(y: np.ndarray) -> np.ndarray:
    """Return each event indicator minus the Nelson-Aalen cumulative hazard at its time, as (n_samples, 1)."""
    _, inverse, counts = np.unique(y[:, 1], return_inverse=True, return_counts=True)
    hazards = np.bincount(inverse, y[:, 0]) / np.cumsum(counts[::-1])[::-1]
    return (y[:, 0] - np.cumsum(hazards)[inverse])[:, None]


def _test_association(
    codes: np.ndarray, scores: np.ndarray, strata: np.ndarray, alpha: float, rng: np.random.Generator
) -> float | None:
    """Return the share of the variance of `scores` that `codes` explain beyond chance, if it is large and significant.

    The scores are centred and permuted within `strata`.
    """
    order = np.argsort(strata, kind="stable")
    codes, scores, strata = np.unique(codes[order], return_inverse=True)[1], scores[order], strata[order]
    for stratum in np.unique(strata):
        scores[strata == stratum] -= scores[strata == stratum].mean(axis=0)
    sizes, total = np.bincount(codes), np.square(scores).sum()
    if not (1 < len(sizes) < len(codes) and total > 1e-9):
        return None

    def compute_share(codes: np.ndarray) -> float:
        return float(sum(np.square(np.bincount(codes, score)) @ (1 / sizes) for score in scores.T) / total)

    observed, null_shares, n_extreme = compute_share(codes), [], 0
    for _ in range(N_PERMUTATIONS):
        null_shares.append(compute_share(codes[np.argsort(strata + rng.random(len(codes)))]))
        n_extreme += null_shares[-1] >= observed - 1e-12
        if n_extreme and n_extreme + 1 > alpha * (N_PERMUTATIONS + 1):
            return None
    share = (observed - np.mean(null_shares)) / (1 - np.mean(null_shares))
    return float(share) if share >= MIN_EXPLAINED_VARIANCE else None


def _make_error(column: Column, batches: Batches, share: float, *, has_site: bool) -> InputError:
    name = shlex.quote(column.name)
    kind = "is a date" if batches.period else "looks like a site or a batch"
    adjustment = (
        f"--site takes one column: use --site {name} instead, or add --covariates {name} to adjust for it too"
        if has_site
        else f"Add --site {name} to compare samples within each batch"
    )
    ordinary = "" if batches.period else f" If it is an ordinary predictor, add --categorical {name}."
    return InputError(
        f"Column {column.name!r} {kind}, and predicts the target: its {batches.n_named:,} batches explain {share:.0%} "
        "of the target's variation. Technical differences between batches would then pass for findings. "
        f"{adjustment}, or add --ignore {name} to disregard it.{ordinary}"
    )
