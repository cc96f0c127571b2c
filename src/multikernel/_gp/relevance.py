"""Supervised feature weights, from the fraction of each feature's variance that the targets explain."""

from typing import Any

import numpy as np
from scipy import linalg, sparse

from multikernel._gp.feature_maps import FeatureWeighting
from multikernel._gp.view_transform import ViewValues

_BASE_WEIGHT = 0.3  # In the whitened model every feature has this weight, plus its relevance over the mean.
_SHRINKAGE_COUNT = 10  # A sparse feature with this many non-zeros has its relevance shrunk halfway to the mean.
_MAX_WHITENED_FEATURES = 1000
_MAX_SPARSE_MODEL_FEATURES = 256
_MAX_SQUARE = 4.0  # Squares of standardized values are clipped here, so that outliers do not decide.


def _select_present(view: ViewValues, targets: np.ndarray) -> tuple[Any, np.ndarray]:
    """Return the values of the samples that have the view, and an orthonormal basis of their centered targets."""
    values = view.values if view.present.all() else view.values[np.flatnonzero(view.present)]
    targets = targets[view.present]
    centered = targets - targets.sum(axis=0) / max(len(targets), 1)
    eigenvalues, eigenvectors = np.linalg.eigh(centered.T @ centered)
    is_nonzero = eigenvalues > 1e-9 * len(centered)
    return values, (centered @ (eigenvectors[:, is_nonzero] / np.sqrt(eigenvalues[is_nonzero]))).astype(values.dtype)


def _compute_r2(values: Any, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each feature's R² when regressed on `basis`, and its sum of squared deviations."""
    if sparse.issparse(values):
        squares = np.bincount(values.indices, np.square(values.data), values.shape[1])
    else:
        squares = np.einsum("ij,ij->j", values, values)
    projections = values.T @ np.column_stack([basis, np.ones(len(basis), basis.dtype)])
    totals = squares - np.square(projections[:, -1]) / max(len(basis), 1)
    explained = np.square(projections[:, :-1]).sum(axis=1)
    return np.divide(explained, totals, out=np.zeros(len(totals)), where=totals > 1e-4 * squares + 1e-12), totals


def compute_relevance(view: ViewValues, targets: np.ndarray) -> np.ndarray:
    """Return how strongly the mean or the variance of each feature depends on `targets`, with shape (n_features,).

    It is the larger of the feature's R² and that of its clipped square, which detects U shapes. The latter is
    penalized by several times its expectation under independence.
    """
    values, basis = _select_present(view, targets)
    relevance, _ = _compute_r2(values, basis)
    if sparse.issparse(values):
        return relevance
    squares = np.square(values)
    square_relevance, _ = _compute_r2(np.minimum(squares, _MAX_SQUARE, out=squares), basis)
    return np.maximum(relevance, square_relevance - 4 * (basis.shape[1] + 1) / max(len(basis), 1))


def learn_sparse_weighting(view: ViewValues, targets: np.ndarray) -> FeatureWeighting:
    """Select the most relevant features, and weight their squares by the cube of their relevance."""
    relevance = compute_relevance(view, targets)
    columns = np.sort(np.argsort(-relevance, kind="stable")[:_MAX_SPARSE_MODEL_FEATURES])
    weights = (relevance[columns] / max(relevance.mean(), 1e-12)) ** 3 + 0.01
    return FeatureWeighting(np.sqrt(weights / weights.mean()).astype(view.values.dtype), columns=columns)


def learn_whitened_weighting(view: ViewValues, targets: np.ndarray) -> FeatureWeighting:
    """Remove the correlations that the targets do not explain, and weight the features mildly by their R².

    A view is not whitened if it is sparse, has one feature, or has more features than samples.
    """
    values, basis = _select_present(view, targets)
    n_samples, n_features = values.shape
    whitening = None
    if not sparse.issparse(values) and 1 < n_features <= min(n_samples, _MAX_WHITENED_FEATURES):
        residuals = values - values.mean(axis=0) - basis @ (basis.T @ values)
        eigenvalues, eigenvectors = linalg.eigh(residuals.T @ residuals / n_samples, driver="evd", check_finite=False)
        # With fewer samples per feature, more of the estimated correlation is noise.
        ridge = eigenvalues.mean() * (0.1 + 3 * n_features / n_samples) + 1e-6
        whitening = ((eigenvectors / np.sqrt(np.maximum(eigenvalues, 0.0) + ridge)) @ eigenvectors.T).astype(
            values.dtype
        )
        values = values @ whitening
    relevance, totals = _compute_r2(values, basis)
    if sparse.issparse(values):
        shrinkage = _SHRINKAGE_COUNT / (np.bincount(values.indices, minlength=n_features) + _SHRINKAGE_COUNT)
        relevance += (relevance @ totals / max(totals.sum(), 1e-12) - relevance) * shrinkage
    factors = np.sqrt(relevance / max(relevance.mean(), 1e-12) + _BASE_WEIGHT)
    return FeatureWeighting(factors.astype(values.dtype), whitening)
