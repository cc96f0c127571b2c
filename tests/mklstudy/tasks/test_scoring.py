import numpy as np
import pytest
from scipy.special import softmax
from sklearn import metrics

from mklstudy.tasks import scoring


@pytest.mark.parametrize(("n_classes", "macro"), [(2, False), (2, True), (4, True)])
def test_classification_metrics_match_sklearn(n_classes, macro):
    rng = np.random.default_rng(n_classes)
    y_true, scores = rng.integers(n_classes, size=80), rng.integers(6, size=(80, n_classes))
    y_pred, average = scores.argmax(axis=1), "macro" if macro else "binary"
    confusion_matrix = scoring.compute_confusion_matrix(y_true, y_pred, n_classes)
    assert scoring.compute_classification_metrics(confusion_matrix, macro=macro) == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(y_true, y_pred),
            "balanced_accuracy": metrics.balanced_accuracy_score(y_true, y_pred),
            "f1": metrics.f1_score(y_true, y_pred, average=average),
            "precision": metrics.precision_score(y_true, y_pred, average=average),
            "recall": metrics.recall_score(y_true, y_pred, average=average),
        }
    )
    y_score = scores[:, 1] if n_classes == 2 else scores
    expected = metrics.roc_auc_score(y_true if n_classes == 2 else np.eye(n_classes)[y_true], y_score)
    assert scoring.compute_auroc(y_true, y_score) == pytest.approx(expected)
    fpr = np.linspace(0, 1, 2001)
    tpr = np.mean(scoring.compute_roc_curves(y_true, y_score, fpr), axis=0)
    assert np.trapezoid(tpr, fpr) == pytest.approx(expected, abs=1e-3)


def test_auroc_is_undefined_for_one_class():
    assert scoring.compute_auroc(np.ones(4, int), np.arange(4.0)) is None


@pytest.mark.parametrize("n_classes", [2, 4])
def test_probability_metrics_match_sklearn(n_classes):
    rng = np.random.default_rng(n_classes)
    logits = 1.5 * rng.normal(size=(200, n_classes))
    y_true, y_prob = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1), softmax(logits, axis=1)
    y_score = y_prob[:, 1] if n_classes == 2 else y_prob
    expected = {"log_loss": metrics.log_loss(y_true, y_prob), "brier": metrics.brier_score_loss(y_true, y_score)}
    assert scoring.compute_probability_metrics(y_true, y_score) == pytest.approx(expected)


def test_regression_metrics_match_sklearn():
    y_true, y_pred = np.random.default_rng(0).normal(size=(2, 200))
    assert scoring.compute_regression_metrics(y_true, y_pred) == pytest.approx(
        {
            "r2": metrics.r2_score(y_true, y_pred),
            "rmse": metrics.root_mean_squared_error(y_true, y_pred),
            "mae": metrics.mean_absolute_error(y_true, y_pred),
        }
    )
