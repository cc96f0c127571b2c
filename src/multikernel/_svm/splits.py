"""Cross-validation folds and holdout splits that respect classes and groups."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, check_cv

Split = tuple[np.ndarray, np.ndarray]  # The training indices and the test indices.


def make_folds(cv: Any, y: np.ndarray, groups: np.ndarray | None, classes: np.ndarray | None) -> list[Split]:
    """Return the splits of `cv`, after checking that they keep groups intact and train on every class.

    Args:
        cv: A number of folds (None means 5), a splitter, or an iterable of splits.
        y: (n_samples,), indices into `classes`, or regression targets if `classes` is None.
    """
    cv = 5 if cv is None else cv
    if isinstance(cv, Integral) and classes is not None and (counts := np.bincount(y)).min() < int(cv):
        raise ValueError(
            f"Class {classes.tolist()[counts.argmin()]!r} has {counts.min()} row(s), fewer than the "
            f"{cv} folds that select C. Lower cv, or pass a single value of C."
        )
    if isinstance(cv, Integral) and groups is not None:
        cv = GroupKFold(cv) if classes is None else StratifiedGroupKFold(cv)
    splitter = check_cv(cv, y, classifier=classes is not None)
    indices = np.arange(len(y))
    splits = [(indices[train], indices[test]) for train, test in splitter.split(indices[:, None], y, groups)]
    for train, test in splits:
        if groups is not None and np.isin(groups[test], groups[train]).any():
            raise ValueError(f"{splitter!r} splits a group across folds. Pass an integer or a group-aware splitter.")
        if classes is not None and len(missing_labels := np.setdiff1d(y, y[train])):
            label = classes.tolist()[missing_labels[0]]
            raise ValueError(f"Class {label!r} has too few rows or groups: it is missing from a training fold.")
    return splits


def draw_holdout(strata: np.ndarray, groups: np.ndarray | None, test_size: float, rng: np.random.Generator) -> Split:
    """Hold out the fraction `test_size` of each stratum's samples, or of its groups, but never all of them.

    `strata`, (n_samples,), contains 0 and 1.
    """
    if groups is None:
        group_indices, group_strata = np.arange(len(strata)), strata
    else:
        group_indices = np.unique(groups, return_inverse=True)[1]
        # A group with both classes is assigned to the minority class, so that this class remains in the training set.
        minority = int(strata.mean() < 0.5)
        group_strata = np.bincount(group_indices, strata == minority) > 0
    is_test = np.zeros(len(group_strata), dtype=bool)
    for stratum in (0, 1):
        candidates = np.flatnonzero(group_strata == stratum)
        if len(candidates) > 1:
            is_test[rng.permutation(candidates)[: max(1, round(test_size * len(candidates)))]] = True
    return np.flatnonzero(~is_test[group_indices]), np.flatnonzero(is_test[group_indices])
