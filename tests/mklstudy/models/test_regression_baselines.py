"""In regression, each baseline selects and predicts like scikit-learn or LightGBM on the same folds."""

from itertools import product

import numpy as np
import pytest
from lightgbm import LGBMRegressor, early_stopping
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import StackingRegressor
from sklearn.linear_model import ElasticNet, LinearRegression, Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import Pipeline
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor

from mklstudy.config.schema import load_config
from mklstudy.datasets.dataset import Dataset
from mklstudy.models.registry import MODELS
from mklstudy.studies.comparison.protocol import NestedCV
from multikernel.forest import ForestRegressor
from multikernel.preparation import ViewScaler

VIEWS = {"a": [0, 1, 2], "b": [3, 4, 5]}
N_SAMPLES, TRAIN = 120, np.arange(90)


class OuterFold:
    """One outer fold of the protocol, with the samples and inner folds that the reference needs."""

    def __init__(self, model, settings, signal=lambda X: X[:, 0] - X[:, 3] + np.abs(X[:, 1])):
        rng = np.random.default_rng(0)
        values = rng.normal(size=(N_SAMPLES, 6))
        labels = 100 + 20 * (signal(values) + 0.4 * rng.normal(size=N_SAMPLES))
        dataset = Dataset(values, list("uvwxyz"), labels, [], views=VIEWS)

        def fit_and_capture(setup, **params):
            self.folds, self.y = setup.folds, setup.data.y
            return MODELS[model].fit(setup, **params)

        settings = load_config({"comparison": {model: settings}}).get_model_settings("comparison")[model]
        self.tuned = NestedCV(folds=5, seed=0).fit_model(
            dataset, np.arange(N_SAMPLES), TRAIN, fit_and_capture, settings
        )
        self.X, self.X_test = np.split(values, [len(TRAIN)])
        mean, scale = labels[TRAIN].mean(), labels[TRAIN].std()
        # The last digit of the target can break a tree's ties, so the reference uses the protocol's rounded target.
        np.testing.assert_allclose(self.y, (labels[TRAIN] - mean) / scale, atol=1e-5)
        self.y_pred = (self.tuned.predictor.predict(self.X_test).y_pred - mean) / scale

    def fit_grid_search(self, estimator, grid):
        return GridSearchCV(estimator, grid, cv=self.folds, error_score="raise").fit(self.X, self.y)

    def assert_agrees(self, search, tolerance):
        # Each fold is scored with one of the candidates, though not always with the best.
        fold_scores = np.array([search.cv_results_[f"split{index}_test_score"] for index in range(len(self.folds))])
        means = np.mean(list(product(*fold_scores)), axis=1)
        assert np.abs(means - self.tuned.search_result.best_score).min() <= tolerance
        np.testing.assert_allclose(self.y_pred, search.predict(self.X_test), atol=tolerance)


def make_full_pipeline(estimator):
    return Pipeline([("scaler", ViewScaler(VIEWS, balance=True)), ("model", estimator)])


def make_view_pipeline(view, estimator):
    return Pipeline([("scaler", ViewScaler([VIEWS[view]])), ("model", estimator)])


class DeferredRegressor(RegressorMixin, BaseEstimator):
    """An estimator that `make(X, y, value)` builds from the setup set."""

    def __init__(self, make, value=None):
        self.make, self.value = make, value

    def fit(self, X, y):
        self.model_ = self.make(X, y, self.value).fit(X, y)
        return self

    def predict(self, X):
        return self.model_.predict(X)


def test_tree_matches_grid_search():
    fold = OuterFold("tree", {"min_samples_leaf": [3, 10, 30]})
    search = fold.fit_grid_search(
        make_full_pipeline(DecisionTreeRegressor(random_state=0)), {"model__min_samples_leaf": [3, 10, 30]}
    )
    fold.assert_agrees(search, 1e-6)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_network_matches_grid_search():
    fold = OuterFold("neural_network", {"units": 10, "epochs": 30, "alpha": [0.01, 10]})
    network = MLPRegressor(hidden_layer_sizes=(10,), max_iter=30, learning_rate_init=0.005, random_state=0)
    fold.assert_agrees(fold.fit_grid_search(make_full_pipeline(network), {"model__alpha": [0.01, 10]}), 1e-3)


def test_elastic_net_matches_grid_search():
    def make(X, y, penalty):
        return ElasticNet(penalty * np.abs(X.T @ (y - y.mean())).max() / len(y) / 0.5, l1_ratio=0.5, tol=1e-8)

    fold = OuterFold("elastic_net", {"penalty": [0.01, 0.1, 0.7]})
    fold.assert_agrees(
        fold.fit_grid_search(make_full_pipeline(DeferredRegressor(make)), {"model__value": [0.7, 0.1, 0.01]}), 0.01
    )


def test_boosting_matches_lightgbm():
    def make_booster(rounds):
        sizes = {"num_leaves": 15, "min_child_samples": 2, "max_bin": 31, "subsample": 0.8, "subsample_freq": 1}
        return LGBMRegressor(n_estimators=rounds, random_state=0, n_jobs=1, verbose=-1, **sizes)

    fold, best_iterations = OuterFold("gradient_boosting", {}), []
    for train, validation in fold.folds:
        X = ViewScaler(VIEWS, balance=True).fit(fold.X[train]).transform(fold.X)
        stop = [early_stopping(15, verbose=False, min_delta=1e-4)]
        stopped = make_booster(500).fit(
            X[train], fold.y[train], eval_X=X[validation], eval_y=fold.y[validation], callbacks=stop
        )
        best_iterations.append(stopped.best_iteration_)
    reference = make_full_pipeline(make_booster(round(np.mean(best_iterations)))).fit(fold.X, fold.y)
    np.testing.assert_allclose(fold.y_pred, reference.predict(fold.X_test), atol=1e-6)


def make_forest():
    return ForestRegressor(5, max_features="sqrt", random_state=0)


def test_stacking_matches_stacking_regressor():
    fold, base_learners = OuterFold("stacking", {"C": [0.01, 1], "trees": 5}), []
    for view in VIEWS:
        ridge = fold.fit_grid_search(make_view_pipeline(view, Ridge()), {"model__alpha": [100, 1]}).best_estimator_
        base_learners += [(f"ridge {view}", ridge), (f"forest {view}", make_view_pipeline(view, make_forest()))]
    final_estimator = LinearRegression(positive=True, fit_intercept=False)
    reference = StackingRegressor(base_learners, final_estimator, cv=fold.folds).fit(fold.X, fold.y)
    np.testing.assert_allclose(fold.y_pred, reference.predict(fold.X_test), atol=1e-6)


@pytest.mark.parametrize(
    ("signal", "expected_model"), [(lambda X: X[:, 0], "linear"), (lambda X: X[:, 3] * X[:, 4], "svm")]
)
def test_best_view_matches_grid_search(signal, expected_model):
    def make_svr(X, y, C):
        gamma = 1 / X.var(axis=0).sum()
        return SVR(C=C / (1 - rbf_kernel(X, gamma=gamma).mean()), gamma=gamma)

    fold = OuterFold("best_view", {"C": [1], "trees": 5, "svm_C": [1], "widths": [1]}, signal)
    grid = {
        "scaler__views": [[columns] for columns in VIEWS.values()],
        "model": [Ridge(), DeferredRegressor(make_svr, 1), make_forest()],
    }
    fold.assert_agrees(fold.fit_grid_search(make_view_pipeline("a", Ridge()), grid), 0.01)
    assert fold.tuned.search_result.best_params["model"] == expected_model
