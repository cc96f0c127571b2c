"""An iterative solver for the coefficients of a Gaussian process, which never holds the whole kernel matrix.

The kernel is split into a smooth part, which the kernel functions of some landmark samples L span, and the rough
remainder R = K − K_nL K_LL⁻¹ K_Ln. The smooth part is solved directly. Block Gauss–Seidel solves the remainder, on
which it converges quickly because R has no large eigenvalues. Alternating the two approaches the exact solution.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np
from scipy import linalg

from multikernel._gp.gaussian_process import factorize_cholesky, solve_cholesky

BlockFunction = Callable[[slice, slice], np.ndarray]

_STRIP_BYTES = 2**29
_MAX_BLOCK_SIZE = 2000
_JITTER = 1e-3  # Relative to the noise variance. Nearly equal landmarks would make their kernel matrix singular.


class BlockDescent:
    """The state of the solver.

    Parameters
    ----------
    compute_kernel : callable
        Returns K between two slices of the samples.
    compute_covariance : callable
        The same for K plus the noise that samples share, on and below the diagonal.
    noise_variances : ndarray of shape (n_samples,)
        The diagonal D of the independent noise.
    targets : ndarray of shape (n_samples, n_outputs)
    n_landmarks : int
        The first `n_landmarks` samples are the landmarks.
    """

    def __init__(
        self,
        compute_kernel: BlockFunction,
        compute_covariance: BlockFunction,
        noise_variances: np.ndarray,
        targets: np.ndarray,
        n_landmarks: int,
    ) -> None:
        self._compute_kernel, self._compute_covariance = compute_kernel, compute_covariance
        self._noise_variances, self._targets = noise_variances, targets
        self._landmarks = slice(0, n_landmarks)
        kernel = compute_kernel(self._landmarks, self._landmarks)
        self._block_size = min(_MAX_BLOCK_SIZE, _STRIP_BYTES // (len(targets) * kernel.itemsize))
        jitter = max(_JITTER * np.median(noise_variances), 100 * np.finfo(kernel.dtype).eps * kernel.diagonal().max())
        self._landmark_factor = factorize_cholesky(kernel + jitter * np.eye(n_landmarks))
        self._normal_matrix = np.eye(n_landmarks)  # I + UᵀD⁻¹U over the active samples, for the smooth features U.
        self._n_active = 0
        self._block_boundaries = [0]
        self._rough_coef = np.zeros_like(targets)
        self._smooth_coef = np.zeros((n_landmarks, targets.shape[1]))  # Added to the landmarks' coefficients.
        self._later_block_outputs = np.zeros_like(targets)  # What later blocks add to each sample's output.

    @property
    def coef(self) -> np.ndarray:
        """The coefficients of the active samples, with shape (n_active, n_outputs)."""
        coef = self._rough_coef[: self._n_active].copy()
        coef[self._landmarks] += self._smooth_coef
        return coef

    def run_sweep(self, n_active: int) -> None:
        """Update the first `n_active` samples, at the cost of half of K. `n_active` must not decrease."""
        is_first_sweep = len(self._block_boundaries) == 1
        self._add_blocks(n_active)
        if is_first_sweep:
            self._solve_smooth_part(self._targets[:n_active])
        previous_outputs, self._later_block_outputs = self._later_block_outputs, np.zeros_like(self._targets)
        residuals = self._targets[:n_active].copy()
        for block in self._iter_blocks():
            residuals[block] -= self._update_block(block, previous_outputs[block])
        self._solve_smooth_part(residuals - self._later_block_outputs[:n_active])

    def _add_blocks(self, n_active: int) -> None:
        """Divide the new samples into blocks. Existing boundaries stay: `_later_block_outputs` depends on them."""
        start = self._block_boundaries[-1]
        n_blocks = -((start - n_active) // self._block_size)
        self._block_boundaries += np.linspace(start, n_active, n_blocks + 1).astype(int).tolist()[1:]

    def _iter_blocks(self) -> Iterator[slice]:
        return (slice(start, stop) for start, stop in pairwise(self._block_boundaries))

    def _solve_triangular(self, values: np.ndarray, trans: str = "T") -> np.ndarray:
        return linalg.solve_triangular(self._landmark_factor, values, trans=trans, check_finite=False)

    def _update_block(self, block: slice, later_outputs: np.ndarray) -> np.ndarray:
        """Solve one block of the remainder. Return its outputs from this and earlier blocks, noise included."""
        strip = self._compute_covariance(block, slice(0, block.stop))
        landmark_kernel = self._compute_kernel(block, self._landmarks)
        earlier_kernel, covariance = strip[:, : block.start], np.tril(strip[:, block]).astype(np.float64)
        covariance += np.tril(covariance, -1).T
        covariance[np.diag_indices_from(covariance)] += self._noise_variances[block]
        earlier_outputs = earlier_kernel @ self._rough_coef[: block.start].astype(strip.dtype)
        outputs = earlier_outputs + covariance @ self._rough_coef[block]
        features = self._solve_triangular(landmark_kernel.T.astype(np.float64))
        residuals = self._targets[block] - outputs - later_outputs - landmark_kernel @ self._smooth_coef
        step = solve_cholesky(factorize_cholesky(covariance - features.T @ features), residuals)
        self._rough_coef[block] += step
        self._smooth_coef -= self._solve_triangular(features @ step, "N")
        self._later_block_outputs[: block.start] += (self._rough_coef[block].T.astype(strip.dtype) @ earlier_kernel).T
        return outputs + covariance @ step

    def _solve_smooth_part(self, residuals: np.ndarray) -> None:
        """Minimize the penalized squared error over the landmarks' coefficients, given the remainder's residuals."""
        right_side = np.zeros_like(self._smooth_coef)
        for block in self._iter_blocks():
            noise_std = np.sqrt(self._noise_variances[block])[:, None]
            landmark_kernel = self._compute_kernel(block, self._landmarks) / noise_std
            right_side += landmark_kernel.T @ (residuals[block] / noise_std)
            if block.start >= self._n_active:
                features = self._solve_triangular(landmark_kernel.T)
                self._normal_matrix += features @ features.T
        self._n_active = len(residuals)
        solution = solve_cholesky(factorize_cholesky(self._normal_matrix.copy()), self._solve_triangular(right_side))
        self._smooth_coef = self._solve_triangular(solution, "N")
