"""Solving many small classification problems in one compiled call."""

from functools import partial

import numpy as np

from multikernel._jit import as_runtime_bool, jit_alloc
from multikernel._kernels.batched import BatchedMatrices
from multikernel._kernels.matrix import KernelMatrix
from multikernel._svm.solver import dual
from multikernel._svm.solver.dual import DualSolution, solve_sequentially
from multikernel._svm.solver.smo import DualProblem
from multikernel._threads import run_cancellable


def solve_batch(
    matrices: BatchedMatrices, problem: DualProblem, coef_init: np.ndarray | None, tol: float, max_iter: int | None
) -> DualSolution:
    """Solve each problem of a batch as `dual.solve_dual` does, and return a batch.

    Args:
        matrices: (n_problems, n_samples, n_samples).
        problem: Its arrays are (n_problems, n_samples), and its `epsilon` and `total` are zero.
        coef_init: (n_problems, n_samples), the warm starts.
        tol: A scalar or (n_problems,).
    """
    n_problems, n_samples = shape = problem.target.shape
    coefs = np.zeros(shape) if coef_init is None else np.array(coef_init, np.float64, order="C")
    bounds, tols = np.stack([problem.lower, problem.upper], axis=1), np.full(n_problems, tol, np.float64)
    decisions, summaries = np.empty(shape), np.empty((n_problems, 4))
    arrays = matrices.values, np.ascontiguousarray(problem.target), bounds, tols, coefs, decisions, summaries
    max_iter, template = dual.resolve_max_iter(n_samples, max_iter), KernelMatrix.from_array(matrices.values[0])
    cost = dual.estimate_max_cost(n_samples, max_iter)
    chunk_size = max(1, int(dual.LONG_SOLVE_COST // cost))  # Python can handle Ctrl-C between chunks.
    for start in range(0, n_problems, chunk_size):
        chunk = tuple(array[start : start + chunk_size] for array in arrays)
        run_cancellable(partial(_solve_chunk, template, chunk, max_iter), long_running=cost > dual.LONG_SOLVE_COST)
    solution = DualSolution(coefs, decisions, *summaries.T)
    worst = (solution.violation - tols).argmax()
    dual.warn_if_not_converged(solution.violation[worst], solution.n_iter[worst], tols[worst])
    return solution


@jit_alloc
def _solve_chunk(template: KernelMatrix, arrays: tuple, max_iter: int, cancel_flag: np.ndarray) -> None:
    """Solve the problems in `arrays`, and write the results to its last three elements."""
    values, targets, bounds, tols, coefs, decisions, summaries = arrays
    for k in range(len(values)):
        for i in range(len(template.diagonal)):
            template.diagonal[i] = values[k, i, i]
        matrix = KernelMatrix(template.block, template.diagonal, values[k], template.slots, template.workspace)
        problem = DualProblem(targets[k], bounds[k, 0], bounds[k, 1], 0.0, 0.0)
        decision, summary = solve_sequentially(
            matrix, problem, bounds[k : k + 1], coefs[k : k + 1], as_runtime_bool(False), tols[k], max_iter, cancel_flag
        )
        for i in range(decisions.shape[1]):
            decisions[k, i] = decision[0, i]
        for i in range(summaries.shape[1]):
            summaries[k, i] = summary[0, i]
