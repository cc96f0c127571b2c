"""Learning the kernel weights on a subsample, for an exact SVM on all samples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from multikernel._kernels.grams import Grams
from multikernel._svm.base import SolverSettings, SVMTask, WeightingMethod, WeightPath


@dataclass(frozen=True)
class SubsampledWeighting(WeightingMethod):
    """Learns the weights with `method` on a stratified subsample of at most `max_samples` samples."""

    method: WeightingMethod
    max_samples: int

    def get_fixed_weights(self, n_kernels: int) -> np.ndarray | None:
        return self.method.get_fixed_weights(n_kernels)

    def get_candidates(self, n_kernels: int) -> Sequence[Self]:
        return [replace(self, method=candidate) for candidate in self.method.get_candidates(n_kernels)]

    def simplify_for_size(self, n_samples: int) -> WeightingMethod:
        return self.method if n_samples <= self.max_samples else self

    @property
    def searches_once(self) -> bool:
        return self.method.searches_once

    def search_weights(self, grams: Grams, task: SVMTask, settings: SolverSettings) -> Self:
        return replace(self, method=self.method.search_weights(*self._take_subsample(grams, task, settings), settings))

    def compute_weight_path(self, grams: Grams, task: SVMTask, Cs: list[float], settings: SolverSettings) -> WeightPath:
        if self.get_fixed_weights(len(grams.kernels)) is None:
            grams, task = self._take_subsample(grams, task, settings)
        return self.method.compute_weight_path(grams, task, Cs, settings)

    def _take_subsample(self, grams: Grams, task: SVMTask, settings: SolverSettings) -> tuple[Grams, SVMTask]:
        indices = draw_subsample(task, self.max_samples, settings.seed)
        return grams.take(indices).cache_pairwise_values(), task.take(indices)


def draw_subsample(task: SVMTask, max_samples: int, seed: int) -> np.ndarray:
    """Return the sorted indices of at most `max_samples` samples with positive weight.

    Each stratum is represented proportionally, and by at least one sample.
    """
    indices, rng = np.flatnonzero(task.sample_weight), np.random.default_rng(seed)
    if len(indices) <= max_samples:
        return indices
    negatives, positives = (rng.permutation(indices[task.strata[indices] == stratum]) for stratum in (0, 1))
    n_proportional = round(max_samples * len(positives) / len(indices))
    n_positives = min(len(positives), max(1, min(n_proportional, max_samples - (len(negatives) > 0))))
    return np.sort(np.concatenate([negatives[: max_samples - n_positives], positives[:n_positives]]))
