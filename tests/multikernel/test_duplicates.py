import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import StratifiedKFold

from multikernel import MKLClassifier
from multikernel.duplicates import find_near_duplicates
from multikernel.kernels import RBF


def make_replicates(counts, n_features=20, noise=0.1):
    rng, subjects = np.random.default_rng(0), np.repeat(np.arange(len(counts)), counts)
    X = rng.normal(size=(len(counts), n_features))[subjects]
    return X + noise * rng.normal(size=X.shape), subjects


@pytest.mark.parametrize("counts", [[2] * 50, [3] * 10, [20] * 10, [2, 5, 3] + [1] * 100])
@pytest.mark.parametrize("n_features", [20, 600])
def test_find_near_duplicates_recovers_subjects(counts, n_features):
    X, subjects = make_replicates(counts, n_features)
    np.testing.assert_array_equal(find_near_duplicates(X), subjects)


def test_find_near_duplicates_handles_units_missing_values_and_categories():
    rng, (X, subjects) = np.random.default_rng(1), make_replicates([3] * 40, 30)
    X = X * np.logspace(-20, 20, 30) + np.logspace(-18, 22, 30)
    X[:, :5] = rng.integers(30, size=(40, 5))[subjects]
    X[rng.random(X.shape) < 0.1] = np.nan
    X[:, 5], X[:, 6], X[0, 7] = 1, np.nan, np.inf
    original = X.copy()
    np.testing.assert_array_equal(find_near_duplicates(X, range(5)), subjects)
    np.testing.assert_array_equal(X, original)


@pytest.mark.parametrize("container", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array])
def test_find_near_duplicates_accepts_sparse_input(container):
    X, subjects = make_replicates([2] * 40, 1000)
    X = (X + 5) * (np.random.default_rng(1).random((40, 1000)) < 0.1)[subjects]
    np.testing.assert_array_equal(find_near_duplicates(container(X)), subjects)


@pytest.mark.parametrize(("n_subjects", "noise", "min_agreement"), [(60, 0.3, 0.3), (1600, 0.05, 0.99)])
def test_find_near_duplicates_ignores_row_order(n_subjects, noise, min_agreement):
    X, subjects = make_replicates([2] * n_subjects, noise=noise)
    order, labels = np.random.default_rng(1).permutation(len(X)), find_near_duplicates(X)
    assert adjusted_rand_score(labels[order], find_near_duplicates(X[order])) == 1
    assert adjusted_rand_score(labels, subjects) > min_agreement


INDEPENDENT_SAMPLES = {
    "large": lambda rng: rng.normal(size=(4000, 10)),
    "two_columns": lambda rng: rng.normal(size=(300, 2)),
    "binary": lambda rng: rng.random((300, 8)) < 0.5,
    "ordinal": lambda rng: rng.integers(5, size=(300, 4), dtype=np.uint8),
    "few_large_clusters": lambda rng: make_replicates([15] * 4)[0],
    "many_large_clusters": lambda rng: make_replicates([30] * 10)[0],
    "zero_rows": lambda rng: np.r_[np.zeros((5, 200)), rng.poisson(0.1, (200, 200))],
    "missing_views": lambda rng: np.where(np.outer(np.arange(200) < 8, np.arange(50)), np.nan, rng.random((200, 50))),
    "missing_rows": lambda rng: np.r_[np.full((5, 20), np.nan), rng.normal(size=(100, 20))],
    "constant": lambda rng: np.ones((50, 3)),
    "one_row": lambda rng: np.ones((1, 3)),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", INDEPENDENT_SAMPLES)
def test_find_near_duplicates_separates_independent_samples(name):
    X = INDEPENDENT_SAMPLES[name](np.random.default_rng(0))
    np.testing.assert_array_equal(find_near_duplicates(X), np.arange(len(X)))


def test_find_near_duplicates_ignores_sets_that_are_classes():
    X, subjects = make_replicates([10] * 12)
    np.testing.assert_array_equal(find_near_duplicates(X, classes=subjects), np.arange(len(X)))
    np.testing.assert_array_equal(find_near_duplicates(X, classes=subjects % 2), subjects)


def test_svm_folds_keep_near_duplicates_together():
    X, subjects = make_replicates([3] * 40)
    order = np.random.default_rng(1).permutation(len(X))
    X, y = X[order], subjects[order] % 2
    assert MKLClassifier([RBF()], C=[1, 10]).fit(X, y).best_score_ < 0.7
    assert MKLClassifier([RBF()], C=[1, 10], cv=StratifiedKFold()).fit(X, y).best_score_ > 0.9


@pytest.mark.parametrize("seed", range(5))
def test_gross_outliers_are_not_near_duplicates(seed):
    X = np.random.default_rng(seed).normal(size=(72, 4))
    X[:17] *= 1000
    np.testing.assert_array_equal(find_near_duplicates(X), np.arange(72))
