"""Refitting the most useful base models to all training samples, if there are more than the learning samples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize, sparse

from multikernel._gp.base_models import BaseModel, WeightingLearner, merge_folds
from multikernel._gp.block_solver import solve_in_blocks
from multikernel._gp.distances import Distance
from multikernel._gp.gaussian_process import compute_posterior
from multikernel._gp.kernel_matrix import KernelFamily, KernelMatrix
from multikernel._gp.model import Process
from multikernel._gp.observations import Observations
from multikernel._gp.progress import ParallelContext
from multikernel._gp.sample_distances import SampleDistances
from multikernel._gp.sampling import MAX_DIRECT_SAMPLES, assign_folds
from multikernel._gp.view_transform import ViewValues

# The cost model, in nominal nanoseconds for each pair of samples. It depends on sizes only, never on the clock.
_FEATURE_COSTS = {"sqeuclidean": 0.03, "cityblock": 0.09}
_SPARSE_PRODUCT_COST = 3.0
_DISTANCE_COST, _USER_KERNEL_COST = 5.0, 10.0
_FACTORIZATION_COST = 0.022  # For each sample, too.
_BASE_BUDGET_NANOSECONDS = 3e9
_N_BUDGETED_FACTORIZATIONS = 2.5
_TIE_BREAKER_WEIGHT = 0.05  # Among models that add equally little, the one that is best alone is preferred.


@dataclass(frozen=True)
class Refitter:
    """Selects base models by their held-out outputs on the learning samples, and refits them to all samples.

    Attributes
    ----------
    views : list of ViewValues
        All training samples. The first `n_learning` are the learning samples.
    n_validation : int
        If positive, the solver is iterative and only this many samples at the end get held-out outputs.
    """

    views: list[ViewValues]
    observations: Observations
    n_learning: int
    n_validation: int
    dtype: str
    seed: int
    context: ParallelContext

    def select_models(self, models: Sequence[BaseModel]) -> list[BaseModel]:
        """Choose models greedily by the reduction of the stacked squared error, within a budget of computation.

        The budget is one distance on every view, a few factorizations, and a constant that suffices for small data.
        """
        learning = self.observations.take(slice(self.n_learning))
        root_weights = np.sqrt(learning.effective_weights)[:, None]
        arrays = [learning.targets, *(model.held_out for model in models)]
        targets, *outputs = ((root_weights * (array - array.mean(axis=0))).ravel() for array in arrays)
        costs = np.array([self._estimate_cost(model) for model in models])
        view_costs = [
            min(self._estimate_distance_cost(item) for item in distances) for distances in _group_by_view(models)
        ]
        budget = (
            _BASE_BUDGET_NANOSECONDS / (len(self.observations) ** 2 / 2)
            + _N_BUDGETED_FACTORIZATIONS * self._estimate_factorization_cost()
            + sum(view_costs)
        )

        def compute_error(indices: list[int]) -> float:
            return optimize.nnls(np.transpose([outputs[index] for index in indices]), targets)[1]

        selected: list[int] = []
        tie_breakers = [_TIE_BREAKER_WEIGHT * compute_error([index]) for index in range(len(models))]
        while candidates := [index for index in np.flatnonzero(costs <= budget).tolist() if index not in selected]:
            # Squared errors on a subsample are noisy if a class is rare, so the second choice is a low-variance model.
            linear_candidates = [index for index in candidates if models[index].kind in ("linear", "centroid")]
            candidates = linear_candidates if len(selected) == 1 and linear_candidates else candidates
            selected.append(min(candidates, key=lambda index: compute_error([*selected, index]) + tie_breakers[index]))
            budget -= costs[selected[-1]]
        return [models[index] for index in selected or [int(costs.argmin())]]

    def refit_model(self, model: BaseModel) -> BaseModel:
        """Return `model` with the same kernel weights, fitted to all samples."""
        kernel, learn = model.processes[0].kernel, model.learn_weighting
        if learn is None:
            return self._fit_kernel(model, kernel)
        if self.n_validation:
            indices = np.arange(len(self.observations) - self.n_validation)
            return self._fit_kernel(model, self._relearn_weighting(kernel, learn, indices))
        weighted_views = [self.views[distance.view_index] for distance in kernel[0].distances]
        folds = assign_folds(self.observations, weighted_views, 2, self.seed)
        kernels = (self._relearn_weighting(kernel, learn, np.flatnonzero(folds != fold)) for fold in range(2))
        return merge_folds([self._fit_kernel(model, fold_kernel) for fold_kernel in kernels], folds, learn)

    def _relearn_weighting(
        self, kernel: list[KernelFamily], learn: WeightingLearner, indices: np.ndarray
    ) -> list[KernelFamily]:
        """Return `kernel` with the feature weights of its first family learned on the samples at `indices`."""
        distances = []
        for distance in kernel[0].distances:
            view = self.views[distance.view_index]
            weighting = learn(view.take(indices), self.observations.targets[indices])
            unscaled = replace(distance, feature_map=weighting, scale=1.0)
            distances += SampleDistances.from_view(
                "", unscaled, view.take(slice(self.n_learning)), self.dtype
            ).distances
        return [replace(kernel[0], distances=distances), *kernel[1:]]

    def _fit_kernel(self, model: BaseModel, kernel: list[KernelFamily]) -> BaseModel:
        observations, n_samples = self.observations, len(self.observations)
        matrix = KernelMatrix(kernel, self.views, self.views, self.views, (n_samples, n_samples), self.dtype)
        if self.n_validation:
            coef, intercept, held_out = solve_in_blocks(
                matrix, model.noise, observations, self.n_validation, self.context
            )
        else:
            with self.context.show_progress(f"Refitting the {model.kind} model", n_samples**2 / 2):
                block = matrix.compute_training_block(n_samples, self.context)
                posterior = compute_posterior(block, model.noise, observations)
                coef, intercept = posterior.coef, posterior.intercept
                held_out, _ = posterior.predict_held_out(observations.group_blocks)
        process = Process(kernel, model.gain * coef, model.gain * intercept)
        return replace(model, processes=[process], held_out=model.gain * held_out)

    def _estimate_cost(self, model: BaseModel) -> float:
        distances = [distance for family in model.processes[0].kernel for distance in family.distances]
        n_processes = 1 if model.learn_weighting is None or self.n_validation else 2
        return n_processes * (self._estimate_factorization_cost() + sum(map(self._estimate_distance_cost, distances)))

    def _estimate_factorization_cost(self) -> float:
        return _FACTORIZATION_COST * min(len(self.observations), MAX_DIRECT_SAMPLES) ** 3 / len(self.observations) ** 2

    def _estimate_distance_cost(self, distance: Distance) -> float:
        if not isinstance(distance.metric, str):
            return _USER_KERNEL_COST
        values = self.views[distance.view_index].values
        selected_columns = getattr(distance.feature_map, "columns", None)
        n_features = values.shape[1] if selected_columns is None else len(selected_columns)
        cost = _FEATURE_COSTS[distance.metric]
        if sparse.issparse(values):
            cost = min(cost, _SPARSE_PRODUCT_COST * (values.nnz / np.prod(values.shape)) ** 2)
        return _DISTANCE_COST + cost * n_features


def _group_by_view(models: Sequence[BaseModel]) -> list[list[Distance]]:
    """Return the distances of the unsupervised models, by view."""
    by_view: dict[int, list[Distance]] = {}
    for model in models:
        for family in model.processes[0].kernel if model.learn_weighting is None else []:
            for distance in family.distances:
                by_view.setdefault(distance.view_index, []).append(distance)
    return list(by_view.values())
