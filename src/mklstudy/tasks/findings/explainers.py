"""The estimators and statistics with which each task's views and columns are assessed."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special, stats
from sklearn.linear_model import LogisticRegression, Ridge

from mklstudy.tasks.base import Task
from mklstudy.tasks.findings.predictions import Predictions
from mklstudy.tasks.survival_scoring import estimate_cumulative_hazard, split_target
from multikernel import AutoMKLClassifier, AutoMKLRegressor, AutoMKLSurvival

_MIN_TRAINING_EVENTS = 3


class Explainer:
    """The defaults of the tasks' explainers."""

    def can_fit(self, y: np.ndarray) -> bool:
        """Return whether the estimators can be trained on the targets `y`."""
        return bool(np.ptp(y))

    def make_linear_target(self, y: np.ndarray) -> np.ndarray:
        """Return `y` in the form that `linear_estimator` takes."""
        return y

    def encode_predictions(self, predictions: Predictions) -> np.ndarray:
        """Return scores of shape (n_samples, n_targets) that increase with the columns of `encode_targets`."""
        return predictions.y_pred[:, None]


@dataclass(frozen=True)
class ClassificationExplainer(Explainer):
    task: Task
    mkl_estimator, linear_estimator, response_method = AutoMKLClassifier, LogisticRegression, "predict_proba"

    def decode_response(self, estimator: Any, response: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Convert the output of `response_method` to `y_pred` and probabilities of shape (n_samples, n_classes)."""
        probabilities = np.zeros((len(response), self.task.n_classes))
        probabilities[:, estimator.classes_] = response  # The samples that have a view may lack a class.
        return probabilities.argmax(axis=1), probabilities

    def encode_targets(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return class indicators of shape (n_samples, n_targets) and their class indices; if binary, only class 1."""
        start = 1 if self.task.n_classes == 2 else 0
        return np.eye(self.task.n_classes)[y][:, start:], np.arange(start, self.task.n_classes)

    def encode_predictions(self, predictions: Predictions) -> np.ndarray:
        assert predictions.probabilities is not None
        return predictions.probabilities[:, 1:] if self.task.n_classes == 2 else predictions.probabilities

    def compute_association_pvalue(self, x: np.ndarray, y: np.ndarray) -> float:
        """Return the p-value of the chi-squared test of independence between the binary `x` and `y`."""
        return float(stats.chi2_contingency(stats.contingency.crosstab(x, y).count).pvalue)


class RegressionExplainer(Explainer):
    mkl_estimator: Any = AutoMKLRegressor
    linear_estimator, response_method = Ridge, "predict"

    def decode_response(self, estimator: Any, response: np.ndarray) -> tuple[np.ndarray, None]:
        """Return the output of `response_method` as `y_pred`, without probabilities."""
        return response, None

    def encode_targets(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the normal scores of `y`, of shape (n_samples, 1), and a placeholder class index."""
        return special.ndtri(stats.rankdata(y) / (len(y) + 1))[:, None], np.zeros(1, int)

    def compute_association_pvalue(self, x: np.ndarray, y: np.ndarray) -> float:
        """Return the p-value of the Pearson correlation between the binary `x` and `y`."""
        return float(stats.pearsonr(x, y).pvalue)


class SurvivalExplainer(RegressionExplainer):
    """Associations are with the null model's martingale residuals, whose covariance with x is Cox's score statistic."""

    mkl_estimator = AutoMKLSurvival

    def can_fit(self, y: np.ndarray) -> bool:
        return bool(split_target(y)[0].sum() >= _MIN_TRAINING_EVENTS)

    def make_linear_target(self, y: np.ndarray) -> np.ndarray:
        """Return each sample's observed minus expected number of events. It is positive for an early event."""
        events, times = split_target(y)
        return events - estimate_cumulative_hazard(y, times)

    def encode_targets(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the martingale residuals, of shape (n_samples, 1), and a placeholder class index."""
        return self.make_linear_target(y)[:, None], np.zeros(1, int)

    def compute_association_pvalue(self, x: np.ndarray, y: np.ndarray) -> float:
        """Return the p-value of the log-rank test between the two values of `x`, with a permutation variance."""
        return super().compute_association_pvalue(x, self.make_linear_target(y))


def get_explainer(task: Task) -> ClassificationExplainer | RegressionExplainer:
    """Return the explainer of `task`."""
    explainer: Any = task.select(
        classification=ClassificationExplainer(task), regression=RegressionExplainer(), survival=SurvivalExplainer()
    )
    return explainer
