"""Code shared by the kernel SVMs: building the kernels, selecting C and describing the fit."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import PositiveFloat

from mklstudy.fields import SortedUniqueList, StrictModel
from mklstudy.models.predictor import BaseLearner, convert_votes
from mklstudy.models.training import KernelSpec, TrainingData, TunedModel, TuningSetup
from mklstudy.models.tuning import SearchSpace, make_grid, tune_model
from multikernel import MKLClassifier, MKLRegressor
from multikernel.kernels import RBF, Linear, Polynomial

_KERNEL_CLASSES: dict[str, Any] = {"linear": Linear, "polynomial": Polynomial, "rbf": RBF}

# Takes training data, kernel specifications and further parameters, and returns an unfitted estimator.
SVMFactory = Callable[..., Any]


class SVMSettings(StrictModel):
    """The settings of every SVM. Each study has its own way to specify the kernels, and may set C."""

    C: SortedUniqueList[PositiveFloat] = []


def make_svm_factory(
    setup: TuningSetup, classifier: Any = MKLClassifier, regressor: Any = MKLRegressor, **fixed_params: Any
) -> SVMFactory:
    """Return a factory of `classifier` or `regressor` instances with `fixed_params`."""

    def make_svm(data: TrainingData, specs: Sequence[KernelSpec], **params: Any) -> Any:
        kernels = [
            _KERNEL_CLASSES[spec.kind](columns=data.get_view_features(spec.view), view=spec.view, **spec.options)
            for spec in specs
        ]
        defaults = {"normalize": setup.normalize, "n_jobs": data.threads, "random_state": data.seed}
        return data.make_estimator(classifier, regressor, kernels=kernels, **defaults | fixed_params | params)

    return make_svm


def fit_svm(data: TrainingData, svm: Any) -> BaseLearner:
    """Fit `svm`. Its internal splits respect `data.groups`."""
    return BaseLearner(svm.fit(data.X, data.y, groups=data.groups), uses_votes=True)


def compute_path_outputs(data: TrainingData, svm: Any, X_val: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the outputs on `X_val` for each weighting candidate of `svm` (outer loop) and each C (inner loop)."""
    convert = data.task.select(classification=convert_votes, regression=lambda y_pred: y_pred[:, None])
    for path in svm.validation_path(data.X, data.y, X_val, groups=data.groups):
        yield from map(convert, path)


def tune_weighted_svm(setup: TuningSetup, weighting: Any, kernels: Sequence[KernelSpec], C: list[float]) -> TunedModel:
    """Tune an SVM whose kernel weights come from `weighting`. It is low-rank if `setup.ranks` is not empty."""
    make_svm = make_svm_factory(setup, weighting=weighting, weight_rows=setup.weight_sample_size)
    return tune_svm(setup, make_svm, kernels, C, setup.ranks)


def tune_svm(
    setup: TuningSetup, make_svm: SVMFactory, kernels: Sequence[KernelSpec], C: list[float], ranks: Sequence[int] = ()
) -> TunedModel:
    """Select C on the folds and one of `ranks` on the holdout split, and refit on all samples.

    The nested splits select C with uniform kernel weights, since learning the weights takes most of the time.
    """
    make_uniform_svm = make_svm_factory(setup)
    space = SearchSpace(
        make_grid(C=C),
        fit_candidate=lambda data, params: fit_svm(data, make_svm(data, kernels, **params)),
        validate=lambda data, X_val: compute_path_outputs(data, make_svm(data, kernels, C=C), X_val),
        validate_nested=lambda data, X_val: compute_path_outputs(data, make_uniform_svm(data, kernels, C=C), X_val),
    )
    return add_svm_details(tune_model(setup, space, holdout_grid=make_grid(rank=ranks)), kernels, len(setup.data.y))


def add_svm_details(tuned: TunedModel, kernels: Sequence[KernelSpec], n_samples: int) -> TunedModel:
    """Return `tuned` with the attributes of its SVM that the report shows."""
    svm = tuned.estimator
    details = {
        "kernels": [spec.label for spec in kernels],
        "views": [spec.view for spec in kernels],
        "weights": _average_subproblems(svm.weights_),
        "history": svm.history_ if np.ndim(svm.weights_) == 1 else [],
        "support_fraction": len(svm.support_) / n_samples,
    }
    if hasattr(svm, "trace_shares_"):
        details["trace_shares"] = _average_subproblems(svm.trace_shares_)
    if getattr(svm, "low_rank_", False):
        details["rank"] = svm.rank
    return replace(tuned, details=details)


def _average_subproblems(values: np.ndarray) -> np.ndarray:
    """Reduce (n_kernels,) or (n_subproblems, n_kernels) to (1, n_kernels)."""
    return np.atleast_2d(values).mean(axis=0, keepdims=True)
