"""A random forest. During validation, each smaller forest of the grid consists of the first trees of the largest."""

from collections.abc import Iterator
from functools import partial
from typing import Any, Literal

import numpy as np
from pydantic import PositiveInt
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from mklstudy.fields import NonEmptyList, PositiveFraction, SortedUniqueList, StrictModel
from mklstudy.models.definition import ModelSpec
from mklstudy.models.predictor import convert_mean_targets
from mklstudy.models.training import TrainingData, TunedModel, TuningSetup
from mklstudy.models.tuning import Params, SearchSpace, make_grid, tune_model
from multikernel.forest import ForestClassifier, ForestRegressor

_NESTED_TREE_DIVISOR = 4


class ForestSettings(StrictModel):
    trees: SortedUniqueList[PositiveInt]
    max_features: NonEmptyList[PositiveFraction | Literal["sqrt", "log2"]]


def _fit_forest(data: TrainingData, params: Params) -> Any:
    """Fit multikernel's forest, or scikit-learn's slower one if the user sets further parameters of that class."""
    settings = {"n_estimators": params["trees"], "max_features": params["max_features"], "random_state": data.seed}
    if data.user_params:
        return data.make_estimator(RandomForestClassifier, RandomForestRegressor, **settings).fit(data.X, data.y)
    return data.make_estimator(ForestClassifier, ForestRegressor, n_jobs=data.threads, **settings).fit(data.X, data.y)


def make_forest_space(trees: list[int], max_features: list[float | str]) -> SearchSpace:
    """Return the search space over forest sizes and numbers of features per split."""

    def validate(data: TrainingData, X_val: np.ndarray, sizes: list[int] = trees) -> Iterator[np.ndarray]:
        for n_features in max_features:
            forest = _fit_forest(data, {"trees": max(sizes), "max_features": n_features})
            yield from (convert_mean_targets(forest.average_trees(X_val, size)) for size in sizes)

    validate_nested = partial(validate, sizes=[max(1, size // _NESTED_TREE_DIVISOR) for size in trees])
    return SearchSpace(make_grid(max_features=max_features, trees=trees), _fit_forest, validate, validate_nested)


def fit(setup: TuningSetup, *, trees: list[int], max_features: list[float | str]) -> TunedModel:
    return tune_model(setup, make_forest_space(trees, max_features))


MODELS = {
    "random_forest": ModelSpec(
        "Random forest", fit, ForestSettings, RandomForestClassifier, "#117733", seconds=0.2, width_power=0.4
    )
}
