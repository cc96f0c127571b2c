"""The survival task's scores and calibrator."""

import numpy as np
import pytest

from mklstudy.errors import InputError
from mklstudy.evaluation.splits import check_class_groups, make_folds
from mklstudy.tasks import get_task
from mklstudy.tasks.survival import Survival
from mklstudy.tasks.survival_scoring import compute_integrated_brier, estimate_kaplan_meier, split_target


def simulate_outcomes(n_samples, has_ties=False):
    """Return the target and the true log hazard."""
    rng = np.random.default_rng(0)
    risk = rng.normal(size=n_samples)
    event_time, censoring_time = rng.exponential(10 * np.exp(-risk)), rng.uniform(0, 30, n_samples)
    time = np.minimum(event_time, censoring_time)
    return np.column_stack([event_time <= censoring_time, np.ceil(time) if has_ties else time]), risk


def predict_calibrated(task, y, *outputs):
    outputs = np.array(outputs)[:, :, None]
    return task.fit_calibrator(outputs, y, "c_index", is_calibrated=False).predict(outputs)


@pytest.mark.parametrize("has_ties", [False, True])
def test_scores_match_scikit_survival(has_ties):
    metrics, nonparametric = (pytest.importorskip(f"sksurv.{name}") for name in ("metrics", "nonparametric"))
    y, risk = simulate_outcomes(150, has_ties)
    task = Survival.from_target(y)
    y_pred, survival, _ = predict_calibrated(task, y, risk.round() if has_ties else risk)
    target = task.to_estimator_target(y)
    expected = {
        "c_index": metrics.concordance_index_censored(*split_target(y), y_pred)[0],
        "integrated_brier": metrics.integrated_brier_score(target, target, survival[:, :-1], task.times),
    }
    assert task.compute_metrics(y, y_pred, survival) == pytest.approx(expected, rel=1e-12)
    times, expected_curve = nonparametric.kaplan_meier_estimator(*split_target(y))
    np.testing.assert_allclose(estimate_kaplan_meier(y, times), expected_curve)


def test_scores_depend_on_neither_time_unit_nor_horizon():
    y, risk = simulate_outcomes(150, has_ties=True)
    scores = []
    for scale, horizon in [(1, None), (30.4375, None), (1e-9 / 3, None), (1, 2.5)]:
        task = Survival.from_target(y * [1, scale], horizon)
        scores.append(task.compute_metrics(y * [1, scale], *predict_calibrated(task, y * [1, scale], risk)[:2]))
    assert scores == [pytest.approx(scores[0], rel=1e-12)] * 4


def test_calibrator_recovers_true_survival_from_rescaled_outputs():
    y, risk = simulate_outcomes(3000)
    task, noise = Survival.from_target(y), np.random.default_rng(1).normal(size=len(y))
    survival = predict_calibrated(task, y, 0.01 * risk + 5, 100 * noise).probabilities
    expected = np.exp(-np.outer(np.exp(risk), task.prediction_times) / 10)
    assert np.abs(survival - expected).mean() < 0.015


def test_scores_are_undefined_without_events_or_follow_up():
    task, y = Survival(horizon=5, times=(4.0, 6.0)), np.array([[0.0, 1], [0, 2]])
    assert task.compute_metrics(y, np.arange(2), np.ones((2, 3))) == {"c_index": None, "integrated_brier": None}
    assert compute_integrated_brier(y, np.full((2, 2), 0.5), np.array([0.5, 6])) == 0.25


def test_default_horizon_precedes_end_of_study():
    y = np.array([[1.0, time] for time in range(100, 1100, 37)] + [[0, 1825]] * 100)
    task = Survival.from_target(y)
    assert task.horizon == 840  # The upper quartile of the event times is 849.25.
    assert get_task([], task.params) == task


def test_folds_are_stratified_by_event():
    y = np.column_stack([np.arange(100) < 10, np.arange(100)])
    task = Survival.from_target(y)
    folds = make_folds(task.get_strata(y), np.arange(100), 5, np.random.default_rng(0))
    assert [y[test, 0].sum() for _, test in folds] == [2] * 5
    with pytest.raises(InputError, match=r"too few events to split.* 2 independent"):
        check_class_groups(task, y, np.arange(100) // 5, 5)
