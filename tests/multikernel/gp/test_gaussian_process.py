"""The linear algebra of the Gaussian process, against finite differences, refitting and direct solves."""

import numpy as np
import pytest
from sklearn.metrics.pairwise import laplacian_kernel, linear_kernel, rbf_kernel

from multikernel._gp import block_descent
from multikernel._gp.block_descent import BlockDescent
from multikernel._gp.gaussian_process import Posterior
from multikernel._gp.likelihoods import CategoricalLikelihood, Likelihood
from multikernel._gp.observations import Observations
from multikernel._gp.packed import pack_dual, pack_matrix, unpack_matrix
from multikernel._gp.variance_components import compute_gradient_terms, learn_variances


def make_problem(n_samples=40, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_samples, 4))
    targets = np.sin(X[:, :2]) + 0.3 * rng.normal(size=(n_samples, 2))
    return np.array([kernel(X) for kernel in (linear_kernel, rbf_kernel, laplacian_kernel)]), targets, rng


def test_pack_matrix_preserves_matrix_and_inner_products():
    kernels, _, _ = make_problem()
    np.testing.assert_array_equal(unpack_matrix(pack_matrix(kernels[1])), np.tril(kernels[1]))
    assert pack_matrix(kernels[0]) @ pack_dual(kernels[1]) == pytest.approx(np.vdot(kernels[0], kernels[1]))


@pytest.mark.parametrize("seed", range(5))
def test_likelihood_gradient_matches_finite_differences(seed):
    kernels, targets, rng = make_problem(seed=seed)
    precisions, point = rng.uniform(0.5, 2, 40), rng.uniform(0.1, 1, 4)

    def condition(variances):
        return Posterior(np.tensordot(variances[:3], kernels, 1) + np.diag(variances[3] / precisions), targets)

    q, t = compute_gradient_terms(np.array([pack_matrix(kernel) for kernel in kernels]), precisions, condition(point))
    differences = [
        (condition(point + step).log_likelihood - condition(point - step).log_likelihood) / 2e-6
        for step in 1e-6 * np.eye(4)
    ]
    np.testing.assert_allclose((q - t) / 2, differences, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("is_classification", [False, True])
def test_stack_loss_gradient_matches_finite_differences(is_classification):
    rng = np.random.default_rng(0)
    likelihood = Likelihood(rng.normal(size=(9, 1)))
    if is_classification:
        likelihood = CategoricalLikelihood.from_labels(np.arange(9) % 3, np.array([0.2, 0.3, 0.5]))
    scores, weights = rng.normal(size=(len(likelihood.get_null_scores()), 9)), rng.uniform(0.5, 2, 9)
    steps = 1e-6 * np.eye(scores.size).reshape(-1, *scores.shape)
    upper, lower = (likelihood.compute_loss(scores + sign * steps, weights)[0] for sign in (1, -1))
    np.testing.assert_allclose(likelihood.compute_loss(scores, weights)[1].ravel(), (upper - lower) / 2e-6, atol=1e-6)


def test_learn_variances_recovers_simulated_variances():
    kernels, _, rng = make_problem(120)
    targets = np.linalg.cholesky(kernels[1] + 0.1 * np.eye(120)) @ rng.normal(size=(120, 200))
    weights, noise = learn_variances(kernels[:2], 2, Observations(Likelihood(targets), np.ones(120)), 12, "float64")
    np.testing.assert_allclose([*weights, noise.variance], [0, 1, 0.1], atol=0.01, rtol=0.05)


@pytest.mark.parametrize("grouped", [False, True])
def test_held_out_outputs_and_variances_match_refitting(grouped):
    kernels, targets, rng = make_problem()
    groups = rng.integers(12, size=40) if grouped else np.arange(40)
    covariance = kernels.sum(axis=0) + np.diag(rng.uniform(0.1, 1, 40)) + 0.5 * np.equal.outer(groups, groups)
    group_blocks = Observations(Likelihood(targets), np.ones(40), groups).group_blocks
    outputs, variances = Posterior(covariance.copy(), targets).predict_held_out(group_blocks)
    for group in np.unique(groups):
        test, train = groups == group, groups != group
        refit, cross = Posterior(covariance[np.ix_(train, train)], targets[train]), covariance[np.ix_(test, train)]
        np.testing.assert_allclose(outputs[test], cross @ refit.coef + refit.intercept, atol=1e-10)
        np.testing.assert_allclose(variances[test], refit.predict_variance(cross, covariance.diagonal()[test]))


def test_block_descent_converges_to_exact_solution(monkeypatch):
    monkeypatch.setattr(block_descent, "_MAX_BLOCK_SIZE", 64)
    kernels, targets, rng = make_problem(300)
    K, noise = kernels[1], rng.uniform(0.2, 0.4, 300)
    exact = K @ np.linalg.solve(K + np.diag(noise), targets)

    def get_block(rows, columns):
        return K[rows, columns]

    descent, errors = BlockDescent(get_block, get_block, noise, targets, 100), []
    for n_active in [170] + [300] * 40:
        descent.run_sweep(n_active)
        errors.append(np.std(K[:, :n_active] @ descent.coef - exact))
    assert errors[2] < 0.02 * exact.std()
    assert errors[-1] < 1e-4
