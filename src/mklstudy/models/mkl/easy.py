"""Kernel weights by EasyMKL."""

from mklstudy.fields import PositiveFraction
from mklstudy.models.definition import ModelSpec, supports_tasks
from mklstudy.models.kernel_svm import SVMSettings, tune_weighted_svm
from mklstudy.models.training import KernelSpec, TunedModel, TuningSetup
from multikernel import MKLClassifier
from multikernel.weighting import EasyMKL


class EasyMKLSettings(SVMSettings):
    lam: PositiveFraction


@supports_tasks("classification")
def fit(setup: TuningSetup, *, kernels: list[KernelSpec], C: list[float], lam: float) -> TunedModel:
    return tune_weighted_svm(setup, EasyMKL(lam), kernels, C)


MODELS = {"mkl_easy": ModelSpec("EasyMKL", fit, EasyMKLSettings, MKLClassifier, "#EE99AA", "learned", seconds=0.03)}
