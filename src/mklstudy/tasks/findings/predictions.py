"""Out-of-sample predictions, and the scores of each task on the pooled samples."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit

from mklstudy.tasks import scoring, survival_scoring
from mklstudy.tasks.base import Task
from mklstudy.tasks.survival import Survival

ScoreKey: TypeAlias = str | tuple[str, int]  # The name of a score; for a per-class score, with the class index.

_MIN_PROBABILITY = 1e-6
_MAX_NEWTON_STEPS, _MAX_SLOPE, _N_LOGIT_BINS = 25, 50, 20_000
_TRIALS_PER_EVENT = (
    3  # By chance, a C-index of d events has a variance of about 1 / (12 d), as a proportion of 3 d has.
)


@dataclass(frozen=True)
class Predictions(ABC):
    """One prediction for each of a subset of a dataset's samples.

    Attributes:
        main_score_key: The score that the findings lead with. It depends on neither a threshold nor a unit.
        indices: Shape (n_samples,). The indices of the samples in their dataset.
        probabilities: Shape (n_samples, n_classes), if the model provides them. For survival, they are the
            probabilities of no event up to each of the task's `prediction_times`.
        bounds: Shape (n_samples, 2). The prediction intervals of a regression model.
    """

    main_score_key: ClassVar[str]
    task: Task
    indices: np.ndarray
    y_true: np.ndarray
    y_pred: np.ndarray
    probabilities: np.ndarray | None
    bounds: np.ndarray | None

    def get_arrays(self) -> dict[str, Any]:
        """Return the per-sample arrays that are present, by field name."""
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}

    def take(self, selection: np.ndarray) -> Self:
        """Return the predictions that an index array or a boolean mask selects."""
        return replace(self, **{name: array[selection] for name, array in self.get_arrays().items()})

    @abstractmethod
    def compute_main_score(self) -> float:
        """Return the score `main_score_key`, or NaN if it is undefined on these samples."""

    @abstractmethod
    def compute_scores(self) -> dict[ScoreKey, float]:
        """Return all scores, with NaN for those that are undefined on these samples."""

    def compute_sample_size(self, key: ScoreKey, groups: np.ndarray) -> float:
        """Return the denominator of the proportion `key`, counting distinct `groups` of shape (n_samples,)."""
        return len(np.unique(groups))

    def get_main_columns(self) -> dict[str, np.ndarray]:
        """Return the predictions from which the main score is computed, by their names in a predictions file."""
        return {self.task.prediction_name: self.y_pred}

    def get_curve_columns(self) -> dict[str, np.ndarray]:
        """Return the predictions that a score needs, and that the task's predictions file lacks, by column name."""
        return {}


class RegressionPredictions(Predictions):
    main_score_key = "r2"

    def compute_main_score(self) -> float:
        return scoring.compute_regression_metrics(self.y_true, self.y_pred)["r2"] if np.ptp(self.y_true) else np.nan

    def compute_scores(self) -> dict[ScoreKey, float]:
        residuals = self.y_true - self.y_pred
        scores: dict[Any, float] = scoring.compute_regression_metrics(self.y_true, self.y_pred)
        scores |= {"r2": self.compute_main_score(), "bias": float(residuals.mean())}
        if self.bounds is not None:
            scores["coverage"] = float(np.mean((self.bounds[:, 0] <= self.y_true) & (self.y_true <= self.bounds[:, 1])))
        return scores


class ClassificationPredictions(Predictions):
    main_score_key = "auroc"

    def compute_main_score(self) -> float:
        auroc = None if self.probabilities is None else scoring.compute_auroc(self.y_true, self.get_roc_scores())
        return np.nan if auroc is None else auroc

    def compute_scores(self) -> dict[ScoreKey, float]:
        confusion = scoring.compute_confusion_matrix(self.y_true, self.y_pred, self.task.n_classes)
        scores: dict[Any, float] = scoring.compute_classification_metrics(confusion, macro=True)
        scores["auroc"] = self.compute_main_score()
        with np.errstate(invalid="ignore"):
            for label, n_correct in enumerate(confusion.diagonal()):
                n_true, n_predicted = confusion[label].sum(), confusion[:, label].sum()
                scores["sensitivity", label], scores["precision", label] = n_correct / n_true, n_correct / n_predicted
                scores["specificity", label] = 1 - (n_predicted - n_correct) / (len(self.y_true) - n_true)
        if self.probabilities is not None:
            scores |= scoring.compute_probability_metrics(self.y_true, self.probabilities)
            events, y_prob = self.get_one_vs_rest_events()
            scores["calibration_slope"] = _compute_calibration_slope(events, y_prob)
            if self.task.n_classes == 2:
                scores["calibration_gap"] = float(events.mean() - y_prob.mean())
        return scores

    def compute_sample_size(self, key: ScoreKey, groups: np.ndarray) -> float:
        if isinstance(key, tuple):
            name, label = key
            in_class = (self.y_pred if name == "precision" else self.y_true) == label
            return len(np.unique(groups[~in_class if name == "specificity" else in_class]))
        if key == "accuracy":
            return len(np.unique(groups))
        class_sizes = np.array([len(np.unique(groups[self.y_true == label])) for label in np.unique(self.y_true)])
        return float(len(class_sizes) ** 2 / np.sum(1 / class_sizes))  # The effective size of a macro average.

    def get_main_columns(self) -> dict[str, np.ndarray]:
        names, values = self.task.get_prediction_columns(self.y_pred, self.probabilities, None)
        return dict(zip(names, values.T, strict=True))

    def get_roc_scores(self) -> np.ndarray:
        """Return the probabilities; for a binary target, only those of the positive class."""
        assert self.probabilities is not None
        return self.probabilities[:, 1] if self.task.n_classes == 2 else self.probabilities

    def get_one_vs_rest_events(self) -> tuple[np.ndarray, np.ndarray]:
        """Return whether each sample is in each class of `get_roc_scores`, and the probabilities, both flattened."""
        labels = np.arange(1 if self.task.n_classes == 2 else 0, self.task.n_classes)
        return (self.y_true[:, None] == labels).ravel(), self.get_roc_scores().ravel()


class SurvivalPredictions(Predictions):
    main_score_key = "c_index"
    task: Survival

    def compute_main_score(self) -> float:
        return survival_scoring.compute_c_index(self.y_true, self.y_pred)

    def compute_scores(self) -> dict[ScoreKey, float]:
        assert self.probabilities is not None
        y, times, survival = self.y_true, np.asarray(self.task.times), self.probabilities[:, :-1]
        null_survival = np.broadcast_to(survival_scoring.estimate_kaplan_meier(y, times), survival.shape)
        return {
            "c_index": self.compute_main_score(),
            "integrated_brier": survival_scoring.compute_integrated_brier(y, survival, times),
            "null_integrated_brier": survival_scoring.compute_integrated_brier(y, null_survival, times),
            "calibration_slope": _compute_cox_slope(y, self.y_pred),
            "calibration_gap": self.estimate_event_probability() - float(self.get_event_probabilities().mean()),
        }

    def compute_sample_size(self, key: ScoreKey, groups: np.ndarray) -> float:
        return _TRIALS_PER_EVENT * len(np.unique(groups[survival_scoring.split_target(self.y_true)[0]]))

    def get_curve_columns(self) -> dict[str, np.ndarray]:
        """Return the survival probabilities at each time of the integrated Brier score, named by the exact time."""
        assert self.probabilities is not None
        names = [f"curve_{float(time)!r}".removesuffix(".0") for time in self.task.times]
        return dict(zip(names, self.probabilities[:, :-1].T, strict=True))

    def get_event_probabilities(self) -> np.ndarray:
        """Return each sample's predicted probability of an event up to the horizon."""
        assert self.probabilities is not None
        return 1 - self.probabilities[:, -1]

    def estimate_event_probability(self) -> float:
        """Return Kaplan–Meier's probability of an event up to the horizon; NaN if all follow-up is censored earlier."""
        (survival,) = survival_scoring.estimate_kaplan_meier(self.y_true, np.array([self.task.horizon]))
        is_defined = survival == 0 or survival_scoring.split_target(self.y_true)[1].max() >= self.task.horizon
        return float(1 - survival) if is_defined else np.nan


def make_predictions(
    task: Task,
    indices: np.ndarray,
    y_true: np.ndarray,
    y_pred: np.ndarray,
    y_score: np.ndarray | None = None,
    bounds: np.ndarray | None = None,
) -> Predictions:
    """Return the `Predictions` of `task`. A `y_score` of shape (n_samples,) is the probability of class 1."""
    if y_score is not None and y_score.ndim == 1:
        y_score = np.column_stack([1 - y_score, y_score])
    predictions_type: Any = task.select(
        classification=ClassificationPredictions, regression=RegressionPredictions, survival=SurvivalPredictions
    )
    return predictions_type(task, indices, y_true, y_pred, y_score, bounds)


def concatenate_folds(folds: Sequence[Predictions]) -> Predictions:
    """Pool the folds of one cross-validation, sorted by sample index."""
    arrays = {name: np.concatenate([getattr(fold, name) for fold in folds]) for name in folds[0].get_arrays()}
    return replace(folds[0], **arrays).take(np.argsort(arrays["indices"]))  # type: ignore[arg-type]


def _compute_cox_slope(y: np.ndarray, risk: np.ndarray) -> float:
    """Return the coefficient of `risk` in a Cox model with Breslow's ties; NaN if it is undefined or diverges."""
    (events, times), centered = survival_scoring.split_target(y), risk - risk.mean()

    def compute_gradient(slope: float) -> float:
        hazards = survival_scoring.estimate_cumulative_hazard(y, times, slope * centered)
        return float(centered @ (events - hazards * np.exp(slope * centered)))

    if np.ptp(risk) < 1e-8:
        return np.nan
    bound = min(_MAX_SLOPE, 100 / np.ptp(risk))  # Keeps the exponentials finite.
    has_root = compute_gradient(-bound) > 1e-9 and compute_gradient(bound) < -1e-9
    return float(brentq(compute_gradient, -bound, bound, xtol=1e-6)) if has_root else np.nan


def _compute_calibration_slope(events: np.ndarray, y_prob: np.ndarray) -> float:
    """Return the slope of a logistic regression of the boolean `events` on logit(`y_prob`); NaN if it diverges."""
    logits = logit(y_prob.clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY))
    positives, negatives = logits[events], logits[~events]
    if (
        not len(positives)
        or not len(negatives)
        or positives.min() >= negatives.max()
        or negatives.min() >= positives.max()
    ):
        return np.nan
    # Binning nearly equal logits makes the cost of a Newton step independent of the number of samples.
    bin_indices = ((logits - logits.min()) / np.ptp(logits) * _N_LOGIT_BINS).astype(np.intp)
    bin_sums = np.array([np.bincount(bin_indices, weights) for weights in (None, events, logits)])
    bin_sizes, event_counts, logit_sums = bin_sums[:, bin_sums[0] > 0]
    design = np.stack([np.ones(len(bin_sizes)), logit_sums / bin_sizes - logits.mean()])
    coefficients = np.zeros(2)
    for _ in range(_MAX_NEWTON_STEPS):
        fitted = expit(coefficients @ design)
        hessian = (design * (bin_sizes * fitted * (1 - fitted))) @ design.T
        step = np.linalg.lstsq(hessian, design @ (event_counts - bin_sizes * fitted))[0]
        coefficients += step
        if np.abs(step).max() < 1e-6:
            break
    return float(coefficients[1]) if abs(coefficients[1]) < _MAX_SLOPE else np.nan
