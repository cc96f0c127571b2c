"""The `ablation` section of the config."""

from pydantic import PositiveInt

from mklstudy.fields import IntAtLeastTwo, OpenUnitInterval, SampleSize, SortedUniqueList
from mklstudy.studies.settings import KernelOptions, SubsampledStudySettings


class AblationOptions(KernelOptions):
    steps: bool = False


class AblationSettings(SubsampledStudySettings):
    model_options = AblationOptions
    supports_groups = True

    folds: IntAtLeastTwo
    stress_rows: SampleSize
    noise_views: SortedUniqueList[PositiveInt]
    noise_columns: PositiveInt
    missing_shares: SortedUniqueList[OpenUnitInterval]

    def estimate_cost(self, n_samples: int, custom: bool) -> tuple[int, float]:
        n_conditions = 1 + len(self.noise_views) + len(self.missing_shares) if n_samples <= self.stress_rows else 1
        return self.folds, self.folds * n_conditions


SETTINGS = AblationSettings
