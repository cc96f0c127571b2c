"""The targets, weights and groups of the training samples."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from multikernel._gp.likelihoods import Likelihood

_MIN_BETWEEN_GROUP_VARIANCE = 0.7  # Above this fraction of the target's variance, the target belongs to the group.


@dataclass(frozen=True)
class Observations:
    """Everything about the training samples except their features.

    Attributes
    ----------
    weights : ndarray of shape (n_samples,)
    groups : ndarray of shape (n_samples,) or None
        Consecutive group indices. The samples of a group are held out together.
    is_pooled : bool
        Whether the target is a property of the group, so that each group counts as one observation. Otherwise a
        same-group kernel models what the samples of a group share.
    """

    likelihood: Likelihood
    weights: np.ndarray
    groups: np.ndarray | None = None
    is_pooled: bool = False

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def targets(self) -> np.ndarray:
        return self.likelihood.targets

    def take(self, indices: np.ndarray | slice) -> Self:
        """Return the samples at `indices`, without groups if these are all the same or all different."""
        weights, groups = self.weights[indices], None
        if self.groups is not None:
            group_ids, codes = np.unique(self.groups[indices], return_inverse=True)
            groups = codes if 1 < len(group_ids) < len(weights) else None
        return type(self)(self.likelihood.take(indices), weights, groups, self.is_pooled and groups is not None)

    def detect_pooling(self) -> Self:
        """Return a copy with `is_pooled` set from the fraction of the target's variance that is between groups."""
        if self.groups is None:
            return self
        centered = self.targets - self.weights @ self.targets / self.weights.sum()
        group_means = self.make_group_averager(self.weights) @ centered
        between, total = (self.weights @ np.square(x).sum(axis=1) for x in (group_means[self.groups], centered))
        return replace(self, is_pooled=bool(between > _MIN_BETWEEN_GROUP_VARIANCE * total))

    def make_group_averager(self, weights: np.ndarray) -> sparse.csr_array:
        """Return the matrix of shape (n_groups, n_samples) that takes the weighted mean of each group."""
        assert self.groups is not None
        fractions = weights / np.bincount(self.groups, weights)[self.groups]
        return sparse.csr_array((fractions, (self.groups, np.arange(len(self)))))

    @cached_property
    def effective_weights(self) -> np.ndarray:
        """The weights, divided by the size of each sample's group if the groups are pooled."""
        if self.groups is None or not self.is_pooled:
            return self.weights
        return self.weights / np.bincount(self.groups)[self.groups]

    @cached_property
    def units(self) -> np.ndarray:
        """The index of each sample's independent unit: its group, or itself."""
        return np.arange(len(self)) if self.groups is None else self.groups

    @property
    def random_effect_groups(self) -> np.ndarray | None:
        """The groups of the same-group kernel, or None if there is no such kernel."""
        return None if self.is_pooled else self.groups

    @cached_property
    def group_blocks(self) -> list[np.ndarray]:
        """For each group size above one, the sample indices of those groups, with shape (n_groups, size)."""
        order = np.argsort(self.units, kind="stable")
        sizes = np.bincount(self.units)[self.units[order]]
        return [order[sizes == size].reshape(-1, size) for size in np.unique(sizes[sizes > 1])]
