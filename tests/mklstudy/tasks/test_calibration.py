import numpy as np
import pytest
from scipy.special import softmax
from sklearn.metrics import recall_score

from mklstudy.tasks.classification import SoftmaxCalibrator


def sample_logits(n_classes, n_samples=4000):
    rng = np.random.default_rng(n_classes)
    logits = 1.5 * rng.normal(size=(n_samples, n_classes)) + np.linspace(0, 2, n_classes)
    return logits, (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)


@pytest.mark.parametrize("n_classes", [2, 5])
def test_calibrator_recovers_probabilities_and_ignores_noise(n_classes):
    logits, y = sample_logits(n_classes)
    noise = np.random.default_rng(9).normal(size=logits.shape)
    outputs = np.array([0.01 * logits - np.arange(n_classes) / 100, noise])
    calibrator = SoftmaxCalibrator.fit(outputs, y, "accuracy")
    assert np.abs(calibrator.predict(outputs).probabilities - softmax(logits, axis=1)).mean() < 0.015
    assert calibrator.weights[1] < 0.06


def test_calibrator_shift_depends_on_metric():
    logits, y = sample_logits(2)
    recall = {
        metric: recall_score(
            y, SoftmaxCalibrator.fit(logits[None], y, metric).predict(logits[None]).y_pred, pos_label=0
        )
        for metric in ("accuracy", "balanced_accuracy")
    }
    assert recall["balanced_accuracy"] > recall["accuracy"] + 0.1


def test_calibrator_is_regularized_on_separable_outputs():
    y = np.arange(20) % 2
    outputs = np.eye(2)[y][None]
    assert 0.85 < SoftmaxCalibrator.fit(outputs, y, "f1_macro").predict(outputs).probabilities.max() < 0.99
