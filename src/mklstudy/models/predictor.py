"""The fitted pipeline from a table's encoded values to predictions.

A learner's outputs have shape (n_samples, n_classes) on the logit scale, or (n_samples, 1) for regression
and, as log relative hazards, for survival.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mklstudy.models.missing_views import MissingViewIntervals
from mklstudy.tasks.calibration import Calibrator, Prediction, make_symmetric_bounds

_SMOOTHING = 0.01  # Forests and nearest neighbours can estimate a probability of exactly zero.
_BATCH_CELLS = 20_000_000


class BaseLearner(NamedTuple):
    """A fitted estimator. Saved models store it as a tuple, so the order of the fields is fixed.

    Attributes:
        columns: The indices of the features that it uses; None for all.
        uses_votes: Whether its `decision_function` aggregates one-vs-one votes.
        is_calibrated: Whether its probabilities, intervals or survival curves are used unchanged.
        reference_hazard: If given, `predict` returns a hazard, and the output is the log of its ratio to this.
    """

    estimator: Any
    columns: np.ndarray | None = None
    uses_votes: bool = False
    is_calibrated: bool = False
    reference_hazard: float | None = None

    def compute_outputs(self, X: np.ndarray) -> np.ndarray:
        """Return the outputs for the features `X`."""
        estimator, X = self.estimator, X if self.columns is None else X[:, self.columns]
        if self.reference_hazard is not None:
            return convert_hazards(estimator.predict(X), self.reference_hazard)
        if hasattr(estimator, "predict_proba"):
            return convert_probabilities(estimator.predict_proba(X), 1e-300 if self.is_calibrated else _SMOOTHING)
        if hasattr(estimator, "decision_function"):
            return (convert_votes if self.uses_votes else convert_decisions)(estimator.decision_function(X))
        if hasattr(estimator, "classes_"):
            return convert_probabilities(np.ravel(estimator.predict(X))[:, None] == estimator.classes_)
        return np.reshape(estimator.predict(X), (-1, 1)).astype(np.float64)


def convert_probabilities(probabilities: np.ndarray, smoothing: float = _SMOOTHING) -> np.ndarray:
    """Convert probabilities of shape (n_samples, n_classes) to outputs."""
    return np.log(probabilities.astype(np.float64) + smoothing / probabilities.shape[1])


def convert_mean_targets(means: np.ndarray) -> np.ndarray:
    """Convert averaged targets to outputs. Several columns are class frequencies; a single one is the prediction."""
    return convert_probabilities(means) if means.shape[1] > 1 else means


def convert_hazards(hazards: np.ndarray, reference_hazard: float) -> np.ndarray:
    """Convert non-negative hazards of shape (n_samples,) to outputs."""
    return np.log(hazards / reference_hazard + _SMOOTHING)[:, None]


def convert_decisions(decisions: np.ndarray) -> np.ndarray:
    """Convert the result of `decision_function` to outputs."""
    return np.column_stack([np.zeros(len(decisions)), decisions]) if decisions.ndim == 1 else decisions


def convert_votes(decisions: np.ndarray) -> np.ndarray:
    """Convert the `decision_function` of a multikernel SVM to outputs.

    A multiclass decision value is the class's votes plus s / 3(|s| + 1), where s is its summed margin. The top class
    always leads by about one vote, so only s measures confidence. The output is therefore the votes plus s.
    """
    if decisions.ndim == 1:
        return convert_decisions(decisions)
    votes = decisions.round()
    squashed_margins = 3 * (decisions - votes)
    return votes + squashed_margins / np.maximum(1 - np.abs(squashed_margins), 1e-6)


@dataclass(frozen=True)
class Predictor:
    """A transformer (or None), the learners that use its features, and the calibrator that combines their outputs."""

    scaler: Any
    base_learners: list[BaseLearner]
    calibrator: Calibrator
    missing_view_intervals: MissingViewIntervals | None = None

    def predict(self, values: np.ndarray) -> Prediction:
        """Predict from `values`, of shape (n_samples, n_columns), encoded like the training table."""
        size = max(1, _BATCH_CELLS // values.shape[1])
        batches = [self._predict_batch(values[start : start + size]) for start in range(0, len(values), size)]
        fields = zip(*batches, strict=True)
        return Prediction._make(None if arrays[0] is None else np.concatenate(arrays) for arrays in fields)

    def _predict_batch(self, values: np.ndarray) -> Prediction:
        X = values if self.scaler is None else self.scaler.transform(values)
        prediction = self.calibrator.predict(np.array([learner.compute_outputs(X) for learner in self.base_learners]))
        if self.missing_view_intervals:
            half_widths = self.missing_view_intervals.get_half_widths(values)
            return prediction._replace(bounds=make_symmetric_bounds(prediction.y_pred, half_widths))
        if self.base_learners[0].is_calibrated:
            return self.calibrator.apply_estimator_uncertainty(prediction, self.base_learners[0].estimator, X)
        return prediction
