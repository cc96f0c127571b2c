"""Estimators and scores for right-censored outcomes. They agree with scikit-survival's, including on tied times.

`y` has shape (n_samples, 2): the event indicator, 0 or 1, and the time.
"""

import numpy as np


def split_target(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the boolean event indicators and the times, each of shape (n_samples,)."""
    return y[:, 0] == 1, y[:, 1]


def count_risk_sets(y: np.ndarray, weights: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the distinct times, the number of events at each, and the total weight of the samples at risk there."""
    event, time = split_target(y)
    distinct_times, indices = np.unique(time, return_inverse=True)
    return distinct_times, np.bincount(indices, event), np.bincount(indices, weights)[::-1].cumsum()[::-1]


def estimate_kaplan_meier(y: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return the Kaplan–Meier estimate of the survival probability at `times`."""
    distinct_times, n_events, n_at_risk = count_risk_sets(y)
    return np.append(1.0, np.cumprod(1 - n_events / n_at_risk))[distinct_times.searchsorted(times, "right")]


def estimate_cumulative_hazard(y: np.ndarray, times: np.ndarray, risk: np.ndarray | None = None) -> np.ndarray:
    """Return Breslow's baseline hazard at `times` for the log relative hazards `risk`; without it, Nelson–Aalen's."""
    distinct_times, n_events, at_risk = count_risk_sets(y, None if risk is None else np.exp(risk))
    return np.append(0.0, np.cumsum(n_events / at_risk))[distinct_times.searchsorted(times, "right")]


def _estimate_censoring_survival(y: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return the probability of being uncensored at `times`. At a tied time, events precede censoring."""
    distinct_times, n_events, n_at_risk = count_risk_sets(y)
    n_remaining = n_at_risk - n_events
    n_censored = n_remaining - np.append(n_at_risk[1:], 0)
    survival = np.cumprod(1 - n_censored / np.maximum(n_remaining, 1))
    return np.append(1.0, survival)[distinct_times.searchsorted(times, "right")]


def compute_c_index(y: np.ndarray, risk: np.ndarray) -> float:
    """Return Harrell's C; NaN if no pair of samples is comparable."""
    from multikernel.survival import compute_concordance  # Slow to import, and most jobs have another task.

    return compute_concordance(*split_target(y), risk)


def compute_brier_scores(y: np.ndarray, survival: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return the Brier score at each of `times`, weighted by the inverse probability of censoring in `y`.

    `survival` has shape (n_samples, n_times). The score is NaN at a time beyond which no sample is followed.
    """
    (event, time), times = split_target(y), np.asarray(times)
    uncensored = _estimate_censoring_survival(y, np.append(time, times))
    weights = np.divide(1, uncensored, out=np.zeros_like(uncensored), where=uncensored > 0)
    case_losses = survival**2 * (event * weights[: len(y)])[:, None]
    losses = np.where(time[:, None] > times, (1 - survival) ** 2 * weights[len(y) :], case_losses)
    return np.where(times < time.max(), losses.mean(axis=0), np.nan)


def compute_integrated_brier(y: np.ndarray, survival: np.ndarray, times: np.ndarray) -> float:
    """Return the Brier score averaged over the span of the `times` within the follow-up of `y`; NaN if none is."""
    scores = compute_brier_scores(y, survival, times)
    times, scores = np.asarray(times)[~np.isnan(scores)], scores[~np.isnan(scores)]
    if len(times) < 2:
        return float(scores[0]) if len(times) else np.nan
    return float(np.average(scores[1:] + scores[:-1], weights=np.diff(times)) / 2)
