"""Gates, which give each kernel a weight ηₘ(x) that depends on the sample x."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning

from multikernel._kernels.column_selection import ColumnSelector
from multikernel._kernels.fitting import fit_kernels
from multikernel._kernels.kernel_set import KernelSet, PreparedSamples
from multikernel._kernels.pairwise import compute_column_moments
from multikernel._kernels.table import StoredSamples, check_numeric_columns, select_columns
from multikernel._serialization.registry import storable
from multikernel._validation.parameters import check_integer, check_number
from multikernel.kernels import RBF, Kernel


class GateConvergenceWarning(ConvergenceWarning):
    """The optimization of a gate reached `max_steps` before `gate_tol`."""


@dataclass(frozen=True)
class GateInput:
    """The input features of a gate, represented as values − shift so that sparse `values` stay sparse."""

    values: Any  # (n_samples, n_inputs)
    shift: np.ndarray  # (n_inputs,)

    def compute_activations(self, parameters: np.ndarray) -> np.ndarray:
        """Return vₘ · x + vₘ₀, (n_kernels, n_samples), for `parameters` (n_kernels, n_inputs + 1) with vₘ₀ last."""
        coef, intercepts = parameters[:, :-1], parameters[:, -1]
        return np.ascontiguousarray((self.values @ coef.T).T) + (intercepts - coef @ self.shift)[:, None]

    def backpropagate(self, gradient: np.ndarray) -> np.ndarray:
        """Convert a gradient with respect to the activations into one with respect to the parameters."""
        totals = gradient.sum(axis=1)
        return np.column_stack([(self.values.T @ gradient.T).T - np.outer(totals, self.shift), totals])


@storable("standardised")
@dataclass(frozen=True)
class StandardizedFeatureMap:
    """Maps X to (X[:, columns] − mean) · scale, which has zero mean and unit variance on the training samples."""

    columns: np.ndarray
    mean: np.ndarray
    scale: np.ndarray

    def __call__(self, X: Any) -> GateInput:
        view = select_columns(X, self.columns)
        if sparse.issparse(view):
            return GateInput(view @ sparse.diags_array(self.scale), self.mean * self.scale)
        return GateInput((view - self.mean) * self.scale, np.zeros(len(self.scale)))


@storable("feature space")
@dataclass(frozen=True)
class KernelFeatureMap:
    """Maps x to the centered, orthonormal coordinates of Φ(x) in the span of the landmark samples."""

    kernel: KernelSet
    landmarks: StoredSamples
    whitening: np.ndarray  # (n_landmarks, n_inputs)
    mean: np.ndarray  # (n_inputs,)

    @cached_property
    def _prepared_landmarks(self) -> PreparedSamples:
        return self.kernel.prepare_samples(self.landmarks.restore())

    def __call__(self, X: Any) -> GateInput:
        K = self.kernel.compute_matrix(np.ones(1), self.kernel.prepare_samples(X), self._prepared_landmarks)
        return GateInput(K @ self.whitening, self.mean)


FeatureMap = StandardizedFeatureMap | KernelFeatureMap


class Gate(BaseEstimator):
    """The base class of gates: a link function of the activations vₘ · x + vₘ₀, on standardized columns.

    Args:
        columns: The input columns of the gate, selected in the same way as a kernel's.
        penalty: Adds penalty / 2 · Σₘ ‖vₘ‖² to the objective, which makes the gate smoother.
    """

    def __init__(self, *, columns: Any = None, penalty: float = 0.0) -> None:
        self.columns = columns
        self.penalty = penalty

    def get_columns(self) -> Any:
        """Return the selection of input columns."""
        return self.columns

    def fit_feature_map(
        self, X: Any, selector: ColumnSelector, sample_weight: np.ndarray, seed: int, normalize: str | None = None
    ) -> FeatureMap:
        """Fit the map from samples to the gate's input on the training samples X.

        `normalize` is the estimator's parameter. If it is "variance", it applies to the gate's kernel as well.
        """
        check_number("penalty", self.penalty, 0)
        columns = selector.resolve(self.get_columns())
        check_numeric_columns(X, columns, type(self).__name__)
        mean, variance = compute_column_moments(select_columns(X, columns), sample_weight)
        scale = np.divide(1, np.sqrt(variance), np.zeros(len(mean)), where=variance > 0)
        return StandardizedFeatureMap(columns, mean, scale)

    def apply_link(self, activations: np.ndarray) -> np.ndarray:
        """Return the gate values for `activations`; both are (n_kernels, n_samples)."""
        raise NotImplementedError

    def backpropagate(self, gates: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """Convert a gradient with respect to `gates` into one with respect to the activations."""
        raise NotImplementedError


class Softmax(Gate):
    """ηₘ(x) = exp(vₘ · x + vₘ₀) / Σₖ exp(vₖ · x + vₖ₀). The parameters are those of `Gate`."""

    def apply_link(self, activations: np.ndarray) -> np.ndarray:
        exponentials = np.exp(activations - activations.max(axis=0))
        gates = exponentials / exponentials.sum(axis=0)
        return np.where(gates < 1e-30, 0.0, gates)  # Arithmetic on subnormal numbers is slow.

    def backpropagate(self, gates: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        return gates * (gradient - (gates * gradient).sum(axis=0))


class Sigmoid(Gate):
    """ηₘ(x) = 1 / (1 + exp(−vₘ · x − vₘ₀)). The weights need not sum to one, so several can be near one."""

    def apply_link(self, activations: np.ndarray) -> np.ndarray:
        return expit(np.maximum(activations, -70.0))

    def backpropagate(self, gates: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        return gates * (1 - gates) * gradient


class KernelGate(Softmax):
    """The softmax of ⟨vₘ, Φ(x)⟩ + vₘ₀ in a kernel's feature space, which allows nonlinear region boundaries.

    Args:
        kernel: The gate's kernel, by default `RBF()`.
        landmarks: The number of training samples that span each vₘ. They are drawn at random and stored in
            the model.
        columns: The input columns, unless `kernel` selects columns itself.
    """

    def __init__(
        self, kernel: Kernel | None = None, *, landmarks: int = 100, columns: Any = None, penalty: float = 0.0
    ) -> None:
        super().__init__(columns=columns, penalty=penalty)
        self.kernel = kernel
        self.landmarks = landmarks

    def get_columns(self) -> Any:
        return self.columns if self.kernel is None or self.kernel.columns is None else self.kernel.columns

    def fit_feature_map(
        self, X: Any, selector: ColumnSelector, sample_weight: np.ndarray, seed: int, normalize: str | None = None
    ) -> KernelFeatureMap:
        check_number("penalty", self.penalty, 0)
        columns = selector.resolve(self.get_columns())
        scaling = "variance" if normalize == "variance" else "mean_diagonal"
        kernel, _ = fit_kernels([self.kernel or RBF()], [columns], X, sample_weight, scaling)
        indices = np.random.default_rng(seed).permutation(np.flatnonzero(sample_weight))
        indices = indices[: check_integer("landmarks", self.landmarks)]
        X_landmarks, landmarks = X[indices], kernel.prepare_training_subset(X, indices)
        K = kernel.compute_matrix(np.ones(1), kernel.prepare_samples(X_landmarks), landmarks)
        eigenvalues, eigenvectors = np.linalg.eigh(K)
        is_positive = eigenvalues > 1e-8 * eigenvalues[-1]
        whitening = eigenvectors[:, is_positive] / np.sqrt(eigenvalues[is_positive])
        stored_landmarks = StoredSamples.from_samples(X_landmarks, kernel.columns)
        return KernelFeatureMap(kernel, stored_landmarks, whitening, K.mean(axis=0) @ whitening)


@storable("fitted gate", stored_names={"feature_map": "encode"})
@dataclass(frozen=True)
class FittedGate:
    """A gate with its fitted feature map and parameters."""

    gating: Gate
    feature_map: FeatureMap
    parameters: np.ndarray  # (n_kernels, n_inputs + 1)

    def __call__(self, X: Any) -> np.ndarray:
        """Return ηₘ(x), (n_kernels, n_samples)."""
        return self.gating.apply_link(self.feature_map(X).compute_activations(self.parameters))
