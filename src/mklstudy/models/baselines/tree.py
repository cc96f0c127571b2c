"""A decision tree."""

from typing import Any

from pydantic import PositiveInt
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from mklstudy.fields import SortedUniqueList, StrictModel
from mklstudy.models.definition import ModelSpec
from mklstudy.models.training import TrainingData, TunedModel, TuningSetup
from mklstudy.models.tuning import Params, SearchSpace, make_grid, tune_model


class TreeSettings(StrictModel):
    min_samples_leaf: SortedUniqueList[PositiveInt]


def fit(setup: TuningSetup, *, min_samples_leaf: list[int]) -> TunedModel:
    def fit_candidate(data: TrainingData, params: Params) -> Any:
        tree = data.make_estimator(DecisionTreeClassifier, DecisionTreeRegressor, random_state=data.seed, **params)
        return tree.fit(data.X, data.y)

    return tune_model(setup, SearchSpace(make_grid(min_samples_leaf=min_samples_leaf), fit_candidate))


MODELS = {
    "tree": ModelSpec(
        "Decision tree", fit, TreeSettings, DecisionTreeClassifier, "#999933", seconds=0.05, width_power=1.1
    )
}
