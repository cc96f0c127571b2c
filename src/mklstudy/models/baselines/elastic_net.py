"""The elastic net, fitted along a regularization path that starts where all coefficients are zero."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.linear_model import ElasticNet, LogisticRegression

from mklstudy.fields import PositiveFraction, SortedUniqueList, StrictModel
from mklstudy.models.definition import ModelSpec
from mklstudy.models.predictor import BaseLearner
from mklstudy.models.training import TrainingData, TunedModel, TuningSetup
from mklstudy.models.tuning import Params, SearchSpace, make_grid, tune_model

_TOL = 0.02  # The tolerated KKT violation, relative to the ℓ1 penalty.
_MAX_FISTA_ITER, _MAX_ACTIVE_SET_ITER = 500, 20


class ElasticNetSettings(StrictModel):
    l1_ratio: SortedUniqueList[PositiveFraction]
    penalty: SortedUniqueList[PositiveFraction]


def compute_path(
    X: np.ndarray, Y: np.ndarray, l1_ratio: float, penalties: list[float]
) -> Iterator[tuple[np.ndarray, np.ndarray, float]]:
    """Minimize mean loss + alpha (l1_ratio ‖W‖₁ + (1 − l1_ratio) ‖W‖² / 2) for a decreasing sequence of alpha.

    scikit-learn's only solver for the logistic losses, SAGA, takes minutes on wide data. This one runs FISTA on an
    active set of features, and adds the features that violate the KKT conditions.

    Args:
        X: Shape (n_samples, n_features).
        Y: Shape (n_samples, n_targets). One float column selects the squared loss, one boolean column the logistic
            loss, and several boolean columns the multinomial loss.
        penalties: Decreasing values of alpha, relative to the smallest alpha for which W is zero.

    Yields:
        W of shape (n_features, n_targets), the intercept of shape (n_targets,), and alpha.
    """
    y_mean, W = Y.mean(axis=0), np.zeros((X.shape[1], Y.shape[1]))
    b = y_mean if Y.dtype != bool else np.log(y_mean / (1 - y_mean)) if Y.shape[1] == 1 else np.log(y_mean)
    l1_max = max(float(np.abs(_compute_gradient(X, y_mean - Y)).max()), 1e-12)
    for penalty in penalties:
        l1, l2 = penalty * l1_max, penalty * l1_max * (1 - l1_ratio) / l1_ratio
        for iteration in range(_MAX_ACTIVE_SET_ITER):
            active = np.count_nonzero(W, axis=1) > 0
            residuals = _compute_residuals(X[:, active] @ W[active] + b, Y)
            inactive_gradient = np.abs(_compute_gradient(X, residuals)).max(axis=1) * ~active
            if iteration and inactive_gradient.max() <= (1 + _TOL) * l1:
                break
            violators = np.argsort(-inactive_gradient)[: max(100, active.sum())]
            active[violators[inactive_gradient[violators] > 0.9 * l1]] = True
            W[active], b = _run_fista(X[:, active], Y, W[active], b, l1, l2)
        yield W.copy(), b, l1 / l1_ratio


def _compute_gradient(X: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    return X.T @ residuals.astype(X.dtype) / len(X)


def _compute_residuals(linear_predictor: np.ndarray, Y: np.ndarray) -> np.ndarray:
    """Return the inverse link of `linear_predictor` minus `Y`, both of shape (n_samples, n_targets)."""
    if Y.dtype != bool:
        return linear_predictor - Y
    return ((1 + np.tanh(linear_predictor / 2)) / 2 if Y.shape[1] == 1 else softmax(linear_predictor, axis=1)) - Y


def _run_fista(
    X: np.ndarray, Y: np.ndarray, W: np.ndarray, b: np.ndarray, l1: float, l2: float
) -> tuple[np.ndarray, np.ndarray]:
    """Run FISTA with adaptive restarts from `W` and `b`. The last two gradients estimate the Lipschitz constant."""
    Z = np.column_stack([X, np.ones(len(X), X.dtype)])
    coef = point = np.vstack([W, b]).astype(Z.dtype)  # `point` is the extrapolated iterate.
    gradient, lipschitz, n_since_restart = _compute_gradient(Z, _compute_residuals(Z @ point, Y)), 1.0, 0
    for _ in range(_MAX_FISTA_ITER):
        next_coef = point - gradient / lipschitz
        next_coef[:-1] -= next_coef[:-1].clip(-l1 / lipschitz, l1 / lipschitz)
        next_coef[:-1] /= 1 + l2 / lipschitz
        n_since_restart = 0 if np.vdot(point - next_coef, next_coef - coef) > 0 else n_since_restart + 1
        next_point = next_coef + n_since_restart / (n_since_restart + 3) * (next_coef - coef)
        next_gradient = _compute_gradient(Z, _compute_residuals(Z @ next_point, Y))
        step_norm = max(float(np.linalg.norm(next_point - point)), 1e-30)
        curvature = float(np.linalg.norm(next_gradient - gradient)) / step_norm
        if curvature > 1.2 * lipschitz:
            lipschitz, n_since_restart = min(2 * lipschitz, 1.5 * curvature), 0
            continue
        if lipschitz * np.abs(next_coef - point).max() <= _TOL * l1:
            return next_coef[:-1], next_coef[-1]
        coef, point, gradient, lipschitz = next_coef, next_point, next_gradient, max(0.9 * lipschitz, curvature)
    return coef[:-1], coef[-1]


def _fit_classifiers(data: TrainingData, l1_ratio: float, penalties: list[float]) -> Iterator[Any]:
    classes = np.arange(data.task.n_classes)
    Y = data.y[:, None] == (classes[1:] if len(classes) == 2 else classes)
    for W, b, alpha in compute_path(data.X.astype(np.float32, copy=False), Y, l1_ratio, penalties):
        model = LogisticRegression(C=1 / (len(Y) * alpha), l1_ratio=l1_ratio, solver="saga")
        model.classes_, model.coef_, model.intercept_, model.n_features_in_ = classes, W.T, b, len(W)
        yield model


def _fit_regressors(data: TrainingData, l1_ratio: float, penalties: list[float]) -> Iterator[Any]:
    for W, b, alpha in compute_path(data.X, data.y[:, None], l1_ratio, penalties):
        model = ElasticNet(alpha, l1_ratio=l1_ratio)
        model.coef_, model.intercept_, model.n_features_in_ = W[:, 0], b[0], len(W)
        yield model


def fit(setup: TuningSetup, *, l1_ratio: list[float], penalty: list[float]) -> TunedModel:
    penalties = penalty[::-1]
    fit_path = setup.data.task.select(classification=_fit_classifiers, regression=_fit_regressors)

    def fit_candidate(data: TrainingData, params: Params) -> Any:
        *_, model = fit_path(data, params["l1_ratio"], [value for value in penalties if value >= params["penalty"]])
        return model

    def validate(data: TrainingData, X_val: np.ndarray) -> Iterator[np.ndarray]:
        models = (model for ratio in l1_ratio for model in fit_path(data, ratio, penalties))
        return (BaseLearner(model).compute_outputs(X_val) for model in models)

    return tune_model(setup, SearchSpace(make_grid(l1_ratio=l1_ratio, penalty=penalties), fit_candidate, validate))


MODELS = {
    "elastic_net": ModelSpec("Elastic net", fit, ElasticNetSettings, None, "#7F6FD9", seconds=0.15, width_power=0.55)
}
