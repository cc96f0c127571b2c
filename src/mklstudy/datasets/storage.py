"""A prepared dataset on disk: its arrays in an `.npz` file, and its metadata in a JSON file of the same stem."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from mklstudy.datasets.dataset import Dataset
from mklstudy.files import atomic_write
from mklstudy.results import write_result

# The fields of `Dataset` that are stored as JSON in the array "names".
_JSON_FIELDS = (
    "columns",
    "classes",
    "categories",
    "views",
    "image_shape",
    "schema",
    "pairwise",
    "group_names",
    "task_params",
    "covariates",
    "site_names",
)
_OPTIONAL_ARRAYS = ("groups", "sites")


def save_dataset(dataset: Dataset, path: Path, origin: dict[str, Any]) -> None:
    """Write the arrays to `path`, then the metadata, which extends the entries of `origin`."""
    fields = {name: getattr(dataset, name) for name in _JSON_FIELDS}
    fields["ids"] = None if dataset.ids is None else dataset.ids.tolist()
    arrays: dict[str, Any] = {"values": dataset.values, "labels": dataset.labels}
    arrays["names"] = np.frombuffer(json.dumps(fields).encode(), "u1")
    arrays |= {name: array for name in _OPTIONAL_ARRAYS if (array := getattr(dataset, name)) is not None}
    with atomic_write(path) as temporary_path:
        np.savez(temporary_path, **arrays)
    metadata = {
        "rows": len(dataset.labels),
        "columns": len(dataset.columns),
        "classes": dataset.classes,
        "task_params": dataset.task_params,
        "class_counts": dataset.task.count_classes(dataset.labels),
        "views": {name: len(columns) for name, columns in dataset.views.items()},
    }
    write_result(path.with_suffix(".json"), origin | metadata)


def load_dataset(path: Path | str) -> Dataset:
    """Return the dataset that `save_dataset` wrote, without its `notes`."""
    with np.load(path) as arrays:
        fields = json.loads(arrays["names"].tobytes())
        fields["image_shape"] = fields["image_shape"] and tuple(fields["image_shape"])
        fields["ids"] = None if fields.get("ids") is None else np.array(fields["ids"], object)
        fields |= {name: arrays.get(name) for name in _OPTIONAL_ARRAYS}
        return Dataset(values=arrays["values"], labels=arrays["labels"], **fields)
