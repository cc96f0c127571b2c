"""Two-sided significance tests and confidence intervals for paired score differences."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import stats

POWER = 0.8
_DECIMALS = 12  # Differences are rounded so that floating-point error does not break ties.
_WILCOXON_EFFICIENCY = 3 / math.pi


@dataclass(frozen=True)
class CorrectedTTest:
    """Nadeau and Bengio's (2003) t-test for cross-validation folds, whose training sets overlap.

    Attributes:
        differences: Shape (n_splits,).
        test_train_ratio: The size of a test set divided by that of its training set.
        n_samples: The size of the data set.
    """

    differences: np.ndarray
    test_train_ratio: float
    n_samples: int

    @property
    def difference(self) -> float:
        return round(float(np.mean(self.differences)), _DECIMALS)

    @property
    def standard_error(self) -> float:
        """Folds can agree by chance, so this is at least the Poisson error of the number of differing predictions."""
        variance = np.var(self.differences, ddof=1) * (1 / len(self.differences) + self.test_train_ratio)
        return max(math.sqrt(variance), math.sqrt(max(abs(self.difference) * self.n_samples, 1)) / self.n_samples)

    @property
    def p_value(self) -> float:
        return float(2 * stats.t.sf(abs(self.difference) / self.standard_error, len(self.differences) - 1))

    def compute_interval(self, alpha: float) -> tuple[float, float]:
        """Return the 1 − `alpha` confidence interval."""
        half_width = float(stats.t.isf(alpha / 2, len(self.differences) - 1)) * self.standard_error
        return self.difference - half_width, self.difference + half_width

    def compute_detectable_difference(self, alpha: float) -> float:
        """Return the true difference that a test at level `alpha` detects with probability `POWER`."""
        return _compute_detectable_effect(len(self.differences), alpha) * self.standard_error


@dataclass(frozen=True)
class SignedRankTest:
    """Wilcoxon's signed-rank test across data sets, with the Hodges–Lehmann estimate and its interval.

    The p-value and the interval both derive from the Walsh averages, so the interval excludes zero exactly when
    p ≤ alpha. Zero differences are kept, and a Walsh average of zero counts against significance.

    Attributes:
        differences: Shape (n_datasets,).
    """

    differences: np.ndarray

    @cached_property
    def _walsh_averages(self) -> np.ndarray:
        i, j = np.triu_indices(len(self.differences))
        return np.sort(self.differences[i] + self.differences[j]).round(_DECIMALS) / 2

    @cached_property
    def _null_cdf(self) -> np.ndarray:
        """The probability that at most 0, 1, 2, ... Walsh averages are negative, if signs are random."""
        pmf = np.ones(1)
        for rank in range(1, len(self.differences) + 1):
            pmf = (np.pad(pmf, (0, rank)) + np.pad(pmf, (rank, 0))) / 2
        return np.cumsum(pmf)

    @property
    def difference(self) -> float:
        return float(np.median(self._walsh_averages)) if len(self.differences) else 0.0

    @property
    def p_value(self) -> float:
        statistic = min(np.sum(self._walsh_averages <= 0), np.sum(self._walsh_averages >= 0))
        return min(1.0, 2 * float(self._null_cdf[statistic]))

    def compute_interval(self, alpha: float) -> tuple[float, float]:
        critical_rank = int(np.sum(self._null_cdf <= alpha / 2))
        if critical_rank == 0:
            return -math.inf, math.inf
        return float(self._walsh_averages[critical_rank - 1]), float(self._walsh_averages[-critical_rank])

    def compute_detectable_difference(self, alpha: float) -> float:
        n_datasets = len(self.differences)
        if n_datasets < compute_min_datasets(alpha):
            return math.inf
        standard_error = np.std(self.differences, ddof=1) / math.sqrt(n_datasets * _WILCOXON_EFFICIENCY)
        return _compute_detectable_effect(n_datasets, alpha) * float(standard_error)


DifferenceTest = CorrectedTTest | SignedRankTest


def compute_min_datasets(alpha: float) -> int:
    """Return the minimum number of data sets for which Wilcoxon's test can be significant at level `alpha`."""
    return math.ceil(1 - math.log2(alpha))


def drop_ties(differences: np.ndarray) -> np.ndarray:
    """Return the nonzero differences."""
    return differences[differences.round(_DECIMALS) != 0]


def _compute_detectable_effect(n_pairs: int, alpha: float) -> float:
    """Return the difference, in standard errors, that a paired t-test detects with probability `POWER`."""
    return float(stats.t.isf(alpha / 2, n_pairs - 1) + stats.t.ppf(POWER, n_pairs - 1))


def apply_holm_correction(p_values: Sequence[float], alpha: float) -> tuple[np.ndarray, np.ndarray]:
    """Return Holm's adjusted p-values and each test's significance level.

    The tests after the first non-significant one keep its level.
    """
    order = np.argsort(p_values, kind="stable")
    n_remaining = np.arange(len(order), 0, -1)
    adjusted = np.minimum(np.maximum.accumulate(np.asarray(p_values)[order] * n_remaining), 1)
    levels = alpha / np.maximum(n_remaining, n_remaining[adjusted > alpha].max(initial=1))
    return adjusted[np.argsort(order)], levels[np.argsort(order)]


def compute_combined_f_pvalue(differences: np.ndarray) -> float:
    """Return the p-value of Alpaydın's (1999) combined 5×2 cv F test, for `differences` of shape (5, 2)."""
    differences = differences.round(_DECIMALS)
    sum_of_squares, sum_of_variances = np.square(differences).sum(), np.var(differences, axis=1, ddof=1).sum()
    if sum_of_variances == 0:
        return float(sum_of_squares == 0)
    return float(stats.f.sf(sum_of_squares / (2 * sum_of_variances), differences.size, len(differences)))


def classify_win_loss(difference: float, significant: bool = True) -> str:
    """Return "win", "tie" or "loss". A positive `difference` means that the first model is better."""
    if not significant or round(difference, _DECIMALS) == 0:
        return "tie"
    return "win" if difference > 0 else "loss"


def format_win_tie_loss(outcomes: Sequence[str]) -> str:
    """Return the counts of wins, ties and losses, such as "3-7-0"."""
    return "-".join(str(outcomes.count(outcome)) for outcome in ("win", "tie", "loss"))


def is_within_sampling_error(first: float, second: float, n_samples: float) -> bool:
    """Return whether a pooled z-test at the 5% level accepts that two proportions of `n_samples` each are equal."""
    pooled = (first + second) / 2
    return abs(first - second) <= stats.norm.isf(0.025) * math.sqrt(2 * pooled * (1 - pooled) / max(n_samples, 1))
