"""The controls: MKL with uniform or random kernel weights."""

import numpy as np

from mklstudy.models.definition import ModelSpec
from mklstudy.models.kernel_svm import SVMSettings, tune_weighted_svm
from mklstudy.models.training import KernelSpec, TunedModel, TuningSetup
from multikernel import MKLClassifier


def fit_uniform(setup: TuningSetup, *, kernels: list[KernelSpec], C: list[float]) -> TunedModel:
    return tune_weighted_svm(setup, None, kernels, C)


def fit_random(setup: TuningSetup, *, kernels: list[KernelSpec], C: list[float]) -> TunedModel:
    return tune_weighted_svm(setup, np.random.default_rng(setup.data.seed).random(len(kernels)), kernels, C)


MODELS = {
    name: ModelSpec(label, fit, SVMSettings, MKLClassifier, colour, "control", seconds=0.02)
    for name, label, fit, colour in (
        ("mkl_uniform", "MKL, uniform", fit_uniform, "#DDAA33"),
        ("mkl_random", "MKL, random", fit_random, "#997700"),
        ("mkl_random_normalized", "MKL, random, normalised", fit_random, "#F4A582"),
    )
}
