"""Fitting and predicting with MKLClassifier and MKLRegressor, from small data sets to large ones."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.svm import SVC, SVR

from benchmarks.baselines import UniformSVM
from benchmarks.inputs import BASELINE_NORMALIZATION, C, Inputs, make_clusters, make_friedman, make_ten_kernels
from benchmarks.measure import Measurement, compare_costs, measure_cpu_time
from multikernel import MKLClassifier, MKLRegressor
from multikernel.kernels import RBF

SAMPLE_COUNTS = (200, 2000, 20_000)


def _iter_problems() -> Iterator[tuple[str, Any, type, np.ndarray, np.ndarray, np.ndarray]]:
    """Yield a case name, the MKL estimator's class, libsvm's, X_train, y_train, and an X_test of the same size."""
    for name, estimator_class, svm_class, make_data in [
        ("classifier", MKLClassifier, SVC, make_clusters),
        ("regressor", partial(MKLRegressor, normalize_y=False), SVR, make_friedman),
    ]:
        for n_samples in SAMPLE_COUNTS:
            X, y = make_data(2 * n_samples)
            yield f"{name}, {n_samples} rows", estimator_class, svm_class, X[:n_samples], y[:n_samples], X[n_samples:]


def compare_fit_and_predict(
    case: str, fit_model: Callable[[], Any], fit_baseline: Callable[[], Any], X_test: np.ndarray
) -> Iterator[Measurement]:
    """Time both fits, and then both models' predictions on `X_test`."""
    seconds, model = measure_cpu_time(fit_model)
    baseline_seconds, baseline = measure_cpu_time(fit_baseline)
    yield compare_costs(f"{case}, fit", seconds, baseline_seconds, 2)
    seconds, y_pred = measure_cpu_time(partial(model.predict, X_test))
    baseline_seconds, expected = measure_cpu_time(partial(baseline.predict, X_test))
    yield compare_costs("  predict", seconds, baseline_seconds, 2)
    yield Measurement("  predictions that agree", f"{np.mean(np.abs(y_pred - expected) < 0.01):.2%}")


def bench_ten_kernels(_: Inputs) -> Iterator[Measurement]:
    """Ten kernels on simulated data, against a NumPy sum and libsvm."""
    for case, estimator_class, svm_class, X, y, X_test in _iter_problems():
        kernels = make_ten_kernels(X)
        fit_model = partial(estimator_class(kernels, C=C, **BASELINE_NORMALIZATION).fit, X, y)
        yield from compare_fit_and_predict(case, fit_model, partial(UniformSVM, kernels, X, y, C, svm_class), X_test)


def bench_one_kernel(_: Inputs) -> Iterator[Measurement]:
    """One RBF kernel on the same data, against libsvm's built-in one, which evaluates only the rows that it needs."""
    for case, estimator_class, svm_class, X, y, X_test in _iter_problems():
        model = estimator_class([RBF(1 / X.shape[1])], C=C, **BASELINE_NORMALIZATION)
        baseline = svm_class(gamma=1 / X.shape[1], C=C, cache_size=4000)
        yield from compare_fit_and_predict(case, partial(model.fit, X, y), partial(baseline.fit, X, y), X_test)
