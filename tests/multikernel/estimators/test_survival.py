"""AutoMKLSurvival against statsmodels' Cox model, and the concordance index against its definition."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import optimize, stats
from sklearn.model_selection import cross_val_score
from statsmodels.duration.hazard_regression import PHReg

from multikernel import AutoMKLSurvival
from multikernel._gp import block_solver, sampling
from multikernel._gp.cox import CoxLikelihood
from multikernel.kernels import Linear
from multikernel.survival import compute_concordance, make_survival_target

VIEWS = {"signal": slice(3), "noise": slice(3, 8)}


def make_cohort(n_samples, seed=0, effect=1.0):
    """Return X, y and the true log hazard ratios. The baseline hazard is one."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_samples, 8))
    risks = effect * (X[:, 0] - 0.5 * X[:, 1])
    times, censoring_times = rng.exponential(np.exp(-risks)), rng.exponential(2.0, n_samples)
    return X, make_survival_target(times <= censoring_times, np.minimum(times, censoring_times)), risks


@pytest.mark.parametrize("has_ties", [False, True])
def test_linear_kernel_matches_ridge_cox(has_ties):
    X, y, _ = make_cohort(120)
    y["time"] = np.ceil(4 * y["time"]) if has_ties else y["time"]
    model = AutoMKLSurvival({}, kernels=[Linear()]).fit(X, y)
    prior_variance = model.kernel_weights_["view 0"]["Linear 0"] / X.var(axis=0).sum()
    cox = PHReg(y["time"], X, y["event"], ties="breslow")
    coef = optimize.root(lambda coef: cox.score(coef) - coef / prior_variance, np.zeros(8)).x
    risks = model.predict(X)
    np.testing.assert_allclose(risks - risks.mean(), (X - X.mean(axis=0)) @ coef, atol=0.02)


def test_partial_likelihood_matches_statsmodels_with_ties():
    X, y, _ = make_cohort(50)
    times, coef = np.ceil(3 * y["time"]), np.linspace(-1, 1, 8)
    loss, gradient = CoxLikelihood.from_outcomes(times, y["event"], np.ones(50)).compute_loss(
        (X @ coef)[None], np.ones(50)
    )
    cox = PHReg(times, X, y["event"], ties="breslow")
    assert loss == pytest.approx(-cox.loglike(coef))
    np.testing.assert_allclose(gradient[0] @ X, -cox.score(coef))


@pytest.mark.parametrize("seed", range(10))
def test_concordance_matches_pairwise_definition_with_ties(seed):
    rng = np.random.default_rng(seed)
    events, times, risks = rng.random(40) < 0.6, rng.integers(8, size=40), rng.integers(6, size=40)
    is_comparable = events[:, None] & ((times[:, None] < times) | ((times[:, None] == times) & ~events))
    expected = ((risks[:, None] > risks) + 0.5 * (risks[:, None] == risks))[is_comparable].mean()
    assert compute_concordance(events, times, risks) == pytest.approx(expected)


def test_survival_curves_are_calibrated():
    X, y, risks = make_cohort(2500)
    model, times = AutoMKLSurvival(VIEWS).fit(X[:500], y[:500]), np.array([0.0, 0.2, 0.7, 1.5])
    predicted, expected = model.predict_survival_function(X[500:], times), np.exp(-np.outer(np.exp(risks[500:]), times))
    for quintile in np.array_split(np.argsort(predicted[:, 2]), 5):
        np.testing.assert_allclose(predicted[quintile].mean(axis=0), expected[quintile].mean(axis=0), atol=0.06)
    assert (np.diff(model.predict_survival_function(X[:5]), axis=1) <= 0).all()
    assert model.view_contributions_["signal"] > 0.1
    assert model.view_contributions_["noise"] == 0
    assert model.feature_importances_.argmax() == 0


def test_predictions_are_independent_of_time_unit_and_target_container():
    X, y, _ = make_cohort(80)
    X[::5, 3:] = np.nan
    model = AutoMKLSurvival(VIEWS).fit(X, y)
    in_days = {"time": 365.25 * y["time"], "event": y["event"].astype(int)}
    renamed = np.fromiter(zip(y["event"], in_days["time"], strict=True), [("Status", bool), ("Days", float)])
    for target in (pd.DataFrame(in_days), pl.DataFrame(in_days), renamed):
        other = pickle.loads(pickle.dumps(AutoMKLSurvival(VIEWS).fit(X, target)))
        np.testing.assert_allclose(
            other.predict_survival_function(X, [365.25]), model.predict_survival_function(X, [1])
        )


@pytest.mark.slow
def test_held_out_concordance_is_chance_on_noise():
    cohorts = [make_cohort(80, seed, effect=0.0)[:2] for seed in range(15)]
    scores = [
        compute_concordance(y["event"], y["time"], AutoMKLSurvival(VIEWS).fit(X, y).held_out_) for X, y in cohorts
    ]
    assert np.mean(scores) == pytest.approx(0.5, abs=3 * stats.sem(scores))


@pytest.mark.parametrize("case", ["cross-validation", "groups", "weights", "refit", "blocks"])
def test_concordance_is_near_that_of_true_risks(case, monkeypatch):
    X, y, risks = make_cohort(700)
    expected, model, indices = compute_concordance(y["event"], y["time"], risks), AutoMKLSurvival(VIEWS), np.arange(300)
    if case == "cross-validation":
        assert cross_val_score(model, X[:400], y[:400], cv=2).mean() > expected - 0.04
        return
    if case in ("refit", "blocks"):
        monkeypatch.setattr(sampling, "_MAX_LEARNING_SAMPLES", 200)
        monkeypatch.setattr(sampling, "MAX_DIRECT_SAMPLES", 250 if case == "blocks" else 300)
        monkeypatch.setattr(sampling, "_N_VALIDATION_SAMPLES", 100)
        monkeypatch.setattr(block_solver, "_N_LANDMARKS", 100)
    indices = indices // 2 if case == "groups" else indices
    X_train = X[indices] + 0.1 * np.random.default_rng(0).normal(size=(300, 8))
    model.fit(X_train, y[indices], indices % 3 if case == "weights" else None, indices if case == "groups" else None)
    assert model.score(X[300:], y[300:]) > expected - 0.04


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (np.ones(6), "make_survival_target"),
        (pd.DataFrame({"event": [1, 0, 1, 0, 1, 2], "time": 1.0}), "got 2. Competing risks"),
        (pd.DataFrame({"event": [1, 0, 1, 0, 1, None], "time": 1.0}), "got nan"),
        (pd.DataFrame({"event": 1, "time": [1, 2, -3, 4, 5, 6]}), "got -3 in row 2"),
        (pd.DataFrame({"event": 1, "time": pd.to_timedelta(range(6), "D")}), "time must be numeric"),
        (pd.DataFrame({"event": [1, 0, 0, 0, 0, 0], "time": 1.0}), "1 event"),
        (pd.DataFrame({"event": 1, "time": [1.0, 2.0]}), "inconsistent numbers"),
    ],
)
def test_fit_error_names_invalid_target(y, message):
    with pytest.raises(ValueError, match=message):
        AutoMKLSurvival().fit(np.arange(6.0)[:, None], y)
