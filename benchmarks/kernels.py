"""Kernels that are not computed by a matrix product, and the cost of normalize="variance"."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.datasets import make_classification
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics.pairwise import chi2_kernel, laplacian_kernel

from benchmarks.inputs import Inputs
from benchmarks.measure import Measurement, compare_costs, measure_cpu_time
from multikernel import MKLClassifier
from multikernel._kernels.fitting import fit_kernels
from multikernel.kernels import ChiSquare, Kernel, Laplacian, Spectrum


def _compute_gram(kernel: Kernel, X: np.ndarray) -> np.ndarray:
    kernel_set, samples = fit_kernels([kernel], [np.arange(X.shape[1])], X, np.ones(len(X)), None)
    return kernel_set.compute_matrix(np.ones(1), samples, samples)


def _compute_ngram_kernel(strings: Any) -> np.ndarray:
    counts = CountVectorizer(analyzer="char", ngram_range=(5, 5), dtype=np.float64).fit_transform(strings)
    return (counts @ counts.T).toarray()


def bench_kernel_matrices(_: Inputs) -> Iterator[Measurement]:
    """One kernel matrix of 1000 rows, against scikit-learn."""
    rng = np.random.default_rng(0)
    X = rng.random((1000, 500))
    dna = np.array([["".join(rng.choice(list("acgt"), 300))] for _ in range(1000)], dtype=object)
    for case, kernel, data, compute_baseline in [
        ("Laplacian, 500 columns", Laplacian(0.01), X, partial(laplacian_kernel, X, gamma=0.01)),
        ("ChiSquare, 500 columns", ChiSquare(0.01), X, partial(chi2_kernel, X, gamma=0.01)),
        ("Spectrum(5), 300 letters", Spectrum(5), dna, partial(_compute_ngram_kernel, dna[:, 0])),
    ]:
        seconds, actual = measure_cpu_time(partial(_compute_gram, kernel, data))
        baseline_seconds, expected = measure_cpu_time(compute_baseline)
        np.testing.assert_allclose(actual, expected)
        yield compare_costs(case, seconds, baseline_seconds, None)


def bench_variance_normalization(_: Inputs) -> Iterator[Measurement]:
    """One default fit with normalize="variance", against "mean_diagonal"."""
    for n_samples in (150, 400, 3000):
        X, y = make_classification(n_samples, 30, random_state=0)
        seconds, baseline_seconds = (
            measure_cpu_time(partial(MKLClassifier(normalize=normalize).fit, X, y))[0]
            for normalize in ("variance", "mean_diagonal")
        )
        yield compare_costs(f"{n_samples} rows", seconds, baseline_seconds, None)
