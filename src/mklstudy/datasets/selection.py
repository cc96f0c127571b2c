"""Selection of the samples that a study uses."""

from dataclasses import replace

import numpy as np

from mklstudy.datasets.dataset import Dataset
from mklstudy.errors import InputError

_IMBALANCE_THRESHOLD = 0.6
_UNDERSAMPLING_SEED = 42


def select_thesis(dataset: Dataset, rows: int = 1200, seed: int = 0) -> Dataset:
    """Draw `rows` samples, drop duplicate and incomplete ones, and undersample if one class has 60% or more.

    The categories are those observed before undersampling, because the thesis encodes them at that step.
    """
    if len(dataset.classes) != 2:
        raise InputError(f"The thesis protocol needs two classes, not {len(dataset.classes)}.")
    # Selects the same rows as DataFrame.sample(n=rows, random_state=seed), without copying the table.
    subset = dataset.take(np.random.RandomState(seed).permutation(len(dataset.labels))[:rows])
    unique_indices = np.sort(np.unique(2 * factorize_rows(subset.values) + subset.labels, return_index=True)[1])
    subset = _drop_unused_levels(subset.take(unique_indices[~np.isnan(subset.values[unique_indices]).any(axis=1)]))
    class_counts = np.bincount(subset.labels, minlength=2)
    if class_counts.min() == 0:
        raise InputError(f"No complete row of class {dataset.classes[class_counts.argmin()]!r} was sampled.")
    if class_counts.max() < _IMBALANCE_THRESHOLD * class_counts.sum():
        return subset
    from imblearn.under_sampling import RandomUnderSampler  # Slower to import than all other dependencies together.

    sampler = RandomUnderSampler(random_state=_UNDERSAMPLING_SEED)
    return subset.take(sampler.fit_resample(np.arange(class_counts.sum())[:, None], subset.labels)[0][:, 0])


def _drop_unused_levels(dataset: Dataset) -> Dataset:
    values, categories = dataset.values.copy(), {}
    for index, name in enumerate(dataset.columns):
        if name in dataset.categories:
            used_codes, values[:, index] = np.unique(values[:, index], return_inverse=True)
            categories[name] = [dataset.categories[name][int(code)] for code in used_codes]
    return replace(dataset, values=values, categories=categories)


def select_stratified(dataset: Dataset, rows: int | None = None, seed: int = 0) -> Dataset:
    """Draw at most `rows` samples, stratified by class or by event. If `rows` is None, return all samples."""
    if rows is None or rows >= len(dataset.labels):
        return dataset
    strata = dataset.task.get_strata(dataset.labels)
    return dataset.take(np.sort(make_stratified_permutation(strata, np.random.default_rng(seed))[:rows]))


def make_stratified_permutation(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a random permutation of the sample indices in which every prefix preserves the class proportions."""
    relative_ranks = np.empty(len(labels))
    for label in np.unique(labels):
        indices = rng.permutation(np.flatnonzero(labels == label))
        relative_ranks[indices] = np.arange(len(indices)) / len(indices)
    return np.argsort(relative_ranks, kind="stable")


def factorize_rows(values: np.ndarray) -> np.ndarray:
    """Return an integer code for each row of `values`, shared only by duplicate rows. NaNs compare equal."""
    if values.dtype.kind == "f":
        values = np.where(np.isnan(values), np.nan, values + 0.0)  # Normalizes the bit patterns of NaN and zero.
    codes: dict[bytes, int] = {}
    return np.array([codes.setdefault(row.tobytes(), len(codes)) for row in values], dtype=np.intp)
