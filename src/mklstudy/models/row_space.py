"""Lossless dimensionality reduction of wide data, for models that start with a linear map of the features."""

import numpy as np
from scipy.linalg import cholesky, solve_triangular


def is_wide(X: np.ndarray) -> bool:
    """Return whether `X` has enough features per sample for `RowSpace` to save time."""
    return X.shape[1] > 2 * len(X)


class RowSpace:
    """The rows of `X` in an orthonormal basis of their span, which preserves their inner products.

    Attributes:
        coordinates: Shape (n_samples, n_samples).
    """

    def __init__(self, X: np.ndarray) -> None:
        self._X, gram = X, (X @ X.T).astype(np.float64)
        # Centred or duplicate rows make the Gram matrix singular.
        jitter = max(1e-10, 10 * np.finfo(X.dtype).eps) * gram.trace() + 1e-12
        self.coordinates = cholesky(gram + jitter * np.eye(len(X)), lower=True)

    def expand_weights(self, weights: np.ndarray) -> np.ndarray:
        """Convert weights of the coordinates, (n_samples, ...), to weights of the features, (n_features, ...)."""
        return self._X.T @ solve_triangular(self.coordinates, weights, trans="T", lower=True).astype(self._X.dtype)
