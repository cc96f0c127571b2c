"""Rank encoding of the features, and sorting of a node's samples by rank.

A split is searched from the largest value down, so the samples with a feature's minimum need no sorting. On a sparse
feature these are almost all. They have rank 0, and the others have distinct ranks from 1, with ties in sample order.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic

from multikernel._jit import jit_forceinline, jit_noalloc

_BLOCK_CELLS = 2**16
_SAMPLE_BITS = 31
_FILTER_COST_RATIO = 3  # Sorting a sample costs about as much as skipping this many in a presorted feature.
_COMPARISON_COST_RATIO = 16  # Comparing two ranks costs about as much as scanning this many bits of the bitmap.


class RankedFeatures(NamedTuple):
    """The order of the samples by each feature.

    Attributes:
        values: The features as float32, of shape (n_features, n_samples).
        ranks: Their ranks, of the same shape.
        order: For each feature in turn, the samples of positive rank by descending rank, and one sample of rank 0.
        offsets: The start of each feature in `order`, of shape (n_features + 1,).
    """

    values: np.ndarray
    ranks: np.ndarray
    order: np.ndarray
    offsets: np.ndarray


class SortBuffers(NamedTuple):
    """The work arrays of `sort_samples`. `is_in_node` is 1 for the node's samples, and `result` is the output."""

    is_in_node: np.ndarray
    result: np.ndarray
    keys: np.ndarray
    new_bitmap: np.ndarray
    bitmap: np.ndarray
    n_higher: np.ndarray


def allocate_sort_buffers(n_samples: int) -> SortBuffers:
    """Return the work arrays for a training set of `n_samples`."""
    result, keys = np.zeros((2, n_samples + 1), np.uint32)
    return SortBuffers(np.zeros(n_samples, np.uint8), result, keys, *np.zeros((3, n_samples // 64 + 1), np.uint64))


def rank_features(X: np.ndarray) -> RankedFeatures:
    """Rank the columns of the finite `X`, of shape (n_samples, n_features), in single precision."""
    n_samples, n_features = X.shape
    values, ranks = np.empty((n_features, n_samples), np.float32), np.zeros((n_features, n_samples), np.uint32)
    order, offsets = np.empty(X.size, np.uint32), np.zeros(n_features + 1, np.int64)
    for start in range(0, n_features, block_size := max(1, _BLOCK_CELLS // n_samples)):
        block = values[start : start + block_size]
        block[:] = X[:, start : start + block_size].T
        keys = np.zeros(block.shape, np.int64)
        keys[:, : _encode_keys(block.view(np.int32), keys, order, offsets[start:])].sort()
        _decode_keys(keys, ranks[start:], order, offsets[start:])
    return RankedFeatures(values, ranks, order[: offsets[-1]], offsets)


@jit_noalloc
def _encode_keys(bits: np.ndarray, keys: np.ndarray, order: np.ndarray, offsets: np.ndarray) -> int:
    """Start each row of `keys` with negative keys that sort the samples above the minimum by descending value.

    It also fills `offsets` and each feature's last entry of `order`, and returns the largest number of keys in a row.
    """
    max_count = 0
    for feature in range(len(bits)):
        minimum, count, last_sample = 2**31, 0, 0
        for sample in range(bits.shape[1]):  # Inverting the magnitude of negative floats makes their bits sort.
            keys[feature, sample] = bits[feature, sample] ^ (bits[feature, sample] >> 31 & 0x7FFFFFFF)
            minimum = min(minimum, keys[feature, sample])
        for sample in range(bits.shape[1]):
            difference, keys[feature, sample] = minimum - keys[feature, sample], 0
            keys[feature, np.uint64(count)] = difference << _SAMPLE_BITS | sample
            count += difference != 0
            last_sample = last_sample if difference else sample
        offsets[feature + 1] = offsets[feature] + count + 1
        order[offsets[feature] + count], max_count = last_sample, max(max_count, count)
    return max_count


@jit_noalloc
def _decode_keys(keys: np.ndarray, ranks: np.ndarray, order: np.ndarray, offsets: np.ndarray) -> None:
    """Fill `ranks` and `order` from the sorted `keys` of `_encode_keys`."""
    for feature in range(len(keys)):
        start, count = offsets[feature], offsets[feature + 1] - offsets[feature] - 1
        for index in range(count):
            sample = keys[feature, index] & (2**_SAMPLE_BITS - 1)
            ranks[feature, sample], order[np.uint64(start + index)] = count - index, sample


@intrinsic
def _count_bits(typing_context: Any, word: Any) -> Any:
    """Return the number of set bits of the uint64 `word`."""
    return types.uint64(types.uint64), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@jit_forceinline
def sort_samples(ranked: RankedFeatures, feature: int, samples: np.ndarray, buffers: SortBuffers) -> int:
    """Store the `samples` of positive rank in `buffers.result` by descending rank, and return their number.

    Unless they are all, a sample of rank 0 follows, which may belong to another node. No branch depends on a rank.
    """
    result, keys, size, count = buffers.result, buffers.keys, len(samples), 0
    start, last = np.uint64(ranked.offsets[feature]), np.uint64(ranked.offsets[feature + 1] - 1)
    max_rank = np.int64(last - start)
    if max_rank <= size * _FILTER_COST_RATIO:  # Filter the presorted samples.
        for entry in range(start, last):
            sample = ranked.order[entry]
            result[np.uint64(count)] = sample
            count += np.int64(buffers.is_in_node[sample])  # type: ignore[assignment]
        result[count] = ranked.order[last]
        return count
    for index in range(size):
        keys[index] = ranked.ranks[feature, samples[index]]
        count += keys[index] != 0
    if count == 0:
        return count
    # A sample's index in the result is the number of higher ranks.
    if size * size * _COMPARISON_COST_RATIO < max_rank:  # Compare all pairs.
        for index in range(size):
            n_higher = 0
            for other in range(size):
                n_higher += keys[other] > keys[index]
            result[np.uint64(n_higher)] = samples[index]
        return count
    new_bitmap, bitmap, n_bits, one = buffers.new_bitmap, buffers.bitmap, np.uint64(0), np.uint64(1)
    for index in range(size):  # Set one bit for each rank, and count the bits above it.
        new_bitmap[np.uint64(keys[index] >> 6)] |= one << np.uint64(keys[index] & 63)
    for index in range((max_rank >> 6) + 1):
        word = np.uint64((max_rank >> 6) - index)
        bitmap[word], new_bitmap[word], buffers.n_higher[word] = new_bitmap[word], 0, n_bits
        n_bits += _count_bits(bitmap[word])  # type: ignore[call-arg]
    for index in range(size):
        word = np.uint64(keys[index] >> 6)
        higher_bits = bitmap[word] >> np.uint64(keys[index] & 63) >> one
        result[buffers.n_higher[word] + _count_bits(higher_bits)] = samples[index]  # type: ignore[call-arg]
    return count
