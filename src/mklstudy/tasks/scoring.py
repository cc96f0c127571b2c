"""Metrics computed from stored predictions, so that adding one needs no refit.

`y_true` and `y_pred` have shape (n_samples,). `y_score` has shape (n_samples, n_classes), or (n_samples,) for class 1
of a binary target. These functions skip scikit-learn's input validation, since tuning calls them in its inner loop.
"""

import numpy as np

PROBABILITY_METRICS = ("auroc", "log_loss")
_MIN_PROBABILITY = 1e-15


def compute_confusion_matrix(y_true: np.ndarray, y_pred: np.ndarray, n_classes: int) -> np.ndarray:
    """Count the samples of each true class (row) and predicted class (column)."""
    return np.bincount(y_true * n_classes + y_pred, minlength=n_classes**2).reshape(n_classes, n_classes)


def compute_classification_metrics(confusion_matrix: np.ndarray, *, macro: bool) -> dict[str, float]:
    """Return the metrics of a confusion matrix.

    F1, precision and recall are macro averages if `macro` or with more than two classes, and else those of class 1.
    """
    true_positives = confusion_matrix.diagonal()
    n_true, n_predicted = confusion_matrix.sum(axis=1), confusion_matrix.sum(axis=0)
    averaged = n_true + n_predicted > 0 if macro or len(confusion_matrix) > 2 else [1]
    recall = true_positives / np.maximum(n_true, 1)
    return {
        "accuracy": float(true_positives.sum() / confusion_matrix.sum()),
        "balanced_accuracy": float(recall[n_true > 0].mean()),
        "f1": float((2 * true_positives / np.maximum(n_true + n_predicted, 1))[averaged].mean()),
        "precision": float((true_positives / np.maximum(n_predicted, 1))[averaged].mean()),
        "recall": float(recall[averaged].mean()),
    }


def compute_probability_metrics(y_true: np.ndarray, y_score: np.ndarray) -> dict[str, float]:
    """Return the log loss and the Brier score of the probabilities `y_score`.

    As in scikit-learn, the Brier score sums over the classes, and is halved if there are two.
    """
    y_prob = np.column_stack([1 - y_score, y_score]) if y_score.ndim == 1 else y_score
    true_class_prob = y_prob[np.arange(len(y_true)), y_true]
    squared_errors = np.square(y_prob).sum(axis=1) - 2 * true_class_prob + 1
    return {
        "log_loss": float(-np.log(np.maximum(true_class_prob, _MIN_PROBABILITY)).mean()),
        "brier": float(squared_errors.mean() / (2 if y_prob.shape[1] == 2 else 1)),
    }


def compute_regression_metrics(y_true: np.ndarray, y_pred: np.ndarray) -> dict[str, float]:
    """Return R², RMSE and MAE. R² is zero if `y_true` is constant."""
    mse, variance = np.square(y_true - y_pred).mean(), y_true.var()
    return {
        "r2": float(1 - mse / variance) if variance > 0 else 0.0,
        "rmse": float(np.sqrt(mse)),
        "mae": float(np.abs(y_true - y_pred).mean()),
    }


def get_label_metric(metric: str) -> str:
    """Return `metric` if predicted labels suffice to compute it, and otherwise macro F1."""
    return "f1_macro" if metric in PROBABILITY_METRICS else metric


def compute_score(metric: str, y_true: np.ndarray, y_pred: np.ndarray, y_prob: np.ndarray | None = None) -> float:
    """Return a classification metric, signed so that greater is better. "f1" is the F1 of class 1.

    `PROBABILITY_METRICS` need `y_prob`, of shape (n_samples, n_classes).
    """
    if metric in PROBABILITY_METRICS:
        assert y_prob is not None
        if metric == "log_loss":
            return -compute_probability_metrics(y_true, y_prob)["log_loss"]
        auroc = compute_auroc(y_true, y_prob[:, 1] if y_prob.shape[1] == 2 else y_prob)
        return 0.5 if auroc is None else auroc
    confusion_matrix = compute_confusion_matrix(y_true, y_pred, max(y_true.max(), y_pred.max(), 1) + 1)
    return compute_classification_metrics(confusion_matrix, macro=metric != "f1")[metric.removesuffix("_macro")]


def _split_one_vs_rest(y_true: np.ndarray, y_score: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the mask of positives and the scores for each class that has both positives and negatives."""
    columns = {1: y_score} if y_score.ndim == 1 else dict(enumerate(y_score.T))
    return [(y_true == k, scores) for k, scores in columns.items() if 0 < np.sum(y_true == k) < len(y_true)]


def compute_auroc(y_true: np.ndarray, y_score: np.ndarray) -> float | None:
    """Return the area under the ROC curve, averaged one-vs-rest. Ties count half. None if `y_true` is constant."""
    areas = []
    for is_positive, scores in _split_one_vs_rest(y_true, y_score):
        positives, negatives = np.sort(scores[is_positive]), np.sort(scores[~is_positive])
        rank_sums = negatives.searchsorted(positives, "left") + negatives.searchsorted(positives, "right")
        areas.append(rank_sums.mean() / (2 * len(negatives)))
    return float(np.mean(areas)) if areas else None


def compute_roc_curves(y_true: np.ndarray, y_score: np.ndarray, fpr_grid: np.ndarray) -> list[np.ndarray]:
    """Return each one-vs-rest true positive rate, interpolated at the false positive rates `fpr_grid`."""
    curves = []
    for is_positive, scores in _split_one_vs_rest(y_true, y_score):
        ranks = np.unique(-scores, return_inverse=True)[1]
        tpr, fpr = (
            np.append(0, np.bincount(ranks, mask).cumsum() / mask.sum()) for mask in (is_positive, ~is_positive)
        )
        curves.append(np.interp(fpr_grid, fpr, tpr))
    return curves
