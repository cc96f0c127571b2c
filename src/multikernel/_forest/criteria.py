"""The split criteria and the leaf values. L and R are a node's children, and W is a sum of sample weights.

A split maximizes one of these scores, which are updated as the samples move from L to R:

- Gini: Σ_c W_Lc² / W_L + Σ_c W_Rc² / W_R over the classes c. An update takes constant time.
- Squared error: (Σ_R w r)² / (W_L W_R), with the residuals r = y − mean(y).
- Log-rank: (Σ_R w r)² / Σ_t v_t Y_Rt (Y_t − Y_Rt), with the martingale residuals r = event − H(time). At time t,
  Y_t is the weight at risk, d_t is that of the events, H is the Nelson–Aalen estimate, and
  v_t = d_t (Y_t − d_t) / (Y_t² (Y_t − 1)). The denominator is a sum over the distinct times, so it is computed only
  where its lower bound admits a better split. Moving a sample lowers it by at most w Σ_{t ≤ time} v_t Y_t.
"""

from typing import NamedTuple

import numpy as np

from multikernel._jit import jit_forceinline, jit_noalloc

GINI, SQUARED_ERROR, LOG_RANK = range(3)
_PERFECT_FRACTION = 1 - 1e-12  # Of the highest possible score. It allows for rounding errors.


class Target(NamedTuple):
    """The target of a forest.

    Attributes:
        criterion: `GINI`, `SQUARED_ERROR` or `LOG_RANK`.
        labels: The index of each sample's class or distinct time, as uint32; zeros for regression.
        values: Each sample's regression target or event indicator; zeros for classification.
        label_weights: Of shape (n_labels,). A survival leaf has the sum of H(t), weighted by these.
    """

    criterion: int
    labels: np.ndarray
    values: np.ndarray
    label_weights: np.ndarray


class NodeStatistics(NamedTuple):
    """Work arrays. The first two have shape (n_samples,), and the others (n_labels,).

    Attributes:
        weights: The bootstrap count w of each sample.
        residuals: w r.
        label_totals: The node's weight of each label.
        right_totals: The weight of each label in R. It is zero between searches.
        hazards: H(t).
        variance_factors: v_t.
        variance_bounds: Σ_{s ≤ t} v_s Y_s.
    """

    weights: np.ndarray
    residuals: np.ndarray
    label_totals: np.ndarray
    right_totals: np.ndarray
    hazards: np.ndarray
    variance_factors: np.ndarray
    variance_bounds: np.ndarray


def allocate_statistics(target: Target) -> NodeStatistics:
    """Return the work arrays for `target`."""
    n_samples, n_labels = len(target.labels), len(target.label_weights)
    integers, floats = np.zeros((2, n_labels), np.int64), np.zeros((3, n_labels))
    return NodeStatistics(np.zeros(n_samples, np.int64), np.zeros(n_samples), *integers, *floats)


@jit_noalloc
def summarize_node(target: Target, samples: np.ndarray, statistics: NodeStatistics) -> tuple[int, float, float]:
    """Fill `statistics` for a node's `samples`.

    Returns:
        W; a summary, which is Σ_c W_c² for Gini and otherwise the leaf value; and the score of a split that no other
        can exceed, which is −∞ for a pure node.
    """
    labels, values, weights, totals = target.labels, target.values, statistics.weights, statistics.label_totals
    total_weight, summary, is_pure = 0, 0.0, True
    for sample in samples:
        totals[labels[sample]] = 0
        total_weight += weights[sample]
        is_pure &= (labels[sample] == labels[samples[0]]) & (values[sample] == values[samples[0]])
    if target.criterion == GINI:
        max_score = float(total_weight)
        for sample in samples:
            summary += weights[sample] * (2 * totals[labels[sample]] + weights[sample])
            totals[labels[sample]] += weights[sample]
    elif target.criterion == SQUARED_ERROR:
        for sample in samples:
            summary += weights[sample] * values[sample]
        summary, max_score = summary / total_weight, 0.0
        for sample in samples:
            statistics.residuals[sample] = weights[sample] * (values[sample] - summary)
            max_score += statistics.residuals[sample] * (values[sample] - summary)
        max_score /= total_weight
    else:
        hazards, n_at_risk, hazard, bound, max_score = statistics.hazards, total_weight, 0.0, 0.0, np.inf
        for time in range(len(totals)):
            totals[time], hazards[time] = 0, 0.0
        for sample in samples:
            totals[labels[sample]] += weights[sample]
            hazards[labels[sample]] += weights[sample] * values[sample]
        for time in range(len(totals)):
            increment = hazards[time] / max(n_at_risk, 1)
            factor = increment * (1 - increment) / max(n_at_risk - 1, 1)
            hazard, bound = hazard + increment, bound + factor * n_at_risk
            hazards[time], statistics.variance_factors[time], statistics.variance_bounds[time] = hazard, factor, bound
            summary += target.label_weights[time] * hazard
            n_at_risk -= totals[time]
        for sample in samples:
            statistics.residuals[sample] = weights[sample] * (values[sample] - hazards[labels[sample]])
        is_pure |= bound == 0
    return total_weight, summary, -np.inf if is_pure else max_score * _PERFECT_FRACTION


@jit_forceinline
def find_best_cut(
    target: Target,
    statistics: NodeStatistics,
    total_weight: int,
    summary: float,
    values: np.ndarray,
    samples: np.ndarray,
    min_size: int,
    max_size: int,
    best_score: float,
) -> tuple[float, int]:
    """Search the splits whose R is the first `min_size` to `max_size` of `samples`, which have descending `values`.

    Returns:
        The best score, and the size of its R. That size is 0 if no split exceeds `best_score`.
    """
    labels, weights, residuals = target.labels, statistics.weights, statistics.residuals
    totals, right_totals = statistics.label_totals, statistics.right_totals
    best_size, right_weight, residual_sum = 0, 0, 0.0
    if target.criterion == SQUARED_ERROR:
        for index in range(max_size):
            right_weight += weights[samples[index]]
            residual_sum += residuals[samples[index]]
            denominator = float(right_weight * (total_weight - right_weight))
            if residual_sum * residual_sum > best_score * denominator and _can_cut(values, samples, index, min_size):
                best_score, best_size = residual_sum * residual_sum / denominator, index + 1
        return best_score, best_size
    if target.criterion == GINI:
        left_squares, right_squares = np.int64(summary), 0
        for index in range(max_size):
            label, weight = labels[samples[index]], weights[samples[index]]
            change = weight * (2 * right_totals[label] + weight)
            right_totals[label] += weight
            right_squares += change
            left_squares += change - 2 * weight * totals[label]
            right_weight += weight
            left, right = float(total_weight - right_weight), float(right_weight)
            numerator = left_squares * right + right_squares * left
            if numerator > best_score * (left * right) and _can_cut(values, samples, index, min_size):
                best_score, best_size = numerator / (left * right), index + 1
    else:
        variance = 0.0
        for index in range(max_size):
            label, weight = labels[samples[index]], weights[samples[index]]
            right_totals[label] += weight
            residual_sum += residuals[samples[index]]
            variance -= weight * statistics.variance_bounds[label]
            numerator = residual_sum * residual_sum
            if (best_score < 0 or numerator > best_score * variance) and _can_cut(values, samples, index, min_size):
                variance, n_at_risk, n_right = 0.0, 0, 0
                for time in range(len(totals) - 1, -1, -1):
                    time_index = np.uint64(time)
                    n_at_risk, n_right = n_at_risk + totals[time_index], n_right + right_totals[time_index]
                    variance += statistics.variance_factors[time_index] * (n_right * (n_at_risk - n_right))
                if variance > 0 and numerator > best_score * variance:
                    best_score, best_size = numerator / variance, index + 1
    for index in range(max_size):
        right_totals[labels[samples[index]]] = 0
    return best_score, best_size


@jit_forceinline
def _can_cut(values: np.ndarray, samples: np.ndarray, index: int, min_size: int) -> bool:
    """Return whether R may end with samples[index]."""
    return index + 1 >= min_size and values[samples[index]] != values[samples[index + 1]]
