"""The fraction of the target's variance that each view and each feature explains on held-out samples.

The stacked model's fraction is divided among the base models by the covariance of their scores with the target.
A model of one view passes its part to that view. A model of all views divides its part as the joint process does.
A view that did not pass screening gets nothing, since what its own models explain cannot be told from chance.
With covariates, their own fraction is subtracted first, and the covariances are with their model's residuals.

The joint process's held-out output for sample i is Σⱼ K(i, j) Aⱼ, with the coefficients A of the process without
that sample's group. Its covariance with the targets is therefore ⟨K, G⟩ for one matrix G, and is additive as K is.
A kernel f(d) is divided as its distance is: f(d) − f(1) is d − 1 times the slope of the secant, and d − 1 is a sum
over views and over features.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from multikernel._gp.base_models import BaseModel, JointFit
from multikernel._gp.distances import add_exponentials
from multikernel._gp.kernel_matrix import iter_slices
from multikernel._gp.observations import Observations
from multikernel._gp.relevance import compute_relevance
from multikernel._gp.sample_distances import SampleDistances
from multikernel._gp.stacking import Stack, apply_link
from multikernel._gp.view_transform import ViewValues
from multikernel._gp.views import TrainingView
from multikernel._preprocessing.transformers import ViewTransformer

_CHUNK_FEATURES = 2048


def compute_explained_fraction(scores: np.ndarray, observations: Observations) -> float:
    """Return the fraction of the target's variance that held-out `scores` of shape (n_samples, n_scores) explain."""
    return float(np.vdot(_scale_targets(observations), observations.likelihood.predict_targets(scores.T)))


def compute_model_covariances(
    stack: Stack, outputs: np.ndarray, null_scores: np.ndarray, observations: Observations
) -> np.ndarray:
    """Return the covariance of each base model's part of `stack` with the residuals of `null_scores`."""
    weights = observations.effective_weights
    null_scores = np.broadcast_to(null_scores, (len(weights), len(stack.biases)))
    _, null_gradient = observations.likelihood.compute_loss(np.ascontiguousarray(null_scores.T), weights)
    null_gradient -= np.outer(null_gradient.sum(axis=1), weights / weights.sum())
    return -stack.weights * np.tensordot(apply_link(stack.link, outputs), null_gradient)


def explain_model(
    base_models: Sequence[BaseModel],
    model_covariances: np.ndarray,
    total_fraction: float,
    joint: JointFit,
    views: Sequence[TrainingView],
    observations: Observations,
    n_features: int,
    excluded_view_index: int | None = None,
) -> tuple[dict[str, float], np.ndarray]:
    """Divide `total_fraction` among the views by name, and among the `n_features` input features."""
    model_fractions = total_fraction * _normalize_positive(model_covariances)
    joint_parts = _attribute_joint_process(joint, observations)
    joint_parts = {index: part for index, part in joint_parts.items() if index != excluded_view_index}
    view_fractions = _normalize_positive(np.array([covariance for covariance, _ in joint_parts.values()]))
    joint_fraction = sum(
        fraction for model, fraction in zip(base_models, model_fractions, strict=True) if model.view_index is None
    )
    contributions, importances = {view.name: 0.0 for view in views}, np.zeros(n_features)
    for (index, (_, covariances)), view_fraction in zip(joint_parts.items(), view_fractions, strict=True):
        view = views[index]
        parts = {m.kind: part for m, part in zip(base_models, model_fractions, strict=True) if m.view_index == index}
        total = sum(parts.values()) + joint_fraction * view_fraction
        contributions[view.name] += float(total)
        if covariances is None or not isinstance(view.transformer, ViewTransformer):
            importances[view.transformer.columns] += total / len(view.transformer.columns)
            continue
        feature_parts = total * _normalize_positive(covariances)
        if "sparse" in parts:
            learning_values = view.values.take(slice(len(observations)))
            if (relevance := _compute_excess_relevance(learning_values, observations)).any():
                feature_parts += parts["sparse"] * (_normalize_positive(relevance) - _normalize_positive(covariances))
        np.add.at(importances, view.transformer.source_columns, feature_parts)
    return contributions, np.maximum(importances, 0.0)


def _normalize_positive(values: np.ndarray) -> np.ndarray:
    """Return fractions that are proportional to the positive values, or equal if there are none."""
    positive = np.maximum(values, 0.0)
    return positive / positive.sum() if positive.any() else np.ones(len(values)) / max(len(values), 1)


def _scale_targets(observations: Observations) -> np.ndarray:
    """Return the array whose dot product with predictions is their covariance with the targets over the variance."""
    weights = observations.effective_weights
    centered = observations.targets - weights @ observations.targets / weights.sum()
    return centered * weights[:, None] / max(weights @ np.square(centered).sum(axis=1), 1e-12)


def _compute_excess_relevance(view: ViewValues, observations: Observations) -> np.ndarray:
    """Return each feature's relevance above the expected maximum of the view's features under independence."""
    relevance, n_outputs = compute_relevance(view, observations.targets), observations.targets.shape[1]
    n_units = max(len(np.unique(observations.units[view.present])), 1)
    return np.maximum(relevance - (np.sqrt(n_outputs - 1) + np.sqrt(2 * np.log(len(relevance)))) ** 2 / n_units, 0.0)


def _attribute_joint_process(joint: JointFit, observations: Observations) -> dict[int, tuple[float, np.ndarray | None]]:
    """Return, by view index, the view's part of ⟨K, G⟩ and, for an automatic view, the part of each feature."""
    attribution = _compute_attribution_matrix(joint, observations)

    def compute_slopes(distances: SampleDistances) -> np.ndarray:
        weights = joint.kernel.get(distances, np.zeros(3)) * distances.kernel_scales
        return _compute_secant_slopes(distances.values, weights) * attribution

    n_automatic = sum(view.values is not None for view in joint.views)
    joint_distances = [item for view in joint.views if view.index is None for item in view.get_distances()]
    joint_slopes = {distances.family: compute_slopes(distances) / n_automatic for distances in joint_distances}
    parts: dict[int, tuple[float, np.ndarray | None]] = {}
    for view in joint.views:
        if view.index is None:
            continue
        covariance, pair_weights = 0.0, np.zeros_like(attribution)
        for distances in view.get_distances():
            slopes = compute_slopes(distances) + joint_slopes.get(distances.family, 0.0)
            covariance += float(np.vdot(distances.values - 1, slopes))
            pair_weights += slopes
        parts[view.index] = covariance, None if view.values is None else _attribute_features(view.values, pair_weights)
    return parts


def _compute_attribution_matrix(joint: JointFit, observations: Observations) -> np.ndarray:
    """Return G, symmetric and centered, with shape (n_samples, n_samples)."""
    posterior, scaled_targets = joint.posterior, _scale_targets(observations)
    residuals = posterior.targets - joint.model.held_out
    precision = np.tril(posterior.precision) + np.tril(posterior.precision, -1).T
    corrections = (scaled_targets * residuals).sum(axis=1, keepdims=True) * precision
    for indices in observations.group_blocks:
        corrections[indices] = scaled_targets[indices] @ (residuals[indices].transpose(0, 2, 1) @ precision[indices])
    matrix = scaled_targets @ posterior.coef.T - corrections
    matrix -= matrix.mean(axis=0)  # The rows already sum to zero, as coefficients do.
    return ((matrix + matrix.T) / 2).astype(precision.dtype)


def _compute_secant_slopes(distances: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return (f(d) − f(1)) / (d − 1) for f(d) = −weights[0] d + weights[1] exp(−d) + weights[2] exp(−4d)."""
    linear_weight, wide_weight, narrow_weight = weights.tolist()
    distances = np.where(np.abs(distances - 1) < 1e-3, distances.dtype.type(1.001), distances)
    slopes = np.full_like(distances, -wide_weight * np.exp(-1) - narrow_weight * np.exp(-4))
    add_exponentials(slopes, distances, wide_weight, narrow_weight)
    slopes /= distances - 1
    return slopes - linear_weight


def _attribute_features(view: ViewValues, pair_weights: np.ndarray) -> np.ndarray:
    """Return Σᵢⱼ pair_weights[i, j] ((xᵢ − xⱼ)² − its mean) for each feature x.

    Every distance is taken to divide among the features as the squared Euclidean distance does, which needs only a
    matrix product.
    """
    values = view.values
    if not view.present.all():
        indices = np.flatnonzero(view.present)
        values, pair_weights = values[indices], pair_weights[np.ix_(indices, indices)]
    n_samples = max(1, len(pair_weights))
    centered = pair_weights - pair_weights.sum() / n_samples**2
    laplacian = np.diag(centered.sum(axis=1)) - centered
    features = sparse.csr_array(values.T) if sparse.issparse(values) else values.T
    chunks = (features[chunk] for chunk in iter_slices(0, features.shape[0], _CHUNK_FEATURES))
    return 2 * np.concatenate([_compute_quadratic_forms(chunk, laplacian) for chunk in chunks]).astype(np.float64)


def _compute_quadratic_forms(vectors: Any, matrix: np.ndarray) -> np.ndarray:
    """Return xᵀ · matrix · x for each row x of an array or a CSR array."""
    if not sparse.issparse(vectors):
        return np.einsum("ij,ij->i", vectors, vectors @ matrix)
    entries = vectors.tocoo()
    return np.bincount(entries.row, (vectors @ matrix)[entries.row, entries.col] * entries.data, vectors.shape[0])
