"""The genetic search and the SVM grid search of the thesis, on the samples that its protocol prepares."""

from collections.abc import Callable, Iterator
from itertools import product

import numpy as np
from sklearn.model_selection import GridSearchCV, StratifiedKFold, train_test_split
from sklearn.svm import SVC

from benchmarks.baselines import compute_grams, fit_libsvm
from benchmarks.inputs import Inputs, UnavailableError
from benchmarks.measure import Measurement, compare_costs, measure_cpu_time
from mklstudy.datasets.selection import select_thesis
from mklstudy.studies.thesis.protocol import encode_features
from multikernel import MKLClassifier
from multikernel._svm.splits import draw_holdout
from multikernel.kernels import RBF, Kernel, Linear, Polynomial
from multikernel.weighting import BestSingle, Genetic
from multikernel.weighting.genetic import HOLDOUT_FRACTION

DATASETS = ("heart", "pendigits", "adult", "mushrooms", "fashion")
C_VALUES = [10.0**exponent for exponent in range(-5, 3)]
TIMED_GENERATIONS = 10

Comparison = Callable[[str, np.ndarray, np.ndarray, list[float]], Iterator[Measurement]]


def _run_on_datasets(inputs: Inputs, compare: Comparison) -> Iterator[Measurement]:
    """Call `compare(name, X_train, y_train, rbf_gammas)` for each available data set."""
    for name in DATASETS:
        try:
            dataset = inputs.load_dataset(name)
        except UnavailableError as error:
            yield Measurement(name, f"skipped: {error}")
            continue
        subset = select_thesis(dataset)
        X, y = encode_features(subset), subset.labels
        X_train, _, y_train, _ = train_test_split(X, y, test_size=0.2, stratify=y, random_state=0)
        yield from compare(name, X_train, y_train, [i / (len(dataset.columns) + 1) for i in range(1, 7)])


def _draw_kernels(gammas: list[float]) -> list[Kernel]:
    linear, rng = Linear(), np.random.default_rng(0)
    polynomials = [linear, *(Polynomial(degree, gamma=1.0, coef0=0.0) for degree in (2, 3))]
    families = [[linear], [RBF(gamma) for gamma in gammas], polynomials]
    return [families[index][rng.integers(len(families[index]))] for index in rng.integers(3, size=40)]


def _evolve_with_libsvm(grams: np.ndarray, gram_indices: list[int], y: np.ndarray, n_generations: int) -> list[float]:
    """Return the history of the genetic search, in which gene m weights grams[gram_indices[m]]."""
    method, rng = Genetic(generations=n_generations), np.random.default_rng(0)

    def compute_fitness(individuals: np.ndarray) -> np.ndarray:
        scores = np.zeros(len(individuals))
        for _ in range(method.holdouts):
            train, test = draw_holdout(y, None, HOLDOUT_FRACTION, rng)
            split_grams = grams.take(np.concatenate([train, test]), axis=1).take(train, axis=2)
            for index, weights in enumerate(individuals):
                K = np.tensordot(np.bincount(gram_indices, weights), split_grams, 1)
                svm = fit_libsvm(K[: len(train)], y[train], method.C)
                y_pred = K[len(train) :, svm.support_] @ svm.dual_coef_[0] + svm.intercept_ > 0
                scores[index] += 2 * (y_pred @ y[test]) / (y_pred.sum() + y[test].sum())
        return scores / method.holdouts

    return method.evolve_weights(compute_fitness, len(gram_indices), rng, False).history


def bench_genetic_search(inputs: Inputs) -> Iterator[Measurement]:
    """40 kernels, 18 individuals, 100 generations, 5 holdouts, against stored Gram matrices and one SVC per fit."""
    n_generations = Genetic().generations
    n_timed = n_generations if inputs.all_generations else TIMED_GENERATIONS
    if n_timed < n_generations:
        yield Measurement("baseline", f"{n_timed} generations, scaled to {n_generations}; --full runs all")

    def compare_searches(name: str, X: np.ndarray, y: np.ndarray, gammas: list[float]) -> Iterator[Measurement]:
        X, _, y, _ = train_test_split(X, y, test_size=0.5, stratify=y, random_state=0)
        kernels = _draw_kernels(gammas)
        model = MKLClassifier(kernels, Genetic(random_state=0), normalize=None)
        seconds, _ = measure_cpu_time(lambda: model.fit(X, y), 2.0)
        unique_kernels = list(dict.fromkeys(kernels))
        gram_indices = [unique_kernels.index(kernel) for kernel in kernels]
        gram_seconds, grams = measure_cpu_time(lambda: compute_grams(unique_kernels, X, normalize=False))
        search_seconds, history = measure_cpu_time(lambda: _evolve_with_libsvm(grams, gram_indices, y, n_timed))
        baseline_seconds = gram_seconds + search_seconds * n_generations / n_timed
        yield compare_costs(f"{name}, {len(X)} rows", seconds, baseline_seconds, 10)
        value = f"{model.history_[:n_timed].mean():.3f} against {np.mean(history):.3f}"
        yield Measurement(f"  mean best F1 of {n_timed} generations", value)

    yield from _run_on_datasets(inputs, compare_searches)


def bench_svm_search(inputs: Inputs) -> Iterator[Measurement]:
    """Ten kernels, eight values of C, five folds and a refit, against GridSearchCV(SVC())."""

    def compare_searches(name: str, X: np.ndarray, y: np.ndarray, gammas: list[float]) -> Iterator[Measurement]:
        kernel_params = [{"kernel": "linear"}, *({"kernel": "rbf", "gamma": gamma} for gamma in gammas)]
        kernel_params += [{"kernel": "poly", "gamma": "auto", "degree": degree} for degree in (1, 2, 3)]
        kernels = [Linear(), *(RBF(gamma) for gamma in gammas)]
        kernels += [Polynomial(degree, gamma=1 / X.shape[1], coef0=0.0) for degree in (1, 2, 3)]
        candidates = [{"C": C, **params} for params, C in product(kernel_params, C_VALUES)]
        param_grid = [{key: [value] for key, value in candidate.items()} for candidate in candidates]
        model = MKLClassifier(kernels, BestSingle(), C=C_VALUES, normalize=None, scoring="f1", cv=StratifiedKFold())
        seconds, _ = measure_cpu_time(lambda: model.fit(X, y))
        baseline_seconds, baseline = measure_cpu_time(lambda: GridSearchCV(SVC(), param_grid, scoring="f1").fit(X, y))
        yield compare_costs(f"{name}, {len(X)} rows", seconds, baseline_seconds, 30 if name == "fashion" else 10)
        kernel_index = model.weights_.argmax()
        is_same = bool(kernel_index * len(C_VALUES) + C_VALUES.index(model.C_) == baseline.best_index_)
        value = f"{kernel_params[kernel_index]['kernel']}, C = {model.C_:g}"
        yield Measurement("  selected parameters", value, "the same", is_same)

    yield from _run_on_datasets(inputs, compare_searches)
