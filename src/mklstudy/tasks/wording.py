"""The words and metrics with which reports present each task. Fits do not import this module."""

from typing import NamedTuple

from mklstudy.tasks.base import Task
from mklstudy.tasks.metrics import METRICS, Metric


class Wording(NamedTuple):
    """How a task is presented.

    Attributes:
        model_noun: What a model of this task is called.
        target_noun: What the target's values are called.
        group_metrics: The metrics shown beside the tuning metric in the tables of a group of data sets.
        panel_metrics: The metrics in the table of one data set.
        headline_metric: The first metric of the findings. It depends on no threshold and no unit.
        chance_score: The value of `headline_metric` for an uninformative model.
        headline_article: The indefinite article of the label of `headline_metric`.
        sample_noun: What a test lacks if it has no power.
        explained_quantity: What the contributions of views and columns are fractions of.
    """

    model_noun: str
    target_noun: str
    group_metrics: tuple[Metric, ...]
    panel_metrics: tuple[Metric, ...]
    headline_metric: Metric
    chance_score: float
    headline_article: str = "an"
    sample_noun: str = "independent samples"
    explained_quantity: str = "the target's variance"

    @property
    def headline_phrase(self) -> str:
        """The label of `headline_metric` with its article, such as "an AUROC"."""
        return f"{self.headline_article} {self.headline_metric.label}"


def get_wording(task: Task) -> Wording:
    """Return how `task` is presented."""
    class_metrics = tuple(METRICS[name] for name in ("f1_macro", "log_loss", "accuracy", "balanced_accuracy", "auroc"))
    survival_metrics = (METRICS["c_index"], METRICS["integrated_brier"])
    return task.select(
        classification=Wording("classifier", "classes", class_metrics[:2], class_metrics, METRICS["auroc"], 0.5),
        regression=Wording(
            "model", "numbers", (), (METRICS["r2"], METRICS["rmse"], METRICS["mae"]), METRICS["r2"], 0.0
        ),
        survival=Wording(
            "model",
            "times to an event",
            survival_metrics,
            survival_metrics,
            METRICS["c_index"],
            0.5,
            headline_article="a",
            sample_noun="independent events",
            explained_quantity="the variance in outcome (observed minus expected events)",
        ),
    )


def describe_target(task: Task) -> str:
    """Return a phrase such as "3 classes"."""
    return task.select(
        classification=f"{task.n_classes} classes", regression="a numeric target", survival="a time to an event"
    )
