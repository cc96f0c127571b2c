import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics.pairwise import rbf_kernel

from multikernel import LocalizedMKLClassifier, MKLClassifier, MKLRegressor
from multikernel.kernels import RBF, Linear
from multikernel.weighting import Alignment, LpNorm

RNG = np.random.default_rng(0)
X, X_TEST = RNG.normal(2, 1, (1100, 3)), RNG.normal(2, 1, (9, 3))
y = np.digitize(X[:, 0], [1.5, 2.5])


def test_kernel_matrix_is_weighted_sum_of_normalized_kernels():
    X_train = X[:50]
    model = MKLClassifier([Linear(), RBF(0.4)], [1, 3], normalize="mean_diagonal").fit(X_train, y[:50])
    expected = X_TEST @ X_train.T / (X_train**2).sum(axis=1).mean() + 3 * rbf_kernel(X_TEST, X_train, 0.4)
    np.testing.assert_allclose(model.kernel_matrix(X_TEST), expected)
    np.testing.assert_allclose(model.kernel_matrix(sparse.csr_array(X_TEST), against=X_train[:4]), expected[:, :4])


@pytest.mark.parametrize(
    "model",
    [
        MKLClassifier(weighting=LpNorm(1)),
        MKLClassifier(normalize="cosine", combination="square"),
        MKLClassifier(rank=20, random_state=0),
        MKLClassifier("precomputed", Alignment()),
    ],
)
def test_kernel_matrix_reproduces_decision_function(model):
    X_train, X_test = X[:60], X_TEST
    if model.kernels == "precomputed":
        X_train, X_test = (
            np.dstack([samples @ X[:60].T, rbf_kernel(samples, X[:60])]) for samples in (X_train, X_test)
        )
    K = model.fit(X_train, y[:60] > 0).kernel_matrix(X_test)
    np.testing.assert_allclose(
        K[:, model.support_] @ model.dual_coef_[0] + model.intercept_, model.decision_function(X_test)
    )


def test_kernel_matrix_defaults_to_mean_over_class_pairs():
    model = MKLClassifier(weighting=Alignment()).fit(X[:60], y[:60])
    by_pair = np.array([model.kernel_matrix(X_TEST, pair=pair) for pair in range(3)])
    assert not np.allclose(by_pair[0], by_pair[1])
    np.testing.assert_allclose(model.kernel_matrix(X_TEST), by_pair.mean(axis=0))
    with pytest.raises(ValueError, match="3 class pairs"):
        model.kernel_matrix(X_TEST, pair=3)


def test_kernel_matrix_of_large_unpickled_model_requires_against():
    model = MKLRegressor([RBF()]).fit(X, X[:, 0])
    expected, unpickled = model.kernel_matrix(X_TEST), pickle.loads(pickle.dumps(model))
    with pytest.raises(ValueError, match="against=X_train"):
        unpickled.kernel_matrix(X_TEST)
    np.testing.assert_allclose(unpickled.kernel_matrix(X_TEST, against=X), expected)


def test_localized_estimator_has_no_kernel_matrix():
    assert not hasattr(LocalizedMKLClassifier(), "kernel_matrix")
