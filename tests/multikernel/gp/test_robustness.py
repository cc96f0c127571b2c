"""Inputs on which one Gaussian process with default kernels fails, against a model that suits each."""

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.pipeline import make_pipeline

from multikernel import AutoMKLClassifier, AutoMKLRegressor
from multikernel.preparation import ViewScaler


def compute_test_score(model, X, y, n_train, **fit_params):
    return model.fit(X[:n_train], y[:n_train], **fit_params).score(X[n_train:], y[n_train:])


def test_one_label_per_subject_is_learned_with_groups():
    rng = np.random.default_rng(0)
    groups = np.arange(900) // 6
    y = (np.arange(150) % 3)[groups]
    X = rng.normal(size=(150, 40))[groups] + 0.5 * rng.normal(size=(900, 40)) + 0.5 * rng.normal(size=(3, 40))[y]
    expected = compute_test_score(LogisticRegression(C=0.01), X, y, 300)
    assert compute_test_score(AutoMKLClassifier(), X, y, 300, groups=groups[:300]) > expected - 0.05


@pytest.mark.parametrize("as_weight", [False, True])
def test_one_heavily_repeated_sample_changes_little(as_weight):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(700, 8))
    y = X[:, 0] + X[:, 1] * X[:, 2] + 0.3 * rng.normal(size=700)
    indices = np.arange(200) if as_weight else np.append(np.arange(200), np.zeros(1000, int))
    weights = np.append(1e4, np.ones(199)) if as_weight else None
    lower, upper = AutoMKLRegressor().fit(X[indices], y[indices], weights).predict_interval(X[200:]).T
    assert 0.84 < np.mean((lower < y[200:]) & (y[200:] < upper)) < 0.96
    score = AutoMKLClassifier().fit(X[indices], y[indices] > 0, weights).score(X[200:], y[200:] > 0)
    assert score == pytest.approx(compute_test_score(AutoMKLClassifier(), X, y > 0, 200), abs=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("n_features", [30, 99, 100, 150])
@pytest.mark.parametrize("shape", ["step", "u"])
def test_sparse_signal_is_found_at_any_width(shape, n_features):
    X = np.random.default_rng(0).normal(size=(700, n_features))
    y = (X[:, 0] > 0) & (X[:, 1] > -0.5) if shape == "step" else np.abs(X[:, 0]) > 0.7
    expected = compute_test_score(RandomForestClassifier(30, random_state=0), X, y, 300)
    assert compute_test_score(AutoMKLClassifier(), X, y, 300) > expected - 0.06


@pytest.mark.parametrize("doses", ["continuous", "tablets", "several drugs"])
def test_sparse_amounts_keep_their_size(doses):
    rng = np.random.default_rng(0)
    is_taken = rng.random((700, 60)) < 0.1 if doses == "several drugs" else np.eye(25)[rng.integers(25, size=700)]
    X = is_taken * (rng.integers(1, 4, is_taken.shape) if doses == "tablets" else rng.uniform(1, 100, is_taken.shape))
    assert compute_test_score(AutoMKLRegressor(), X, X.sum(axis=1), 300) > 0.97
    assert compute_test_score(make_pipeline(ViewScaler(), RidgeCV()), X, X.sum(axis=1), 300) > 0.97


def test_dense_feature_in_sparse_view_is_independent_of_its_origin():
    rng = np.random.default_rng(0)
    age, flags = rng.integers(80, size=400), rng.random((400, 200)) < 0.05
    with_zero, shifted = (ViewScaler().fit_transform(np.column_stack([age + shift, flags])) for shift in (0, 1))
    np.testing.assert_allclose(with_zero, shifted, atol=1e-9)
    assert (
        compute_test_score(AutoMKLRegressor(), np.column_stack([age, flags]), age + rng.normal(0, 3, 400), 200) > 0.95
    )
