"""How each estimator's run time grows with the numbers of samples, features, classes and views."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier

from benchmarks.inputs import Inputs
from benchmarks.measure import Measurement, measure_cpu_time
from multikernel import (
    AutoMKLClassifier,
    AutoMKLRegressor,
    LocalizedMKLClassifier,
    LocalizedMKLOneClass,
    LocalizedMKLRegressor,
    MKLClassifier,
    MKLRegressor,
)
from multikernel.kernels import RBF, kernel_bank
from multikernel.weighting import Alignment, BestSingle, EasyMKL, Genetic, LpNorm


class ProblemSize(NamedTuple):
    n_samples: int = 400
    n_features: int = 60
    n_classes: int = 3
    n_views: int = 3


def _make_localized(estimator_class: type, views: list[np.ndarray]) -> Any:
    return estimator_class([RBF(columns=view) for view in views], max_steps=20, random_state=0)


ESTIMATORS: dict[str, Callable[[list[np.ndarray]], Any]] = {
    "AutoMKLClassifier": AutoMKLClassifier,
    "AutoMKLRegressor": AutoMKLRegressor,
    "Uniform": lambda views: MKLClassifier(kernel_bank(views)),
    "Alignment": lambda views: MKLClassifier(kernel_bank(views), Alignment()),
    "EasyMKL": lambda views: MKLClassifier(kernel_bank(views), EasyMKL()),
    "LpNorm": lambda views: MKLClassifier(kernel_bank(views), LpNorm()),
    "BestSingle": lambda views: MKLClassifier(kernel_bank(views), BestSingle()),
    "Genetic, 5 generations": lambda views: MKLClassifier(kernel_bank(views), Genetic(generations=5, random_state=0)),
    "MKLRegressor, LpNorm": lambda views: MKLRegressor(kernel_bank(views), LpNorm()),
    "LocalizedMKLClassifier": partial(_make_localized, LocalizedMKLClassifier),
    "LocalizedMKLRegressor": partial(_make_localized, LocalizedMKLRegressor),
    "LocalizedMKLOneClass": partial(_make_localized, LocalizedMKLOneClass),
}


def _time_fit_and_predict(make_model: Callable[[list[np.ndarray]], Any], size: ProblemSize) -> float:
    """Time a fit and as many predictions, on features that are noisy nonlinear mixtures of five latent factors."""
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(2 * size.n_samples, 5))
    X = np.tanh(factors @ rng.normal(size=(5, size.n_features))) + rng.normal(0, 0.5, (len(factors), size.n_features))
    y = factors[:, 0] + factors[:, 1] * factors[:, 2]
    model = make_model(np.array_split(np.arange(size.n_features), size.n_views))
    if is_classifier(model):
        y = y.argsort().argsort() * size.n_classes // len(y)
    return measure_cpu_time(lambda: model.fit(X[::2], y[::2]).predict(X[1::2]), 0.2)[0]


def bench_tenfold_growth(_: Inputs) -> Iterator[Measurement]:
    """The time for 400 rows, 60 columns, 3 classes and 3 views, and its factor for ten times as many of each."""
    base_size = ProblemSize()
    larger_sizes = {field: base_size._replace(**{field: 10 * value}) for field, value in base_size._asdict().items()}
    for name, make_model in ESTIMATORS.items():
        seconds = _time_fit_and_predict(make_model, base_size)
        factors = ", ".join(
            f"{field} {_time_fit_and_predict(make_model, size) / seconds:.1f}" for field, size in larger_sizes.items()
        )
        yield Measurement(name, f"{1000 * seconds:.0f} ms; {factors}")
