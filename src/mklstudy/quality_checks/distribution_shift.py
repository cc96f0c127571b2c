"""Detect new samples whose values are on a different scale from the training data."""

from collections.abc import Collection

import numpy as np

from mklstudy.io.schema import Schema, decode_profile, runs_to_indices
from mklstudy.io.table import make_batches
from mklstudy.messages import format_examples, pluralize

RANGE_MARGIN = 2  # In widths of the training range.
MAX_COLUMN_FACTOR, MIN_COLUMN_VALUES = 30, 10
MAX_VIEW_FACTOR, MIN_VIEW_VALUES = 8, 30
# In a wide view some columns are out of range in any new cohort, and more of them if it has few samples.
MAX_SHIFTED_FRACTION, MAX_SHIFTED_FRACTION_IF_SMALL, SMALL_COHORT_SIZE = 0.001, 0.05, 10


def compute_profile(values: np.ndarray) -> np.ndarray:
    """Return the (3, n_features) minimum, maximum and mean log magnitude of each column of `values`."""
    return np.stack([np.fmin.reduce(values, axis=0), np.fmax.reduce(values, axis=0), _average_log_magnitude(values)[0]])


def _average_log_magnitude(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (n_features,) mean of log |x| over the nonzero values of each column, and their counts."""
    sums, counts = np.zeros((2, values.shape[1]))
    for rows in make_batches(*values.shape):
        magnitudes = np.abs(values[rows])
        is_nonzero = magnitudes > 0
        sums += np.log(np.where(is_nonzero, magnitudes, 1)).sum(axis=0)
        counts += is_nonzero.sum(axis=0)
    return np.divide(sums, counts, out=np.full_like(sums, np.nan), where=counts > 0), counts


def find_distribution_shift(
    values: np.ndarray, schema: Schema, percent: Collection[int]
) -> tuple[list[str], list[str]]:
    """Compare the (n_samples, n_features) `values` with the training profile in `schema`.

    Args:
        percent: The indices of the columns that the new samples write as percentages.

    Returns:
        The problems that indicate a different scale, and messages on individual values that are out of range.
    """
    if schema["profile"] is None:
        return [], []
    names, (minima, maxima, training_log_magnitudes) = schema["columns"], decode_profile(schema["profile"])
    is_numeric = np.array([name not in schema["categories"] for name in names])
    margins = RANGE_MARGIN * (maxima - minima) + 1e-6 * np.abs(maxima)  # The profile is stored in single precision.
    n_out_of_range = ((values < minima - margins) | (values > maxima + margins)).sum(axis=0) * is_numeric
    log_magnitudes, n_nonzero = _average_log_magnitude(values)
    log_factors, n_observed = log_magnitudes - training_log_magnitudes, (~np.isnan(values)).sum(axis=0)
    is_rescaled = (np.abs(log_factors) > np.log(MAX_COLUMN_FACTOR)) & (n_nonzero >= MIN_COLUMN_VALUES)
    # Percentages that were converted to fractions stay within the training range, but cover only a small part of it.
    is_shrunk = MAX_COLUMN_FACTOR * np.fmax.reduce(np.abs(values), axis=0) < np.maximum(np.abs(minima), np.abs(maxima))
    is_shifted = (2 * n_out_of_range > n_observed) | (is_rescaled & is_shrunk)

    problems = [
        f"Column {names[index]!r} contains percentages, but had other numbers up to {maxima[index]:.4g} in training."
        for index in sorted(set(percent).difference(schema["percent"]))
        if maxima[index] > 2
    ]
    views = {f"View {name!r}": runs_to_indices(runs) for name, runs in schema["views"].items()}
    for subject, indices in (views or {"The table": np.arange(len(names))}).items():
        indices = indices[is_numeric[indices]]
        shifted, comparable = indices[is_shifted[indices]], indices[~np.isnan(log_factors[indices])]
        is_small = n_observed[indices].max(initial=0) < SMALL_COHORT_SIZE
        if len(shifted) > len(indices) * (MAX_SHIFTED_FRACTION_IF_SMALL if is_small else MAX_SHIFTED_FRACTION):
            index, other_names = shifted[0], [names[i] for i in shifted[1:]]
            problems.append(
                f"Column {names[index]!r} is far outside its training range: it spans "
                f"{np.nanmin(values[:, index]):.4g} to {np.nanmax(values[:, index]):.4g}, against "
                f"{minima[index]:.4g} to {maxima[index]:.4g}."
                + (f" The same applies to {format_examples(other_names)}." if other_names else "")
            )
        elif len(comparable) > 2 and n_nonzero[comparable].sum() >= MIN_VIEW_VALUES:
            factor = np.exp(np.median(log_factors[comparable]))
            if not 1 / MAX_VIEW_FACTOR < factor < MAX_VIEW_FACTOR:
                problems.append(f"{subject} is on another scale: about {factor:.2g} times the training values.")
    columns = [names[index] for index in np.flatnonzero(n_out_of_range)]
    count = pluralize(n_out_of_range.sum(), "value")
    message = f"Far outside the training range: {count}, in {format_examples(columns)}."
    return list(dict.fromkeys(problems)), [message] if columns else []
