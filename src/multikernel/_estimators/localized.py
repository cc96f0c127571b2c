"""The SVM estimators in which a gating function weights the kernels for each sample."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from multikernel._estimators.base import BaseMKL, TrainingData, squeeze_subproblems
from multikernel._estimators.task_mixins import OneClassMixin, SVCMixin, SVRMixin
from multikernel._svm.base import WeightingMethod
from multikernel._svm.gate_descent import LocalizedMethod
from multikernel._validation.parameters import check_choice, check_integer, check_number
from multikernel.gating import Gate, KernelGate, Sigmoid, Softmax
from multikernel.kernels import RBF, Kernel, Linear, Polynomial

_GATES = {"softmax": Softmax, "sigmoid": Sigmoid, "kernel": KernelGate}


@dataclass(eq=False, repr=False)
class _BaseLocalizedMKL(BaseMKL):
    """Combines the kernels with weights that a learned gate computes from each sample."""

    gating: Any = "softmax"
    _: KW_ONLY
    restarts: int = 1
    gate_tol: float = 1e-3
    max_steps: int = 500

    def _get_default_kernels(self) -> list[Kernel]:
        return [Linear(), Polynomial(2), RBF()]

    def _resolve_gate(self) -> Gate:
        if isinstance(self.gating, Gate):
            return clone(self.gating)
        check_choice("gating, if not a gate from multikernel.gating,", self.gating, list(_GATES))
        return _GATES[self.gating]()

    def _get_extra_selections(self) -> list[Any]:
        return [self._resolve_gate().get_columns()]

    def _make_method(self, data: TrainingData, seed: int) -> WeightingMethod:
        if self._is_precomputed:
            raise ValueError("Localized MKL does not support kernels='precomputed': the gate requires the features.")
        gate, selector = self._resolve_gate(), self._make_column_selector()
        feature_map = gate.fit_feature_map(data.X, selector, data.sample_weight, seed, self.normalize)
        return LocalizedMethod(
            gate,
            feature_map,
            feature_map(data.X),
            check_integer("restarts", self.restarts),
            check_number("gate_tol", self.gate_tol, 0),
            check_integer("max_steps", self.max_steps),
        )

    def gate(self, X: Any) -> np.ndarray:
        """Return the kernel weights, with shape (n_samples, n_kernels) or (n_samples, n_class_pairs, n_kernels)."""
        check_is_fitted(self)
        X = self._validate_X(X, reset=False)
        return np.moveaxis(squeeze_subproblems([gate(X) for gate in self.expansion_.gates]), -1, 0)


@dataclass(eq=False, repr=False)
class LocalizedMKLClassifier(_BaseLocalizedMKL, SVCMixin):
    """A support vector classifier on K(x, z) = Σₘ ηₘ(x) Kₘ(x, z) ηₘ(z), with a learned gate η.

    The gate minimizes the SVM objective, which is not convex in the gate's parameters (Gönen and Alpaydın 2008).
    The parameters and attributes not listed here are those of `MKLClassifier`, without `weighting`, `combination`,
    `weight_rows` and `rank`.

    Parameters
    ----------
    kernels : list of kernels or functions, default=None
        A kernel may be repeated. By default a linear, a quadratic and an RBF kernel.
    gating : {"softmax", "sigmoid", "kernel"} or a gate from `multikernel.gating`, default="softmax"
        The gating function. A gate object also sets the gate's columns and penalty.
    restarts : int, default=1
        The number of random initializations. The one with the lowest final objective is used.
    gate_tol : float, default=1e-3
        Gradient descent stops when the relative decrease of the objective in one step is below this.
    max_steps : int, default=500
        The maximum number of gradient steps, after which a ConvergenceWarning is raised.

    Attributes
    ----------
    weights_ : ndarray of shape (n_kernels,) or (n_class_pairs, n_kernels)
        Each kernel's mean gate value over the training samples.
    history_ : ndarray, or list of ndarray with several class pairs
        The objective after each step.
    """


@dataclass(eq=False, repr=False)
class LocalizedMKLRegressor(_BaseLocalizedMKL, SVRMixin):
    """Support vector regression on gated kernels.

    Errors up to `epsilon` are not penalized. With `normalize_y`, the target is divided by its standard deviation
    during the fit, so `C`, `epsilon` and `tol` do not depend on its unit. `scoring` is R² by default. The other
    parameters and the attributes are those of `LocalizedMKLClassifier`, without `class_weight`.
    """


@dataclass(eq=False, repr=False, kw_only=True)
class LocalizedMKLOneClass(_BaseLocalizedMKL, OneClassMixin):
    """A one-class SVM on gated kernels.

    `nu` is an upper bound on the fraction of training samples that are outliers. The default kernels are three RBF
    kernels, because unbounded kernels would classify distant samples as inliers. A linear kernel requires a
    `normalize` that does not center it. The other parameters and the attributes are those of
    `LocalizedMKLClassifier`, without `C`, `cv`, `scoring` and `class_weight`.
    """

    normalize: str | None = "mean_diagonal"

    def _get_default_kernels(self) -> list[Kernel]:
        return [RBF(width=0.5), RBF(), RBF(width=2.0)]
