"""Methods with fixed kernel weights, and the checks that the learned methods share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from multikernel._kernels.grams import Grams
from multikernel._svm.base import SolverSettings, SVMTask, WeightingMethod, WeightSearchResult


class Uniform(WeightingMethod, BaseEstimator):
    """The unweighted mean of the kernels."""

    def get_fixed_weights(self, n_kernels: int) -> np.ndarray:
        return np.full(n_kernels, 1 / n_kernels)


class FixedWeights(WeightingMethod, BaseEstimator):
    """Explicit weights, with the history of the search that found them. It wraps an array passed as `weighting`."""

    def __init__(self, weights: Any, history: Sequence[float] = ()) -> None:
        self.weights = weights
        self.history = history

    def get_fixed_weights(self, n_kernels: int) -> np.ndarray:
        weights = np.array(self.weights, dtype=np.float64)
        if weights.shape != (n_kernels,):
            raise ValueError(f"weighting has shape {weights.shape}, but there are {n_kernels} kernels.")
        if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.any()):
            raise ValueError(f"weighting must be finite, non-negative and not all zero, but is {weights.tolist()}.")
        return weights

    def compute_weights(self, grams: Grams, task: SVMTask, settings: SolverSettings) -> WeightSearchResult:
        return WeightSearchResult(self.get_fixed_weights(len(grams.kernels)), list(self.history))


class BestSingle(WeightingMethod, BaseEstimator):
    """The single kernel with the best cross-validation score, selected jointly with C."""

    def get_candidates(self, n_kernels: int) -> Sequence[WeightingMethod]:
        return [FixedWeights(weights) for weights in np.eye(n_kernels)]


def normalize_weights(weights: np.ndarray) -> WeightSearchResult:
    """Scale `weights`, (..., n_kernels), to sum to one along the last axis. All-zero weights become uniform."""
    weights = np.where(weights.any(axis=-1, keepdims=True), weights, 1.0)
    return WeightSearchResult(weights / weights.sum(axis=-1, keepdims=True), [])


def check_linear_combination(method: WeightingMethod, settings: SolverSettings) -> None:
    """Raise a ValueError if combination='square', since the objective of `method` assumes a weighted sum."""
    if settings.squared:
        name = type(method).__name__
        raise ValueError(f"combination='square' supports Uniform, Genetic or fixed weights, not {name}.")
