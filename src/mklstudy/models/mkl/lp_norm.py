"""Convex MKL with an ℓp constraint on the kernel weights."""

from typing import Annotated

from pydantic import Field

from mklstudy.models.definition import ModelSpec
from mklstudy.models.kernel_svm import SVMSettings, tune_weighted_svm
from mklstudy.models.training import KernelSpec, TunedModel, TuningSetup
from multikernel import MKLClassifier
from multikernel.weighting import LpNorm


class LpNormSettings(SVMSettings):
    p: Annotated[float, Field(ge=1)]


def fit(setup: TuningSetup, *, kernels: list[KernelSpec], C: list[float], p: float) -> TunedModel:
    return tune_weighted_svm(setup, LpNorm(p), kernels, C)


MODELS = {
    name: ModelSpec(label, fit, LpNormSettings, MKLClassifier, colour, "learned", seconds=0.1, view_power=0.7)
    for name, label, colour in (("mkl_lp", "MKL, Lp norm", "#EE7733"), ("mkl_pg", "MKL P+G", "#E69F00"))
}
