"""The comparison's nested cross-validation, repeated on the same folds under several conditions."""

from dataclasses import replace

import numpy as np

from mklstudy.datasets.dataset import Dataset
from mklstudy.evaluation.records import SplitRecord
from mklstudy.evaluation.splits import compute_cv_groups
from mklstudy.models.training import FitFunction
from mklstudy.studies.comparison.protocol import NestedCV
from mklstudy.studies.settings import SettingsDict
from mklstudy.tasks.base import NotApplicableError

# The boolean parameters of automatic MKL, in the order in which they are enabled.
STEP_PARAMETERS = ("prepare", "per_view", "learn_weights", "relevance")


def run(
    dataset: Dataset,
    fit: FitFunction,
    settings: SettingsDict,
    threads: int,
    *,
    folds: int,
    stress_rows: int,
    noise_views: list[int],
    noise_columns: int,
    missing_shares: list[float],
    seed: int,
) -> list[SplitRecord]:
    """Evaluate a model unchanged, then with its steps enabled one by one if `settings["steps"]` is set.

    A dataset of at most `stress_rows` rows is also evaluated with noise views added and with views missing.
    """
    dataset.task.require("classification")
    settings = dict(settings)
    ablate_steps, perturb_data = settings.pop("steps", False), len(dataset.labels) <= stress_rows
    if len(dataset.views) < 2 or not (ablate_steps or perturb_data):
        raise NotApplicableError(f"requires several views, and steps=true or at most stress_rows={stress_rows} rows")
    nested_cv, cv_groups = NestedCV(folds=folds, seed=seed), compute_cv_groups(dataset)

    def evaluate_condition(condition: str, level: float, variant: Dataset, **overrides: object) -> list[SplitRecord]:
        return [
            record.replace(name=f"{condition}={level:g}/{record.name}", condition=condition, level=level)
            for record in nested_cv.evaluate_model(variant, cv_groups, fit, settings | overrides, threads)
        ]

    records = evaluate_condition("whole", 0, dataset)
    for n_enabled in range(len(STEP_PARAMETERS)) if ablate_steps else ():
        disabled = {name: [False] for name in STEP_PARAMETERS[n_enabled:]}
        records += evaluate_condition("steps", n_enabled, dataset, parameters=disabled)
    for n_views in noise_views if perturb_data else ():
        records += evaluate_condition("noise", n_views, add_noise_views(dataset, n_views, noise_columns, seed))
    for fraction in missing_shares if perturb_data else ():
        records += evaluate_condition("missing", fraction, mask_random_views(dataset, fraction, seed))
    return records


def add_noise_views(dataset: Dataset, n_views: int, n_columns: int, seed: int) -> Dataset:
    """Append `n_views` views of `n_columns` standard normal columns. A larger `n_views` extends a smaller one's."""
    noise = np.hstack(list(np.random.default_rng(seed).normal(size=(n_views, len(dataset.labels), n_columns))))
    column_indices = len(dataset.columns) + np.arange(noise.shape[1]).reshape(n_views, n_columns)
    return replace(
        dataset,
        values=np.hstack([dataset.values, noise]),
        columns=dataset.columns + [f"added noise {index}" for index in range(noise.shape[1])],
        views=dataset.views | {f"added noise {index + 1}": column_indices[index].tolist() for index in range(n_views)},
    )


def mask_random_views(dataset: Dataset, fraction: float, seed: int) -> Dataset:
    """Set a random `fraction` of the (row, view) blocks to NaN, but keep at least one view in every row.

    For a fixed `seed`, a larger `fraction` masks a superset of the blocks.
    """
    priorities = np.random.default_rng(seed).random((len(dataset.labels), len(dataset.views)))
    priorities[np.arange(len(priorities)), priorities.argmax(axis=1)] = np.inf
    threshold = np.sort(priorities, axis=None)[round(fraction * priorities.size) - 1]
    missing_mask = (priorities <= threshold) & np.isfinite(priorities)
    values = dataset.values.astype(np.float64)
    for row_mask, column_indices in zip(missing_mask.T, dataset.views.values(), strict=True):
        values[np.ix_(row_mask, column_indices)] = np.nan
    return replace(dataset, values=values)
