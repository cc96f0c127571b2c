"""The description of its training table that a saved model stores as JSON.

| Key | Value |
|---|---|
| `target`, `id`, `groups` | The names of these columns, or None |
| `id_pattern`, `group_pattern` | These options, or None; absent before format 3. With the latter, `groups` is `id` |
| `event`, `event_levels`, `task_params` | Survival only: the column, the indicator of each value, `Task.params` |
| `classes`, `columns`, `categories` | As in `Dataset`; a regression target has no classes |
| `missing` | The user's missing-value tokens |
| `views` | For each view, its column indices as runs `[start, stop]` |
| `file` | The `FileSchema` of the main table |
| `view_files` | The `FileSchema` of each view file |
| `percent` | The indices of the columns that were written as percentages |
| `site`, `covariates` | The name of the site column or None, and the names of the covariates; optional |
| `remainder_view` | The name given to the view of the columns that the user assigned to none, or None; optional |
| `counts` | A `DepthNormalizer` for each set of columns that is normalised for sequencing depth; optional |
| `profile` | The encoded minimum, maximum and mean log magnitude of each column; None if they are unknown |
"""

import base64
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

import numpy as np

Schema = dict[str, Any]


class FileSchema(TypedDict, total=False):
    """How one training file was read.

    Attributes:
        decimal: The decimal separator; "mixed" if the columns disagreed; None if it is unknown.
        decimal_given: Whether the user specified it.
        separator: The delimiter of a text file.
        code_pages: The encoding, unless it was Unicode.
        prefix: View files only: the prefix that was added to the column names.
        kind: View files only: "distance" or "similarity" for a square matrix, otherwise None.
        columns: View files only, optional: the runs of its column indices. They are the view's, and its covariates.
    """

    decimal: str | None
    decimal_given: bool
    separator: str | None
    code_pages: list[str]
    prefix: str
    kind: str | None
    columns: list[list[int]]


def make_legacy_schema(
    columns: Sequence[str], categories: Mapping[str, Sequence[str]], classes: Sequence[str] = ()
) -> Schema:
    """Return the schema of a saved model of format 1, which stores only the columns, levels and classes."""
    return dict.fromkeys(("target", "id", "groups", "profile")) | {
        "classes": list(classes),
        "columns": list(columns),
        "categories": {name: list(levels) for name, levels in categories.items()},
        "missing": [],
        "views": {},
        "file": FileSchema(decimal=None, decimal_given=False, separator=None, code_pages=[]),
        "view_files": {},
        "percent": [],
    }


def encode_floats(values: np.ndarray) -> str:
    """Encode an array as base64 float32, which takes 16 characters for three values."""
    max_value = np.finfo(np.float32).max
    return base64.b64encode(values.clip(-max_value, max_value).astype("<f4").tobytes()).decode()


def decode_floats(text: str) -> np.ndarray:
    """Return the flattened array that `encode_floats` encoded."""
    return np.frombuffer(base64.b64decode(text), "<f4").astype(float)


def decode_profile(text: str) -> np.ndarray:
    """Return the (3, n_columns) profile that `encode_floats` encoded."""
    return decode_floats(text).reshape(3, -1)


def indices_to_runs(indices: Sequence[int]) -> list[list[int]]:
    """Compress ascending `indices` into runs `[start, stop]`."""
    runs = np.split(np.array(indices), np.flatnonzero(np.diff(indices) != 1) + 1)
    return [[int(run[0]), int(run[-1]) + 1] for run in runs]


def runs_to_indices(runs: Sequence[Sequence[int]]) -> np.ndarray:
    """Expand runs `[start, stop]` into indices."""
    return np.concatenate([np.arange(start, stop) for start, stop in runs])
