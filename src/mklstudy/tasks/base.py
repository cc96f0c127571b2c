"""The interface that each kind of target implements.

The code hash of every fit includes this module and its implementations. Figures and report text therefore belong in
the other modules of this package, which these never import.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

import numpy as np

from mklstudy.tasks.calibration import Calibrator, Prediction

T = TypeVar("T")


class NotApplicableError(Exception):
    """The model does not apply to this kind of data set. The report omits it there without a notice."""


@dataclass(frozen=True)
class Task(ABC):
    """A kind of prediction problem. `y` is the encoded target, with one row for each sample.

    Attributes:
        classes: The class names, in the order of their indices in `y`. Empty if the target has no classes.
        name: The task's name in the config.
        calibrator_class: Converts a model's raw outputs to predictions.
        tuning_metrics: The metrics that `compute_score` accepts. The first is the default.
        stacking_metric: The metric that selects the base learners of a stacked model.
        requires_all_strata: Whether every training set must contain every stratum.
        supports_undersampling: Whether the training set can be balanced by undersampling.
        missing_prediction: The decoded prediction for a sample whose features are all missing.
        prediction_name: The header of the decoded predictions in a predictions file.
    """

    classes: tuple[str, ...] = ()
    name: ClassVar[str]
    calibrator_class: ClassVar[type[Calibrator]]
    tuning_metrics: ClassVar[tuple[str, ...]]
    stacking_metric: ClassVar[str]
    requires_all_strata: ClassVar[bool] = False
    supports_undersampling: ClassVar[bool] = False
    missing_prediction: ClassVar[Any] = np.nan
    prediction_name: ClassVar[str] = "prediction"

    @property
    def params(self) -> dict[str, Any]:
        """The JSON data from which, with `classes`, `get_task` restores this task."""
        return {}

    @property
    def n_classes(self) -> int:
        """The number of classes; 0 if the target has none."""
        return len(self.classes)

    @property
    def n_outputs(self) -> int:
        """The number of columns in a model's raw outputs."""
        return self.n_classes or 1

    def select(self, **options: T) -> T:
        """Return the option that is named after this task, such as the estimator class to use."""
        self.require(*options)
        return options[self.name]

    def require(self, *names: str) -> None:
        """Raise `NotApplicableError` unless this task's name is in `names`."""
        if self.name not in names:
            raise NotApplicableError(f"it supports {' and '.join(names)} only")

    def supports_metric(self, metric: str) -> bool:
        """Return whether a model can be tuned for `metric`."""
        return metric in self.tuning_metrics

    def get_tuning_metric(self, configured: str) -> str:
        """Return the `configured` metric if this task supports it, and otherwise the task's default."""
        return configured if self.supports_metric(configured) else self.tuning_metrics[0]

    def get_class_indices(self, y: np.ndarray) -> np.ndarray:
        """Return each sample's class index. A target without classes counts as the single class 0."""
        return np.zeros(len(y), int)

    def count_classes(self, y: np.ndarray) -> list[int]:
        """Return the number of samples in each of `classes`."""
        return np.bincount(self.get_class_indices(y), minlength=self.n_classes)[: self.n_classes].tolist()

    def standardize_target(self, y: np.ndarray) -> tuple[np.ndarray, float, float]:
        """Return the target that models are fitted to, and the mean and scale that convert their outputs back."""
        return y, 0.0, 1.0

    def to_estimator_target(self, y: np.ndarray) -> np.ndarray:
        """Return `y` in the form that an estimator's `fit` takes."""
        return y

    def fit_calibrator(self, outputs: np.ndarray, y: np.ndarray, metric: str, *, is_calibrated: bool) -> Calibrator:
        """Fit this task's calibrator; see `Calibrator.fit`."""
        return self.calibrator_class.fit(outputs, y, metric, is_calibrated=is_calibrated)

    def can_fit(self, y: np.ndarray) -> bool:
        """Return whether a model can be trained on the target `y`."""
        return len(np.unique(y)) >= max(2, self.n_classes)

    def check_groups(self, y: np.ndarray, cv_groups: np.ndarray, n_splits: int) -> None:
        """Raise `InputError` if `n_splits` folds of `cv_groups` violate a requirement other than the class sizes."""
        return

    def get_observed_columns(self, y: np.ndarray) -> dict[str, list[Any]]:
        """Return the columns of a predictions file that show the target `y`, which has no missing value."""
        return {"observed": self.decode(y)}

    @abstractmethod
    def get_strata(self, y: np.ndarray) -> np.ndarray:
        """Return each sample's stratum for stratified splitting, as integers from 0."""

    @abstractmethod
    def discretize(self, y: np.ndarray) -> tuple[np.ndarray, list[str]]:
        """Return class indices and class names, for the quality checks that compare classes."""

    @abstractmethod
    def is_observed(self, y: np.ndarray) -> np.ndarray:
        """Return the mask of the samples whose target is not missing."""

    @abstractmethod
    def decode(self, y: np.ndarray) -> list[Any]:
        """Return the target values as they appear in the user's table."""

    @abstractmethod
    def compute_score(self, metric: str, y_true: np.ndarray, prediction: Prediction) -> float:
        """Return one of `tuning_metrics`, signed so that greater is better."""

    @abstractmethod
    def score_outputs(self, y_true: np.ndarray, outputs: np.ndarray) -> float:
        """Return a score that ranks raw `outputs`, (n_samples, n_outputs), without the cost of a calibrator."""

    @abstractmethod
    def serialize_prediction(self, prediction: Prediction) -> dict[str, Any]:
        """Return the fields of a `SplitRecord` that store `prediction`."""

    @abstractmethod
    def deserialize_prediction(self, y_pred: np.ndarray, y_score: Any, half_width: float | None) -> Prediction:
        """Invert `serialize_prediction`. Only a `SplitRecord` of format 2 has a `half_width`."""

    @abstractmethod
    def compute_metrics(
        self, y_true: np.ndarray, y_pred: np.ndarray, y_score: Any, *, calibrated: bool, macro: bool
    ) -> dict[str, Any]:
        """Return this task's columns of scores.csv from the fields of a `SplitRecord`."""

    @abstractmethod
    def get_prediction_columns(
        self, y_pred: np.ndarray, probabilities: np.ndarray | None, bounds: np.ndarray | None
    ) -> tuple[list[str], np.ndarray]:
        """Return the names and values, (n_samples, n_columns), of a predictions file's uncertainty columns.

        The arguments are the fields of a `Prediction`.
        """
