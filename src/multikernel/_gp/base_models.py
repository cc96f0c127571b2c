"""The base models, fitted to the learning samples.

kind       views  kernel
joint      all    the kernels of each view, and the kernels on the views' mean distances
view       one    all kernels of the view
linear     one    the linear kernel
centroid   one    the linear kernel with a strong penalty, which approaches a nearest-centroid classifier (classes only)
sparse     one    three kernels on the most relevant features
whitened   all    the joint weights, on whitened and relevance-weighted features

The last two learn feature weights from the targets. They are cross-fitted: one process for each fold has feature
weights learned without that fold, and gives the held-out outputs of that fold only.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from multikernel._gp.distances import Distance
from multikernel._gp.feature_maps import FeatureWeighting
from multikernel._gp.gaussian_process import Noise, Posterior, compute_posterior
from multikernel._gp.model import Process
from multikernel._gp.observations import Observations
from multikernel._gp.relevance import learn_sparse_weighting, learn_whitened_weighting
from multikernel._gp.sample_distances import (
    KernelSum,
    SampleDistances,
    add_kernel_sums,
    convert_to_families,
    evaluate_kernel_sum,
)
from multikernel._gp.variance_components import learn_variances
from multikernel._gp.view_transform import ViewValues
from multikernel._gp.views import LearningView, compute_joint_view

N_FOLDS = 4
_MAX_JOINT_UPDATES = 10
_LINEAR_NOISE = 0.3
_SPARSE_WEIGHTS, _SPARSE_NOISE = np.array([0.3, 0.4, 0.2]), 0.3
_CENTROID_GAIN = 4.0  # The penalty shrinks the outputs, and this factor restores their approximate scale.

WeightingLearner = Callable[[ViewValues, np.ndarray], FeatureWeighting]


@dataclass(frozen=True)
class BaseModel:
    """A fitted base model.

    Attributes
    ----------
    view_index : int or None
        None for a model of all views.
    processes : list of Process
        One process, or one for each fold.
    held_out : ndarray of shape (n_samples, n_outputs)
    gain : float
        The factor that is included in the processes' outputs and in `held_out`.
    learn_weighting : callable or None
        The function that learned the feature weights of a cross-fitted model.
    """

    kind: str
    view_index: int | None
    processes: list[Process]
    noise: Noise
    held_out: np.ndarray
    gain: float = 1.0
    learn_weighting: WeightingLearner | None = None


@dataclass(frozen=True)
class JointFit:
    """The joint base model, with the intermediate results that other steps use."""

    model: BaseModel
    views: list[LearningView]  # Followed by the joint view, if there is one.
    kernel: KernelSum
    posterior: Posterior


@dataclass(frozen=True)
class BaseModelFitter:
    """Fits base models to the learning samples.

    Attributes
    ----------
    folds : ndarray of shape (n_samples,)
        The cross-fitting fold of each sample.
    learn_weights : bool
        If False, all kernels of a process have the same weight, and only that weight and the noise are learned.
    baseline : KernelSum
        The kernel of the covariates' own model, which is added to the view, linear and sparse models.
    """

    observations: Observations
    folds: np.ndarray
    dtype: str
    learn_weights: bool
    baseline: KernelSum = field(default_factory=dict)

    def fit_joint(
        self, views: Sequence[LearningView], modeled_views: Sequence[LearningView], per_view: bool
    ) -> JointFit:
        """Fit one process to all `views`.

        Each kernel of `modeled_views` has its own weight. Any other view has one weight for its linear kernel and one
        for the sum of its kernels or, unless `per_view`, enters only by the mean distances.
        """
        joint_view = compute_joint_view(views)
        components = [] if joint_view is None else joint_view.get_kernels()
        for view in views:
            if view.values is None or joint_view is None or view in modeled_views:
                components += view.get_kernels()
            elif per_view:
                components += [_normalize_sum(view.get_kernels()), view.get_kernel("linear")]
        kernel, noise = self._learn_kernel(components, _MAX_JOINT_UPDATES)
        model, posterior = self._fit_model("joint", None, kernel, noise)
        return JointFit(model, [*views, *([joint_view] if joint_view else [])], kernel, posterior)

    def fit_euclidean(self, joint: JointFit) -> BaseModel:
        """Fit the joint model on its cheapest family of distances only, as a candidate for refitting to large data."""
        components = [
            {distances: weights * unit_weights}
            for distances, weights in joint.kernel.items()
            for unit_weights in np.eye(3)
            if distances.family in ("standardized", "user") and weights @ unit_weights
        ]
        components = [_normalize_sum([component]) for component in components]
        return self._fit_model("joint", None, *self._learn_kernel(components, _MAX_JOINT_UPDATES))[0]

    def fit_view(self, view: LearningView) -> BaseModel:
        return self._fit_model("view", view.index, *self._learn_view_kernel(view.get_kernels()))[0]

    def fit_linear(self, view: LearningView, joint: JointFit) -> BaseModel:
        kernel, noise = view.get_kernel("linear"), self._get_noise(_LINEAR_NOISE, joint)
        if self.observations.likelihood.tunes_all_models or self.baseline:
            kernel, noise = self._learn_view_kernel([kernel])
        return self._fit_model("linear", view.index, kernel, noise)[0]

    def fit_centroid(self, view: LearningView, joint: JointFit) -> BaseModel:
        weight = 2 * (self.observations.targets.shape[1] + 1) / len(self.observations)
        kernel = add_kernel_sums([view.get_kernel("linear")], [weight])
        return self._fit_model("centroid", view.index, kernel, self._get_noise(1.0, joint), _CENTROID_GAIN)[0]

    def fit_sparse(self, view: LearningView, joint: JointFit) -> BaseModel:
        weights, noise, models = _SPARSE_WEIGHTS, self._get_noise(_SPARSE_NOISE, joint), []
        baseline = self.baseline
        for fold in range(N_FOLDS):
            distances = self._compute_weighted_distances(view, learn_sparse_weighting, fold)
            if fold == 0 and self.observations.likelihood.tunes_all_models:
                baseline, noise = self._learn_view_kernel([{distances: unit_weights} for unit_weights in np.eye(3)])
                weights = baseline.pop(distances)
            models.append(self._fit_model("sparse", view.index, {distances: weights} | baseline, noise)[0])
        return merge_folds(models, self.folds, learn_sparse_weighting)

    def fit_whitened(self, joint: JointFit) -> BaseModel:
        def sum_weights(view: LearningView) -> np.ndarray:
            return np.sum([joint.kernel.get(distances, np.zeros(3)) for distances in view.get_distances()], axis=0)

        views, models = [view for view in joint.views if view.values is not None], []
        for fold in range(N_FOLDS):
            matrices = [self._compute_weighted_distances(view, learn_whitened_weighting, fold) for view in views]
            kernel = {distances: sum_weights(view) for distances, view in zip(matrices, views, strict=True)}
            if len(views) > 1:
                kernel[SampleDistances.from_mean(matrices)] = sum_weights(joint.views[-1])
            kernel |= {distances: weights for distances, weights in joint.kernel.items() if distances.family == "user"}
            models.append(self._fit_model("whitened", None, kernel, joint.model.noise)[0])
        return merge_folds(models, self.folds, learn_whitened_weighting)

    def _compute_weighted_distances(self, view: LearningView, learn: WeightingLearner, fold: int) -> SampleDistances:
        """Return the distances among all learning samples, with feature weights learned without `fold`."""
        assert view.values is not None and view.index is not None
        indices = np.flatnonzero(self.folds != fold)
        weighting = learn(view.values.take(indices), self.observations.targets[indices])
        distance = Distance(view.index, "sqeuclidean", weighting)
        return SampleDistances.from_view("weighted", distance, view.values, self.dtype)

    def _get_noise(self, variance: float, joint: JointFit) -> Noise:
        """Return a fixed noise variance, with the joint model's weight of the same-group kernel."""
        bounds = self.observations.likelihood.noise_bounds
        return replace(joint.model.noise, variance=float(np.clip(variance, *bounds)))

    def _learn_view_kernel(self, components: Sequence[KernelSum]) -> tuple[KernelSum, Noise]:
        """Learn the weights of one view's `components`, beside the kernel of the covariates if there are any."""
        return self._learn_kernel([*components, *([_normalize_sum([self.baseline])] if self.baseline else [])])

    def _learn_kernel(self, components: Sequence[KernelSum], max_updates: int | None = None) -> tuple[KernelSum, Noise]:
        """Return the weighted sum of `components` and the noise that maximize the marginal likelihood."""
        if components and not self.learn_weights:
            components = [_normalize_sum(components)]
        matrices = (evaluate_kernel_sum(component, len(self.observations), self.dtype) for component in components)
        max_updates = max_updates or self.observations.likelihood.max_weight_updates
        weights, noise = learn_variances(matrices, len(components), self.observations, max_updates, self.dtype)
        return add_kernel_sums(components, weights), noise

    def _fit_model(
        self, kind: str, view_index: int | None, kernel: KernelSum, noise: Noise, gain: float = 1.0
    ) -> tuple[BaseModel, Posterior]:
        matrix = evaluate_kernel_sum(kernel, len(self.observations), self.dtype)
        posterior = compute_posterior(matrix, noise, self.observations)
        held_out, _ = posterior.predict_held_out(self.observations.group_blocks)
        process = Process(convert_to_families(kernel), gain * posterior.coef, gain * posterior.intercept)
        return BaseModel(kind, view_index, [process], noise, gain * held_out, gain), posterior


def merge_folds(models: Sequence[BaseModel], folds: np.ndarray, learn_weighting: WeightingLearner) -> BaseModel:
    """Return the cross-fitted model of `models`, in which each sample's held-out output is that of its fold's model."""
    held_out = np.array([model.held_out for model in models])[folds, np.arange(len(folds))]
    processes = [process for model in models for process in model.processes]
    return replace(models[0], processes=processes, held_out=held_out, learn_weighting=learn_weighting)


def _normalize_sum(kernels: Sequence[KernelSum]) -> KernelSum:
    """Return the sum of `kernels`, scaled to unit variance."""
    total = sum(weights.sum() for kernel in kernels for weights in kernel.values())
    return add_kernel_sums(kernels, [1 / total] * len(kernels))
