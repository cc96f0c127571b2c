"""Targets and scores of right-censored outcomes, in scikit-survival's conventions."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_array, check_consistent_length

from multikernel._jit import jit_alloc
from multikernel._validation.kernel_inputs import is_dataframe

__all__ = ["check_survival_target", "compute_concordance", "make_survival_target"]

_TIED_RISK_TOLERANCE = 1e-8


def make_survival_target(event: Any, time: Any) -> np.ndarray:
    """Return the structured array with the fields `event` and `time` that `AutoMKLSurvival.fit` takes."""
    events, times = _check_outcomes(event, time)
    return np.fromiter(zip(events, times, strict=True), [("event", bool), ("time", float)])


def check_survival_target(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the event indicators and the times of `y`, each with shape (n_samples,).

    `y` is a structured array whose two fields are a boolean event indicator and a time, or a structured array or
    DataFrame with `event` and `time` among its names.
    """
    names = list(y.columns) if is_dataframe(y) else list(getattr(getattr(y, "dtype", None), "names", None) or [])
    if {"event", "time"} <= set(names):
        return _check_outcomes(y["event"], y["time"])
    if len(names) == 2 and np.asarray(y[names[0]]).dtype == bool:
        return _check_outcomes(y[names[0]], y[names[1]])
    raise ValueError(
        "y must be a DataFrame with the columns 'event' and 'time', or a structured array of a boolean event "
        f"indicator and a time, got {f'the fields {names}' if names else type(y).__name__}. "
        "multikernel.survival.make_survival_target(event, time) builds one."
    )


def _check_outcomes(event: Any, time: Any) -> tuple[np.ndarray, np.ndarray]:
    events = np.asarray(event)
    if np.asarray(time).dtype.kind in "mM":
        raise ValueError("time must be numeric. Convert dates or durations to a number of days since the start.")
    times = check_array(time, ensure_2d=False, dtype=np.float64, copy=True, input_name="time")
    if events.shape != times.shape or times.ndim != 1:
        raise ValueError(f"event and time must be vectors of one length, got shapes {events.shape} and {times.shape}.")
    invalid_events = [value for value in pd.unique(events).tolist() if pd.isna(value) or value not in (0, 1)]
    if invalid_events:
        raise ValueError(
            f"event must be True or 1 for an event and False or 0 for a censored time, got {invalid_events[0]!r}. "
            "Competing risks are not modeled."
        )
    if (times < 0).any():
        raise ValueError(f"time must be non-negative, got {times.min():g} in row {times.argmin()}.")
    return events.astype(bool), times


def compute_concordance(event: Any, time: Any, risk: Any) -> float:
    """Return Harrell's C: the fraction of comparable pairs in which the sample with the higher risk fails first.

    An event is comparable with every later time, and with a time that is censored at the same moment. Risks within
    1e-8 of each other count half. The result is NaN if no pair is comparable. It takes O(n log n) time.
    """
    events, times = _check_outcomes(event, time)
    risks = check_array(risk, ensure_2d=False, dtype=np.float64, input_name="risk")
    check_consistent_length(times, risks)
    # In this order, an event is comparable with exactly the samples before its block of tied events.
    order = np.lexsort((events, -times))
    events, times, risks, sorted_risks = events[order], times[order], risks[order], np.sort(risks)
    is_block_start = np.append(True, (np.diff(times) != 0) | (events[1:] != events[:-1]))
    n_comparable = np.maximum.accumulate(np.arange(len(times)) * is_block_start)[events]
    ranks = sorted_risks.searchsorted(risks)
    lower_ranks = sorted_risks.searchsorted(risks[events] - _TIED_RISK_TOLERANCE, "left")
    upper_ranks = sorted_risks.searchsorted(risks[events] + _TIED_RISK_TOLERANCE, "right")
    counts = [_count_smaller_ranks(ranks, n_comparable, limits) for limits in (lower_ranks, upper_ranks)]
    return sum(counts) / (2 * int(n_comparable.sum())) if n_comparable.any() else float("nan")


@jit_alloc
def _count_smaller_ranks(ranks: np.ndarray, stops: np.ndarray, limits: np.ndarray) -> int:
    """Return Σᵢ (ranks[: stops[i]] < limits[i]).sum() for non-decreasing `stops`, with a Fenwick tree."""
    tree, n_inserted, total = np.zeros(len(ranks) + 1, np.int64), 0, 0
    for i in range(len(stops)):
        while n_inserted < stops[i]:
            node = ranks[n_inserted] + 1
            while node < len(tree):
                tree[node] += 1
                node += node & -node
            n_inserted += 1
        node = limits[i]
        while node > 0:
            total += tree[node]
            node -= node & -node
    return total
