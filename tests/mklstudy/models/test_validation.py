"""The inner score is not optimistically biased by the selection of settings, views or boosting rounds."""

from dataclasses import replace

import numpy as np
import pytest

from mklstudy.evaluation.splits import make_folds
from mklstudy.models.baselines import gradient_boosting
from mklstudy.models.training import TrainingData, TuningSetup
from mklstudy.models.validation import Validation
from mklstudy.tasks import get_task


def make_noise_setup(seed, n_folds=3, n_samples=60):
    rng, y = np.random.default_rng(seed), np.arange(n_samples) % 2
    data = TrainingData(rng.normal(size=(n_samples, 20)), y, get_task(["a", "b"]))
    return TuningSetup(data, make_folds(y, np.arange(n_samples), n_folds, rng), metric="auroc", calibrate=True)


def compute_univariate_outputs(data, X_val):
    """Return the outputs of one linear model for each feature."""
    return [np.outer(x_val, [0, x @ (data.y - data.y.mean())]) for x, x_val in zip(data.X.T, X_val.T, strict=True)]


@pytest.mark.slow
@pytest.mark.parametrize("n_folds", [2, 3, 5])
@pytest.mark.parametrize("groups", [[range(20)], [[index] for index in range(20)]], ids=["best", "stacked"])
def test_inner_score_on_noise_is_at_chance_level(groups, n_folds):
    scores = []
    for setup in (make_noise_setup(seed, n_folds) for seed in range(30)):
        validation = Validation.compute(setup, compute_univariate_outputs, setup.folds)
        scores.append(validation.compute_inner_score(groups, compute_univariate_outputs))
    assert abs(np.mean(scores) - 0.5) < 3 * np.std(scores) / np.sqrt(len(scores))


def test_inner_score_without_nested_splits_has_little_bias():
    scores = []
    for setup in (make_noise_setup(seed, n_samples=460) for seed in range(30)):
        validation = Validation.compute(setup, compute_univariate_outputs, setup.folds)
        scores.append(validation.compute_inner_score([range(20)], compute_nested_outputs=None))
    assert abs(np.mean(scores) - 0.5) < 0.02


def test_inner_score_selects_informative_candidate():
    setup = make_noise_setup(0)
    setup.data.values[:, 7] += 4 * setup.data.y
    validation = Validation.compute(setup, compute_univariate_outputs, setup.folds)
    assert validation.compute_inner_score([range(20)], compute_univariate_outputs) > 0.97


def test_boosting_outputs_are_independent_of_validation_targets():
    setup = make_noise_setup(0)
    setup.data.values[:, 0] += setup.data.y
    train, validation = setup.folds[0]
    flipped = setup.data.y.copy()
    flipped[validation] = 1 - flipped[validation]
    scores = [
        gradient_boosting.fit(
            replace(setup, data=replace(setup.data, y=y), folds=[(train, validation)], calibrate=False),
            learning_rate=[0.1, 0.1],
            max_leaf_nodes=[4],
            rounds=100,
        ).search_result.best_score
        for y in (setup.data.y, flipped)
    ]
    assert sum(scores) == pytest.approx(1)  # The AUROCs of the same outputs against opposite targets.
