"""Baselines that fit separate models to each view: stacking of all of them, and the best single one."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from mklstudy.fields import SortedUniqueList, StrictModel
from mklstudy.models.baselines.cox import make_cox_space
from mklstudy.models.baselines.linear import make_linear_space
from mklstudy.models.baselines.random_forest import make_forest_space
from mklstudy.models.baselines.survival_forest import make_survival_forest_space
from mklstudy.models.baselines.svm import make_svm_space
from mklstudy.models.definition import ModelSpec, supports_tasks
from mklstudy.models.predictor import BaseLearner
from mklstudy.models.training import KernelSpec, TrainingData, TunedModel, TuningSetup
from mklstudy.models.tuning import Params, SearchSpace, tune_model
from mklstudy.tasks.base import NotApplicableError

_SURVIVAL_LEAF_SIZE = 10


class StackingSettings(StrictModel):
    C: SortedUniqueList[PositiveFloat]
    trees: PositiveInt
    cox_penalty: SortedUniqueList[PositiveFloat]


class BestViewSettings(StackingSettings):
    svm_C: SortedUniqueList[PositiveFloat]
    widths: SortedUniqueList[PositiveFloat]


def _make_per_view_space(setup: TuningSetup, spaces: dict[str, SearchSpace]) -> SearchSpace:
    """Return the search space with every candidate of `spaces` on every view."""
    views: list[str | None] = [*setup.data.views] or [None]

    def select_view(data: TrainingData, view: str | None) -> TrainingData:
        X = data.X if view is None else data.X[:, data.get_view_features(view)]
        return replace(data, values=X, views={}, sample_columns={}, categorical=(), make_scaler=None)

    def fit_candidate(data: TrainingData, params: Params) -> BaseLearner:
        params = dict(params)
        view, space = params.pop("view"), spaces[params.pop("model")]
        return space.fit_learner(select_view(data, view), params)._replace(columns=data.get_view_features(view))

    def validate(data: TrainingData, X_val: np.ndarray, nested: bool = False) -> Iterator[np.ndarray]:
        for view in views:
            view_data = select_view(data, view)
            X_view = X_val if view is None else X_val[:, data.get_view_features(view)]
            for space in spaces.values():
                yield from (space.compute_nested_outputs if nested else space.compute_outputs)(view_data, X_view)

    pairs = product(views, spaces)
    candidates = [{"view": view, "model": name} | params for view, name in pairs for params in spaces[name].candidates]
    return SearchSpace(candidates, fit_candidate, validate, partial(validate, nested=True))


@supports_tasks("classification", "regression", "survival")
def fit_stacking(setup: TuningSetup, *, C: list[float], trees: int, cox_penalty: Sequence[float] = ()) -> TunedModel:
    """Stack a linear model and a forest for each view, or a ridge Cox model, using their validation outputs."""
    setup = setup.disable_view_balancing()

    def make_spaces() -> dict[str, SearchSpace]:
        return {"linear": make_linear_space(C), "forest": make_forest_space([trees], ["sqrt"])}

    def make_survival_spaces() -> dict[str, SearchSpace]:
        return {"cox": make_cox_space(cox_penalty)}

    make = setup.data.task.select(classification=make_spaces, regression=make_spaces, survival=make_survival_spaces)
    space = _make_per_view_space(setup, make())
    groups = defaultdict(list)
    for index, params in enumerate(space.candidates):
        groups[params["view"], params["model"]].append(index)
    return tune_model(setup, space, stacking_groups=list(groups.values()))


@supports_tasks("classification", "regression", "survival")
def fit_best_view(
    setup: TuningSetup,
    *,
    C: list[float],
    trees: int,
    svm_C: list[float],
    widths: list[float],
    cox_penalty: Sequence[float] = (),
) -> TunedModel:
    """Select one view jointly with a linear model, an SVM or a forest; for survival, a Cox model or a forest."""
    if len(setup.data.views) < 2:
        raise NotApplicableError("it needs several views")
    setup = setup.disable_view_balancing()

    def make_spaces() -> dict[str, SearchSpace]:
        kernels = [KernelSpec("rbf", f"rbf {width:g}", {"width": width}) for width in widths]
        spaces = {"linear": make_linear_space(C), "svm": make_svm_space(setup, kernels, svm_C)}
        return spaces | {"forest": make_forest_space([trees], ["sqrt"])}

    def make_survival_spaces() -> dict[str, SearchSpace]:
        forest_space = make_survival_forest_space(setup, trees, [_SURVIVAL_LEAF_SIZE])
        return {"cox": make_cox_space(cox_penalty), "forest": forest_space}

    make = setup.data.task.select(classification=make_spaces, regression=make_spaces, survival=make_survival_spaces)
    return tune_model(setup, _make_per_view_space(setup, make()))


MODELS = {
    "stacking": ModelSpec(
        "Stacking", fit_stacking, StackingSettings, None, "#001F4D", seconds=0.6, width_power=0.3, view_power=0.8
    ),
    "best_view": ModelSpec(
        "Best single view",
        fit_best_view,
        BestViewSettings,
        None,
        "#8FD6A8",
        "single view",
        seconds=0.6,
        width_power=0.3,
        view_power=0.8,
    ),
}
