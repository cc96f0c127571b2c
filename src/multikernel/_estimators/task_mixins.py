"""The task-specific parts of the SVM estimators: classification, regression and novelty detection."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, OutlierMixin, RegressorMixin
from sklearn.utils.class_weight import compute_class_weight

from multikernel._estimators.base import BaseMKL, BaseSupervisedMKL, TrainingData
from multikernel._svm.base import SVMTask
from multikernel._svm.scoring import compute_ovr_decision, predict_class_indices
from multikernel._svm.subproblems import Subproblems, make_one_vs_one_subproblems, make_single_subproblem
from multikernel._validation.parameters import check_number
from multikernel._validation.targets import (
    encode_class_labels,
    validate_groups,
    validate_sample_weight,
    validate_target,
)
from multikernel.kernels import Linear


@dataclass(eq=False, repr=False, kw_only=True)
class SVCMixin(ClassifierMixin, BaseSupervisedMKL):
    """Classification, one-vs-one if there are more than two classes."""

    class_weight: Any = None

    def _validate_training_data(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> TrainingData:
        X = self._validate_X(X, reset=True)
        self.classes_, y = encode_class_labels(self, X, y)
        if len(self.classes_) < 2:
            raise ValueError(f"y contains only one class, {self.classes_.tolist()[0]!r}; at least two are required.")
        data = TrainingData(X, y, validate_sample_weight(X, sample_weight), validate_groups(X, groups), self.classes_)
        self.class_weight_ = self._compute_class_weight(data)
        return data

    def _compute_class_weight(self, data: TrainingData) -> np.ndarray:
        """Return each class's multiplier of C, which is zero if the class's total sample weight is zero."""
        has_weight = np.bincount(data.y, data.sample_weight) > 0
        class_weight = has_weight.astype(np.float64)
        if self.class_weight is not None:
            class_mask = has_weight | (self.class_weight != "balanced")
            sample_mask = class_mask[data.y]
            class_weight[class_mask] *= compute_class_weight(
                self.class_weight,
                classes=self.classes_[class_mask],
                y=self.classes_[data.y[sample_mask]],
                sample_weight=data.sample_weight[sample_mask],
            )
            if not (np.isfinite(class_weight).all() and class_weight.min() >= 0):
                raise ValueError(f"class_weight must be finite and non-negative, got {self.class_weight!r}.")
        if np.count_nonzero(class_weight) < 2:
            raise ValueError(
                f"Class {self.classes_.tolist()[class_weight.argmin()]!r} has a total weight of 0, "
                "but at least two classes must have a positive weight."
            )
        return class_weight

    def _make_subproblems(self, data: TrainingData, extra_row_mask: np.ndarray | None = None) -> Subproblems:
        costs = data.sample_weight * self._compute_class_weight(data)[data.y]
        return make_one_vs_one_subproblems(data.y, self.classes_, costs, data.groups, extra_row_mask)

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the decision values.

        With two classes the shape is (n_samples,), and positive values predict `classes_[1]`. With more classes
        they are the one-vs-one votes, with shape (n_samples, n_classes).
        """
        return compute_ovr_decision(self._compute_decision_values(X), self.class_weight_ > 0)

    def predict(self, X: Any) -> np.ndarray:
        """Return the predicted class of each sample."""
        class_indices = predict_class_indices(self.decision_function(X))
        return self.classes_[class_indices]


@dataclass(eq=False, repr=False, kw_only=True)
class SVRMixin(RegressorMixin, BaseSupervisedMKL):
    """Regression with the ε-insensitive loss."""

    epsilon: float = 0.1
    normalize_y: bool = True

    def _validate_training_data(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> TrainingData:
        X = self._validate_X(X, reset=True)
        y = np.array(validate_target(self, X, y, np.float64))
        return TrainingData(X, y, validate_sample_weight(X, sample_weight), validate_groups(X, groups))

    def _make_subproblems(self, data: TrainingData, extra_row_mask: np.ndarray | None = None) -> Subproblems:
        target_scale = _compute_target_scale(data.y, data.sample_weight) if self.normalize_y else 1.0
        epsilon = check_number("epsilon", self.epsilon, 0)
        task = SVMTask("regression", data.y / target_scale, data.sample_weight, data.groups, epsilon)
        return make_single_subproblem(task, extra_row_mask, target_scale)

    def predict(self, X: Any) -> np.ndarray:
        """Return the predicted target of each sample."""
        return self._compute_decision_values(X)[:, 0]


def _compute_target_scale(y: np.ndarray, sample_weight: np.ndarray) -> float:
    """Return the weighted standard deviation of y, or 1 if y is constant."""
    y, weights = y[sample_weight > 0], sample_weight[sample_weight > 0]
    y_range = np.ptp(y)
    if y_range == 0:
        return 1.0
    scaled = (y - y[0]) / y_range  # The squares of the unscaled values could overflow or underflow.
    return float(y_range * np.sqrt(np.average((scaled - np.average(scaled, weights=weights)) ** 2, weights=weights)))


@dataclass(eq=False, repr=False, kw_only=True)
class OneClassMixin(OutlierMixin, BaseMKL):
    """Novelty detection, in which at most a fraction `nu` of the training samples are outliers."""

    nu: float = 0.5

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the model; `y` is ignored."""
        X = self._validate_X(X, reset=True)
        if self.normalize == "variance" and any(isinstance(kernel, Linear) for kernel in getattr(self, "kernels_", ())):
            raise ValueError(
                "A one-class SVM separates the samples from the origin, but normalize='variance' centers a Linear "
                "kernel at the origin. Pass normalize='mean_diagonal', or use RBF kernels."
            )
        data = TrainingData(X, np.zeros(X.shape[0]), validate_sample_weight(X, sample_weight))
        solver, (method,) = self._make_solver(data, 1.0)
        self._fit_final_model(solver, method, 1.0)
        self.offset_ = -self.intercept_[0]
        return self

    def _make_subproblems(self, data: TrainingData, extra_row_mask: np.ndarray | None = None) -> Subproblems:
        nu = check_number("nu", self.nu, 0, 1, exclude_min=True)
        return make_single_subproblem(SVMTask("one_class", data.y, data.sample_weight, nu=nu), extra_row_mask)

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the decision values, which are negative for outliers."""
        return self._compute_decision_values(X)[:, 0]

    def score_samples(self, X: Any) -> np.ndarray:
        """Return the decision values before `offset_` is subtracted."""
        return self.decision_function(X) + self.offset_

    def predict(self, X: Any) -> np.ndarray:
        """Return 1 for inliers and -1 for outliers."""
        return np.where(self.decision_function(X) >= 0, 1, -1)
