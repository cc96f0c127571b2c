"""Grid search on a study's folds, followed by a refit. As in GridSearchCV, ties go to the first candidate."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from mklstudy.evaluation.splits import Split
from mklstudy.models.missing_views import MissingViewIntervals, ValidationFold
from mklstudy.models.predictor import BaseLearner, Predictor
from mklstudy.models.training import SearchResult, TrainingData, TunedModel, TuningSetup
from mklstudy.models.validation import Validation

Params = dict[str, Any]

_MAX_INTERVAL_SAMPLES = 1000


@dataclass(frozen=True)
class SearchSpace:
    """A model's candidate hyperparameters, and how to fit them.

    Attributes:
        fit_candidate: Returns a fitted estimator, or a `BaseLearner`.
        validate: Takes training data and validation features, and returns each candidate's outputs. It is an
            optional fast path that shares work between candidates; by default each is fitted separately.
        validate_nested: An optional, cheaper approximation of `validate` for the nested splits of the inner score.
        unbiased_outputs: If `validate` uses the validation targets, as in early stopping, it fills this with outputs
            that do not, by candidate and then by fold. The inner score uses these.
    """

    candidates: list[Params]
    fit_candidate: Callable[[TrainingData, Params], Any]
    validate: Callable[[TrainingData, np.ndarray], Iterable[np.ndarray]] | None = None
    validate_nested: Callable[[TrainingData, np.ndarray], Iterable[np.ndarray]] | None = None
    unbiased_outputs: list[list[np.ndarray]] | None = None

    def fit_learner(self, data: TrainingData, params: Params) -> BaseLearner:
        """Fit one candidate."""
        fitted = self.fit_candidate(data, params)
        return fitted if isinstance(fitted, BaseLearner) else BaseLearner(fitted)

    def compute_outputs(self, data: TrainingData, X_val: np.ndarray) -> list[np.ndarray]:
        """Fit each candidate on `data`, and return its outputs on `X_val`."""
        if self.validate:
            return list(self.validate(data, X_val))
        return [self.fit_learner(data, params).compute_outputs(X_val) for params in self.candidates]

    def compute_nested_outputs(self, data: TrainingData, X_val: np.ndarray) -> list[np.ndarray]:
        """Return the result of `validate_nested` if there is one, and otherwise that of `compute_outputs`."""
        return list((self.validate_nested or self.compute_outputs)(data, X_val))

    def extend_grid(self, user_grid: dict[str, list[Any]]) -> "SearchSpace":
        """Return the product of the candidates and `user_grid`, without `validate`, which would ignore that grid."""

        def fit_candidate(data: TrainingData, params: Params) -> Any:
            model_params = {key: value for key, value in params.items() if key not in user_grid}
            return self.fit_candidate(replace(data, user_params={key: params[key] for key in user_grid}), model_params)

        candidates = [params | user_params for user_params in make_grid(**user_grid) for params in self.candidates]
        return SearchSpace(candidates, fit_candidate)


def make_grid(**values: Sequence[Any]) -> list[Params]:
    """Return every combination of `values`, with the first parameter as the outermost loop."""
    return [dict(zip(values, combination, strict=True)) for combination in product(*values.values())]


def tune_model(
    setup: TuningSetup,
    space: SearchSpace,
    *,
    stacking_groups: Sequence[Sequence[int]] | None = None,
    holdout_grid: Sequence[Params] = (),
    is_calibrated: bool = False,
) -> TunedModel:
    """Select the best candidate on the folds, and refit it on all samples.

    Args:
        stacking_groups: Groups of candidate indices. The best candidate of each becomes a base learner.
        holdout_grid: Further parameters that apply only to fits on all samples. The holdout split selects among them.
        is_calibrated: Whether the learners calibrate their own probabilities or prediction intervals.
    """
    space, task = space.extend_grid(setup.user_grid) if setup.user_grid else space, setup.data.task
    selected, score, n_fits = [space.candidates[0]], None, 0
    calibrator = task.calibrator_class.make_identity(task.n_outputs)
    if setup.folds and (setup.calibrate or len(space.candidates) > 1):
        n_fits, indices = len(space.candidates) * len(setup.folds), [0]
        groups = stacking_groups or [range(len(space.candidates))]
        metric = task.stacking_metric if stacking_groups else setup.metric
        if len(space.candidates) > 1 or setup.holdout is None:
            validation = Validation.compute(setup, space.compute_outputs, setup.folds, is_calibrated)
            indices = [validation.select_best(group, metric) for group in groups]
        selected = [space.candidates[index] for index in indices]
        if setup.holdout is not None:
            finalists = SearchSpace([selected[0] | params for params in holdout_grid] or selected, space.fit_candidate)
            validation = Validation.compute(setup, finalists.compute_outputs, [setup.holdout], is_calibrated)
            groups = [[i] for i in range(len(selected))] if stacking_groups else [range(len(finalists.candidates))]
            indices = [validation.select_best(group, metric) for group in groups]
            selected = [finalists.candidates[index] for index in indices]
        calibrator = validation.fit_calibrator(validation.outputs[indices])
        if space.unbiased_outputs and setup.holdout is None:
            validation = replace(validation, outputs=np.array(list(map(np.concatenate, space.unbiased_outputs))))
        if setup.calibrate:
            score = validation.compute_inner_score(groups, space.compute_nested_outputs)
        else:  # The thesis reports GridSearchCV's `best_score_`, which selects no model here.
            score = validation.compute_mean_score(indices[0], metric)
    if holdout_grid and setup.holdout is None:
        selected = [selected[0] | holdout_grid[0]]

    def fit_learners(data: TrainingData) -> list[BaseLearner]:
        return [space.fit_learner(data, params) for params in selected]

    data, intervals = setup.data if setup.refit_indices is None else setup.data.take(setup.refit_indices), None
    if calibrator.half_width is not None and setup.missing_view_patterns is not None and not is_calibrated:
        intervals = _calibrate_missing_views(validation, indices, setup.missing_view_patterns, fit_learners)
    predictor = Predictor(data.scaler, fit_learners(data), calibrator.rescale(*setup.target_scaling), intervals)
    best_params = {"members": len(selected)} if stacking_groups else selected[0]
    return TunedModel(predictor, SearchResult(best_params, score, n_fits))


def _calibrate_missing_views(
    validation: Validation,
    indices: list[int],
    patterns: np.ndarray,
    fit_learners: Callable[[TrainingData], list[BaseLearner]],
) -> MissingViewIntervals:
    """Refit the selected candidates `indices` on the validation splits, and calibrate intervals for `patterns`."""
    data, splits = validation.setup.data, validation.splits

    def make_fold(split: Split, mask: np.ndarray) -> ValidationFold:
        subset, rng = data.take(split[0]), np.random.default_rng(data.seed)
        calibrator = validation.fit_calibrator(validation.outputs[indices], ~mask if len(splits) > 1 else mask)
        predictor = Predictor(subset.scaler, fit_learners(subset), calibrator)
        sample = rng.permutation(split[1])[: _MAX_INTERVAL_SAMPLES // len(splits)]
        return lambda values: predictor.predict(values).y_pred, data.values[sample], data.y[sample]

    folds, (_, scale) = map(make_fold, splits, validation.fold_masks), validation.setup.target_scaling
    return MissingViewIntervals.fit(list(data.views.values()), patterns, folds, scale)
