"""Efficient baseline SVMs on combined kernels, written with NumPy and scikit-learn's libsvm."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.svm import SVC, SVR, OneClassSVM

from multikernel._svm.solver.dual import DualSolution
from multikernel.kernels import RBF, Kernel, Polynomial

_STRIP_ENTRIES = 2**15


def _evaluate_kernels(
    kernels: Sequence[Kernel], inner_products: np.ndarray, row_norms: np.ndarray, column_norms: np.ndarray
) -> Iterator[np.ndarray]:
    """Yield the values of each kernel, from the inner products and the squared norms."""
    if any(isinstance(kernel, RBF) for kernel in kernels):
        negative_squared_distances = 2 * inner_products - row_norms - column_norms
    for kernel in kernels:
        if isinstance(kernel, RBF):
            yield np.exp(kernel.gamma * negative_squared_distances)
        elif isinstance(kernel, Polynomial):
            power = base = kernel.gamma * inner_products + kernel.coef0
            for _ in range(kernel.degree - 1):
                power = power * base
            yield power
        else:
            yield inner_products


def _iter_strips(
    kernels: Sequence[Kernel], inner_products: np.ndarray, X: np.ndarray, Y: np.ndarray
) -> Iterator[tuple[slice, Iterator[np.ndarray]]]:
    """Yield the kernels on a few rows of X at a time, so that NumPy's temporary arrays stay in the CPU cache."""
    row_norms, column_norms = np.einsum("ij,ij->i", X, X), np.einsum("ij,ij->i", Y, Y)
    strip_size = max(1, _STRIP_ENTRIES // len(Y))
    for start in range(0, len(X), strip_size):
        rows = slice(start, start + strip_size)
        yield rows, _evaluate_kernels(kernels, inner_products[rows], row_norms[rows, None], column_norms)


def compute_kernel_scales(kernels: Sequence[Kernel], X: np.ndarray) -> np.ndarray:
    """Return the factors that give each kernel a mean diagonal of one."""
    norms = np.einsum("ij,ij->i", X, X)
    return np.array([1 / diagonal.mean() for diagonal in _evaluate_kernels(kernels, norms, norms, norms)])


def compute_grams(kernels: Sequence[Kernel], X: np.ndarray, normalize: bool = True) -> np.ndarray:
    """Return all Gram matrices, (n_kernels, n_samples, n_samples), from one matrix product."""
    scales = compute_kernel_scales(kernels, X) if normalize else np.ones(len(kernels))
    grams = np.empty((len(kernels), len(X), len(X)))
    for rows, strips in _iter_strips(kernels, X @ X.T, X, X):
        for gram, scale, strip in zip(grams, scales, strips, strict=True):
            np.multiply(strip, scale, out=gram[rows])
    return grams


def compute_weighted_sum(kernels: Sequence[Kernel], weights: np.ndarray, X: np.ndarray, Y: np.ndarray) -> np.ndarray:
    """Return the combined kernel, (len(X), len(Y)), without storing the individual kernels."""
    K = X @ Y.T
    for rows, strips in _iter_strips(kernels, K, X, Y):
        total = np.zeros_like(K[rows])
        for weight, strip in zip(weights, strips, strict=True):
            total += weight * strip
        K[rows] = total
    return K


def fit_libsvm(K: np.ndarray, y: np.ndarray, C: float, tol: float = 1e-3, svm_class: type = SVC) -> Any:
    """Fit libsvm on the precomputed kernel K, with scikit-learn's input validation disabled."""
    params = {} if svm_class is OneClassSVM else {"C": C}
    with config_context(assume_finite=True, skip_parameter_validation=True):
        return svm_class(kernel="precomputed", tol=tol, **params).fit(K, y)


def solve_with_libsvm(K: np.ndarray, y: np.ndarray, C: float, tol: float = 1e-3, svm_class: type = SVC) -> DualSolution:
    """Return libsvm's solution in the form that the outer loops of `multikernel` expect."""
    svm = fit_libsvm(K, y, C, tol, svm_class)
    coef = np.zeros(len(y))
    coef[svm.support_] = svm.dual_coef_[0]
    K_coef, intercept = K @ coef, svm.intercept_[0]
    l1_norm = np.abs(coef).sum()
    linear_term = y @ coef - svm.epsilon * l1_norm if svm_class is SVR else l1_norm * (svm_class is SVC)
    objective = linear_term - coef @ K_coef / 2
    return DualSolution(coef, K_coef + intercept, intercept, objective, np.nan, np.max(svm.n_iter_))


class UniformSVM:
    """libsvm on the mean of the normalized kernels. Prediction evaluates them on the support vectors only."""

    def __init__(
        self, kernels: Sequence[Kernel], X: np.ndarray, y: np.ndarray, C: float, svm_class: type = SVC
    ) -> None:
        self.kernels, self.weights = kernels, compute_kernel_scales(kernels, X) / len(kernels)
        self.svm = fit_libsvm(compute_weighted_sum(kernels, self.weights, X, X), y, C, svm_class=svm_class)
        self.support_vectors = X[self.svm.support_]

    def predict(self, X: np.ndarray) -> np.ndarray:
        K, predictions = np.zeros((min(len(X), 1000), self.svm.shape_fit_[0])), []
        for batch in np.split(X, range(len(K), len(X), len(K))):
            K_support = compute_weighted_sum(self.kernels, self.weights, batch, self.support_vectors)
            K[: len(batch), self.svm.support_] = K_support
            with config_context(assume_finite=True):
                predictions.append(self.svm.predict(K[: len(batch)]))
        return np.concatenate(predictions)
