"""The selection, weights, order and folds of the training samples."""

from dataclasses import replace

import numpy as np

from multikernel._gp.observations import Observations
from multikernel._gp.view_transform import ViewValues

MAX_DIRECT_SAMPLES = 8000  # With more samples the kernel matrix is not held in memory.
_N_VALIDATION_SAMPLES = 2000  # With more than MAX_DIRECT_SAMPLES, only this many have held-out outputs.
_MIN_LEARNING_SAMPLES, _MAX_LEARNING_SAMPLES = 200, 1000
_LEARNING_BYTES = 2**30
_RUN_LENGTH = 16  # A group is subsampled in runs of this many samples, so that a subsample has pairs within groups.
_MIN_EFFECTIVE_SAMPLES = 50


def get_max_learning_samples(n_matrices: int, dtype: str) -> int:
    """Return the number of samples among which `n_matrices` matrices can be held in memory."""
    n_entries = _LEARNING_BYTES / np.dtype(dtype).itemsize / max(n_matrices, 1)
    return int(np.clip(np.sqrt(n_entries), _MIN_LEARNING_SAMPLES, _MAX_LEARNING_SAMPLES))


def merge_duplicates(first_duplicate_indices: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the distinct samples with positive weight, and their total weights with a mean of one.

    However often a sample is repeated or however large its weight, it is one observation of the noise. So the weights
    are clipped at three times the fifth largest, and further until the effective sample size is adequate.
    """
    totals = np.bincount(first_duplicate_indices, weights, len(weights))
    indices = np.flatnonzero(totals)
    caps = np.sort(totals[indices])
    n_capped = np.arange(len(caps))[::-1]
    effective_sizes = (np.cumsum(caps) + n_capped * caps) ** 2 / (np.cumsum(caps**2) + n_capped * caps**2)
    cap = min(3 * caps[-5:][0], caps[effective_sizes >= min(len(caps) / 4, _MIN_EFFECTIVE_SAMPLES)].max())
    capped = np.minimum(totals[indices], cap)
    return indices, capped / capped.mean()


def order_samples(observations: Observations, n_learning: int, rng: np.random.Generator) -> tuple[np.ndarray, int]:
    """Return an order that starts with the learning samples and ends with the validation samples, and their number.

    There are validation samples only with more than MAX_DIRECT_SAMPLES. They are whole groups. Both subsamples are
    random, except that small strata are oversampled.
    """
    n_samples, units, strata = len(observations), observations.units, observations.likelihood.get_strata()
    if n_samples <= n_learning:
        return np.arange(n_samples), 0
    is_validation = np.zeros(n_samples, bool)
    if n_samples > MAX_DIRECT_SAMPLES:
        keys = _draw_sort_keys(strata, units, _N_VALIDATION_SAMPLES, 1 / 3, rng)
        keys[units == np.bincount(units).argmax()] = np.inf  # The largest group is always trained on.
        candidates = np.sort(keys)[: min(_N_VALIDATION_SAMPLES, np.isfinite(keys).sum())]
        is_validation = keys <= candidates[-1]
    shuffled = np.lexsort((rng.random(n_samples), units))
    ranks = np.arange(n_samples) - np.searchsorted(units[shuffled], units[shuffled])
    runs = np.empty(n_samples, int)
    runs[shuffled] = np.cumsum(ranks % _RUN_LENGTH == 0) - 1
    return np.lexsort((_draw_sort_keys(strata, runs, n_learning, 2, rng), is_validation)), int(is_validation.sum())


def _draw_sort_keys(
    strata: np.ndarray, units: np.ndarray, n_selected: int, max_fraction: float, rng: np.random.Generator
) -> np.ndarray:
    """Return a random key for each sample, equal within a unit, whose `n_selected` smallest make a subsample.

    A small stratum has a quarter of an equal share of the subsample, or `max_fraction` of its samples if that is less.
    """
    counts = np.maximum(np.bincount(strata), 1)
    fractions = np.clip(n_selected / (4 * len(counts) * counts), 0, max_fraction)
    boosts = np.ones(units.max() + 1)
    np.maximum.at(boosts, units, (fractions * len(strata) / n_selected)[strata])
    return (rng.random(len(boosts)) / boosts)[units]


def select_scored_samples(observations: Observations, n_validation: int) -> Observations:
    """Return the samples that have held-out outputs, with weights that undo the oversampling of small strata."""
    if not n_validation:
        return observations
    strata = observations.likelihood.get_strata()
    factors = np.bincount(strata) / np.maximum(np.bincount(strata[-n_validation:], minlength=strata.max() + 1), 1)
    validation = observations.take(slice(-n_validation, None))
    weights = validation.weights * factors[strata[-n_validation:]]
    return replace(validation, weights=weights / weights.mean())


def assign_folds(observations: Observations, views: list[ViewValues], n_folds: int, seed: int) -> np.ndarray:
    """Return a stratified fold index for each sample, equal within a group.

    Within a stratum the samples are dealt in the order of a random projection of `views`, so the folds do not depend
    on the order of the samples.
    """
    rng, units = np.random.default_rng(seed), observations.units
    projection = sum((view.values @ rng.normal(size=view.values.shape[1]) for view in views), np.zeros(len(units)))
    sizes = np.bincount(units)
    mean_strata = np.bincount(units, observations.likelihood.get_strata()) / sizes
    unit_folds = np.empty(len(sizes), int)
    unit_folds[np.lexsort((np.bincount(units, projection) / sizes, mean_strata))] = np.arange(len(sizes)) % n_folds
    return unit_folds[units]
