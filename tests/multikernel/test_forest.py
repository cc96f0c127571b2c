"""The forests agree with direct computations, and with scikit-learn and scikit-survival."""

import pickle

import numpy as np
import pytest
from scipy.stats import CensoredData, logrank
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.tree import DecisionTreeRegressor

from multikernel._forest.trees import Trees, _draw_samples
from multikernel.forest import ForestClassifier, ForestRegressor, SurvivalForest
from multikernel.survival import make_survival_target

SINGLE_TREE = {"n_estimators": 1, "max_features": 1.0, "bootstrap": False, "random_state": 0}


def make_data(n_samples):
    """Return continuous, sparse binary, tied, constant and mostly maximal features, and a noisy signal."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_samples, 6))
    X[:, 1], X[:, 2], X[:, 3], X[:, 4] = X[:, 1] > 1, X[:, 2].round(), -1, X[:, 4].clip(max=-0.5)
    return X, X[:, :5].sum(axis=1) + 1.5 + rng.normal(size=n_samples)


def make_survival(signal):
    event = np.random.default_rng(1).random(len(signal)) < 0.7
    return make_survival_target(event, 1 + np.digitize(signal, np.linspace(-3, 3, 15)))


def compute_gini_score(y, is_left):
    return sum((np.bincount(y[mask]) ** 2).sum() / mask.sum() for mask in (is_left, ~is_left))


def compute_log_rank_score(y, is_left):
    """Return the squared log-rank statistic, from the hypergeometric mean and variance at each event time."""
    difference = variance = 0.0
    for time in np.unique(y["time"][y["event"]]):
        at_risk, fails = y["time"] >= time, y["event"] & (y["time"] == time)
        n_at_risk, n_events, fraction = at_risk.sum(), fails.sum(), is_left[at_risk].mean()
        difference += fails[is_left].sum() - n_events * fraction
        variance += n_events * fraction * (1 - fraction) * (n_at_risk - n_events) / max(n_at_risk - 1, 1)
    return difference**2 / variance if variance else -np.inf


def assert_splits_are_optimal(forest, X, y, compute_score):
    trees, X, n_splits = Trees(*forest.tree_batches_[0]), X.astype(np.float32), 0
    pending = [(0, np.arange(len(y)))]
    for node, samples in pending:
        assert len(samples) >= forest.min_samples_leaf
        if trees.features[node] >= 0:
            masks = [column <= value for column in X[samples].T for value in np.unique(column)]
            masks = [mask for mask in masks if min(mask.sum(), (~mask).sum()) >= forest.min_samples_leaf]
            is_left = X[samples, trees.features[node]] <= trees.thresholds[node]
            expected = max(compute_score(y[samples], mask) for mask in masks)
            assert compute_score(y[samples], is_left) == pytest.approx(expected)
            pending += [(trees.children[node], samples[is_left]), (trees.children[node] + 1, samples[~is_left])]
            n_splits += 1
    assert n_splits > 5


@pytest.mark.parametrize(("n_samples", "leaf_size"), [(60, 1), (300, 3), (4000, 1)])
def test_regression_tree_matches_sklearn(n_samples, leaf_size):
    X, y = make_data(n_samples)
    forest = ForestRegressor(**SINGLE_TREE, min_samples_leaf=leaf_size).fit(X, y)
    expected = DecisionTreeRegressor(min_samples_leaf=leaf_size, random_state=0).fit(X, y)
    np.testing.assert_allclose(forest.predict(X), expected.predict(X))
    trees = Trees(*forest.tree_batches_[0])
    assert len(trees.features) == expected.tree_.node_count
    assert (trees.features[0], trees.thresholds[0]) == (expected.tree_.feature[0], expected.tree_.threshold[0])


@pytest.mark.parametrize(("n_classes", "leaf_size"), [(2, 1), (4, 1), (30, 3)])
def test_classification_tree_maximizes_gini_score(n_classes, leaf_size):
    X, signal = make_data(150)
    y = signal.argsort().argsort() * n_classes // len(signal)
    forest = ForestClassifier(**SINGLE_TREE, min_samples_leaf=leaf_size).fit(X, y)
    assert_splits_are_optimal(forest, X, y, compute_gini_score)


def test_survival_tree_maximizes_log_rank_statistic():
    X, signal = make_data(90)
    y, is_left = make_survival(signal), X[:, 0] < 0
    groups = (CensoredData.right_censored(y["time"][mask], ~y["event"][mask]) for mask in (is_left, ~is_left))
    assert compute_log_rank_score(y, is_left) == pytest.approx(logrank(*groups).statistic ** 2)
    assert_splits_are_optimal(SurvivalForest(**SINGLE_TREE, min_samples_leaf=3).fit(X, y), X, y, compute_log_rank_score)


def test_bootstrap_survival_tree_matches_weighted_scikit_survival():
    X, signal = make_data(300)
    y, expected = make_survival(signal), pytest.importorskip("sksurv.tree").SurvivalTree(min_samples_leaf=15)
    seeds, weights = np.random.RandomState(0).randint(2**64, size=1, dtype=np.uint64), np.zeros(300, np.int64)
    n_drawn = _draw_samples(True, seeds, weights, np.zeros(300, np.uint32))
    assert weights.sum() == 300 and n_drawn == pytest.approx(300 * (1 - 1 / np.e), rel=0.1)
    forest = SurvivalForest(1, max_features=1.0, min_samples_leaf=15, random_state=0).fit(X, y)
    np.testing.assert_allclose(forest.predict(X), expected.fit(X, y, weights.astype(float)).predict(X))


@pytest.mark.parametrize("n_classes", [0, 2, 4])
def test_forest_predictions_match_sklearn_within_seed_noise(n_classes):
    X, y = make_data(400)
    y = y.argsort().argsort() * n_classes // len(y) if n_classes else y
    classes = (ForestClassifier, RandomForestClassifier) if n_classes else (ForestRegressor, RandomForestRegressor)

    def predict(forest_class, seed):
        forest = forest_class(100, max_features="sqrt", random_state=seed).fit(X[:150], y[:150])
        return forest.predict_proba(X[150:]) if n_classes else forest.predict(X[150:])

    actual, expected = predict(classes[0], 0), predict(classes[1], 0)
    seed_noise = np.abs(actual - predict(classes[0], 1)).mean()
    assert np.abs(actual - expected).mean() == pytest.approx(seed_noise, rel=0.25)


def test_leaf_of_identical_samples_has_class_frequencies():
    X, y = np.repeat([[0.0], [-0.0], [1.0]], 2, axis=0), np.array(list("abbcaa"))
    forest = ForestClassifier(**SINGLE_TREE).fit(X, y)
    np.testing.assert_array_equal(forest.predict_proba([[0.5], [0.51]]), [[0.25, 0.5, 0.25], [1, 0, 0]])
    assert forest.predict([[0], [1]]).tolist() == ["b", "a"]


def test_split_search_continues_until_a_feature_varies():
    X, y = np.zeros((20, 400)), np.arange(20) % 2
    X[:, 123] = y
    forest = ForestClassifier(10, max_features=1, random_state=0).fit(X, y)
    np.testing.assert_array_equal(forest.predict_proba(X)[:, 1], y)


def test_trees_depend_on_neither_threads_nor_forest_size():
    X, y = make_data(1500)
    expected = ForestRegressor(30, random_state=0).fit(X, y).predict(X)
    forest = pickle.loads(pickle.dumps(ForestRegressor(70, n_jobs=2, random_state=0).fit(X, y)))
    assert len(forest.tree_batches_) > 2
    np.testing.assert_array_equal(forest.average_trees(X, 30)[:, 0], expected)


@pytest.mark.parametrize(
    ("params", "value", "message"),
    [
        ({}, np.nan, "NaN"),
        ({}, 1e300, "too large"),
        ({"n_estimators": 0}, 0, "n_estimators"),
        ({"min_samples_leaf": 0}, 0, "min_samples_leaf"),
        ({"max_features": "all"}, 0, "max_features"),
        ({"max_features": 1.5}, 0, "max_features"),
    ],
)
def test_fit_rejects_invalid_input(params, value, message):
    with pytest.raises(ValueError, match=message):
        ForestRegressor(**params).fit([[value], [1.0]], [0, 1])
