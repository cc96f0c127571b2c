"""The first two steps of the pipeline: preprocessing the views, and computing their distances."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from multikernel._gp.distances import Distance
from multikernel._gp.feature_maps import RankTransform, Unscaler
from multikernel._gp.progress import ParallelContext
from multikernel._gp.sample_distances import KernelSum, SampleDistances
from multikernel._gp.view_transform import PassthroughTransformer, ViewLayout, ViewValues, transform_view
from multikernel._kernels.fitting import fit_kernels
from multikernel._kernels.kernel_set import KernelSet
from multikernel._kernels.table import MixedTable
from multikernel._preprocessing.transformers import ViewTransformer

# The names of the automatic kernels on each family of distances. The narrow kernel on unscaled features adds nothing.
KERNEL_NAMES = {
    "standardized": ("linear", "rbf", "narrow rbf"),
    "ranks": ("additive", "laplacian", "narrow laplacian"),
    "unscaled": ("unscaled linear", "unscaled rbf"),
}


@dataclass(frozen=True)
class TrainingView:
    """One view of the training samples, with automatic kernels or with the user's kernels by name."""

    name: str
    transformer: ViewTransformer | PassthroughTransformer
    values: ViewValues
    user_kernels: dict[str, KernelSet]


@dataclass(frozen=True, eq=False)
class LearningView:
    """One view of the learning samples, or the joint view that has the mean of the automatic views' distances.

    Attributes
    ----------
    index : int or None
        The index into the training views; None for the joint view.
    values : ViewValues or None
        None if the view has no automatic distances of its own.
    kernels : dict
        Each kernel's distances, and its index among the three kernels on them, by name.
    """

    index: int | None
    values: ViewValues | None
    kernels: dict[str, tuple[SampleDistances, int]]

    def get_kernel(self, name: str) -> KernelSum:
        distances, index = self.kernels[name]
        return {distances: np.eye(3)[index]}

    def get_kernels(self) -> list[KernelSum]:
        """Return each of the view's kernels that is not constant."""
        return [self.get_kernel(name) for name, (item, index) in self.kernels.items() if item.kernel_scales[index]]

    def get_distances(self) -> list[SampleDistances]:
        return list(dict.fromkeys(distances for distances, _ in self.kernels.values()))


def preprocess_views(
    X: MixedTable, layout: ViewLayout, prepare: bool, dtype: str, context: ParallelContext
) -> list[TrainingView]:
    """Fit the transformers of the automatic views and the user's kernels to the encoded training samples."""

    def preprocess_view(name: str) -> TrainingView:
        transformer = ViewTransformer.fit(X.numeric_values, layout.views[name], layout.encoder.categories, not prepare)
        return TrainingView(name, transformer, transform_view(transformer, X, dtype), {})

    with context.show_progress("Preprocessing views", len(layout.views)):
        views = context.map(preprocess_view, list(layout.views))
    for group in layout.user_groups:
        transformer = PassthroughTransformer.fit(X, group.columns, layout.object_labels)
        values = transformer.transform(X)
        if not values.present.any():
            raise ValueError(f"The view {group.name!r} is missing in every training sample.")
        columns = [np.arange(len(group.columns))] * len(group.kernels)
        kernel_set, _ = fit_kernels(group.kernels, columns, values.values, 1.0 * values.present, "variance")
        n_previous = sum(len(view.user_kernels) for view in views if view.name == group.name)
        kernels = {
            f"{type(kernel).__name__} {n_previous + index}": kernel_set.select_kernels(np.array([index]))
            for index, kernel in enumerate(group.kernels)
        }
        views.append(TrainingView(group.name, transformer, values, kernels))
    return views


def compute_view_distances(index: int, view: TrainingView, n_samples: int, dtype: str) -> LearningView:
    """Return the distances of `view` among the learning samples, which are the first `n_samples` training samples."""
    values = view.values if n_samples == len(view.values) else view.values.take(slice(n_samples))
    if isinstance(view.transformer, PassthroughTransformer):
        kernels = {
            name: (SampleDistances.from_view("user", Distance(index, kernel), values, dtype), 0)
            for name, kernel in view.user_kernels.items()
        }
        return LearningView(index, None, kernels)
    observed = values.values[np.flatnonzero(values.present)] if 0 < values.present.sum() < n_samples else values.values
    rank_transform = None if sparse.issparse(observed) else RankTransform.fit(observed)
    unscaler = Unscaler.fit(observed, np.concatenate([scaler.params for scaler in view.transformer.scalers]))
    distances = {
        "standardized": Distance(index, "sqeuclidean"),
        "ranks": Distance(index, "cityblock", rank_transform),
        "unscaled": Distance(index, "sqeuclidean", unscaler),
    }
    matrices = [SampleDistances.from_view(family, distance, values, dtype) for family, distance in distances.items()]
    return LearningView(index, values, _name_kernels(matrices))


def compute_joint_view(views: Sequence[LearningView]) -> LearningView | None:
    """Return the view with the mean of the automatic views' distances, or None if there are fewer than two."""
    distances = [view.get_distances() for view in views if view.values is not None]
    if len(distances) < 2:
        return None
    means = [SampleDistances.from_mean(members) for members in zip(*distances, strict=True)]
    return LearningView(None, None, _name_kernels(means))


def _name_kernels(matrices: Sequence[SampleDistances]) -> dict[str, tuple[SampleDistances, int]]:
    return {name: (item, index) for item in matrices for index, name in enumerate(KERNEL_NAMES[item.family])}
