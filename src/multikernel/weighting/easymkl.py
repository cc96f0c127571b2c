"""EasyMKL."""

import numpy as np
from sklearn.base import BaseEstimator

from multikernel._svm.base import AnyGrams, SolverSettings, SVMTask, WeightingMethod, WeightSearchResult
from multikernel._svm.solver.smo import DualProblem
from multikernel._validation.parameters import check_number
from multikernel.weighting.fixed import check_linear_combination, normalize_weights


class EasyMKL(WeightingMethod, BaseEstimator):
    """Weights proportional to each kernel's contribution to the margin on the sum K of the kernels.

    γ minimizes (1 − lam) γᵀYKYγ + lam ‖γ‖² subject to being a probability distribution on each class.
    Weight m is γᵀYKₘYγ, scaled so that the weights sum to one (Aiolli and Donini 2015).

    Args:
        lam: In (0, 1]. Near 0, γ selects the nearest points of the classes' convex hulls; at 1, their centroids.
    """

    supports_batches = True

    def __init__(self, lam: float = 0.1) -> None:
        self.lam = lam

    def compute_weights(self, grams: AnyGrams, task: SVMTask, settings: SolverSettings) -> WeightSearchResult:
        lam = check_number("lam", self.lam, 0, 1, exclude_min=True)
        check_linear_combination(self, settings)
        if task.kind != "classification":
            raise ValueError("EasyMKL supports classification only.")
        # Up to scale, γ is the α of the hard-margin SVM on (1 − lam) K + lam I.
        has_weight = task.sample_weight > 0
        ridge = lam / np.where(has_weight, task.sample_weight, 1.0)
        matrix = grams.build_matrix(np.full(len(grams.kernels), 1 - lam)).add_diagonal(ridge)
        lower, upper = np.where(has_weight & (task.y < 0), -np.inf, 0), np.where(has_weight & (task.y > 0), np.inf, 0)
        solution = settings.solve(matrix, DualProblem(task.y, lower, upper))
        return normalize_weights(grams.compute_quadratic_forms(solution.coef))
