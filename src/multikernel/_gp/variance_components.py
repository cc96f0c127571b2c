"""Kernel weights as variance components, learned by the marginal likelihood of a Gaussian process.

The covariance is K = Σₘ wₘKₘ + σ²D, for a diagonal D. With c outputs, the log likelihood has the gradient
(qₘ − tₘ) / 2, where qₘ = ⟨Kₘ, AAᵀ⟩ and tₘ = c⟨Kₘ, P⟩. Each update multiplies wₘ by about qₘ / tₘ.
"""

from collections.abc import Iterable

import numpy as np

from multikernel._gp.gaussian_process import Noise, Posterior
from multikernel._gp.observations import Observations
from multikernel._gp.packed import pack_dual, pack_matrix, unpack_matrix

_PRIOR_STRENGTH = 0.1  # Of an inverse-gamma prior whose mode is the mean weight.
_INITIAL_NOISE = 0.2
_MAX_UPDATE_FACTOR = 10.0
_MIN_LIKELIHOOD_GAIN = 0.05


def compute_gradient_terms(
    kernels: np.ndarray, precisions: np.ndarray, posterior: Posterior
) -> tuple[np.ndarray, np.ndarray]:
    """Return q and t of shape (n_kernels + 1,): for the packed `kernels`, then for σ² with D = 1 / precisions."""
    coef, precision = posterior.coef.astype(kernels.dtype), posterior.precision
    q = np.append(kernels @ pack_dual(coef @ coef.T.copy()), np.square(posterior.coef).sum(axis=1) @ (1 / precisions))
    t = np.append(kernels @ pack_dual(precision), precision.diagonal() @ (1 / precisions))
    return np.maximum(q, 0.0), np.maximum(coef.shape[1] * t, 0.0)


def learn_variances(
    kernels: Iterable[np.ndarray], n_kernels: int, observations: Observations, max_updates: int, dtype: str
) -> tuple[np.ndarray, Noise]:
    """Return the weights of the kernels, with shape (n_kernels,), and the noise.

    Parameters
    ----------
    kernels : iterable of ndarray of shape (n_samples, n_samples)
        Kernels with unit variance. They are averaged by group if the groups are pooled.
    """
    likelihood, weights, groups = observations.likelihood, observations.effective_weights, observations.groups
    packed = _pack_kernels(kernels, n_kernels, observations, dtype)
    variances = np.full(len(packed), (1 - _INITIAL_NOISE) / max(len(packed), 1))
    noise_variance = float(np.clip(_INITIAL_NOISE, *likelihood.noise_bounds))
    outputs, log_likelihood = np.zeros_like(observations.targets), -np.inf
    for _ in range(max_updates):
        targets, precisions = likelihood.linearize(outputs, weights)
        if groups is not None and observations.is_pooled:
            targets = observations.make_group_averager(precisions) @ targets
            precisions = np.bincount(groups, precisions)
        covariance = unpack_matrix(variances.astype(dtype) @ packed)
        np.einsum("ii->i", covariance)[:] += noise_variance / precisions
        posterior = Posterior(covariance, targets)
        if abs(posterior.log_likelihood - log_likelihood) < _MIN_LIKELIHOOD_GAIN:
            break
        log_likelihood = posterior.log_likelihood
        outputs = targets - noise_variance / precisions[:, None] * posterior.coef
        outputs = outputs[groups] if observations.is_pooled else outputs
        factors = _compute_update_factors(variances, *compute_gradient_terms(packed, precisions, posterior))
        variances = variances * factors[:-1]
        noise_variance = float(np.clip(noise_variance * factors[-1], *likelihood.noise_bounds))
    return variances[:n_kernels], Noise(noise_variance, float(variances[n_kernels:].sum()))


def _pack_kernels(kernels: Iterable[np.ndarray], n_kernels: int, observations: Observations, dtype: str) -> np.ndarray:
    """Return the packed kernels, followed by the same-group kernel if there is one."""
    groups = observations.random_effect_groups
    averager = observations.make_group_averager(observations.weights).astype(dtype) if observations.is_pooled else None
    size = len(observations) if averager is None else averager.shape[0]
    packed = np.empty((n_kernels + (groups is not None), size * (size + 1) // 2), dtype)
    for index, kernel in enumerate(kernels):
        packed[index] = pack_matrix(kernel if averager is None else averager @ (averager @ kernel).T)
    if groups is not None:
        packed[-1] = pack_matrix(np.equal.outer(groups, groups).astype(dtype))
    return packed


def _compute_update_factors(weights: np.ndarray, q: np.ndarray, t: np.ndarray) -> np.ndarray:
    numerators = q[:-1] * weights + _PRIOR_STRENGTH * weights.sum() / (len(weights) * weights)
    factors = np.append(numerators / (t[:-1] * weights + _PRIOR_STRENGTH), q[-1] / t[-1])
    return np.clip(factors, 1 / _MAX_UPDATE_FACTOR, _MAX_UPDATE_FACTOR)
