"""Readers of layouts that keep all views in one table, where a column's name or position identifies its view."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from mklstudy.datasets.dataset import Dataset
from mklstudy.datasets.readers.frames import make_classification_dataset, make_survival_dataset, read_frame
from mklstudy.datasets.readers.parsing import check_paths, wrap_read_errors
from mklstudy.datasets.readers.reduction import add_reduction_options
from mklstudy.datasets.readers.views import concatenate_views, find_smallest_dtype
from mklstudy.errors import InputError

_PORPOISE_CLINICAL_COLUMNS = ["age", "is_female"]
_PORPOISE_SUFFIXES = ("rnaseq", "cnv", "mut")
_HTAD_PREFIXES = {"audio": "v1_", "accelerometer": "v2_"}


@add_reduction_options
def read_radmlbench(paths: Sequence[Path], image_type: str | None = None) -> Dataset:
    """Read a radMLBench table with the columns `ID`, `Target` (0 or 1) and `VIEW_IMAGETYPE_FEATURE`.

    If `image_type` is given, only its features are read; PyRadiomics names the unfiltered image "original".
    """
    (path,) = check_paths(paths, "table")

    def is_selected(column: str) -> bool:
        return image_type is None or column in ("ID", "Target") or column.split("_")[1:2] == [image_type]

    table = read_frame(path, ["Target"], index="ID", usecols=is_selected)
    views = split_by_prefix(table.drop(columns="Target"), "_")
    return make_classification_dataset(views, table["Target"], {"0": [0], "1": [1]})


def split_by_prefix(table: pd.DataFrame, separator: str) -> dict[str, pd.DataFrame]:
    """Return a view for each prefix of the columns `PREFIX<separator>NAME`, with its columns renamed to `NAME`."""
    prefixes = pd.Index([column.partition(separator)[0] for column in table.columns])
    table = table.rename(columns=lambda column: column.split(separator, 1)[-1])
    return {prefix: table.loc[:, prefixes == prefix] for prefix in prefixes.unique()}


@add_reduction_options
def read_porpoise(paths: Sequence[Path]) -> Dataset:
    """Read one of PORPOISE's TCGA cohorts. It has a row for each slide, of which each patient's first is kept."""
    (path,) = check_paths(paths, "table")
    table = read_frame(path, ["censorship", "survival_months", *_PORPOISE_CLINICAL_COLUMNS], index="case_id")
    table = table[~table.index.duplicated()]
    views = {"clinical": table[_PORPOISE_CLINICAL_COLUMNS]}
    for suffix in _PORPOISE_SUFFIXES:
        if (is_in_view := table.columns.str.endswith(f"_{suffix}")).any():
            views[suffix] = table.loc[:, is_in_view].rename(columns=lambda column: column.rpartition("_")[0])
    return make_survival_dataset(views, 1 - table["censorship"], table["survival_months"])


@add_reduction_options
def read_htad(paths: Sequence[Path], group_sizes: Sequence[int] | None = None) -> Dataset:
    """Read HTAD's table, which does not name the people. `group_sizes` counts the consecutive rows of each."""
    (path,) = check_paths(paths, "table")
    table = read_frame(path, ["class"])
    if group_sizes and sum(group_sizes) != len(table):
        raise InputError(f"{path} has {len(table)} rows, but group_sizes sums to {sum(group_sizes)}.")
    views = {name: table.loc[:, table.columns.str.startswith(prefix)] for name, prefix in _HTAD_PREFIXES.items()}
    groups = pd.Series(np.repeat(np.arange(len(group_sizes)), group_sizes)) if group_sizes else None
    return make_classification_dataset(views, table["class"], groups=groups)


def read_adbench(
    paths: Sequence[Path],
    view_ranges: Mapping[str, Sequence[int]] | None = None,
    class_names: Sequence[str] = ("normal", "anomaly"),
) -> Dataset:
    """Read an ADBench `.npz` file of `X` and binary `y`. `view_ranges` has each view's [start, stop) in `X`."""
    (path,) = check_paths(paths, "arrays")
    with wrap_read_errors(path), path.open("rb") as stream:
        arrays = np.lib.npyio.NpzFile(stream, allow_pickle=False)
        X, y = arrays.get("X"), arrays.get("y")
        if X is None or y is None or X.ndim != 2 or y.shape != X.shape[:1] or not np.isin(y, (0, 1)).all():
            raise ValueError("it needs a matrix X, and a vector y with 0 or 1 for each row")
        views = {name: X[:, start:stop] for name, (start, stop) in (view_ranges or {"x": (0, X.shape[1])}).items()}
        if view_ranges and (n_columns := max(stop for _, stop in view_ranges.values())) > X.shape[1]:
            raise ValueError(f"X has {X.shape[1]} columns, but view_ranges requires {n_columns}")
    dataset = concatenate_views(views, y.astype(int), list(class_names), find_smallest_dtype([X]))
    return dataset if view_ranges else replace(dataset, views={})
