"""The subproblems of a model: one for each pair of classes, or a single one."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from multikernel._svm.base import SVMTask
from multikernel._svm.scoring import compute_ovr_decision


@dataclass(frozen=True)
class Subproblems:
    """Tasks on overlapping subsets of the training samples, concatenated like the rows of a CSR matrix.

    An entry is one sample in one subproblem. Subproblem k has the entries offsets[k]:offsets[k + 1].
    """

    sample_indices: np.ndarray  # (n_entries,), indices into the training samples
    offsets: np.ndarray  # (n_subproblems + 1,)
    task: SVMTask  # Its arrays are (n_entries,).
    labels: np.ndarray  # (n_samples,), the class indices, or zeros if there are no classes
    class_mask: np.ndarray | None = None  # (n_classes,), True for classes with positive weight
    target_scale: float = 1.0  # The divisor of the regression target.

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def sizes(self) -> np.ndarray:
        """The number of samples in each subproblem."""
        return self.offsets[1:] - self.offsets[:-1]

    def get_entries(self, index: int) -> slice:
        """Return the entries of one subproblem."""
        return slice(self.offsets[index], self.offsets[index + 1])

    def get_padded_entries(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the entries of several subproblems, each padded to the largest size by repeating its last entry.

        Returns:
            The entries, and a mask that is False for the padding; both are (len(indices), largest size).
        """
        entries = self.offsets[indices, None] + np.arange(self.sizes[indices].max())
        last_entries = self.offsets[indices + 1, None] - 1
        return np.minimum(entries, last_entries), entries <= last_entries

    def combine_decisions(self, decisions: np.ndarray) -> np.ndarray:
        """Convert `decisions`, (n_samples, n_subproblems), to the model's: (n_samples,) or (n_samples, n_classes)."""
        return decisions[:, 0] if self.class_mask is None else compute_ovr_decision(decisions, self.class_mask)


def make_single_subproblem(
    task: SVMTask, extra_row_mask: np.ndarray | None = None, target_scale: float = 1.0
) -> Subproblems:
    """Return `task` as one subproblem, on its samples that have positive weight or are in `extra_row_mask`."""
    sample_weight, labels = task.sample_weight, np.zeros(len(task.y), dtype=np.intp)
    indices = np.flatnonzero(sample_weight if extra_row_mask is None else (sample_weight > 0) | extra_row_mask)
    return Subproblems(indices, np.array([0, len(indices)]), task.take(indices), labels, target_scale=target_scale)


def make_one_vs_one_subproblems(
    labels: np.ndarray,
    classes: np.ndarray,
    sample_weight: np.ndarray,
    groups: np.ndarray | None,
    extra_row_mask: np.ndarray | None,
) -> Subproblems:
    """Return a subproblem for each pair of classes with positive weight. The class with the higher index is +1.

    Args:
        labels: (n_samples,), indices into `classes`.
        sample_weight: (n_samples,), including the class weights.
        extra_row_mask: (n_samples,). With two classes, these samples are included even if their weight is zero.
    """
    class_mask, is_included = np.bincount(labels, sample_weight) > 0, sample_weight > 0
    if len(classes) == 2 and extra_row_mask is not None:
        is_included |= extra_row_mask
    indices, n_classes = np.flatnonzero(is_included), int(np.count_nonzero(class_mask))
    compact_labels = (class_mask.cumsum() - 1)[labels[indices]]
    pairs, signs = (table.take(compact_labels, axis=0).ravel() for table in _get_pair_indices(n_classes))
    order = np.argsort(pairs, kind="stable")  # Preserves the order of the samples within each pair.
    indices, signs = indices[order // (n_classes - 1)], signs[order]
    entry_groups, binary_classes = None if groups is None else groups[indices], classes if len(classes) == 2 else None
    task = SVMTask("classification", signs, sample_weight[indices], entry_groups, classes=binary_classes)
    offsets = np.searchsorted(pairs[order], np.arange(n_classes * (n_classes - 1) // 2 + 1))
    return Subproblems(indices, offsets, task, labels, class_mask)


@lru_cache(4)
def _get_pair_indices(n_classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of each class's pairs and its sign in each, both (n_classes, n_classes − 1)."""
    labels, others = np.arange(n_classes)[:, None], np.arange(n_classes - 1)
    is_positive = others < labels
    negative, positive = np.where(is_positive, others, labels), np.where(is_positive, labels, others + 1)
    pairs = negative * (2 * n_classes - negative - 3) // 2 + positive - 1
    return pairs.astype(np.min_scalar_type(pairs.max())), np.where(is_positive, 1.0, -1.0)
