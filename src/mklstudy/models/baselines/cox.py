"""Penalized Cox models from scikit-survival: ridge, and the elastic net with narrow views favoured.

Fitted coefficients are stored in a scikit-learn linear model, so a saved model predicts without scikit-survival.
"""

import warnings
from collections.abc import Iterator, Sequence

import numpy as np
from pydantic import PositiveFloat
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression

from mklstudy.fields import PositiveFraction, SortedUniqueList, StrictModel
from mklstudy.models.baselines.survival_support import find_narrow_views, require_scikit_survival
from mklstudy.models.definition import ModelSpec, supports_tasks
from mklstudy.models.row_space import RowSpace
from mklstudy.models.training import TrainingData, TunedModel, TuningSetup
from mklstudy.models.tuning import Params, SearchSpace, make_grid, tune_model
from mklstudy.tasks.survival_scoring import estimate_cumulative_hazard, split_target
from multikernel.survival import make_survival_target

# CoxPHSurvivalAnalysis takes O(n_samples · n_features²) per iteration in Python, so Coxnet solves the ridge too.
_RIDGE_L1_RATIO = 1e-6
_MIN_WIDE_PENALTY = 0.1  # With more features than samples, smaller penalties only interpolate, and converge slowly.
_TOL, _MAX_ITER = 1e-6, 3000


class CoxSettings(StrictModel):
    penalty: SortedUniqueList[PositiveFloat]


class CoxnetSettings(StrictModel):
    l1_ratio: SortedUniqueList[PositiveFraction]
    narrow_view_factor: SortedUniqueList[PositiveFraction]
    penalty: SortedUniqueList[PositiveFraction]


def _solve_path(
    X: np.ndarray, y: np.ndarray, alphas: np.ndarray, l1_ratio: float, factors: np.ndarray | None = None
) -> np.ndarray:
    """Return the coefficients, (n_features, n_alphas), for decreasing `alphas` times each feature's penalty `factors`.

    Where the path saturates or does not converge, the remaining alphas repeat the last solution.
    """
    from sksurv.linear_model import CoxnetSurvivalAnalysis

    target, coef = make_survival_target(*split_target(y)), np.zeros((X.shape[1], 1))
    scale = 1.0 if factors is None else factors.mean()  # scikit-survival normalizes the factors to a mean of one.
    for n_alphas in range(len(alphas) if alphas[0] > 0 else 0, 0, -1):
        model = CoxnetSurvivalAnalysis(
            alphas=scale * alphas[:n_alphas], l1_ratio=l1_ratio, penalty_factor=factors, tol=_TOL, max_iter=_MAX_ITER
        )
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "all coefficients are zero")
                warnings.simplefilter("error" if n_alphas > 1 else "always", ConvergenceWarning)
                coef = model.fit(X, target).coef_
            break
        except (ArithmeticError, ConvergenceWarning):
            continue
    return coef[:, np.minimum(np.arange(len(alphas)), coef.shape[1] - 1)]


def _make_linear_model(coef: np.ndarray) -> LinearRegression:
    model = LinearRegression()
    model.coef_, model.intercept_, model.n_features_in_ = np.array(coef, np.float64), 0.0, len(coef)
    return model


def compute_ridge_path(X: np.ndarray, y: np.ndarray, penalties: Sequence[float]) -> np.ndarray:
    """Minimize the mean negative log partial likelihood plus penalty · tr(cov X) ‖w‖² / 2, for decreasing `penalties`.

    Returns w, of shape (n_features, n_penalties). Coordinate descent converges fastest on principal components.
    """
    row_space = RowSpace(X) if X.shape[1] > len(X) and X.any() else None
    coordinates = (row_space.coordinates if row_space else X).astype(np.float64)
    components = np.linalg.eigh(coordinates.T @ coordinates)[1][:, ::-1]
    alphas = np.array(penalties) * coordinates.var(axis=0).sum()
    coef = components @ _solve_path(coordinates @ components, y, alphas, _RIDGE_L1_RATIO)
    return row_space.expand_weights(coef) if row_space else coef


def make_cox_space(penalty: Sequence[float]) -> SearchSpace:
    """Return the search space over the ridge penalties of `compute_ridge_path`."""
    require_scikit_survival()
    penalties = sorted(penalty, reverse=True)

    def fit_candidate(data: TrainingData, params: Params) -> LinearRegression:
        path = compute_ridge_path(data.X, data.y, [value for value in penalties if value >= params["penalty"]])
        return _make_linear_model(path[:, -1])

    def validate(data: TrainingData, X_val: np.ndarray) -> np.ndarray:
        return (X_val @ compute_ridge_path(data.X, data.y, penalties)).T[:, :, None]

    return SearchSpace(make_grid(penalty=penalties), fit_candidate, validate)


@supports_tasks("survival")
def fit_cox(setup: TuningSetup, *, penalty: list[float]) -> TunedModel:
    return tune_model(setup, make_cox_space(penalty))


def _compute_coxnet_path(data: TrainingData, params: Params, penalties: list[float]) -> np.ndarray:
    """Return the coefficients for `penalties`, which are relative to the least that excludes every wide view."""
    X, factors = data.X, np.ones(data.X.shape[1])
    for view in find_narrow_views(data.views):
        factors[data.get_view_features(view)] = params.get("narrow_view_factor", 1)
    event, time = split_target(data.y)
    gradient = np.abs(X.T @ (event - estimate_cumulative_hazard(data.y, time)).astype(X.dtype)) / len(X)
    max_alpha = (gradient[factors == 1].max() or gradient.max()) / params["l1_ratio"]
    fractions = np.maximum(penalties, _MIN_WIDE_PENALTY if X.shape[1] > len(X) else 0)
    distinct, indices = np.unique(-fractions, return_inverse=True)
    return _solve_path(X, data.y, -max_alpha * distinct, params["l1_ratio"], factors)[:, indices]


@supports_tasks("survival")
def fit_coxnet(
    setup: TuningSetup, *, l1_ratio: list[float], narrow_view_factor: list[float], penalty: list[float]
) -> TunedModel:
    """Tune an elastic net in which the penalty of the narrow views is multiplied by `narrow_view_factor`."""
    require_scikit_survival()
    setup, penalties = setup.disable_view_balancing(), penalty[::-1]
    factor_grid = {"narrow_view_factor": narrow_view_factor} if find_narrow_views(setup.data.views) else {}
    paths = make_grid(l1_ratio=l1_ratio, **factor_grid)

    def fit_candidate(data: TrainingData, params: Params) -> LinearRegression:
        path = _compute_coxnet_path(data, params, [value for value in penalties if value >= params["penalty"]])
        return _make_linear_model(path[:, -1])

    def validate(data: TrainingData, X_val: np.ndarray) -> Iterator[np.ndarray]:
        for params in paths:
            yield from (X_val @ _compute_coxnet_path(data, params, penalties)).T[:, :, None]

    candidates = [params | {"penalty": value} for params in paths for value in penalties]
    return tune_model(setup, SearchSpace(candidates, fit_candidate, validate))


MODELS = {
    "cox": ModelSpec("Ridge Cox", fit_cox, CoxSettings, None, "#555555", seconds=0.1, width_power=0.4),
    "coxnet": ModelSpec("Coxnet", fit_coxnet, CoxnetSettings, None, "#7F6FD9", seconds=0.15, width_power=0.55),
}
