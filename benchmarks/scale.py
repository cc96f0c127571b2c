"""Many samples, classes and views, with the exact solver and the low-rank approximation."""

import gzip
from collections.abc import Iterator
from functools import partial

import numpy as np
from sklearn.svm import SVC

from benchmarks.baselines import UniformSVM, compute_grams, fit_libsvm
from benchmarks.estimators import compare_fit_and_predict
from benchmarks.inputs import BASELINE_NORMALIZATION, C, Inputs, make_clusters, make_ten_kernels
from benchmarks.measure import (
    Measurement,
    ResourceUsage,
    call_in_new_process,
    compare_costs,
    measure_cpu_time,
    measure_usage,
)
from multikernel import MKLClassifier
from multikernel.kernels import RBF, kernel_bank
from multikernel.weighting import Alignment, EasyMKL, LpNorm, Uniform

RANK = 2000
_FASHION_TRAIN_SIZE = 60_000


def _fit_mkl(X: np.ndarray, y: np.ndarray, **params: object) -> MKLClassifier:
    return MKLClassifier(make_ten_kernels(X), C=C, random_state=0, **BASELINE_NORMALIZATION, **params).fit(X, y)


def _fit_on_stored_grams(X: np.ndarray, y: np.ndarray) -> object:
    return fit_libsvm(compute_grams(make_ten_kernels(X), X).mean(axis=0), y, C)


def _fit_on_running_sum(X: np.ndarray, y: np.ndarray) -> UniformSVM:
    return UniformSVM(make_ten_kernels(X), X, y, C)


def _measure_usage_after_warm_up(fit: partial) -> ResourceUsage:
    fit.func(*(array[:200] for array in fit.args))
    return measure_usage(fit)._replace(result=None)


def bench_uniform(inputs: Inputs) -> Iterator[Measurement]:
    """Spambase, 3200 rows, ten kernels, against NumPy and SVC. Memory is the increase during the fit."""
    X, y = inputs.load_subsample("spambase", 3200)
    fits = [partial(fit, X, y) for fit in (_fit_mkl, _fit_on_stored_grams, _fit_on_running_sum)]
    seconds = [measure_cpu_time(fit, 2.0)[0] for fit in fits]
    megabytes = [1e3 * call_in_new_process(_measure_usage_after_warm_up, fit).increase_gb for fit in fits]
    yield compare_costs("the mean of ten Gram matrices", seconds[0], seconds[1], 4)
    yield compare_costs("  memory", megabytes[0], megabytes[1], 4, "MB")
    yield compare_costs("a running sum in one Gram matrix", seconds[0], seconds[2], 2)
    yield compare_costs("  memory", megabytes[0], megabytes[2], None, "MB")


def bench_multiclass(inputs: Inputs) -> Iterator[Measurement]:
    """Ten classes, ten kernels, a fit and as many predictions, against a NumPy sum and SVC."""
    for name, sample_counts in [("pendigits", (200, 2000)), ("fashion", (200, 2000, 20_000))]:
        values, y = inputs.load_dataset(name).values, load_original_labels(inputs, name)
        for n_samples in sample_counts:
            X_train, X_test = np.split(values[: 2 * n_samples] / values.max(), 2)
            fits = (partial(fit, X_train, y[:n_samples]) for fit in (_fit_mkl, _fit_on_running_sum))
            yield from compare_fit_and_predict(f"{name}, {n_samples} rows", *fits, X_test)


def load_original_labels(inputs: Inputs, name: str) -> np.ndarray:
    """Return the ten-class labels of pendigits or fashion, which the study's readers merge into two classes."""
    paths = inputs.find_files(name)
    if name == "pendigits":
        return np.concatenate([np.loadtxt(path, int, delimiter=",", usecols=-1) for path in paths])
    labels = [np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=8) for path in paths[1::2]]
    return np.concatenate(labels)


def _fit_fashion(pixels: np.ndarray, y: np.ndarray, n_train: int, params: dict[str, object]) -> ResourceUsage:
    """Measure a fit. The result is the test accuracy and the name of the solver that was used."""
    X = pixels[:n_train] / 255
    _fit_mkl(X[:200], y[:200], **params)
    usage = measure_usage(partial(_fit_mkl, X, y[:n_train], **params))
    accuracy = usage.result.score(pixels[_FASHION_TRAIN_SIZE:] / 255, y[_FASHION_TRAIN_SIZE:])
    return usage._replace(result=(accuracy, "low rank" if usage.result.low_rank_ else "exact"))


def bench_large_exact(inputs: Inputs) -> Iterator[Measurement]:
    """The exact model on 20,000 Fashion-MNIST rows, two classes, ten kernels. Memory is that of the process."""
    fashion = inputs.load_dataset("fashion")
    usage = call_in_new_process(_fit_fashion, fashion.values, fashion.labels, 20_000, {})
    value = f"{usage.cpu_seconds:.1f} s, {usage.peak_gb:.2f} GB, accuracy {usage.result[0]:.4f}"
    yield Measurement("Uniform", value, "6 GB", usage.peak_gb < 6)


def bench_low_rank(inputs: Inputs) -> Iterator[Measurement]:
    """60,000 Fashion-MNIST rows, two classes, ten kernels: wall time on two cores, and the process's memory."""
    fashion = inputs.load_dataset("fashion")
    measure_fit = partial(call_in_new_process, _fit_fashion, fashion.values, fashion.labels, n_threads=2)
    for weighting in (Uniform(), Alignment(), LpNorm()):
        exact_accuracy, _ = measure_fit(5000, {"weighting": weighting}).result
        usage = measure_fit(_FASHION_TRAIN_SIZE, {"weighting": weighting, "rank": RANK, "n_jobs": 2})
        accuracy, solver_name = usage.result
        value = f"{usage.wall_seconds:.1f} s, {usage.peak_gb:.2f} GB; fitted {solver_name}"
        meets_target = usage.wall_seconds <= 120 and usage.peak_gb <= 4
        yield Measurement(f"{weighting}, rank {RANK}", value, "120 s, 4 GB", meets_target)
        value = f"{accuracy:.4f} against {exact_accuracy:.4f}"
        yield Measurement("  test accuracy; exact on 5000 rows", value, "no lower", bool(accuracy >= exact_accuracy))


def _make_gaussian_classes(n_samples: int, n_classes: int, n_features: int) -> tuple[np.ndarray, np.ndarray]:
    """Return overlapping Gaussian classes of equal size."""
    rng, y = np.random.default_rng(0), np.arange(n_samples) % n_classes
    noise = rng.normal(size=(n_samples, n_features))
    return noise + rng.normal(scale=4 / np.sqrt(n_features), size=(n_classes, n_features))[y], y


def bench_low_rank_many_classes(_: Inputs) -> Iterator[Measurement]:
    """50 classes and 10,000 rows: rank=1000 against the exact fit. The target allows for timing noise."""
    X, y = _make_gaussian_classes(10_000, 50, 30)
    seconds, exact_seconds = (measure_cpu_time(partial(MKLClassifier(rank=rank).fit, X, y))[0] for rank in (1000, None))
    yield compare_costs("rank=1000", seconds, exact_seconds, 0.9)


def _fit_many_views(X: np.ndarray, y: np.ndarray) -> MKLClassifier:
    return MKLClassifier(kernel_bank([slice(start, start + 10) for start in range(0, X.shape[1], 10)])).fit(X, y)


def bench_many_views(_: Inputs) -> Iterator[Measurement]:
    """Uniform on 3000 rows and 50 views of five kernels each. Memory is that of the process."""
    for n_classes in (2, 10):
        fit = partial(_fit_many_views, *_make_gaussian_classes(3000, n_classes, 500))
        usage = call_in_new_process(_measure_usage_after_warm_up, fit)
        value = f"{usage.cpu_seconds:.1f} s, {usage.peak_gb:.2f} GB"
        yield Measurement(f"{n_classes} classes", value, "0.5 GB", usage.peak_gb <= 0.5)


def bench_many_classes(_: Inputs) -> Iterator[Measurement]:
    """One inner fold of 68 classes: validation_path on 800 and 200 rows, 20 kernels and four values of C."""
    X, y = _make_gaussian_classes(1000, 68, 200)
    kernels = kernel_bank([slice(start, start + 50) for start in range(0, 200, 50)])
    for weighting in (Uniform(), Alignment(), EasyMKL(), LpNorm(1.5)):
        model = MKLClassifier(kernels, weighting, C=[0.1, 1, 10, 100])
        seconds = measure_cpu_time(partial(model.validation_path, X[:800], y[:800], X[800:]))[0]
        yield Measurement(str(weighting), f"{seconds:.2f} s")


def _fit_clusters(model: MKLClassifier | SVC, n_train: int) -> ResourceUsage:
    """Measure a fit. The result is the predictions on 2000 test samples."""
    X, y = make_clusters(n_train + 2000)
    model.fit(X[:200], y[:200])
    usage = measure_usage(partial(model.fit, X[:n_train], y[:n_train]))
    return usage._replace(result=model.predict(X[n_train:]))


def bench_decomposition(_: Inputs) -> Iterator[Measurement]:
    """One RBF kernel on 50,000 rows in two classes, against SVC with a 3500 MB cache. Memory is that of the process."""
    baseline = call_in_new_process(_fit_clusters, SVC(gamma=1 / 30, C=C, cache_size=3500), 50_000)
    usage = call_in_new_process(_fit_clusters, MKLClassifier([RBF(1 / 30)], C=C, **BASELINE_NORMALIZATION), 50_000)
    yield compare_costs("the default cache", usage.cpu_seconds, baseline.cpu_seconds, 3)
    value = f"{usage.peak_gb:.2f} GB against {baseline.peak_gb:.2f} GB"
    yield Measurement("  memory", value, "4 GB", usage.peak_gb <= 4)
    yield Measurement("  predictions that agree", f"{np.mean(usage.result == baseline.result):.2%}")
