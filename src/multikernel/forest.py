"""Random forests, the baselines of the study.

The algorithm is that of scikit-learn's and scikit-survival's forests: bootstrap samples, a random subset of the
features at each node, the exact best split, and thresholds at midpoints. Only the random numbers differ. The
features are ranked once for all trees, which makes a fit several times faster.
"""

import math
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_consistent_length, check_random_state, check_scalar
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted, validate_data

from multikernel._forest.criteria import GINI, LOG_RANK, SQUARED_ERROR, Target
from multikernel._forest.sorting import rank_features
from multikernel._forest.trees import TreeOptions, Trees, add_leaf_values, build_trees
from multikernel._serialization.state import SerializableMixin
from multikernel.survival import check_survival_target

__all__ = ["ForestClassifier", "ForestRegressor", "SurvivalForest"]

_BATCH_SAMPLES = 2**15  # The trees of a batch share their arrays, and have about this many samples in all.
_FLOAT_TYPES = (np.float64, np.float32)


def _make_numeric_target(y: np.ndarray) -> Target:
    return Target(SQUARED_ERROR, np.zeros(len(y), np.uint32), y.astype(np.float64), np.ones(1))


class _Forest(SerializableMixin, BaseEstimator):
    """The parameters have scikit-learn's meaning. The trees do not depend on `n_jobs`, the number of threads."""

    _min_samples_split = 2

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_features: float | str = "sqrt",
        min_samples_leaf: int = 1,
        bootstrap: bool = True,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_features = max_features
        self.min_samples_leaf = min_samples_leaf
        self.bootstrap = bootstrap
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _resolve_max_features(self, n_features: int) -> int:
        if isinstance(self.max_features, str):
            counts = {"sqrt": math.isqrt(n_features), "log2": int(math.log2(n_features))}
            if self.max_features not in counts:
                raise ValueError(f"max_features must be a number, 'sqrt' or 'log2', got {self.max_features!r}.")
            return max(1, counts[self.max_features])
        if isinstance(self.max_features, Integral):
            return int(check_scalar(self.max_features, "max_features", Integral, min_val=1))
        check_scalar(self.max_features, "max_features", float, min_val=0, max_val=1, include_boundaries="right")
        return max(1, int(self.max_features * n_features))

    def _fit_trees(self, X: np.ndarray, target: Target, n_outputs: int = 1) -> Self:
        n_trees = check_scalar(self.n_estimators, "n_estimators", Integral, min_val=1)
        leaf_size = int(check_scalar(self.min_samples_leaf, "min_samples_leaf", Integral, min_val=1))
        if max(-X.min(), X.max()) > np.finfo(np.float32).max:
            raise ValueError("X contains a value too large for float32, in which the trees compare features.")
        max_features = self._resolve_max_features(X.shape[1])
        options = TreeOptions(max_features, leaf_size, self._min_samples_split, bool(self.bootstrap))
        seeds = check_random_state(self.random_state).randint(2**64, size=n_trees, dtype=np.uint64)
        ranked, size = rank_features(X), max(1, _BATCH_SAMPLES // len(X))
        batches = Parallel(self.n_jobs, backend="threading")(
            delayed(build_trees)(ranked, target, options, seeds[start : start + size])
            for start in range(0, n_trees, size)
        )
        self.tree_batches_ = [tuple(trees) for trees in batches]  # A pickle then refers to no private class.
        self.n_outputs_ = n_outputs
        return self

    def average_trees(self, X: Any, n_trees: int | None = None) -> np.ndarray:
        """Return the mean leaf values, of shape (n_samples, 1).

        With `n_trees`, only the first trees are used, which are those of a forest with `n_estimators=n_trees`.
        """
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, dtype=np.float32, order="C")
        totals, n_used = np.zeros((len(X), self.n_outputs_)), 0
        for roots, *arrays in self.tree_batches_:
            used_roots = roots if n_trees is None else roots[: n_trees - n_used]
            add_leaf_values(Trees(used_roots, *arrays), X, totals)
            n_used += len(used_roots)
        return totals / n_used


class ForestClassifier(ClassifierMixin, _Forest):
    """A random forest with the Gini criterion."""

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the trees to `X`, of shape (n_samples, n_features), and the class labels `y`."""
        X, y = validate_data(self, X, y, dtype=_FLOAT_TYPES)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if (n_classes := len(self.classes_)) == 2:  # The squared error of 0 and 1 selects the same splits, faster.
            return self._fit_trees(X, _make_numeric_target(labels))
        target = Target(GINI, labels.astype(np.uint32), np.zeros(len(y)), np.ones(n_classes))
        return self._fit_trees(X, target, n_classes)

    def average_trees(self, X: Any, n_trees: int | None = None) -> np.ndarray:
        """Return the mean class frequencies of the first `n_trees` trees, or of all."""
        means = super().average_trees(X, n_trees)
        return np.hstack([1 - means, means]) if len(self.classes_) == 2 else means

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the leaves' mean class frequencies, of shape (n_samples, n_classes)."""
        return self.average_trees(X)

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable class of each sample."""
        indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[indices]


class ForestRegressor(RegressorMixin, _Forest):
    """A random forest with the squared-error criterion."""

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the trees to `X`, of shape (n_samples, n_features), and the numeric target `y`."""
        X, y = validate_data(self, X, y, dtype=_FLOAT_TYPES, y_numeric=True)
        return self._fit_trees(X, _make_numeric_target(y))

    def predict(self, X: Any) -> np.ndarray:
        """Return the mean of the trees' predictions."""
        return self.average_trees(X)[:, 0]


class SurvivalForest(_Forest):
    """A random survival forest with the log-rank criterion. Its cost is linear in the number of distinct times."""

    _min_samples_split = 6  # scikit-survival's default.

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the trees to `X` and the structured array `y` of `multikernel.survival.make_survival_target`."""
        X = validate_data(self, X, dtype=_FLOAT_TYPES)
        event, time = check_survival_target(y)
        check_consistent_length(X, time)
        labels = np.unique(time, return_inverse=True)[1]
        is_event_time = (np.bincount(labels, event) > 0).astype(np.float64)
        return self._fit_trees(X, Target(LOG_RANK, labels.astype(np.uint32), event.astype(np.float64), is_event_time))

    def predict(self, X: Any) -> np.ndarray:
        """Return the risk: the leaves' mean cumulative hazard, summed over the event times of the training set."""
        return self.average_trees(X)[:, 0]
