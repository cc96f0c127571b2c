"""The typed result of the rule `explain`, which is stored as JSON."""

from enum import StrEnum

import numpy as np

from mklstudy.analysis.intervals import Interval
from mklstudy.datasets.dataset import Dataset
from mklstudy.evaluation.records import Array, Record, store_as
from mklstudy.tasks.findings.predictions import Predictions, make_predictions


class GainVerdict(StrEnum):
    """With UNCONFIRMED the score rose, but the predictions are unrelated to the target, given the baseline."""

    IMPROVES = "improves"
    UNCONFIRMED = "unconfirmed"
    NOT_SHOWN = "not shown"
    NOT_TESTED = "not tested"


class Gain(Record):
    """The main scores of the covariates and the site without and with views, on the same samples and folds."""

    baseline_score: Interval
    full_score: Interval
    difference: Interval
    verdict: GainVerdict


class CohortModel(StrEnum):
    """The predictors of a model. FULL has the views, the covariates and the site; SITE_LEFT_OUT lacks the site."""

    COVARIATES = "covariates"
    SITE = "site"
    COVARIATES_AND_SITE = "covariates_and_site"
    FULL = "full"
    SITE_LEFT_OUT = "site_left_out"


class HeldOutPredictions(Record):
    """One model's predictions for the samples at `sample_indices` of the dataset. `repeat` and `folds` are 1-based."""

    model: CohortModel
    repeat: int
    sample_indices: Array
    folds: Array
    y_pred: Array
    probabilities: Array | None

    def to_predictions(self, dataset: Dataset) -> Predictions:
        """Return the predictions with the targets of `dataset`."""
        y_true = dataset.labels[self.sample_indices]
        return make_predictions(dataset.task, self.sample_indices, y_true, self.y_pred, self.probabilities)


class CohortFindings(Record):
    """The findings on the covariates and the site.

    Attributes:
        gain: That of all views; None if there are too few samples to cross-validate.
        scores: The main score of each model that was cross-validated in the folds of `gain`.
        is_target_fixed: Whether the target is constant within every site.
    """

    gain: Gain | None
    scores: dict[CohortModel, Interval]
    is_target_fixed: bool
    held_out: list[HeldOutPredictions]


class ViewScores(Record):
    """The main score of one view alone, and its decrease when the view is removed; None if not measured.

    With covariates or sites, every model also has those.

    Attributes:
        gain: The view's gain over the covariates and the site, if there are any.
        is_loss_confirmed: False if the predictions with the view are unrelated to the target, given the covariates,
            the site and the predictions without the view.
        uncorrected_score: `score_alone` with an interval that is not corrected for the number of views.
        is_testable: Whether the interval of `score_alone` could have excluded chance.
    """

    model_config = store_as(score_alone="alone", ablation_loss="lost")
    name: str
    score_alone: Interval | None
    ablation_loss: Interval | None
    uncorrected_score: Interval | None = None
    gain: Gain | None = None
    is_loss_confirmed: bool = True
    is_testable: bool = True

    @property
    def benefit(self) -> float:
        """The value by which views are ranked: the gain if there is a baseline, and otherwise the score alone."""
        estimate = self.gain.difference if self.gain else self.score_alone
        return estimate.value if estimate else -np.inf


class ViewCombination(Record):
    """All views against the best single view, on the `n_samples` that have all. `best_views` has one per fold."""

    model_config = store_as(n_samples="rows", best_views="chosen", combined_score="together", best_view_score="best")
    n_samples: int
    best_views: list[str]
    combined_score: Interval
    best_view_score: Interval
    gain: Interval


class Missingness(Record):
    """The main score of the pattern of missing views, and the views whose absence is associated with the target."""

    score: Interval
    views: list[str]


class ColumnStatistics(Record):
    """One entry per column in each list, in rank order. `stability.Associations` describes the first five fields.

    Attributes:
        column_index: The column's index in the dataset.
        is_stable: Whether `p_value` is significant.
        importance, min_importance, max_importance: The mean, minimum and maximum over the folds of automatic MKL's
            `feature_importances_`.
        folds_in_top: The number of folds in which the importance is positive and among the `top_k` largest.
    """

    model_config = store_as(
        class_index="toward",
        level_index="level",
        explained_variance="explained",
        p_value="p",
        column_index="position",
        is_stable="stable",
        importance="share",
        min_importance="least",
        max_importance="most",
    )
    correlation: list[float]
    class_index: list[int]
    level_index: list[int]
    explained_variance: list[float]
    p_value: list[float]
    column_index: list[int]
    is_stable: list[bool]
    importance: list[float]
    min_importance: list[float]
    max_importance: list[float]
    folds_in_top: list[int]


class ColumnRanking(Record):
    """The ranked columns. `top_k` is the cutoff of `ColumnStatistics.folds_in_top`.

    `is_testable` is False if the stability test could not have been significant for any column.
    """

    model_config = store_as(n_folds="folds", top_k="top", statistics="each")
    n_folds: int
    top_k: int
    statistics: ColumnStatistics
    is_testable: bool = True


class SampleMap(Record):
    """The first two principal components of the learned kernel, for the samples at `sample_indices`."""

    model_config = store_as(variance_ratios="shares", sample_indices="rows")
    points: list[tuple[float, float]]
    variance_ratios: list[float]
    sample_indices: list[int]


class Explanation(Record):
    """The contributions of a dataset's views and columns.

    `n_samples_by_view` and `missingness` are computed on all samples, and the other fields on `n_samples` of them.
    """

    model_config = store_as(
        n_samples_by_view="having", missingness="absence", n_samples="rows", n_folds="folds", sample_map="map"
    )
    n_samples_by_view: dict[str, int]
    missingness: Missingness | None
    n_samples: int
    n_folds: int
    views: list[ViewScores]
    combination: ViewCombination | None
    columns: ColumnRanking | None
    sample_map: SampleMap
    cohort: CohortFindings | None = None

    @property
    def has_ablation(self) -> bool:
        """Whether any view was left out of a fit."""
        return any(view.ablation_loss for view in self.views)

    @property
    def ablation_scope(self) -> str:
        """A phrase on the views that were left out in turn."""
        n_ablated = sum(view.ablation_loss is not None for view in self.views)
        return "each view" if n_ablated == len(self.views) else f"{n_ablated} of the {len(self.views):,} views"
