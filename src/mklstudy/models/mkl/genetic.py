"""Kernel weights from the thesis's genetic search."""

from dataclasses import replace
from typing import Any, Literal

from pydantic import PositiveFloat, PositiveInt

from mklstudy.fields import IntAtLeastTwo
from mklstudy.models.definition import ModelSpec
from mklstudy.models.kernel_svm import SVMSettings, fit_svm, make_svm_factory, tune_svm
from mklstudy.models.training import KernelSpec, TunedModel, TuningSetup
from mklstudy.tasks.scoring import get_label_metric
from multikernel import MKLClassifier
from multikernel.weighting import Genetic


class GeneticSettings(SVMSettings):
    population: IntAtLeastTwo
    generations: PositiveInt
    holdouts: PositiveInt
    max_seconds: PositiveFloat | None = None
    combination: Literal["sum", "square"] = "sum"


def fit(
    setup: TuningSetup, *, kernels: list[KernelSpec], C: list[float], combination: str = "sum", **search_params: Any
) -> TunedModel:
    """`search_params` are the other fields of `GeneticSettings`."""

    def tune_with_weighting(weighting: Any) -> TunedModel:
        params = {"weighting": weighting, "combination": combination, "weight_rows": setup.weight_sample_size}
        return tune_svm(setup, make_svm_factory(setup, **params), kernels, C, setup.ranks)

    # The search scores thousands of SVMs, which have no probabilities without calibration.
    method = Genetic(scoring=get_label_metric(setup.metric), per_fold=True, **search_params)
    if setup.weight_search_indices is None:
        return tune_with_weighting(method)
    subset = setup.data.take(setup.weight_search_indices)
    make_search_svm = make_svm_factory(setup, weighting=method, combination=combination)
    search_svm = fit_svm(subset, make_search_svm(subset, kernels)).estimator
    tuned = tune_with_weighting(search_svm.weights_)
    return replace(tuned, details=tuned.details | {"history": search_svm.history_})


MODELS = {
    name: ModelSpec(
        label, fit, GeneticSettings, MKLClassifier, colour, "learned", 1.3, view_power=0.8, needs_derived_view=derived
    )
    for name, label, colour, derived in (
        ("mkl_genetic", "MKL, genetic", "#8C510A", False),
        ("mkl20_20", "MKL, genetic 20 + 20", "#661100", True),
        ("mkl_genetic_normalized", "MKL, genetic, normalised", "#CC3311", False),
        ("mkl_genetic_square", "MKL, genetic, squared", "#E66100", False),
        ("mkl_genetic_by_type", "MKL, genetic, by type", "#B5527F", False),
    )
}
