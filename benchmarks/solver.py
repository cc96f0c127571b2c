"""A single SVM solve."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.stats import gmean

from benchmarks.baselines import compute_grams, fit_libsvm, solve_with_libsvm
from benchmarks.inputs import Inputs
from benchmarks.measure import Measurement, measure_cpu_time
from multikernel._kernels.matrix import KernelMatrix
from multikernel._svm.base import SVMTask
from multikernel._svm.solver.dual import DualSolution, solve_dual
from multikernel.kernels import RBF, Linear

C_VALUES = (0.01, 0.1, 1.0, 10.0, 100.0)


def _solve_classification(K: np.ndarray, y: np.ndarray, C: float) -> DualSolution:
    task = SVMTask("classification", 2.0 * y - 1, np.ones(len(y)))
    return solve_dual(KernelMatrix.from_array(K), task.make_dual_problem(C))


def bench_single_solve(inputs: Inputs) -> Iterator[Measurement]:
    """A cold start against SVC(kernel="precomputed") on the same matrix, at C = 0.01, 0.1, 1, 10, 100."""
    speedups, relative_gaps = [], []
    for name, kernel_name in [("spambase", "RBF"), ("spambase", "linear"), ("banana", "RBF"), ("ringnorm", "RBF")]:
        for n_samples in (300, 1000, 4000):
            X, y = inputs.load_subsample(name, n_samples)
            (K,) = compute_grams([RBF(1 / X.shape[1]) if kernel_name == "RBF" else Linear()], X)
            for C in C_VALUES:
                seconds, solution = measure_cpu_time(partial(_solve_classification, K, y, C), 0.3)
                speedups.append(measure_cpu_time(partial(fit_libsvm, K, y, C), 0.3)[0] / seconds)
                relative_gaps.append(1 - solution.objective / solve_with_libsvm(K, y, C).objective)
            value = "  ".join(f"{speedup:.1f}x" for speedup in speedups[-len(C_VALUES) :])
            yield Measurement(f"{name}, {kernel_name}, {n_samples} rows", value)
    yield Measurement("minimum", f"{min(speedups):.1f}x", "1x", bool(min(speedups) >= 1))
    yield Measurement("geometric mean", f"{gmean(speedups):.1f}x", "4x", bool(gmean(speedups) >= 4))
    max_gap = max(relative_gaps)
    yield Measurement("largest relative gap to libsvm's objective", f"{max_gap:.1e}", "1e-4", bool(max_gap <= 1e-4))
