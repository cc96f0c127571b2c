"""The prespecified contrasts, within one dataset and across datasets: between families, and between single models."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import TypeVar

import numpy as np

from mklstudy.evaluation.statistics import CorrectedTTest, DifferenceTest, SignedRankTest, apply_holm_correction
from mklstudy.models.registry import MODELS
from mklstudy.report.results import DatasetResults, ModelResult, list_models
from mklstudy.studies.comparison.families import (
    BASELINES,
    LEARNED_MKL,
    SINGLE_VIEW,
    ModelFamily,
    make_single_model_family,
)
from mklstudy.studies.comparison.ranking import Estimate

Key = TypeVar("Key")


class Verdict(StrEnum):
    """The conclusion of a contrast. The values appear in the exported tables."""

    BETTER = "better"
    WORSE = "worse"
    EQUIVALENT = "within the margin"
    UNDECIDED = "no difference shown"
    TOO_FEW = "too few data sets"
    TOO_FEW_FOLDS = "too few folds"
    WITHHELD = "withheld"
    NOT_RUN = "not run"


@dataclass(frozen=True)
class Contrast:
    """The difference between a subject (learned MKL, or one model) and a baseline in the tuning metric.

    Attributes:
        difference: The point estimate; positive if the subject is better.
        low, high: The confidence interval, with coverage 1 - `level`.
        p_value: The Holm-adjusted p-value.
        level: The significance level at which Holm's procedure tested the contrast.
        detectable_difference: The smallest true difference that the test detects with 80% power.
        dataset_differences: For a contrast across datasets, the mean difference on each.
        raw_p_value: The p-value before Holm's correction.
    """

    verdict: Verdict
    difference: float = math.nan
    low: float = math.nan
    high: float = math.nan
    p_value: float = math.nan
    level: float = math.nan
    detectable_difference: float = math.nan
    dataset_differences: tuple[float, ...] = ()
    raw_p_value: float = math.nan

    @property
    def has_estimate(self) -> bool:
        return math.isfinite(self.difference)

    @property
    def has_interval(self) -> bool:
        return math.isfinite(self.low)

    @property
    def is_significant(self) -> bool:
        return self.verdict in (Verdict.BETTER, Verdict.WORSE)

    @property
    def n_wins(self) -> int:
        """The number of datasets on which the subject has the better mean score."""
        return sum(difference > 0 for difference in self.dataset_differences)


Contrasts = dict[ModelFamily, Contrast]
_TestOrVerdict = DifferenceTest | Verdict  # If no test is possible, the verdict WITHHELD (a fit failed) or NOT_RUN.


def make_corrected_t_test(dataset: DatasetResults, differences: np.ndarray) -> CorrectedTTest:
    """Return the corrected resampled t-test of `differences`, which has one value per outer fold."""
    n_test = float(np.mean([fold.n_test for fold in dataset.first_result.folds]))
    return CorrectedTTest(differences, n_test / (dataset.metadata.n_samples - n_test), dataset.metadata.n_samples)


def estimate_score(dataset: DatasetResults, result: ModelResult) -> Estimate:
    """Return a model's mean score on one dataset, with the interval of the corrected resampled t-test."""
    metric = result.metric
    perfect_score, scores = metric.bounds[metric.sign > 0], result[metric.column]
    # The test's minimum standard error grows with the number of errors, so it is given the distance from perfect.
    deficits = (perfect_score - scores)[~np.isnan(scores)]
    if len(deficits) < 2:
        return Estimate(result.compute_mean(metric.column))
    low, high = make_corrected_t_test(dataset, deficits).compute_interval(0.05)
    interval = np.clip([perfect_score - high, perfect_score - low], *metric.bounds)
    return Estimate(result.compute_mean(metric.column), *interval.tolist())


def compute_contrasts(datasets: Sequence[DatasetResults], alpha: float, margin: float) -> Contrasts:
    """Contrast learned MKL with each baseline. The single-view baseline applies only to multi-view data."""
    is_multiview = any(len(dataset.metadata.views) > 1 for dataset in datasets)
    baselines = [baseline for baseline in BASELINES if baseline != SINGLE_VIEW or is_multiview]
    # The failure of a custom model must not withhold the verdict on the other models.
    failed = [model for dataset in datasets for model in dataset.failed if model in MODELS]
    tests = {baseline: _make_test(datasets, LEARNED_MKL, baseline, failed) for baseline in baselines}
    return evaluate_contrasts(tests, alpha, margin, _get_metric_range(datasets))


def compute_model_contrasts(
    datasets: Sequence[DatasetResults], subject: str, alpha: float, margin: float
) -> dict[str, Contrast]:
    """Contrast the model `subject` with each other model, on the datasets where both have a result."""
    failed = [model for dataset in datasets for model in dataset.failed]
    tests = {
        model: _make_test(datasets, make_single_model_family(subject), make_single_model_family(model), failed)
        for model in dict.fromkeys([*list_models(datasets), *failed])
        if model != subject
    }
    return evaluate_contrasts(tests, alpha, margin, _get_metric_range(datasets))


def _get_metric_range(datasets: Sequence[DatasetResults]) -> float:
    low, high = next((dataset.first_result.metric.bounds for dataset in datasets if dataset), (0, math.inf))
    return high - low


def _make_test(
    datasets: Sequence[DatasetResults], subject: ModelFamily, baseline: ModelFamily, failed: list[str]
) -> _TestOrVerdict:
    """Return the t-test over the folds of one dataset, or the signed-rank test over the means of several."""
    if subject.list_members(failed) or baseline.list_members(failed):
        return Verdict.WITHHELD
    all_differences = (_compute_fold_differences(dataset, subject, baseline) for dataset in datasets)
    testable = [differences for differences in all_differences if len(differences) > 1]
    if not testable:
        return Verdict.NOT_RUN
    if len(datasets) == 1:
        return make_corrected_t_test(datasets[0], testable[0])
    return SignedRankTest(np.array([differences.mean() for differences in testable]))


def _compute_fold_differences(dataset: DatasetResults, subject: ModelFamily, baseline: ModelFamily) -> np.ndarray:
    """Return the score difference in each outer fold that has one, signed so that positive favors `subject`."""
    if not (subject.list_members(dataset) and baseline.list_members(dataset)):
        return np.empty(0)
    metric = dataset.first_result.metric
    subject_scores, baseline_scores = (family.collect_scores(dataset, metric.column) for family in (subject, baseline))
    differences = metric.sign * (subject_scores - baseline_scores)
    return differences[~np.isnan(differences)]  # AUROC is undefined in a fold with one class.


def evaluate_contrasts(
    tests: Mapping[Key, _TestOrVerdict], alpha: float, margin: float, max_difference: float = math.inf
) -> dict[Key, Contrast]:
    """Apply Holm's correction at the family-wise level `alpha`, and derive the verdicts.

    A withheld contrast counts as a hypothesis with p = 1; one that was not run does not count. A contrast is
    EQUIVALENT if it is not significant and its interval lies within (-`margin`, `margin`). It is TOO_FEW_FOLDS if not
    even `max_difference`, the range of the metric, would be significant.
    """
    planned = {baseline: test for baseline, test in tests.items() if test is not Verdict.NOT_RUN}
    p_values = [1.0 if isinstance(test, str) else test.p_value for test in planned.values()]
    contrasts = dict.fromkeys(tests, Contrast(Verdict.NOT_RUN))
    for (baseline, test), p_value, level in zip(planned.items(), *apply_holm_correction(p_values, alpha), strict=True):
        contrast = _make_contrast(test, float(p_value), float(level), alpha, margin)
        if isinstance(test, CorrectedTTest) and contrast.high - contrast.difference >= max_difference:
            contrast = Contrast(Verdict.TOO_FEW_FOLDS, contrast.difference)
        contrasts[baseline] = contrast
    return contrasts


def _make_contrast(test: _TestOrVerdict, p_value: float, level: float, alpha: float, margin: float) -> Contrast:
    if isinstance(test, str):
        return Contrast(test)
    low, high = test.compute_interval(level)
    if not math.isfinite(low):
        verdict = Verdict.TOO_FEW
    elif p_value <= alpha and (low > 0 or high < 0):
        verdict = Verdict.BETTER if low > 0 else Verdict.WORSE
    else:
        verdict = Verdict.EQUIVALENT if -margin < low and high < margin else Verdict.UNDECIDED
    differences = tuple(test.differences.round(12).tolist()) if isinstance(test, SignedRankTest) else ()
    detectable_difference = test.compute_detectable_difference(level)
    return Contrast(
        verdict, test.difference, low, high, p_value, level, detectable_difference, differences, test.p_value
    )
