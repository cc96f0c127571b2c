"""Regression. The target is a real number, or NaN where it is missing."""

from typing import Any, Self

import numpy as np
import scipy  # Its submodules load on first use, so jobs that calibrate nothing start faster.

from mklstudy.tasks.base import Task
from mklstudy.tasks.calibration import (
    INTERVAL_COVERAGE,
    Calibrator,
    Prediction,
    compute_conformal_half_width,
    make_symmetric_bounds,
)
from mklstudy.tasks.scoring import compute_regression_metrics

_MAX_STRATA, _MIN_STRATUM_SIZE = 10, 20
_N_RESIDUAL_BLOCKS = 3
_TARGET_RESOLUTION = 2.0**-20  # In standard deviations.


class ConformalCalibrator(Calibrator):
    """The stacked output is the prediction, with a conformal interval of constant width."""

    @classmethod
    def fit(cls, outputs: np.ndarray, y: np.ndarray, metric: str, *, is_calibrated: bool = False) -> Self:
        """Weight several learners by non-negative least squares; the half-width is a quantile of the residuals."""
        predictions = outputs[:, :, 0]
        if len(predictions) == 1:
            return cls(np.ones(1), np.zeros(1), np.zeros(1), compute_conformal_half_width(predictions[0] - y))
        # Many weights overfit, so each residual comes from weights that were fitted without its block of samples.
        residuals = y.astype(np.float64)
        for block in np.array_split(np.arange(len(y)), _N_RESIDUAL_BLOCKS) if len(y) > 1 else ():
            weights = scipy.optimize.nnls(np.delete(predictions, block, axis=1).T, np.delete(y, block))[0]
            residuals[block] -= weights @ predictions[:, block]
        weights = scipy.optimize.nnls(predictions.T, y)[0]
        return cls(weights, np.zeros(1), np.zeros(1), compute_conformal_half_width(residuals))

    def predict(self, outputs: np.ndarray) -> Prediction:
        y_pred, half_width = self.stack_outputs(outputs)[:, 0], self.half_width
        return Prediction(y_pred, bounds=None if half_width is None else make_symmetric_bounds(y_pred, half_width))

    def apply_estimator_uncertainty(self, prediction: Prediction, estimator: Any, X: np.ndarray) -> Prediction:
        if prediction.bounds is None:
            return prediction
        bounds = estimator.predict_interval(X, coverage=INTERVAL_COVERAGE)
        return prediction._replace(bounds=self.stack_outputs(bounds[None]))  # In the target's unit.


class Regression(Task):
    """Prediction of a real number."""

    name = "regression"
    calibrator_class = ConformalCalibrator
    tuning_metrics = ("r2",)
    stacking_metric = "r2"

    def standardize_target(self, y: np.ndarray) -> tuple[np.ndarray, float, float]:
        mean, scale = y.mean(), y.std() or 1.0
        # Without rounding, the last digits depend on the target's unit and break ties between a tree's splits.
        return np.round((y - mean) / scale / _TARGET_RESOLUTION) * _TARGET_RESOLUTION, mean, scale

    def get_strata(self, y: np.ndarray) -> np.ndarray:
        """Return the index of each sample's quantile bin."""
        n_strata = int(np.clip(len(y) // _MIN_STRATUM_SIZE, 1, _MAX_STRATA))
        return np.argsort(np.argsort(y, kind="stable")) * n_strata // len(y)

    def discretize(self, y: np.ndarray) -> tuple[np.ndarray, list[str]]:
        """Split the target at its median."""
        median = np.median(y)
        return (y > median if y.max() > median else y >= median).astype(int), ["low", "high"]

    def is_observed(self, y: np.ndarray) -> np.ndarray:
        return ~np.isnan(y)

    def decode(self, y: np.ndarray) -> list[Any]:
        return y.tolist()

    def compute_score(self, metric: str, y_true: np.ndarray, prediction: Prediction) -> float:
        return compute_regression_metrics(y_true, prediction.y_pred)[metric]

    def score_outputs(self, y_true: np.ndarray, outputs: np.ndarray) -> float:
        return -float(np.square(y_true - outputs[:, 0]).mean())

    def serialize_prediction(self, prediction: Prediction) -> dict[str, Any]:
        return {"y_pred": prediction.y_pred, "y_score": prediction.bounds}

    def deserialize_prediction(self, y_pred: np.ndarray, y_score: Any, half_width: float | None) -> Prediction:
        return Prediction(y_pred, bounds=y_score if half_width is None else make_symmetric_bounds(y_pred, half_width))

    def compute_metrics(self, y_true: np.ndarray, y_pred: np.ndarray, y_score: Any, **_: bool) -> dict[str, Any]:
        return compute_regression_metrics(y_true, y_pred)

    def get_prediction_columns(
        self, y_pred: np.ndarray, probabilities: np.ndarray | None, bounds: np.ndarray | None
    ) -> tuple[list[str], np.ndarray]:
        assert bounds is not None
        return ["lower", "upper"], bounds
