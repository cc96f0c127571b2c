"""Conversion of raw model outputs to predictions, fitted on validation samples."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

INTERVAL_COVERAGE = 0.9  # The nominal coverage of a regression model's prediction intervals.


class Prediction(NamedTuple):
    """A model's predictions, by task.

    Classification has class indices with probabilities, (n_samples, n_classes); regression has values with interval
    bounds, (n_samples, 2); survival has risks with survival probabilities, (n_samples, n_times).
    """

    y_pred: np.ndarray
    probabilities: np.ndarray | None = None
    bounds: np.ndarray | None = None


def compute_conformal_half_width(residuals: np.ndarray) -> float:
    """Return the quantile of the absolute `residuals` that a new one is within with probability `INTERVAL_COVERAGE`."""
    rank = min(len(residuals), int(np.ceil(INTERVAL_COVERAGE * (len(residuals) + 1))))
    return float(np.sort(np.abs(residuals))[rank - 1])


def make_symmetric_bounds(y_pred: np.ndarray, half_width: np.ndarray | float) -> np.ndarray:
    """Return the intervals `y_pred` ± `half_width`, with shape (n_samples, 2)."""
    return np.column_stack([y_pred - half_width, y_pred + half_width])


@dataclass(frozen=True)
class Calibrator(ABC):
    """Combines `outputs` of shape (n_learners, n_samples, n_outputs) as Σₘ weights[m] · outputs[m] + bias.

    The field names are stored in saved models.

    Attributes:
        weights: Shape (n_learners,).
        bias: Shape (n_outputs,).
        shift: Shape (n_outputs,). Added before the argmax over classes; with two classes it moves the threshold.
        half_width: The half-width of the prediction intervals, if there are any. A `Predictor` may refine it by sample.
    """

    weights: np.ndarray
    bias: np.ndarray
    shift: np.ndarray
    half_width: float | None = None

    @classmethod
    def make_identity(cls, n_outputs: int) -> Self:
        """Return the calibrator that leaves the outputs of a single learner unchanged."""
        return cls(np.ones(1), np.zeros(n_outputs), np.zeros(n_outputs))

    @classmethod
    @abstractmethod
    def fit(cls, outputs: np.ndarray, y: np.ndarray, metric: str, *, is_calibrated: bool = False) -> Self:
        """Fit a calibrator for `metric` to validation outputs and their targets `y`.

        If `is_calibrated`, the outputs of the single learner stay unchanged, and only the decision rule is fitted.
        """

    @abstractmethod
    def predict(self, outputs: np.ndarray) -> Prediction:
        """Return the prediction for `outputs`."""

    def apply_estimator_uncertainty(self, prediction: Prediction, estimator: Any, X: np.ndarray) -> Prediction:
        """Return `prediction` with the uncertainty that a self-calibrating `estimator` has beyond its outputs."""
        return prediction

    def stack_outputs(self, outputs: np.ndarray) -> np.ndarray:
        """Return the weighted sum of the learners' outputs plus the bias, of shape (n_samples, n_outputs)."""
        return np.tensordot(self.weights, outputs, 1) + self.bias

    def rescale(self, mean: float, scale: float) -> Self:
        """Convert a calibrator of the standardized target to one of the original target."""
        half_width = None if self.half_width is None else self.half_width * scale
        return replace(self, weights=self.weights * scale, bias=self.bias * scale + mean, half_width=half_width)
