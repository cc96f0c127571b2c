"""Readers of the cohorts that are published as R's `.RData` files."""

import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import rdata

from mklstudy.datasets.dataset import Dataset
from mklstudy.datasets.readers.frames import (
    check_columns,
    make_classification_dataset,
    make_survival_dataset,
    read_frame,
)
from mklstudy.datasets.readers.parsing import check_paths, check_row_counts, wrap_read_errors
from mklstudy.datasets.readers.reduction import add_reduction_options
from mklstudy.datasets.readers.single_table import split_by_prefix
from mklstudy.errors import InputError

_FRANZOSA_ID_COLUMN, _FRANZOSA_LABEL_COLUMN = "X", "diseaseCat"
_QMDIAB_VIEWS = {"P": "plasma", "U": "urine", "S": "saliva"}
_QMDIAB_CLINICAL_COLUMNS = ["AGE", "GENDER", "BMI"]
_CLL_VIEWS = {"Drugs": "drugs", "mRNA": "mrna", "Methylation": "methylation", "Mutations": "mutations"}
# Only measurements at diagnosis. The other columns include treatment, remission, relapse and transplantation.
# fmt: off
_AML_VIEWS = {
    "clinical": ["AOD", "gender", "Performance_ECOG", "Splenomegaly", "TypeAML"],
    "blood": ["HB", "platelet", "wbc", "LDH", "BM_Blasts", "PB_Blasts"],
    "cytogenetics": [
        "inv3_t3_3", "t_9_22", "minus5_5q", "minus7", "minus7q", "abn7other", "plus8_8q", "minus9q",
        "mono12_12p_abn12p", "plus13", "mono17_17p_abn17p", "minus18_18q", "minus20_20q", "plus21", "plus22", "minusY",
        "t_15_17", "t_8_21", "inv16_t16_16", "t_6_9", "abn3q_other", "plus11_11q", "mono4_4q_abn4q", "complex",
        "t_9_11", "t_v_11",
    ],
}
# fmt: on


@add_reduction_options
def read_franzosa(paths: Sequence[Path]) -> Dataset:
    """Read the discovery and validation cohorts of Franzosa et al. (2019), with the columns that both have."""
    roles = ("metadata", "species", "metabolites")
    check_paths(paths, *roles, *(f"validation {role}" for role in roles))
    tables = [_load_frame(path, [_FRANZOSA_ID_COLUMN]).set_index(_FRANZOSA_ID_COLUMN) for path in paths]
    metadata, species, metabolites = (pd.concat(tables[index::3], join="inner") for index in range(3))
    labels = check_columns(paths[0], metadata, [_FRANZOSA_LABEL_COLUMN])[_FRANZOSA_LABEL_COLUMN]
    return make_classification_dataset({"species": species, "metabolites": metabolites}, labels)


@add_reduction_options
def read_qmdiab(paths: Sequence[Path]) -> Dataset:
    """Read QMDiab's metabolites and phenotypes. The phenotypes have no identifiers, so rows are matched by order."""
    metabolites_path, phenotypes_path = check_paths(paths, "metabolites", "phenotypes")
    metabolites = _load_frame(metabolites_path)
    phenotypes = _load_frame(phenotypes_path, ["T2D", *_QMDIAB_CLINICAL_COLUMNS])
    check_row_counts(metabolites_path, metabolites, phenotypes_path, phenotypes)
    phenotypes.index = metabolites.index
    views = {_QMDIAB_VIEWS.get(prefix, prefix): view for prefix, view in split_by_prefix(metabolites, "::").items()}
    views["clinical"] = phenotypes[_QMDIAB_CLINICAL_COLUMNS]
    return make_classification_dataset(views, phenotypes["T2D"], {"control": [0], "diabetes": [1]})


@add_reduction_options
def read_cll(paths: Sequence[Path]) -> Dataset:
    """Read MOFA's list of (n_features, n_samples) matrices. The label, IGHV status, is removed from the mutations."""
    (path,) = check_paths(paths, "matrices")
    matrices = _load_object(path)
    if not isinstance(matrices, dict) or not matrices.keys() >= _CLL_VIEWS.keys():
        raise InputError(f"Cannot read {path}: it is not a list of the matrices {', '.join(_CLL_VIEWS)}.")
    views = {name: _convert_to_frame(path, matrices[key]).T for key, name in _CLL_VIEWS.items()}
    labels = check_columns(path, views["mutations"], ["IGHV"]).pop("IGHV")
    return make_classification_dataset(views, labels, {"unmutated": [0], "mutated": [1]})


@add_reduction_options
def read_aml(paths: Sequence[Path]) -> Dataset:
    """Read the AMLSG cohort's overall survival in days. A gene is 1 if the patient has a listed variant, else 0."""
    clinical_path, variants_path = check_paths(paths, "clinical data", "variants")
    required = ["PDID", "Status", "OS", *(column for columns in _AML_VIEWS.values() for column in columns)]
    patients = _load_frame(clinical_path, required).astype({"PDID": str, "TypeAML": "category"}).set_index("PDID")
    variants = read_frame(variants_path, ["SAMPLE_NAME", "GENE"], sep="\t", dtype=str)
    views = {name: patients[columns] for name, columns in _AML_VIEWS.items()}
    variant_counts = pd.crosstab(variants["SAMPLE_NAME"], variants["GENE"])
    views["mutations"] = variant_counts.reindex(patients.index, fill_value=0) > 0
    return make_survival_dataset(views, patients["Status"], patients["OS"])


def _load_object(path: Path) -> Any:
    """Return the only object of an `.RData` file."""
    with wrap_read_errors(path), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="rdata")  # Classes without a converter, such as Date, stay numbers.
        objects = rdata.read_rda(path, default_encoding="utf-8")
        if not isinstance(objects, dict) or len(objects) != 1:
            raise ValueError("it does not contain exactly one named object")
    return next(iter(objects.values()))


def _load_frame(path: Path, required: Iterable[str] = ()) -> pd.DataFrame:
    return check_columns(path, _convert_to_frame(path, _load_object(path)), required)


def _convert_to_frame(path: Path, value: Any) -> pd.DataFrame:
    """Convert a data frame, or a matrix with dimnames, which `rdata` returns as an `xarray.DataArray`."""
    frame = value.to_pandas() if hasattr(value, "to_pandas") else value
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"Cannot read {path}: it contains neither a data frame nor a matrix with dimnames.")
    return frame.rename(index=str, columns=str)
