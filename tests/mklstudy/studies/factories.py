"""Synthetic stored results of the comparison, with a prescribed accuracy for each model."""

import csv
import io
import zlib

import numpy as np

from mklstudy.datasets.catalog import CATALOG
from mklstudy.models.registry import MODELS
from mklstudy.results import write_result
from mklstudy.tasks.survival import Survival

SETTINGS = {"alpha": 0.05, "margin": 0.01, "metric": "f1_macro", "inner_folds": 3, "tuning_rows": 2000}
SETTINGS |= {"undersample": False, "focus": None}


def read_table(fragment, name):
    """Return the rows of the exported table `name`, as dicts."""
    return list(csv.DictReader(io.StringIO(fragment.files[f"tables/{name}.csv"].decode())))


def write_dataset_results(
    directory,
    name,
    accuracies,
    *,
    n_samples=200,
    n_classes=2,
    views=None,
    n_repeats=1,
    metric="f1_macro",
    notes=None,
    split_overrides=None,
    is_survival=False,
):
    """Write the results of one dataset, and return its entry for `StudyResults`. `n_classes=0` gives regression.

    `accuracies` maps each model to its accuracy (R² for regression), to a dict that is stored instead of any splits,
    or to None if the fit failed. `split_overrides` maps a model to stored keys that are set in each of its splits.
    With `is_survival`, an accuracy is the correlation of a model's risk with the true log hazard.
    """
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    if views is None:
        views = [f"view {index}" for index in range(CATALOG[name].n_views if name in CATALOG else 1)]
    views = views if len(views) > 1 else []
    y = rng.permutation(n_samples) % n_classes if n_classes else rng.normal(size=n_samples)
    metadata = {"rows": n_samples, "columns": 10, "classes": sorted(str(index + 1) for index in range(n_classes))}
    metadata |= {"class_counts": np.bincount(y) if n_classes else [], "views": dict.fromkeys(views, 5), "files": []}
    if is_survival:
        risk, times = y, rng.exponential(np.exp(-y))
        y = np.column_stack([times < 2, times.clip(max=2)])
        metadata["task_params"] = Survival.from_target(y).params
    write_result(directory / f"{name}.json", metadata | {"notes": notes or {}})
    order = np.argsort(y[:, 0] if is_survival else y)
    folds = {f"{repeat + 1}.{fold + 1}": order[fold::5] for repeat in range(n_repeats) for fold in range(5)}
    for model, accuracy in accuracies.items():
        record = {"options": {"metric": metric}, "settings": {"C": [1, 10]}, "processor": "none", "splits": []}
        if isinstance(accuracy, float):
            record["splits"] = [
                {"split": split, "rows": test, "train_rows": n_samples - len(test), "warnings": [], "tuning_fits": 6}
                | dict.fromkeys(("cpu_seconds", "wall_seconds"), MODELS[model].seconds)
                | {"inner_score": accuracy + rng.normal(0, 0.005), "chosen": {"C": 1.0}}
                | (
                    _make_survival_predictions(y, risk, test, accuracy, rng)
                    if is_survival
                    else _make_predictions(y[test], n_classes, accuracy, rng)
                )
                | _make_model_details(model, views, rng)
                | (split_overrides or {}).get(model, {})
                for split, test in folds.items()
            ]
        if accuracy is not None:
            write_result(directory / f"{name}.{model}.json", record | (accuracy if isinstance(accuracy, dict) else {}))
    fit_paths = {model: str(directory / f"{name}.{model}.json") for model in accuracies}
    return {"name": name, "slug": name, "data": str(directory / f"{name}.npz"), "fits": fit_paths}


def _make_predictions(y_true, n_classes, accuracy, rng):
    n_samples = len(y_true)
    if not n_classes:
        return {"truth": y_true, "predicted": y_true + rng.normal(0, (1 - accuracy) ** 0.5, n_samples), "half_width": 1}
    error_mask = rng.permutation(n_samples) < round((1 - accuracy) * n_samples)
    y_pred = np.where(error_mask, (y_true + rng.integers(1, n_classes, n_samples)) % n_classes, y_true)
    y_prob = np.where(np.eye(n_classes)[y_pred], accuracy, (1 - accuracy) / (n_classes - 1))
    y_score = y_prob[:, 1] if n_classes == 2 else y_prob
    return {"truth": y_true, "predicted": y_pred, "scores": y_score, "calibrated": True}


def _make_survival_predictions(y, true_risk, test, correlation, rng):
    risk = correlation * true_risk[test] + rng.normal(0, (1 - correlation**2) ** 0.5, len(test))
    survival = np.exp(-np.outer(np.exp(risk), Survival.from_target(y).prediction_times))
    return {"truth": y[test], "predicted": risk, "scores": survival, "calibrated": True}


def _make_model_details(model, views, rng):
    if model == "mkl_auto":
        return {"contributions": {view: rng.uniform(0.4, 0.5) / (index + 1) ** 2 for index, view in enumerate(views)}}
    if model == "best_view":
        return {"chosen": {"view": views[0], "model": "linear", "C": 1.0}}
    if MODELS[model].family != "learned":
        return {}
    kernel_views = [view for view in views or [None] for _ in range(2)]
    return {
        "kernels": ["linear", "rbf 1"] * (len(kernel_views) // 2),
        "views": kernel_views,
        "weights": rng.random((1, len(kernel_views))),
    }
