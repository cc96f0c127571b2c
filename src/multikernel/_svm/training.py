"""Solving a model's subproblems on shared kernel values."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
from tqdm import tqdm

from multikernel import memory
from multikernel._kernels.grams import Grams
from multikernel._kernels.kernel_set import KernelSet, PreparedSamples
from multikernel._kernels.precision import compute_wide_view_centers, estimate_rounding_errors, to_float32
from multikernel._svm.base import SolutionPath, SolverSettings, SubproblemResult, SVMTask, WeightingMethod
from multikernel._svm.decision_function import DecisionFunction
from multikernel._svm.low_rank import LowRankMethod
from multikernel._svm.results import SubproblemResults
from multikernel._svm.subproblems import Subproblems
from multikernel._threads import map_in_threads

T = TypeVar("T")
_MAX_COEFFICIENTS = 2**24  # In one decision function for several values of C.
_MAX_CHEAP_PAIRWISE_VALUES = 2**23
_MAX_BATCHED_SAMPLES = 200  # Larger subproblems are solved individually.
_MAX_BATCH_ENTRIES = 2**21  # The number of kernel values in one batch.


@dataclass(frozen=True)
class _PerSubproblemMethod(WeightingMethod):
    """A separate method for each subproblem."""

    methods: Sequence[WeightingMethod]

    def adapt_to_subproblem(self, index: int, sample_indices: np.ndarray) -> WeightingMethod:
        return self.methods[index]


@dataclass(frozen=True)
class _PresummedMethod(WeightingMethod):
    """Solves on Grams whose only kernel is already the combination with `weights`, and reports those weights."""

    weights: np.ndarray
    supports_batches = True

    def get_fixed_weights(self, n_kernels: int) -> np.ndarray:
        return np.ones(1)

    def solve_path(self, grams: Grams, task: SVMTask, Cs: list[float], settings: SolverSettings) -> SolutionPath:
        path = super().solve_path(grams, task, Cs, replace(settings, squared=False))
        return (SubproblemResult(self.weights, result.solution) for result in path)


class SubproblemSolver:
    """Solves the subproblems of one model.

    Args:
        X: The training samples.
        grams: The kernels on all training samples.
        method: The weighting method, which determines which values are worth caching.
        max_C: The largest C, or None if other solvers will reuse the pairwise values through `make_grams`.

    Attributes:
        grams: The kernels on the samples X[order], which are those that any subproblem uses.
        inverse_order: (n_samples,), the index in `order` of each of those samples.
    """

    def __init__(
        self,
        X: Any,
        grams: Grams,
        subproblems: Subproblems,
        settings: SolverSettings,
        method: WeightingMethod,
        max_C: float | None,
    ) -> None:
        self.X, self.kernels, self.subproblems = X, grams.kernels, subproblems
        max_size, capacity = int(subproblems.sizes.max()), grams.cache_capacity
        n_stored = self.kernels.n_stored_functions
        reserved_floats = min(max_size**2, capacity)  # The minimum that one subproblem needs.
        if isinstance(method, LowRankMethod):
            reserved_floats = max(reserved_floats, max_size * method.rank)
        else:
            memory.check_available(reserved_floats, f"The kernel cache for {max_size:,} rows", "Lower cache_size.")
        self.floats_per_thread = min((1 + n_stored) * max_size**2, max(reserved_floats, capacity))
        self.settings = replace(settings, n_threads=self._limit_threads(settings.n_threads, len(subproblems)))

        centers = {} if settings.squared else compute_wide_view_centers(self.kernels, grams.samples)
        self.rounding_errors = estimate_rounding_errors(self.kernels, grams.samples, centers) if centers else None
        weights = None if max_C is None else method.get_fixed_weights(len(self.kernels))
        sample_weight = subproblems.task.sample_weight
        if max_C and weights is not None and self._estimate_error(weights, max_C * sample_weight) <= settings.tol:
            grams = replace(grams, samples=to_float32(grams.samples, centers))

        sort_by_class = len(subproblems) > 1 and grams.pairwise_values is None and max_size > _MAX_BATCHED_SAMPLES
        self.order, self.inverse_order = _order_samples(subproblems, sort_by_class)
        # Unless caching is cheap, a single weighted sum of the kernels is faster to compute tile by tile.
        is_cheap = n_stored <= 1 or n_stored * len(grams) ** 2 <= _MAX_CHEAP_PAIRWISE_VALUES
        self.use_cache = not isinstance(method, LowRankMethod) and (weights is None or is_cheap)
        grams = grams.take(self.order)
        self.grams = grams.cache_pairwise_values(reserved_floats) if self.use_cache else grams
        if weights is not None and len(subproblems) > 1 and len(self.order) ** 2 + reserved_floats > capacity:
            # No values can be shared, and most class pairs have few support vectors, so compute rows on demand.
            self.use_cache, self.grams = False, replace(self.grams, on_demand=True)

    def _estimate_error(self, weights: np.ndarray, coef: np.ndarray) -> float:
        """Estimate the largest float32 rounding error of a decision value; infinite if no view is worth rounding.

        `weights` is (n_kernels,) or (n_subproblems, n_kernels), and `coef` is (n_entries,).
        """
        if self.rounding_errors is None:
            return np.inf
        coef_norms = np.sqrt(np.add.reduceat(coef**2, self.subproblems.offsets[:-1]))
        return float((coef_norms * (weights @ self.rounding_errors)).max())

    def make_grams(self, kernels: KernelSet, samples: PreparedSamples) -> Grams:
        """Return Grams for `kernels` on all training samples, reusing the cached pairwise values if they apply."""
        if self.grams.pairwise_values is None or len(self.order) < len(samples):
            return Grams(kernels, samples, self.grams.cache_capacity)
        return self.grams.take(self.inverse_order).with_kernels(kernels, samples)

    def _limit_threads(self, n_threads: int, n_items: int) -> int:
        """Limit `n_threads` so that each thread's kernel values fit in memory. A single item's threads share them."""
        return n_threads if n_items == 1 else memory.limit_threads(n_threads, self.floats_per_thread)

    def map(self, function: Callable[[Any, SolverSettings], T], items: Sequence[Any], description: str) -> Iterator[T]:
        """Yield `function(item, settings)` for each item, in parallel. A single item gets all threads itself."""
        if len(items) == 1:
            return iter([function(items[0], self.settings)])
        serial_settings = replace(self.settings, n_threads=1, verbose=False)
        n_threads = self._limit_threads(self.settings.n_threads, len(items))
        results = map_in_threads(lambda item: function(item, serial_settings), items, n_threads)
        return iter(tqdm(results, description, len(items), leave=False)) if self.settings.verbose else results

    def _prepare_job(self, job: Any, method: WeightingMethod, grams: Grams) -> tuple[WeightingMethod, Any, SVMTask]:
        """Return the method, Grams and task for `job`: a subproblem's index, or an array of indices for a batch."""
        subproblems = self.subproblems
        if isinstance(job, int):
            indices = subproblems.sample_indices[subproblems.get_entries(job)]
            grams, task = grams.take(self.inverse_order[indices]), subproblems.task.take(subproblems.get_entries(job))
            method = method.adapt_to_subproblem(job, indices)
            return method, grams.cache_pairwise_values() if self.use_cache else grams, task
        entries, mask = subproblems.get_padded_entries(job)
        batch = grams.make_batch(self.inverse_order[subproblems.sample_indices[entries]])
        task = subproblems.task.take(entries)
        return method, batch, replace(task, sample_weight=task.sample_weight * mask)

    def search_weights(self, method: WeightingMethod) -> WeightingMethod:
        """If `method.searches_once`, return a method with each subproblem's weights fixed; otherwise `method`."""
        if not method.searches_once:
            return method

        def search_subproblem(index: int, settings: SolverSettings) -> WeightingMethod:
            job_method, grams, task = self._prepare_job(index, method, self.grams)
            return job_method.search_weights(grams, task, settings)

        return _PerSubproblemMethod(list(self.map(search_subproblem, range(len(self.subproblems)), "weights")))

    def solve_path(self, method: WeightingMethod, Cs: list[float]) -> list[SubproblemResults]:
        """Return the results of all subproblems for each of the ascending `Cs`."""
        grams, n_kernels = self.grams, len(self.kernels)
        if (weights := method.get_fixed_weights(n_kernels)) is not None and self._should_presum():
            grams, method = grams.sum_kernels(weights, self.settings.squared), _PresummedMethod(weights)

        def solve_job(job: int | np.ndarray, settings: SolverSettings) -> list[SubproblemResult]:
            job_method, job_grams, task = self._prepare_job(job, method, grams)
            return list(job_method.solve_path(job_grams, task, Cs, settings))

        jobs, path = self._make_jobs(method, grams), [SubproblemResults(self.subproblems, n_kernels) for _ in Cs]
        for job, job_path in zip(jobs, self.map(solve_job, jobs, "class pairs"), strict=True):
            for results, result in zip(path, job_path, strict=True):
                results.store_result(job, result)
        return path

    def _should_presum(self) -> bool:
        """Return whether to combine the kernels once on all samples, rather than once for each class pair."""
        pairwise_values, max_size = self.grams.pairwise_values, self.subproblems.sizes.max()
        free_floats = self.grams.cache_capacity - len(self.grams) ** 2
        if pairwise_values is None:
            return len(self.subproblems) > 1 and max_size**2 <= free_floats
        return len(self.subproblems) > 1 and max_size <= _MAX_BATCHED_SAMPLES and pairwise_values.size <= free_floats

    def _make_jobs(self, method: WeightingMethod, grams: Grams) -> list[int | np.ndarray]:
        """Return the index of each large subproblem, followed by an array of indices for each batch of small ones."""
        sizes = self.subproblems.sizes
        if len(sizes) == 1 or not method.supports_batches or grams.pairwise_values is None:
            return list(range(len(sizes)))
        entries_per_term = _MAX_BATCH_ENTRIES // len(grams.kernels.terms)
        order = np.argsort(-sizes, kind="stable")
        start = np.count_nonzero(sizes > min(_MAX_BATCHED_SAMPLES, np.sqrt(entries_per_term / 2)))
        jobs = order[:start].tolist()
        while start < len(order):
            jobs.append(order[start : start + entries_per_term // sizes[order[start]] ** 2])
            start += len(jobs[-1])
        return jobs

    def make_decision_function(self, path: Sequence[SubproblemResults]) -> DecisionFunction:
        """Return one decision function with an output for each item of `path` and each subproblem."""
        scale, max_error = self.subproblems.target_scale, self.settings.tol / 10
        errors = (np.inf if item.gates else self._estimate_error(item.weights, item.coef / scale) for item in path)
        return DecisionFunction(self.kernels, self.X, path, self.settings.squared, max(errors) <= max_error)

    def predict_path(self, path: Sequence[SubproblemResults], X: Any) -> np.ndarray:
        """Return the decision values on X, (len(path), n_samples) or (len(path), n_samples, n_classes)."""
        # A decision function for several values of C evaluates the kernels once for all of them.
        chunk_size = max(1, _MAX_COEFFICIENTS // (len(self.subproblems) * len(self.order)))
        chunks = (path[start : start + chunk_size] for start in range(0, len(path), chunk_size))
        decisions = np.vstack([self.make_decision_function(chunk)(X, self.settings.n_threads).T for chunk in chunks])
        return np.array([self.subproblems.combine_decisions(values.T) for values in np.split(decisions, len(path))])

    def predict_path_on_training_rows(self, path: Sequence[SubproblemResults], indices: np.ndarray) -> np.ndarray:
        """Return `predict_path(path, X[indices])`, reusing the solver's decision values if there is one subproblem."""
        subproblems, uses_all_samples = self.subproblems, len(self.order) == len(self.inverse_order)
        if len(subproblems) > 1 or not (uses_all_samples or np.isin(indices, self.order).all()):
            return self.predict_path(path, self.X[indices])
        entries = self.inverse_order[indices]
        return np.array([subproblems.combine_decisions(results.decision[entries, None]) for results in path])


def _order_samples(subproblems: Subproblems, sort_by_class: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the training samples that the subproblems use, and the inverse mapping.

    Sorted by class, the pairwise values of a class pair are four contiguous blocks of the shared ones.
    """
    order = np.flatnonzero(np.bincount(subproblems.sample_indices))
    if sort_by_class:
        order = order[np.argsort(subproblems.labels[order], kind="stable")]
    inverse_order = np.empty(len(subproblems.labels), dtype=np.intp)
    inverse_order[order] = np.arange(len(order))
    return order, inverse_order
