"""Kernel weights by centred alignment."""

from mklstudy.models.definition import ModelSpec
from mklstudy.models.kernel_svm import SVMSettings, tune_weighted_svm
from mklstudy.models.training import KernelSpec, TunedModel, TuningSetup
from multikernel import MKLClassifier
from multikernel.weighting import Alignment


def fit(setup: TuningSetup, *, kernels: list[KernelSpec], C: list[float]) -> TunedModel:
    return tune_weighted_svm(setup, Alignment(), kernels, C)


MODELS = {
    "mkl_alignment": ModelSpec("MKL, alignment", fit, SVMSettings, MKLClassifier, "#AA4499", "learned", seconds=0.04),
    "mkl_low_rank": ModelSpec(
        "MKL, alignment, low rank", fit, SVMSettings, MKLClassifier, "#EE3377", "learned", seconds=0.1, is_low_rank=True
    ),
}
