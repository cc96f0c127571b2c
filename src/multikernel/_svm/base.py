"""An SVM learning task, the solver's settings, and the interface of the kernel weighting methods."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import repeat
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from sklearn.utils import check_random_state

from multikernel._kernels.batched import BatchedGrams, BatchedMatrices
from multikernel._kernels.grams import Grams
from multikernel._kernels.large_matrix import LargeKernelMatrix
from multikernel._kernels.matrix import KernelMatrix
from multikernel._svm.solver.batched import solve_batch
from multikernel._svm.solver.decomposition import DecompositionSolver
from multikernel._svm.solver.dual import DualSolution, solve_dual, solve_for_bounds
from multikernel._svm.solver.smo import DualProblem

AnyKernelMatrix = KernelMatrix | LargeKernelMatrix | BatchedMatrices
AnyGrams = Grams | BatchedGrams


@dataclass(frozen=True)
class SVMTask:
    """One binary classification, regression or one-class task.

    The arrays are (n_samples,), or (n_problems, n_samples) for a batch of classification tasks.
    """

    kind: Literal["classification", "regression", "one_class"]
    y: np.ndarray  # ±1, the regression target, or zeros
    sample_weight: np.ndarray  # Multiplies C. Zero excludes the sample.
    groups: np.ndarray | None = None
    epsilon: float = 0.0
    nu: float = 0.0
    classes: np.ndarray | None = None  # The labels of −1 and +1, if the model has only two classes.

    def make_dual_problem(self, C: float) -> DualProblem:
        """Return libsvm's dual problem in signed variables: for classification, βᵢ = yᵢαᵢ."""
        cost = C * self.sample_weight
        if self.kind == "classification":
            return DualProblem(self.y, np.minimum(self.y * cost, 0.0), np.maximum(self.y * cost, 0.0))
        if self.kind == "regression":
            return DualProblem(self.y, -cost, cost, epsilon=self.epsilon)
        return DualProblem(self.y, np.zeros_like(cost), cost, total=float(self.nu * cost.sum()))

    @property
    def strata(self) -> np.ndarray:
        """The stratum of each sample for splitting: 1 for the positive class, and otherwise 0."""
        return ((self.y > 0) & (self.kind == "classification")).astype(np.intp)

    def restrict_weights(self, train_indices: np.ndarray) -> Self:
        """Return the task on the same samples, with zero weight outside `train_indices`."""
        sample_weight = np.zeros_like(self.sample_weight)
        sample_weight[train_indices] = self.sample_weight[train_indices]
        return replace(self, sample_weight=sample_weight)

    def take(self, indices: np.ndarray | slice) -> Self:
        """Return the task on the samples at `indices`."""
        groups = None if self.groups is None else self.groups[indices]
        return replace(self, y=self.y[indices], sample_weight=self.sample_weight[indices], groups=groups)


@dataclass(frozen=True)
class SolverSettings:
    """The estimator parameters that every weighting method needs."""

    tol: float = 1e-3
    max_iter: int | None = None
    squared: bool = False
    n_threads: int = 1
    seed: int = 0
    verbose: bool = False

    def solve(
        self, matrix: AnyKernelMatrix, problem: DualProblem, coef_init: np.ndarray | None = None, tol: Any = None
    ) -> DualSolution:
        """Solve `problem` with the solver for the type of `matrix`.

        `tol`, a scalar or one value for each problem of a batch, replaces `self.tol` where it is smaller.
        """
        tol = self.tol if tol is None else np.minimum(self.tol, tol)
        if isinstance(matrix, KernelMatrix):
            return solve_dual(matrix, problem, coef_init, tol, self.max_iter)
        if isinstance(matrix, BatchedMatrices):
            return solve_batch(matrix, problem, coef_init, tol, self.max_iter)
        return DecompositionSolver(matrix, problem, self.max_iter, self.n_threads).solve(coef_init, tol)

    def solve_for_bounds(
        self, matrix: AnyKernelMatrix, problem: DualProblem, bounds: np.ndarray, coefs_init: np.ndarray | None
    ) -> DualSolution:
        """Solve `problem` once for each pair of `bounds`, and return a batch. See `dual.solve_for_bounds`."""
        if isinstance(matrix, KernelMatrix):
            return solve_for_bounds(matrix, problem, bounds, coefs_init, self.tol, self.max_iter)
        problems = [problem._replace(lower=lower, upper=upper) for lower, upper in bounds]
        solutions = map(self.solve, repeat(matrix), problems, repeat(None) if coefs_init is None else coefs_init)
        return DualSolution(*map(np.array, zip(*solutions, strict=True)))


def draw_seed(random_state: Any) -> int:
    """Return an integer seed drawn from a scikit-learn `random_state`. Only an integer's result is cached."""
    return (_draw_seed if isinstance(random_state, int) else _draw_seed.__wrapped__)(random_state)


@lru_cache  # Seeding a generator takes a tenth of the time of a small fit.
def _draw_seed(random_state: Any) -> int:
    return int(check_random_state(random_state).randint(2**31 - 1))


@dataclass(frozen=True)
class SubproblemResult:
    """The kernel weights and SVM of one task, or of a batch. With a gate, `weights` are its training means."""

    weights: np.ndarray
    solution: DualSolution
    history: list[Any] = field(default_factory=list)
    gate: Any = None
    low_rank: bool = False


class WeightSearchResult(NamedTuple):
    """Kernel weights, (n_kernels,), and the history of the search that found them, if there was one."""

    weights: np.ndarray
    history: list[float]


# One item for each value of C, in ascending order.
WeightPath = list[WeightSearchResult]
SolutionPath = Iterator[SubproblemResult]


class WeightingMethod:
    """The interface between the estimators and a method that combines kernels.

    A subclass overrides `get_fixed_weights` if its weights do not depend on the data, and `compute_weights` if
    they do not depend on C. Otherwise it overrides `solve_path`, and `compute_weight_path` to support subsampling.
    """

    supports_batches = False  # Whether `solve_path` also accepts BatchedGrams with a batch of tasks.

    def get_fixed_weights(self, n_kernels: int) -> np.ndarray | None:
        """Return the kernel weights if they do not depend on the data, and otherwise None."""
        return None

    def compute_weights(self, grams: Grams, task: SVMTask, settings: SolverSettings) -> WeightSearchResult:
        """Return the kernel weights for all values of C."""
        if (weights := self.get_fixed_weights(len(grams.kernels))) is None:
            raise NotImplementedError
        return WeightSearchResult(weights, [])

    def compute_weight_path(self, grams: Grams, task: SVMTask, Cs: list[float], settings: SolverSettings) -> WeightPath:
        """Return the kernel weights for each of the ascending `Cs`."""
        return [self.compute_weights(grams, task, settings)] * len(Cs)

    def solve_path(self, grams: Grams, task: SVMTask, Cs: list[float], settings: SolverSettings) -> SolutionPath:
        """Yield the kernel weights and the SVM for each of the ascending `Cs`."""
        return solve_svm_path(grams, task, Cs, settings, self.compute_weight_path(grams, task, Cs, settings))

    def get_candidates(self, n_kernels: int) -> Sequence["WeightingMethod"]:
        """Return the methods among which cross-validation selects."""
        return [self]

    def simplify_for_size(self, n_samples: int) -> "WeightingMethod":
        """Return the simplest method that is equivalent on tasks of at most `n_samples` samples."""
        return self

    def adapt_to_subproblem(self, index: int, sample_indices: np.ndarray) -> "WeightingMethod":
        """Return the method for subproblem `index`, which uses the training samples at `sample_indices`."""
        return self

    @property
    def searches_once(self) -> bool:
        """Whether the weights found on all training samples are reused in each fold that selects C."""
        return False

    def search_weights(self, grams: Grams, task: SVMTask, settings: SolverSettings) -> "WeightingMethod":
        """Search for the weights and return a method that keeps them fixed. Called only if `searches_once`."""
        raise NotImplementedError


def solve_svm_path(
    grams: AnyGrams, task: SVMTask, Cs: list[float], settings: SolverSettings, weight_path: WeightPath
) -> SolutionPath:
    """Yield the SVM for each value of C and its item of `weight_path`, warm-started from the previous one."""
    solution, buffer = None, grams.allocate_buffer()
    for index, (C, (weights, history)) in enumerate(zip(Cs, weight_path, strict=True)):
        if index == 0 or weights is not weight_path[index - 1].weights:
            matrix = grams.build_matrix(weights, settings.squared, buffer)
        problem = task.make_dual_problem(C)
        coef_init = None if solution is None else make_warm_start(solution, problem, C / Cs[index - 1])
        solution = settings.solve(matrix, problem, coef_init)
        yield SubproblemResult(weights, solution, history)


def make_warm_start(solution: DualSolution, problem: DualProblem, C_ratio: float) -> np.ndarray:
    """Return initial coefficients for `problem`, whose C is `C_ratio` times that of `solution`.

    Scaling by `C_ratio` keeps bounded variables at their bounds. If few are bounded, the solution changes little
    with C, so for a larger C it is scaled only if that increases the objective.
    """
    coef, objective = solution.coef, solution.objective
    linear_term = np.vecdot(coef, problem.target) - (problem.epsilon and problem.epsilon * np.abs(coef).sum(axis=-1))
    should_scale = C_ratio < 1 or C_ratio * (linear_term - C_ratio * (linear_term - objective)) > objective
    return np.where(should_scale, C_ratio * coef.T, coef.T).T
