"""The solver's Newton step: minimize over the free variables, subject to a constant sum."""

import numpy as np

from multikernel._jit import add_scaled, as_runtime_int, dot, jit_alloc, jit_noalloc

# Duplicate samples and low-rank kernels make the Hessian singular. With this relative ridge, a direction
# of zero curvature gets a long step, which the box constraints then truncate.
_RIDGE = 1e-11
_PANEL_SIZE = 32


@jit_noalloc
def _eliminate_from_row(system: np.ndarray, i: int, start: int, stop: int) -> None:
    """Eliminate the factorized rows start:stop from row i, four at a time to save loads and stores."""
    row = system[i, i:]
    unrolled_stop = stop - (stop - start) % 4
    for k in range(start, unrolled_stop, 4):
        a, b, c, d = system[k, i:], system[k + 1, i:], system[k + 2, i:], system[k + 3, i:]
        a0, b0, c0, d0 = a[0], b[0], c[0], d[0]
        for j in range(len(row)):
            row[j] = row[j] - a0 * a[j] - b0 * b[j] - c0 * c[j] - d0 * d[j]
    for k in range(unrolled_stop, stop):
        add_scaled(row, -system[k, i], system[k, i:])


@jit_noalloc
def _eliminate_from_row_pair(system: np.ndarray, i: int, start: int, stop: int) -> None:
    """Eliminate the rows start:stop, a multiple of four, from rows i and i + 1, which halves the loads."""
    row, next_row = system[i, i:], system[i + 1, i:]
    for k in range(start, stop, 4):
        a, b, c, d = system[k, i:], system[k + 1, i:], system[k + 2, i:], system[k + 3, i:]
        a0, b0, c0, d0, a1, b1, c1, d1 = a[0], b[0], c[0], d[0], a[1], b[1], c[1], d[1]
        for j in range(len(row)):
            aj, bj, cj, dj = a[j], b[j], c[j], d[j]
            row[j] = row[j] - a0 * aj - b0 * bj - c0 * cj - d0 * dj
            next_row[j] = next_row[j] - a1 * aj - b1 * bj - c1 * cj - d1 * dj


@jit_alloc
def _factorize_system(system: np.ndarray, cancel_flag: np.ndarray) -> None:
    """Overwrite [H | B] with [R | R⁻ᵀB], where RᵀR = H + ridge, by a blocked Cholesky factorization.

    Only the upper triangles of H and R are meaningful.
    """
    n_free = len(system)
    ridge = np.empty(n_free)
    for i in range(n_free):
        ridge[i] = _RIDGE * system[i, i] if system[i, i] > 0.0 else _RIDGE
    for start in range(0, n_free, _PANEL_SIZE):
        if cancel_flag[0]:
            return
        stop = min(start + _PANEL_SIZE, n_free)
        for i in range(start, stop):
            _eliminate_from_row(system, i, start, i)
            row = system[i, i:]
            row[0] = max(row[0], 0.0) + ridge[i]
            scale = 1.0 / np.sqrt(row[0])
            for j in range(len(row)):
                row[j] *= scale
        for i in range(stop, n_free - 1, 2):
            _eliminate_from_row_pair(system, i, start, stop)
        if (n_free - stop) % 2:
            _eliminate_from_row(system, n_free - 1, start, stop)


@jit_noalloc
def _remove_variable(system: np.ndarray, k: int, is_free: np.ndarray) -> None:
    """Remove variable k from the Cholesky factor, by Givens rotations of its row into the rows below."""
    is_free[k] = False
    for i in range(k + 1, len(system)):
        if is_free[i]:
            row, removed = system[i, i:], system[k, i:]
            scale = 1.0 / np.sqrt(row[0] ** 2 + removed[0] ** 2)
            cosine, sine = row[0] * scale, removed[0] * scale
            for j in range(len(row)):
                row[j], removed[j] = cosine * row[j] + sine * removed[j], cosine * removed[j] - sine * row[j]
    for j in range(k, system.shape[1]):
        system[k, j] = 0.0


@jit_noalloc
def _compute_direction(direction: np.ndarray, system: np.ndarray, is_free: np.ndarray) -> None:
    """Write the zero-sum Newton direction to `direction`.

    The gradient column of the factorized `system` is orthogonalized in place against its column of ones.
    """
    n = len(system)
    gradient_dot_ones, ones_dot_ones = 0.0, 0.0
    for i in range(n):
        gradient_dot_ones += system[i, n] * system[i, n + 1]
        ones_dot_ones += system[i, n + 1] ** 2
    total, n_free = 0.0, 0
    for i in range(n - 1, -1, -1):
        direction[i] = 0.0
        if is_free[i]:
            system[i, n] -= gradient_dot_ones / ones_dot_ones * system[i, n + 1]
            direction[i] = -(system[i, n] + dot(direction[i + 1 :], system[i, i + 1 :])) / system[i, i]
            total += direction[i]
            n_free += 1
    for i in range(n):
        if is_free[i]:
            direction[i] -= total / n_free


@jit_alloc
def minimize_on_face(
    system: np.ndarray, coef: np.ndarray, lower: np.ndarray, upper: np.ndarray, cancel_flag: np.ndarray
) -> None:
    """Move `coef` towards the minimum of a quadratic, subject to its bounds and a constant sum.

    A variable that reaches a bound is fixed there, and the minimization continues over the others.

    Args:
        system: (n, n + 2): the upper triangle of the Hessian, the gradient and a column of ones. Overwritten.
        coef: (n,), updated in place.
        lower, upper: (n,), the bounds.
        cancel_flag: (1,). The function returns early once another thread sets it.
    """
    n = len(coef)
    _factorize_system(system, cancel_flag)
    is_free, direction = np.ones(n, np.bool_), np.empty(n)
    for _ in range(n - 1):
        if cancel_flag[0]:
            return
        _compute_direction(direction, system, is_free)
        step_size, blocking_index = 1.0, as_runtime_int(-1)
        for i in range(n):
            distance_to_bound = (upper[i] if direction[i] > 0.0 else lower[i]) - coef[i]
            if abs(distance_to_bound) < step_size * abs(direction[i]):
                step_size, blocking_index = abs(distance_to_bound / direction[i]), i
        for i in range(n):
            coef[i] = min(max(coef[i] + step_size * direction[i], lower[i]), upper[i])
            system[i, n] *= 1.0 - step_size
        if blocking_index < 0:
            return
        coef[blocking_index] = upper[blocking_index] if direction[blocking_index] > 0.0 else lower[blocking_index]
        _remove_variable(system, blocking_index, is_free)
