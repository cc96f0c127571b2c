"""The exact solver for classification, regression and one-class learning.

It maximizes the dual objective

    J(β) = targetᵀβ − ε‖β‖₁ − ½ βᵀKβ,   subject to lower ≤ β ≤ upper and Σβ = total,

by sequential minimal optimization (SMO) with second-order working-set selection (Fan, Chen and Lin 2005),
alternated with Newton steps on the free variables. A sample whose bounds are both zero does not affect the
solution but still gets a decision value, so a validation fold needs no copy of the kernel matrix.
"""

import warnings
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from multikernel._jit import allocate_aligned, as_runtime_int, dot, jit_alloc, jit_noalloc
from multikernel._kernels.matrix import KernelMatrix, add_matvec
from multikernel._svm.solver.smo import ROUNDING_TOL, DualProblem, compute_slopes, optimize_dual
from multikernel._threads import run_cancellable

LONG_SOLVE_COST = 7e8  # Above this `estimate_max_cost`, a solve can delay Ctrl-C by most of a second.


class DualSolution(NamedTuple):
    """The solver's result. For a batch of problems, each field has a leading axis of length n_problems."""

    coef: np.ndarray  # β, (n_samples,)
    decision: np.ndarray  # Kβ + intercept, (n_samples,)
    intercept: Any
    objective: Any  # J(β)
    violation: Any  # The maximum KKT violation.
    n_iter: Any

    def take(self, indices: np.ndarray | int) -> Self:
        """Return the solutions at `indices` of a batch."""
        return type(self)(*[values[indices] for values in self])


def solve_dual(
    matrix: KernelMatrix,
    problem: DualProblem,
    coef_init: np.ndarray | None = None,
    tol: float = 1e-3,
    max_iter: int | None = None,
    warn: bool = True,
) -> DualSolution:
    """Maximize J until no pair of variables violates the KKT conditions by more than `tol`.

    Args:
        matrix: K, (n_samples, n_samples).
        coef_init: (n_samples,), a warm start such as the solution of a similar problem. It need not be feasible.
        max_iter: The maximum number of SMO iterations; by default 100,000 + 500 · n_samples.
        warn: Whether to issue a ConvergenceWarning if the solver stops above `tol`.
    """
    bounds = np.array([[problem.lower, problem.upper]])
    coefs_init = None if coef_init is None else np.asarray(coef_init)[None]
    return solve_for_bounds(matrix, problem, bounds, coefs_init, tol, max_iter, warn).take(0)


def solve_for_bounds(
    matrix: KernelMatrix,
    problem: DualProblem,
    bounds: np.ndarray,
    coefs_init: np.ndarray | None,
    tol: float,
    max_iter: int | None,
    warn: bool = True,
) -> DualSolution:
    """Solve `problem` once for each pair of bounds, and return a batch. See `solve_dual`.

    Args:
        bounds: (n_problems, 2, n_samples), which replace `problem.lower` and `problem.upper`.
        coefs_init: (n_problems, n_samples). If None, each solve starts from the previous solution.
    """
    n_problems, _, n_samples = bounds.shape
    coefs = np.zeros((n_problems, n_samples)) if coefs_init is None else np.array(coefs_init, np.float64, order="C")
    max_iter, chained = resolve_max_iter(n_samples, max_iter), coefs_init is None
    decisions, summaries = run_cancellable(
        lambda flag: solve_sequentially(matrix, problem, bounds, coefs, chained, float(tol), max_iter, flag),
        long_running=estimate_max_cost(n_samples, max_iter) > LONG_SOLVE_COST,
    )
    for _, _, violation, n_iter in summaries.tolist() if warn else ():
        warn_if_not_converged(violation, n_iter, tol)
    return DualSolution(coefs, decisions, *summaries.T)


def resolve_max_iter(n_samples: int, max_iter: int | None) -> int:
    """Return `max_iter`, or the default for `n_samples` if it is None."""
    return 100_000 + 500 * n_samples if max_iter is None else int(max_iter)


def estimate_max_cost(n_samples: int, max_iter: int) -> int:
    """Return a rough upper bound on the run time of a solve, in nanoseconds."""
    return max_iter * (n_samples + 100)


def warn_if_not_converged(violation: float, n_iter: float, tol: float) -> None:
    """Issue a ConvergenceWarning unless violation ≤ tol."""
    if not violation <= tol:
        warnings.warn(
            f"The solver stopped after {n_iter:.0f} iterations with a KKT violation of {violation:.3g}, "
            f"above tol={tol:g}. Scale the features, normalize the kernels or lower C.",
            ConvergenceWarning,
            stacklevel=3,
        )


@jit_noalloc
def update_slopes(state: np.ndarray, problem: DualProblem, coef: np.ndarray) -> None:
    """Write the result of `compute_slopes` for each variable to state[1] and state[2]."""
    target, lower, upper, epsilon, _ = problem
    for i in range(len(coef)):
        state[1, i], state[2, i] = compute_slopes(coef[i], target[i], lower[i], upper[i], epsilon)


@jit_noalloc
def make_feasible(coef: np.ndarray, lower: np.ndarray, upper: np.ndarray, total: float) -> None:
    """Clip `coef` to its bounds and restore Σβ = total, in place. Free variables are adjusted first."""
    excess, magnitude = -total, abs(total)
    for i in range(len(coef)):
        if coef[i] >= upper[i] * (1.0 - ROUNDING_TOL):
            coef[i] = upper[i]
        elif coef[i] <= lower[i] * (1.0 - ROUNDING_TOL):
            coef[i] = lower[i]
        excess += coef[i]
        magnitude += abs(coef[i])
    for only_free in (True, False):
        for i in range(len(coef)):
            if abs(excess) <= ROUNDING_TOL * magnitude:
                return
            if not only_free or (lower[i] < coef[i] < upper[i] and coef[i] != 0.0):
                adjusted = min(max(coef[i] - excess, lower[i]), upper[i])
                excess += adjusted - coef[i]
                coef[i] = adjusted


@jit_noalloc
def compute_intercept(state: np.ndarray, n_samples: int) -> float:
    """Return the mean intercept implied by the free variables; if there are none, the feasible range's midpoint."""
    total, n_free, min_up, max_down = 0.0, 0, np.inf, -np.inf
    for i in range(n_samples):
        up, down = state[0, i] + state[1, i], state[0, i] + state[2, i]
        min_up, max_down = min(min_up, up), max(max_down, down)
        if state[1, i] == state[2, i]:
            total, n_free = total + up, n_free + 1
    if n_free:
        return -total / n_free
    if np.isfinite(min_up) and np.isfinite(max_down):
        return -(min_up + max_down) / 2
    return -max_down if np.isfinite(max_down) else -min_up


@jit_alloc
def solve_sequentially(
    matrix: KernelMatrix,
    problem: DualProblem,
    bounds: np.ndarray,
    coefs: np.ndarray,
    chained: bool,
    tol: float,
    max_iter: int,
    cancel_flag: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Solve `problem` for each pair of `bounds`, (n_problems, 2, n_samples).

    Args:
        coefs: (n_problems, n_samples), the warm starts, which are overwritten with the solutions.
        chained: Whether each solve after the first starts from the previous solution instead.
        cancel_flag: (1,). The solves return early once another thread sets it.

    Returns:
        decisions: (n_problems, n_samples).
        summaries: (n_problems, 4): the intercept, objective, KKT violation and number of SMO iterations.
    """
    n_problems, n_samples = coefs.shape
    decisions, summaries = np.empty(coefs.shape), np.empty((n_problems, 4))
    state = allocate_aligned(as_runtime_int(3), n_samples)
    for k in range(n_problems):
        coef = coefs[k]
        if chained and k > 0:
            for i in range(n_samples):
                coef[i] = coefs[k - 1, i]
        current = DualProblem(problem.target, bounds[k, 0], bounds[k, 1], problem.epsilon, problem.total)
        make_feasible(coef, current.lower, current.upper, current.total)
        update_slopes(state, current, coef)
        n_iter, violation, l1_norm = 0, np.inf, 0.0
        # With very large kernel values, rounding errors accumulate in Kβ, so it is recomputed and checked again.
        for n_retries_left in range(3, -1, -1):
            state[0] = 0.0
            add_matvec(state[0], matrix, coef)
            n_remaining = max_iter - n_iter if n_retries_left else 0
            n_new, violation = optimize_dual(matrix, current, coef, state, tol, n_remaining, cancel_flag)
            n_iter += n_new
            l1_norm, max_diagonal = 0.0, 0.0
            for i in range(n_samples):
                l1_norm += abs(coef[i])
                max_diagonal = max(max_diagonal, matrix.diagonal[i])
            if n_new == 0 or ROUNDING_TOL * 1e-2 * l1_norm * max_diagonal < tol:
                break
        objective = dot(coef, problem.target) - problem.epsilon * l1_norm - 0.5 * dot(coef, state[0])
        intercept = compute_intercept(state, n_samples)
        for i in range(n_samples):
            decisions[k, i] = state[0, i] + intercept
        summaries[k, 0], summaries[k, 1], summaries[k, 2], summaries[k, 3] = intercept, objective, violation, n_iter
    return decisions, summaries
