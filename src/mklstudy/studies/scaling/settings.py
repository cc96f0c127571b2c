"""The `scaling` section of the config."""

from typing import Annotated

from pydantic import Field, PositiveInt

from mklstudy.fields import IntAtLeastTwo, SampleSize, SortedUniqueList
from mklstudy.studies.settings import KernelOptions, SettingsDict, StudySettings


class ScalingOptions(KernelOptions):
    rank: IntAtLeastTwo | None = None


class ScalingSettings(StudySettings):
    model_options = ScalingOptions
    supports_groups = True

    row_steps: SortedUniqueList[SampleSize]
    feature_steps: SortedUniqueList[PositiveInt]
    rows_for_features: SampleSize
    repeats: Annotated[int, Field(ge=1, le=5)]

    def get_row_selection(self, dataset: str, custom: bool) -> tuple[str, SettingsDict]:
        max_train_size = max(*self.row_steps, self.rows_for_features)
        return "select_stratified", {"rows": max(1000, max_train_size * 5 // 4 + 100), "seed": self.seed}

    def estimate_cost(self, n_samples: int, custom: bool) -> tuple[int, float]:
        return 1, self.repeats / 4


SETTINGS = ScalingSettings
