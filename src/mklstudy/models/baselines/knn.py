"""k nearest neighbours. One neighbour search serves all values of k."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from pydantic import PositiveInt
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors

from mklstudy.fields import SortedUniqueList, StrictModel
from mklstudy.models.definition import ModelSpec
from mklstudy.models.predictor import convert_mean_targets
from mklstudy.models.training import TrainingData, TunedModel, TuningSetup
from mklstudy.models.tuning import Params, SearchSpace, make_grid, tune_model


class NeighbourSettings(StrictModel):
    k: SortedUniqueList[PositiveInt]


def fit(setup: TuningSetup, *, k: list[int]) -> TunedModel:
    min_train_size = min((len(train) for train, _ in setup.folds), default=len(setup.data.y))
    k_values = [value for value in k if value <= min_train_size] or [min_train_size]

    def fit_candidate(data: TrainingData, params: Params) -> Any:
        k = min(params["k"], len(data.y))  # The training set of a nested split can be smaller than k.
        model = data.make_estimator(KNeighborsClassifier, KNeighborsRegressor, n_neighbors=k)
        return model.fit(data.X, data.y)

    def validate(data: TrainingData, X_val: np.ndarray) -> Iterator[np.ndarray]:
        # The classifier averages one-hot targets, and the regressor averages the targets themselves.
        targets = np.eye(data.task.n_classes)[data.y] if data.task.classes else data.y[:, None]
        sizes = np.minimum(k_values, len(data.y)).tolist()
        neighbours = NearestNeighbors().fit(data.X).kneighbors(X_val, max(sizes), return_distance=False)
        sums = targets[neighbours].cumsum(axis=1)
        return (convert_mean_targets(sums[:, size - 1] / size) for size in sizes)

    return tune_model(setup, SearchSpace(make_grid(k=k_values), fit_candidate, validate))


MODELS = {
    "knn": ModelSpec(
        "k nearest neighbours", fit, NeighbourSettings, KNeighborsClassifier, "#88CCEE", seconds=0.04, width_power=0.55
    )
}
