"""Everything that depends on the kind of target. A new task subclasses `base.Task` and is added to `get_task`."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mklstudy.tasks.base import Task


def get_task(classes: Sequence[str], params: Mapping[str, Any] | None = None) -> "Task":
    """Return the task with these `Task.classes` and `Task.params`. A regression target has neither."""
    # Imported here so that the command line can read `tasks.metrics` without loading NumPy.
    from mklstudy.tasks.classification import Classification
    from mklstudy.tasks.regression import Regression
    from mklstudy.tasks.survival import Survival

    if params:
        return Survival(horizon=params["horizon"], times=tuple(params["times"]))
    return Classification(tuple(classes)) if classes else Regression()
