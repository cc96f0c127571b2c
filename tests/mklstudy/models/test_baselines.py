"""The baselines' fast paths agree with scikit-learn."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge

from mklstudy.models.baselines import elastic_net, gradient_boosting
from mklstudy.models.baselines.linear import make_linear_space
from mklstudy.models.baselines.logistic_newton import compute_logistic_path
from mklstudy.models.baselines.random_forest import make_forest_space
from mklstudy.models.predictor import BaseLearner
from mklstudy.models.training import TrainingData, TuningSetup
from mklstudy.tasks import get_task


def make_task(n_classes):
    return get_task([str(index) for index in range(n_classes)])


def make_data(n_classes, n_features, n_samples=80):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_samples + 30, n_features)) + rng.normal(size=(n_samples + 30, 1))
    signal = X[:, : max(n_classes, 1)] + 0.5 * rng.normal(size=(n_samples + 30, max(n_classes, 1)))
    y = signal.argmax(axis=1) if n_classes else signal[:, 0]
    return TrainingData(X[:n_samples], y[:n_samples], make_task(n_classes)), X[n_samples:]


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_elastic_net_matches_sklearn(n_classes):
    data, X_test = make_data(n_classes, 150)
    model = elastic_net.fit(TuningSetup(data), l1_ratio=[0.5], penalty=[0.15]).estimator
    reference = clone(model).set_params(tol=1e-5, max_iter=5000, random_state=0).fit(data.X, data.y)
    np.testing.assert_allclose(model.coef_, reference.coef_, atol=0.02)
    assert 0 < np.count_nonzero(model.coef_) < 0.4 * model.coef_.size
    np.testing.assert_allclose(
        BaseLearner(model).compute_outputs(X_test), BaseLearner(reference).compute_outputs(X_test), atol=0.1
    )


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_linear_model_in_row_space_matches_sklearn(n_classes):
    data, X_test = make_data(n_classes, 400)
    reference = (LogisticRegression(C=0.1, tol=1e-8, max_iter=1000) if n_classes else Ridge(10)).fit(data.X, data.y)
    _, outputs = make_linear_space([0.01, 0.1]).compute_outputs(data, X_test)
    np.testing.assert_allclose(outputs, BaseLearner(reference).compute_outputs(X_test), atol=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_forest_validation_matches_fitted_forest(n_classes):
    data, X_test = make_data(n_classes, 9)
    space = make_forest_space([3, 8], ["sqrt", 0.9])
    expected = [space.fit_learner(data, params).compute_outputs(X_test) for params in space.candidates]
    np.testing.assert_allclose(space.compute_outputs(data, X_test), expected, atol=1e-9)
    forest = space.fit_learner(data, space.candidates[-1]).estimator
    np.testing.assert_array_equal(BaseLearner(clone(forest).fit(data.X, data.y)).compute_outputs(X_test), expected[-1])


@pytest.mark.parametrize("seed", range(12))
def test_logistic_path_matches_sklearn(seed):
    """The seeds cover separable, imbalanced, collinear and uncentred data."""
    rng, Cs = np.random.default_rng(seed), [0.001, 1, 100]
    X = rng.normal(size=(60, [1, 5, 90][seed % 3])) * 10.0 ** rng.integers(-1, 2)
    y = (np.argsort(np.argsort(X[:, 0] + seed % 2 * rng.normal(size=60))) < rng.integers(2, 30)).astype(int)
    X = np.column_stack([X, X[:, 0], np.ones(60)]) + rng.integers(10)
    warm_started = list(compute_logistic_path(X, y, Cs))
    for C, solution in zip(Cs, warm_started, strict=True):
        expected = LogisticRegression(C=C, solver="newton-cg", tol=1e-10, max_iter=1000).fit(X, y).predict_proba(X)
        for coef, intercept in (solution, *compute_logistic_path(X, y, [C])):
            np.testing.assert_allclose(expit(X @ coef + intercept), expected[:, 1], atol=2e-3)


def test_boosting_learns_many_small_classes():
    rng, y = np.random.default_rng(0), np.arange(400) % 40
    X = 2 * rng.normal(size=(40, 12))[y] + 0.5 * rng.normal(size=(400, 12))
    setup = TuningSetup(TrainingData(X[:320], y[:320], make_task(40)))
    tuned = gradient_boosting.fit(setup, learning_rate=[0.1], max_leaf_nodes=[15], rounds=30)
    assert np.mean(tuned.predictor.predict(X[320:]).y_pred == y[320:]) > 0.8


@pytest.mark.parametrize(("n_classes", "forest_class"), [(0, RandomForestRegressor), (3, RandomForestClassifier)])
def test_forest_passes_user_parameters_to_sklearn(n_classes, forest_class):
    data, X_test = make_data(n_classes, 9)
    space = make_forest_space([3], ["sqrt"]).extend_grid({"max_depth": [2]})
    expected = forest_class(3, max_features="sqrt", max_depth=2, random_state=0).fit(data.X, data.y)
    np.testing.assert_array_equal(space.compute_outputs(data, X_test)[0], BaseLearner(expected).compute_outputs(X_test))
