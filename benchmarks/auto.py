"""The automatic estimators against their baselines, and on large problems."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.datasets import make_friedman1
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score
from sklearn.pipeline import make_pipeline

from benchmarks.development import (
    DevelopmentSet,
    cross_validate_classifier,
    fit_study_stacking,
    load_development_sets,
    score_probabilities,
    time_first_splits,
    warm_up,
)
from benchmarks.inputs import Inputs
from benchmarks.measure import Measurement, ResourceUsage, call_in_new_process, compare_costs, measure_usage
from benchmarks.peers import find_peer_python, run_peer_script
from benchmarks.scale import load_original_labels
from multikernel import AutoMKLClassifier, AutoMKLRegressor, AutoMKLSurvival
from multikernel.preparation import ViewScaler
from multikernel.survival import make_survival_target


def _compute_mean_f1(datasets: list[DevelopmentSet]) -> float:
    return float(np.mean([cross_validate_classifier(dataset)[0] for dataset in datasets]))


def bench_scores(inputs: Inputs) -> Iterator[Measurement]:
    """AutoMKLClassifier on the development sets' stored folds."""
    scores = {dataset.name: cross_validate_classifier(dataset) for dataset in load_development_sets(inputs)}
    yield from (Measurement(f"  {name}", f"F1 {f1:.1f}, skill {skill:.1f}") for name, (f1, skill) in scores.items())
    f1, skill = np.mean(list(scores.values()), axis=0)
    yield Measurement("mean macro F1", f"{f1:.2f}", "75.9", bool(f1 >= 75.9))
    yield Measurement("mean skill", f"{skill:.2f}", "51.4", bool(skill >= 51.4))


def bench_stacking(inputs: Inputs) -> Iterator[Measurement]:
    """The first split of each development set, against the comparison's `stacking`."""
    datasets = load_development_sets(inputs)
    seconds = time_first_splits(datasets, lambda dataset, train: dataset.fit(AutoMKLClassifier, train))
    baseline_seconds = time_first_splits(
        datasets, lambda dataset, train: fit_study_stacking(dataset, train, [*map(str, np.unique(dataset.y))])
    )
    yield compare_costs("all fits", seconds, baseline_seconds, 10)


def bench_xrfm(inputs: Inputs) -> Iterator[Measurement]:
    """The first split of each development set, against xRFM on ViewScaler's features, bagged over three folds."""
    python, datasets = find_peer_python(inputs), load_development_sets(inputs)
    seconds, scores, y_tests = 0.0, [], []
    for dataset in datasets:
        _, train, test = next(dataset.iter_splits())
        usage = measure_usage(partial(dataset.fit, AutoMKLClassifier, train))
        seconds += usage.cpu_seconds
        scores.append(score_probabilities(dataset.y[test], usage.result.predict_proba(dataset.X[test])))
        features = ViewScaler(dataset.views, balance=True).fit(dataset.X[train]).transform(dataset.X).astype("float32")
        np.savez(
            inputs.temp_dir / dataset.name, X_train=features[train], y_train=dataset.y[train], X_test=features[test]
        )
        y_tests.append(dataset.y[test])
    peer = run_peer_script(python, "xrfm_worker.py", *(inputs.temp_dir / f"{dataset.name}.npz" for dataset in datasets))
    peer_scores = [score_probabilities(y, np.array(p)) for y, p in zip(y_tests, peer["probabilities"], strict=True)]
    yield compare_costs(peer["name"], seconds, peer["seconds"], 1)
    for name, score, peer_score in zip(("macro F1", "skill"), np.mean(scores, 0), np.mean(peer_scores, 0), strict=True):
        yield Measurement(f"mean {name}", f"{score:.2f} against {peer_score:.2f}", "higher", bool(score > peer_score))


def bench_regression(inputs: Inputs) -> Iterator[Measurement]:
    """Mean R² of the pooled predictions on the regression development sets, against ridge and `stacking`."""
    scores = []
    for dataset in load_development_sets(inputs, "regression"):
        X, y, predictions = dataset.X, dataset.y, np.empty((3, len(dataset.y)))
        for _, train, test in dataset.iter_splits():
            ridge = make_pipeline(ViewScaler(dataset.views), RidgeCV(np.logspace(-4, 6, 21))).fit(X[train], y[train])
            predictions[0, test] = dataset.fit(AutoMKLRegressor, train).predict(X[test])
            predictions[1, test] = ridge.predict(X[test])
            predictions[2, test] = fit_study_stacking(dataset, train, []).predict(X[test])[0]
        scores.append([r2_score(y, y_pred) for y_pred in predictions])
    score, *baseline_scores = np.mean(scores, axis=0)
    for name, baseline in zip(("ridge", "stacking"), baseline_scores, strict=True):
        yield Measurement(name, f"{score:.3f} against {baseline:.3f}", "no lower", bool(score >= baseline))


def bench_survival(inputs: Inputs) -> Iterator[Measurement]:
    """AutoMKLSurvival's C-index on the stored folds; the first splits against scikit-survival's forest of 100 trees."""
    from sksurv.ensemble import RandomSurvivalForest

    datasets, multiview_scores = load_development_sets(inputs, "survival"), []
    for dataset in datasets:
        splits = dataset.iter_splits()
        scores = [
            dataset.fit(AutoMKLSurvival, train).score(dataset.X[test], dataset.y[test]) for _, train, test in splits
        ]
        multiview_scores += [100 * np.mean(scores)] if len(dataset.views) > 1 else []
        yield Measurement(f"  {dataset.name}", f"C-index {100 * np.mean(scores):.1f}")
    mean = np.mean(multiview_scores)
    yield Measurement("mean C-index of the multi-view sets", f"{mean:.2f}", "63.5", bool(mean >= 63.5))
    forest = make_pipeline(SimpleImputer(), RandomSurvivalForest(100, random_state=0))
    seconds = time_first_splits(datasets, lambda dataset, train: dataset.fit(AutoMKLSurvival, train))
    forest_seconds = time_first_splits(datasets, lambda dataset, train: forest.fit(dataset.X[train], dataset.y[train]))
    yield compare_costs("random survival forest", seconds, forest_seconds, 10)


def bench_first_fit(inputs: Inputs) -> Iterator[Measurement]:
    """The first fit after installing, with an empty numba cache: wall time, imports included."""
    for name, max_seconds in (("AutoMKLClassifier", 6), ("MKLClassifier", 15)):
        data = "sklearn.datasets.load_wine(return_X_y=True)"
        command = [sys.executable, "-c", f"import multikernel, sklearn.datasets; multikernel.{name}().fit(*{data})"]
        start = time.perf_counter()
        subprocess.run(command, env=os.environ | {"NUMBA_CACHE_DIR": str(inputs.temp_dir / name)}, check=True)
        seconds = time.perf_counter() - start
        yield Measurement(name, f"{seconds:.1f} s", f"{max_seconds} s", seconds <= max_seconds)


def _add_noise_views(dataset: DevelopmentSet) -> DevelopmentSet:
    view_sizes = [5, 5, 200, 200, 2000]
    noise = np.random.default_rng(0).normal(size=(len(dataset.y), sum(view_sizes)))
    noise_views = np.split(dataset.X.shape[1] + np.arange(sum(view_sizes)), np.cumsum(view_sizes)[:-1])
    views = dataset.views | {f"noise {index}": columns for index, columns in enumerate(noise_views)}
    return dataset._replace(X=np.hstack([dataset.X, noise]), views=views)


def _mask_views(dataset: DevelopmentSet, impute: bool) -> DevelopmentSet:
    """Replace 30% of the views by NaN, or by their mean if `impute`. Each sample keeps at least one view."""
    rng, X = np.random.default_rng(0), dataset.X.copy()
    missing_mask = rng.random((len(X), len(dataset.views))) < 0.3
    all_missing = missing_mask.all(axis=1)
    missing_mask[all_missing, rng.integers(len(dataset.views), size=all_missing.sum())] = False
    for is_missing, columns in zip(missing_mask.T, dataset.views.values(), strict=True):
        X[np.ix_(is_missing, columns)] = np.nanmean(X[np.ix_(~is_missing, columns)], axis=0) if impute else np.nan
    return dataset._replace(X=X)


def bench_robustness(inputs: Inputs) -> Iterator[Measurement]:
    """Mean macro F1 on the development sets with five noise views added, and with 30% of the views missing."""
    datasets = load_development_sets(inputs)
    noisy_datasets = [_add_noise_views(dataset) for dataset in datasets]
    f1, noisy_f1 = _compute_mean_f1(datasets), _compute_mean_f1(noisy_datasets)
    yield Measurement("five noise views", f"{noisy_f1:.2f} against {f1:.2f}", "within 1", f1 - noisy_f1 < 1)
    max_contribution = max(
        contribution
        for dataset in noisy_datasets
        for name, contribution in dataset.fit(AutoMKLClassifier, np.arange(len(dataset.y))).view_contributions_.items()
        if name.startswith("noise")
    )
    yield Measurement("  their largest contribution", f"{max_contribution:.2%}", "1%", max_contribution < 0.01)
    missing_f1, imputed_f1 = (
        _compute_mean_f1([_mask_views(dataset, impute) for dataset in datasets]) for impute in (False, True)
    )
    value = f"{missing_f1:.2f} against {imputed_f1:.2f}"
    yield Measurement("missing views; mean imputation", value, "higher", bool(missing_f1 > imputed_f1))


def _fit_and_score(model: Any, X: np.ndarray, y: np.ndarray, n_train: int) -> ResourceUsage:
    warm_up()
    usage = measure_usage(partial(model.fit, X[:n_train], y[:n_train]))
    return usage._replace(result=model.score(X[n_train:], y[n_train:]))


def _measure_large_fit(
    case: str, model: Any, data: tuple, n_train: int, max_seconds: float | None = None, max_gb: float | None = None
) -> tuple[Measurement, float]:
    """Fit on two threads in a new process; return the resource usage and the score on the remaining samples."""
    usage = call_in_new_process(_fit_and_score, model.set_params(n_jobs=2, verbose=False), *data, n_train, n_threads=2)
    value = f"{usage.wall_seconds:.1f} s, {usage.peak_gb:.2f} GB, score {usage.result:.4f}"
    if max_seconds is None:
        return Measurement(case, value), usage.result
    target = f"{max_seconds:g} s, {max_gb:g} GB" if max_gb else f"{max_seconds:g} s"
    meets_target = usage.wall_seconds <= max_seconds and usage.peak_gb <= (max_gb or np.inf)
    return Measurement(case, value, target, meets_target), usage.result


def _make_problem(n_samples: int, n_views: int, view_size: int, n_classes: int, shift: float) -> tuple[Any, tuple]:
    """Return a classifier, and data in which every view is informative, so that none is screened out."""
    rng, n_features = np.random.default_rng(0), n_views * view_size
    y = rng.integers(n_classes, size=n_samples)
    X = rng.normal(size=(n_samples, n_features)) + shift * rng.normal(size=(n_classes, n_features))[y]
    return AutoMKLClassifier(list(np.arange(n_features).reshape(n_views, view_size))), (X, y)


def bench_sizes(_: Inputs) -> Iterator[Measurement]:
    """Simulated data: wall time on two cores, the process's memory, and the test score."""
    yield _measure_large_fit("5000 rows, 5 views of 100 columns", *_make_problem(5500, 5, 100, 5, 0.1), 5000, 10, 2)[0]
    yield _measure_large_fit("300 rows, 500 views of 20 columns", *_make_problem(400, 500, 20, 2, 0.2), 300, 10)[0]
    yield _measure_large_fit("3000 rows, 3 views, 100 classes", *_make_problem(3500, 3, 30, 100, 0.5), 3000)[0]
    model, (X, y) = _make_problem(5500, 5, 100, 5, 0.1)
    times, censoring_times = np.random.default_rng(1).exponential([np.exp(-y / 2), np.ones(len(y))])
    data = X, make_survival_target(times < censoring_times, np.minimum(times, censoring_times))
    yield _measure_large_fit("survival, 5000 rows, 5 views", AutoMKLSurvival(model.views), data, 5000, 20, 2)[0]


def bench_fashion(inputs: Inputs) -> Iterator[Measurement]:
    """Fashion-MNIST, 60,000 rows and ten classes: wall time on two cores, and the process's memory."""
    data = inputs.load_dataset("fashion").values, load_original_labels(inputs, "fashion")
    measurement, accuracy = _measure_large_fit("one view of raw pixels", AutoMKLClassifier(), data, 60_000, 141, 3)
    yield measurement
    yield Measurement("  test accuracy", f"{accuracy:.4f}", "0.9048", accuracy >= 0.9048)


def bench_many_samples(_: Inputs) -> Iterator[Measurement]:
    """Friedman's first regression problem, whose best R² is 0.96: wall time on two cores, and the process's memory."""
    data = make_friedman1(102_000, noise=1.0, random_state=0)
    yield _measure_large_fit("100,000 rows", AutoMKLRegressor(), data, 100_000)[0]
