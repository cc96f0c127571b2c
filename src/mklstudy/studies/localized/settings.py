"""The `localized` section of the config."""

from typing import Literal

from pydantic import PositiveFloat

from mklstudy.fields import NonEmptyList, OpenUnitInterval, SortedUniqueList, StrictModel
from mklstudy.studies.settings import SubsampledStudySettings


class LocalizedOptions(StrictModel):
    kernels: NonEmptyList[Literal["L", "P", "G"]]


class LocalizedSettings(SubsampledStudySettings):
    model_options = LocalizedOptions

    C: SortedUniqueList[PositiveFloat]
    alpha: OpenUnitInterval
    margin: OpenUnitInterval

    def estimate_cost(self, n_samples: int, custom: bool) -> tuple[int, float]:
        return 1, float(len(self.C))


SETTINGS = LocalizedSettings
