"""The options with which a manifest entry reduces a reader's output. No column is selected by the target."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import wraps
from pathlib import Path
from typing import Any

import numpy as np

from mklstudy.datasets.dataset import Dataset
from mklstudy.datasets.selection import factorize_rows

_COLUMNS_PER_BLOCK = 4096
_SUBSAMPLE_SEED = 0


def add_reduction_options(reader: Callable[..., Dataset]) -> Callable[..., Dataset]:
    """Decorate `reader` with keyword arguments that call this module's functions. By default none is called."""

    @wraps(reader)
    def read_and_reduce(
        paths: Sequence[Path],
        *,
        drop_duplicates: bool = False,
        max_samples: int | None = None,
        max_view_columns: int | None = None,
        significant_digits: int | None = None,
        **options: Any,
    ) -> Dataset:
        dataset = reader(paths, **options)
        if drop_duplicates:
            dataset = drop_duplicate_rows(dataset)
        if max_samples is not None:
            dataset = subsample_strata(dataset, max_samples)
        if max_view_columns is not None:
            dataset = limit_view_columns(dataset, max_view_columns)
        return dataset if significant_digits is None else round_values(dataset, significant_digits)

    return read_and_reduce


def drop_duplicate_rows(dataset: Dataset) -> Dataset:
    """Keep the first of the samples that are equal in every column."""
    return dataset.take(np.unique(factorize_rows(dataset.values), return_index=True)[1])


def subsample_strata(dataset: Dataset, max_samples: int) -> Dataset:
    """Draw the same fraction of each stratum, rounded down, for at most `max_samples` samples in upstream order."""
    strata = dataset.task.get_strata(dataset.labels)
    rng = np.random.RandomState(_SUBSAMPLE_SEED)  # Unlike Generator's, its stream is fixed across NumPy versions.
    permutations = [rng.permutation(np.flatnonzero(strata == stratum)) for stratum in np.unique(strata)]
    selected = [indices[: len(indices) * max_samples // len(strata)] for indices in permutations]
    return dataset.take(np.sort(np.concatenate(selected)))


def limit_view_columns(dataset: Dataset, max_view_columns: int) -> Dataset:
    """Drop constant columns, and keep the `max_view_columns` columns of highest variance in each view.

    In a view without negative values, the variance is that of log(1 + x). Missing values count as the column's mean,
    so that a rarely observed column does not rank high by chance. Ties go to the earlier column, and the columns keep
    their order. The values are float64, even if the reader used a smaller dtype for the full width.
    """
    selected: list[int] = []
    views = {}
    for name, view in dataset.views.items():
        variances = _compute_variances(dataset.values, np.array(view))
        ranking = np.argsort(-variances, kind="stable")[: min(max_view_columns, np.count_nonzero(variances))]
        if len(ranking):
            views[name] = list(range(len(selected), len(selected) + len(ranking)))
            selected += [view[index] for index in np.sort(ranking)]
    columns = [dataset.columns[index] for index in selected]
    categories = {name: dataset.categories[name] for name in columns if name in dataset.categories}
    values = dataset.values.take(selected, axis=1).astype(np.float64)
    return replace(dataset, values=values, columns=columns, categories=categories, views=views)


def _compute_variances(values: np.ndarray, column_indices: np.ndarray) -> np.ndarray:
    """Return the variance of each column after mean imputation; exactly 0 for a constant or empty column."""
    minima, maxima = np.fmin.reduce(values)[column_indices], np.fmax.reduce(values)[column_indices]
    is_non_negative, varying_indices = not (minima < 0).any(), np.flatnonzero(minima < maxima)
    variances = np.zeros(len(column_indices))
    for start in range(0, len(varying_indices), _COLUMNS_PER_BLOCK):
        indices = varying_indices[start : start + _COLUMNS_PER_BLOCK]
        block = values[:, column_indices[indices]].astype(np.float64)
        observed_fractions = 1 - np.isnan(block).mean(axis=0)
        variances[indices] = observed_fractions * np.nanvar(np.log1p(block) if is_non_negative else block, axis=0)
    # Equal variances, as of binary columns with equal counts, must tie whatever the platform's rounding errors.
    return variances.astype(np.float32)


def round_values(dataset: Dataset, significant_digits: int) -> Dataset:
    """Round the values to float32, and then to `significant_digits` decimal digits."""
    text = np.strings.mod(f"%.{significant_digits}g", dataset.values.astype(np.float32))
    return replace(dataset, values=text.astype(np.float64))
