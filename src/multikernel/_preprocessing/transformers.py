"""Scaling of one view, whose features are numeric, sparse counts or categorical.

X is the output of `TableEncoder.encode`, with shape (n_samples, n_features). Each scaler has `source_columns`, the
input column of each output column; `variance`, the total variance of its output;
`params`, the scaling of each output column as PARAMS_DTYPE; and `transform_into(out, X, factor)`, which writes its
centered output times `factor` to `out`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from multikernel._preprocessing.numeric_scaling import PARAMS_DTYPE, fit_features, scale_features
from multikernel._serialization.registry import storable
from multikernel._validation.tables import get_column_values

_MIN_VIEW_SPARSITY = 0.85  # A view with a larger fraction of zeros is treated as sparse.
_MIN_SPARSE_FEATURES = 20  # With fewer features a sample's norm is informative, so it must not be normalized away.
_MIN_NONZERO_COUNTS = 4
_MIN_NONZERO_TERMS, _MIN_VOCABULARY_SIZE = 15, 1000
_MIN_ONES_FRACTION = 0.9
_SKEWED_RATIO, _SKEWED_FRACTION = 5.0, 0.1  # Square roots are taken if this fraction exceeds this ratio to the median.
_MAX_AMOUNT = 30.0  # Relative to the feature's median. Larger amounts are clipped as outliers.
_MIN_IMPURITY = 0.1  # Prevents a nearly constant categorical feature from being scaled up to unit variance.
_CHUNK_ENTRIES = 2**16


def _take_columns(X: Any, columns: np.ndarray) -> Any:
    """Return `columns` of X, without a copy if X is dense and they are consecutive."""
    if len(columns) and columns[-1] - columns[0] == len(columns) - 1 and (np.diff(columns) == 1).all():
        return X[:, columns[0] : columns[-1] + 1]
    return X[:, columns]


def _iter_chunks(X: Any, columns: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield slices of `columns` that fit in the CPU cache, each with a copy of shape (n_columns, n_samples)."""
    if sparse.issparse(X):
        X, columns = X[:, columns].tocsc(), np.arange(len(columns))
    step = max(16, _CHUNK_ENTRIES // X.shape[0])
    for start in range(0, len(columns), step):
        chunk = slice(start, min(start + step, len(columns)))
        values = _take_columns(X, columns[chunk])
        yield chunk, np.array((values.toarray() if sparse.issparse(values) else values).T, np.float64, order="C")


@storable("measurements", stored_names={"source_columns": "columns", "params": "settings"})
@dataclass(frozen=True)
class NumericScaler:
    """Reduces the skewness of numeric features, standardizes them and soft-clips their tails."""

    source_columns: np.ndarray
    params: np.ndarray  # (n_columns,) of PARAMS_DTYPE

    @classmethod
    def fit(cls, X: Any, columns: np.ndarray, standardize_only: bool) -> Self:
        params = np.zeros(len(columns), PARAMS_DTYPE)
        for chunk, features in _iter_chunks(X, columns):
            fit_features(params[chunk], features, standardize_only)
        return cls(columns, params)

    @property
    def variance(self) -> float:
        return float(self.params["variance"].sum())

    def transform_into(self, out: np.ndarray, X: Any, factor: float) -> None:
        for chunk, features in _iter_chunks(X, self.source_columns):
            scale_features(features, self.params[chunk], factor)
            out[:, chunk] = features.T


@storable("rare counts", stored_names={"source_columns": "columns", "column_weights": "weights"})
@dataclass(frozen=True)
class SparseScaler:
    """Scales features that are mostly zero, and keeps them sparse.

    Counts, as of words, get TF-IDF: square roots, inverse document frequencies and rows of unit L2 norm. Amounts, such
    as doses, keep their size: each feature is divided by the median of its non-zero values, after square roots
    if the values span orders of magnitude.
    """

    source_columns: np.ndarray
    column_weights: np.ndarray  # (n_columns,)
    mean: np.ndarray  # (n_columns,): the mean of the weighted training samples
    scale: float
    variance: float
    take_roots: bool = True
    normalize_rows: bool = True

    @classmethod
    def fit(cls, X: Any, columns: np.ndarray, n_observed: int) -> Self:
        """Fit to `columns` of X, in which `n_observed` samples have the view."""
        values = _extract_nonzeros(X, columns)
        frequencies, is_counts = np.bincount(values.indices, minlength=len(columns)), _are_counts(values)
        if is_counts:
            # A feature that is zero in all training samples gets the largest weight, and counts in a new row's norm.
            take_roots, weights = True, 1 + np.log((1 + n_observed) / (1 + np.maximum(frequencies, 1)))
        else:
            magnitudes, is_seen = np.abs(values.data), frequencies > 0
            median_indices = (np.cumsum(frequencies) - (frequencies + 1) // 2)[is_seen]
            weights = np.zeros(len(columns))
            weights[is_seen] = 1 / magnitudes[np.lexsort((magnitudes, values.indices))[median_indices]]
            take_roots = bool(np.mean(magnitudes * weights[values.indices] > _SKEWED_RATIO) > _SKEWED_FRACTION)
            weights = np.sqrt(weights) if take_roots else weights
        weighted = _weight_values(values, weights, take_roots, is_counts)
        mean = weighted.sum(axis=0) / n_observed
        input_variance = weighted.data @ weighted.data / n_observed - mean @ mean
        variance = float(np.count_nonzero(frequencies)) if input_variance > 1e-12 else 0.0
        scale = float(np.sqrt(variance / max(input_variance, 1e-12)))
        return cls(columns, weights, mean, scale, variance, take_roots, is_counts)

    def transform_sparse(self, X: Any) -> Any:
        """Return the output without centering, as a CSR array."""
        values = _extract_nonzeros(X, self.source_columns)
        return _weight_values(values, self.column_weights, self.take_roots, self.normalize_rows) * self.scale

    def transform_into(self, out: np.ndarray, X: Any, factor: float) -> None:
        entries = self.transform_sparse(X).tocoo()
        out[:] = -factor * self.scale * self.mean
        out[entries.row, entries.col] += factor * entries.data

    @property
    def params(self) -> np.ndarray:
        return _make_linear_params(self.column_weights * self.scale)


def _make_linear_params(scales: np.ndarray) -> np.ndarray:
    params = np.zeros(len(scales), PARAMS_DTYPE)
    params["scale"] = scales
    return params


def _extract_nonzeros(X: Any, columns: np.ndarray) -> Any:
    """Return `columns` of X as a new CSR array, with zero for missing values."""
    values = _take_columns(X, columns)
    if sparse.issparse(values):
        values = sparse.csr_array(values, dtype=np.float64, copy=True)
    else:
        row_indices, indices = np.divmod(np.flatnonzero(values != 0), len(columns))
        indptr = np.searchsorted(row_indices, np.arange(len(values) + 1))
        values = sparse.csr_array((values[row_indices, indices], indices, indptr), shape=values.shape, dtype=np.float64)
    values.data = np.nan_to_num(values.data).clip(-1e100, 1e100)  # Squares of larger values could overflow.
    values.eliminate_zeros()
    return values


def _are_counts(values: Any) -> bool:
    """Return whether a CSR array has counts, whose row norm is a nuisance, as a document's length is.

    That holds for indicators, for rows that are normalized already, for rows with many values that are mostly one or
    two, and for rows from a large vocabulary with very many values or almost only ones. Otherwise the norm may be the
    dose that matters.
    """
    is_one = values.data == 1
    if is_one.all() or (is_one.mean() > _MIN_ONES_FRACTION and values.shape[1] >= _MIN_VOCABULARY_SIZE):
        return True
    is_nonzero = np.diff(values.indptr) > 0
    norms = (norm[is_nonzero] for norm in (abs(values).sum(axis=1), np.sqrt(values.power(2).sum(axis=1))))
    if any(norm.std() < 1e-3 * norm.mean() for norm in norms):
        return True
    n_nonzeros = np.median(np.diff(values.indptr)[is_nonzero])
    if np.isin(values.data, (1, 2)).mean() > 0.5:
        return bool(n_nonzeros >= _MIN_NONZERO_COUNTS)
    return bool(n_nonzeros >= _MIN_NONZERO_TERMS and values.shape[1] >= _MIN_VOCABULARY_SIZE)


def _weight_values(values: Any, weights: np.ndarray, take_roots: bool, normalize_rows: bool) -> Any:
    """Apply the steps of `SparseScaler` to a CSR array, in place."""
    if take_roots:
        values.data = np.copysign(np.sqrt(np.abs(values.data)), values.data)
    values.data *= weights[values.indices]
    if normalize_rows:
        norms = np.sqrt(values.power(2).sum(axis=1))
        values.data /= np.repeat(np.where(norms > 0, norms, 1.0), np.diff(values.indptr))
    else:
        np.clip(values.data, -_MAX_AMOUNT, _MAX_AMOUNT, out=values.data)
    return values


@storable("category", stored_names={"frequencies": "shares"})
@dataclass(frozen=True)
class OneHotScaler:
    """Converts one column of category codes to a centered indicator for each category."""

    column: int
    frequencies: np.ndarray  # (n_categories,): each category's fraction of the non-missing training values

    @classmethod
    def fit(cls, X: Any, column: int, n_categories: int) -> Self:
        codes = get_column_values(X, column)
        counts = np.bincount(codes[codes >= 0].astype(int), minlength=max(n_categories, 1))
        return cls(column, counts / max(1, int(np.sum(~np.isnan(codes)))))

    @property
    def source_columns(self) -> np.ndarray:
        return np.full(len(self.frequencies), self.column)

    @property
    def _impurity(self) -> float:
        """The Gini impurity, which is the total variance of the indicators."""
        return float(self.frequencies @ (1 - self.frequencies))

    @property
    def variance(self) -> float:
        return min(1.0, self._impurity / _MIN_IMPURITY)

    def transform_into(self, out: np.ndarray, X: Any, factor: float) -> None:
        codes = get_column_values(X, self.column)
        scale = factor / np.sqrt(max(self._impurity, _MIN_IMPURITY)) if self._impurity > 0 else 0.0
        out[:] = scale * ((codes[:, None] == np.arange(len(self.frequencies))) - self.frequencies)
        out[np.isnan(codes)] = 0.0

    @property
    def params(self) -> np.ndarray:
        return _make_linear_params(np.full(len(self.frequencies), 1 / np.sqrt(max(self._impurity, _MIN_IMPURITY))))


def get_observed_mask(X: Any, columns: np.ndarray) -> np.ndarray:
    """Return whether each sample has a non-missing value in any of `columns`."""
    if sparse.issparse(X):
        is_missing = X[:, columns]
        is_missing.data = np.isnan(is_missing.data)
        return is_missing.sum(axis=1) < len(columns)
    is_observed = ~np.isnan(X[:, columns[0]])
    remaining_indices = np.flatnonzero(~is_observed)
    if len(remaining_indices):
        is_observed[remaining_indices] = ~np.isnan(X[np.ix_(remaining_indices, columns)]).all(axis=1)
    return is_observed


def _detect_sparse_features(X: Any, columns: np.ndarray) -> np.ndarray:
    """Return a mask of the `columns` to treat as sparse: those that are mostly zero, in a wide and sparse view.

    Any other feature is a measurement, so adding a constant to it does not change its output.
    """
    values = _take_columns(X, columns)
    if sparse.issparse(values):
        n_zeros = values.shape[0] - np.bincount(values.indices[values.data != 0], minlength=len(columns))
    else:
        n_zeros = (values == 0).sum(axis=0, dtype=np.int32)
    if np.count_nonzero(n_zeros) < _MIN_SPARSE_FEATURES:
        return np.zeros(len(columns), bool)
    n_missing = np.count_nonzero(np.isnan(values.data if sparse.issparse(values) else values))
    sparsity = n_zeros.sum() / (values.shape[0] * len(columns) - n_missing)
    return (n_zeros > (values.shape[0] - n_missing / len(columns)) / 2) & (sparsity > _MIN_VIEW_SPARSITY)


@storable("prepared view", stored_names={"scalers": "parts"})
@dataclass(frozen=True)
class ViewTransformer:
    """The input columns of a view, and the scalers whose outputs are concatenated."""

    columns: np.ndarray
    scalers: list[NumericScaler | SparseScaler | OneHotScaler]

    @classmethod
    def fit(cls, X: Any, columns: np.ndarray, categories: dict[int, list[Any]], standardize_only: bool = False) -> Self:
        """Choose and fit a scaler for each type of feature.

        Parameters
        ----------
        X : ndarray or CSR array of shape (n_samples, n_features)
            The encoded training data.
        columns : ndarray of shape (n_columns,)
            The column indices of the view.
        categories : dict
            `TableEncoder.categories`.
        standardize_only : bool
            Whether numeric features, including sparse counts, are only standardized.
        """
        is_categorical = np.isin(columns, list(categories)) if categories else np.zeros(len(columns), bool)
        numeric_columns = columns[~is_categorical]
        is_sparse = _detect_sparse_features(X, numeric_columns) & (not standardize_only)
        scalers: list[NumericScaler | SparseScaler | OneHotScaler] = []
        if not is_sparse.all():
            scalers.append(NumericScaler.fit(X, numeric_columns[~is_sparse], standardize_only))
        if is_sparse.any():
            scalers.append(SparseScaler.fit(X, numeric_columns[is_sparse], get_observed_mask(X, columns).sum()))
        scalers += [OneHotScaler.fit(X, column, len(categories[column])) for column in columns[is_categorical].tolist()]
        return cls(columns, scalers)

    @property
    def source_columns(self) -> np.ndarray:
        """The input column of each output column."""
        return np.concatenate([scaler.source_columns for scaler in self.scalers])

    @property
    def variance(self) -> float:
        """The sum of the output columns' variances, over the non-missing training values."""
        return sum(scaler.variance for scaler in self.scalers)

    def transform_into(self, out: np.ndarray, X: Any, factor: float = 1.0) -> None:
        """Write the centered output times `factor` to `out`, with zeros for the samples that lack the view."""
        start = 0
        for scaler in self.scalers:
            stop = start + len(scaler.source_columns)
            scaler.transform_into(out[:, start:stop], X, factor)
            if isinstance(scaler, SparseScaler):
                out[~get_observed_mask(X, self.columns), start:stop] = 0.0
            start = stop

    def transform(self, X: Any, dtype: Any) -> Any:
        """Return the output as an array, or as a CSR array with uncentered counts if the view has sparse counts."""
        if len(self.scalers) > 1 and any(isinstance(scaler, SparseScaler) for scaler in self.scalers):
            outputs = [ViewTransformer(self.columns, [scaler]).transform(X, dtype) for scaler in self.scalers]
            return sparse.hstack([sparse.csr_array(output) for output in outputs], "csr")
        if isinstance(self.scalers[0], SparseScaler):
            return self.scalers[0].transform_sparse(X).astype(dtype)
        out = np.empty((X.shape[0], len(self.source_columns)), dtype)
        self.transform_into(out, X)
        return out
