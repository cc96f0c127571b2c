"""Automatic MKL, which preprocesses the views itself and has no hyperparameters to tune."""

from dataclasses import replace
from typing import Any

from mklstudy.fields import StrictModel
from mklstudy.models.definition import ModelSpec, supports_tasks
from mklstudy.models.predictor import BaseLearner
from mklstudy.models.training import TrainingData, TunedModel, TuningSetup
from mklstudy.models.tuning import Params, SearchSpace, tune_model
from multikernel import AutoMKLClassifier, AutoMKLRegressor, AutoMKLSurvival


@supports_tasks("classification", "regression", "survival")
def fit(setup: TuningSetup) -> TunedModel:
    # The estimator calibrates itself, but after undersampling its probabilities have the wrong class proportions.
    is_calibrated = setup.refit_indices is None
    estimator_class: Any = setup.data.task.select(
        classification=AutoMKLClassifier, regression=AutoMKLRegressor, survival=AutoMKLSurvival
    )

    def fit_candidate(data: TrainingData, params: Params) -> BaseLearner:
        columns = {"views": data.views or None, "categorical": list(data.categorical) or None}
        columns["covariates"] = list(data.covariates) or None
        model = estimator_class(**{"random_state": data.seed} | columns | params | data.user_params)
        model.fit(data.values, data.task.to_estimator_target(data.y), groups=data.groups)
        return BaseLearner(model, is_calibrated=is_calibrated)

    tuned = tune_model(setup.replace_scaler(None), SearchSpace([{}], fit_candidate), is_calibrated=is_calibrated)
    return replace(tuned, details={"contributions": tuned.estimator.view_contributions_})


MODELS = {
    "mkl_auto": ModelSpec(
        "MKL, automatic", fit, StrictModel, AutoMKLClassifier, "#B2182B", "learned", seconds=0.3, view_power=0.7
    )
}
