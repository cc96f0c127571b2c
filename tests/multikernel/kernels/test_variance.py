"""Normalization by the variance in feature space."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import make_classification

from multikernel import LocalizedMKLClassifier, MKLClassifier
from multikernel._kernels.column_selection import ColumnSelector
from multikernel._kernels.fitting import fit_kernels, fit_precomputed_kernels
from multikernel.gating import KernelGate
from multikernel.kernels import RBF, Laplacian, Linear, Polynomial
from multikernel.weighting import Alignment

KERNELS = [Linear(), Polynomial(2), RBF(), RBF(width=0.5), Laplacian(), Linear(columns=0), RBF(columns=1)]


def compute_matrices(kernels, X, weights=None, X_new=None):
    """Return each normalized kernel matrix on `X_new`, which defaults to X."""
    columns = [ColumnSelector(X.shape[1]).resolve(kernel.columns) for kernel in kernels]
    kernel_set, samples = fit_kernels(
        kernels, columns, X, np.ones(X.shape[0]) if weights is None else weights, "variance"
    )
    samples = samples if X_new is None else kernel_set.prepare_samples(X_new)
    return np.array(
        [kernel_set.compute_matrix(unit_weights, samples, samples) for unit_weights in np.eye(len(kernels))]
    )


def compute_variance(grams, weights):
    normalized_weights = weights / weights.sum()
    return grams.diagonal(axis1=1, axis2=2) @ normalized_weights - grams @ normalized_weights @ normalized_weights


@pytest.mark.parametrize(("n_samples", "tolerance"), [(150, 1e-10), (900, 0.06)])
def test_normalized_kernels_have_unit_variance(n_samples, tolerance):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(3, 2, (n_samples, 5)), rng.random(n_samples)
    np.testing.assert_allclose(compute_variance(compute_matrices(KERNELS, X, weights), weights), 1, atol=tolerance)


def test_normalized_kernels_match_formulas_on_centered_columns():
    X = np.random.default_rng(0).normal(3, 2, (40, 7))
    X_centered, total_variance, l1 = X - X.mean(axis=0), X.var(axis=0).sum(), cdist(X, X, "cityblock")
    expected = np.array(
        [
            X_centered @ X_centered.T,
            (X_centered @ X_centered.T / total_variance + 1) ** 2,
            (X @ X.T / 9 + 1) ** 2,
            np.exp(-l1 / l1.mean()),
        ]
    )
    expected /= compute_variance(expected, np.ones(40))[:, None, None]
    actual = compute_matrices([Linear(), Polynomial(2), Polynomial(2, gamma=1 / 9), Laplacian()], X)
    np.testing.assert_allclose(actual, expected, atol=1e-12)


@pytest.mark.parametrize("n_samples", [60, 800])
def test_normalization_is_invariant_to_equivalent_training_data(n_samples):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_samples, 60)) * (rng.random((n_samples, 60)) < 0.04)
    weights, order, X_new = rng.integers(4, size=n_samples).astype(float), rng.permutation(n_samples), X[:20]
    expected = compute_matrices(KERNELS, X, weights, X_new)
    for actual in [
        compute_matrices(KERNELS, X + 30, weights, X_new + 30),
        compute_matrices(KERNELS, X[order], weights[order], X_new),
        compute_matrices(KERNELS, sparse.csr_array(X), weights, sparse.csr_array(X_new)),
        compute_matrices(KERNELS, np.repeat(X, weights.astype(int), axis=0), None, X_new),
        compute_matrices(KERNELS, np.where(weights[:, None] > 0, X, 1e3), weights, X_new),
    ]:
        np.testing.assert_allclose(actual, expected, rtol=1e-8, atol=1e-8)


def test_compute_matrix_accepts_mixed_sparse_and_dense_samples():
    rng = np.random.default_rng(0)
    X = rng.random((30, 80)) * (rng.random((30, 80)) < 0.03)
    kernel_set, sparse_samples = fit_kernels(
        KERNELS[:5], [np.arange(80)] * 5, sparse.csr_array(X), np.ones(30), "variance"
    )
    dense_samples, weights = kernel_set.prepare_samples(X), np.ones(5)
    assert all(sparse.issparse(view) for view in sparse_samples.views)
    for pair in [(sparse_samples, dense_samples), (dense_samples, sparse_samples), (sparse_samples, sparse_samples)]:
        np.testing.assert_allclose(
            kernel_set.compute_matrix(weights, *pair),
            kernel_set.compute_matrix(weights, dense_samples, dense_samples),
            atol=1e-10,
        )


def test_normalization_handles_constant_and_rare_features():
    X = np.column_stack([np.full(900, 0.1), np.arange(900) == 7])
    constant_linear, constant_rbf, rare_rbf = compute_matrices([Linear(columns=0), RBF(columns=0), RBF(columns=1)], X)
    assert not constant_linear.any()
    np.testing.assert_allclose(constant_rbf, 1)
    np.testing.assert_allclose(compute_variance(rare_rbf[None], np.ones(900)), 1)


def test_precomputed_kernels_have_unit_variance():
    rng = np.random.default_rng(0)
    X, weights = rng.normal(30, 1, (50, 3)), rng.random(50)
    grams = np.array([X @ X.T, np.exp(-cdist(X, X))])
    kernel_set, _ = fit_precomputed_kernels(np.stack(grams, axis=-1), weights, "variance")
    np.testing.assert_allclose(kernel_set.terms["weight"], 1 / compute_variance(grams, weights))


@pytest.mark.parametrize(
    "model",
    [
        MKLClassifier([Linear()]),
        MKLClassifier(weighting=Alignment()),
        MKLClassifier(combination="square"),
        LocalizedMKLClassifier([Linear(), RBF()], random_state=0),
        LocalizedMKLClassifier([Linear(), RBF()], "kernel", random_state=0),
    ],
)
def test_decision_function_is_shift_invariant(model):
    X, y = make_classification(120, 6, random_state=0)
    model.set_params(normalize="variance", tol=1e-8)
    unshifted, shifted = (model.fit(data[:80], y[:80]).decision_function(data[80:]) for data in (X, X + 30))
    np.testing.assert_allclose(shifted, unshifted, atol=1e-4)


def test_polynomial_gate_is_shift_invariant():
    def compute_gram(data):
        features = KernelGate(Polynomial(2)).fit_feature_map(data, ColumnSelector(3), np.ones(30), 0, "variance")(data)
        return (features.values - features.shift) @ (features.values - features.shift).T

    X = np.random.default_rng(0).normal(size=(30, 3))
    np.testing.assert_allclose(compute_gram(X + 30), compute_gram(X), atol=1e-8)
