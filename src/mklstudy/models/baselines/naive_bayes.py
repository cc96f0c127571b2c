"""Gaussian naive Bayes. One fit serves all values of `var_smoothing`."""

from collections.abc import Iterator

import numpy as np
from pydantic import PositiveFloat
from sklearn.naive_bayes import GaussianNB

from mklstudy.fields import SortedUniqueList, StrictModel
from mklstudy.models.definition import ModelSpec, supports_tasks
from mklstudy.models.predictor import BaseLearner
from mklstudy.models.training import TrainingData, TunedModel, TuningSetup
from mklstudy.models.tuning import Params, SearchSpace, make_grid, tune_model


class BayesSettings(StrictModel):
    var_smoothing: SortedUniqueList[PositiveFloat]


@supports_tasks("classification")
def fit(setup: TuningSetup, *, var_smoothing: list[float]) -> TunedModel:
    def fit_candidate(data: TrainingData, params: Params) -> GaussianNB:
        return data.make_estimator(GaussianNB, None, **params).fit(data.X, data.y)

    def validate(data: TrainingData, X_val: np.ndarray) -> Iterator[np.ndarray]:
        model = GaussianNB(var_smoothing=0.0).fit(data.X, data.y)
        variances, max_variance = model.var_, data.X.var(axis=0).max() or 1.0
        for smoothing in var_smoothing:
            model.var_ = variances + smoothing * max_variance
            yield BaseLearner(model).compute_outputs(X_val)

    return tune_model(setup, SearchSpace(make_grid(var_smoothing=var_smoothing), fit_candidate, validate))


MODELS = {
    "naive_bayes": ModelSpec("Naive Bayes", fit, BayesSettings, GaussianNB, "#BBBBBB", seconds=0.03, width_power=0.65)
}
