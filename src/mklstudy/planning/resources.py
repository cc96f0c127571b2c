"""Estimates of a job's time, memory and threads. No result depends on them."""

import math
from typing import Any, NamedTuple

import numpy as np

from mklstudy.models.definition import ModelSpec

_MIN_SECONDS_PER_THREAD = 12
_SECONDS_PER_CELL = 1e-7
_SHARED_MEMORY_FRACTION = 0.2


class DatasetSize(NamedTuple):
    """The known or estimated size of a data set."""

    n_samples: int
    n_features: int
    n_classes: int = 2
    n_views: int = 1


class CostEstimate(NamedTuple):
    """A job's CPU seconds, its memory on one thread, and the maximum number of threads that it can use."""

    seconds: float = 3.0
    mem_mb: float = 600.0
    max_threads: int = 1

    def compute_total_mem_mb(self, n_threads: int) -> float:
        """Return the memory on `n_threads` workers, which may be processes that share only the data and the code."""
        return self.mem_mb * (_SHARED_MEMORY_FRACTION + (1 - _SHARED_MEMORY_FRACTION) * n_threads)

    def choose_threads(self, n_cores: int, total_seconds: float, max_mem_mb: float = math.inf) -> int:
        """Return the job's number of threads, in a run that spends `total_seconds` of CPU time on `n_cores`.

        Cores are idle while the scheduler reserves them, so a job gets several only if it might otherwise outlast the
        rest of the run. It then gets the fewest threads that give the same number of subtasks per thread.
        """
        n_threads = min(self.max_threads, n_cores, math.ceil(self.seconds / _MIN_SECONDS_PER_THREAD))
        while n_threads > 1 and self.compute_total_mem_mb(n_threads) > max_mem_mb:
            n_threads -= 1
        if n_threads < 2 or self.seconds < 2 / 3 * total_seconds / n_cores:
            return 1
        return math.ceil(self.max_threads / math.ceil(self.max_threads / n_threads))


def estimate_fit(
    size: DatasetSize, model: ModelSpec, settings: dict[str, Any], max_threads: int, relative_cost: float
) -> CostEstimate:
    """Estimate the cost of rule `fit`. `relative_cost` is the protocol's work in units of `model.seconds`."""
    sizes_by_limit = {"max_rows": size.n_samples, "max_classes": size.n_classes, "max_views": size.n_views}
    if any(value > (settings.get(limit) or math.inf) for limit, value in sizes_by_limit.items()):
        return CostEstimate(1)
    # The time of kernel methods and of boosting, which fits one tree per class, is linear in the number of classes.
    class_factor = max(size.n_classes - 1, 1) ** (1 if "kernels" in settings or "rounds" in settings else 0.5)
    shape_factor = (1 + size.n_features / 100) ** model.width_power * class_factor * size.n_views**model.view_power
    budget_factor = settings.get("generations", 20) / 20 * np.max(settings.get("trees", 300)).item() / 300
    fit_seconds = model.seconds * (0.3 + size.n_samples / 1000) * shape_factor * budget_factor
    seconds = 1 + relative_cost * (_SECONDS_PER_CELL * size.n_samples * size.n_features + fit_seconds)
    # A few copies of the features, including indicator columns, and a few kernel matrices or their cache.
    n_floats = 6 * size.n_samples * (size.n_features + 100) + min(4 * size.n_samples**2, 2e8)
    return CostEstimate(seconds, 500 + 8 * n_floats / 1e6, max_threads)


def estimate_explanation(size: DatasetSize) -> CostEstimate:
    """Estimate the cost of rule `explain`, which refits the views on a subsample."""
    n_subsampled = min(size.n_samples, 1500)
    seconds = 5 + 20 * (n_subsampled / 1000) ** 2 * (1 + size.n_features / 200)
    return CostEstimate(seconds, 800 + 8 * (2 * size.n_samples + 3 * n_subsampled) * size.n_features / 1e6)
