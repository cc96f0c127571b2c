"""Localized MKL with the linear softmax gate."""

import warnings

from pydantic import PositiveInt

from mklstudy.models.definition import ModelSpec
from mklstudy.models.kernel_svm import SVMSettings, make_svm_factory, tune_svm
from mklstudy.models.training import KernelSpec, TunedModel, TuningSetup
from multikernel import LocalizedMKLClassifier, LocalizedMKLRegressor
from multikernel.gating import GateConvergenceWarning


class GateSettings(SVMSettings):
    max_steps: PositiveInt


def fit(setup: TuningSetup, *, kernels: list[KernelSpec], C: list[float], max_steps: int) -> TunedModel:
    make_svm = make_svm_factory(setup, LocalizedMKLClassifier, LocalizedMKLRegressor, max_steps=max_steps)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", GateConvergenceWarning)  # Stopping after `max_steps` is intended.
        return tune_svm(setup, make_svm, kernels, C)


MODELS = {
    name: ModelSpec(label, fit, GateSettings, LocalizedMKLClassifier, colour, "learned", seconds, view_power=0.7)
    for name, label, colour, seconds in (
        ("lmkl", "Localized MKL", "#882255", 0.15),
        ("lmkl_pg", "LMKL P+G", "#BB5566", 0.12),
        ("lmkl_lll", "LMKL L+L+L", "#994455", 0.15),
    )
}
