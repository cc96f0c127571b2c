"""Distances within a view, and the three kernels on each distance.

For a distance d, scaled to a mean of one, the kernels are a(x) + a(z) − d(x, z), exp(−d) and exp(−4d), where a is the
distance from the origin. On the squared Euclidean distance the first is the linear kernel, and on the L1 distance it
is a sum of step functions. A user's kernel k is half of the first kernel on k(x, x) + k(z, z) − 2k(x, z).

Where a sample lacks a view, each distance and kernel takes its mean over training samples that have the view.
The kernels stay positive semi-definite, and the absence of a view is not a feature.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from multikernel._gp.feature_maps import FeatureWeighting, RankTransform, Unscaler
from multikernel._gp.view_transform import ViewValues
from multikernel._jit import exp_negative, jit_noalloc
from multikernel._kernels.blocks import combine_terms, compute_diagonals
from multikernel._kernels.distances import compute_additive_distances
from multikernel._kernels.kernel_set import KernelSet
from multikernel._kernels.pairwise import compute_inner_products, compute_squared_norms, densify_if_faster
from multikernel._serialization.registry import storable

_MAX_EXPONENT = 20.0  # Larger distances are clipped in exp(−d), so that exp(−4d) is not subnormal in float32.


@dataclass(frozen=True)
class Operand:
    """The samples of the rows or of the columns of a distance matrix.

    Attributes
    ----------
    values : array, CSR array or PreparedSamples
    norms : ndarray of shape (n_samples,)
        The scaled distance from the origin.
    present : ndarray of shape (n_samples,)
        Whether each sample has the view.
    means : ndarray of shape (3, n_samples) or None
        The means of d, exp(−d) and exp(−4d) over the reference samples. None if no sample of the matrix lacks the view.
    """

    values: Any
    norms: np.ndarray
    present: np.ndarray
    means: np.ndarray | None = None

    def take(self, indices: np.ndarray | slice) -> "Operand":
        values = self.values[indices] if hasattr(self.values, "shape") else self.values.take(indices)
        means = None if self.means is None else self.means[:, indices]
        return Operand(values, self.norms[indices], self.present[indices], means)

    def impute(self, means: np.ndarray, reference_means: np.ndarray, reference_norms: np.ndarray) -> Self:
        """Return a copy with `means`, in which a sample that lacks the view is the average reference sample."""
        means = np.where(self.present, means, reference_means.mean(axis=1, keepdims=True))
        return replace(self, norms=np.where(self.present, self.norms, reference_norms.mean()), means=means)


@storable("view distance")
@dataclass(frozen=True)
class Distance:
    """A distance between samples on one view."""

    view_index: int
    metric: str | KernelSet  # "sqeuclidean", "cityblock", or the user's kernels, whose terms are summed.
    feature_map: FeatureWeighting | RankTransform | Unscaler | None = None
    scale: float = 1.0

    def prepare_operand(self, view: ViewValues) -> Operand:
        values: Any
        if isinstance(self.metric, KernelSet):
            values = self.metric.prepare_samples(view.values)
            norms = compute_diagonals(self.metric.terms, values.norms).sum(axis=0)
        else:
            values = view.values if self.feature_map is None else self.feature_map.transform(view.values)
            values = densify_if_faster(values)
            norms = compute_squared_norms(values) if self.metric == "sqeuclidean" else abs(values).sum(axis=1)
        return Operand(values, self.scale * norms.astype(np.float64), view.present)

    def compute_matrix(self, left: Operand, right: Operand, dtype: str) -> np.ndarray:
        """Return the scaled distances, with shape (n_left, n_right), imputed if the operands have `means`."""
        if isinstance(self.metric, KernelSet):
            pairwise_values = self.metric.compute_pairwise(left.values, right.values)
            out = combine_terms(self.metric.make_block(self.metric.terms, pairwise_values, left.values, right.values))
        else:
            out = np.empty((len(left.norms), len(right.norms)), left.values.dtype)
            compute = compute_inner_products if self.metric == "sqeuclidean" else compute_additive_distances
            compute(out, left.values, right.values)
        out = out.astype(dtype, copy=False)
        if self.metric == "cityblock":
            out *= self.scale
        else:
            out *= -2 * self.scale
            out += left.norms.astype(dtype)[:, None]
            out += right.norms.astype(dtype)
        impute_entries(out, left, right, np.array([1.0, 0.0, 0.0]))
        return out


def impute_entries(out: np.ndarray, left: Operand, right: Operand, mean_weights: np.ndarray) -> None:
    """Set the rows and columns of the samples that lack the view to `mean_weights @ means` of the other sample."""
    if left.means is not None and right.means is not None:
        out[~left.present] = mean_weights @ right.means
        out[:, ~right.present] = (mean_weights @ left.means)[:, None]


def add_kernels(out: np.ndarray, distances: np.ndarray, weights: np.ndarray, left: Operand, right: Operand) -> None:
    """Add the three kernels on `distances`, times `weights` of shape (3,), to `out` of the same shape and dtype."""
    linear_weight, *exponential_weights = weights.tolist()
    if left.means is not None and any(exponential_weights):
        exponentials = np.zeros_like(out)
        add_exponentials(exponentials, distances, *exponential_weights)
        impute_entries(exponentials, left, right, np.array([0.0, *exponential_weights]))
        out += exponentials
    elif any(exponential_weights):
        add_exponentials(out, distances, *exponential_weights)
    if linear_weight:
        _add_linear(out, distances, linear_weight, left.norms, right.norms)


def compute_row_means(distances: np.ndarray) -> np.ndarray:
    """Return the row means of d, exp(−d) and exp(−4d), with shape (3, n_rows)."""
    ones = np.full(distances.shape[1], 1 / distances.shape[1], distances.dtype)
    exponentials = np.exp(-np.minimum(distances, _MAX_EXPONENT))
    means = [distances @ ones, exponentials @ ones]
    np.square(np.square(exponentials, out=exponentials), out=exponentials)
    return np.array([*means, exponentials @ ones], np.float64)


@jit_noalloc
def _add_linear(out: np.ndarray, distances: np.ndarray, weight: float, left: np.ndarray, right: np.ndarray) -> None:
    for i in range(len(out)):
        out_row, row, norm = out[i], distances[i], left[i]
        for j in range(len(row)):
            out_row[j] += weight * (norm + right[j] - row[j])


@jit_noalloc
def add_exponentials(out: np.ndarray, distances: np.ndarray, wide_weight: float, narrow_weight: float) -> None:
    """Add wide_weight · exp(−d) + narrow_weight · exp(−4d) to `out`."""
    for i in range(len(out)):
        out_row, row = out[i], distances[i]
        for j in range(len(row)):
            value = exp_negative(-row[j] if row[j] < _MAX_EXPONENT else -_MAX_EXPONENT)
            out_row[j] += value * (wide_weight + narrow_weight * value * value * value)
