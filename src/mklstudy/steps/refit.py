"""Tune and fit the best model for a user's table on all its samples, and save it."""

import math
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from statistics import mode

import numpy as np

from mklstudy.analysis.held_out import serialize_held_out_scores
from mklstudy.datasets.storage import load_dataset
from mklstudy.errors import InputError
from mklstudy.evaluation.records import FitRecord
from mklstudy.evaluation.splits import compute_cv_groups
from mklstudy.saved.coefficients import compute_coefficients
from mklstudy.saved.fingerprints import Fingerprints
from mklstudy.saved.model import SavedModel
from mklstudy.studies.comparison.protocol import NestedCV


def run(*, data: Path, fits: dict[str, list[str]], output: Path) -> None:
    """`fits` maps each model to its function and its result file. The highest mean inner score selects the model."""
    records = {name: record for name, (_, path) in fits.items() if (record := FitRecord.read(path)).splits}
    if not records:
        raise InputError(
            "Every selected model is inapplicable, too slow or not installed. Select others, or raise their max_rows."
        )
    name = max(records, key=lambda model: np.array([split.inner_score for split in records[model].splits]).mean())
    dataset, protocol = load_dataset(data), NestedCV(**records[name].options)
    # multikernel fits exactly where that is cheaper than low rank, so only the scored splits show which was used.
    ranks = [split.rank for split in records[name].splits if split.rank is not None]
    protocol = replace(protocol, rank=[mode(ranks)]) if ranks else replace(protocol, exact_rows=math.inf)
    cv_groups = compute_cv_groups(dataset)
    tuned = protocol.fit_model(dataset, cv_groups, None, resolve_name(fits[name][0]), records[name].settings)
    settings, fingerprints = tuned.search_result.best_params, Fingerprints.from_dataset(dataset, cv_groups)
    scores = serialize_held_out_scores(records, dataset.task, cv_groups)
    model = SavedModel(
        name, settings, dataset.schema, tuned.predictor, fingerprints=fingerprints, held_out_scores=scores
    )
    replace(model, coefficients=compute_coefficients(tuned.predictor, dataset)).save(output)
