"""Detect a follow-up time and its event status, which are one censored outcome rather than a feature and a target."""

import re
import shlex
from typing import NamedTuple

import numpy as np
import scipy

from mklstudy.datasets.dataset import Dataset
from mklstudy.errors import InputError
from mklstudy.io.header import split_words
from mklstudy.messages import format_examples
from mklstudy.tasks.survival_parsing import classify_event_text, infer_event_coding
from mklstudy.tasks.survival_scoring import split_target

MAX_UNNAMED_COLUMNS = 100  # In a wider table, only the columns with a suggestive name are tested.
MAX_STATUS_LEVELS, MIN_DISTINCT_TIMES = 4, 6
MIN_Z_SCORE = 4.0
MIN_FRACTION_AT_END = 0.1
MIN_EQUAL_FRACTION, MIN_RANK_CORRELATION = 0.3, 0.95

_UNIT = r"(time|day|week|month|year|yr|hour|duration)s?"
_ENDPOINT = r"os|pfs|dfs|rfs|dss|efs|dmfs|pfi|dfi|surv|survival"
_EVENT = r"event|dead|death|died|deceased|mortality|cens|censor\w*|cnsr|relapsed?|recurrence|progression"
_FOLLOW_UP_NAME = re.compile(
    rf"(({_UNIT}|in) ?)+|t|tte|lenfol|(fu|surv|os|pfs|dfs|rfs|s)time|(overall )?({_ENDPOINT})"
    rf"|.*\bfollow ?up\b.*|(?=.*\b{_UNIT}\b).*\b({_ENDPOINT}|{_EVENT}|fu|last contact)\b.*"
)
_DURATION_NAME = re.compile(rf"(?!.*\b(age|old|birth|per)\b).*\b({_UNIT}|tenure)\b.*")
_STATUS_NAME = re.compile(
    rf"(({_ENDPOINT}|{_EVENT}|status|vital|overall|patient|is|indicator|flag|observed|alive) ?)+|fu?stat"
)
# The least AUROC for events at shorter times that suggests a pair, by `_Candidate.name_score` of the time and status.
_MIN_AUROC = {(2, 0): 0.65, (1, 1): 0.6, (1, 0): 0.75, (0, 1): 0.8}


class _Candidate(NamedTuple):
    """A column. `name_score` is 2 for a follow-up time, 1 for another duration or for a status, and otherwise 0."""

    name: str
    values: np.ndarray
    name_score: int
    levels: list[str]


def check_follow_up(dataset: Dataset, target: str, n_table_columns: int, *, is_task_given: bool) -> list[str]:
    """Raise InputError if the target is half of a survival outcome. For a survival target, return leakage warnings.

    Args:
        n_table_columns: The number of leading columns that come from the main table, as opposed to view files.
        is_task_given: Whether --task was given, which overrides the evidence from values but not that from names.
    """
    n_unnamed = n_table_columns if n_table_columns <= MAX_UNNAMED_COLUMNS else 0
    if dataset.task.name == "survival":
        return _find_other_outcomes(dataset, n_unnamed)
    y = dataset.labels.astype(float)
    if dataset.classes:
        status = _make_status(target, y, dataset.classes)
        pairs = [(time, status) for time in _list_times(dataset, n_unnamed)] if status else []
    else:
        time = _make_time(target, y)
        pairs = [(time, status) for status in _list_statuses(dataset, n_unnamed)] if time else []
    named_pairs = [(time, status) for time, status in pairs if time.name_score == 2 and status.name_score]
    if not (pairs := named_pairs or [pair for pair in pairs if not is_task_given and _has_censoring_pattern(*pair)]):
        return []
    time, status = max(pairs, key=lambda pair: len(set(split_words(pair[0].name)) & set(split_words(pair[1].name))))
    others = " ".join(shlex.quote(column.name) for pair in pairs[:10] for column in pair if column.name != target)
    override = "" if named_pairs else f" If they are not, add --task {dataset.task.name}."
    raise InputError(
        f"Are {time.name!r} and {status.name!r} a follow-up time and its event status? Then neither may predict the "
        f"other. To model the time to the event, use --target {shlex.quote(time.name)} --event "
        f"{shlex.quote(status.name)}; to predict {target!r} as it is, add --ignore {others}.{override}"
    )


def _score_time_name(name: str) -> int:
    words = " ".join(split_words(name))
    return 2 if _FOLLOW_UP_NAME.fullmatch(words) else int(bool(_DURATION_NAME.fullmatch(words)))


def _is_status(name: str, levels: list[str]) -> bool:
    """Return whether the column's `name`, or `levels` such as "alive" and "dead", denote an event status."""
    has_event_levels = {0, 1} <= set(map(classify_event_text, levels[:MAX_STATUS_LEVELS]))
    return has_event_levels or bool(_STATUS_NAME.fullmatch(" ".join(split_words(name))))


def _make_time(name: str, values: np.ndarray) -> _Candidate | None:
    """Return a candidate if `values` could be times. A few may be negative, as codes for a missing value."""
    distinct = np.unique(values[~np.isnan(values)])
    is_time = len(distinct) >= MIN_DISTINCT_TIMES and (distinct < 0).mean() < 0.1
    return _Candidate(name, values, _score_time_name(name), []) if is_time else None


def _make_status(name: str, values: np.ndarray, levels: list[str]) -> _Candidate | None:
    """Return a candidate, whose values index its levels, if `values` have few levels. Numbers have no `levels`."""
    distinct = np.unique(values[~np.isnan(values)])
    if not 2 <= len(distinct) <= MAX_STATUS_LEVELS:
        return None
    levels = [levels[int(value)] if levels else f"{value:g}" for value in distinct]
    codes = np.where(np.isnan(values), np.nan, distinct.searchsorted(values))
    return _Candidate(name, codes, int(_is_status(name, levels)), levels)


def _list_times(dataset: Dataset, n_unnamed: int) -> list[_Candidate]:
    candidates = (
        _make_time(name, dataset.values[:, index])
        for index, name in enumerate(dataset.columns)
        # Among many columns, a short name such as T or OS is more likely a gene or a descriptor than a time.
        if name not in dataset.categories and (index < n_unnamed or (len(name) > 3 and _score_time_name(name)))
    )
    return [time for time in candidates if time]


def _list_statuses(dataset: Dataset, n_unnamed: int) -> list[_Candidate]:
    candidates = (
        _make_status(name, dataset.values[:, index], dataset.categories.get(name, []))
        for index, name in enumerate(dataset.columns)
        if index < n_unnamed or _is_status(name, dataset.categories.get(name, []))
    )
    return [status for status in candidates if status]


def _has_censoring_pattern(time: _Candidate, status: _Candidate) -> bool:
    """Return whether one level has the end of a study to itself or, given a suggestive name, much shorter times."""
    mask = ~np.isnan(time.values + status.values)
    times, is_second = time.values[mask], status.values[mask] == 1
    n_samples, n_second = len(times), int(is_second.sum())
    if len(status.levels) != 2 or not 0 < n_second < n_samples:
        return False
    auroc = (scipy.stats.rankdata(-times)[is_second].mean() - (n_second + 1) / 2) / (n_samples - n_second)
    coding = infer_event_coding(status.name, status.levels)
    is_second_event = coding[1] == 1 if coding else auroc > 0.5
    is_event, auroc = (is_second, auroc) if is_second_event else (~is_second, 1 - auroc)
    if (auroc - 0.5) / np.sqrt((n_samples + 1) / (12 * n_second * (n_samples - n_second))) < MIN_Z_SCORE:
        return False
    is_at_end, event_times = times == times.max(), times[is_event]
    is_continuous = len(np.unique(event_times)) >= min(20, len(event_times) / 2)
    if is_at_end.mean() >= MIN_FRACTION_AT_END and is_event[is_at_end].mean() < 0.02 and is_continuous:
        return True
    starts_near_zero = np.quantile(event_times, 0.1) < 0.15 * np.quantile(times, 0.9)
    min_auroc = _MIN_AUROC.get((time.name_score, status.name_score), np.inf)
    return bool(auroc >= min_auroc and (time.name_score or (starts_near_zero and is_continuous)))


def _find_other_outcomes(dataset: Dataset, n_unnamed: int) -> list[str]:
    """Warn of the features that are named like another endpoint, or that largely repeat the time."""
    times = split_target(dataset.labels)[1]

    def repeats_time(values: np.ndarray) -> bool:
        mask = ~np.isnan(values)
        correlation = np.corrcoef(scipy.stats.rankdata([values[mask], times[mask]], axis=1))[0, 1]
        return np.mean(values[mask] == times[mask]) >= MIN_EQUAL_FRACTION or correlation >= MIN_RANK_CORRELATION

    with np.errstate(invalid="ignore"):
        names = [
            time.name for time in _list_times(dataset, n_unnamed) if time.name_score == 2 or repeats_time(time.values)
        ]
    names += [status.name for status in _list_statuses(dataset, 0)]
    warning = f"Columns that may record the follow-up or another outcome are features: {format_examples(names, 10)}."
    return [f"{warning} Unless they are known at time 0, they leak the target: list them in --ignore."] if names else []
