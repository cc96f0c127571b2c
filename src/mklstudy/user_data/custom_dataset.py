"""`read_table` with the signature of the built-in readers, for an entry of `custom_datasets`."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from mklstudy.datasets.dataset import Dataset
from mklstudy.errors import InputError
from mklstudy.io.sas_catalog import CATALOG_SUFFIX
from mklstudy.user_data.reader import read_table


def read_custom_dataset(
    paths: Sequence[Path], view_files: Collection[str] = (), metric: str | None = None, **options: Any
) -> Dataset:
    """Read the table `paths[0]` and one further path for each view name in `view_files`.

    `options` are passed to `read_table`. `metric`, if given, must apply to the task of the target.
    """
    paths = [path for path in paths if path.suffix != CATALOG_SUFFIX]  # The reader finds a catalog by itself.
    if len(paths) != len(view_files) + 1:
        raise InputError("`path` takes one table; list additional files in `view_files`.")
    dataset = read_table(paths[0], view_files=dict(zip(view_files, paths[1:], strict=True)), **options)
    if metric is not None and not dataset.task.supports_metric(metric):
        raise InputError(
            f"--metric {metric} does not suit the target {dataset.schema['target']!r}, which was read as a "
            f"{dataset.task.name} target. Omit --metric, or change the task with --task."
        )
    return dataset
