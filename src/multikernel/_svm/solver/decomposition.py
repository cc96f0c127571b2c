"""The exact solver for a kernel matrix that does not fit in memory.

Each round solves the dual problem on a working set, the samples in the matrix's cache, with all other variables
fixed. Between rounds, variables that violate the KKT conditions are added to the cache. Kβ is updated on the
active set in every round, and on all samples every few rounds. The stopping criterion is that of `dual.solve_dual`.
"""

import numpy as np

from multikernel._kernels.large_matrix import LargeKernelMatrix
from multikernel._kernels.matrix import add_matvec
from multikernel._svm.solver import dual
from multikernel._svm.solver.smo import ACTIVE_MARGIN, DualProblem

_INITIAL_WORKING_SET_SIZE = 256
_REDUCTION_FACTOR = 0.1  # A round ends at this fraction of its initial KKT violation.
_MAX_ROUNDS = 6  # After this many rounds, Kβ is updated on all samples and the active set is selected again.


class DecompositionSolver:
    """Maximizes J within the cache of `matrix`. The arguments are those of `dual.solve_dual`.

    Attributes:
        coef: β, (n_samples,).
        state: (3, n_samples), as in `smo`.
    """

    def __init__(self, matrix: LargeKernelMatrix, problem: DualProblem, max_iter: int | None, n_threads: int) -> None:
        n_samples = len(problem.target)
        self.matrix, self.problem, self.n_threads = matrix, problem, n_threads
        self.coef, self.state = np.zeros(n_samples), np.empty((3, n_samples))
        self.n_iter, self.max_iter, self.must_stop = 0, dual.resolve_max_iter(n_samples, max_iter), False
        self.rng = np.random.default_rng(0)

    def solve(self, coef_init: np.ndarray | None, tol: float) -> dual.DualSolution:
        """Iterate from `coef_init`, or from zero, until the KKT violation is at most `tol`."""
        problem, coef, state, indices = self.problem, self.coef, self.state, np.arange(len(self.coef))
        coef[:] = 0.0 if coef_init is None else coef_init
        dual.make_feasible(coef, problem.lower, problem.upper, problem.total)
        state[0] = self.matrix.matvec(coef, indices, self.n_threads)
        dual.update_slopes(state, problem, coef)
        while (violation := self._compute_max_violation(indices)) > tol and not self.must_stop:
            old_coef, old_K_coef, active_tol = coef.copy(), state[0].copy(), max(_REDUCTION_FACTOR * violation, tol)
            is_active = self._compute_violations(indices) >= -ACTIVE_MARGIN * violation
            is_active[self.matrix.cached_indices] = True
            active_set, shrunk_set = indices[is_active], indices[~is_active]
            for _ in range(_MAX_ROUNDS):
                if not (violation := self._compute_max_violation(active_set)) > active_tol or self.must_stop:
                    break
                self._run_round(active_set, violation, max(_REDUCTION_FACTOR * violation, tol / 2))
            K_step = self.matrix.matvec(coef - old_coef, shrunk_set, self.n_threads)
            state[0, shrunk_set] = old_K_coef[shrunk_set] + K_step
        dual.warn_if_not_converged(violation, self.n_iter, tol)
        objective = coef @ problem.target - problem.epsilon * np.abs(coef).sum() - coef @ state[0] / 2
        intercept = dual.compute_intercept(state, len(coef))
        return dual.DualSolution(coef, state[0] + intercept, intercept, float(objective), violation, self.n_iter)

    def _compute_max_violation(self, indices: np.ndarray) -> float:
        """Return the maximum KKT violation over pairs of the variables at `indices`."""
        up, down = self.state[0, indices] + self.state[1:, indices]
        return max(float(down.max() - up.min()), 0.0)

    def _compute_violations(self, indices: np.ndarray) -> np.ndarray:
        """Return each variable's KKT violation at the current intercept; negative if the condition is satisfied."""
        up, down = self.state[0, indices] + self.state[1:, indices]
        threshold = -dual.compute_intercept(np.ascontiguousarray(self.state[:, indices]), len(indices))
        violations = np.maximum(threshold - up, down - threshold)
        violations[[up.argmin(), down.argmax()]] = np.inf  # The maximal violating pair guarantees progress.
        return violations

    def _select_working_set(self, active_set: np.ndarray, max_violation: float) -> np.ndarray:
        """Return the cached indices and some new ones, truncated to the cache's capacity by KKT violation."""
        cached, capacity = self.matrix.cached_indices, self.matrix.capacity
        violations = np.full(len(self.coef), -np.inf)
        violations[active_set] = self._compute_violations(active_set)
        uncached = np.setdiff1d(active_set[violations[active_set] >= -ACTIVE_MARGIN * max_violation], cached)
        # Ties are broken at random, since the samples may be sorted by class.
        ranked = uncached[np.lexsort((self.rng.random(len(uncached)), -violations[uncached]))]
        indices = np.concatenate([cached, ranked[: min(max(_INITIAL_WORKING_SET_SIZE, len(cached)), capacity // 3)]])
        return indices[np.argsort(-violations[indices], kind="stable")[:capacity]]

    def _run_round(self, active_set: np.ndarray, max_violation: float, tol: float) -> None:
        """Maximize J over a new working set, and update Kβ on `active_set`."""
        matrix, (target, lower, upper, epsilon, _) = self.matrix, self.problem
        submatrix = matrix.cache_rows(self._select_working_set(active_set, max_violation), self.n_threads)
        indices, coef = matrix.cached_indices, self.coef[matrix.cached_indices]
        # The contribution of the fixed variables to Kβ is moved into the linear term.
        K_fixed = self.state[0, indices]
        add_matvec(K_fixed, submatrix, -coef)
        subproblem = DualProblem(target[indices] - K_fixed, lower[indices], upper[indices], epsilon, float(coef.sum()))
        solution = dual.solve_dual(submatrix, subproblem, coef, tol, self.max_iter - self.n_iter, warn=False)

        step, other_indices = np.zeros(len(self.coef)), np.setdiff1d(active_set, indices)
        step[indices], self.coef[indices] = solution.coef - coef, solution.coef
        self.state[0, indices] = K_fixed + solution.decision - solution.intercept
        self.state[0, other_indices] += matrix.matvec(step, other_indices, self.n_threads)
        dual.update_slopes(self.state, self.problem, self.coef)
        self.n_iter += int(solution.n_iter)
        self.must_stop = self.n_iter >= self.max_iter or solution.n_iter == 0  # Only rounding errors cause zero.
