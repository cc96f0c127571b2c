"""A fitted estimator keeps no reference to the arguments of `fit`."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import multikernel
from multikernel.kernels import RBF, Linear

ESTIMATORS = {
    "svc": lambda: multikernel.MKLClassifier([Linear(), RBF()], normalize=None),
    "svr": lambda: multikernel.MKLRegressor([Linear(), RBF()], epsilon=0),
    "localized": lambda: multikernel.LocalizedMKLClassifier([Linear(), RBF()]),
    "auto_classifier": multikernel.AutoMKLClassifier,
    "auto_regressor": multikernel.AutoMKLRegressor,
}


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, lambda X: pd.DataFrame(X, copy=False)])
@pytest.mark.parametrize("name", ESTIMATORS)
def test_fit_copies_its_arguments(name, container):
    rng = np.random.default_rng(0)
    values, y, weights = rng.normal(size=(40, 4)), np.arange(40.0) % 2, rng.uniform(1, 2, 40)
    X = container(values)
    model = ESTIMATORS[name]().fit(X, y, sample_weight=weights)
    expected = pickle.dumps(model)
    for array in (X.data if sparse.issparse(X) else values, y, weights):
        array *= 3
    assert pickle.dumps(model) == expected


def test_kernel_matrix_ignores_later_changes_to_large_X():
    X = np.random.default_rng(0).normal(size=(1100, 4))
    model, X_new = multikernel.MKLClassifier([RBF()]).fit(X, X[:, 0] > 0), X[:5].copy()
    expected = model.kernel_matrix(X_new)
    X *= 3
    np.testing.assert_array_equal(model.kernel_matrix(X_new), expected)
