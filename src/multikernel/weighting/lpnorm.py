"""Convex multiple kernel learning with an ℓp-norm constraint on the weights."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning

from multikernel._kernels.grams import Grams
from multikernel._svm import base
from multikernel._svm.base import AnyGrams, SolutionPath, SolverSettings, SubproblemResult, SVMTask, WeightPath
from multikernel._svm.solver.dual import DualSolution
from multikernel._svm.solver.smo import DualProblem
from multikernel._validation.parameters import check_integer, check_number
from multikernel.weighting.fixed import check_linear_combination

# At the optimum for p = 1, all kernels with positive weight have the same q. A kernel whose q is below this
# fraction of the weighted mean must get weight zero.
_INACTIVE_Q_RATIO = 0.9


class Iterate(NamedTuple):
    """The state of a batch of problems: weights d, the SVM on them, and q[m] = βᵀKₘβ. The gradient of J is −q / 2."""

    weights: np.ndarray  # (n_problems, n_kernels)
    solution: DualSolution
    q: np.ndarray  # (n_problems, n_kernels)

    @classmethod
    def from_single(cls, weights: np.ndarray, solution: DualSolution, q: np.ndarray) -> Self:
        """Return a batch of one problem."""
        return cls(weights[None].copy(), DualSolution(*(np.array([values]) for values in solution)), q[None])

    def take(self, indices: np.ndarray) -> Self:
        """Return the iterate of the problems at `indices`."""
        return type(self)(self.weights[indices], self.solution.take(indices), self.q[indices])

    def put(self, indices: np.ndarray, other: Self) -> None:
        """Overwrite the problems at `indices` with `other`."""
        self.weights[indices], self.q[indices] = other.weights, other.q
        for values, new_values in zip(self.solution, other.solution, strict=True):
            values[indices] = new_values


# Solves the SVMs of some problems, given their indices, kernel weights, warm starts and KKT tolerances.
Evaluator = Callable[[np.ndarray, np.ndarray, np.ndarray | None, np.ndarray], Iterate]
WarmStart = tuple[np.ndarray, np.ndarray] | None  # The kernel weights and β of each problem.


class LpNorm(base.WeightingMethod, BaseEstimator):
    """The weights d ≥ 0 with ‖d‖ₚ ≤ 1 that minimize the SVM's objective J on Σₘ dₘKₘ.

    Each step is the closed-form update of Kloft et al. (2011), with momentum on the logarithms of the weights.
    For p = 1 the update reaches zero only in the limit, so small decreasing weights are set to zero at the end,
    provided that the duality gap stays within `tol`.

    Args:
        p: At least 1. At 1, uninformative kernels get weight zero; as p grows, the weights become equal.
        tol: The optimization stops once the duality gap is at most this fraction of J.
        max_iter: The maximum number of steps, after which a ConvergenceWarning is issued.
    """

    supports_batches = True

    def __init__(self, p: float = 2.0, *, tol: float = 1e-3, max_iter: int = 500) -> None:
        self.p = p
        self.tol = tol
        self.max_iter = max_iter

    def compute_weight_path(self, grams: Grams, task: SVMTask, Cs: list[float], settings: SolverSettings) -> WeightPath:
        path = self.solve_path(grams, task, Cs, settings)
        return [base.WeightSearchResult(result.weights, result.history) for result in path]

    def solve_path(self, grams: AnyGrams, task: SVMTask, Cs: list[float], settings: SolverSettings) -> SolutionPath:
        check_linear_combination(self, settings)
        shape, buffer = (len(np.atleast_2d(task.y)), len(grams.kernels)), grams.allocate_buffer()
        iterate, warm_start = None, None
        for index, C in enumerate(Cs):
            problem = task.make_dual_problem(C)
            if iterate is not None:
                warm_start = iterate.weights, base.make_warm_start(iterate.solution, problem, C / Cs[index - 1])
            evaluate = _make_evaluator(grams, problem, settings, buffer)
            iterate, histories = self.minimize_objective(evaluate, shape, warm_start)
            if isinstance(grams, Grams):
                yield SubproblemResult(iterate.weights[0], iterate.solution.take(0), histories[0])
            else:
                yield SubproblemResult(iterate.weights, iterate.solution, histories)

    def minimize_objective(
        self, evaluate: Evaluator, shape: tuple[int, int], warm_start: WarmStart = None
    ) -> tuple[Iterate, list[list[float]]]:
        """Return the final iterate and each problem's history of J. `shape` is (n_problems, n_kernels)."""
        p, max_iter = check_number("p", self.p, 1), check_integer("max_iter", self.max_iter)
        optimizer = _Optimizer(evaluate, shape, warm_start, p, check_number("tol", self.tol, 0, exclude_min=True))
        indices = optimizer.find_unconverged(np.arange(shape[0]))
        for _ in range(max_iter):
            if len(indices) == 0:
                break
            optimizer.take_step(indices)
            indices = optimizer.find_unconverged(indices)
        if len(indices):
            objective = optimizer.histories[indices[0]][-1]
            warnings.warn(
                f"LpNorm stopped after max_iter={max_iter} steps with a duality gap of "
                f"{objective - optimizer.lower_bound[indices[0]]:.3g} on an objective of {objective:.3g}.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return optimizer.current, optimizer.histories


class _Optimizer:
    """Optimizes a batch of problems, each with the same steps as it would take alone.

    In all methods, `indices` selects problems of the batch.
    """

    def __init__(
        self, evaluate: Evaluator, shape: tuple[int, int], warm_start: WarmStart, p: float, tol: float
    ) -> None:
        n_problems, n_kernels = shape
        self.evaluate, self.p, self.tol = evaluate, p, tol
        self.min_weight = tol / (10 * n_kernels)  # A weight of zero could never grow again.
        self.relative_gap = np.full(n_problems, 1.0 if warm_start is None else 0.0)
        weights, coef = warm_start or (np.full(shape, n_kernels ** (-1 / p)), None)
        self.current = evaluate(np.arange(n_problems), weights.copy(), coef, self._choose_tol(self.relative_gap))
        self.histories: list[list[float]] = [[] for _ in range(n_problems)]
        self.lower_bound = np.full(n_problems, -np.inf)  # The best lower bound on J so far.
        self.prune_threshold = np.full(n_problems, np.sqrt(tol))  # Smaller weights may be set to zero.
        self.velocity, self.momentum_age = np.zeros(shape), np.zeros(n_problems)

    def _choose_tol(self, relative_gap: np.ndarray) -> np.ndarray:
        """Return the KKT tolerance needed to reduce `relative_gap`. Near p = 1, kernels of tiny weight affect it."""
        tol = np.maximum(relative_gap, self.tol) / 1000 if self.p < 1.2 else np.full(len(relative_gap), self.tol)
        return np.maximum(tol, 1e-10)

    def _record_objectives(self, indices: np.ndarray) -> None:
        for index, objective in zip(indices.tolist(), self.current.solution.objective[indices].tolist(), strict=True):
            self.histories[index].append(objective)

    def find_unconverged(self, indices: np.ndarray) -> np.ndarray:
        """Record the objectives, and return the subset of `indices` that needs another step."""
        self._record_objectives(indices)
        objective = self.current.solution.objective[indices]
        gap = _compute_duality_gap(self.current.weights[indices], self.current.q[indices], self.p)
        self.relative_gap[indices] = gap / np.maximum(np.abs(objective), 1e-300)
        self.lower_bound[indices] = np.maximum(self.lower_bound[indices], objective - gap)
        max_objective = self.lower_bound[indices] + self.tol * np.abs(objective)
        converged = ~(objective > max_objective)
        if self.p == 1 and converged.any():
            converged[converged] = self._prune_weights(indices[converged], max_objective[converged])
        return indices[~converged]

    def _prune_weights(self, indices: np.ndarray, max_objective: np.ndarray) -> np.ndarray:
        """Set small decreasing weights to zero where J stays at most `max_objective`; return the convergence mask."""
        weights, solution, q = self.current.take(indices)
        mean_q = (weights * q).sum(axis=1, keepdims=True)
        keep = (q >= mean_q) | (weights >= np.minimum(self.prune_threshold[indices], weights.max(axis=1))[:, None])
        converged = ~(keep & (q < _INACTIVE_Q_RATIO * mean_q)).any(axis=1)
        is_pruned = converged & ~keep.all(axis=1)
        if is_pruned.any():
            indices, weights = indices[is_pruned], (keep * weights)[is_pruned]
            weights /= weights.sum(axis=1, keepdims=True)
            pruned = self.evaluate(indices, weights, solution.coef[is_pruned], self._choose_tol(np.zeros(len(indices))))
            converged[is_pruned] = accepted = pruned.solution.objective <= max_objective[is_pruned]
            self.current.put(indices[accepted], pruned.take(accepted))
            self._record_objectives(indices[accepted])
            self.prune_threshold[indices[~accepted]] /= 2
        return converged

    def take_step(self, indices: np.ndarray) -> None:
        """Update the weights once, restarting the momentum of problems whose objective would increase."""
        p, current, n_steps = self.p, self.current, self.momentum_age[indices]
        log_weights, q = np.log(np.maximum(current.weights[indices], self.min_weight)), current.q[indices]
        update = (2 * log_weights + np.log(np.maximum(q / q.max(axis=1, keepdims=True), 1e-30))) / (p + 1)
        momentum = (n_steps / (n_steps + 3))[:, None] * self.velocity[indices]
        candidate = self._evaluate_log_weights(indices, update + momentum)
        restart = (n_steps > 0) & ~(candidate.solution.objective <= current.solution.objective[indices])
        if restart.any():  # Without momentum, the update cannot increase the objective.
            candidate.put(restart, self._evaluate_log_weights(indices[restart], update[restart]))
            n_steps[restart] = 0
        if len(indices) == len(self.histories):
            self.current = candidate
        else:
            current.put(indices, candidate)
        if p < 1.5:
            self.velocity[indices], self.momentum_age[indices] = np.log(candidate.weights) - log_weights, n_steps + 1

    def _evaluate_log_weights(self, indices: np.ndarray, log_weights: np.ndarray) -> Iterate:
        """Solve the SVMs for exp(log_weights), clipped at `min_weight` and scaled to unit ℓp norm."""
        weights = np.exp(log_weights - log_weights.max(axis=1, keepdims=True))
        weights = np.maximum(weights / _compute_norms(weights, self.p)[:, None], self.min_weight)
        weights /= _compute_norms(weights, self.p)[:, None]
        tols = self._choose_tol(self.relative_gap[indices])
        return self.evaluate(indices, weights, self.current.solution.coef[indices], tols)


def _compute_duality_gap(weights: np.ndarray, q: np.ndarray, p: float) -> np.ndarray:
    """Return an upper bound on J − min J for each row of `weights` and `q`, both (n_problems, n_kernels)."""
    dual_norm = q.max(axis=1)
    if p != 1:
        dual_norm *= _compute_norms(q / np.where(dual_norm > 0, dual_norm, 1.0)[:, None], p / (p - 1))
    return (dual_norm - (weights * q).sum(axis=1)) / 2


def _compute_norms(values: np.ndarray, p: float) -> np.ndarray:
    """Return the ℓp norm of each row. Values must be in [0, 1] with a maximum near 1, so that p can be large."""
    return (values**p).sum(axis=1) ** (1 / p)


def _make_evaluator(grams: AnyGrams, problem: DualProblem, settings: SolverSettings, buffer: Any) -> Evaluator:
    def evaluate(indices: np.ndarray, weights: np.ndarray, coefs_init: np.ndarray | None, tols: np.ndarray) -> Iterate:
        if isinstance(grams, Grams):
            matrix = grams.build_matrix(weights[0], buffer=buffer)
            solution = settings.solve(matrix, problem, None if coefs_init is None else coefs_init[0], tols[0])
            return Iterate.from_single(weights[0], solution, grams.compute_quadratic_forms(solution.coef))
        batch = grams.select(indices)
        batch_problem = DualProblem(problem.target[indices], problem.lower[indices], problem.upper[indices])
        solution = settings.solve(batch.build_matrix(weights, buffer=buffer), batch_problem, coefs_init, tols)
        return Iterate(weights, solution, batch.compute_quadratic_forms(solution.coef))

    return evaluate
