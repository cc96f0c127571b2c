"""The steps from encoded samples to a stacked model: preprocess, distances, base models, stack."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from multikernel._gp.attribution import compute_explained_fraction, compute_model_covariances, explain_model
from multikernel._gp.base_models import N_FOLDS, BaseModel, BaseModelFitter, JointFit
from multikernel._gp.covariates import CovariateFit
from multikernel._gp.deduplication import find_duplicate_samples, group_near_duplicates
from multikernel._gp.model import StackedModel
from multikernel._gp.observations import Observations
from multikernel._gp.progress import ParallelContext
from multikernel._gp.refitting import Refitter
from multikernel._gp.sampling import (
    assign_folds,
    get_max_learning_samples,
    merge_duplicates,
    order_samples,
    select_scored_samples,
)
from multikernel._gp.screening import compute_view_p_values, find_views_to_restore, select_views
from multikernel._gp.stacking import fit_stack
from multikernel._gp.view_transform import ViewLayout, ViewTransform, take_samples
from multikernel._gp.views import LearningView, TrainingView, compute_view_distances, preprocess_views
from multikernel._kernels.table import MixedTable

_MAX_FLOAT64_SAMPLES = 100
_MAX_FLOAT32_WEIGHT = 100  # A sample with this multiple of the mean weight has too little noise for float32.
_MATRICES_PER_VIEW = 5  # Three distances, and the weighted distances and packed kernels of the joint models.
_MIN_MODELED_VIEWS, _MAX_MODELED_VIEWS = 8, 24  # With more views, only the most significant get models of their own.


@dataclass(frozen=True)
class Options:
    """The estimators' switches."""

    prepare: bool
    per_view: bool
    learn_weights: bool
    relevance: bool


@dataclass(frozen=True)
class FitResult:
    """The fitted model, and the by-products that the estimators use.

    Attributes
    ----------
    training_indices : ndarray of shape (n_training_samples,)
        The index in X of each training sample. The learning samples are first, and the scored samples last.
    observations, scored_observations : Observations
        All training samples, and those that have held-out outputs.
    held_out_scores : ndarray of shape (n_scored_samples, n_scores)
    base_models : list of BaseModel
        Those of `model`, with their held-out outputs.
    """

    model: StackedModel
    training_indices: np.ndarray
    observations: Observations
    scored_observations: Observations
    held_out_scores: np.ndarray
    base_models: list[BaseModel]
    joint: JointFit
    contributions: dict[str, float]
    importances: np.ndarray
    kernel_weights: dict[str | None, dict[str, float]]


def fit_stacked_model(
    X: MixedTable, layout: ViewLayout, inputs: Observations, options: Options, seed: int, context: ParallelContext
) -> FitResult:
    """Fit the model to the encoded samples X, whose weights in `inputs` may be zero."""
    first_duplicate_indices = find_duplicate_samples(X, layout.encoder.columns, inputs)
    indices, weights = merge_duplicates(first_duplicate_indices, inputs.weights)
    if inputs.groups is not None and np.ptp(inputs.groups[indices]) == 0:
        raise ValueError("All samples are in one group, so none can be held out. Pass at least two groups, or none.")
    observations = replace(inputs.take(indices), weights=weights)
    observations = group_near_duplicates(take_samples(X, indices), layout.encoder, observations).detect_pooling()
    is_float32 = len(indices) > _MAX_FLOAT64_SAMPLES and weights.max() < _MAX_FLOAT32_WEIGHT and not layout.user_groups
    dtype = "float32" if is_float32 and inputs.likelihood.allows_float32 else "float64"
    n_matrices = _MATRICES_PER_VIEW * len(layout.views) + sum(2 * len(group.kernels) for group in layout.user_groups)
    n_learning = min(len(indices), get_max_learning_samples(n_matrices, dtype))
    order, n_validation = order_samples(observations, n_learning, np.random.default_rng(seed))
    indices, observations = indices[order], observations.take(order)

    views = preprocess_views(take_samples(X, indices), layout, options.prepare, dtype, context)
    training_values = [view.values for view in views]

    learning = observations.take(slice(n_learning))
    with context.show_progress("Computing distances", len(views)):
        learning_views = context.map(
            lambda i: compute_view_distances(i, views[i], n_learning, dtype), range(len(views))
        )

    folds = assign_folds(learning, [view.values for view in learning_views if view.values], N_FOLDS, seed)
    fitter = BaseModelFitter(learning, folds, dtype, options.learn_weights)
    has_covariates = layout.has_covariates and learning_views[0].get_kernels()
    covariates = CovariateFit.fit(learning_views[0], fitter) if has_covariates else None
    joint, base_models = _fit_base_models(learning_views, covariates, fitter, options, context)
    covariate_models = covariates.models if covariates else []
    if n_learning < len(indices):
        refitter = Refitter(training_values, observations, n_learning, n_validation, dtype, seed, context)
        selected_indices = {None, *(view.index for view in joint.views)}
        base_models = [model for model in base_models if model.view_index in selected_indices]
        base_models += [fitter.fit_euclidean(joint)] if n_validation else []
        base_models = [refitter.refit_model(model) for model in refitter.select_models(base_models)]
        covariate_models = [refitter.refit_model(model) for model in covariate_models[:1]]
    base_models += covariate_models

    scored = select_scored_samples(observations, n_validation)
    outputs = np.array([model.held_out for model in base_models])
    if not n_validation:
        outputs += np.multiply.outer([model.gain for model in base_models], _compute_mean_shifts(scored))
    kinds = [model.kind for model in base_models]
    stack = fit_stack(outputs, kinds, scored.likelihood, scored.effective_weights, options.learn_weights)
    held_out_scores = stack.combine_outputs(outputs)
    if covariates:
        explanation = covariates.explain_model(base_models, stack, outputs, joint, views, learning, scored, X.shape[1])
    else:
        covariances = compute_model_covariances(stack, outputs, stack.biases, scored)
        fraction = compute_explained_fraction(held_out_scores, scored)
        explanation = explain_model(base_models, covariances, fraction, joint, views, learning, X.shape[1])
    base_models = [model for model, weight in zip(base_models, stack.weights, strict=True) if weight > 0]

    view_transform = ViewTransform(layout.encoder, [view.transformer for view in views], dtype)
    zero_weight_indices, model_indices = np.flatnonzero(inputs.weights == 0), np.empty(len(X), int)
    model_indices[np.concatenate([indices, zero_weight_indices])] = np.arange(len(indices) + len(zero_weight_indices))
    model = StackedModel(
        view_transform,
        training_values,
        len(indices),
        [model.processes for model in base_models],
        replace(stack, weights=stack.weights[stack.weights > 0]),
        joint.model.processes[0].kernel,
        view_transform.transform(X[zero_weight_indices]) if len(zero_weight_indices) else [],
        model_indices[first_duplicate_indices],
    )
    return FitResult(
        model,
        indices,
        observations,
        scored,
        held_out_scores,
        base_models,
        joint,
        *explanation,
        _get_kernel_weights(joint, views),
    )


def _fit_base_models(
    views: list[LearningView],
    covariates: CovariateFit | None,
    fitter: BaseModelFitter,
    options: Options,
    context: ParallelContext,
) -> tuple[JointFit, list[BaseModel]]:
    """Fit the joint models to the views that pass screening, and the other base models to the best-ranked views."""
    fixed_views = [covariates.view] if covariates else []
    views = [view for view in views if view.get_kernels() and view not in fixed_views]
    tested = covariates.residuals if covariates else fitter.observations
    is_selected, p_values = np.ones(len(views), bool), np.zeros(len(views))
    if len(views) > 1 and options.per_view:
        with context.show_progress("Screening views", len(views)):
            p_values = compute_view_p_values(views, tested, fitter.dtype, context)
        is_selected = select_views(p_values) if options.learn_weights else is_selected
    max_views = int(np.clip(8e6 / len(fitter.observations) ** 2, _MIN_MODELED_VIEWS, _MAX_MODELED_VIEWS))

    modeled_views = [views[index] for index in np.sort(np.argsort(p_values, kind="stable")[:max_views])]
    modeled_views = modeled_views if options.per_view else []

    def fit_joint(mask: np.ndarray) -> JointFit:
        with context.show_progress("Learning weights", 1):
            selected_views = [*fixed_views, *(views[index] for index in np.flatnonzero(mask))]
            return fitter.fit_joint(selected_views, [*fixed_views, *modeled_views], options.per_view)

    joint = fit_joint(is_selected)
    if not is_selected.all() and (is_restored := find_views_to_restore(views, is_selected, joint.posterior)).any():
        joint = fit_joint(is_selected | is_restored)

    tasks: list[Callable[[], BaseModel]] = []
    if options.relevance and 0 < sum(view.values is not None for view in joint.views) <= _MAX_MODELED_VIEWS:
        tasks.append(partial(fitter.fit_whitened, joint))
    view_fitter = replace(fitter, baseline=covariates.joint.kernel) if covariates else fitter
    for view in modeled_views:
        if len(views) > 1:  # The model of the only view is the joint model.
            tasks.append(partial(view_fitter.fit_view, view))
        if view.values is not None:
            tasks.append(partial(view_fitter.fit_linear, view, joint))
            if not fitter.observations.likelihood.tunes_all_models:  # Otherwise the linear model learns its penalty.
                tasks.append(partial(fitter.fit_centroid, view, joint))
            if options.relevance and view.values.values.shape[1] > 1:
                tasks.append(partial(view_fitter.fit_sparse, view, joint))
    with context.show_progress("Fitting base models", len(tasks)):
        return joint, [joint.model, *context.map(lambda task: task(), tasks)]


def _compute_mean_shifts(observations: Observations) -> np.ndarray:
    """Return the intercept minus its value without each sample's group, with shape (n_samples, n_outputs).

    Holding out a sample moves the intercept away from its target. Adding this shift to the held-out outputs keeps
    that artifact from looking like a negative association.
    """
    weights, units = observations.effective_weights, observations.units
    centered = observations.targets - weights @ observations.targets / weights.sum()
    unit_sums = np.zeros((units.max() + 1, centered.shape[1]))
    np.add.at(unit_sums, units, weights[:, None] * centered)
    unit_sums *= observations.likelihood.get_intercept_sensitivity()
    return (unit_sums / (weights.sum() - np.bincount(units, weights))[:, None])[units]


def _get_kernel_weights(joint: JointFit, views: list[TrainingView]) -> dict[str | None, dict[str, float]]:
    """Return the joint model's kernel weights by view name and kernel name. The joint view's name is None."""
    weights: dict[str | None, dict[str, float]] = {}
    for view in joint.views:
        view_weights = weights.setdefault(None if view.index is None else views[view.index].name, {})
        for name, (distances, index) in view.kernels.items():
            view_weights[name] = float(joint.kernel.get(distances, np.zeros(3))[index])
    return weights
