"""A multilayer perceptron with one hidden layer. On wide data, the first layer is fitted in the row space."""

import warnings
from typing import Any

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier, MLPRegressor

from mklstudy.fields import Seed, SortedUniqueList, StrictModel
from mklstudy.models.definition import ModelSpec
from mklstudy.models.row_space import RowSpace, is_wide
from mklstudy.models.training import TrainingData, TunedModel, TuningSetup
from mklstudy.models.tuning import Params, SearchSpace, make_grid, tune_model


class NetworkSettings(StrictModel):
    units: PositiveInt
    alpha: SortedUniqueList[NonNegativeFloat]
    epochs: PositiveInt
    step: PositiveFloat
    seed: Seed | None = None


def fit(
    setup: TuningSetup, *, units: int, alpha: list[float], epochs: int, step: float, seed: int | None = None
) -> TunedModel:
    settings = {"hidden_layer_sizes": (units,), "max_iter": epochs, "learning_rate_init": step}
    random_state = setup.data.seed if seed is None else seed

    def fit_candidate(data: TrainingData, params: Params) -> Any:
        network = data.make_estimator(MLPClassifier, MLPRegressor, random_state=random_state, **settings, **params)
        if data.scaler is None:  # The thesis reproduction uses its features unchanged.
            return network.fit(data.X, data.y)
        row_space = RowSpace(data.X) if is_wide(data.X) else None
        network.fit((row_space.coordinates if row_space else data.X).astype(np.float32), data.y)
        if row_space:
            network.coefs_[0], network.n_features_in_ = row_space.expand_weights(network.coefs_[0]), data.X.shape[1]
        return network

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # Stopping after `epochs` is intended.
        return tune_model(setup, SearchSpace(make_grid(alpha=alpha), fit_candidate))


MODELS = {
    "neural_network": ModelSpec(
        "Neural network", fit, NetworkSettings, MLPClassifier, "#332288", seconds=0.5, width_power=0.7
    )
}
