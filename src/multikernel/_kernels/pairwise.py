"""Pairwise functions, of which kernels are cheap element-wise transforms: inner products and user-defined kernels."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from multikernel._jit import jit_noalloc
from multikernel._kernels.float32 import Float32View
from multikernel._kernels.table import densify, select_columns
from multikernel._serialization.registry import storable

_MAX_SPARSE_DENSITY = 0.05  # Above this fraction of non-zeros, BLAS is faster than a sparse product.
_MIN_SYRK_FEATURES = 200  # From this many features on, BLAS's symmetric product is faster despite its triangle copy.


class PairwiseFunction(Protocol):
    """A symmetric function of two samples, such as an inner product or a distance."""

    @property
    def columns(self) -> np.ndarray:
        """The indices of the columns of X that the function uses."""

    @property
    def is_definite(self) -> bool:
        """Whether the kernels on this function are known to be positive semi-definite."""

    def prepare_view(self, X: Any) -> Any:
        """Return the samples of X in the representation that the other methods take. It supports row indexing."""

    def compute_norms(self, view: Any) -> np.ndarray:
        """Return f(x, x) for each sample of the prepared `view`, of shape (n_samples,)."""

    def compute_pairwise(self, out: np.ndarray, left: Any, right: Any) -> None:
        """Write f(x, z) between two prepared views to `out`, of shape (n_left, n_right)."""


def compute_column_moments(view: Any, sample_weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the weighted mean and variance of each column of the dense or sparse `view` (n_samples, n_features)."""
    weights = sample_weight / sample_weight.sum()
    mean = view.T @ weights
    if sparse.issparse(view):
        return mean, np.maximum(view.power(2).T @ weights - mean**2, 0.0)
    variance = np.zeros(len(mean))
    _add_squared_deviations(variance, np.require(view, np.float64, ["C", "W"]), mean, weights)
    # Rounding errors give a constant column a tiny variance, which must be reported as zero.
    return mean, np.where(variance > (1e-14 * mean) ** 2, variance, 0.0)


@jit_noalloc
def _add_squared_deviations(out: np.ndarray, view: np.ndarray, mean: np.ndarray, weights: np.ndarray) -> None:
    for i in range(len(view)):
        row, weight = view[i], weights[i]
        for j in range(len(out)):
            out[j] += weight * (row[j] - mean[j]) ** 2


def densify_if_faster(view: Any) -> Any:
    """Convert a sparse matrix to an array if it is dense enough for BLAS to be faster."""
    if sparse.issparse(view) and view.nnz > _MAX_SPARSE_DENSITY * view.shape[0] * view.shape[1]:
        return view.toarray()
    return view


def compute_squared_norms(view: Any) -> np.ndarray:
    """Return ‖x‖² for each row of an array or sparse matrix."""
    return view.power(2).sum(axis=1) if sparse.issparse(view) else np.einsum("ij,ij->i", view, view)


def compute_inner_products(out: np.ndarray, left: Any, right: Any) -> None:
    """Write left · rightᵀ to `out` (n_left, n_right). Either operand may be sparse, or both may be a Float32View."""
    if isinstance(left, Float32View):
        left.compute_inner_products(out, right)
    elif sparse.issparse(left) or sparse.issparse(right):
        right_transposed = right.T.tocsr() if sparse.issparse(right) else right.T
        for start in range(0, len(out), 512):
            out[start : start + 512] = densify(left[start : start + 512] @ right_transposed)
    elif left is right and left.shape[1] < _MIN_SYRK_FEATURES:
        np.matmul(left, right.copy().T, out=out)
    else:
        np.matmul(left, right.T, out=out)


@storable("inner product")
@dataclass(frozen=True)
class InnerProduct:
    """(x − shift) · (z − shift) on `columns`, or x · z if `shift` is None.

    A dense view is shifted when it is prepared. A sparse view stays sparse, and its products are corrected afterwards.
    """

    columns: np.ndarray
    shift: np.ndarray | None = None
    always_dense: bool = False  # For a shift so large that the correction would lose precision.

    is_definite = True

    def prepare_view(self, X: Any) -> Any:
        view = select_columns(X, self.columns)
        view = densify(view) if self.always_dense else densify_if_faster(view)
        return view if self.shift is None or sparse.issparse(view) else view - self.shift

    def compute_norms(self, view: Any) -> np.ndarray:
        if self.shift is None or not sparse.issparse(view):
            return compute_squared_norms(view)
        return np.maximum(compute_squared_norms(view) - 2 * (view @ self.shift) + self.shift @ self.shift, 0.0)

    def compute_pairwise(self, out: np.ndarray, left: Any, right: Any) -> None:
        compute_inner_products(out, left, right)
        if self.shift is not None and sparse.issparse(right):
            out -= (left @ self.shift)[:, None]
        if self.shift is not None and sparse.issparse(left):
            out -= right @ self.shift - (self.shift @ self.shift if sparse.issparse(right) else 0.0)


def is_single_feature_product(function: Any) -> bool:
    """Return whether `function` is an inner product on one column, which is faster to recompute than to store."""
    return isinstance(function, InnerProduct) and len(function.columns) == 1


@storable("tanimoto")
@dataclass(frozen=True)
class TanimotoRatio:
    """x · z / (‖x‖² + ‖z‖² − x · z) on `columns`, or 1 if both samples are zero."""

    columns: np.ndarray

    is_definite = True

    def prepare_view(self, X: Any) -> Any:
        return densify_if_faster(select_columns(X, self.columns))

    def compute_norms(self, view: Any) -> np.ndarray:
        return np.ones(view.shape[0])

    def compute_pairwise(self, out: np.ndarray, left: Any, right: Any) -> None:
        compute_inner_products(out, left, right)
        left_norms, right_norms = compute_squared_norms(left), compute_squared_norms(right)
        for start in range(0, len(out), 64):
            intersection = out[start : start + 64]
            union = left_norms[start : start + 64, None] + right_norms - intersection
            intersection[:] = np.divide(intersection, union, out=np.ones_like(intersection), where=union != 0)


@storable("function")
@dataclass(frozen=True)
class UserFunction:
    """A user-defined kernel function on `columns`."""

    columns: np.ndarray
    function: Callable[[Any, Any], Any]

    is_definite = False

    def prepare_view(self, X: Any) -> Any:
        return select_columns(X, self.columns)

    def compute_norms(self, view: Any) -> np.ndarray:
        """Return k(x, x). A function of objects is usually a Python loop, so it gets no off-diagonal pairs."""
        batch_size = 1 if view.dtype == object else 64
        batches = (view[start : start + batch_size] for start in range(0, view.shape[0], batch_size))
        return np.concatenate([np.empty(0), *(self._call_function(batch, batch).diagonal() for batch in batches)])

    def compute_pairwise(self, out: np.ndarray, left: Any, right: Any) -> None:
        out[:] = self._call_function(left, right)

    def _call_function(self, left: Any, right: Any) -> np.ndarray:
        values = densify(self.function(left, right)).astype(np.float64, copy=False)
        if values.shape != (left.shape[0], right.shape[0]):
            raise ValueError(
                f"The kernel function {self.function!r} returned shape {values.shape} for {left.shape[0]} "
                f"and {right.shape[0]} samples. It must return one value for each pair of samples."
            )
        if not np.isfinite(values).all():
            raise ValueError(f"The kernel function {self.function!r} returned NaN or overflowed to infinity.")
        return values
