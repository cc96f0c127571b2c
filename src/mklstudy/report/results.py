"""A study's stored results, by data set and model."""

from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from mklstudy.evaluation.fold_scores import FoldScores
from mklstudy.evaluation.records import DatasetMetadata, FitRecord
from mklstudy.models.definition import Family
from mklstudy.models.registry import MODELS
from mklstudy.reference.records import DatasetReference
from mklstudy.tasks.base import Task
from mklstudy.tasks.metrics import METRICS
from mklstudy.tasks.scoring import compute_confusion_matrix

# fmt: off
SCORE_COLUMNS = [
    "study", "dataset", "model", "split", "accuracy", "balanced_accuracy", "f1", "precision", "recall", "auroc",
    "support_fraction", "cpu_seconds", "wall_seconds", "log_loss", "brier", "r2", "rmse", "mae", "c_index",
    "integrated_brier", "source",
]
# fmt: on


def get_model_label(model: str, *, low_rank: bool = False) -> str:
    """Return a model's name in the report."""
    spec = MODELS[model]
    return f"{spec.label}, low-rank" if low_rank and not spec.is_low_rank else spec.label


def _sort_models(models: Collection[str]) -> list[str]:
    """Return the built-in models in registry order, followed by the user-defined ones."""
    return [model for model in MODELS if model in models] + [model for model in models if model not in MODELS]


class ModelResult:
    """The result of one model on one data set. With `macro`, binary F1, precision and recall are macro averages.

    Attributes:
        metric: The metric that the model was tuned for, and is compared by.
        splits: The predictions and details of each split. Empty for a reference score.
        is_reference: Whether the scores are `reference_folds`. Their times are from another machine.
    """

    def __init__(
        self, model: str, record: FitRecord, task: Task, macro: bool, reference_folds: list[FoldScores] | None = None
    ) -> None:
        self.model, self.record, self.splits, self.task, self._macro = model, record, record.splits, task, macro
        self._reference_folds, self.is_reference = reference_folds, reference_folds is not None
        self.low_rank = any(fold.rank is not None for fold in reference_folds or self.splits)
        self.label = get_model_label(model, low_rank=self.low_rank)
        self.metric_name = task.get_tuning_metric(record.options.get("metric", ""))
        self.metric = METRICS[self.metric_name]

    @cached_property
    def confusion_matrices(self) -> list[np.ndarray]:
        """The confusion matrix of each split."""
        return [compute_confusion_matrix(split.y_true, split.y_pred, self.task.n_classes) for split in self.splits]

    @cached_property
    def folds(self) -> list[FoldScores]:
        """The scores of each split, whether it was fitted or is a reference score."""
        fitted = (FoldScores.from_split(split, self.task, macro=self._macro) for split in self.splits)
        return self._reference_folds or list(fitted)

    @cached_property
    def scores(self) -> list[dict[str, Any]]:
        """Each split's row of scores.csv, from the column "split" on."""
        return [
            {"split": fold.name}
            | fold.metrics
            | {key: getattr(fold, key) for key in ("support_fraction", "cpu_seconds", "wall_seconds")}
            | {"source": "reference" if self.is_reference else "fitted"}
            for fold in self.folds
        ]

    def __getitem__(self, key: str) -> np.ndarray:
        """Return a metric's column, or a numeric field of `FoldScores` or `SplitRecord`, with one entry per split."""
        if key in self.folds[0].metrics:
            return np.array([fold.metrics[key] for fold in self.folds], dtype=float)
        records = self.folds if key in FoldScores.model_fields or self.is_reference else self.splits
        return np.array([getattr(record, key) for record in records], dtype=float)

    def compute_mean(self, key: str) -> float:
        """Return the mean of `self[key]`, ignoring NaN."""
        values = self[key]
        return float(values[~np.isnan(values)].mean()) if not np.isnan(values).all() else np.nan


class DatasetResults(dict[str, ModelResult]):
    """The results on one data set, by model name.

    `fits` has the path of each fitted model's result, `references` that of each other model's reference scores, and
    `families` the family of each custom model, which `MODELS` then reports.

    Attributes:
        skipped: The reason for each model that a size limit excluded.
        failed: The models whose result file is missing.
    """

    def __init__(
        self,
        macro: bool,
        *,
        name: str,
        slug: str,
        data: str,
        fits: dict[str, str],
        references: dict[str, str] | None = None,
        families: dict[str, Family] | None = None,
    ) -> None:
        self.name, self.slug, self.data_path = name, slug, Path(data)
        self.metadata = DatasetMetadata.read(self.data_path.with_suffix(".json"))
        self.task = self.metadata.task
        MODELS.custom_families = {**MODELS.custom_families, **(families or {})}
        records = {model: FitRecord.read(path) for model, path in fits.items() if Path(path).exists()}
        reference_folds = {}
        for path in filter(Path.exists, map(Path, set((references or {}).values()))):
            for model, result in DatasetReference.read(path).results.items():
                records[model], reference_folds[model] = result.record, result.folds
        records = {model: records[model] for model in _sort_models(records)}
        self.skipped = {model: record.skip_reason for model, record in records.items() if record.skip_reason}
        self.failed = [model for model in (*(references or ()), *fits) if model not in records]
        for model, record in records.items():
            if record.splits or reference_folds.get(model):
                self[model] = ModelResult(model, record, self.task, macro, reference_folds.get(model))

    @property
    def first_result(self) -> ModelResult:
        """An arbitrary result, for what all models share: the splits, the options and the metric."""
        return next(iter(self.values()))


def list_models(datasets: Iterable[DatasetResults]) -> list[str]:
    """Return the models that have a result on any of `datasets`, in report order."""
    return _sort_models({model: None for dataset in datasets for model in dataset})


def get_shared_label(datasets: Iterable[DatasetResults], model: str) -> str:
    """Return the label of `model` across `datasets`, on some of which it may have been low-rank."""
    labels = {dataset[model].label for dataset in datasets if model in dataset}
    return f"{MODELS[model].label}, partly low-rank" if len(labels) > 1 else next(iter(labels), MODELS[model].label)


class StudyResults(list[DatasetResults]):
    """The results on each prepared data set of a study. Each of `datasets` has the keywords of `DatasetResults`."""

    def __init__(self, datasets: list[dict[str, Any]], *, macro: bool) -> None:
        self.unprepared = [entry["name"] for entry in datasets if not Path(entry["data"]).with_suffix(".json").exists()]
        super().__init__(DatasetResults(macro, **entry) for entry in datasets if entry["name"] not in self.unprepared)

    @property
    def models(self) -> list[str]:
        """The models that have a result on any data set."""
        return list_models(self)

    def select_datasets(self, *models: str) -> list[DatasetResults]:
        """Return the data sets that have at least one result, and a result for each of `models`."""
        return [dataset for dataset in self if dataset and all(model in dataset for model in models)]

    def iter_results(self) -> Iterator[tuple[DatasetResults, ModelResult]]:
        """Yield every result with its data set."""
        return ((dataset, result) for dataset in self for result in dataset.values())

    def collect_notices(self) -> list[dict[str, str]]:
        """Return a table row for each model that was skipped, failed or issued a warning."""
        table_rows = []
        for dataset in self:
            notices = {model: f"Left out: {reason}." for model, reason in dataset.skipped.items()}
            notices |= dict.fromkeys(dataset.failed, "No result: see what failed, near the top of the report.")
            for model, result in dataset.items():
                if warnings := [split.warnings[0] for split in result.splits if split.warnings]:
                    notices[model] = f"Warned on {len(warnings)} of {len(result.splits)} splits: {warnings[0]}"
            table_rows += [
                {"Data set": dataset.name, "Model": get_shared_label([dataset], model), "Notice": notice}
                for model, notice in notices.items()
            ]
        return table_rows
