"""Statistics of a matrix of mean scores, of shape (n_datasets, n_models). They follow Demšar (2006)."""

import math
from typing import NamedTuple

import numpy as np
from scipy import stats

_DECIMALS = 12  # Scores are rounded so that floating-point error does not break ties.


class Estimate(NamedTuple):
    """A mean with its 95% confidence interval. `low` and `high` are NaN if there is no interval."""

    mean: float = math.nan
    low: float = math.nan
    high: float = math.nan

    @property
    def has_interval(self) -> bool:
        return not math.isnan(self.low)


def estimate_mean(values: np.ndarray, bounds: tuple[float, float]) -> Estimate:
    """Return the mean of the independent `values` that are not NaN, with Student's t interval clipped to `bounds`."""
    values = values[~np.isnan(values)]
    if len(values) < 2:
        return Estimate(*values.tolist())
    half_width = stats.t.isf(0.025, len(values) - 1) * values.std(ddof=1) / math.sqrt(len(values))
    low, high = np.clip([values.mean() - half_width, values.mean() + half_width], *bounds)
    return Estimate(float(values.mean()), float(low), float(high))


def compute_ranks(scores: np.ndarray) -> np.ndarray:
    """Rank the models within each dataset: the greatest score has rank 1, and ties share their mean rank."""
    return stats.rankdata(-scores.round(_DECIMALS), axis=1)


def compute_friedman_p_value(ranks: np.ndarray) -> float | None:
    """Return the p-value of Friedman's test, or None with fewer than three models or three datasets."""
    if min(ranks.shape) < 3:
        return None
    return float(stats.friedmanchisquare(*ranks.T).pvalue) if np.ptp(ranks, axis=1).any() else 1.0


def compute_critical_difference(n_models: int, n_datasets: int, alpha: float) -> float:
    """Return the smallest difference of mean ranks that Nemenyi's test finds significant at level `alpha`."""
    q_alpha = stats.studentized_range.isf(alpha, n_models, np.inf) / math.sqrt(2)
    return float(q_alpha * math.sqrt(n_models * (n_models + 1) / (6 * n_datasets)))


def find_cliques(sorted_ranks: np.ndarray, critical_difference: float) -> list[tuple[int, int]]:
    """Return the first and last index of each maximal run of `sorted_ranks` that spans under `critical_difference`."""
    last_indices = np.searchsorted(sorted_ranks, sorted_ranks + critical_difference) - 1
    return [
        (first, int(last))
        for first, last in enumerate(last_indices)
        if last > first and (first == 0 or last > last_indices[first - 1])
    ]
