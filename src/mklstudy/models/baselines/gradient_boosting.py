"""Gradient boosting with LightGBM. Early stopping respects the groups, and does not bias the inner score."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from lightgbm import EarlyStopException, LGBMClassifier, LGBMRegressor, early_stopping
from pydantic import PositiveFloat, PositiveInt

from mklstudy.evaluation.splits import make_folds
from mklstudy.fields import IntAtLeastTwo, SortedUniqueList, StrictModel
from mklstudy.models.definition import ModelSpec
from mklstudy.models.predictor import BaseLearner, convert_mean_targets
from mklstudy.models.training import TrainingData, TunedModel, TuningSetup
from mklstudy.models.tuning import Params, SearchSpace, make_grid, tune_model
from mklstudy.models.validation import needs_nested_splits

_EARLY_STOPPING_ROUNDS, _MIN_DELTA = 15, 1e-4
_MIN_FEATURES_PER_TREE = 15


class BoostingSettings(StrictModel):
    learning_rate: SortedUniqueList[PositiveFloat]
    max_leaf_nodes: SortedUniqueList[IntAtLeastTwo]
    rounds: PositiveInt


def _make_booster(data: TrainingData, params: Params, n_rounds: int) -> Any:
    n_samples, n_classes = len(data.y), data.task.n_classes
    settings = {
        "n_estimators": n_rounds,
        "learning_rate": params["learning_rate"],
        "num_leaves": params["max_leaf_nodes"],
        "colsample_bytree": min(1.0, max(0.25, _MIN_FEATURES_PER_TREE / data.X.shape[1])),
        "min_child_samples": int(np.clip(n_samples // max(40, 3 * n_classes), 2, 20)),
        "max_bin": int(np.clip(n_samples // 30, 31, 255)),
        "subsample": 0.8,
        "subsample_freq": 1,
        # With many small classes the Hessian is tiny, and unbounded Newton steps overshoot in the first round.
        "max_delta_step": 2.0 if n_classes > 2 else 0.0,
        # Most of a small class's tree would otherwise split samples whose gradients are already negligible.
        "min_split_gain": 1e-3 if n_classes > 2 else 0.0,
    }
    deterministic = {"random_state": data.seed, "n_jobs": 1, "deterministic": True, "force_col_wise": True}
    return data.make_estimator(LGBMClassifier, LGBMRegressor, verbose=-1, **settings, **deterministic)


def _fit_early_stopped(
    data: TrainingData, params: Params, max_rounds: int, X_val: Any, y_val: Any, min_rounds: int = 1
) -> tuple[Any, int]:
    """Return a booster and its best number of rounds on the validation samples. It has at least `min_rounds`."""
    check_early_stopping = early_stopping(_EARLY_STOPPING_ROUNDS, verbose=False, min_delta=_MIN_DELTA)
    best_rounds = 0

    def stop_training(environment: Any) -> None:
        nonlocal best_rounds
        if not best_rounds:
            try:
                check_early_stopping(environment)  # It also raises after the last round.
            except EarlyStopException as stop:
                best_rounds = stop.best_iteration + 1
        if best_rounds and environment.iteration + 1 >= min_rounds:
            raise EarlyStopException(environment.iteration, [])

    booster = _make_booster(data, params, max_rounds)
    booster.fit(data.X, data.y, eval_X=X_val, eval_y=y_val, callbacks=[stop_training])
    return booster, best_rounds


def _compute_outputs(data: TrainingData, booster: Any, X: np.ndarray, n_rounds: int) -> np.ndarray:
    """Return the outputs of the first `n_rounds` of `booster`."""
    predict = getattr(booster, data.task.select(classification="predict_proba", regression="predict"))
    return convert_mean_targets(predict(X, num_iteration=n_rounds).reshape(len(X), -1))


def _select_n_rounds(data: TrainingData, params: Params, max_rounds: int) -> int:
    """Return the best number of rounds on an 80/20 train/validation split."""
    cv_groups = np.arange(len(data.y)) if data.groups is None else data.groups
    labels = data.task.get_class_indices(data.y)
    train, validation = make_folds(labels, cv_groups, 5, np.random.default_rng(data.seed), require_all_strata=False)[0]
    validation = validation[np.isin(labels[validation], labels[train])]
    if len(validation) == 0 or len(np.unique(labels[train])) < min(2, data.task.n_outputs):
        return min(max_rounds, 100)
    subset = data.take(train)
    X_val, y_val = subset.transform(data.values[validation]), data.y[validation]
    return _fit_early_stopped(subset, params, max_rounds, X_val, y_val)[1]


def fit(setup: TuningSetup, *, learning_rate: list[float], max_leaf_nodes: list[int], rounds: int) -> TunedModel:
    candidates = make_grid(learning_rate=learning_rate, max_leaf_nodes=max_leaf_nodes)
    best_iterations: list[list[int]] = [[] for _ in candidates]  # By candidate, then by fold.
    # The outputs after a number of rounds that was selected without the fold's validation set, in the same order.
    unbiased_outputs: list[list[np.ndarray]] = [[] for _ in candidates]
    # `tune_model` calls `validate` once for each fold, in order.
    validation_targets = (setup.data.y[validation] for _, validation in setup.folds)

    def validate(data: TrainingData, X_val: np.ndarray) -> Iterator[np.ndarray]:
        y_val = next(validation_targets)
        for params, iterations, outputs in zip(candidates, best_iterations, unbiased_outputs, strict=True):
            if iterations and not needs_nested_splits(setup):
                n_rounds = round(np.mean(iterations))
            else:
                n_rounds = _select_n_rounds(data, params, rounds) if setup.holdout is None else 1
            booster, best_rounds = _fit_early_stopped(data, params, rounds, X_val, y_val, n_rounds)
            iterations.append(best_rounds)
            outputs.append(_compute_outputs(data, booster, X_val, n_rounds))
            yield _compute_outputs(data, booster, X_val, best_rounds)

    def validate_nested(data: TrainingData, X_val: np.ndarray) -> Iterator[np.ndarray]:
        for params in candidates:
            booster = _make_booster(data, params, _select_n_rounds(data, params, rounds)).fit(data.X, data.y)
            yield BaseLearner(booster).compute_outputs(X_val)

    def fit_candidate(data: TrainingData, params: Params) -> Any:
        # With a holdout split the folds cover a small subsample, whose best iterations are too few for all samples.
        iterations = best_iterations[candidates.index(params)] if setup.holdout is None else []
        n_rounds = round(np.mean(iterations)) if iterations else _select_n_rounds(data, params, rounds)
        return _make_booster(data, params, n_rounds).fit(data.X, data.y)

    space = SearchSpace(candidates, fit_candidate, validate, validate_nested, unbiased_outputs)
    tuned = tune_model(setup, space)
    best_params = tuned.search_result.best_params | {"rounds": tuned.estimator.n_estimators_}
    return replace(tuned, search_result=replace(tuned.search_result, best_params=best_params))


MODELS = {
    "gradient_boosting": ModelSpec(
        "Gradient boosting", fit, BoostingSettings, LGBMClassifier, "#44AA99", seconds=0.15, width_power=0.6
    )
}
