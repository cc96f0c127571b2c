"""Transformation of encoded data to views: scaled for the automatic kernels, unscaled for the user's kernels.

The estimator encodes X once, as a `MixedTable`. The rest of this package sees only that encoded data.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from multikernel._kernels.column_selection import ColumnSelector
from multikernel._kernels.table import MixedTable, densify, select_columns
from multikernel._preprocessing.encoder import TableEncoder
from multikernel._preprocessing.selection import resolve_optional_columns, resolve_views
from multikernel._preprocessing.transformers import ViewTransformer, get_observed_mask
from multikernel._serialization.registry import storable
from multikernel._validation.tables import find_non_numeric_columns, get_column
from multikernel.kernels import Kernel

COVARIATE_VIEW = "covariates"


def encode_table(table: Any, encoder: TableEncoder, object_columns: Iterable[int]) -> MixedTable:
    """Return the encoder's float matrix together with the unconverted values of `object_columns`."""
    objects = {column: get_column(table, column).to_numpy(object) for column in object_columns}
    return MixedTable(encoder.encode(table), objects)


def take_samples(X: MixedTable, indices: np.ndarray) -> MixedTable:
    """Return the samples at `indices`, without a copy if they are all samples in order."""
    return X if np.array_equal(indices, np.arange(len(X))) else X[indices]


@storable("view values")
@dataclass(frozen=True)
class ViewValues:
    """The transformed values of one view."""

    values: Any  # An array, a CSR array or a MixedTable, with fill values for the samples that lack the view.
    present: np.ndarray  # (n_samples,): whether each sample has the view

    def __len__(self) -> int:
        return len(self.present)

    def take(self, indices: np.ndarray | slice) -> "ViewValues":
        return ViewValues(self.values[indices], self.present[indices])


@dataclass(frozen=True)
class UserKernelGroup:
    """The kernels of the parameter `kernels` that have the same view name and columns."""

    name: str
    columns: np.ndarray
    kernels: list[Kernel]


@dataclass(frozen=True)
class ViewLayout:
    """The parameters `views`, `kernels`, `categorical` and `covariates`, resolved to column indices.

    If `has_covariates`, they are the first of `views`, and no other view contains them.
    """

    views: dict[str, np.ndarray]
    user_groups: list[UserKernelGroup]
    object_labels: dict[int, Any]  # Index to label, for the columns that kernels take as strings or other objects.
    encoder: TableEncoder  # For all other used columns.
    has_covariates: bool
    empty_views: list[str]  # The views that consist of covariates only.

    @classmethod
    def fit(
        cls, table: Any, feature_names: Any, views: Any, kernels: Sequence[Kernel], categorical: Any, covariates: Any
    ) -> Self:
        """Resolve the column selections against a validated table, and fit the encoder."""
        n_features = table.shape[1]
        selector = ColumnSelector(n_features, feature_names)
        object_columns = _find_object_columns(table, selector, kernels)
        numeric_selector = ColumnSelector(n_features, feature_names, object_columns)
        covariate_columns = resolve_optional_columns(covariates, numeric_selector)
        may_be_empty = bool(kernels) or len(covariate_columns) > 0
        has_views = len(object_columns) < n_features if views is None else not (may_be_empty and views in ({}, [], ()))
        view_columns = resolve_views(views, numeric_selector) if has_views else {}

        groups: dict[tuple[str | None, bytes], UserKernelGroup] = {}
        for kernel in kernels:
            columns = (numeric_selector if kernel.input_type == "numbers" else selector).resolve(kernel.columns)
            group = UserKernelGroup(kernel.view or f"view {len(view_columns) + len(groups)}", columns, [])
            groups.setdefault((kernel.view, columns.tobytes()), group).kernels.append(kernel)

        view_names = list(view_columns)
        if len(covariate_columns):
            view_columns = _separate_covariates(view_columns, covariate_columns, [g.name for g in groups.values()])
        numeric_columns = [np.setdiff1d(group.columns, object_columns) for group in groups.values()]
        categorical_columns = resolve_optional_columns(categorical, selector)
        encoder = TableEncoder.fit(table, [*view_columns.values(), *numeric_columns], categorical_columns)
        for group, columns in zip(groups.values(), numeric_columns, strict=True):
            if conflicts := encoder.categories.keys() & columns.tolist():
                raise ValueError(
                    f"{type(group.kernels[0]).__name__} requires numeric input, but column "
                    f"{get_column(table, min(conflicts)).name!r} is categorical. "
                    "Exclude it from the kernel's `columns`."
                )
        labels = {column: get_column(table, column).name for column in object_columns}
        empty_views = [name for name in view_names if name not in view_columns]
        return cls(view_columns, list(groups.values()), labels, encoder, len(covariate_columns) > 0, empty_views)


def _separate_covariates(
    views: dict[str, np.ndarray], covariates: np.ndarray, kernel_view_names: list[str]
) -> dict[str, np.ndarray]:
    """Return the view of `covariates`, followed by those of `views` that have other columns, with only those."""
    views = {name: columns[~np.isin(columns, covariates)] for name, columns in views.items()}
    views = {name: columns for name, columns in views.items() if len(columns)}
    if COVARIATE_VIEW in [*views, *kernel_view_names]:
        raise ValueError(f"The view name {COVARIATE_VIEW!r} is reserved for the columns of `covariates`; rename it.")
    return {COVARIATE_VIEW: covariates} | views


def _find_object_columns(table: Any, selector: ColumnSelector, kernels: Sequence[Kernel]) -> list[int]:
    """Return the columns of label kernels, and the non-numeric columns of kernels that accept any type."""
    object_columns: set[int] = set()
    for kernel in kernels:
        if kernel.input_type == "labels":
            object_columns.update(selector.resolve(kernel.columns).tolist())
        elif kernel.input_type == "anything":
            for column in np.intersect1d(selector.resolve(kernel.columns), find_non_numeric_columns(table)).tolist():
                if not all(isinstance(value, Real) for value in get_column(table, column).dropna()):
                    object_columns.add(column)
    return sorted(object_columns)


@storable("raw view", stored_names={"fill_objects": "objects"})
@dataclass(frozen=True)
class PassthroughTransformer:
    """Selects the columns of a group of user kernels, and only imputes their missing values."""

    columns: np.ndarray
    means: np.ndarray  # (n_columns,): the fill values of the numeric columns
    fill_objects: dict[int, Any]  # The fill value of each object column, by its index into `columns`.

    @classmethod
    def fit(cls, X: MixedTable, columns: np.ndarray, object_labels: dict[int, Any]) -> Self:
        """Compute the fill values of `columns`. `object_labels` is `ViewLayout.object_labels`."""
        values = sparse.csr_array(select_columns(X.numeric_values, columns), dtype=np.float64, copy=True)
        n_missing = np.bincount(values.indices[np.isnan(values.data)], minlength=len(columns))
        values.data = np.nan_to_num(values.data)
        fill_objects = {}
        for index in np.flatnonzero(np.isin(columns, list(object_labels))).tolist():
            objects = X.object_columns[columns[index]]
            observed = objects[~pd.isna(objects)]
            if len(observed) == 0:
                raise ValueError(
                    f"Column {object_labels[columns[index]]!r}, used by a kernel, has only missing values."
                )
            fill_objects[index] = observed[0]
        return cls(columns, values.sum(axis=0) / np.maximum(len(X) - n_missing, 1), fill_objects)

    def transform(self, X: MixedTable) -> ViewValues:
        """Return the view. A sample has it if no object is missing or, without object columns, if any number is set."""
        values = select_columns(X.numeric_values, self.columns).astype(np.float64)
        if sparse.issparse(values):
            values.data = np.where(np.isnan(values.data), self.means[values.indices], values.data)
        else:
            values = np.ascontiguousarray(np.where(np.isnan(values), self.means, values))
        if not self.fill_objects:
            return ViewValues(values, get_observed_mask(X.numeric_values, self.columns))
        objects = {index: X.object_columns[self.columns[index]].copy() for index in self.fill_objects}
        is_missing = np.any([pd.isna(column) for column in objects.values()], axis=0)
        for index, column in objects.items():
            column[is_missing] = np.fromiter([self.fill_objects[index]], object)  # Does not unpack a sequence.
        return ViewValues(MixedTable(densify(values), objects), ~is_missing)


def transform_view(transformer: ViewTransformer | PassthroughTransformer, X: MixedTable, dtype: str) -> ViewValues:
    """Return one view of the encoded data. `dtype` applies only to scaled views."""
    if isinstance(transformer, PassthroughTransformer):
        return transformer.transform(X)
    return ViewValues(
        transformer.transform(X.numeric_values, dtype), get_observed_mask(X.numeric_values, transformer.columns)
    )


@storable("view reader", stored_names={"transformers": "views", "dtype": "precision"})
@dataclass(frozen=True)
class ViewTransform:
    """The encoder and the view transformers of a fitted model."""

    encoder: TableEncoder
    transformers: list[ViewTransformer | PassthroughTransformer]
    dtype: str

    def encode(self, table: Any) -> MixedTable:
        """Encode a validated table of new samples."""
        passthroughs = [item for item in self.transformers if isinstance(item, PassthroughTransformer)]
        object_columns = {int(item.columns[index]) for item in passthroughs for index in item.fill_objects}
        return encode_table(table, self.encoder, object_columns)

    def transform(self, X: MixedTable) -> list[ViewValues]:
        """Return each view of the encoded data."""
        return [transform_view(transformer, X, self.dtype) for transformer in self.transformers]
