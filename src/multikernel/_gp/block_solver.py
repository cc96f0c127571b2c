"""Fitting a process to more samples than a kernel matrix in memory allows."""

import numpy as np

from multikernel._gp.block_descent import BlockDescent
from multikernel._gp.gaussian_process import Noise, add_group_kernel
from multikernel._gp.kernel_matrix import KernelMatrix
from multikernel._gp.observations import Observations
from multikernel._gp.progress import ParallelContext

_N_SWEEPS = 3
_N_LANDMARKS = 1500
_MAX_NEWTON_ITERATIONS = 3


def solve_in_blocks(
    matrix: KernelMatrix, noise: Noise, observations: Observations, n_validation: int, context: ParallelContext
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the coefficients, the intercept, and the held-out outputs of the last `n_validation` samples.

    The validation samples join after the first sweep. A constant kernel of one models the unknown mean.
    """
    n_samples, likelihood = len(observations), observations.likelihood
    n_fitted, diagonal = n_samples - n_validation, matrix.compute_diagonal() + 1

    def compute_kernel(rows: slice, columns: slice, lower: bool = False) -> np.ndarray:
        block = matrix.compute_block(rows, columns, context, lower)
        block += 1
        indices = np.arange(max(rows.start, columns.start), min(rows.stop, columns.stop))
        block[indices - rows.start, indices - columns.start] = diagonal[indices]
        return block

    def compute_covariance(rows: slice, columns: slice) -> np.ndarray:
        block = compute_kernel(rows, columns, lower=True)
        add_group_kernel(block, noise.group_variance, observations.random_effect_groups, rows, columns)
        return block

    n_landmarks = min(_N_LANDMARKS, n_fitted)
    n_iterations = min(likelihood.max_newton_iterations, _MAX_NEWTON_ITERATIONS)
    n_sweeps = n_iterations + _N_SWEEPS - 1
    n_entries = n_samples * (n_sweeps * (n_samples + 1000) / 2 + (2 * n_sweeps + 1) * n_landmarks)
    outputs = np.zeros_like(observations.targets)
    with context.show_progress("Refitting in blocks", n_entries):
        for n_remaining in reversed(range(n_iterations)):
            targets, precisions = likelihood.linearize(outputs, observations.effective_weights)
            descent = BlockDescent(
                compute_kernel, compute_covariance, noise.variance / precisions, targets, n_landmarks
            )
            descent.run_sweep(n_fitted)
            outputs = matrix.multiply(descent.coef, context, 0 if n_remaining else n_fitted) + descent.coef.sum(axis=0)
        for _ in range(_N_SWEEPS - 1):
            descent.run_sweep(n_samples)
    return descent.coef, descent.coef.sum(axis=0), outputs
