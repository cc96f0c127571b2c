"""A model's scores on one split, without its predictions."""

from typing import Any, Self

from mklstudy.evaluation.records import Record, SplitRecord
from mklstudy.tasks.base import Task


class FoldScores(Record):
    """What a fit and a reference score have in common. The fields that `SplitRecord` also has mean the same.

    Attributes:
        metrics: The task's columns of scores.csv. A metric that is undefined on this split is None or NaN.
    """

    name: str
    n_train: int
    n_test: int
    metrics: dict[str, float | None]
    best_params: dict[str, Any]
    inner_score: float | None = None
    n_tuning_fits: int
    rank: int | None = None
    support_fraction: float | None = None
    cpu_seconds: float
    wall_seconds: float

    @classmethod
    def from_split(cls, split: SplitRecord, task: Task, *, macro: bool) -> Self:
        """Score the predictions of `split`. With `macro`, binary F1, precision and recall are macro averages."""
        shared = {name: getattr(split, name) for name in cls.model_fields if name in SplitRecord.model_fields}
        metrics = task.compute_metrics(
            split.y_true, split.y_pred, split.y_score, calibrated=split.calibrated, macro=macro
        )
        return cls(**shared, n_test=len(split.y_true), metrics=metrics)

    @property
    def repeat(self) -> int:
        """The 1-based cross-validation repeat of a split that is named "repeat.fold"."""
        return int(self.name.partition(".")[0])
