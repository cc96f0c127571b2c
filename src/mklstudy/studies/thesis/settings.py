"""The `thesis` section of the config."""

from typing import Literal

from pydantic import PositiveInt

from mklstudy.fields import IntAtLeastTwo, OpenUnitInterval, StrictModel
from mklstudy.studies.settings import SettingsDict, SubsampledStudySettings
from mklstudy.tasks.base import Task

THESIS_DATASETS = (
    "heart", "pendigits", "adult", "mushrooms", "fashion", "hiragana", "gisette", "volcanoes", "volcanoes2",
)  # fmt: skip


class ThesisOptions(StrictModel):
    """The per-model options.

    Attributes:
        kernels: The number of random kernels, or "grid" for the SVM's ten.
        per_view, per_type: Whether each view, or the numeric and the categorical columns, get separate kernels.
        halves: Whether one half of the training rows searches the kernel weights, and the other selects C.
        normalize: The kernel normalization. The thesis has none.
    """

    kernels: PositiveInt | Literal["grid"] = "grid"
    per_view: bool = False
    per_type: bool = False
    halves: bool = False
    normalize: Literal["mean_diagonal", "variance", "cosine"] | None = None


class ThesisSettings(SubsampledStudySettings):
    model_options = ThesisOptions

    test_share: OpenUnitInterval
    folds: IntAtLeastTwo
    repeats: PositiveInt
    alpha: OpenUnitInterval
    margin: OpenUnitInterval

    def check_task(self, task: Task) -> None:
        super().check_task(task)
        if task.n_classes != 2:
            raise ValueError(f"supports only two classes, but the target has {task.n_classes}")

    def get_row_selection(self, dataset: str, custom: bool) -> tuple[str, SettingsDict]:
        return "select_thesis", {"rows": self.rows, "seed": self.seed}

    def estimate_cost(self, n_samples: int, custom: bool) -> tuple[int, float]:
        return 4, 0.7 * self.repeats


SETTINGS = ThesisSettings
