"""Symmetric matrices packed as their lower triangle, in row-major order.

With packed kernels as the rows of one array, their weighted sum and their inner products with another
matrix are each one matrix-vector product.
"""

import math

import numpy as np
from scipy import linalg


def get_diagonal_indices(n_samples: int) -> np.ndarray:
    """Return the indices of the diagonal in a packed matrix."""
    return np.cumsum(np.arange(1, n_samples + 1)) - 1


def pack_matrix(matrix: np.ndarray) -> np.ndarray:
    """Return the lower triangle of `matrix`, with shape (n (n + 1) / 2,)."""
    return linalg.get_lapack_funcs("trttp", [matrix])(matrix.T)[0]


def pack_dual(matrix: np.ndarray) -> np.ndarray:
    """Pack a symmetric matrix so that its dot product with `pack_matrix(other)` is ⟨matrix, other⟩."""
    packed = pack_matrix(matrix)
    packed *= 2
    packed[get_diagonal_indices(len(matrix))] /= 2
    return packed


def unpack_matrix(packed: np.ndarray) -> np.ndarray:
    """Return the lower triangular matrix of `packed`."""
    return linalg.get_lapack_funcs("tpttr", [packed])(math.isqrt(2 * len(packed)), packed)[0].T
