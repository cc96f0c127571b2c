"""Stratified group cross-validation.

`strata` and `cv_groups` are integer arrays of shape (n_samples,). No split separates the samples of one group.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from mklstudy.datasets.dataset import Dataset
from mklstudy.errors import InputError
from mklstudy.evaluation.duplicates import label_duplicates
from mklstudy.quality_checks.near_duplicates import label_near_duplicates
from mklstudy.tasks.base import Task

Split = tuple[np.ndarray, np.ndarray]  # Train indices and test indices.
MAX_ENCODED_CELLS = 250_000_000
_MIN_GROUPS = 3


def compute_cv_groups(dataset: Dataset, *, near_duplicates: bool = True) -> np.ndarray:
    """Label the connected components of samples that are duplicates, are near-duplicates or share a group."""
    labels = label_duplicates(dataset)
    if dataset.groups is not None:
        labels = _merge_partitions(labels, dataset.groups)
    return _merge_partitions(labels, label_near_duplicates(dataset)) if near_duplicates else labels


def _merge_partitions(labels: np.ndarray, other_labels: np.ndarray) -> np.ndarray:
    """Label the connected components of samples that share one of `labels` or one of `other_labels`."""
    nodes = np.unique(other_labels, return_inverse=True)[1] + labels.max() + 1
    edges = sparse.coo_array((np.ones(len(nodes)), (labels, nodes)), shape=(nodes.max() + 1,) * 2)
    return connected_components(edges, directed=False)[1][labels]


def resolve_n_splits(dataset: Dataset, cv_groups: np.ndarray, n_splits: int) -> int:
    """Return the number of outer folds: `n_splits`, or one per group if there are fewer groups."""
    n_groups = len(np.unique(cv_groups))
    if n_groups < _MIN_GROUPS:
        raise InputError(f"The table has {n_groups} group(s) of rows; nested cross-validation requires {_MIN_GROUPS}.")
    n_splits = min(n_splits, n_groups)
    check_class_groups(dataset.task, dataset.labels, cv_groups, n_splits)
    return n_splits


def count_class_groups(task: Task, y: np.ndarray, cv_groups: np.ndarray) -> np.ndarray:
    """Return the number of groups that contain each class of `task.get_class_indices(y)`."""
    pairs = np.unique(cv_groups.astype(np.int64) * task.n_outputs + task.get_class_indices(y))
    return np.bincount(pairs % task.n_outputs, minlength=task.n_outputs)


def check_class_groups(task: Task, y: np.ndarray, cv_groups: np.ndarray, n_splits: int) -> None:
    """Raise `InputError` if one of `task.classes` occurs in fewer than `n_splits` groups."""
    task.check_groups(y, cv_groups, n_splits)
    n_groups = count_class_groups(task, y, cv_groups)
    for name, count in sorted(zip(task.classes, n_groups, strict=False), key=lambda pair: pair[1]):
        if count < n_splits:
            raise InputError(
                f"Class {name!r} is too small to split: after merging duplicate and grouped rows it has {count} "
                f"independent group(s), and {n_splits} folds require at least {n_splits}."
            )


def select_all(dataset: Dataset, folds: int) -> Dataset:
    """Return a user's table unchanged, after checking that it can be encoded and split into `folds` folds."""
    n_features = len(dataset.columns) + sum(len(levels) - 1 for levels in dataset.categories.values())
    if len(dataset.labels) * n_features > MAX_ENCODED_CELLS:
        raise InputError(
            f"After one-hot encoding the table has {len(dataset.labels):,} × {n_features:,} cells, "
            f"over the limit of {MAX_ENCODED_CELLS:,}. Use fewer rows, or ignore columns with many levels."
        )
    resolve_n_splits(dataset, compute_cv_groups(dataset), folds)
    return dataset


def _assign_folds(strata: np.ndarray, cv_groups: np.ndarray, n_splits: int, rng: np.random.Generator) -> np.ndarray:
    """Return each sample's fold index, with each stratum distributed as evenly as the groups allow.

    scikit-learn's StratifiedGroupKFold loops over all groups in Python, which takes longer than most fits.
    This function loops only over the groups of several samples.
    """
    cv_groups = np.unique(cv_groups, return_inverse=True)[1]
    stratum_sizes = np.maximum(np.bincount(strata), 1)
    is_grouped = np.bincount(cv_groups)[cv_groups] > 1
    groups, group_indices = np.unique(cv_groups[is_grouped], return_inverse=True)
    group_counts = np.zeros((len(groups), len(stratum_sizes)))
    np.add.at(group_counts, (group_indices, strata[is_grouped]), 1)

    fold_counts, group_folds = np.zeros((n_splits, len(stratum_sizes))), np.empty(len(groups), np.intp)
    for group in np.lexsort((rng.random(len(groups)), -(group_counts / stratum_sizes).max(axis=1))):
        overlap = fold_counts @ (group_counts[group] / stratum_sizes**2)
        group_folds[group] = np.lexsort((fold_counts.sum(axis=1), overlap))[0]
        fold_counts[group_folds[group]] += group_counts[group]

    folds = np.empty(len(strata), np.intp)
    folds[is_grouped] = group_folds[group_indices]
    for stratum in range(len(stratum_sizes)):
        singletons = rng.permutation(np.flatnonzero(~is_grouped & (strata == stratum)))
        # Each singleton goes to the fold with the fewest samples of its stratum; ties go to the smallest fold.
        loads = fold_counts[:, [stratum]] + fold_counts.sum(axis=1, keepdims=True) / len(strata)
        slots = np.argsort(loads + np.arange(len(singletons)), axis=None, kind="stable")
        folds[singletons] = slots[: len(singletons)] // max(len(singletons), 1)
        fold_counts[:, stratum] += np.bincount(folds[singletons], minlength=n_splits)
    return folds


def make_folds(
    strata: np.ndarray, cv_groups: np.ndarray, n_splits: int, rng: np.random.Generator, require_all_strata: bool = True
) -> list[Split]:
    """Return the split of each non-empty fold. With `require_all_strata`, no training set may lack a stratum."""
    folds = _assign_folds(strata, cv_groups, n_splits, rng)
    splits = [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in np.unique(folds)]
    if require_all_strata and any(len(np.unique(strata[train])) < len(np.unique(strata)) for train, _ in splits):
        raise InputError(f"A class occurs in too few groups: it is missing from one of the {n_splits} training sets.")
    return splits


def subsample_stratified(
    strata: np.ndarray, cv_groups: np.ndarray, n_samples: int, min_groups: int, seed: int
) -> np.ndarray:
    """Return about `n_samples` sorted indices, stratified, with `min_groups` groups of each stratum if available."""
    if len(strata) <= n_samples:
        return np.arange(len(strata))
    permutation, selected = np.random.default_rng(seed).permutation(len(strata)), []
    for stratum in np.unique(strata):
        indices = permutation[strata[permutation] == stratum]
        first_per_group = np.sort(np.unique(cv_groups[indices], return_index=True)[1])
        selected += [indices[: round(len(indices) * n_samples / len(strata))], indices[first_per_group[:min_groups]]]
    return np.unique(np.concatenate(selected))
