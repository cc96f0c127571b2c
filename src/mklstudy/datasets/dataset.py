"""The in-memory representation of a dataset, which every reader returns."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from mklstudy.tasks import get_task
from mklstudy.tasks.base import Task

COVARIATE_VIEW = "covariates"


@dataclass(frozen=True)
class Dataset:
    """A labelled table.

    Attributes:
        values: Shape (n_samples, n_features), of any numeric dtype so that pixels can stay uint8. A categorical
            column contains indices into its `categories`. NaN is a missing value.
        columns: The name of each column.
        labels: Shape (n_samples,). Indices into `classes`, where 1 is the positive class of a binary target,
            or the values of a regression target. For survival, (n_samples, 2): the event indicator and the time.
        classes: The name of each class; empty for the other tasks.
        categories: The sorted levels of each categorical column, by column name.
        views: The column indices of each view; empty if the table is a single view.
        groups: Integers of shape (n_samples,). Samples of one group are never split across folds.
        image_shape: (height, width), if each sample is an image.
        notes: JSON data for the report on how the reader interpreted the file. The key "said" contains the
            messages for the terminal.
        schema: What a saved model needs in order to read new samples; empty for a built-in dataset.
        ids: Sample identifiers of shape (n_samples,), if the user's table has an identifier column.
        pairwise: "distance" or "similarity" for each view that was read from a square matrix. The columns of such
            a view correspond to samples.
        group_names: The name in the user's table of each integer in `groups`.
        task_params: See `Task.params`.
        covariates: The indices of the columns that the views must improve on. They also form the view
            `COVARIATE_VIEW`, and belong to no other.
        sites: The centre or batch of each sample, as indices of shape (n_samples,) into `site_names`. Not a feature.
        site_names: The name of each site.
    """

    values: np.ndarray
    columns: list[str]
    labels: np.ndarray
    classes: list[str]
    categories: dict[str, list[str]] = field(default_factory=dict)
    views: dict[str, list[int]] = field(default_factory=dict)
    groups: np.ndarray | None = None
    image_shape: tuple[int, int] | None = None
    notes: dict[str, Any] = field(default_factory=dict)
    schema: dict[str, Any] = field(default_factory=dict)
    ids: np.ndarray | None = None
    pairwise: dict[str, str] = field(default_factory=dict)
    group_names: list[str] = field(default_factory=list)
    task_params: dict[str, Any] = field(default_factory=dict)
    covariates: list[int] = field(default_factory=list)
    sites: np.ndarray | None = None
    site_names: list[str] = field(default_factory=list)

    @property
    def task(self) -> Task:
        """The kind of prediction problem."""
        return get_task(self.classes, self.task_params)

    def take(self, indices: np.ndarray) -> Self:
        """Return the samples at `indices`, in that order."""
        groups = None if self.groups is None else self.groups[indices]
        ids = None if self.ids is None else self.ids[indices]
        sites = None if self.sites is None else self.sites[indices]
        values, labels = self.values[indices], self.labels[indices]
        return replace(self, values=values, labels=labels, groups=groups, ids=ids, sites=sites)

    def get_sample_columns(self) -> dict[str, np.ndarray]:
        """Return, for each pairwise view, the index of the column of each sample; -1 for a sample without one."""
        sample_columns = {}
        for view in self.pairwise:
            index_by_name = {self.columns[index]: index for index in self.views[view]}
            ids = () if self.ids is None else self.ids
            indices = [index_by_name.get(f"{view}.{name}", index_by_name.get(name, -1)) for name in ids]
            sample_columns[view] = np.array(indices, int)
        return sample_columns


def restrict_pairwise_views(views: dict[str, list[int]], sample_columns: dict[str, np.ndarray]) -> dict[str, list[int]]:
    """Restrict each pairwise view to `sample_columns`, so that no held-out sample serves as a feature."""
    restricted = {view: sorted(indices[indices >= 0].tolist()) for view, indices in sample_columns.items()}
    return {view: restricted.get(view) or indices for view, indices in views.items()}
