"""How each task's target is shown in the table of columns and in the map of the samples."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from mklstudy.report.figures import CLASS_COLORS, LIGHT_GRAY, natural_argsort, wrap_label
from mklstudy.tasks.base import Task
from mklstudy.tasks.survival_scoring import split_target

_MARKERS = "o^sDvP*X"
_MAX_LEGEND_ROWS = 17


def describe_direction(task: Task, correlation: float, class_index: int, level: str | None) -> str:
    """Describe the sign of the correlation of a numeric column, or of a category's `level`, with the target."""
    if not correlation:
        return ""
    numeric_templates, level_templates = task.select(
        classification=(
            ("higher in {0!r}", "lower in {0!r}"),
            ("{1!r} is commoner in {0!r}", "{1!r} is rarer in {0!r}"),
        ),
        regression=(
            ("rises with the target", "falls with the target"),
            ("{1!r} is commoner at a high target", "{1!r} is rarer at a high target"),
        ),
        survival=(
            ("higher value, higher risk", "higher value, lower risk"),
            ("{1!r} has a higher risk", "{1!r} has a lower risk"),
        ),
    )
    template = (numeric_templates if level is None else level_templates)[0 if correlation > 0 else 1]
    return template.format(task.classes[class_index] if task.classes else None, level)


def scatter_by_target(task: Task, ax: Axes, points: np.ndarray, y: np.ndarray, title: str, **style: Any) -> None:
    """Draw `points` of shape (n_samples, 2), colored by `y`, with a legend or a color bar named `title`."""
    scatter = task.select(classification=_scatter_classes, regression=_scatter_values, survival=_scatter_times)
    scatter(task, ax, points, y, title, **style)


def _scatter_classes(task: Task, ax: Axes, points: np.ndarray, y: np.ndarray, title: str, **style: Any) -> None:
    labels = natural_argsort(task.classes)
    for index, label in enumerate(labels):
        ax.scatter(
            *points[y == label].T, color=CLASS_COLORS[index % 8], marker=_MARKERS[(index + index // 8) % 8], **style
        )
    names, n_columns = (
        [wrap_label(task.classes[label], 16) for label in labels],
        -(-len(labels) // _MAX_LEGEND_ROWS),
    )
    ax.figure.legend(ax.collections, names, title=title, loc="outside right upper", ncols=n_columns, markerscale=1.3)


def _scatter_values(task: Task, ax: Axes, points: np.ndarray, y: np.ndarray, title: str, **style: Any) -> None:
    ax.figure.colorbar(ax.scatter(points[:, 0], points[:, 1], c=y, **style), label=title)


def _scatter_times(task: Task, ax: Axes, points: np.ndarray, y: np.ndarray, title: str, **style: Any) -> None:
    """Color the events by their time. A censored time is only a lower bound, so it gets no color."""
    events, times = split_target(y)
    if not events.all():
        outline: dict[str, Any] = style | {"linewidths": 0.6, "fc": "none", "ec": LIGHT_GRAY}
        ax.scatter(*points[~events].T, label="Censored", **outline)
        ax.figure.legend(loc="outside upper right")
    _scatter_values(task, ax, points[events], times[events], f"{title}, at the event", **style)
