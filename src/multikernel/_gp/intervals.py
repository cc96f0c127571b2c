"""Prediction intervals of the regressor, on the scale of the standardized target.

The squared half-width is q² s(ŷ)² v(x) + z² u(x), where
- v is the predictive variance of the joint process,
- s follows the size of the held-out errors along the range of predictions,
- u is the variance due to missing values and to extrapolation, from the feature importances,
- z is the normal quantile, and q the conformal quantile that gives the held-out samples the requested coverage.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import special

from multikernel._gp.gaussian_process import Noise, compute_posterior
from multikernel._gp.kernel_matrix import iter_slices
from multikernel._gp.likelihoods import Likelihood
from multikernel._gp.model import StackedModel
from multikernel._gp.observations import Observations
from multikernel._gp.pipeline import FitResult
from multikernel._gp.progress import ParallelContext
from multikernel._kernels.table import MixedTable, densify, select_columns
from multikernel._preprocessing.transformers import get_observed_mask
from multikernel._serialization.registry import storable

_BATCH_SIZE = 4096
_MAX_TRACKED_FEATURES = 1000
_MAX_CALIBRATION_WEIGHT = 3.0
_GAUSSIAN_PRIOR_SAMPLES = 150
_MIN_BIN_SIZE, _MAX_BINS = 25, 10


@storable("feature ranges")
@dataclass(frozen=True)
class FeatureRanges:
    """The training ranges of the most important features. All fields have shape (n_columns,)."""

    columns: np.ndarray
    importances: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    inverse_variances: np.ndarray  # Zero for a categorical feature.

    @classmethod
    def fit(cls, X: Any, importances: np.ndarray, categorical_columns: list[int]) -> Self:
        columns = np.sort(np.argsort(-importances)[: min(_MAX_TRACKED_FEATURES, np.count_nonzero(importances))])
        values = np.ma.masked_invalid(densify(select_columns(X, columns)).astype(np.float64))
        variances = np.where(np.isin(columns, categorical_columns), 0.0, values.var(axis=0).filled(0.0))
        inverse_variances = np.divide(1.0, variances, out=np.zeros(len(columns)), where=variances > 0)
        lower, upper = values.min(axis=0).filled(0.0), values.max(axis=0).filled(0.0)
        # The tracked features stand for the others, which are missing when their view is.
        tracked_importances = importances[columns] * importances.sum() / (importances[columns].sum() or 1.0)
        return cls(columns, tracked_importances, lower, upper, inverse_variances)

    def compute_variances(self, X: Any) -> np.ndarray:
        """Return the variance of the target that each sample's missing and out-of-range values leave unexplained.

        A missing value leaves its feature's importance. Beyond the training range, the target may keep changing at
        the slope that the importance implies.
        """
        variances = []
        for rows in iter_slices(0, X.shape[0], _BATCH_SIZE):
            values = densify(select_columns(X[rows], self.columns)).astype(np.float64)
            excess = np.nan_to_num(values - np.clip(values, self.lower, self.upper)).clip(-1e100, 1e100)
            variances.append((np.isnan(values) + np.square(excess) * self.inverse_variances) @ self.importances)
        return np.concatenate(variances)


@storable("process variance")
@dataclass(frozen=True)
class ProcessVariance:
    """The predictive variance of the joint process, conditioned on the first `len(weights)` training samples."""

    noise: Noise
    weights: np.ndarray
    groups: np.ndarray | None

    def predict(self, model: StackedModel, X: MixedTable, context: ParallelContext) -> np.ndarray:
        n_conditioned, training, n_training = len(self.weights), model.training_views, model.n_training_samples
        observations = Observations(Likelihood(np.zeros((n_conditioned, 1))), self.weights, self.groups)
        kernel = model.make_joint_matrix(training, training, (n_training, n_training))
        posterior = compute_posterior(kernel.compute_training_block(n_conditioned, context), self.noise, observations)
        cross_kernel = model.make_joint_matrix(model.view_transform.transform(X), training, (len(X), n_training))
        prior_variances, columns = cross_kernel.compute_diagonal(), slice(0, n_conditioned)
        variances = [
            posterior.predict_variance(cross_kernel.compute_block(rows, columns, context), prior_variances[rows])
            for rows in iter_slices(0, len(X), _BATCH_SIZE)
        ]
        return np.maximum(np.concatenate(variances), 0.0) + self.noise.variance + self.noise.group_variance


@storable("interval model")
@dataclass(frozen=True)
class IntervalModel:
    """The terms of the half-width, and the held-out errors that calibrate it.

    Attributes
    ----------
    center_weights : ndarray of shape (n_base_models,)
        The weights of the base models in the center of an interval.
    max_incomplete_variance : float
        The limit of v for a sample that lacks a view, since u accounts for that view.
    knots, variance_factors : ndarray of shape (n_knots,)
        s² as a piecewise linear function of the center.
    errors, input_errors, weights, gaussian_weight : ndarray of shape (n_calibration_samples,)
        The absolute held-out errors and √u, both divided by s √v, and the samples' weights.
    gaussian_weight : float
        A conformal quantile of few errors is noisy. It is raised by this fraction of its distance to the quantile of a
        normal distribution with their variance.
    """

    center_weights: np.ndarray
    process_variance: ProcessVariance
    max_incomplete_variance: float
    feature_ranges: FeatureRanges
    knots: np.ndarray
    variance_factors: np.ndarray
    errors: np.ndarray
    input_errors: np.ndarray
    weights: np.ndarray
    gaussian_weight: float

    @classmethod
    def fit(cls, result: FitResult, X: MixedTable, context: ParallelContext) -> Self:
        """Calibrate on the learning samples or, if only validation samples have held-out outputs, on those."""
        model, scored, noise = result.model, result.scored_observations, result.joint.model.noise
        learning = result.observations.take(slice(len(result.joint.model.held_out)))
        process_variance = ProcessVariance(noise, learning.effective_weights, learning.random_effect_groups)
        indices = result.training_indices[-len(scored) :]
        if len(scored) < len(result.observations):
            X_scored = X[indices]
            variances = process_variance.predict(model, X_scored, context)
        else:
            X_scored, scored = X[indices[: len(learning)]], learning
            _, variances = result.joint.posterior.predict_held_out(learning.group_blocks)
            variances = np.maximum(variances - noise.variance / learning.effective_weights, 0.0) + noise.variance
        categorical_columns = list(model.view_transform.encoder.categories)
        feature_ranges = FeatureRanges.fit(X.numeric_values, result.importances, categorical_columns)
        input_variances = feature_ranges.compute_variances(X_scored.numeric_values)
        is_incomplete = _find_incomplete_samples(model, X_scored)
        max_variance = float(np.median(variances if is_incomplete.all() else variances[~is_incomplete]))
        variances = np.where(is_incomplete, np.minimum(variances, max_variance), variances)
        centers = result.held_out_scores[: len(scored), 0]
        squared_errors = np.square(scored.targets[:, 0] - centers)
        knots, factors = _fit_variance_factors(centers, squared_errors, variances, input_variances)
        variances = variances * np.interp(centers, knots, factors)
        errors, input_errors = np.sqrt(squared_errors / variances), np.sqrt(input_variances / variances)
        gaussian_weight = _GAUSSIAN_PRIOR_SAMPLES / (_GAUSSIAN_PRIOR_SAMPLES + int(scored.units.max()) + 1)
        weights = np.minimum(scored.effective_weights, _MAX_CALIBRATION_WEIGHT)
        return cls(
            model.stack.weights,
            process_variance,
            max_variance,
            feature_ranges,
            knots,
            factors,
            errors,
            input_errors,
            weights,
            gaussian_weight,
        )

    def predict_bounds(
        self, model: StackedModel, X: MixedTable, base_outputs: np.ndarray, coverage: float, context: ParallelContext
    ) -> np.ndarray:
        """Return bounds of shape (n_samples, 2), given `base_outputs = model.predict_base_outputs(X)`."""
        centers = self.center_weights @ base_outputs[:, :, 0] + model.stack.biases[0]
        normal_quantile = np.sqrt(2) * special.erfinv(coverage)
        scores = np.sqrt(np.maximum(np.square(self.errors) - np.square(normal_quantile * self.input_errors), 0.0))
        variances = self.process_variance.predict(model, X, context)
        is_incomplete = _find_incomplete_samples(model, X)
        variances[is_incomplete] = np.minimum(variances[is_incomplete], self.max_incomplete_variance)
        variances *= np.interp(centers, self.knots, self.variance_factors)
        quantile = compute_conformal_quantile(scores, self.weights, coverage)
        gaussian_quantile = normal_quantile * np.sqrt(np.average(np.square(scores), weights=self.weights))
        quantile += self.gaussian_weight * max(gaussian_quantile - quantile, 0.0)
        half_widths = np.sqrt(
            quantile**2 * variances + normal_quantile**2 * self.feature_ranges.compute_variances(X.numeric_values)
        )
        return centers[:, None] + np.outer(half_widths, [-1, 1])


def compute_conformal_quantile(scores: np.ndarray, weights: np.ndarray, coverage: float) -> float:
    """Return the value that a new sample's score does not exceed with probability `coverage`.

    Beyond the coverage that the largest of `scores` supports, it is extrapolated as for a normal distribution.
    """
    order = np.argsort(scores)
    levels = np.cumsum(weights[order]) / (weights.sum() + weights.mean())
    if coverage <= levels[-1]:
        return float(np.interp(coverage, np.append(0.0, levels), np.append(0.0, scores[order])))
    return float(scores[order[-1]] * special.erfinv(coverage) / special.erfinv(levels[-1]))


def _find_incomplete_samples(model: StackedModel, X: MixedTable) -> np.ndarray:
    """Return a mask of the samples that lack a view of numeric or categorical features."""
    transformers = model.view_transform.transformers
    return ~np.all([get_observed_mask(X.numeric_values, item.columns) for item in transformers], axis=0)


def _fit_variance_factors(
    centers: np.ndarray, squared_errors: np.ndarray, variances: np.ndarray, input_variances: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return knots along `centers`, and the factor of `variances` that matches the errors near each.

    The log factors are shrunk towards their mean by the James–Stein rule, so a constant error variance gives about
    one factor.
    """
    n_bins = int(np.clip(len(centers) // _MIN_BIN_SIZE, 1, _MAX_BINS))
    bins = np.array_split(np.argsort(centers), n_bins)
    # A sample whose error is mostly due to its missing values says little about the factor.
    total_variances = variances + input_variances
    ratios, reliabilities = np.sqrt(squared_errors / total_variances), variances / total_variances
    log_factors = 2 * np.log([np.average(ratios[indices], weights=reliabilities[indices]) + 1e-6 for indices in bins])
    deviations = log_factors - log_factors.mean()
    sampling_variance = 4 * ratios.var() / (ratios.mean() + 1e-6) ** 2 * n_bins / len(centers)
    shrinkage = max(0.0, 1 - (n_bins - 1) * sampling_variance / (deviations @ deviations + 1e-12))
    return np.array([np.median(centers[indices]) for indices in bins]), np.exp(shrinkage * deviations)
