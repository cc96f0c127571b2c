"""An SVM with the single kernel that has the best validation score."""

from itertools import product
from typing import Any

import numpy as np

from mklstudy.models.definition import ModelSpec
from mklstudy.models.kernel_svm import SVMSettings, add_svm_details, compute_path_outputs, fit_svm, make_svm_factory
from mklstudy.models.training import KernelSpec, TrainingData, TunedModel, TuningSetup
from mklstudy.models.tuning import Params, SearchSpace, make_grid, tune_model
from multikernel import MKLClassifier
from multikernel.weighting import BestSingle


def make_svm_space(setup: TuningSetup, kernels: list[KernelSpec], C: list[float]) -> SearchSpace:
    """Return the search space over kernels and C, ordered by kernel kind, then by C, then by kernel."""
    make_svm, kernels_by_label = make_svm_factory(setup), {spec.label: spec for spec in kernels}
    kinds = [spec.kind for spec in kernels]
    order = sorted(product(range(len(kernels)), range(len(C))), key=lambda pair: (kinds.index(kinds[pair[0]]), pair[1]))

    def fit_candidate(data: TrainingData, params: Params) -> Any:
        svm_params = {key: value for key, value in params.items() if key != "kernel"}
        return fit_svm(data, make_svm(data, [kernels_by_label[params["kernel"]]], **svm_params))

    def validate(data: TrainingData, X_val: np.ndarray) -> list[np.ndarray]:
        outputs = list(compute_path_outputs(data, make_svm(data, kernels, weighting=BestSingle(), C=C), X_val))
        return [outputs[kernel_index * len(C) + C_index] for kernel_index, C_index in order]

    candidates = [{"kernel": kernels[kernel_index].label, "C": C[C_index]} for kernel_index, C_index in order]
    return SearchSpace(candidates, fit_candidate, validate)


def fit(setup: TuningSetup, *, kernels: list[KernelSpec], C: list[float]) -> TunedModel:
    tuned = tune_model(setup, make_svm_space(setup, kernels, C), holdout_grid=make_grid(rank=setup.ranks))
    best_kernel = next(spec for spec in kernels if spec.label == tuned.search_result.best_params["kernel"])
    return add_svm_details(tuned, [best_kernel], len(setup.data.y))


MODELS = {
    "svm": ModelSpec("SVM", fit, SVMSettings, MKLClassifier, "#0077BB", seconds=0.08),
    "svm_l": ModelSpec("SVM L", fit, SVMSettings, MKLClassifier, "#6699CC", seconds=0.03),
    "svm_p": ModelSpec("SVM P", fit, SVMSettings, MKLClassifier, "#009988", seconds=0.03),
    "svm_g": ModelSpec("SVM G", fit, SVMSettings, MKLClassifier, "#004488", seconds=0.03),
}
