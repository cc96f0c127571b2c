"""Reader of the curated microbiome and metabolome collection of Muller, Algavi and Borenstein (2022)."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from mklstudy.datasets.dataset import Dataset
from mklstudy.datasets.readers.frames import make_classification_dataset, open_table, read_frame
from mklstudy.datasets.readers.parsing import check_paths
from mklstudy.datasets.readers.reduction import add_reduction_options

_ID_COLUMN = "Sample"


@add_reduction_options
def read_microbiome(
    paths: Sequence[Path],
    label: str = "Study.Group",
    group: str = "Subject",
    classes: Mapping[str, Sequence[str]] | None = None,
) -> Dataset:
    """Read one study. The metadata supplies only the columns `label` and `group`, and no feature.

    `classes` has the labels of each class, in class order. A genus is named by the last rank of its lineage.
    """
    metadata_path, genera_path, metabolites_path = check_paths(paths, "metadata", "genera", "metabolites")
    metadata = read_frame(metadata_path, [label, group], index=_ID_COLUMN, sep="\t", dtype=str)
    genera = _read_abundances(genera_path)
    genera.columns = [lineage.rpartition(";")[2] for lineage in genera.columns]
    views = {"genera": genera, "metabolites": _read_abundances(metabolites_path)}
    return make_classification_dataset(views, metadata[label], classes, metadata[group])


def _read_abundances(path: Path) -> pd.DataFrame:
    """Read a TSV file of identifiers and numbers as float32, by row: CSV libraries are slow with 80,000 columns."""
    ids, rows = [], []
    with open_table(path) as text:
        id_column, *columns = next(csv.reader([text.readline()], delimiter="\t")) or [""]
        if id_column != _ID_COLUMN:
            raise ValueError(f"its first column is not {_ID_COLUMN!r}")
        for line in filter(str.strip, text):
            sample_id, _, numbers = line.rstrip("\n").partition("\t")
            cells = pc.split_pattern([numbers], "\t").flatten()
            if len(cells) != len(columns):
                raise ValueError(f"sample {sample_id!r} has {len(cells)} values instead of {len(columns)}")
            ids.append(sample_id)
            rows.append(pc.if_else(pc.equal(cells, "NA"), "nan", cells).cast("float64").to_numpy().astype(np.float32))
    return pd.DataFrame(np.array(rows).reshape(len(ids), len(columns)), ids, columns, copy=False)
