"""Typed forms of the JSON files that describe fits and prepared data sets."""

from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict

from mklstudy.results import read_result, write_result
from mklstudy.tasks import get_task
from mklstudy.tasks.base import Task

Array = Annotated[np.ndarray, BeforeValidator(np.asarray)]


def store_as(**json_keys: str) -> ConfigDict:
    """Return the pydantic config that maps field names to the JSON keys of the file format."""
    return ConfigDict(alias_generator=lambda name: json_keys.get(name, name))


class Record(BaseModel):
    """A JSON object. Fields that were never set are not stored."""

    model_config = ConfigDict(frozen=True, populate_by_name=True, arbitrary_types_allowed=True)

    @classmethod
    def read(cls, path: Path | str) -> Self:
        return cls.model_validate(read_result(path))

    def write(self, path: Path) -> None:
        write_result(path, self.model_dump(by_alias=True, exclude_unset=True))

    def replace(self, **fields: Any) -> Self:
        """Return a copy with the given fields changed."""
        return self.model_copy(update=fields)


class SplitRecord(Record):
    """The result of one model on one train/test split.

    Attributes:
        name: Unique among a fit's splits; "repeat.fold" in repeated cross-validation.
        n_features: The number of encoded features; None for a stacked model.
        inner_score: The validation score of `best_params`, signed so that greater is better.
        test_indices: The rows of the test samples in the prepared data set.
        y_score: For classification, (n_test, n_classes), or (n_test,) for class 1 of a binary target. For regression,
            the prediction intervals, (n_test, 2). For survival, the probabilities at `Survival.prediction_times`.
        calibrated: Whether `y_score` contains calibrated probabilities.
        half_width: For regression in format 2, the half-width of all prediction intervals.
        kernels, views: For an SVM, each kernel's label and view.
        weights, trace_shares: For an SVM, (1, n_kernels), averaged over the one-vs-one subproblems.
        history: The objective at each iteration of an SVM's search for kernel weights.
        rank: The rank of a low-rank SVM.
        contributions: For automatic MKL, the fraction of the target's variance that each view explains.
        axis, step: In the scaling study, the dimension that is varied and its size.
        condition, level: In the ablation study, the modification and its strength.
    """

    model_config = store_as(
        name="split",
        n_train="train_rows",
        n_features="features",
        best_params="chosen",
        n_tuning_fits="tuning_fits",
        test_indices="rows",
        y_true="truth",
        y_pred="predicted",
        y_score="scores",
    )

    name: str
    n_train: int
    n_features: int | None = None
    best_params: dict[str, Any]
    inner_score: float | None
    n_tuning_fits: int
    cpu_seconds: float
    wall_seconds: float
    warnings: list[str]
    test_indices: Array
    y_true: Array
    y_pred: Array
    y_score: Array | None = None
    calibrated: bool = False
    half_width: float | None = None
    kernels: list[str] = []
    views: list[str | None] = []
    weights: Array | None = None
    trace_shares: Array | None = None
    history: list[Any] = []
    support_fraction: float | None = None
    rank: int | None = None
    contributions: dict[Any, float] | None = None
    axis: str | None = None
    step: int | None = None
    condition: str | None = None
    level: int | float | None = None

    @property
    def repeat(self) -> int:
        """The 1-based cross-validation repeat of a split that is named "repeat.fold"."""
        return int(self.name.partition(".")[0])


class FitRecord(Record):
    """The result of one model on one data set in one study.

    Attributes:
        options: The keyword arguments of the study's protocol.
        settings: The model's settings.
        skip_reason: Why a size limit or a missing optional package excluded the model.
        not_applicable: Why the model does not apply to the data set.
    """

    model_config = store_as(skip_reason="left_out")

    options: dict[str, Any] = {}
    settings: dict[str, Any] = {}
    processor: str = ""
    threads: int = 1
    skip_reason: str | None = None
    not_applicable: str | None = None
    splits: list[SplitRecord]


class DatasetMetadata(Record):
    """The description of a prepared data set.

    Attributes:
        n_samples_read: The number of samples before the study selected its own.
        views: The number of columns in each view.
        notes: The reader's notes; see `Dataset.notes`.
        files: The name and SHA-256 hash of each source file.
    """

    model_config = store_as(n_samples="rows", n_samples_read="rows_read", n_columns="columns")

    n_samples: int
    n_samples_read: int | None = None
    n_columns: int
    classes: list[str]
    task_params: dict[str, Any] = {}
    class_counts: list[int] = []
    views: dict[str, int] = {}
    notes: dict[str, Any] = {}
    files: list[dict[str, str]] = []

    @property
    def task(self) -> Task:
        return get_task(self.classes, self.task_params)
