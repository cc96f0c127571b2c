import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import make_classification

from multikernel import LocalizedMKLClassifier, MKLClassifier, MKLRegressor
from multikernel.kernels import RBF, Linear
from multikernel.weighting import Alignment, BestSingle, EasyMKL, Genetic, LpNorm

X, y = make_classification(120, 6, n_informative=4, n_classes=4, random_state=0)
X_TRAIN, X_VALID = X[:90], 3 * X[90:] + 1  # A leak of X_VALID into the fit would change the kernel widths.
C_VALUES = [10, 0.1, 1]


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    "model",
    [
        *[MKLClassifier(weighting=method) for method in (None, Alignment(), EasyMKL(), Genetic(4, 2))],
        MKLClassifier(weighting=LpNorm(tol=1e-10)),
        LocalizedMKLClassifier(gate_tol=0.1),
    ],
    ids=repr,
)
def test_validation_path_matches_separate_fits(model, n_classes):
    labels, weights = y[:90] % n_classes, np.arange(90) % 3
    model = clone(model).set_params(tol=1e-8, random_state=0, class_weight="balanced")
    path = clone(model).set_params(C=C_VALUES).validation_path(X_TRAIN, labels, X_VALID, weights)
    expected = [model.set_params(C=C).fit(X_TRAIN, labels, weights).decision_function(X_VALID) for C in C_VALUES]
    np.testing.assert_allclose(path, [expected], atol=2e-3)


def test_validation_path_covers_each_single_kernel_without_fitting_estimator():
    kernels, target = [RBF(), Linear()], 50 * X_TRAIN[:, 0] ** 2 + 7
    model = MKLRegressor(kernels, BestSingle(), C=C_VALUES, tol=1e-8)
    expected = [
        [MKLRegressor([kernel], C=C, tol=1e-8).fit(X_TRAIN, target).predict(X_VALID) for C in C_VALUES]
        for kernel in kernels
    ]
    np.testing.assert_allclose(model.validation_path(X_TRAIN, target, X_VALID), expected, atol=1e-3)
    assert vars(model).keys() == model.get_params(deep=False).keys()


def test_validation_path_of_precomputed_kernels_matches_computed_kernels():
    K = (X @ X_TRAIN.T)[:, :, None]
    precomputed_path = MKLClassifier("precomputed", C=C_VALUES, tol=1e-8).validation_path(K[:90], y[:90], K[90:])
    computed_path = MKLClassifier([Linear()], C=C_VALUES, tol=1e-8).validation_path(X_TRAIN, y[:90], X[90:])
    np.testing.assert_allclose(precomputed_path, computed_path, atol=1e-4)
