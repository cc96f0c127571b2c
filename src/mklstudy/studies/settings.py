"""Base classes for the settings of the studies. The default values are defined only in config/config.yaml."""

from typing import Annotated, Any, ClassVar

from pydantic import Field, PositiveInt

from mklstudy.fields import ListOf, NameFilter, NonEmptyList, SampleSize, Seed, StrictModel
from mklstudy.tasks.base import Task

KernelName = Annotated[str, Field(pattern=r"^(linear|polynomial [1-9]|rbf ([1-9]\d*(\.\d+)?|0\.\d*[1-9]\d*))$")]
SettingsDict = dict[str, Any]  # Validated settings, serialized as the arguments of a job.


class KernelOptions(StrictModel):
    """The per-model options of a study whose kernel names are resolved by `studies.kernel_specs`."""

    kernels: NonEmptyList[KernelName] = []
    per_view: bool = False
    max_rows: PositiveInt | None = None


class StudySettings(StrictModel):
    """The settings of one study.

    Attributes:
        model_options: The schema of the keys that the study adds to each model's settings.
        supported_tasks: The names of the tasks that its protocol supports; None for all.
        supports_groups: Whether its splits keep all rows of a group in the same fold.
        accepts_estimator_parameters: Whether the config may set any estimator parameter, and add custom models.
        non_protocol_fields: The settings that select jobs or rows, or affect only the report. The protocol does not
            receive them, so changing one does not by itself invalidate a fit.
    """

    model_options: ClassVar[type[StrictModel]]
    supported_tasks: ClassVar[tuple[str, ...] | None] = ("classification",)
    supports_groups: ClassVar[bool] = False
    accepts_estimator_parameters: ClassVar[bool] = False
    non_protocol_fields: ClassVar[set[str]] = {"datasets", "models", "rows", "alpha", "margin"}

    datasets: ListOf[str]
    models: NameFilter
    seed: Seed

    def check_task(self, task: Task) -> None:
        """Raise ValueError unless the protocol supports `task`. The message continues the study's name."""
        if self.supported_tasks and task.name not in self.supported_tasks:
            raise ValueError(f"supports only {' and '.join(self.supported_tasks)}, but the task is {task.name}")

    def get_protocol_options(self, custom: bool) -> SettingsDict:
        """Return the keyword arguments of the study's protocol, for a custom or a built-in dataset."""
        return self.model_dump(exclude=self.non_protocol_fields)

    def get_row_selection(self, dataset: str, custom: bool) -> tuple[str, SettingsDict]:
        """Return the name of the function that selects the study's rows of `dataset`, and its keyword arguments."""
        raise NotImplementedError

    def estimate_cost(self, n_samples: int, custom: bool) -> tuple[int, float]:
        """Return the maximum number of threads that a fit job can use, and its cost in units of `ModelSpec.seconds`."""
        raise NotImplementedError


class SubsampledStudySettings(StudySettings):
    """The settings of a study that uses at most `rows` rows of each dataset, by default a stratified sample."""

    rows: SampleSize

    def get_row_selection(self, dataset: str, custom: bool) -> tuple[str, SettingsDict]:
        return "select_stratified", {"rows": self.rows, "seed": self.seed}
