"""Predicting and scoring from precomputed decision values, with any scikit-learn scorer."""

from functools import lru_cache
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer

# Computed from confusion matrices, since the input validation of scikit-learn's scorers takes longer than a solve.
_CONFUSION_METRICS = ("accuracy", "balanced_accuracy", "f1", "f1_macro")


def compute_ovr_decision(ovo_decision: np.ndarray, class_mask: np.ndarray) -> np.ndarray:
    """Convert one-vs-one decision values to the output of `decision_function`.

    Args:
        ovo_decision: (n_samples, n_pairs), for the pairs of the classes in `class_mask`.
        class_mask: (n_classes,). A class outside it gets the value −1, so it is never predicted.

    Returns:
        For two classes, the decision values, (n_samples,). Otherwise the votes, (n_samples, n_classes), with ties
        broken by the summed decision values as in scikit-learn's SVC.
    """
    if len(class_mask) == 2:
        return ovo_decision[:, 0]
    vote_matrix, base_votes = _get_vote_matrix(tuple(class_mask.tolist()))
    votes = (ovo_decision > 0).astype(np.float64) @ vote_matrix + base_votes
    confidence = ovo_decision @ vote_matrix
    return np.where(class_mask, votes + confidence / (3 * (np.abs(confidence) + 1)), -1.0)


@lru_cache(4)
def _get_vote_matrix(class_mask: tuple[bool, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return each class's sign in each pair, (n_pairs, n_classes), and the votes if all decisions are negative."""
    negative, positive = np.eye(len(class_mask))[np.array(class_mask)][np.array(np.triu_indices(sum(class_mask), 1))]
    return positive - negative, negative.sum(axis=0)


def predict_class_indices(decision: np.ndarray) -> np.ndarray:
    """Return the predicted class indices for `decision`, (n_samples,) or (n_samples, n_classes)."""
    return (decision > 0).astype(np.intp) if decision.ndim == 1 else decision.argmax(axis=1)


class _PassthroughRegressor(RegressorMixin, BaseEstimator):
    """A regressor for scikit-learn's scorers whose X is the predictions."""

    def predict(self, decision: np.ndarray) -> np.ndarray:
        return decision


class _PassthroughClassifier(ClassifierMixin, BaseEstimator):
    """A classifier for scikit-learn's scorers whose X is the decision values."""

    def __init__(self, classes_: np.ndarray) -> None:
        self.classes_ = classes_

    def decision_function(self, decision: np.ndarray) -> np.ndarray:
        return decision

    def predict(self, decision: np.ndarray) -> np.ndarray:
        return self.classes_[predict_class_indices(decision)]


class DecisionScorer:
    """Scores precomputed decision values.

    Args:
        scoring: A scikit-learn scorer or its name.
        classes: The class labels, or None for regression.
    """

    def __init__(self, scoring: Any, classes: np.ndarray | None) -> None:
        self.scoring, self.classes = scoring, classes
        self.scorer: Any = None if classes is not None and scoring in _CONFUSION_METRICS else get_scorer(scoring)
        if classes is None or scoring != "f1":
            return
        if len(labels := classes.tolist()) > 2:
            raise ValueError(f"scoring='f1' requires two classes, but y has {len(labels)}. Use scoring='f1_macro'.")
        if 1 not in labels:
            raise ValueError(
                f"scoring='f1' uses pos_label=1, as in scikit-learn, but the classes are {labels}. "
                f"Specify the positive class: scoring=make_scorer(f1_score, pos_label={labels[1]!r})."
            )

    def __call__(self, y_true: np.ndarray, decisions: np.ndarray, sample_weight: Any = None) -> np.ndarray:
        """Return the score of each model, (n_models,).

        Args:
            y_true: (n_samples,), indices into `classes`, or regression targets.
            decisions: (n_models, n_samples) or (n_models, n_samples, n_classes).
            sample_weight: (n_samples,), or None for equal weights.
        """
        if self.classes is None or self.scorer is not None:
            return np.array([self._call_scorer(y_true, decision, sample_weight) for decision in decisions])
        n_models, n_classes = len(decisions), len(self.classes)
        y_pred = decisions > 0 if decisions.ndim == 2 else decisions.argmax(axis=-1)
        cells = n_classes**2 * np.arange(n_models)[:, None] + n_classes * y_true + y_pred
        cell_weights = None if sample_weight is None else np.tile(sample_weight, n_models)
        confusions = np.bincount(cells.ravel(), cell_weights, n_models * n_classes**2)
        return _score_confusions(confusions.reshape(n_models, n_classes, n_classes), self.scoring, self.classes)

    def _call_scorer(self, y_true: np.ndarray, decision: np.ndarray, sample_weight: Any) -> float:
        kwargs = {} if sample_weight is None else {"sample_weight": sample_weight}
        try:
            if self.classes is None:
                return float(self.scorer(_PassthroughRegressor(), decision, y_true, **kwargs))
            return float(self.scorer(_PassthroughClassifier(self.classes), decision, self.classes[y_true], **kwargs))
        except AttributeError as error:
            if "predict_proba" not in str(error):
                raise
            raise ValueError(
                f"scoring={self.scoring!r} needs probabilities, which a support vector machine does not provide. "
                "Select C by another score, such as 'roc_auc' or 'accuracy', and wrap the classifier in "
                "CalibratedClassifierCV; or use AutoMKLClassifier, which has predict_proba."
            ) from error


def _score_confusions(confusions: np.ndarray, metric: str, classes: np.ndarray) -> np.ndarray:
    """Compute one of `_CONFUSION_METRICS` from `confusions`, indexed by [model, true class, predicted class]."""
    true_positives = confusions.diagonal(axis1=1, axis2=2)
    if metric == "accuracy":
        return true_positives.sum(axis=1) / confusions.sum(axis=(1, 2))
    numerators, denominators = true_positives, confusions.sum(axis=2)
    if metric != "balanced_accuracy":
        numerators, denominators = 2 * true_positives, confusions.sum(axis=1) + denominators
    class_scores = numerators / np.where(denominators > 0, denominators, 1)
    if metric == "f1":
        return class_scores[:, classes.tolist().index(1)]
    return class_scores.sum(axis=1) / (denominators > 0).sum(axis=1)
