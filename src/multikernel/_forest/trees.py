"""Depth-first construction of trees in flat arrays, and prediction from them."""

from typing import NamedTuple

import numpy as np

from multikernel._forest.criteria import (
    GINI,
    NodeStatistics,
    Target,
    allocate_statistics,
    find_best_cut,
    summarize_node,
)
from multikernel._forest.sorting import RankedFeatures, SortBuffers, allocate_sort_buffers, sort_samples
from multikernel._jit import jit_forceinline, jit_noalloc

# Knuth's 64-bit linear congruential generator, of which only the upper half is used.
_MULTIPLIER, _INCREMENT = np.uint64(6364136223846793005), np.uint64(1442695040888963407)


class Trees(NamedTuple):
    """Several trees. Saved forests store them as a tuple, so the order of the fields is fixed.

    Attributes:
        roots: The first node of each tree.
        features: For each node, the feature of its split; for a leaf, minus its number of entries.
        children: For each node, its left child, which the right one follows; for a leaf, its first entry.
        thresholds: For each node, the largest value that goes to the left child.
        entry_outputs: For each entry, the index of its output. A leaf has entries only for its own classes.
        entry_values: For each entry, the class frequency or the predicted value.
    """

    roots: np.ndarray
    features: np.ndarray
    children: np.ndarray
    thresholds: np.ndarray
    entry_outputs: np.ndarray
    entry_values: np.ndarray


class TreeOptions(NamedTuple):
    """The parameters of the same names in scikit-learn's forests. Sizes count distinct samples."""

    max_features: int
    min_samples_leaf: int
    min_samples_split: int
    bootstrap: bool


class _Workspace(NamedTuple):
    """The work arrays of `_build_tree`. `stack` has the node, start and stop in `samples` of each pending node."""

    rng_state: np.ndarray
    samples: np.ndarray
    features: np.ndarray
    stack: np.ndarray


def build_trees(ranked: RankedFeatures, target: Target, options: TreeOptions, seeds: np.ndarray) -> Trees:
    """Build one tree for each of the uint64 `seeds`."""
    (n_features, n_samples), n_trees = ranked.values.shape, len(seeds)
    max_entries, max_nodes = n_trees * n_samples, 2 * n_trees * n_samples
    roots, features, children, outputs = (np.empty(n, np.int32) for n in (n_trees, max_nodes, max_nodes, max_entries))
    trees = Trees(roots, features, children, np.zeros(max_nodes), outputs, np.empty(max_entries))
    workspace = _Workspace(
        np.empty(1, np.uint64),
        np.empty(n_samples, np.uint32),
        np.empty(n_features, np.uint32),
        np.empty((n_samples + 1, 3), np.int64),
    )
    buffers, statistics, n_nodes, n_entries = allocate_sort_buffers(n_samples), allocate_statistics(target), 0, 0
    for index, seed in enumerate(seeds):
        roots[index], workspace.rng_state[0] = n_nodes, seed
        n_nodes, n_entries = _build_tree(
            ranked, target, options, workspace, buffers, statistics, trees, n_nodes, n_entries
        )
    sizes = (n_trees, n_nodes, n_nodes, n_nodes, n_entries, n_entries)
    return Trees._make(array[:size].copy() for array, size in zip(trees, sizes, strict=True))


@jit_forceinline
def _draw_index(rng_state: np.ndarray, stop: int) -> int:
    """Return a uniform random integer from 0 to `stop` − 1."""
    rng_state[0] = rng_state[0] * _MULTIPLIER + _INCREMENT
    return np.int64(rng_state[0] >> np.uint64(32)) * stop >> 32  # type: ignore[return-value]


@jit_noalloc
def _draw_samples(bootstrap: bool, rng_state: np.ndarray, weights: np.ndarray, samples: np.ndarray) -> int:
    """Fill `weights` with the bootstrap counts. Store the drawn samples in `samples`, and return their number."""
    count = 0
    for sample in range(len(weights)):
        weights[sample] = 0
    for sample in range(len(weights)):
        weights[_draw_index(rng_state, len(weights)) if bootstrap else sample] += 1
    for sample in range(len(weights)):
        samples[count] = sample
        count += weights[sample] > 0
    return count


@jit_noalloc
def _partition_samples(values: np.ndarray, threshold: float, samples: np.ndarray, buffer: np.ndarray) -> int:
    """Move the `samples` with `values` up to `threshold` to the front, stably, and return their number."""
    n_left = 0
    for index in range(len(samples)):
        sample = samples[index]
        samples[np.uint64(n_left)], buffer[np.uint64(index - n_left)] = sample, sample
        n_left += values[sample] <= threshold
    for index in range(len(samples) - n_left):
        samples[np.uint64(n_left + index)] = buffer[index]
    return n_left


@jit_noalloc
def _build_tree(
    ranked: RankedFeatures,
    target: Target,
    options: TreeOptions,
    workspace: _Workspace,
    buffers: SortBuffers,
    statistics: NodeStatistics,
    trees: Trees,
    n_nodes: int,
    n_entries: int,
) -> tuple[int, int]:
    """Append a tree to `trees`, which has `n_nodes` and `n_entries`, and return their new numbers."""
    features, stack, min_size, ordered = workspace.features, workspace.stack, options.min_samples_leaf, buffers.result
    for index in range(len(features)):
        features[index] = index
    n_drawn = _draw_samples(options.bootstrap, workspace.rng_state, statistics.weights, workspace.samples)
    stack[0, 0], stack[0, 1], stack[0, 2] = n_nodes, 0, n_drawn
    n_nodes, depth = n_nodes + 1, 1
    while depth:
        depth -= 1
        node, start, stop = stack[depth, 0], stack[depth, 1], stack[depth, 2]
        samples, size = workspace.samples[start:stop], stop - start
        total_weight, summary, max_score = summarize_node(target, samples, statistics)
        best_score, best_feature, threshold = -1.0, -1, 0.0
        if best_score < max_score and size >= max(options.min_samples_split, 2 * min_size):
            for sample in samples:
                buffers.is_in_node[sample] = 1
            # As in scikit-learn, constant features count toward max_features, but at least one must vary.
            n_visited, any_varies = 0, False
            while n_visited < len(features) and (n_visited < options.max_features or not any_varies):
                index = n_visited + _draw_index(workspace.rng_state, len(features) - n_visited)
                feature = features[index]
                features[index], features[n_visited] = features[n_visited], feature
                n_visited += 1
                values, count = ranked.values[feature], sort_samples(ranked, feature, samples, buffers)
                if count == 0 or (not any_varies and values[ordered[0]] == values[ordered[min(count, size - 1)]]):
                    continue
                any_varies, max_size = True, min(count, size - min_size)
                best_score, n_right = find_best_cut(
                    target, statistics, total_weight, summary, values, ordered, min_size, max_size, best_score
                )
                if n_right:
                    best_feature = np.int64(feature)  # type: ignore[assignment]
                    threshold = (np.float64(values[ordered[n_right - 1]]) + np.float64(values[ordered[n_right]])) / 2
                    if best_score >= max_score:
                        break
            for sample in samples:
                buffers.is_in_node[sample] = 0
        if best_feature >= 0:
            middle = start + _partition_samples(ranked.values[best_feature], threshold, samples, ordered)
            trees.features[node], trees.children[node], trees.thresholds[node] = best_feature, n_nodes, threshold
            stack[depth, 0], stack[depth, 1], stack[depth, 2] = n_nodes + 1, middle, stop
            stack[depth + 1, 0], stack[depth + 1, 1], stack[depth + 1, 2] = n_nodes, start, middle
            n_nodes, depth = n_nodes + 2, depth + 2
            continue
        trees.children[node] = n_entries
        if target.criterion == GINI:
            for sample in samples:
                label = target.labels[sample]
                if statistics.label_totals[label]:
                    trees.entry_outputs[n_entries] = label
                    trees.entry_values[n_entries] = statistics.label_totals[label] / total_weight
                    statistics.label_totals[label], n_entries = 0, n_entries + 1
        else:
            trees.entry_outputs[n_entries], trees.entry_values[n_entries], n_entries = 0, summary, n_entries + 1
        trees.features[node] = trees.children[node] - n_entries
    return n_nodes, n_entries


@jit_noalloc
def add_leaf_values(trees: Trees, X: np.ndarray, totals: np.ndarray) -> None:
    """Add each tree's leaf values for the float32 `X` to `totals`, of shape (n_samples, n_outputs)."""
    features, children = trees.features, trees.children
    for root in trees.roots:
        for sample in range(len(X)):
            node = np.uint32(root)
            while features[node] >= 0:
                node = np.uint32(children[node] + (X[sample, np.uint32(features[node])] > trees.thresholds[node]))
            for entry in range(children[node], children[node] - features[node]):
                totals[sample, trees.entry_outputs[entry]] += trees.entry_values[entry]
