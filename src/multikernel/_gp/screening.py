"""Tests of whether a view depends on the target, by which uninformative views are dropped from the joint models."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from multikernel._gp.gaussian_process import Posterior
from multikernel._gp.observations import Observations
from multikernel._gp.packed import get_diagonal_indices, pack_matrix
from multikernel._gp.progress import ParallelContext
from multikernel._gp.relevance import compute_relevance
from multikernel._gp.sample_distances import evaluate_kernel_sum
from multikernel._gp.view_transform import ViewValues
from multikernel._gp.views import LearningView, compute_joint_view

_FAMILYWISE_ALPHA = 0.01  # No view is dropped unless some view is significant at this level.
_MIN_ALPHA, _MAX_ALPHA = 0.001, 0.05  # A view's level is the square root of the smallest p-value, within these bounds.
_FALSE_DISCOVERY_RATE = 0.1  # With many views, the Benjamini–Hochberg rule at this rate is stricter.
_RESIDUAL_ALPHA = 0.002  # The familywise level of each of the two tests that restore dropped views.
_TESTED_KERNELS = ("linear", "narrow rbf", "laplacian", "narrow laplacian", "unscaled rbf")


def compute_view_p_values(
    views: Sequence[LearningView], observations: Observations, dtype: str, context: ParallelContext
) -> np.ndarray:
    """Return each view's p-value for independence of the target, from its kernels and from its best feature."""
    complete_products = _compute_target_products(observations.targets, np.ones(len(observations), bool), dtype)

    def compute_p_value(view: LearningView) -> float:
        present = view.get_distances()[0].operand.present
        products = (
            complete_products if present.all() else _compute_target_products(observations.targets, present, dtype)
        )
        p_value = _test_kernels(view, products, observations.targets.shape[1], int(present.sum()))
        if view.values is None or p_value < _MIN_ALPHA / len(views):
            return p_value
        return min(p_value, _test_features(view.values, observations))

    return np.array(context.map(compute_p_value, views))


def select_views(p_values: np.ndarray) -> np.ndarray:
    """Return a mask of the views to keep: the significant ones, or all if none is clearly significant."""
    sorted_p_values = np.sort(p_values)
    if sorted_p_values[0] > _FAMILYWISE_ALPHA / len(p_values):
        return np.ones(len(p_values), bool)
    alpha = np.clip(np.sqrt(sorted_p_values[0]), _MIN_ALPHA, _MAX_ALPHA)
    thresholds = np.minimum(alpha, _FALSE_DISCOVERY_RATE * np.arange(1, len(p_values) + 1) / len(p_values))
    return p_values <= sorted_p_values[sorted_p_values <= thresholds].max(initial=sorted_p_values[0])


def find_views_to_restore(views: Sequence[LearningView], is_selected: np.ndarray, posterior: Posterior) -> np.ndarray:
    """Return a mask of the dropped views that explain the residuals of `posterior`, alone or by an interaction."""
    (n_samples, n_outputs), precision = posterior.coef.shape, posterior.precision
    products = _pack_off_diagonal((posterior.coef @ posterior.coef.T - n_outputs * precision).astype(precision.dtype))
    is_restored = np.zeros(len(views), bool)
    for index in np.flatnonzero(~is_selected).tolist():
        p_value = _test_kernels(views[index], products, n_outputs, n_samples)
        is_restored[index] = p_value < _RESIDUAL_ALPHA / np.sum(~is_selected)
    joint_view = None if is_restored.any() else compute_joint_view(views)
    if joint_view is not None and _test_kernels(joint_view, products, n_outputs, n_samples) < _RESIDUAL_ALPHA:
        return ~is_selected & np.array([view.values is not None for view in views])
    return is_restored


def _test_features(view: ViewValues, observations: Observations) -> float:
    """Return the Bonferroni-corrected p-value of the F test of the most relevant feature. A group counts once."""
    n_units, n_outputs = len(np.unique(observations.units[view.present])), observations.targets.shape[1]
    residual_dof = n_units - n_outputs - 1
    if residual_dof < 1:
        return 1.0
    relevance = compute_relevance(view, observations.targets)
    f_statistic = relevance.max() / max(1 - relevance.max(), 1e-12) * residual_dof / n_outputs
    return float(len(relevance) * special.fdtrc(n_outputs, residual_dof, f_statistic))


def _pack_off_diagonal(matrix: np.ndarray) -> np.ndarray:
    np.fill_diagonal(matrix, 0.0)
    return pack_matrix(matrix)


def _compute_target_products(targets: np.ndarray, present: np.ndarray, dtype: str) -> np.ndarray:
    """Return the packed products of the present samples' centered targets, minus their mean under permutation."""
    n_present = max(2, present.sum())
    centered = (targets - targets[present].sum(axis=0) / n_present) * present[:, None]
    offset = present * np.sqrt(np.square(centered).sum() / (n_present * (n_present - 1)))
    padded = np.column_stack([centered, offset]).astype(dtype)
    return _pack_off_diagonal(padded @ padded.T.copy())


def _test_kernels(view: LearningView, products: np.ndarray, n_outputs: int, n_present: int) -> float:
    """Return the smallest p-value of the score tests of a view's kernels, each matched to a chi-square distribution."""
    n_samples, n_pairs = len(view.get_distances()[0].values), max(1, n_present * (n_present - 1) // 2)
    product_variance, p_values = max(products @ products / n_pairs, 1e-30), []
    for name in _TESTED_KERNELS if _TESTED_KERNELS[0] in view.kernels else view.kernels:
        matrix = evaluate_kernel_sum(view.get_kernel(name), n_samples, products.dtype.name)
        offsets = matrix @ np.full(n_samples, 1 / n_samples, matrix.dtype)
        offsets -= offsets.mean() / 2
        matrix -= offsets
        matrix -= offsets[:, None]
        kernel = pack_matrix(matrix)
        diagonal = kernel[get_diagonal_indices(n_samples)].astype(np.float64)
        # The off-diagonal entries of a centered kernel sum to minus its trace, and their mean carries no information.
        mean_term = (diagonal.mean() * n_present) ** 2 / (4 * n_pairs)
        sum_of_squares = max(kernel @ kernel - diagonal @ diagonal - mean_term, 1e-3)
        z_score = kernel @ products / np.sqrt(sum_of_squares * product_variance)
        dof = n_outputs * n_pairs / sum_of_squares
        p_values.append(special.chdtrc(dof, max(dof + z_score * np.sqrt(2 * dof), 0.0)))
    return float(min(p_values))
