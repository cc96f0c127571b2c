"""Linear models with an ℓ2 penalty: logistic regression and ridge regression."""

from collections.abc import Iterator
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
from pydantic import PositiveFloat
from sklearn.linear_model import LogisticRegression, Ridge

from mklstudy.fields import SortedUniqueList, StrictModel
from mklstudy.models.baselines.logistic_newton import MAX_HESSIAN_PRODUCTS, compute_logistic_path
from mklstudy.models.definition import ModelSpec, supports_tasks
from mklstudy.models.predictor import BaseLearner
from mklstudy.models.row_space import RowSpace, is_wide
from mklstudy.models.training import TrainingData, TunedModel, TuningSetup
from mklstudy.models.tuning import SearchSpace, make_grid, tune_model

_MAX_ITER = 2000


class LinearSettings(StrictModel):
    C: SortedUniqueList[PositiveFloat]


def _fit_path(data: TrainingData, Cs: list[float]) -> Iterator[Any]:
    """Yield a warm-started model for each C. The solution lies in the row space, so wide data is fitted there."""
    row_space = RowSpace(data.X) if is_wide(data.X) and not data.user_params else None
    X = row_space.coordinates if row_space else data.X
    uses_newton = data.task.n_classes == 2 and X.size * X.shape[1] <= MAX_HESSIAN_PRODUCTS and not data.user_params
    for model in (_fit_by_newton if uses_newton else _fit_by_scikit_learn)(data, X, Cs):
        if row_space:
            model.coef_, model.n_features_in_ = row_space.expand_weights(model.coef_.T).T, data.X.shape[1]
        yield model


def _fit_by_scikit_learn(data: TrainingData, X: np.ndarray, Cs: list[float]) -> Iterator[Any]:
    model = data.make_estimator(partial(LogisticRegression, max_iter=_MAX_ITER, warm_start=True), Ridge)
    for C in Cs:
        model.set_params(**data.task.select(classification={"C": C}, regression={"alpha": 1 / C}))
        yield deepcopy(model.fit(X, data.y))


def _fit_by_newton(data: TrainingData, X: np.ndarray, Cs: list[float]) -> Iterator[Any]:
    for C, (coef, intercept) in zip(Cs, compute_logistic_path(X, data.y, Cs), strict=True):
        model = LogisticRegression(C=C)
        model.classes_, model.n_features_in_ = np.arange(2), len(coef)
        model.coef_, model.intercept_ = coef[None], np.array([intercept])
        yield model


def make_linear_space(C: list[float]) -> SearchSpace:
    """Return the search space over the inverse regularization strengths `C`."""
    return SearchSpace(
        make_grid(C=C),
        fit_candidate=lambda data, params: next(_fit_path(data, [params["C"]])),
        validate=lambda data, X_val: (BaseLearner(model).compute_outputs(X_val) for model in _fit_path(data, C)),
    )


@supports_tasks("classification")
def fit_logistic(setup: TuningSetup, *, C: list[float]) -> TunedModel:
    return tune_model(setup, make_linear_space(C))


@supports_tasks("regression")
def fit_ridge(setup: TuningSetup, *, C: list[float]) -> TunedModel:
    return tune_model(setup, make_linear_space(C))


MODELS = {
    "logistic_regression": ModelSpec(
        "Logistic regression",
        fit_logistic,
        LinearSettings,
        LogisticRegression,
        "#555555",
        seconds=0.1,
        width_power=0.55,
    ),
    "ridge": ModelSpec("Ridge regression", fit_ridge, LinearSettings, Ridge, "#555555", seconds=0.02, width_power=0.55),
}
