"""The methods that solve a sequence of SVMs, against the same outer loops around NumPy and libsvm."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from types import SimpleNamespace

import numpy as np
from sklearn.svm import SVC, SVR, OneClassSVM

from benchmarks.baselines import compute_grams, solve_with_libsvm
from benchmarks.inputs import BASELINE_NORMALIZATION, C, Inputs, make_friedman, make_ten_kernels
from benchmarks.measure import Measurement, compare_costs, measure_cpu_time
from multikernel import LocalizedMKLClassifier, LocalizedMKLOneClass, LocalizedMKLRegressor, MKLClassifier
from multikernel._kernels.column_selection import ColumnSelector
from multikernel._svm.base import draw_seed
from multikernel._svm.gate_descent import INIT_RANGE, GatedObjective, optimize_gate
from multikernel.gating import Softmax
from multikernel.kernels import RBF, Kernel, Linear, Polynomial
from multikernel.weighting import LpNorm
from multikernel.weighting.lpnorm import Iterate

SAMPLE_COUNTS = (500, 3000)
_LOCALIZED_ESTIMATORS = {
    SVC: partial(LocalizedMKLClassifier, C=C),
    SVR: partial(LocalizedMKLRegressor, C=C, normalize_y=False),
    OneClassSVM: LocalizedMKLOneClass,
}


class _NumPyGrams:
    """A NumPy implementation of the methods of `Grams` that `GatedObjective` calls."""

    def __init__(self, kernels: Sequence[Kernel], X: np.ndarray) -> None:
        unique_kernels = list(dict.fromkeys(kernels))
        self.grams, self.buffer = compute_grams(unique_kernels, X), np.empty((len(X), len(X)))
        self.masks = [np.array([kernel is unique for kernel in kernels]) for unique in unique_kernels]

    def build_gated_matrix(self, gates: np.ndarray, buffer: None) -> np.ndarray:
        gates_by_gram = [(gates[mask], K) for mask, K in zip(self.masks, self.grams, strict=True)]
        for start in range(0, len(self.buffer), 16):
            rows = slice(start, start + 16)
            terms = (np.dot(gram_gates[:, rows].T, gram_gates) * K[rows] for gram_gates, K in gates_by_gram)
            self.buffer[rows] = sum(terms, next(terms))
        return self.buffer

    def matvec(self, vectors: np.ndarray) -> np.ndarray:
        for mask, K in zip(self.masks, self.grams, strict=True):
            vectors[mask] = vectors[mask] @ K
        return vectors


def _fit_localized(kernels: Sequence[Kernel], X: np.ndarray, y: np.ndarray, seed: int, svm_class: type) -> np.ndarray:
    return _LOCALIZED_ESTIMATORS[svm_class](kernels, random_state=seed, **BASELINE_NORMALIZATION).fit(X, y).history_


def _fit_localized_baseline(
    kernels: Sequence[Kernel], X: np.ndarray, y: np.ndarray, seed: int, svm_class: type
) -> list:
    defaults, gating = LocalizedMKLClassifier(), Softmax()
    rng = np.random.default_rng(draw_seed(seed))  # The same initialization as the estimator's.
    parameters = rng.uniform(-INIT_RANGE, INIT_RANGE, (len(kernels), X.shape[1] + 1))
    gate_input = gating.fit_feature_map(X, ColumnSelector(X.shape[1]), np.ones(len(X)), seed)(X)
    settings = SimpleNamespace(solve=lambda K, *_: solve_with_libsvm(K, y, C, svm_class=svm_class))
    objective = GatedObjective(_NumPyGrams(kernels, X), None, gating, gate_input, settings)
    return optimize_gate(objective, parameters, defaults.gate_tol, defaults.max_steps)[1]


def _fit_lpnorm(kernels: Sequence[Kernel], X: np.ndarray, y: np.ndarray, method: LpNorm) -> np.ndarray:
    return MKLClassifier(kernels, method, C=C, **BASELINE_NORMALIZATION).fit(X, y).history_


def _fit_lpnorm_baseline(kernels: Sequence[Kernel], X: np.ndarray, y: np.ndarray, method: LpNorm) -> list[float]:
    flat_grams, K = compute_grams(kernels, X).reshape(len(kernels), -1), np.empty((len(X), len(X)))

    def evaluate(indices: np.ndarray, weights: np.ndarray, coefs_init: np.ndarray | None, tols: np.ndarray) -> Iterate:
        np.dot(weights[0], flat_grams, out=K.ravel())
        solution = solve_with_libsvm(K, y, C, min(tols[0], 1e-3))
        K_coef = (flat_grams.reshape(-1, len(X)) @ solution.coef).reshape(len(kernels), -1)
        return Iterate.from_single(weights[0], solution, K_coef @ solution.coef)

    return method.minimize_objective(evaluate, (1, len(kernels)))[1][0]


def _measure_fits(fit: Callable, runs: Sequence[tuple]) -> np.ndarray:
    """Return the mean CPU time, step count and final objective of `fit(*args)`, which returns its history."""
    results = [measure_cpu_time(partial(fit, *args), 3.0) for args in runs]
    return np.mean([(seconds, len(history) - 1, history[-1]) for seconds, history in results], axis=0)


def _compare_fits(
    case: str, fit: Callable, fit_baseline: Callable, runs: Sequence[tuple], target: float = 5
) -> Iterator[Measurement]:
    seconds, n_steps, objective = _measure_fits(fit, runs)
    baseline_seconds, baseline_steps, baseline_objective = _measure_fits(fit_baseline, runs)
    yield compare_costs(case, seconds, baseline_seconds, target)
    value = f"{n_steps:.3g} against {baseline_steps:.3g}; {objective:.5g} against {baseline_objective:.5g}"
    yield Measurement("  steps; objective", value)


def bench_localized_classifier(inputs: Inputs) -> Iterator[Measurement]:
    """Localized MKL at C = 10, against the same descent with NumPy Gram matrices and SVC; means of three seeds."""
    for n_samples in SAMPLE_COUNTS:
        for name, label in [("banana", "three linear"), ("spambase", "quadratic and RBF")]:
            X, y = inputs.load_subsample(name, n_samples)
            kernels = [Linear()] * 3 if name == "banana" else [Polynomial(2, gamma=1.0), RBF(1 / X.shape[1])]
            runs = [(kernels, X, y, seed, SVC) for seed in range(3)]
            case = f"{name}, {label}, {n_samples} rows"
            yield from _compare_fits(case, _fit_localized, _fit_localized_baseline, runs)


def bench_localized_tasks(_: Inputs) -> Iterator[Measurement]:
    """Localized regression and one-class learning on Friedman's problem, against the same descent around libsvm."""
    for n_samples in (200, 2000):
        X, y = make_friedman(n_samples)
        kernels = [RBF(0.025), RBF(0.1), RBF(0.4)]
        for svm_class in (SVR, OneClassSVM):
            case, runs = f"{svm_class.__name__}, {n_samples} rows", [(kernels, X, y, 0, svm_class)]
            yield from _compare_fits(case, _fit_localized, _fit_localized_baseline, runs, 2)


def bench_lpnorm(inputs: Inputs) -> Iterator[Measurement]:
    """LpNorm on spambase, ten kernels, C = 10, against the same iteration with NumPy Gram matrices and SVC."""
    for n_samples in SAMPLE_COUNTS:
        X, y = inputs.load_subsample("spambase", n_samples)
        for p in (1, 2):
            runs = [(make_ten_kernels(X), X, y, LpNorm(p))]
            yield from _compare_fits(f"p = {p}, {n_samples} rows", _fit_lpnorm, _fit_lpnorm_baseline, runs)
