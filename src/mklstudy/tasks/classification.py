"""Classification. The target is a class index, or -1 where it is missing."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import scipy  # Its submodules load on first use, so jobs that calibrate nothing start faster.

from mklstudy.tasks import scoring
from mklstudy.tasks.base import Task
from mklstudy.tasks.calibration import Calibrator, Prediction

_PRIOR_POWERS = (0.0, 0.25, 0.5, 0.75, 1.0)
_WEIGHT_PENALTY, _BIAS_PENALTY = 0.25, 1.0
_MIN_WEIGHT = 1e-4  # A positive weight preserves the ranking of the outputs, and thus the AUROC.
_STORED_DECIMALS, _SIGNIFICANT_DIGITS = 9, 8  # Of probabilities in split records and in predictions files.


class SoftmaxCalibrator(Calibrator):
    """The class probabilities are the softmax of the stacked outputs."""

    @classmethod
    def fit(cls, outputs: np.ndarray, y: np.ndarray, metric: str, *, is_calibrated: bool = False) -> Self:
        """Minimize the log loss, then select the `shift` that maximizes `metric`.

        The candidate shifts give the uncalibrated model's decision, and argmax p / priorᵗ for t from 0 to 1.
        """
        weights, bias = (np.ones(1), np.zeros(outputs.shape[2])) if is_calibrated else _fit_softmax(outputs, y)
        calibrator = cls(weights, bias, shift=-bias)
        log_prior = np.log(np.bincount(y, minlength=len(bias)) + 0.5)
        shifts = [calibrator.shift, *(-power * log_prior for power in _PRIOR_POWERS)]
        logits, label_metric = calibrator.stack_outputs(outputs), scoring.get_label_metric(metric)
        scores = [scoring.compute_score(label_metric, y, (logits + shift).argmax(axis=1)) for shift in shifts]
        return replace(calibrator, shift=shifts[int(np.argmax(scores))])

    def predict(self, outputs: np.ndarray) -> Prediction:
        logits = self.stack_outputs(outputs)
        return Prediction((logits + self.shift).argmax(axis=1), scipy.special.softmax(logits, axis=1))


def _fit_softmax(outputs: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Minimize the log loss with a small ℓ2 penalty; return positive weights (n_learners,) and biases (n_classes,)."""
    n_learners, n_samples, n_classes = outputs.shape
    top_two = np.partition(outputs, -2, axis=2)[:, :, -2:]
    margins = np.maximum((top_two[:, :, 1] - top_two[:, :, 0]).mean(axis=1), 1e-9)
    # With the class axis before the sample axis, reductions over classes operate on contiguous rows.
    scaled = ((outputs - outputs.mean(axis=2, keepdims=True)) / margins[:, None, None]).transpose(0, 2, 1)
    design = np.ascontiguousarray(scaled).reshape(n_learners, -1)
    observed = np.append(scaled[:, y, np.arange(n_samples)].sum(axis=1), np.bincount(y, minlength=n_classes))
    penalties = np.repeat([_WEIGHT_PENALTY, _BIAS_PENALTY], [n_learners, n_classes])

    def compute_loss_and_gradient(params: np.ndarray) -> tuple[float, np.ndarray]:
        logits = (params[:n_learners] @ design).reshape(n_classes, n_samples) + params[n_learners:, None]
        max_logits = logits.max(axis=0)
        probabilities = np.exp(logits - max_logits)
        normalizers = probabilities.sum(axis=0)
        probabilities /= normalizers
        loss = (max_logits + np.log(normalizers)).sum() + (penalties * params / 2 - observed) @ params
        expected = np.append(design @ probabilities.ravel(), probabilities.sum(axis=1))
        return loss / n_samples, (expected - observed + penalties * params) / n_samples

    initial = np.append(np.full(n_learners, 2 / n_learners), np.zeros(n_classes))
    bounds = [(_MIN_WEIGHT, None)] * n_learners + [(None, None)] * n_classes
    solution = scipy.optimize.minimize(
        compute_loss_and_gradient, initial, jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-6}
    ).x
    return solution[:n_learners] / margins, solution[n_learners:]


class Classification(Task):
    """Prediction of one of `classes`. With two classes, index 1 is the positive class."""

    name = "classification"
    calibrator_class = SoftmaxCalibrator
    tuning_metrics = ("f1_macro", "balanced_accuracy", "accuracy", *scoring.PROBABILITY_METRICS)
    stacking_metric = "log_loss"  # Stacking combines probabilities, so their quality selects the base learners.
    requires_all_strata = True
    supports_undersampling = True
    missing_prediction = ""

    def get_class_indices(self, y: np.ndarray) -> np.ndarray:
        return y

    def get_strata(self, y: np.ndarray) -> np.ndarray:
        return y

    def discretize(self, y: np.ndarray) -> tuple[np.ndarray, list[str]]:
        return y, list(self.classes)

    def is_observed(self, y: np.ndarray) -> np.ndarray:
        return y >= 0

    def decode(self, y: np.ndarray) -> list[Any]:
        return [self.classes[index] for index in y.tolist()]

    def compute_score(self, metric: str, y_true: np.ndarray, prediction: Prediction) -> float:
        return scoring.compute_score(metric, y_true, prediction.y_pred, prediction.probabilities)

    def score_outputs(self, y_true: np.ndarray, outputs: np.ndarray) -> float:
        """Return the AUROC of two classes; with more, the balanced accuracy of the outputs centered by class."""
        if self.n_classes == 2:
            return scoring.compute_auroc(y_true, outputs[:, 1] - outputs[:, 0]) or 0.0
        return scoring.compute_score("balanced_accuracy", y_true, (outputs - outputs.mean(axis=0)).argmax(axis=1))

    def serialize_prediction(self, prediction: Prediction) -> dict[str, Any]:
        y_pred, probabilities, _ = prediction
        assert probabilities is not None
        y_score = probabilities[:, 1] if self.n_classes == 2 else probabilities.round(_STORED_DECIMALS)
        return {"y_pred": y_pred, "y_score": y_score, "calibrated": True}

    def deserialize_prediction(self, y_pred: np.ndarray, y_score: Any, half_width: float | None) -> Prediction:
        return Prediction(y_pred, np.column_stack([1 - y_score, y_score]) if np.ndim(y_score) == 1 else y_score)

    def compute_metrics(
        self, y_true: np.ndarray, y_pred: np.ndarray, y_score: Any, *, calibrated: bool, macro: bool
    ) -> dict[str, Any]:
        confusion_matrix = scoring.compute_confusion_matrix(y_true, y_pred, self.n_classes)
        return {
            **scoring.compute_classification_metrics(confusion_matrix, macro=macro),
            "auroc": scoring.compute_auroc(y_true, y_score),
            **(scoring.compute_probability_metrics(y_true, y_score) if calibrated else {}),
        }

    def get_prediction_columns(
        self, y_pred: np.ndarray, probabilities: np.ndarray | None, bounds: np.ndarray | None
    ) -> tuple[list[str], np.ndarray]:
        if probabilities is None:
            return [], np.empty((len(y_pred), 0))
        scale = 10.0 ** (_SIGNIFICANT_DIGITS - 1 - np.floor(np.log10(np.maximum(np.abs(probabilities), 1e-300))))
        return [f"probability_{name}" for name in self.classes], np.round(probabilities * scale) / scale
