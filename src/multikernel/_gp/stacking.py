"""The stack: a non-negative combination of the base models, fitted to their held-out outputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import optimize, special

from multikernel._gp.likelihoods import Likelihood, SoftplusLink
from multikernel._serialization.registry import storable

_SLOPE_PRIOR_MEAN, _SLOPE_PRIOR_PRECISION = 1.3, 4.0
_WEAK_SLOPE_PRIOR_MEAN = 0.8  # For the whole stack, if there is no evidence of a signal.
_SLOPE_BOUNDS = (0.02, 30.0)
_N_BISECTIONS = 6
_JOINT_KINDS = ("joint", "whitened")  # These have the most kernel weights, and so the most optimistic held-out outputs.
_MIN_LOG_BAYES_FACTOR = 3.0
_WEIGHT_PENALTY = 30.0
_KIND_VARIANCE = 1.0  # The prior variance that the weights of one kind of base model share, relative to their own.
_BIAS_PENALTY = 0.5
_MIXING_PENALTY = 15.0


@storable("stack")
@dataclass(frozen=True)
class Stack:
    """The scores (Σₘ weights[m] · link(outputs[m])) @ mixing + biases."""

    link: SoftplusLink | None
    weights: np.ndarray  # (n_base_models,)
    mixing: np.ndarray  # (n_linked_outputs, n_scores)
    biases: np.ndarray  # (n_scores,)

    def combine_outputs(self, outputs: np.ndarray) -> np.ndarray:
        """Map outputs of shape (n_base_models, n_samples, n_outputs) to scores of shape (n_samples, n_scores)."""
        return np.tensordot(self.weights, apply_link(self.link, outputs), 1).T @ self.mixing + self.biases


def apply_link(link: SoftplusLink | None, outputs: np.ndarray) -> np.ndarray:
    """Map outputs of shape (n_base_models, n_samples, n_outputs) to shape (n_base_models, n_scores, n_samples)."""
    outputs = np.ascontiguousarray(outputs.transpose(0, 2, 1))
    return outputs if link is None else link.apply(outputs)


def fit_stack(
    outputs: np.ndarray, kinds: Sequence[str], likelihood: Likelihood, sample_weight: np.ndarray, learn_weights: bool
) -> Stack:
    """Fit a stack by penalized maximum likelihood.

    Each base model is first calibrated by a slope of its own. The weights are then shrunk towards the best equal
    weighting, since held-out outputs of a few hundred samples cannot rank similar models.

    Parameters
    ----------
    outputs : ndarray of shape (n_base_models, n_samples, n_outputs)
        The held-out outputs.
    kinds : sequence of str
        The kind of each base model. The weights of one kind are correlated a priori.
    learn_weights : bool
        If False, the calibrated base models have equal weights.
    """
    link, null_scores = likelihood.get_link(), likelihood.get_null_scores()
    n_models, n_scores = len(outputs), len(null_scores)
    if link is None and n_models == 1:
        return Stack(link, np.ones(1), np.eye(n_scores), null_scores)

    def compute_loss(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return likelihood.compute_loss(scores + null_scores[:, None], sample_weight)

    scores = apply_link(link, outputs)
    slopes = _fit_slopes(scores, compute_loss)
    # Unless some base model is clearly better than no model, any preference among them would be fitted to noise.
    # Without such evidence, the stack is the mean of the models of single views.
    best_gain = compute_loss(0 * scores[0])[0] - compute_loss(slopes[:, None, None] * scores)[0].min()
    evidence = special.expit(best_gain - np.log(n_models) - _MIN_LOG_BAYES_FACTOR)
    slopes = evidence * slopes + (1 - evidence) * slopes.mean()
    scores = slopes[:, None, None] * scores
    prior_weights = np.where(np.isin(kinds, _JOINT_KINDS), max(evidence, 1e-3), 1.0)
    prior_weights /= prior_weights.sum()
    prior_slope = evidence * _SLOPE_PRIOR_MEAN + (1 - evidence) * _WEAK_SLOPE_PRIOR_MEAN
    prior_weights *= _fit_slopes(np.tensordot(prior_weights, scores, 1)[None], compute_loss, prior_slope)
    precision = _WEIGHT_PENALTY * np.linalg.inv(np.eye(n_models) + _KIND_VARIANCE * np.equal.outer(kinds, kinds))
    flat_scores = scores.reshape(n_models, -1)

    def compute_objective(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        weights, biases = parameters[:n_models], parameters[n_models:]
        loss, gradient = compute_loss((weights @ flat_scores).reshape(n_scores, -1) + biases[:, None])
        shrinkage = precision @ (weights - prior_weights)
        penalty = shrinkage @ (weights - prior_weights) + _BIAS_PENALTY * biases @ biases
        bias_gradient = gradient.sum(axis=1) + 2 * _BIAS_PENALTY * biases
        return loss + penalty, np.concatenate([flat_scores @ gradient.ravel() + 2 * shrinkage, bias_gradient])

    freedom = evidence * learn_weights
    weight_bounds = zip((1 - freedom) * prior_weights, (1 + freedom * n_models) * prior_weights, strict=True)
    bounds = [*weight_bounds, *[(None, None)] * n_scores]
    parameters = _minimize(compute_objective, np.append(prior_weights, np.zeros(n_scores)), bounds)
    weights, biases = parameters[:n_models], parameters[n_models:]
    mixing = np.eye(n_scores)
    if n_scores > 2:
        mixing += evidence * _fit_mixing_correction(np.tensordot(weights, scores, 1), biases, compute_loss)
    return Stack(link, weights * slopes, mixing, biases + null_scores)


_Loss = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


def _minimize(compute_objective: Callable[[np.ndarray], Any], start: np.ndarray, bounds: Any = None) -> np.ndarray:
    options = {"ftol": 1e-8, "maxiter": 200}
    return optimize.minimize(compute_objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x


def _fit_slopes(scores: np.ndarray, compute_loss: _Loss, prior_mean: float = _SLOPE_PRIOR_MEAN) -> np.ndarray:
    """Return the slope that calibrates each model of `scores`, (n_models, n_scores, n_samples), under a normal prior.

    The derivative is bisected on a log scale, and interpolated in the last interval so that the result is continuous.
    """
    bounds = np.repeat(np.array(_SLOPE_BOUNDS)[:, None], len(scores), axis=1)
    derivatives = np.repeat([[-1e-12], [1e-12]], len(scores), axis=1)
    for _ in range(_N_BISECTIONS):
        slopes = np.sqrt(bounds[0] * bounds[1])
        _, gradient = compute_loss(slopes[:, None, None] * scores)
        derivative = np.einsum("mij,mij->m", gradient, scores) + _SLOPE_PRIOR_PRECISION * (slopes - prior_mean)
        index = (derivative > 0).astype(int), np.arange(len(scores))
        bounds[index], derivatives[index] = slopes, derivative
    return bounds[0] - derivatives[0] * (bounds[1] - bounds[0]) / (derivatives[1] - derivatives[0])


def _fit_mixing_correction(scores: np.ndarray, biases: np.ndarray, compute_loss: _Loss) -> np.ndarray:
    """Return a small matrix that, added to the identity, corrects for classes that least squares confuses or masks."""
    n_scores, std = len(scores), scores.std() + 1e-9

    def compute_objective(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        correction = parameters.reshape(n_scores, n_scores)
        loss, gradient = compute_loss(scores + correction.T @ scores / std + biases[:, None])
        penalty_gradient = 2 * _MIXING_PENALTY * parameters
        return loss + _MIXING_PENALTY * parameters @ parameters, (scores @ gradient.T).ravel() / std + penalty_gradient

    # The correction is relative to the scores, and vanishes with them.
    correction = _minimize(compute_objective, np.zeros(n_scores**2)).reshape(n_scores, n_scores)
    return correction / max(std, 1.0)
