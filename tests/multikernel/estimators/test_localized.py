import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import make_blobs, make_circles
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC, SVR, OneClassSVM

from multikernel import (
    LocalizedMKLClassifier,
    LocalizedMKLOneClass,
    LocalizedMKLRegressor,
    MKLClassifier,
    MKLRegressor,
)
from multikernel._kernels.column_selection import ColumnSelector
from multikernel._kernels.fitting import fit_kernels
from multikernel._kernels.grams import Grams
from multikernel._svm.base import SolverSettings, SVMTask
from multikernel._svm.gate_descent import GatedObjective
from multikernel.gating import KernelGate, Sigmoid, Softmax
from multikernel.kernels import RBF, Linear, Polynomial

RNG = np.random.default_rng(0)
X, X_TEST = RNG.normal(size=(70, 3)) * [1, 2, 0.5] + 1, RNG.normal(size=(30, 3))
TARGETS = {
    "classification": np.where(np.abs(X[:, 0] - 1) + 0.2 * RNG.normal(size=70) > 0.7, 1.0, -1.0),
    "regression": np.abs(X[:, 0] - 1),
    "one_class": np.zeros(70),
}
ESTIMATORS = dict(zip(TARGETS, [LocalizedMKLClassifier, LocalizedMKLRegressor, LocalizedMKLOneClass], strict=True))
GATES = [Softmax(), Softmax(columns=[0, 2], penalty=0.3), Sigmoid(), KernelGate(landmarks=6)]


@pytest.mark.parametrize("as_sparse", [False, True])
@pytest.mark.parametrize("gating", GATES, ids=repr)
@pytest.mark.parametrize("task", TARGETS)
def test_gate_gradient_matches_finite_differences(task, gating, as_sparse):
    X_input, sample_weight = sparse.csr_array(X) if as_sparse else X, np.ones(70)
    kernels = [Linear(), Polynomial(2), RBF(), RBF()]
    grams = Grams(
        *fit_kernels(kernels, [np.arange(3)] * 4, X_input, sample_weight, "mean_diagonal")
    ).cache_pairwise_values()
    gate_features = gating.fit_feature_map(X_input, ColumnSelector(3), sample_weight, 0)(X_input)
    problem = SVMTask(task, TARGETS[task], sample_weight, epsilon=0.05, nu=0.3).make_dual_problem(2.0)
    objective = GatedObjective(grams, problem, gating, gate_features, SolverSettings(tol=1e-10))
    parameters = np.random.default_rng(1).normal(scale=0.5, size=(4, len(gate_features.shift) + 1))
    steps = 1e-5 * np.eye(parameters.size).reshape(-1, *parameters.shape)
    expected = [
        (objective(parameters + step).objective - objective(parameters - step).objective) / 2e-5 for step in steps
    ]
    np.testing.assert_allclose(
        objective.compute_gradient(objective(parameters)).ravel(), expected, rtol=1e-4, atol=1e-5
    )


@pytest.mark.parametrize("gating", GATES, ids=repr)
@pytest.mark.parametrize("task", TARGETS)
def test_objective_decreases_monotonically(task, gating):
    model = ESTIMATORS[task](gating=gating, random_state=0).fit(X, TARGETS[task])
    assert len(model.history_) > 1
    assert np.all(np.diff(model.history_) < 0)


@pytest.mark.parametrize(
    ("model", "reference", "task"),
    [
        (LocalizedMKLClassifier(C=3), SVC(C=3), "classification"),
        (MKLClassifier(C=3), SVC(C=3), "classification"),
        (LocalizedMKLRegressor(C=3, epsilon=0.2), SVR(C=3, epsilon=0.2), "regression"),
        (MKLRegressor(C=3, epsilon=0.2), SVR(C=3, epsilon=0.2), "regression"),
        (LocalizedMKLOneClass(nu=0.2), OneClassSVM(nu=0.2), "one_class"),
    ],
)
def test_single_kernel_matches_libsvm(model, reference, task):
    model.set_params(normalize=None, **({"normalize_y": False} if "normalize_y" in model.get_params() else {}))
    weights = np.linspace(0.5, 2, 70)
    model.set_params(kernels=[RBF(0.3)], tol=1e-7).fit(X, TARGETS[task], sample_weight=weights)
    reference.set_params(gamma=0.3, tol=1e-7).fit(X, TARGETS[task], sample_weight=weights)
    method = "predict" if task == "regression" else "decision_function"
    np.testing.assert_allclose(getattr(model, method)(X_TEST), getattr(reference, method)(X_TEST), atol=1e-4)
    np.testing.assert_array_equal(model.support_, np.sort(reference.support_))


@pytest.mark.parametrize("gating", GATES, ids=repr)
def test_decision_function_is_gated_sum_over_support_vectors(gating):
    model = LocalizedMKLClassifier([Linear(), RBF(0.3)], gating, normalize=None, random_state=0)
    support_vectors = X[model.fit(X, TARGETS["classification"]).support_]
    kernel_values = np.array([X_TEST @ support_vectors.T, rbf_kernel(X_TEST, support_vectors, 0.3)])
    K = np.einsum("im,mij,jm->ij", model.gate(X_TEST), kernel_values, model.gate(support_vectors))
    np.testing.assert_allclose(model.decision_function(X_TEST), K @ model.dual_coef_[0] + model.intercept_, atol=1e-9)
    assert sum(len(block.samples) for block in model.expansion_.blocks) == len(support_vectors) < len(X)


def test_kernel_gate_separates_concentric_circles():
    X_circles, y = make_circles(200, noise=0.05, factor=0.4, random_state=0)
    model = LocalizedMKLClassifier([Polynomial(1)] * 2, "kernel", C=10, random_state=0).fit(X_circles, y)
    assert model.score(X_circles, y) > 0.97


def test_restarts_never_increase_objective_and_penalty_smooths_gate():
    def fit_model(**options):
        return LocalizedMKLClassifier([Linear()] * 3, C=10, random_state=0, **options).fit(X, TARGETS["classification"])

    assert fit_model(restarts=4).history_[-1] <= fit_model().history_[-1]
    assert fit_model(gating=Softmax(penalty=100)).gate(X).max(axis=1).mean() < fit_model().gate(X).max(axis=1).mean()


def test_gate_uses_only_selected_columns():
    model = LocalizedMKLRegressor(gating=Softmax(columns=[0]), random_state=0).fit(X, TARGETS["regression"])
    np.testing.assert_array_equal(model.gate(X_TEST), model.gate(X_TEST * [1, 5, -3]))
    np.testing.assert_allclose(model.gate(X_TEST).sum(axis=1), 1)


def test_gate_is_fitted_per_class_pair():
    X_blobs, y = make_blobs(120, centers=4, random_state=0)
    model = LocalizedMKLClassifier(C=[1, 10], cv=2, random_state=0).fit(X_blobs, y)
    assert model.gate(X_blobs).shape == (120, 6, 3)
    assert model.score(X_blobs, y) > 0.9
