"""Check that a prepared data set and its splits are those of the reference scores, and extract its scores."""

from pathlib import Path
from typing import Any

from mklstudy.datasets.storage import load_dataset
from mklstudy.errors import InputError
from mklstudy.evaluation.splits import compute_cv_groups
from mklstudy.reference.fingerprints import compute_fingerprints
from mklstudy.reference.records import DatasetReference, ReferenceScores
from mklstudy.studies.comparison.protocol import NestedCV


def run(*, data: Path, name: str, models: list[str], options: dict[str, Any], reference: Path, output: Path) -> None:
    """Write the scores of `models` on the data set `name` from the file `reference`. `options` are `NestedCV`'s."""
    scores, dataset = ReferenceScores.read(reference), load_dataset(data)
    splits = NestedCV(**options).make_outer_splits(dataset, compute_cv_groups(dataset))
    fingerprints = compute_fingerprints(dataset, {split_name: test for split_name, (_, test) in splits.items()})
    if differing := [part for part, expected in scores.fingerprints[name].items() if fingerprints[part] != expected]:
        raise InputError(
            f"The {' and '.join(differing)} of {name} differ from those of the reference scores. "
            "Set comparison.reference_scores to false to fit the baselines."
        )
    DatasetReference(results={model: scores.unpack_result(name, model) for model in models}).write(output)
