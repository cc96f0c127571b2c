"""The scores and confidence intervals of the findings. benchmarks/intervals.py has a longer simulation."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from mklstudy.analysis.intervals import Interval, Jackknife
from mklstudy.evaluation.splits import make_folds
from mklstudy.tasks import get_task
from mklstudy.tasks.findings.performance import make_performance
from mklstudy.tasks.findings.predictions import make_predictions


def make_binary_predictions(y_true, y_prob):
    return make_predictions(get_task(["no", "yes"]), np.arange(len(y_true)), y_true, (y_prob > 0.5).astype(int), y_prob)


def simulate_cohort(n_samples, seed):
    rng = np.random.default_rng(seed)
    y_prob = expit(2 * rng.normal(size=n_samples))
    return (rng.random(n_samples) < y_prob).astype(int), y_prob


def test_calibration_slope_matches_logistic_regression():
    y_true, y_prob = simulate_cohort(400, 0)
    overconfident = expit(2 * logit(y_prob)).clip(1e-5, 1 - 1e-5)
    expected = LogisticRegression(C=np.inf, tol=1e-10).fit(logit(overconfident)[:, None], y_true).coef_.item()
    scores = make_binary_predictions(y_true, overconfident).compute_scores()
    assert scores["calibration_slope"] == pytest.approx(expected, rel=1e-4)


def test_proportion_of_one_gets_wilson_interval():
    y_true = np.arange(40) % 2
    predictions = make_binary_predictions(y_true, 0.1 + 0.8 * y_true)
    scores = Jackknife(np.arange(40), cross_validated=False).estimate_scores([predictions])
    wilson = stats.binomtest(20, 20).proportion_ci(method="wilson")
    assert scores["sensitivity", 1] == pytest.approx((1, wilson.low, 1), abs=0.01)
    assert scores["auroc"].low < 0.95


def test_interval_is_not_narrowed_by_repeats_or_duplicates_within_groups():
    y_true, y_prob = simulate_cohort(50, 1)
    predictions, jackknife = make_binary_predictions(y_true, y_prob), Jackknife(np.arange(50))
    expected = jackknife.estimate_scores([predictions])
    assert jackknife.estimate_scores([predictions] * 3)["brier"] == pytest.approx(expected["brier"])
    duplicated = make_binary_predictions(y_true.repeat(6), y_prob.repeat(6))
    scores = Jackknife(np.repeat(np.arange(50), 6)).estimate_scores([duplicated])
    assert scores["brier"] == pytest.approx(expected["brier"])
    assert scores["auroc"] == pytest.approx(expected["auroc"], abs=0.02)


def test_external_cohort_names_the_class_whose_sensitivity_fell():
    y_true = np.arange(120) % 3
    y_pred = np.where((y_true == 2) & (np.arange(120) >= 42), 0, y_true)  # 14 of the 40 in class 2 are recognised.
    predictions = make_predictions(get_task(["CD", "Control", "UC"]), np.arange(120), y_true, y_pred)
    training_scores = {("sensitivity", label): Interval(0.8, 0.7, 0.88) for label in range(3)}
    jackknife = Jackknife(np.arange(120), cross_validated=False)
    performance = make_performance("diagnosis", [predictions], jackknife, {}, training_scores)
    (alarm,) = performance.list_warnings()
    assert "only 35% (" in alarm and "'UC' samples, against 80% (70% to 88%) in the training cohort" in alarm
    assert performance.describe_errors()[1].startswith("It recognised 35% (")


@pytest.mark.parametrize(("shift", "expected_text"), [(0, None), (-2, "too low by 2.00"), (2, "too high by 2.00")])
def test_regression_performance_reports_bias(shift, expected_text):
    y_true, errors = np.arange(40.0), np.resize([1, -1], 40)
    predictions = make_predictions(
        get_task([]),
        np.arange(40),
        y_true,
        y_true + errors + shift,
        bounds=(y_true + errors + shift)[:, None] + [-2, 2],
    )
    performance = make_performance("size", [predictions], Jackknife(np.arange(40), cross_validated=False), {})
    sentence = performance.describe_errors()[0]
    assert expected_text in sentence if expected_text else "too" not in sentence


@pytest.mark.slow
@pytest.mark.parametrize(("n_groups", "group_size"), [(60, 1), (24, 4)])
def test_cross_validation_interval_covers_population_score(n_groups, group_size, monkeypatch):
    monkeypatch.setattr("mklstudy.analysis.intervals.MAX_BLOCKS", 12)
    rng, groups, is_covered = np.random.default_rng(0), np.repeat(np.arange(n_groups), group_size), []
    shift, y = np.array([1.0, 0, 0, 0, 0]), groups % 2

    def fit_direction(X, y):
        return X[y == 1].mean(axis=0) - X[y == 0].mean(axis=0)

    for _ in range(150):
        X = 0.8 * rng.normal(size=(n_groups, 5))[groups] + 0.6 * rng.normal(size=(len(y), 5)) + np.outer(y - 0.5, shift)
        y_prob, direction = np.empty(len(y)), fit_direction(X, y)
        for train, test in make_folds(y, groups, 5, rng):
            y_prob[test] = expit(X[test] @ fit_direction(X[train], y[train]))
        population_auroc = stats.norm.cdf(direction @ shift / np.linalg.norm(direction) / np.sqrt(2))
        _, low, high = Jackknife(groups).estimate_main_score(make_binary_predictions(y, y_prob))
        is_covered.append(low <= population_auroc <= high)
    assert 0.9 <= np.mean(is_covered) < 0.995
