"""The specification that each model's module declares in `MODELS`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from mklstudy.fields import StrictModel

Family = Literal["other", "learned", "control", "single view", "unassigned"]
F = TypeVar("F", bound=Callable[..., Any])


class MissingDependencyError(Exception):
    """The model needs an optional package that is not installed. The message names it."""


def supports_tasks(*task_names: str) -> Callable[[F], F]:
    """Return a decorator that declares the tasks of a model's `fit` function."""

    def decorate(fit: F) -> F:
        vars(fit)["task_names"] = task_names
        return fit

    return decorate


def preloads_with(preload: Callable[..., Any]) -> Callable[[F], F]:
    """Return a decorator that makes a job call `preload(**settings)` before it starts to time a model's `fit`."""

    def decorate(fit: F) -> F:
        vars(fit)["preload"] = preload
        return fit

    return decorate


def preload_model(fit: Callable[..., Any], settings: dict[str, Any]) -> None:
    """Call the function that `preloads_with` declared for `fit`, if any."""
    if preload := getattr(fit, "preload", None):
        preload(**settings)


def get_supported_tasks(fit: Callable[..., Any]) -> tuple[str, ...]:
    """Return the tasks that `supports_tasks` declared for `fit`; by default, classification and regression."""
    return getattr(fit, "task_names", ("classification", "regression"))


@dataclass(frozen=True)
class ModelSpec:
    """A model's metadata. The code hash excludes `MODELS`, so editing a specification refits nothing.

    Attributes:
        label: Its name in the report.
        fit: Takes a `TuningSetup` and the model's settings, and returns a `TunedModel`.
        settings: The schema of those settings.
        estimator: The estimator class whose parameters the comparison's config may also set, or None.
        colour: Its colour in every figure: warm for MKL, cool for the others (after Paul Tol's schemes).
        family: "learned" is MKL, "control" is MKL with fixed weights, and "single view" uses only one view.
            "unassigned" is a user's model that counts in no contrast.
        seconds: The approximate CPU time to tune and fit it once on 1000 samples with few features, for scheduling.
        width_power: The time grows as the number of columns to this power.
        view_power: The time grows as the number of views to this power.
        needs_derived_view: Whether it runs only on data sets with a derived view.
        is_low_rank: Whether it is low-rank by definition, so that its label needs no suffix.
    """

    label: str
    fit: Callable[..., Any]
    settings: type[StrictModel]
    estimator: Any
    colour: str
    family: Family = "other"
    seconds: float = 1.0
    width_power: float = 0.15
    view_power: float = 0.0
    needs_derived_view: bool = False
    is_low_rank: bool = False

    @property
    def function_path(self) -> str:
        """The name of `fit`, as "module:function"."""
        return f"{self.fit.__module__}:{self.fit.__name__}"

    @property
    def is_mkl(self) -> bool:
        """Whether the model combines several kernels."""
        return self.family in ("learned", "control")
