"""The coverage of prediction intervals, conditional on the prediction and on what a sample lacks."""

import numpy as np
import pytest

from multikernel import AutoMKLRegressor


def compute_coverage(model, X, y):
    lower, upper = model.predict_interval(X).T
    return np.mean((lower <= y) & (y <= upper))


@pytest.mark.slow
@pytest.mark.parametrize("missing_fraction", [0, 0.05])
@pytest.mark.parametrize("missing_columns", [slice(1), slice(5), slice(5, 6)], ids=["value", "view", "minor value"])
def test_predict_interval_covers_with_missing_values(missing_columns, missing_fraction):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1300, 10))
    y = 3 * X[:, 0] + X[:, 5] + 0.3 * rng.normal(size=1300)
    X[(rng.random(1300) < missing_fraction) | (np.arange(1300) >= 300), missing_columns] = np.nan
    model = AutoMKLRegressor([slice(5), slice(5, 10)]).fit(X[:300], y[:300])
    assert 0.84 < compute_coverage(model, X[300:], y[300:]) < 0.96


@pytest.mark.slow
@pytest.mark.parametrize("target", ["log-normal", "counts", "heteroscedastic"])
def test_predict_interval_covers_across_range_of_predictions(target):
    rng = np.random.default_rng(0)
    X, noise = rng.normal(size=(2400, 5)), 0.3 * rng.normal(size=2400)
    y = {
        "log-normal": np.exp(X[:, 0] + X[:, 1] + noise),
        "counts": rng.poisson(np.exp(1.5 + X[:, 0])),
        "heteroscedastic": 3 * X[:, 0] + noise * np.exp(0.6 * X[:, 0]),
    }[target]
    model = AutoMKLRegressor().fit(X[:400], y[:400])
    y_pred = model.predict(X[400:])
    for quintile in np.array_split(400 + np.argsort(y_pred), 5):
        assert 0.8 < compute_coverage(model, X[quintile], y[quintile]) < 0.99
    assert y_pred.mean() == pytest.approx(y[400:].mean(), abs=0.1 * y.std())
    assert y.min() < 0 or min(y_pred.min(), model.predict_interval(X[400:]).min()) >= 0


def test_predict_interval_widens_outside_training_range():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 10, (200, 3))
    model = AutoMKLRegressor().fit(X, 2 * X[:, 0] + 0.2 * rng.normal(size=200))
    x = np.array([5, 15, 20, 30, -40])
    lower, upper = model.predict_interval(np.column_stack([x, np.full((5, 2), 5)])).T
    assert ((lower < 2 * x) & (2 * x < upper)).all()
    assert (np.diff(upper - lower) > 0).all()
    assert upper[0] - lower[0] < 1


def test_predict_interval_covers_new_subjects_after_training_on_near_duplicates():
    rng = np.random.default_rng(0)
    X = np.repeat(rng.normal(size=(60, 20)), 4, axis=0) + 0.05 * rng.normal(size=(240, 20))
    model = AutoMKLRegressor().fit(X, np.repeat(rng.normal(size=60), 4))
    assert model.view_contributions_["view 0"] < 0.1
    assert 0.8 < compute_coverage(model, rng.normal(size=(500, 20)), rng.normal(size=500)) < 0.97
