"""Readers of the extracted features of HANCOCK, a head and neck cancer cohort (Dörrich et al. 2025)."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from mklstudy.datasets.dataset import Dataset
from mklstudy.datasets.readers.frames import make_classification_dataset, make_frame, make_survival_dataset, read_frame
from mklstudy.datasets.readers.parsing import check_paths, wrap_read_errors
from mklstudy.datasets.readers.reduction import add_reduction_options

_ID_COLUMN = "patient_id"
_TABLE_VIEWS = ("clinical", "pathology", "blood", "icd", "cell_density")
_IMAGE_VIEWS = ("image_HE", "image_CD8")
# Their integers are arbitrary codes. Even those of the stages are not in order of severity.
# fmt: off
_CATEGORICAL_COLUMNS = (
    "smoking_status", "primary_tumor_site", "grading", "hpv_association_p16", "resection_status",
    "resection_status_carcinoma_in_situ", "histologic_type", "pT_stage", "pN_stage",
)
# fmt: on
_RECURRENCE_HORIZON_DAYS = 3 * 365


@add_reduction_options
def read_hancock_recurrence(paths: Sequence[Path]) -> Dataset:
    """Read recurrence within three years, against none in a longer follow-up. Other patients are dropped."""
    views = _read_views(paths)
    targets = read_frame(paths[0], ["recurrence", "days_to_recurrence", "days_to_last_information"], index=_ID_COLUMN)
    is_case = (targets["recurrence"] == "yes") & (targets["days_to_recurrence"] <= _RECURRENCE_HORIZON_DAYS)
    is_control = (targets["recurrence"] == "no") & (targets["days_to_last_information"] > _RECURRENCE_HORIZON_DAYS)
    return make_classification_dataset(
        views, is_case[is_case | is_control], {"no recurrence": [False], "recurrence": [True]}
    )


@add_reduction_options
def read_hancock_survival(paths: Sequence[Path]) -> Dataset:
    """Read overall survival in days."""
    views = _read_views(paths)
    targets = read_frame(paths[0], ["survival_status", "days_to_last_information"], index=_ID_COLUMN)
    event = targets["survival_status"].map({"living": 0, "deceased": 1})
    return make_survival_dataset(views, event, targets["days_to_last_information"])


def _read_views(paths: Sequence[Path]) -> dict[str, pd.DataFrame]:
    """Read every file but the first, the targets, which supplies no feature."""
    check_paths(paths, "targets", *_TABLE_VIEWS, *_IMAGE_VIEWS)
    path_by_view = dict(zip((*_TABLE_VIEWS, *_IMAGE_VIEWS), paths[1:], strict=True))
    views = {name: _read_table(path_by_view[name]) for name in _TABLE_VIEWS}
    return views | {name: _read_embeddings(path_by_view[name]) for name in _IMAGE_VIEWS}


def _read_table(path: Path) -> pd.DataFrame:
    table = read_frame(path, index=_ID_COLUMN, dtype=dict.fromkeys((_ID_COLUMN, *_CATEGORICAL_COLUMNS), str))
    return table.astype(dict.fromkeys(table.columns.intersection(_CATEGORICAL_COLUMNS), "category"))


def _read_embeddings(path: Path) -> pd.DataFrame:
    """Read an `.npz` file with one vector for each patient, named by the patient's identifier."""
    with wrap_read_errors(path), path.open("rb") as stream:
        vectors = np.lib.npyio.NpzFile(stream, allow_pickle=False)
        return make_frame(np.vstack(list(vectors.values()))).set_axis(vectors.files)
