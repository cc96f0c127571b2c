"""The low-rank approximation: a linear SVM on Nyström features of the combined kernel."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular
from scipy.linalg.blas import dsyrk
from scipy.linalg.lapack import dpstrf
from scipy.optimize import brentq
from sklearn.exceptions import ConvergenceWarning

from multikernel import memory
from multikernel._kernels.grams import Grams
from multikernel._svm.base import (
    SolutionPath,
    SolverSettings,
    SubproblemResult,
    SVMTask,
    WeightingMethod,
    solve_svm_path,
)
from multikernel._svm.solver.dual import DualSolution
from multikernel._svm.subsampling import SubsampledWeighting, draw_subsample
from multikernel._threads import map_in_threads

DEFAULT_WEIGHT_ROWS = 2000
_MAX_PILOT_SAMPLES = 2000
_BATCH_SIZE = 1024
_SMOOTHING_WIDTHS = (2.0, 0.5, 0.1, 0.02)
_MAX_NEWTON_STEPS = 200
_MAX_STEP_SIZE = 4.0


@dataclass(frozen=True)
class LowRankMethod(WeightingMethod):
    """Fits a classifier on `rank` landmarks, in time and memory linear in n_samples.

    It fits the exact classifier instead if that is expected to be at least as fast.
    """

    weighting: SubsampledWeighting
    rank: int
    n_features: int  # The number that the kernels read, which determines the cost of a kernel value.

    @property
    def max_exact_support(self) -> float:
        """The number of support vectors up to which the exact fit is faster.

        For each sample, the exact fit evaluates the kernel against each support vector a few times. The low-rank
        fit evaluates it against each landmark, and then takes O(rank²) operations. The constants are about three
        times the measured break-even point, since wrongly choosing the exact fit still gives the better model.
        """
        return self.rank * max(3, (700 + 2 * self.rank) / (100 + self.n_features))

    def get_candidates(self, n_kernels: int) -> Sequence[WeightingMethod]:
        return [replace(self, weighting=candidate) for candidate in self.weighting.get_candidates(n_kernels)]

    def simplify_for_size(self, n_samples: int) -> WeightingMethod:
        return self.weighting.simplify_for_size(n_samples) if n_samples <= self.max_exact_support else self

    @property
    def searches_once(self) -> bool:
        return self.weighting.searches_once

    def search_weights(self, grams: Grams, task: SVMTask, settings: SolverSettings) -> WeightingMethod:
        return replace(self, weighting=self.weighting.search_weights(grams, task, settings))

    def solve_path(self, grams: Grams, task: SVMTask, Cs: list[float], settings: SolverSettings) -> SolutionPath:
        weight_path = self.weighting.compute_weight_path(grams, task, Cs, settings)
        n_support = n_samples = float(np.count_nonzero(task.sample_weight))
        if n_samples > self.max_exact_support:
            # Extrapolate the fraction of support vectors from a pilot fit, in which it tends to be higher.
            pilot = draw_subsample(task, min(_MAX_PILOT_SAMPLES, int(n_samples) // 4 + 2), settings.seed)
            (result,) = solve_svm_path(grams.take(pilot), task.take(pilot), Cs[-1:], settings, weight_path[-1:])
            n_support = n_samples * int(np.count_nonzero(result.solution.coef)) / len(pilot)
        if n_support <= self.max_exact_support:
            yield from solve_svm_path(grams.cache_pairwise_values(), task, Cs, settings, weight_path)
            return

        landmarks = draw_subsample(task, self.rank, settings.seed)
        n_floats = (len(grams) + 5 * len(landmarks)) * len(landmarks)
        memory.check_available(n_floats, f"The rank-{self.rank:,} approximation of {len(grams):,} rows", "Lower rank.")
        for index, (C, (weights, history)) in enumerate(zip(Cs, weight_path, strict=True)):
            if index == 0 or weights is not weight_path[index - 1].weights:
                Z = np.empty((0, 0))  # Free the previous features before allocating new ones.
                Z, basis_indices, factor = _compute_nystroem_features(grams, weights, landmarks, settings)
                w = np.zeros(Z.shape[1])
            w, n_iter = fit_linear_svm(Z, task.y, C * task.sample_weight, w)
            coef, decision = np.zeros(len(grams)), Z @ w
            coef[basis_indices] = solve_triangular(factor, w[:-1])
            objective = w[:-1] @ w[:-1] / 2 + C * task.sample_weight @ np.maximum(1 - task.y * decision, 0)
            solution = DualSolution(coef, decision, w[-1], objective, np.nan, n_iter)
            yield SubproblemResult(weights, solution, history, low_rank=True)


def _compute_nystroem_features(
    grams: Grams, weights: np.ndarray, landmarks: np.ndarray, settings: SolverSettings
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Compute Nyström features of the kernel K that `weights` combines, from the samples at `landmarks`.

    Returns:
        Z: (n_samples, rank + 1), equal to [K(x, basis) R⁻¹, 1].
        basis_indices: (rank,), the linearly independent landmarks.
        R: (rank, rank), upper triangular with RᵀR = K(basis, basis).
    """
    landmark_samples = grams.samples.take(landmarks)
    K = grams.kernels.compute_matrix(weights, landmark_samples, landmark_samples, settings.squared)
    # Pivoting drops the landmarks that lie in the span of the others.
    factor, pivots, rank, _ = dpstrf(K, tol=1e-9 * K.diagonal().max())
    basis_indices, factor = landmarks[pivots[:rank] - 1], np.triu(factor[:rank, :rank])
    basis, Z = grams.samples.take(basis_indices), np.ones((len(grams), rank + 1))

    def transform_batch(start: int) -> None:
        batch = slice(start, start + _BATCH_SIZE)
        K_batch = grams.kernels.compute_matrix(weights, grams.samples.take(batch), basis, settings.squared)
        Z[batch, :-1] = solve_triangular(factor, K_batch.T, "T", overwrite_b=True, check_finite=False).T

    list(map_in_threads(transform_batch, range(0, len(grams), _BATCH_SIZE), settings.n_threads))
    return Z, basis_indices, factor


def fit_linear_svm(Z: np.ndarray, y: np.ndarray, costs: np.ndarray, w: np.ndarray) -> tuple[np.ndarray, int]:
    """Minimize ½‖w‖² + Σᵢ costs[i] · max(0, 1 − yᵢ Zᵢ·w); return w and the number of Newton steps.

    Newton's method runs on a hinge loss that is quadratically smoothed over each of `_SMOOTHING_WIDTHS` in turn.
    Only samples in the quadratic region contribute to the Hessian, so the later steps are cheap.

    Args:
        Z: (n_samples, n_features), whose last column is ones.
        y, costs: (n_samples,), with y in {−1, +1}.
        w: (n_features,), the warm start. Its last entry, the intercept, is not penalized.
    """
    penalty = np.append(np.ones(len(w) - 1), 0.0)
    slack, n_iter = 1 - y * (Z @ w), 0
    for width in _SMOOTHING_WIDTHS:
        curvature, was_quadratic = np.zeros((len(w), len(w))), np.zeros(len(y), dtype=bool)
        for _ in range(_MAX_NEWTON_STEPS):
            gradient = penalty * w - (y * _compute_loss_derivative(slack, costs, width)) @ Z
            is_quadratic = (np.abs(slack) <= width / 2) & (costs > 0)
            if np.count_nonzero(is_quadratic) < np.count_nonzero(is_quadratic != was_quadratic):
                curvature[:], was_quadratic[:] = 0.0, False  # Recomputing is cheaper than updating.
            _add_outer_products(curvature, Z, is_quadratic & ~was_quadratic, costs, 1.0)
            _add_outer_products(curvature, Z, was_quadratic & ~is_quadratic, costs, -1.0)
            was_quadratic = is_quadratic
            hessian = curvature / width
            np.fill_diagonal(hessian, (1 + 1e-12) * hessian.diagonal() + np.maximum(penalty, 1e-6))
            # The transpose is Fortran-contiguous, so LAPACK factorizes it in place.
            factor = cho_factor(hessian.T, lower=True, overwrite_a=True, check_finite=False)
            direction = -cho_solve(factor, gradient, check_finite=False)
            n_iter += 1
            objective = w @ (penalty * w) / 2 + costs @ np.maximum(slack, 0)
            if -gradient @ direction <= (1e-6 if width == _SMOOTHING_WIDTHS[-1] else 1e-3) * objective:
                break
            slack_change = -y * (Z @ direction)
            step_size = _minimize_on_line(penalty * w, penalty * direction, slack, slack_change, costs, width)
            w, slack = w + step_size * direction, slack + step_size * slack_change
        else:
            warnings.warn("The low-rank SVM did not converge. Lower C.", ConvergenceWarning, stacklevel=2)
    return w, n_iter


def _compute_loss_derivative(slack: np.ndarray, costs: np.ndarray, width: float) -> np.ndarray:
    """Return the derivative of each sample's weighted, smoothed hinge loss with respect to its slack."""
    return costs * np.clip(slack / width + 0.5, 0.0, 1.0)


def _add_outer_products(out: np.ndarray, Z: np.ndarray, mask: np.ndarray, costs: np.ndarray, sign: float) -> None:
    """Add sign · costs[i] · ZᵢZᵢᵀ for the samples in `mask` to the upper triangle of `out`, in place."""
    indices = np.flatnonzero(mask)
    for start in range(0, len(indices), 4 * _BATCH_SIZE):
        batch = indices[start : start + 4 * _BATCH_SIZE]
        dsyrk(sign, (Z[batch] * np.sqrt(costs[batch])[:, None]).T, 1.0, out.T, lower=True, overwrite_c=True)


def _minimize_on_line(
    w: np.ndarray, direction: np.ndarray, slack: np.ndarray, slack_change: np.ndarray, costs: np.ndarray, width: float
) -> float:
    """Return the step size, at most `_MAX_STEP_SIZE`, that minimizes the smoothed objective along `direction`."""

    def compute_slope(step_size: float) -> float:
        loss_derivative = _compute_loss_derivative(slack + step_size * slack_change, costs, width)
        return (w + step_size * direction) @ direction + loss_derivative @ slack_change

    if compute_slope(_MAX_STEP_SIZE) <= 0:
        return _MAX_STEP_SIZE
    return brentq(compute_slope, 0.0, _MAX_STEP_SIZE, xtol=1e-14, rtol=1e-3)
