"""Confidence intervals for the scores of out-of-sample predictions, by a grouped jackknife."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from mklstudy.tasks.findings.predictions import Predictions, ScoreKey
from mklstudy.tasks.wording import get_wording

MAX_BLOCKS = 50
# Each sample also trains the models of the other folds, so the folds' errors are correlated and the variance is up to
# twice that of an external cohort. The simulation in benchmarks/intervals.py determines these factors.
VARIANCE_INFLATION, PROPORTION_VARIANCE_INFLATION = 2.0, 1.5

_POSITIVE_SCORES = ("log_loss", "brier", "rmse", "mae", "integrated_brier", "null_integrated_brier")
_UNBOUNDED_SCORES = ("calibration_slope", "calibration_gap", "bias")


class Interval(NamedTuple):
    """An estimate and its confidence bounds, which are NaN if they are undefined."""

    value: float
    low: float = math.nan
    high: float = math.nan


@dataclass(frozen=True)
class Jackknife:
    """A delete-a-block jackknife, in which each block consists of entire groups.

    Every repeat of a cross-validation tests the same samples, so the variance is the mean over the repeats and does
    not decrease with their number.

    Attributes:
        cv_groups: The group of each sample of the dataset. Samples of one group are not independent.
        alpha: One minus the confidence level.
        cross_validated: Whether the predictions are from a cross-validation instead of an external cohort.
    """

    cv_groups: np.ndarray
    alpha: float = 0.05
    cross_validated: bool = True

    def estimate_scores(self, repeats: Sequence[Predictions]) -> dict[ScoreKey, Interval]:
        """Return an interval for each score of `Predictions.compute_scores`, averaged over `repeats`."""
        values, variances = self._estimate_moments(
            repeats[0].indices, lambda mask: [list(repeat.take(mask).compute_scores().values()) for repeat in repeats]
        )
        estimates = zip(repeats[0].compute_scores(), values, variances, strict=True)
        return {key: self._make_interval(key, value, variance, repeats[0]) for key, value, variance in estimates}

    def estimate_main_score(self, *repeats: Predictions) -> Interval:
        """Return the interval of `Predictions.compute_main_score`, averaged over `repeats`."""
        value, variance = self._estimate_moments(
            repeats[0].indices, lambda mask: [repeat.take(mask).compute_main_score() for repeat in repeats]
        )
        return self._make_interval(repeats[0].main_score_key, value, variance, repeats[0])

    def can_exceed_chance(self, predictions: Predictions) -> bool:
        """Return whether the interval of the main score excludes chance, or would for perfect predictions."""
        interval, chance_score = self.estimate_main_score(predictions), get_wording(predictions.task).chance_score
        perfect = self._make_interval(predictions.main_score_key, 1.0, 0.0, predictions)
        return math.isfinite(interval.low) and max(interval.low, perfect.low) > chance_score

    def estimate_proportion(self, indices: np.ndarray, events: np.ndarray) -> Interval:
        """Return the interval of the mean of the boolean `events`, which belong to the samples at `indices`."""
        return self.estimate_probability(indices, lambda mask: events[mask].mean(), np.ones(len(indices), bool))

    def estimate_probability(
        self, indices: np.ndarray, statistic: Callable[[np.ndarray], float], is_trial: np.ndarray
    ) -> Interval:
        """Return the interval of a probability that `statistic` estimates from a mask over `indices`.

        `is_trial` marks the samples whose outcome is known. Their number bounds the precision.
        """
        value, variance = self._estimate_moments(indices, lambda mask: [statistic(mask)])
        return self._make_wilson_interval(value, variance, indices, lambda groups: len(np.unique(groups[is_trial])))

    def estimate_difference(self, first: Predictions, second: Predictions) -> Interval:
        """Return the interval of the main score of `first` minus that of `second`, on the same samples."""
        value, variance = self._estimate_moments(
            first.indices, lambda mask: [first.take(mask).compute_main_score() - second.take(mask).compute_main_score()]
        )
        # Two models can agree on these samples by chance, so the standard error is at least 1 / n_samples.
        half_width = self._compute_quantile(first.indices) * np.maximum(np.sqrt(variance), 1 / len(first.indices))
        return Interval(value, value - half_width, value + half_width)

    def _assign_blocks(self, indices: np.ndarray) -> np.ndarray:
        groups = np.unique(self.cv_groups[indices], return_inverse=True)[1]
        return np.random.default_rng(0).permutation(groups.max() + 1)[groups] % MAX_BLOCKS

    def _compute_quantile(self, indices: np.ndarray, inflation: float = VARIANCE_INFLATION) -> float:
        """Return the two-sided quantile of Student's t, times sqrt(`inflation`) for a cross-validation."""
        quantile = float(stdtrit(self._assign_blocks(indices).max(), 1 - self.alpha / 2))
        return quantile * math.sqrt(inflation) if self.cross_validated else quantile

    def _estimate_moments(self, indices: np.ndarray, statistic: Callable[[np.ndarray], list[Any]]) -> tuple[Any, Any]:
        """Return the mean over the repeats of a statistic and of its jackknife variance.

        `statistic` maps a mask over `indices` to shape (n_repeats,) or (n_repeats, n_scores). Both results are
        scalars or have shape (n_scores,) accordingly.
        """
        blocks = self._assign_blocks(indices)
        n_blocks, mean = blocks.max() + 1, np.mean(statistic(blocks >= 0), axis=0)
        if n_blocks < 2:
            return mean, mean * np.nan
        replicates = np.ma.masked_invalid(np.stack([statistic(blocks != block) for block in range(n_blocks)], axis=1))
        return mean, np.ma.filled(replicates.var(axis=1).mean(axis=0) * (n_blocks - 1), np.nan)[()]

    def _make_interval(self, key: ScoreKey, value: float, variance: float, predictions: Predictions) -> Interval:
        """Return an interval on the scale on which the error of the score `key` is approximately symmetric."""
        half_width = self._compute_quantile(predictions.indices) * math.sqrt(variance)
        if math.isnan(value + half_width):
            return Interval(value)
        if key in _UNBOUNDED_SCORES:
            return Interval(value, value - half_width, value + half_width)
        if key in _POSITIVE_SCORES:
            return Interval(value, *_compute_log_scale_bounds(value, half_width))
        if key == "r2":
            min_unexplained, max_unexplained = _compute_log_scale_bounds(1 - value, half_width)
            return Interval(value, 1 - max_unexplained, 1 - min_unexplained)
        return self._make_wilson_interval(
            value, variance, predictions.indices, partial(predictions.compute_sample_size, key)
        )

    def _make_wilson_interval(
        self, value: float, variance: float, indices: np.ndarray, count_trials: Callable[[np.ndarray], float]
    ) -> Interval:
        """Return Wilson's interval for the proportion `value`, with the number of trials that `variance` implies.

        `count_trials` maps a group for each sample to the number of groups in the proportion's denominator. It caps
        the trials at the number of samples, and sets them to the number of groups if `variance` is zero.
        """
        if math.isnan(value + variance):
            return Interval(value)
        if variance < 1e-20:
            n_trials = count_trials(self.cv_groups[indices])
        else:
            n_trials = min(value * (1 - value) / variance, count_trials(np.arange(len(indices))))
        shrinkage = self._compute_quantile(indices, PROPORTION_VARIANCE_INFLATION) ** 2 / max(n_trials, 1e-9)
        center, radius = value + shrinkage / 2, math.sqrt(max(shrinkage * value * (1 - value), 0) + shrinkage**2 / 4)
        return Interval(
            value, max((center - radius) / (1 + shrinkage), 0.0), min((center + radius) / (1 + shrinkage), 1.0)
        )


def _compute_log_scale_bounds(value: float, half_width: float) -> tuple[float, float]:
    factor = math.exp(min(half_width / value, 50)) if value > 0 else 1.0
    return value / factor, value * factor
