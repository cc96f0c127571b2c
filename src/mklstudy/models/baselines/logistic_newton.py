"""Newton's method for small binary logistic regressions, on which scikit-learn's overhead exceeds the solve."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.special import expit

MAX_HESSIAN_PRODUCTS = 2e7  # n_samples · n_features². Above this, L-BFGS is faster.
_TOL, _MAX_ITER, _MAX_HALVINGS = 1e-4, 100, 40
_INTERCEPT_JITTER = 1e-12


def compute_logistic_path(X: np.ndarray, y: np.ndarray, Cs: Sequence[float]) -> Iterator[tuple[np.ndarray, float]]:
    """Minimize Σ log(1 + exp(∓(xw + b))) + ‖w‖² / 2C for each C, starting from the previous solution.

    Args:
        X: Shape (n_samples, n_features).
        y: Shape (n_samples,), of 0 and 1.

    Yields:
        w of shape (n_features,), and b.
    """
    means = X.mean(axis=0, dtype=np.float64)
    design, coef = np.column_stack([X - means, np.ones(len(X))]), np.zeros(X.shape[1] + 1)
    for C in Cs:
        coef = _minimize_loss(design, y, np.append(np.full(X.shape[1], 1 / C), _INTERCEPT_JITTER), coef)
        yield coef[:-1], float(coef[-1] - means @ coef[:-1])


def _minimize_loss(design: np.ndarray, y: np.ndarray, penalties: np.ndarray, coef: np.ndarray) -> np.ndarray:
    """Take damped Newton steps from `coef` until the Newton decrement is below `_TOL` of the objective."""

    def compute_objective(coef: np.ndarray) -> float:
        return float(np.logaddexp(0, (1 - 2 * y) * (design @ coef)).sum() + penalties @ np.square(coef) / 2)

    objective = compute_objective(coef)
    for _ in range(_MAX_ITER):
        probabilities = expit(design @ coef)
        gradient = design.T @ (probabilities - y) + penalties * coef
        weighted = design * np.sqrt(probabilities * (1 - probabilities))[:, None]
        hessian = weighted.T @ weighted
        np.einsum("ii->i", hessian)[:] += penalties + 1e-13 * hessian.trace()
        step = cho_solve(cho_factor(hessian, overwrite_a=True, check_finite=False), gradient, check_finite=False)
        if gradient @ step <= _TOL * objective:
            return coef - step
        for _ in range(_MAX_HALVINGS):
            if (next_objective := compute_objective(coef - step)) <= objective - gradient @ step / 4:
                break
            step /= 2
        coef, objective = coef - step, next_objective
    return coef
