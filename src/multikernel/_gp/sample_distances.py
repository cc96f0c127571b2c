"""Distance matrices among the learning samples, which are held in memory and shared by the base models."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from multikernel._gp.distances import Distance, Operand, add_kernels, compute_row_means, impute_entries
from multikernel._gp.kernel_matrix import KernelFamily, average_operands
from multikernel._gp.view_transform import ViewValues

_MIN_RELATIVE_DISTANCE = 1e-5  # A smaller mean distance, relative to the mean norm, is rounding error.


@dataclass(frozen=True, eq=False)
class SampleDistances:
    """One view's distances among the learning samples, or the mean of several views' distances.

    Attributes
    ----------
    family : str
        The type of distance.
    distances : list of Distance
        One scaled distance, or all those of the mean.
    values : ndarray of shape (n_samples, n_samples)
        Distances with a mean of one, or zeros if the view is constant.
    """

    family: str
    distances: list[Distance]
    operand: Operand
    values: np.ndarray

    @classmethod
    def from_view(cls, family: str, distance: Distance, view: ViewValues, dtype: str) -> Self:
        """Compute `distance`, whose scale must be one, among the samples of `view`, and scale it to a mean of one."""
        operand, present = distance.prepare_operand(view), view.present
        values = distance.compute_matrix(operand, operand, dtype)
        np.fill_diagonal(values, 0.0)
        fractions = present / max(present.sum(), 1)
        mean = (values @ fractions.astype(dtype)) @ fractions
        scale = float(1 / mean) if mean > _MIN_RELATIVE_DISTANCE * (operand.norms @ fractions) + 1e-12 else 0.0
        values *= scale
        operand = Operand(None, scale * operand.norms, present)
        if scale and not present.all():
            means = compute_row_means(values[:, present])
            operand = operand.impute(means, means[:, present], operand.norms[present])
            impute_entries(values, operand, operand, np.array([1.0, 0.0, 0.0]))
            np.fill_diagonal(values, 0.0)
        return cls(family, [replace(distance, scale=scale)], operand, values)

    @classmethod
    def from_mean(cls, members: Sequence["SampleDistances"]) -> Self:
        """Return the mean of several views' distances of one family."""
        values = np.zeros_like(members[0].values)
        for member in members:
            values += member.values
        values /= len(members)
        operand = average_operands([member.operand for member in members])
        return cls(members[0].family, [member.distances[0] for member in members], operand, values)

    @cached_property
    def kernel_scales(self) -> np.ndarray:
        """The factors that give the three kernels unit variance in feature space; zero for a constant kernel."""
        means = compute_row_means(self.values) if self.operand.means is None else self.operand.means
        variances = np.abs(means.mean(axis=1) - [0.0, 1.0, 1.0])
        return np.divide(1.0, variances, out=np.zeros(3), where=variances > 1e-4)


# A weighted sum of kernels with unit variance: the weights of the three kernels on each distance.
KernelSum = dict[SampleDistances, np.ndarray]


def add_kernel_sums(kernels: Iterable[KernelSum], factors: Iterable[float]) -> KernelSum:
    """Return Σ factor · kernel."""
    total: KernelSum = {}
    for kernel, factor in zip(kernels, factors, strict=True):
        for distances, weights in kernel.items():
            total[distances] = total.get(distances, 0.0) + factor * weights
    return total


def evaluate_kernel_sum(kernel: KernelSum, n_samples: int, dtype: str) -> np.ndarray:
    """Return the kernel matrix among the learning samples, with shape (n_samples, n_samples)."""
    out, diagonal = np.zeros((n_samples, n_samples), dtype), np.zeros(n_samples)
    for distances, weights in kernel.items():
        weights = weights * distances.kernel_scales
        add_kernels(out, distances.values, weights, distances.operand, distances.operand)
        diagonal += 2 * weights[0] * distances.operand.norms + weights[1:].sum()
    np.fill_diagonal(out, diagonal)
    return out


def convert_to_families(kernel: KernelSum) -> list[KernelFamily]:
    """Return the kernel in the form that evaluates it on any samples."""
    families = []
    for family in dict.fromkeys(distances.family for distances in kernel):
        terms = [(item.distances, kernel[item] * item.kernel_scales) for item in kernel if item.family == family]
        view_weights = {id(members[0]): weights for members, weights in terms if len(members) == 1}
        joint_terms = [(members, weights) for members, weights in terms if len(members) > 1]
        members, joint_weights = joint_terms[0] if joint_terms else ([item[0] for item, _ in terms], np.zeros(3))
        weights = np.array([view_weights.get(id(distance), np.zeros(3)) for distance in members])
        families.append(KernelFamily(members, weights, joint_weights))
    return families
