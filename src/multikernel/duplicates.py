"""Detection of near-duplicate samples, such as technical replicates or repeated visits of one subject.

Let d_k be the distance from a sample to its k-th nearest neighbour. For independent samples of local intrinsic
dimension m, the spacings s_k = k log(d_(k+1) / d_k) are independent and exponential with mean 1 / m. The k nearest
neighbours are near-duplicates if d_k / d_(k+1) is small and s_k is significantly larger than the spacings after it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.utils import gen_batches

__all__ = ["find_near_duplicates"]

_MIN_COLUMNS = 3  # With fewer, replicates cannot be told from a narrow mode of the distribution.
_MAX_COLUMNS, _MAX_LEVELS = 256, 16
_MAX_SCALING_SAMPLES = 2048
_N_NEIGHBORS, _MAX_DUPLICATES = 48, 20
_MIN_SETS = 8  # A set with more than 1 / _MIN_SETS of the samples is a cluster.
_MAX_GAP_RATIO = 0.5
_MAX_NORM_RATIO = 2.0  # Of squared norms, relative to their median.
_FALSE_DISCOVERY_RATE = 0.01
_MIN_OVERLAP = 1 / 3  # The fraction of each sample's observed columns that a comparable pair shares.
_N_PROBES, _MIN_PROBE_HITS = 256, 4
_MAX_BLOCK_SIZE, _N_TREES = 3000, 3
_MAX_BATCH_CELLS = 2**21


def find_near_duplicates(X: Any, categorical: Sequence[int] = (), *, classes: Any = None) -> np.ndarray:
    """Return an integer label for each sample, which is equal only among near-duplicates.

    A set of near-duplicates has up to 21 samples, which are much closer to each other than to any other sample. The
    partition is deterministic, and independent of the row order and of the columns' units. Above 3000 samples the
    search is approximate, and is skipped unless about 2% of the samples have a near-duplicate.

    Args:
        X: (n_samples, n_features), a dense or sparse numeric matrix. NaN is a missing value.
        categorical: The indices of the columns that contain category codes.
        classes: (n_samples,), class labels. A set that contains most of a class is a cluster, and is not reported.

    Returns:
        (n_samples,), labels from 0 in order of first occurrence: `arange(n_samples)` if there are no near-duplicates.
    """
    X = X if sparse.issparse(X) else np.asarray(X)
    n_samples = X.shape[0]
    if n_samples < 2 * _MIN_SETS or len(columns := _select_columns(X)) < _MIN_COLUMNS:
        return np.arange(n_samples)
    values = X.tocsc()[:, columns].toarray() if sparse.issparse(X) else X.take(columns, axis=1)
    order = np.argsort(_hash_rows(values))  # A pseudo-random order that depends only on the values.
    space = _Embedding.from_values(values[order], np.isin(columns, categorical))
    links = order[_find_links(space)]
    if not links.size:
        return np.arange(n_samples)
    graph = sparse.coo_array((np.ones(links.shape[1]), tuple(links)), shape=(n_samples, n_samples))
    labels = connected_components(graph, directed=False)[1]
    if classes is not None:
        labels = np.where(_is_class_cluster(labels, classes), n_samples + np.arange(n_samples), labels)
    first_indices, labels = np.unique(labels, return_index=True, return_inverse=True)[1:]
    return np.unique(first_indices[labels], return_inverse=True)[1]


def _is_class_cluster(labels: np.ndarray, classes: Any) -> np.ndarray:
    """Return the mask of the samples whose set contains more than half of some class."""
    codes, class_sizes = np.unique(classes, return_inverse=True, return_counts=True)[1:]
    inverse, counts = np.unique(labels * np.int64(len(class_sizes)) + codes, False, True, True)[1:]
    return np.isin(labels, labels[2 * counts[inverse] > class_sizes[codes]])


def _select_columns(X: Any) -> np.ndarray:
    """Return a systematic sample of the non-constant columns, weighted by their number of non-zero values."""
    if sparse.issparse(X):
        X = sparse.csc_array(X)
        is_variable = (X.nanmin(axis=0).toarray() < X.nanmax(axis=0).toarray()).ravel()
    else:
        is_variable = np.fmin.reduce(X, axis=0) < np.fmax.reduce(X, axis=0)
    columns = np.flatnonzero(is_variable)
    if len(columns) <= _MAX_COLUMNS:
        return columns
    cumulative_counts = np.cumsum(((X > 0).sum(axis=0) + (X < 0).sum(axis=0))[columns])
    return columns[np.unique(np.searchsorted(cumulative_counts, np.linspace(1, cumulative_counts[-1], _MAX_COLUMNS)))]


def _hash_rows(values: np.ndarray) -> np.ndarray:
    """Return a 64-bit hash of each row."""
    with np.errstate(over="ignore"):
        bits = values.astype(np.float32).view(np.uint32)
    multipliers = np.random.default_rng(0).integers(2**64, size=values.shape[1], dtype=np.uint64)
    hashes = np.einsum("ij,j->i", bits, multipliers)
    return (hashes ^ (hashes >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)


def _compute_medians(sorted_values: np.ndarray) -> np.ndarray:
    """Return the lower median of each row of `sorted_values`, ignoring its trailing NaN."""
    counts = np.sum(~np.isnan(sorted_values), axis=1)
    return sorted_values[np.arange(len(counts)), np.maximum(counts - 1, 0) // 2]


def _compress_tails(values: np.ndarray) -> np.ndarray:
    """Return a function that is linear near zero and grows as a square root.

    A logarithm would make gross outliers of the same signs look like near-duplicates of each other.
    """
    return values / np.sqrt(np.sqrt(1 + np.square(values)))


def _encode_levels(codes: np.ndarray) -> np.ndarray:
    """Return a one-hot encoding in which two levels are at distance 1 and the mode is at the origin."""
    levels, counts = np.unique(codes[~np.isnan(codes)], return_counts=True)
    ranks = np.argsort(np.argsort(-counts, kind="stable")) % _MAX_LEVELS
    identity = np.eye(min(len(levels), _MAX_LEVELS), dtype=np.float32)
    return np.float32(0.5**0.5) * (identity - identity[0])[ranks.take(np.searchsorted(levels, codes), mode="clip")]


@dataclass(frozen=True)
class _Embedding:
    """Robustly standardised samples, whose origin is the median or mode of each column.

    Attributes:
        points: (n_samples, n_dimensions), with 0 for a missing value.
        observed: (n_samples, n_dimensions), 0 for a missing value and otherwise 1; None if no value is missing.
        weights: (n_dimensions,), which sum to 1 over the dimensions of each column.
        squared_steps: (n_dimensions,), each column's squared quantisation step, times `weights`.
    """

    points: np.ndarray
    observed: np.ndarray | None
    weights: np.ndarray
    squared_steps: np.ndarray

    @classmethod
    def from_values(cls, values: np.ndarray, is_categorical: np.ndarray) -> Self:
        """Embed `values`, (n_samples, n_columns), whose leading rows are a random sample."""
        values = values.astype(np.result_type(values, np.float32), copy=False)
        if np.isinf(values).any():
            values = np.where(np.isinf(values), np.nan, values)
        numeric = values.compress(~is_categorical, axis=1)
        numeric -= _compute_medians(np.sort(numeric[:_MAX_SCALING_SAMPLES].T.copy()))
        deviations = np.abs(numeric[:_MAX_SCALING_SAMPLES].T, order="C")
        deviations[deviations == 0] = np.nan  # So that a binary or sparse column's scale is a typical non-zero value.
        deviations.sort()
        scales = np.nan_to_num(_compute_medians(deviations), nan=np.inf)
        with np.errstate(over="ignore"):
            parts = [_compress_tails(np.clip(numeric / scales, -1e6, 1e6).astype(np.float32, copy=False))]
        parts += [_encode_levels(codes) for codes in values.T[is_categorical]]
        widths = np.array([1] * len(scales) + [part.shape[1] for part in parts[1:]])
        steps = np.r_[_compress_tails(np.nan_to_num(deviations[:, 0]) / scales), np.ones(len(parts) - 1)]
        points, observed = np.hstack(parts), None
        if (is_missing := np.isnan(values)).any():
            is_missing = is_missing[:, np.repeat(np.argsort(is_categorical, kind="stable"), widths)]
            points[is_missing], observed = 0, (~is_missing).astype(np.float32)
        weights, squared_steps = np.repeat([1 / widths, steps**2 / widths], widths, axis=1).astype(np.float32)
        return cls(points, observed, weights, squared_steps)

    def take(self, indices: np.ndarray | slice) -> "_Embedding":
        """Return the samples at `indices`."""
        observed = None if self.observed is None else self.observed[indices]
        return _Embedding(self.points[indices], observed, self.weights, self.squared_steps)

    def compute_squared_norms(self) -> np.ndarray:
        """Return each sample's mean squared distance from the origin over its observed columns."""
        n_observed = self.weights.sum() if self.observed is None else np.maximum(self.observed @ self.weights, 1)
        return np.einsum("ij,ij->i", self.points, self.points) / n_observed

    def compute_squared_distances(self, other: "_Embedding") -> np.ndarray:
        """Return the mean squared difference of each pair over its shared columns; inf if it shares too few.

        One mean squared quantisation step is added to each sum, so that rows equal by chance are not close. A further
        term exceeds the rounding error of float32.
        """
        distances, inflation = (-2 * self.points) @ other.points.T, np.float32(1 + 1e-5)
        if self.observed is None or other.observed is None:
            n_columns = self.weights.sum()
            distances /= n_columns
            distances += inflation * other.compute_squared_norms()
            distances += inflation * self.compute_squared_norms()[:, None] + self.squared_steps.sum() / n_columns**2
            return distances
        distances += inflation * (self.points**2 @ other.observed.T + self.observed @ (other.points**2).T)
        n_shared = (self.observed * self.weights) @ other.observed.T
        n_observed = np.maximum.outer(self.observed @ self.weights, other.observed @ self.weights)
        with np.errstate(divide="ignore", invalid="ignore"):
            distances += (self.observed * self.squared_steps) @ other.observed.T / n_shared
            return np.where(n_shared > _MIN_OVERLAP * n_observed, distances / n_shared, np.inf)


def _test_gaps(space: _Embedding, n_queries: int) -> tuple[np.ndarray, np.ndarray]:
    """Test the gap after each of the nearest neighbours of the first `n_queries` samples.

    Returns:
        The neighbours' indices, and the mask of the neighbours before the last significant gap. Both have the shape
        (n_queries, max_duplicates).
    """
    n_samples = len(space.points)
    n_neighbors, max_duplicates = min(_N_NEIGHBORS, n_samples - 1), min(_MAX_DUPLICATES, n_samples // _MIN_SETS - 1)
    neighbors, distances = np.empty((n_queries, n_neighbors), np.intp), np.empty((n_queries, n_neighbors))
    for batch in gen_batches(n_queries, max(32, _MAX_BATCH_CELLS // n_samples)):
        matrix = space.take(batch).compute_squared_distances(space)
        np.fill_diagonal(matrix[:, batch], np.inf)
        nearest = np.argpartition(matrix, n_neighbors - 1)[:, :n_neighbors]
        neighbors[batch] = np.take_along_axis(nearest, np.argsort(np.take_along_axis(matrix, nearest, 1)), 1)
        distances[batch] = np.take_along_axis(matrix, neighbors[batch], 1)
    distances[np.isinf(distances)] = np.nan
    # A gap ends at the distance to an unrelated sample of equal norm, so sharing only zeros or modes is no evidence.
    # The norm is capped, since two gross outliers can be isolated from the rest without being close to each other.
    squared_norms = space.take(slice(n_queries)).compute_squared_norms()
    max_squared_norm = _MAX_NORM_RATIO * np.median(squared_norms[squared_norms > 0]) if squared_norms.any() else 0.0
    unrelated_distances = 2 * np.minimum(squared_norms, max_squared_norm)[:, None]
    ranks = np.arange(1, n_neighbors)
    with np.errstate(divide="ignore", invalid="ignore"):
        spacings = ranks * np.log(distances[:, 1:] / distances[:, :-1])
        is_finite = np.isfinite(spacings)
        tail_sums, tail_counts = (
            np.cumsum(terms[:, ::-1], axis=1)[:, ::-1][:, 1 : max_duplicates + 1]
            for terms in (np.where(is_finite, spacings, 0), is_finite)
        )
        ratios = (distances[:, :-1] / np.minimum(distances[:, 1:], unrelated_distances))[:, :max_duplicates]
        # The survival function of an exponential variable divided by the sum of `tail_counts` others.
        p_values = (1 - ranks[:max_duplicates] * np.log(ratios) / tail_sums) ** -tail_counts
    p_values[~(ratios <= _MAX_GAP_RATIO**2)] = 1
    smallest = np.sort(p_values.min(axis=1))  # The Benjamini-Hochberg procedure over the samples.
    threshold = smallest[smallest <= _FALSE_DISCOVERY_RATE * np.arange(1, n_queries + 1) / n_queries].max(initial=0)
    is_duplicate = np.logical_or.accumulate((p_values <= threshold)[:, ::-1], axis=1)[:, ::-1]
    return neighbors[:, :max_duplicates], is_duplicate


def _split_blocks(points: np.ndarray, indices: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Yield the leaves of a random projection tree, each of at most `_MAX_BLOCK_SIZE` of `indices`."""
    if len(indices) <= _MAX_BLOCK_SIZE:
        yield indices
        return
    projections = points[indices] @ rng.standard_normal(points.shape[1], np.float32)
    for half in np.array_split(indices[np.argsort(projections)], 2):
        yield from _split_blocks(points, half, rng)


def _find_links(space: _Embedding) -> np.ndarray:
    """Return the pairs of samples that are each other's near-duplicates, with the shape (2, n_links)."""
    n_samples, links, rng = len(space.points), [np.empty((2, 0), np.intp)], np.random.default_rng(0)
    is_large = n_samples > _MAX_BLOCK_SIZE
    if is_large and _test_gaps(space, _N_PROBES)[1][:, 0].sum() < _MIN_PROBE_HITS:
        return links[0]
    for _ in range(_N_TREES if is_large else 1):
        for block in _split_blocks(space.points, np.arange(n_samples), rng):
            neighbors, is_duplicate = _test_gaps(space.take(block), len(block))
            sources, targets = np.nonzero(is_duplicate)[0], neighbors[is_duplicate]
            is_mutual = np.isin(sources * len(block) + targets, targets * len(block) + sources)
            links.append(block[np.array([sources, targets])[:, is_mutual]])
    return np.hstack(links)
