"""The code paths for many samples, on few samples with the limits lowered."""

import numpy as np
import pytest
from sklearn.datasets import make_friedman1
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from multikernel import AutoMKLClassifier, AutoMKLRegressor
from multikernel._gp import block_descent, block_solver, kernel_matrix, refitting, sampling

VIEWS = [[0, 1, 2], [3], [4, 5, 6]]


@pytest.fixture(autouse=True)
def _lower_learning_limit(monkeypatch):
    monkeypatch.setattr(sampling, "_MAX_LEARNING_SAMPLES", 200)
    monkeypatch.setattr(kernel_matrix, "_TILE_SIZE", 150)


@pytest.fixture
def data():
    X, y = make_friedman1(900, 7, noise=1.0, random_state=0)
    X[::7, 4:] = np.nan
    return X[:600], y[:600], X[600:], y[600:]


def lower_direct_limit(monkeypatch):
    monkeypatch.setattr(sampling, "MAX_DIRECT_SAMPLES", 300)
    monkeypatch.setattr(sampling, "_N_VALIDATION_SAMPLES", 150)
    monkeypatch.setattr(block_descent, "_MAX_BLOCK_SIZE", 200)
    monkeypatch.setattr(block_solver, "_N_LANDMARKS", 200)


@pytest.mark.slow
@pytest.mark.parametrize("groups", [None, np.arange(600) // 4])
def test_block_solver_is_as_accurate_as_direct_solver(data, groups, monkeypatch):
    X, y, X_test, y_test = data
    direct_score = AutoMKLRegressor(VIEWS).fit(X, y, groups=groups).score(X_test, y_test)
    lower_direct_limit(monkeypatch)
    model = AutoMKLRegressor(VIEWS).fit(X, y, groups=groups)
    assert model.score(X_test, y_test) > direct_score - 0.015
    has_output = ~np.isnan(model.held_out_)
    assert has_output.sum() == pytest.approx(150, abs=2)
    assert groups is None or not set(groups[has_output]) & set(groups[~has_output])
    assert np.std((model.held_out_ - y)[has_output]) == pytest.approx(np.std(model.predict(X_test) - y_test), rel=0.25)
    lower, upper = model.predict_interval(X_test).T
    assert 0.83 < np.mean((lower < y_test) & (y_test < upper)) < 0.97


def test_sparse_signal_is_found_on_both_sides_of_direct_limit(monkeypatch):
    lower_direct_limit(monkeypatch)
    X = np.random.default_rng(1).normal(size=(1300, 60))
    y = (X[:, 0] > 0) & (X[:, 1] > -0.5)
    direct, blocks = (AutoMKLClassifier().fit(X[:n], y[:n]).score(X[400:], y[400:]) for n in (300, 301))
    assert min(direct, blocks) > 0.93
    assert blocks == pytest.approx(direct, abs=0.03)


def test_small_budget_keeps_most_useful_base_model(monkeypatch):
    monkeypatch.setattr(refitting, "_BASE_BUDGET_NANOSECONDS", 1e6)
    X = np.random.default_rng(0).normal(size=(1000, 80))
    y = np.abs(X[:, 0]) > 0.7
    model = AutoMKLClassifier().fit(X[:600], y[:600])
    assert len(model._model.base_models) <= 2
    assert model.score(X[600:], y[600:]) > 0.93


@pytest.mark.slow
@pytest.mark.parametrize("in_blocks", [False, True])
def test_rare_class_is_learned_among_many_negatives(in_blocks, monkeypatch):
    if in_blocks:
        lower_direct_limit(monkeypatch)
    y = np.arange(2000) % 1000 < np.repeat([12, 200], 1000)
    X = np.random.default_rng(0).normal(size=(2000, 10)) + 2 * np.outer(y, np.arange(10) < 2)
    expected, actual = (
        roc_auc_score(y[1000:], model.fit(X[:1000], y[:1000]).predict_proba(X[1000:])[:, 1])
        for model in (LogisticRegression(), AutoMKLClassifier([slice(5), slice(5, 10)]))
    )
    assert actual > expected - 0.03


@pytest.mark.slow
@pytest.mark.parametrize("in_blocks", [False, True])
def test_predictions_are_independent_of_n_jobs(data, in_blocks, monkeypatch):
    X, y, X_test, y_test = data
    if in_blocks:
        lower_direct_limit(monkeypatch)
    serial, parallel = (AutoMKLClassifier(VIEWS, n_jobs=n_jobs).fit(X, y > 14) for n_jobs in (1, 2))
    np.testing.assert_array_equal(serial.predict_proba(X_test), parallel.predict_proba(X_test))
    assert serial.score(X_test, y_test > 14) > 0.85


def test_progress_is_shown_only_if_verbose(data, capsys):
    AutoMKLRegressor(VIEWS).fit(data[0][:50], data[1][:50])
    assert capsys.readouterr().err == ""
    AutoMKLRegressor(VIEWS, verbose=True).fit(data[0][:50], data[1][:50])
    assert "Learning weights: 100%" in capsys.readouterr().err
