"""The solver's inner loop: SMO iterations, Newton steps, and shrinking to an active set.

The functions share these arguments:

- `coef`, (n_samples,): the dual variables β, updated in place.
- `state`, (3, at least n_samples): Kβ, followed by the `up` and `down` values of `compute_slopes`.
- `cancel_flag`, (1,): a function returns early once another thread sets it.
"""

from typing import NamedTuple

import numpy as np

from multikernel._jit import (
    add_scaled,
    allocate_aligned,
    as_runtime_bool,
    as_runtime_int,
    from_bits,
    jit_alloc,
    jit_forceinline,
    jit_inline,
    jit_noalloc,
    to_bits,
)
from multikernel._kernels.matrix import KernelMatrix, add_matvec, load_row
from multikernel._svm.solver.newton import minimize_on_face

ROUNDING_TOL = 1e-12
ACTIVE_MARGIN = 0.25  # A variable stays active if its KKT slack is below this fraction of the maximum violation.
_MAX_SYSTEM_SIZE = 4000  # A Newton system or a shrunk kernel matrix of this size takes 128 MB.
_MAX_INT64 = 2**63 - 1
_CHECK_INTERVAL = 16  # SMO iterations between checks for a Newton step, shrinking and cancellation.
_SIMD_PADDING = 32  # A vectorized loop whose length is a multiple of this has no scalar remainder.


class DualProblem(NamedTuple):
    """The linear terms and constraints of J (see `dual`). Each array is (n_samples,), with lower ≤ 0 ≤ upper."""

    target: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    epsilon: float = 0.0
    total: float = 0.0


@jit_forceinline
def compute_slopes(value: float, target: float, lower: float, upper: float, epsilon: float) -> tuple[float, float]:
    """Return the right (`up`) and left (`down`) derivatives of −J at βᵢ = `value`, minus (Kβ)ᵢ.

    A derivative is infinite if a bound blocks its direction. The two are equal if and only if βᵢ is free.
    """
    up = (epsilon if value >= 0.0 else -epsilon) - target
    down = (epsilon if value > 0.0 else -epsilon) - target
    return (up if value < upper else np.inf), (down if value > lower else -np.inf)


@jit_forceinline
def _make_sort_key(value: float, index: int, mask: int) -> int:
    """Return an integer ordered like `value`, with `index` in the low bits `mask`, so that argmin vectorizes."""
    bits = to_bits(value)
    return ((bits ^ _MAX_INT64 if bits < 0 else bits) & ~mask) | index


@jit_forceinline
def _update_and_select_first(
    K_coef: np.ndarray, step: float, row_i: np.ndarray, row_j: np.ndarray, up: np.ndarray, mask: int
) -> int:
    """Add step · (row_i − row_j) to Kβ, and return the index of the smallest right derivative of −J."""
    best_key = _MAX_INT64
    for k in range(len(K_coef)):
        K_coef[k] += step * (row_i[k] - row_j[k])
        best_key = min(best_key, _make_sort_key(K_coef[k] + up[k], k, mask))
    return best_key & mask


@jit_forceinline
def _select_second(
    K_coef: np.ndarray, down: np.ndarray, slope_i: float, diagonal: np.ndarray, row_i: np.ndarray, i: int, mask: int
) -> tuple[int, float]:
    """Return the index j with the largest second-order gain for the pair (i, j), and the maximum KKT violation."""
    best_key, violation_bits, K_ii = 0, 0, diagonal[i]
    min_curvature = ROUNDING_TOL * K_ii if K_ii > 0.0 else ROUNDING_TOL
    for k in range(len(K_coef)):
        violation = K_coef[k] + down[k] - slope_i
        curvature = K_ii + diagonal[k] - 2.0 * row_i[k]
        gain = violation * abs(violation) / (curvature if curvature > min_curvature else min_curvature)
        best_key = max(best_key, (to_bits(gain) & ~mask) | k)
        violation_bits = max(violation_bits, to_bits(violation))
    return best_key & mask, from_bits(violation_bits)


@jit_forceinline
def _apply_step(value: float, step: float, bound: float) -> float:
    """Return value + step, or exactly `bound` if the step reaches it up to rounding."""
    return bound if abs(bound - value) <= abs(step) * (1.0 + ROUNDING_TOL) else value + step


@jit_noalloc
def _run_smo(
    matrix: KernelMatrix, problem: DualProblem, coef: np.ndarray, state: np.ndarray, tol: float, max_iter: int
) -> tuple[int, float]:
    """Run at most `max_iter` SMO iterations; return their number and the remaining KKT violation."""
    target, lower, upper, epsilon, _ = problem
    K_coef, up, down = state[0, : len(coef)], state[1], state[2]
    diagonal, rows, slots = matrix.diagonal, matrix.rows, matrix.slots
    mask = 1
    while mask < len(coef):
        mask = 2 * mask + 1
    n_iter, i = 0, _update_and_select_first(K_coef, 0.0, diagonal, diagonal, up, mask)
    while True:
        row_i = rows[slots[i] if slots[i] >= 0 else load_row(matrix, i)]
        j, violation = _select_second(K_coef, down, K_coef[i] + up[i], diagonal, row_i, i, mask)
        if not violation > tol or n_iter == max_iter:
            return n_iter, violation
        row_j = rows[slots[j] if slots[j] >= 0 else load_row(matrix, j)]
        curvature = diagonal[i] + diagonal[j] - 2.0 * row_i[j]
        if curvature < -1e-4 * (diagonal[i] + diagonal[j]):
            raise ValueError("The kernel matrix is not positive semi-definite.")
        bound_i = 0.0 if coef[i] < 0.0 else upper[i]
        bound_j = 0.0 if coef[j] > 0.0 else lower[j]
        step = min(bound_i - coef[i], coef[j] - bound_j)
        pair_violation = K_coef[j] + down[j] - K_coef[i] - up[i]
        if pair_violation < step * curvature:
            step = pair_violation / curvature
        coef[i], coef[j] = _apply_step(coef[i], step, bound_i), _apply_step(coef[j], -step, bound_j)
        for k in (i, j):
            up[k], down[k] = compute_slopes(coef[k], target[k], lower[k], upper[k], epsilon)
        i = _update_and_select_first(K_coef, step, row_i, row_j, up, mask)
        n_iter += 1


@jit_inline
def _take_newton_step(
    matrix: KernelMatrix, problem: DualProblem, coef: np.ndarray, state: np.ndarray, cancel_flag: np.ndarray
) -> None:
    """Minimize −J over the free variables. The step is rejected if rounding keeps it from decreasing −J."""
    target, lower, upper, epsilon, _ = problem
    K_coef, up, down = state[0, : len(coef)], state[1], state[2]
    free_set = _find_free_set(state, len(coef))
    n_free = len(free_set)
    system, face = np.zeros((n_free, n_free + 2)), np.empty((3, n_free))  # `face` stores β and its two bounds.
    _copy_submatrix(system, matrix, free_set, as_runtime_bool(True))
    for k, i in enumerate(free_set):
        system[k, n_free], system[k, n_free + 1] = K_coef[i] + up[i] - K_coef[free_set[0]] - up[free_set[0]], 1.0
        face[0, k] = coef[i]
        face[1, k] = 0.0 if coef[i] > 0.0 else lower[i]
        face[2, k] = 0.0 if coef[i] < 0.0 else upper[i]
    minimize_on_face(system, face[0], face[1], face[2], cancel_flag)

    step, K_step = np.zeros(len(coef)), np.zeros(len(coef))
    for k, i in enumerate(free_set):
        step[i] = face[0, k] - coef[i]
    add_matvec(K_step, matrix, step)
    loss_change = 0.0
    for i in free_set:
        loss_change += step[i] * (K_coef[i] + up[i] + 0.5 * K_step[i])
    if loss_change < 0.0:
        add_scaled(K_coef, 1.0, K_step)
        for k, i in enumerate(free_set):
            coef[i] = face[0, k]
            up[i], down[i] = compute_slopes(coef[i], target[i], lower[i], upper[i], epsilon)


@jit_alloc
def _find_free_set(state: np.ndarray, n_samples: int) -> np.ndarray:
    """Return the indices of the free variables."""
    indices, n_free = np.empty(n_samples, np.int64), 0
    for i in range(n_samples):
        indices[n_free] = i
        n_free += state[1, i] == state[2, i]
    return indices[:n_free]


@jit_noalloc
def _copy_submatrix(out: np.ndarray, matrix: KernelMatrix, indices: np.ndarray, upper_only: bool) -> None:
    """Copy K[indices][:, indices], or only its upper triangle, to the top left of `out`."""
    for i in range(len(indices)):
        start = i if upper_only else 0
        row, out_row, columns = matrix.rows[load_row(matrix, indices[i])], out[i, start:], indices[start:]
        for j in range(len(columns)):
            out_row[j] = row[np.uint64(columns[j])]


@jit_forceinline
def _is_active(state: np.ndarray, i: int, min_slope: float, violation: float) -> bool:
    """Return whether variable i is in a violating pair, or within `ACTIVE_MARGIN` of being in one."""
    up, down = state[0, i] + state[1, i] - min_slope, state[0, i] + state[2, i] - min_slope
    return (up <= (1 + ACTIVE_MARGIN) * violation) | (down >= -ACTIVE_MARGIN * violation)


@jit_noalloc
def _count_variables(state: np.ndarray, n_samples: int, violation: float) -> tuple[int, int, float]:
    """Return the numbers of free and of active variables, and the smallest right derivative of −J."""
    min_key = _MAX_INT64
    for i in range(n_samples):
        min_key = min(min_key, _make_sort_key(state[0, i] + state[1, i], 0, 0))
    n_free, n_active, min_slope = 0, 0, from_bits(_make_sort_key(from_bits(min_key), 0, 0))
    for i in range(n_samples):
        n_free += state[1, i] == state[2, i]
        n_active += _is_active(state, i, min_slope, violation)
    return n_free, n_active, min_slope


@jit_forceinline
def _estimate_newton_cost(n_free: int, n_samples: int) -> float:
    """Return the approximate cost of a Newton step, in SMO iterations."""
    return (n_free**3 / 30 + 4 * n_free**2 + n_free * n_samples / 4) / (n_samples + 100)


@jit_forceinline
def _estimate_shrinking_cost(n_active: int, n_samples: int) -> float:
    """Return the approximate number of SMO iterations that amortizes copying the active set's submatrix."""
    is_much_smaller = n_active + 100 < 0.7 * n_samples
    return n_active * (n_active + n_samples / 2) / (n_samples - n_active) if is_much_smaller else np.inf


@jit_alloc
def _alternate_steps(
    matrix: KernelMatrix,
    problem: DualProblem,
    coef: np.ndarray,
    state: np.ndarray,
    tol: float,
    max_iter: int,
    can_shrink: bool,
    cancel_flag: np.ndarray,
) -> tuple[int, float]:
    """Alternate SMO iterations and Newton steps, with about equal time for each.

    If `can_shrink`, return as soon as shrinking is worth its cost.

    Returns:
        The number of SMO iterations and the remaining KKT violation.
    """
    n_iter, last_newton_iter = 0, 0
    while True:
        n_new, violation = _run_smo(matrix, problem, coef, state, tol, min(_CHECK_INTERVAL, max_iter - n_iter))
        n_iter += n_new
        if not violation > tol or n_iter >= max_iter or cancel_flag[0]:
            return n_iter, violation
        n_free, n_active, _ = _count_variables(state, len(coef), violation)
        if 2 < n_free <= _MAX_SYSTEM_SIZE and n_iter - last_newton_iter >= _estimate_newton_cost(n_free, len(coef)):
            _take_newton_step(matrix, problem, coef, state, cancel_flag)
            last_newton_iter = n_iter
        elif can_shrink and n_active <= _MAX_SYSTEM_SIZE and n_iter >= _estimate_shrinking_cost(n_active, len(coef)):
            return n_iter, violation


@jit_inline
def _solve_active_set(
    matrix: KernelMatrix,
    problem: DualProblem,
    coef: np.ndarray,
    state: np.ndarray,
    violation: float,
    tol: float,
    max_iter: int,
    cancel_flag: np.ndarray,
) -> int:
    """Optimize a contiguous copy of the active variables, padded with fixed ones; return the SMO iteration count."""
    _, _, min_slope = _count_variables(state, len(coef), violation)
    active_set, n_active = np.empty(len(coef), np.int64), 0
    for k in range(len(coef)):
        active_set[n_active] = k
        n_active += _is_active(state, k, min_slope, violation)
    active_set, n_padded = active_set[:n_active], n_active + -n_active % _SIMD_PADDING
    rows, buffer = allocate_aligned(n_active, n_padded), allocate_aligned(as_runtime_int(8), n_padded)
    rows[:, n_active:], buffer[:] = 0.0, 0.0
    _copy_submatrix(rows, matrix, active_set, as_runtime_bool(False))
    sub_state, sub_coef, diagonal = buffer[:3], buffer[3], buffer[7]
    sub_problem = DualProblem(buffer[4], buffer[5], buffer[6], problem.epsilon, problem.total)
    sub_state[1], sub_state[2] = np.inf, -np.inf
    slots = np.zeros(n_padded + 1, np.int64)
    for k, i in enumerate(active_set):
        sub_state[0, k], sub_state[1, k], sub_state[2, k] = state[0, i], state[1, i], state[2, i]
        buffer[4, k], buffer[5, k], buffer[6, k] = problem.target[i], problem.lower[i], problem.upper[i]
        sub_coef[k], diagonal[k], slots[k] = coef[i], matrix.diagonal[i], k
    sub_matrix, can_shrink = KernelMatrix(matrix.block, diagonal, rows, slots, matrix.workspace), as_runtime_bool(False)
    n_iter, _ = _alternate_steps(sub_matrix, sub_problem, sub_coef, sub_state, tol, max_iter, can_shrink, cancel_flag)

    step = np.zeros(len(coef))
    for k, i in enumerate(active_set):
        step[i], coef[i] = sub_coef[k] - coef[i], sub_coef[k]
        state[1, i], state[2, i] = sub_state[1, k], sub_state[2, k]
    add_matvec(state[0], matrix, step)
    return n_iter


@jit_inline
def optimize_dual(
    matrix: KernelMatrix,
    problem: DualProblem,
    coef: np.ndarray,
    state: np.ndarray,
    tol: float,
    max_iter: int,
    cancel_flag: np.ndarray,
) -> tuple[int, float]:
    """Run at most `max_iter` SMO iterations; return their number and the KKT violation over all variables."""
    n_iter, shrink = 0, as_runtime_bool(True)
    while True:
        n_new, violation = _alternate_steps(matrix, problem, coef, state, tol, max_iter - n_iter, shrink, cancel_flag)
        n_iter += n_new
        if not violation > tol or n_iter >= max_iter or cancel_flag[0]:
            return n_iter, violation
        n_iter += _solve_active_set(matrix, problem, coef, state, violation, tol, max_iter - n_iter, cancel_flag)
