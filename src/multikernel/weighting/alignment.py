"""Centered kernel alignment."""

import numpy as np
from scipy.optimize import nnls
from sklearn.base import BaseEstimator

from multikernel._kernels.grams import Grams
from multikernel._svm.base import AnyGrams, SolverSettings, SVMTask, WeightingMethod, WeightSearchResult
from multikernel.weighting.fixed import check_linear_combination, normalize_weights


class Alignment(WeightingMethod, BaseEstimator):
    """The non-negative weights that maximize the centered kernel's alignment with yyᵀ, scaled to sum to one.

    They minimize vᵀMv − 2vᵀa over v ≥ 0, where M[k, l] = ⟨Kₖ, Kₗ⟩ and a[k] = ⟨Kₖ, yyᵀ⟩ on centered kernels
    (Cortes, Mohri and Rostamizadeh 2012). If no kernel has a positive alignment, the weights are uniform.
    """

    supports_batches = True

    def compute_weights(self, grams: AnyGrams, task: SVMTask, settings: SolverSettings) -> WeightSearchResult:
        check_linear_combination(self, settings)
        if isinstance(grams, Grams):
            indices = np.flatnonzero(task.sample_weight)
            grams, task = grams.take(indices), task.take(indices)
        M, a = _compute_qp_terms(grams, task.y, task.sample_weight / task.sample_weight.sum(axis=-1, keepdims=True))
        term_weights = np.array([_solve_qp(M[index], a[index]) for index in np.ndindex(a.shape[:-1])]).reshape(a.shape)
        term_indices = grams.kernels.term_indices  # Identical kernels are one term, and share its weight equally.
        return normalize_weights((term_weights / np.bincount(term_indices))[..., term_indices])


def _compute_qp_terms(grams: AnyGrams, y: np.ndarray, sample_weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return M, (..., n_terms, n_terms), and a, (..., n_terms), accumulated over strips of the lower triangle.

    `y` and `sample_weight` are (..., n_samples), and `sample_weight` sums to one.
    """
    row_means = grams.matvec_terms(sample_weight)
    grand_means = row_means @ sample_weight[..., None]
    offsets = row_means - grand_means / 2
    sqrt_weight = np.sqrt(sample_weight)
    y_centered = sqrt_weight * (y - (sample_weight * y).sum(axis=-1, keepdims=True))
    M, a = np.zeros((*row_means.shape[:-1], row_means.shape[-2])), np.zeros(grand_means.shape)
    for start, strip in grams.iter_strips():
        stop = strip.shape[-1]
        strip -= offsets[..., start:stop, None]
        strip -= offsets[..., None, :stop]
        # By symmetry, the entries to the left of the diagonal block count twice.
        multipliers = np.where(np.arange(stop) < start, np.sqrt(2), 1.0)
        scales, targets = (
            (vector[..., start:stop, None] * (vector[..., None, :stop] * multipliers)).reshape(*y.shape[:-1], -1)
            for vector in (sqrt_weight, y_centered)
        )
        flat_strip = strip.reshape(*row_means.shape[:-1], -1)
        flat_strip *= scales[..., None, :]
        M += flat_strip @ flat_strip.swapaxes(-1, -2)
        a += flat_strip @ targets[..., None]
    is_constant = M.diagonal(axis1=-2, axis2=-1) <= (1e-12 * grand_means[..., 0]) ** 2
    return M, np.where(is_constant, 0.0, a[..., 0])


def _solve_qp(M: np.ndarray, a: np.ndarray) -> np.ndarray:
    """Minimize vᵀMv − 2vᵀa over v ≥ 0, by non-negative least squares on a square root of M.

    M has no negative entries, so a kernel with a ≤ 0 can only increase the objective and is left out.
    """
    v, indices = np.zeros(len(a)), np.flatnonzero(a > 0)
    if len(indices):
        scale = 1 / np.sqrt(M.diagonal()[indices])
        eigenvalues, eigenvectors = np.linalg.eigh(M[np.ix_(indices, indices)] * np.outer(scale, scale))
        sqrt_eigenvalues = np.sqrt(np.maximum(eigenvalues, 1e-13 * eigenvalues[-1]))
        rhs = eigenvectors.T @ (a[indices] * scale) / sqrt_eigenvalues
        v[indices] = scale * nnls(sqrt_eigenvalues[:, None] * eigenvectors.T, rhs, maxiter=100 * len(indices))[0]
    return v
