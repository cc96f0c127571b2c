"""The metric registry of the config, the command line and the report. Fits do not import it."""

from dataclasses import dataclass
from math import inf


@dataclass(frozen=True)
class Metric:
    """A metric and how it is displayed.

    Attributes:
        name: Its name in the config.
        column: Its column in scores.csv.
        label: Its name within a sentence.
        task: The name of the task that it scores.
        sign: 1 if greater is better, and -1 if lower is better.
        in_points: Whether differences are shown in percentage points.
        bounds: Its minimum and maximum.
        tunable: Whether models can be tuned for it.
        in_target_unit: Whether it has the unit of the target.
    """

    name: str
    column: str
    label: str
    task: str
    sign: int = 1
    in_points: bool = True
    bounds: tuple[float, float] = (0, 1)
    tunable: bool = True
    in_target_unit: bool = False

    @property
    def heading(self) -> str:
        """The capitalized label, for a column heading or an axis."""
        return self.label[0].upper() + self.label[1:]


_ALL_METRICS = (
    Metric("f1_macro", "f1", "macro F1", "classification"),
    Metric("balanced_accuracy", "balanced_accuracy", "balanced accuracy", "classification"),
    Metric("accuracy", "accuracy", "accuracy", "classification"),
    Metric("auroc", "auroc", "AUROC", "classification"),
    Metric("log_loss", "log_loss", "log loss", "classification", sign=-1, in_points=False, bounds=(0, inf)),
    Metric("r2", "r2", "R²", "regression", in_points=False, bounds=(-inf, 1)),
    Metric("rmse", "rmse", "RMSE", "regression", -1, False, (0, inf), tunable=False, in_target_unit=True),
    Metric("mae", "mae", "MAE", "regression", -1, False, (0, inf), tunable=False, in_target_unit=True),
    Metric("c_index", "c_index", "C-index", "survival"),
    Metric("integrated_brier", "integrated_brier", "integrated Brier score", "survival", sign=-1, in_points=False),
)
METRICS = {metric.name: metric for metric in _ALL_METRICS}
METRICS_BY_COLUMN = {metric.column: metric for metric in _ALL_METRICS}
TASK_NAMES = tuple(dict.fromkeys(metric.task for metric in _ALL_METRICS))


def list_tuning_metrics(task_name: str | None = None) -> tuple[str, ...]:
    """Return the names of the tunable metrics of one task, or of all tasks."""
    return tuple(metric.name for metric in _ALL_METRICS if metric.tunable and task_name in (None, metric.task))
