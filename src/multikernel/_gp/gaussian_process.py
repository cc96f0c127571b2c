"""A Gaussian process with an unknown constant mean, whose outputs share one covariance matrix.

With K the covariance of the targets Y, noise included, the precision that allows for the mean is
P = K⁻¹ − K⁻¹11ᵀK⁻¹ / 1ᵀK⁻¹1, and the coefficients are A = PY. Adding f(x) + f(z) to the kernel changes
neither, so kernels need no centering. Only the lower triangle of a symmetric matrix is read and written.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from multikernel._gp.lapack import run_cholesky_routine
from multikernel._gp.observations import Observations
from multikernel._serialization.registry import storable

_NEWTON_TOLERANCE = 0.01  # On the root mean square change of the outputs.


def factorize_cholesky(matrix: np.ndarray) -> np.ndarray:
    """Return LAPACK's upper Cholesky factor of `matrix`, which is overwritten."""
    factor = np.asfortranarray(matrix.T)
    if run_cholesky_routine("potrf", factor):
        raise ValueError(
            "The combined kernel is not positive semi-definite. Pass repair='clip' to each Custom, Distance "
            "or Precomputed kernel that may have negative eigenvalues."
        )
    return factor


def solve_cholesky(factor: np.ndarray, right_side: np.ndarray) -> np.ndarray:
    """Return K⁻¹ · right_side in float64, for `factor = factorize_cholesky(K)`."""
    return linalg.get_lapack_funcs("potrs", [factor])(factor, right_side.astype(factor.dtype))[0].astype(np.float64)


class Posterior:
    """The process conditioned on its targets.

    Parameters
    ----------
    covariance : ndarray of shape (n_samples, n_samples)
        K, which is overwritten.
    targets : ndarray of shape (n_samples, n_outputs)

    Attributes
    ----------
    coef : ndarray of shape (n_samples, n_outputs)
        A. The output at x is k(x, samples) · coef + intercept.
    intercept : ndarray of shape (n_outputs,)
    log_likelihood : float
        The restricted log marginal likelihood, up to a constant.
    """

    def __init__(self, covariance: np.ndarray, targets: np.ndarray) -> None:
        n_samples, n_outputs = targets.shape
        self.targets = targets
        self._precision: np.ndarray | None = None
        self._factor = factorize_cholesky(covariance)
        solution = solve_cholesky(self._factor, np.column_stack([targets, np.ones(n_samples)]))
        self._inverse_row_sums = solution[:, -1]
        self._inverse_sum = self._inverse_row_sums.sum()
        self.intercept = solution[:, :-1].sum(axis=0) / self._inverse_sum
        self.coef = solution[:, :-1] - np.outer(self._inverse_row_sums, self.intercept)
        log_determinant = 2 * np.log(self._factor.diagonal(), dtype=np.float64).sum() + np.log(self._inverse_sum)
        self.log_likelihood = -(np.vdot(targets, self.coef) + n_outputs * log_determinant) / 2

    @property
    def precision(self) -> np.ndarray:
        """P. It overwrites the Cholesky factor, so `predict_variance` is unavailable afterwards."""
        # Before Python 3.12, `cached_property` has one lock for all instances, which would serialize the threads.
        if self._precision is None:
            self._precision = self._compute_precision()
        return self._precision

    def _compute_precision(self) -> np.ndarray:
        inverse = vars(self).pop("_factor")
        run_cholesky_routine("potri", inverse)
        add_rank_one = linalg.get_blas_funcs("syr", [inverse])
        return add_rank_one(-1 / self._inverse_sum, self._inverse_row_sums, a=inverse, overwrite_a=True).T

    def predict_held_out(self, group_blocks: Sequence[np.ndarray] = ()) -> tuple[np.ndarray, np.ndarray]:
        """Return each sample's output and its target's variance under the process without that sample's group.

        The residuals of a group g are (P_gg)⁻¹ A_g. A sample in none of `group_blocks` is a group of its own.
        """
        variances = 1 / self.precision.diagonal().astype(np.float64)
        residuals = self.coef * variances[:, None]
        for indices in group_blocks:
            rows, columns = indices[:, :, None], indices[:, None, :]
            blocks = self.precision[np.maximum(rows, columns), np.minimum(rows, columns)]
            covariances = np.linalg.inv(blocks.astype(np.float64))
            residuals[indices] = covariances @ self.coef[indices]
            variances[indices] = np.einsum("gii->gi", covariances)
        return self.targets - residuals, variances

    def predict_variance(self, cross_kernel: np.ndarray, prior_variances: np.ndarray) -> np.ndarray:
        """Return the variance at new samples, from their kernel with the training samples, (n_new, n_samples)."""
        whitened = linalg.solve_triangular(self._factor, cross_kernel.T, trans="T", check_finite=False)
        mean_variances = (1 - cross_kernel @ self._inverse_row_sums) ** 2 / self._inverse_sum
        return prior_variances - np.square(whitened).sum(axis=0) + mean_variances


@storable("noise variances")
@dataclass(frozen=True)
class Noise:
    """The components of the training targets' covariance that new samples do not share."""

    variance: float  # Of a sample with unit precision.
    group_variance: float = 0.0  # The weight of the same-group kernel.


def add_group_kernel(
    out: np.ndarray, variance: float, groups: np.ndarray | None, rows: slice = slice(None), columns: slice = slice(None)
) -> None:
    """Add `variance` to the entries of `out` whose row and column are in the same group."""
    if groups is not None:
        np.add(out, variance, out=out, where=np.equal.outer(groups[rows], groups[columns]), casting="unsafe")


def compute_posterior(
    kernel: np.ndarray, noise: Noise, observations: Observations, initial_outputs: np.ndarray | None = None
) -> Posterior:
    """Condition a process on `observations`, by Laplace's approximation if the likelihood is not Gaussian.

    Parameters
    ----------
    kernel : ndarray of shape (n_samples, n_samples)
        The kernel matrix, which is overwritten.
    initial_outputs : ndarray of shape (n_samples, n_outputs), optional
        The starting point of Newton's method.
    """
    likelihood = observations.likelihood
    add_group_kernel(kernel, noise.group_variance, observations.random_effect_groups)
    outputs = np.zeros_like(observations.targets) if initial_outputs is None else initial_outputs
    for n_remaining in reversed(range(likelihood.max_newton_iterations)):
        targets, precisions = likelihood.linearize(outputs, observations.effective_weights)
        covariance = kernel.copy() if n_remaining else kernel
        np.einsum("ii->i", covariance)[:] += noise.variance / precisions
        posterior = Posterior(covariance, targets)
        previous_outputs, outputs = outputs, targets - noise.variance / precisions[:, None] * posterior.coef
        if np.std(outputs - previous_outputs) < _NEWTON_TOLERANCE:
            break
    return posterior
