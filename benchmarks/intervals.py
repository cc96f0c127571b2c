"""Measure how often the report's 95% intervals cover the population score of the model fitted on all samples.

python benchmarks/intervals.py [N_DATASETS]
"""

import sys
from collections import Counter

import numpy as np
from scipy.special import expit

from mklstudy.analysis.intervals import Jackknife
from mklstudy.evaluation.splits import make_folds
from mklstudy.tasks import get_task
from mklstudy.tasks.findings.predictions import make_predictions
from mklstudy.tasks.survival import Survival
from mklstudy.tasks.survival_scoring import estimate_cumulative_hazard

N_FEATURES, N_POPULATION_SAMPLES = 20, 5000
# Whether the target is binary, the signal strength, the number of groups, the group size, and the CV repeats.
CASES = [
    (True, 0.0, 120, 1, 3),
    (True, 1.0, 120, 1, 3),
    (True, 2.5, 120, 1, 3),
    (True, 1.0, 600, 1, 1),
    (True, 1.0, 40, 5, 1),
    (False, 0.0, 120, 1, 3),
    (False, 1.5, 120, 1, 3),
    (False, 1.5, 40, 5, 1),
]
# The log hazard ratio of one feature, the number of groups, the group size, and the CV repeats.
SURVIVAL_CASES = [(0.0, 120, 1, 3), (0.8, 120, 1, 3), (0.8, 600, 1, 1), (0.8, 40, 5, 1)]


def simulate_dataset(rng, is_binary, strength, n_groups, group_size):
    """Return X, y and the group of each sample."""
    groups = np.repeat(np.arange(n_groups), group_size)
    centers = rng.normal(size=(n_groups, N_FEATURES))
    y = strength * centers[:, 0] + rng.normal(size=n_groups)
    X = centers[groups] + 0.3 * rng.normal(size=(len(groups), N_FEATURES))
    return X, (y > 0).astype(int)[groups] if is_binary else y[groups], groups


def predict_ridge(X_train, y_train, X_test):
    X_centered = X_train - X_train.mean(axis=0)
    coef = np.linalg.solve(X_centered.T @ X_centered + 30 * np.eye(N_FEATURES), X_centered.T @ y_train)
    return (X_test - X_train.mean(axis=0)) @ coef + y_train.mean()


def wrap_predictions(is_binary, y_true, outputs):
    """Return ridge regression's `outputs` as the predictions that the report scores."""
    indices = np.arange(len(y_true))
    if not is_binary:
        return make_predictions(get_task([]), indices, y_true, outputs)
    y_pred, y_prob = (outputs > 0.5).astype(int), expit(5 * (outputs - 0.5))
    return make_predictions(get_task(["no", "yes"]), indices, y_true, y_pred, y_prob)


def check_coverage(rng, is_binary, strength, n_groups, group_size, n_repeats):
    """Return, for each score, 1 if its interval on one simulated data set covers the population score, and else 0."""
    X, y, groups = simulate_dataset(rng, is_binary, strength, n_groups, group_size)
    repeats = []
    for _ in range(n_repeats):
        outputs = np.empty(len(y))
        for train, test in make_folds(y if is_binary else np.zeros(len(y), int), groups, 5, rng):
            outputs[test] = predict_ridge(X[train], y[train], X[test])
        repeats.append(wrap_predictions(is_binary, y, outputs))
    X_new, y_new, _ = simulate_dataset(rng, is_binary, strength, N_POPULATION_SAMPLES, 1)
    expected = wrap_predictions(is_binary, y_new, predict_ridge(X, y, X_new)).compute_scores()
    intervals = Jackknife(groups).estimate_scores(repeats)
    keys = ("auroc", "f1", ("sensitivity", 1), "brier") if is_binary else ("r2", "rmse", "mae")
    return {key: int(intervals[key].low <= expected[key] <= intervals[key].high) for key in keys}


def simulate_survival(rng, strength, n_groups, group_size):
    """Return X, y and the groups. The times are exponential, and about half are censored."""
    groups = np.repeat(np.arange(n_groups), group_size)
    centers = rng.normal(size=(n_groups, N_FEATURES))
    times, censoring_times = rng.exponential(np.exp(-strength * centers[:, 0])), rng.exponential(size=n_groups)
    y = np.column_stack([times <= censoring_times, np.minimum(times, censoring_times)])
    return centers[groups] + 0.3 * rng.normal(size=(len(groups), N_FEATURES)), y[groups], groups


def predict_survival(task, X_train, y_train, X_test):
    """Return risks and survival curves. Ridge regression on martingale residuals approximates a Cox model."""
    residuals = (y_train[:, 0] - estimate_cumulative_hazard(y_train, y_train[:, 1])) / y_train[:, 0].mean()
    train_risk, risk = (predict_ridge(X_train, residuals, X) for X in (X_train, X_test))
    hazard = estimate_cumulative_hazard(y_train, np.array(task.prediction_times), train_risk)
    return risk, np.exp(-np.outer(np.exp(risk), hazard))


def check_survival_coverage(rng, strength, n_groups, group_size, n_repeats):
    """As `check_coverage`, for a time to an event."""
    X, y, groups = simulate_survival(rng, strength, n_groups, group_size)
    task, repeats = Survival.from_target(y), []
    for _ in range(n_repeats):
        risk, survival = np.empty(len(y)), np.empty((len(y), len(task.prediction_times)))
        for train, test in make_folds(task.get_strata(y), groups, 5, rng):
            risk[test], survival[test] = predict_survival(task, X[train], y[train], X[test])
        repeats.append(make_predictions(task, np.arange(len(y)), y, risk, survival))
    X_new, y_new, indices = simulate_survival(rng, strength, N_POPULATION_SAMPLES, 1)
    expected = make_predictions(task, indices, y_new, *predict_survival(task, X, y, X_new)).compute_scores()
    intervals = Jackknife(groups).estimate_scores(repeats)
    keys = ("c_index", "integrated_brier")
    return {key: int(intervals[key].low <= expected[key] <= intervals[key].high) for key in keys}


if __name__ == "__main__":
    n_datasets = int(sys.argv[1]) if sys.argv[1:] else 200
    checks = [(check_coverage, case) for case in CASES] + [(check_survival_coverage, case) for case in SURVIVAL_CASES]
    for check, case in checks:
        rng, counts = np.random.default_rng(0), Counter()
        for _ in range(n_datasets):
            counts.update(check(rng, *case))
        print(case, ", ".join(f"{key} {count / n_datasets:.1%}" for key, count in counts.items()))
