"""The inputs and outputs of a model's `fit` function."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Literal, Self

import numpy as np

from mklstudy.datasets.dataset import restrict_pairwise_views
from mklstudy.evaluation.splits import Split
from mklstudy.models.predictor import Predictor
from mklstudy.tasks.base import Task


@dataclass(frozen=True)
class TrainingData:
    """A training set. Its scaler is fitted on first use, on these samples only.

    Attributes:
        values: The table's encoded values, of shape (n_samples, n_columns).
        y: The target from `task.standardize_target`, with one row for each sample.
        views: The column indices of each view.
        categorical: The indices of the categorical columns.
        covariates: The indices of the columns that form the covariates' view.
        groups: Group labels that any further split must respect, of shape (n_samples,).
        make_scaler: Takes `views` and `categorical`, and returns the transformer. None if `values` are the features.
        sample_columns: For each pairwise view, the index of each sample's column.
        user_params: Parameters for the model's estimator from the user's config.
    """

    values: np.ndarray
    y: np.ndarray
    task: Task
    views: dict[str, list[int]] = field(default_factory=dict)
    categorical: Sequence[int] = ()
    groups: np.ndarray | None = None
    make_scaler: Callable[..., Any] | None = None
    sample_columns: dict[str, np.ndarray] = field(default_factory=dict)
    user_params: dict[str, Any] = field(default_factory=dict)
    seed: int = 0
    threads: int = 1
    covariates: Sequence[int] = ()

    def take(self, indices: np.ndarray) -> Self:
        """Return a subset of the samples, which fits a new scaler."""
        # A single group does not constrain further splits.
        groups = self.groups[indices] if self.groups is not None and np.ptp(self.groups[indices]) else None
        columns = {view: view_columns[indices] for view, view_columns in self.sample_columns.items()}
        subset = replace(self, values=self.values[indices], y=self.y[indices], groups=groups, sample_columns=columns)
        return replace(subset, views=restrict_pairwise_views(self.views, columns))

    @cached_property
    def _scaler_and_features(self) -> tuple[Any, np.ndarray]:
        if self.make_scaler is None:
            return None, self.values
        scaler = self.make_scaler(self.views or None, categorical=list(self.categorical) or None)
        return scaler, scaler.fit_transform(self.values)

    @property
    def scaler(self) -> Any:
        """The fitted transformer, or None."""
        return self._scaler_and_features[0]

    @property
    def X(self) -> np.ndarray:
        """The features, of shape (n_samples, n_features)."""
        return self._scaler_and_features[1]

    def transform(self, values: np.ndarray) -> np.ndarray:
        """Return the features of other samples."""
        return values if self.scaler is None else self.scaler.transform(values)

    def get_view_features(self, view: str | None) -> Any:
        """Return the indices of a view's features in `X`; None if `view` is None."""
        return None if view is None else self.views[view] if self.scaler is None else self.scaler.views_[view]

    def make_estimator(self, classifier: Any, regressor: Any, **params: Any) -> Any:
        """Instantiate the class that matches the task. `user_params` override `params`."""
        return self.task.select(classification=classifier, regression=regressor)(**params | self.user_params)


@dataclass(frozen=True)
class TuningSetup:
    """A training set and the procedure for tuning on it. All indices refer to `data`.

    Attributes:
        folds: The train/validation splits that select hyperparameters. They may cover only a subsample.
        holdout: If `folds` cover only a subsample, one split of all samples, which scores the selected candidates.
        refit_indices: If given, the final model is fitted on these samples only.
        metric: The metric that tuning maximizes; see `Task.compute_score`.
        calibrate: Whether to fit a calibrator, which requires validation even if there is only one candidate.
        target_scaling: The mean and scale from `Task.standardize_target`.
        user_grid: The user's grid of further parameters of the model's estimator.
        weight_search_indices: If given, the search for kernel weights uses these samples only.
        weight_sample_size: If given, kernel weights are learned on a subsample of this size.
        ranks: If not empty, SVMs are low-rank, with the rank that scores best on `holdout`.
        normalize: The kernel normalization.
        missing_view_patterns: If given, prediction intervals are calibrated for each of these sets of missing views.
    """

    data: TrainingData
    folds: Sequence[Split] = ()
    holdout: Split | None = None
    refit_indices: np.ndarray | None = None
    metric: str = "f1_macro"
    calibrate: bool = False
    target_scaling: tuple[float, float] = (0.0, 1.0)
    user_grid: dict[str, list[Any]] = field(default_factory=dict)
    weight_search_indices: np.ndarray | None = None
    weight_sample_size: int | None = None
    ranks: Sequence[int] = ()
    normalize: str | None = "mean_diagonal"
    missing_view_patterns: np.ndarray | None = None

    def replace_scaler(self, make_scaler: Callable[..., Any] | None) -> Self:
        """Return a copy with another scaler factory."""
        return replace(self, data=replace(self.data, make_scaler=make_scaler))

    def disable_view_balancing(self) -> Self:
        """Return a copy that does not rescale the views to equal total variance, so one grid of penalties suits all."""
        make_scaler = self.data.make_scaler
        return self.replace_scaler(make_scaler and partial(make_scaler, balance=False))


@dataclass(frozen=True)
class SearchResult:
    """The selected hyperparameters, the inner score of their selection, and n_candidates × n_folds."""

    best_params: dict[str, Any]
    best_score: float | None = None
    n_fits: int = 0


@dataclass(frozen=True)
class TunedModel:
    """A model refitted on the whole training set. `details` are its model-specific fields of a `SplitRecord`."""

    predictor: Predictor
    search_result: SearchResult
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def estimator(self) -> Any:
        """The estimator of a model that has exactly one."""
        (learner,) = self.predictor.base_learners
        return learner.estimator


@dataclass(frozen=True)
class KernelSpec:
    """A kernel specification, which lets a study request kernels without importing multikernel.

    Attributes:
        label: Its name in the report.
        options: The arguments of its class in `multikernel.kernels`.
        view: The view that it uses; None for all columns.
    """

    kind: Literal["linear", "polynomial", "rbf"]
    label: str
    options: dict[str, float] = field(default_factory=dict)
    view: str | None = None


FitFunction = Callable[..., TunedModel]
