"""The `comparison` section of the config."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from mklstudy.fields import IntAtLeastTwo, OpenUnitInterval, SampleSize, SortedUniqueList
from mklstudy.studies.comparison import count_repeats
from mklstudy.studies.settings import KernelOptions, SettingsDict, SubsampledStudySettings
from mklstudy.studies.thesis.settings import THESIS_DATASETS
from mklstudy.tasks.metrics import list_tuning_metrics


class ComparisonOptions(KernelOptions):
    max_classes: IntAtLeastTwo | None = None
    max_views: PositiveInt | None = None


class ComparisonSettings(SubsampledStudySettings):
    model_options = ComparisonOptions
    accepts_estimator_parameters = True
    supported_tasks = None
    supports_groups = True
    non_protocol_fields = SubsampledStudySettings.non_protocol_fields | {"focus", "reference_scores"}

    folds: IntAtLeastTwo
    repeats: PositiveInt
    small_table_repeats: PositiveInt
    inner_folds: IntAtLeastTwo
    tuning_rows: SampleSize
    exact_rows: SampleSize
    rank: SortedUniqueList[IntAtLeastTwo]
    undersample: bool
    metric: Literal[list_tuning_metrics("classification")]  # type: ignore[valid-type]
    alpha: OpenUnitInterval
    margin: OpenUnitInterval
    focus: str | None
    reference_scores: Annotated[bool | str, Field(union_mode="left_to_right")]  # A string is a file's path.

    def get_protocol_options(self, custom: bool) -> SettingsDict:
        return super().get_protocol_options(custom) | ({} if custom else {"small_table_repeats": 1})

    def get_row_selection(self, dataset: str, custom: bool) -> tuple[str, SettingsDict]:
        if custom:
            return "select_all", {"folds": self.folds}
        function_name = "select_thesis" if dataset in THESIS_DATASETS else "select_stratified"
        return function_name, {"rows": self.rows, "seed": self.seed}

    def estimate_cost(self, n_samples: int, custom: bool) -> tuple[int, float]:
        n_splits = self.folds * count_repeats(n_samples, self.repeats, self.small_table_repeats if custom else 1)
        return n_splits, n_splits * (self.inner_folds + 1) / 4


SETTINGS = ComparisonSettings
