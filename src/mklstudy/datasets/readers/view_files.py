"""Readers of text layouts with a separate file for each view."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from mklstudy.datasets.dataset import Dataset
from mklstudy.datasets.readers.frames import make_classification_dataset, make_frame, read_frame
from mklstudy.datasets.readers.parsing import check_paths, check_row_counts, open_text, parse_matrix
from mklstudy.datasets.readers.reduction import add_reduction_options

_STABL_DIRECTORY, _STABL_ID_COLUMN, _STABL_LABEL_COLUMN = "Biobank SSI", "sampleID", "model1b"
_STABL_VIEWS = {"cytof": "CyTOF.csv", "proteins": "Proteomics.csv"}
_TWITCH_ACCOUNT_COLUMNS = ["days", "views", "partner"]


@add_reduction_options
def read_surgical_infection(paths: Sequence[Path]) -> Dataset:
    """Read the surgical site infection cohort from Stabl's archive of sample data."""
    (path,) = check_paths(paths, "zip archive")

    def read_member(name: str, *required: str) -> pd.DataFrame:
        return read_frame(path, required, index=_STABL_ID_COLUMN, member=f"{_STABL_DIRECTORY}/{name}")

    views = {name: read_member(file_name) for name, file_name in _STABL_VIEWS.items()}
    labels = read_member("outcome.csv", _STABL_LABEL_COLUMN)[_STABL_LABEL_COLUMN]
    return make_classification_dataset(views, labels, {"no infection": [0], "infection": [1]})


@add_reduction_options
def read_scgem(paths: Sequence[Path]) -> Dataset:
    """Read two matrices and a vector of integer labels, without headers, whose rows are matched by order."""
    matrices = []
    for path in check_paths(paths, "expression", "methylation", "labels"):
        with open_text(path) as text:
            matrices.append(parse_matrix(text, float))
        check_row_counts(paths[0], matrices[0], path, matrices[-1])
    expression, methylation, labels = matrices
    views = {"expression": make_frame(expression), "methylation": make_frame(methylation)}
    return make_classification_dataset(views, pd.Series(labels[:, 0]).map("{:g}".format))


@add_reduction_options
def read_twitch(paths: Sequence[Path]) -> Dataset:
    """Read one of MUSAE's Twitch networks. The view `links` is the symmetric adjacency matrix."""
    users_path, attributes_path, edges_path = check_paths(paths, "users", "attributes", "edges")
    users = read_frame(users_path, ["mature", *_TWITCH_ACCOUNT_COLUMNS], index="new_id")
    with open_text(attributes_path) as text:
        attributes = pd.Series(json.load(text)).explode().dropna()
    edges = read_frame(edges_path, ["from", "to"], dtype=str)
    sources, targets = np.concatenate([edges[["from", "to"]], edges[["to", "from"]]]).T
    views = {
        "attributes": _make_indicator_frame(users.index, attributes.index, attributes.to_numpy()),
        "links": _make_indicator_frame(users.index, sources, targets),
        "account": users[_TWITCH_ACCOUNT_COLUMNS],
    }
    return make_classification_dataset(views, users["mature"], {"not mature": [False], "mature": [True]})


def _make_indicator_frame(ids: pd.Index, row_ids: Sequence[str], column_numbers: np.ndarray) -> pd.DataFrame:
    """Return a frame with the rows `ids` that is 1 at each pair of `row_ids` and `column_numbers`, and else 0."""
    (rows, row_names), (columns, column_names) = pd.factorize(row_ids), pd.factorize(column_numbers.astype(int), True)
    matrix = np.zeros((len(row_names), len(column_names)), np.uint8)
    matrix[rows, columns] = 1
    return pd.DataFrame(matrix, row_names, column_names).reindex(ids, fill_value=0)
