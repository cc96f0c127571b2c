"""Near-duplicate samples of a dataset, such as replicates whose subject no column names."""

import numpy as np

from mklstudy.datasets.dataset import Dataset
from mklstudy.datasets.selection import factorize_rows
from mklstudy.messages import pluralize
from multikernel.duplicates import find_near_duplicates

# Among this many groups or fewer, near-duplicates count only if they make up this fraction of the samples.
_MAX_LARGE_GROUPS, _MIN_NEAR_DUPLICATE_FRACTION = 20, 0.05


def label_near_duplicates(dataset: Dataset) -> np.ndarray:
    """Return an integer for each sample, which is equal only among near-duplicates. `--independent` disables this."""
    singletons = np.arange(len(dataset.labels))
    if dataset.schema.get("independent"):
        return singletons
    categorical = [index for index, name in enumerate(dataset.columns) if name in dataset.categories]
    labels = find_near_duplicates(dataset.values, categorical, classes=dataset.task.get_class_indices(dataset.labels))
    has_large_groups = dataset.groups is not None and len(np.unique(dataset.groups)) <= _MAX_LARGE_GROUPS
    if has_large_groups and np.mean(np.bincount(labels)[labels] > 1) < _MIN_NEAR_DUPLICATE_FRACTION:
        return singletons  # One similar pair biases the scores too little to justify merging two sites.
    return labels


def describe_near_duplicates(dataset: Dataset) -> list[str]:
    """Return a message on the near-duplicates that span `dataset.groups` or, without groups, are not exact copies."""
    labels = label_near_duplicates(dataset)
    if labels.max() + 1 == len(labels):
        return []
    groups = factorize_rows(dataset.values) if dataset.groups is None else dataset.groups
    is_linking = np.bincount(np.unique([labels, groups], axis=1)[0]) > 1
    if not is_linking.any():
        return []
    n_rows, sets = is_linking[labels].sum(), pluralize(is_linking.sum(), "set")
    advice = "Add --independent if they are separate cases." if dataset.groups is None else "So do their groups."
    return [f"{n_rows:,} rows form {sets} of near-duplicates, such as replicates. Each set stays in one fold. {advice}"]
