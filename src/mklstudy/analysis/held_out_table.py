"""The per-sample file of the findings, from which each of their scores can be recomputed."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from mklstudy.analysis.held_out import SelectedPredictions
from mklstudy.analysis.prediction_table import (
    Columns,
    append_columns,
    format_prediction_rows,
    make_id_column,
    make_observed_column,
    make_view_columns,
    scatter_columns,
)
from mklstudy.analysis.records import HeldOutPredictions
from mklstudy.datasets.dataset import Dataset
from mklstudy.spreadsheet import format_csv
from mklstudy.tasks.findings.predictions import Predictions


def format_held_out_csv(
    dataset: Dataset,
    cv_groups: np.ndarray,
    held_out: SelectedPredictions,
    saved_model_repeats: Sequence[Predictions],
    cohort_records: Sequence[HeldOutPredictions],
) -> str:
    """Return a CSV file with one row for each repeat and sample. Its first columns are those of `evaluate`.

    Args:
        cv_groups: The set of samples that stay in one fold, as an integer for each sample.
        saved_model_repeats: The saved model's own predictions in each repeat; empty if no model was saved.
        cohort_records: The predictions of the models of covariates and sites, which every repeat's rows share.
    """
    n_samples, n_repeats = len(dataset.labels), len(held_out.repeats)
    first_columns = make_id_column(dataset.schema["id"], dataset.ids) | make_observed_column(
        dataset.task, dataset.labels
    )
    sample_columns: Columns = {
        "group": _decode_names(dataset.groups, dataset.group_names, n_samples),
        "cv_group": (np.unique(cv_groups, return_inverse=True)[1] + 1).tolist(),
        "site": _decode_names(dataset.sites, dataset.site_names, n_samples),
        **make_view_columns(dataset.values, dataset.views),
    }
    for record in cohort_records:
        arrays = record.to_predictions(dataset).get_main_columns() | {"fold": record.folds}
        sample_columns |= scatter_columns(_add_prefix(record.model, arrays), record.sample_indices, n_samples)

    def iter_rows() -> Iterator[list[Any]]:
        for index, (repeat, split_indices) in enumerate(
            zip(held_out.repeats, held_out.get_split_indices(), strict=True)
        ):
            columns: Columns = {
                "repeat": [index + 1] * n_samples,
                "fold": (split_indices % (len(held_out.splits) // n_repeats) + 1).tolist(),
                "model": [held_out.models[split_index] for split_index in split_indices],
                **sample_columns,
            }
            arrays = (
                _add_prefix("saved_model", saved_model_repeats[index].get_main_columns()) if saved_model_repeats else {}
            )
            columns |= {name: values.tolist() for name, values in (arrays | repeat.get_curve_columns()).items()}
            prediction = repeat.y_pred, repeat.probabilities, repeat.bounds
            rows = format_prediction_rows(prediction, dataset.task, np.ones(n_samples, bool), first_columns)
            rows = append_columns(rows, columns)
            header = next(rows)
            yield from [header] if index == 0 else []
            yield from rows

    return format_csv(iter_rows())


def _add_prefix(prefix: str, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {f"{prefix}_{name}": values for name, values in arrays.items()}


def _decode_names(codes: np.ndarray | None, names: Sequence[str], n_samples: int) -> list[Any]:
    """Return each sample's name, or its code if there are no `names`, or None if there are no `codes`."""
    return [None] * n_samples if codes is None else [names[code] if names else code for code in codes.tolist()]
