import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import make_classification, make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC, SVR, OneClassSVM

from multikernel import LocalizedMKLOneClass, MKLClassifier, MKLRegressor
from multikernel._kernels import grams
from multikernel.kernels import RBF, Linear, kernel_bank

X, y = make_classification(400, 6, n_informative=4, n_classes=3, flip_y=0.1, shuffle=False, random_state=0)
SMALL_CACHE = {"cache_size": 0.05, "normalize": None, "tol": 1e-6}  # Fits the kernel matrix of 79 samples.


def measure_peak_bytes(model, X, y):
    tracemalloc.start()
    model.fit(X, y)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak_bytes


@pytest.mark.slow
@pytest.mark.parametrize("C", [1e-3, 1, 30])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_decomposition_classifier_matches_libsvm(kernel, C):
    sample_weight = 1.0 + np.arange(400) % 3
    model = MKLClassifier([Linear() if kernel == "linear" else RBF(0.1)], C=C, **SMALL_CACHE).fit(X, y, sample_weight)
    reference = SVC(kernel=kernel, gamma=0.1, C=C, tol=1e-6, decision_function_shape="ovo").fit(X, y, sample_weight)
    np.testing.assert_allclose(model.expansion_(X), -reference.decision_function(X), atol=5e-3)


def test_decomposition_regressor_matches_libsvm_on_sparse_input():
    model = MKLRegressor([RBF(0.1)], normalize_y=False, **SMALL_CACHE).fit(sparse.csr_array(X), X[:, 0] ** 2)
    np.testing.assert_allclose(model.predict(X), SVR(gamma=0.1, tol=1e-6).fit(X, X[:, 0] ** 2).predict(X), atol=1e-4)


def test_decomposition_one_class_matches_libsvm():
    model = LocalizedMKLOneClass([RBF(0.1)], **SMALL_CACHE).fit(X)
    reference = OneClassSVM(gamma=0.1, tol=1e-6).fit(X)
    np.testing.assert_allclose(model.decision_function(X), reference.decision_function(X), atol=1e-4)


def test_decomposition_cv_scores_match_full_matrix():
    model = MKLClassifier(C=[0.1, 1, 10], cv=2, scoring="roc_auc", tol=1e-6)
    expected = model.fit(X, y == 0).cv_scores_
    np.testing.assert_allclose(model.set_params(cache_size=0.1).fit(X, y == 0).cv_scores_, expected, atol=1e-4)


def test_on_demand_kernel_rows_match_libsvm(monkeypatch):
    monkeypatch.setattr(grams, "_MIN_ON_DEMAND_SAMPLES", 100)
    # The cache fits the kernel matrix of one class pair, but not that of all samples.
    model = MKLClassifier([RBF(0.1)], **SMALL_CACHE | {"cache_size": 1}).fit(X, y)
    expected = SVC(gamma=0.1, tol=1e-6).fit(X, y).decision_function(X)
    np.testing.assert_allclose(model.decision_function(X), expected, atol=1e-4)


def test_decomposition_max_iter_counts_all_rounds():
    with pytest.warns(ConvergenceWarning, match="after 150 iterations"):
        MKLClassifier([RBF(0.1)], max_iter=150, **SMALL_CACHE).fit(X, y == 0)


def test_decomposition_has_bounded_memory_and_is_independent_of_n_jobs():
    X_moons, y_moons = make_moons(8000, noise=0.2, random_state=0)
    serial, parallel = (MKLClassifier([RBF(2.0)], cache_size=5, n_jobs=n_jobs) for n_jobs in (1, 2))
    parallel.fit(X_moons, y_moons)
    assert measure_peak_bytes(serial, X_moons, y_moons) < 30e6  # The full kernel matrix takes 512 MB.
    np.testing.assert_array_equal(serial.dual_coef_, parallel.dual_coef_)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_fixed_weights_do_not_cache_pairwise_values_of_many_views(n_classes):
    X_wide, labels = np.random.default_rng(0).normal(size=(1000, 100)), np.arange(1000) % n_classes
    model = MKLClassifier(kernel_bank([[column, column + 1] for column in range(0, 100, 2)], [RBF()]))
    model.fit(X_wide[:30], labels[:30])
    assert measure_peak_bytes(model, X_wide, labels) < 100e6  # The inner products of all views take 400 MB.
