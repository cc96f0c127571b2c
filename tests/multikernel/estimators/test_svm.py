import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_iris, load_wine, make_classification
from sklearn.ensemble import BaggingClassifier
from sklearn.metrics import f1_score, make_scorer, matthews_corrcoef
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel
from sklearn.model_selection import GridSearchCV, StratifiedGroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from sklearn.svm import SVC, SVR
from sklearn.utils.estimator_checks import check_estimator

from multikernel import (
    LocalizedMKLClassifier,
    LocalizedMKLOneClass,
    LocalizedMKLRegressor,
    MKLClassifier,
    MKLRegressor,
)
from multikernel.kernels import RBF, Linear, kernel_bank
from multikernel.weighting import Alignment, BestSingle, EasyMKL, Genetic, LpNorm, Uniform

METHODS = [Uniform(), LpNorm(1), LpNorm(2), Alignment(), EasyMKL(), Genetic(6, 3)]
X, y = make_classification(150, 8, n_informative=4, flip_y=0.1, weights=[0.6], random_state=0)
X_WINE, Y_WINE = load_wine(return_X_y=True)
X_WINE = scale(X_WINE)


def get_failed_checks(estimator):
    results = check_estimator(estimator, on_fail=None, on_skip=None)
    return {result["check_name"]: result["exception"] for result in results if result["status"] == "failed"}


@pytest.fixture(scope="module")
def svc_failed_checks():
    return get_failed_checks(SVC())


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator",
    [
        *[MKLClassifier(weighting=method) for method in METHODS],
        MKLClassifier(weighting=BestSingle(), cv=3),  # One check has a class of three samples.
        MKLClassifier(weighting=[1, 0, 2, 1, 1], combination="square"),
        MKLClassifier(rank=50),
        MKLRegressor(),
        MKLRegressor(weighting=LpNorm()),
        LocalizedMKLClassifier(),
        LocalizedMKLRegressor(),
        LocalizedMKLOneClass(),
    ],
    ids=repr,
)
def test_estimator_passes_checks_that_svc_passes(estimator, svc_failed_checks):
    assert {name: error for name, error in get_failed_checks(estimator).items() if name not in svc_failed_checks} == {}


@pytest.mark.slow
@pytest.mark.parametrize(
    "scoring", ["accuracy", "f1", "f1_macro", "balanced_accuracy", "roc_auc", make_scorer(matthews_corrcoef)]
)
def test_classifier_c_search_matches_grid_search(scoring):
    Cs, groups = [10, 0.1, 1, 100], np.arange(150) // 2
    reference = GridSearchCV(SVC(gamma=0.1, tol=1e-6), {"C": Cs}, cv=StratifiedGroupKFold(4), scoring=scoring)
    model = MKLClassifier([RBF(0.1)], C=Cs, cv=4, scoring=scoring, normalize=None, tol=1e-6).fit(X, y, groups=groups)
    reference.fit(X, y, groups=groups)
    np.testing.assert_allclose(model.cv_scores_.mean(axis=1), reference.cv_results_["mean_test_score"], atol=1e-3)
    assert reference.best_params_["C"] == model.C_


@pytest.mark.parametrize(
    ("model", "data", "target"),
    [
        (MKLClassifier(scoring="f1"), X, y + 1),
        (MKLClassifier(scoring="f1", weighting=Alignment(), class_weight="balanced"), X, 1 - 2 * y),
        (MKLClassifier(scoring="f1_macro", normalize="mean_diagonal", class_weight="balanced"), X_WINE[:, 2:5], Y_WINE),
        (LocalizedMKLClassifier(scoring="roc_auc", gate_tol=0.5, random_state=0), X, y),
        (MKLRegressor(scoring="neg_mean_absolute_error"), X[:, 1:], 30 * X[:, 0] ** 3),
    ],
)
def test_cross_validation_refits_kernels_and_class_weights_per_fold(model, data, target):
    data, Cs = data * np.linspace(1, 6, len(data))[:, None], [3, 0.03, 3, 0.3]
    model = clone(model).set_params(tol=1e-7, cv=3)
    reference = GridSearchCV(model, {"C": Cs}, cv=3, scoring=model.scoring).fit(data, target)
    model.set_params(C=Cs).fit(data, target)
    np.testing.assert_allclose(model.cv_scores_.mean(axis=1), reference.cv_results_["mean_test_score"], rtol=1e-5)
    assert reference.best_params_["C"] == model.C_


def test_genetic_search_uses_pos_label_of_scorer():
    models = [
        MKLClassifier(weighting=Genetic(4, 2, scoring=scoring), random_state=0).fit(X, y + 1)
        for scoring in ("f1", make_scorer(f1_score, pos_label=1), make_scorer(f1_score, pos_label=2))
    ]
    assert models[0].history_ == pytest.approx(models[1].history_)
    assert models[0].history_ != pytest.approx(models[2].history_)


@pytest.mark.parametrize("factor", [1e-2, 1e200])
@pytest.mark.parametrize("model", [MKLRegressor(weighting=LpNorm()), LocalizedMKLRegressor(random_state=0)], ids=repr)
def test_regressor_is_equivariant_to_target_scale(model, factor):
    target, model = X[:, 0] * X[:, 1], clone(model).set_params(tol=1e-8)
    expected, rescaled = (clone(model).fit(X, y_train).predict(X) for y_train in (target, factor * (target + 3)))
    np.testing.assert_allclose(rescaled / factor - 3, expected, atol=1e-4)


@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 5, 1: 2}])
@pytest.mark.parametrize("n_classes", [3, 4])
def test_zero_weight_class_is_never_predicted(n_classes, class_weight):
    labels, model = np.arange(150) % n_classes, MKLClassifier(class_weight=class_weight, tol=1e-7)
    weighted = clone(model).fit(X, labels, sample_weight=labels != 2)
    subset_model = model.fit(X[labels != 2], labels[labels != 2])
    np.testing.assert_array_equal(weighted.predict(X), subset_model.predict(X))
    assert weighted.decision_function(X).shape == (150, n_classes)


def test_bagging_fits_when_bootstrap_omits_rare_class():
    labels = np.append(Y_WINE[:-1], 3)
    bagging = BaggingClassifier(MKLClassifier(), 8, random_state=0).fit(X_WINE, labels)
    assert any(len(X_WINE) - 1 not in indices for indices in bagging.estimators_samples_)
    assert bagging.score(X_WINE, labels) > 0.97
    assert bagging.decision_function(X_WINE).shape == (len(X_WINE), 4)


def test_regressor_c_search_matches_grid_search():
    reference = GridSearchCV(SVR(gamma=0.1, tol=1e-6), {"C": [0.1, 1, 10]}).fit(X[:, 1:], X[:, 0])
    model = MKLRegressor([RBF(0.1)], C=[0.1, 1, 10], normalize_y=False, normalize=None, tol=1e-6).fit(X[:, 1:], X[:, 0])
    np.testing.assert_allclose(model.cv_scores_.mean(axis=1), reference.cv_results_["mean_test_score"], atol=1e-4)


def test_best_single_matches_grid_search():
    gammas = [1.0, 0.1, 0.001]
    reference = GridSearchCV(SVC(break_ties=True, tol=1e-6), {"C": [0.1, 1], "gamma": gammas}).fit(X_WINE, Y_WINE)
    model = MKLClassifier([RBF(gamma) for gamma in gammas], BestSingle(), C=[0.1, 1], normalize=None, tol=1e-6).fit(
        X_WINE, Y_WINE
    )
    np.testing.assert_allclose(model.cv_scores_.mean(axis=2).T.ravel(), reference.cv_results_["mean_test_score"])
    assert gammas[model.weights_[0].argmax()] == reference.best_params_["gamma"]


@pytest.mark.slow
@pytest.mark.parametrize("weighting", [Alignment(), EasyMKL(), LpNorm(), Genetic(6, 3, per_fold=True)], ids=repr)
def test_kernel_weights_are_learned_without_validation_samples(weighting):
    X_noise = np.random.default_rng(0).normal(size=(120, 300))
    kernels = [Linear(columns=column) for column in range(300)]
    model = MKLClassifier(kernels, weighting, C=[10], cv=3, random_state=0).fit(X_noise, np.arange(120) % 2)
    assert model.best_score_ < 0.62


def test_multiclass_with_string_labels_matches_svc():
    names = np.array(["red", "rosé", "white"])[Y_WINE]
    options = {"class_weight": {"red": 0.2, "white": 3}, "tol": 1e-7}
    model = MKLClassifier([RBF(0.1)], **options, normalize=None).fit(X_WINE, names)
    reference = SVC(gamma=0.1, **options).fit(X_WINE, names)
    np.testing.assert_allclose(
        model.decision_function(X_WINE + 0.5), reference.decision_function(X_WINE + 0.5), atol=1e-4
    )
    np.testing.assert_array_equal(model.predict(X_WINE), reference.predict(X_WINE))


@pytest.mark.parametrize("weighting", [LpNorm(1), LpNorm(2), Alignment(), EasyMKL()], ids=repr)
def test_class_pair_weights_favor_separating_view(weighting):
    labels = np.arange(240) % 3
    data = np.random.default_rng(0).normal(size=(240, 2)) + 5 * np.eye(3)[labels, 1:]
    model = MKLClassifier([RBF(columns=0), RBF(columns=1)], weighting, normalize=None).fit(data, labels)
    assert model.weights_.shape == (3, 2)
    assert model.weights_[0, 0] > 2 * model.weights_[0, 1]
    assert model.weights_[1, 1] > 2 * model.weights_[1, 0]
    assert model.score(data, labels) > 0.97


@pytest.mark.parametrize("combination", ["sum", "square"])
def test_multiclass_decision_uses_weights_of_each_class_pair(combination):
    model = MKLClassifier([RBF(0.05), RBF(0.5)], Genetic(4, 2), combination=combination, normalize=None, tol=1e-7)
    model.fit(X_WINE, Y_WINE)
    kernel_values = np.stack([rbf_kernel(X_WINE, gamma=0.05), rbf_kernel(X_WINE, gamma=0.5)], axis=-1)
    for pair, classes in enumerate([(0, 1), (0, 2), (1, 2)]):
        K, mask = (kernel_values @ model.weights_[pair]) ** (1 + (combination == "square")), np.isin(Y_WINE, classes)
        reference = SVC(kernel="precomputed", tol=1e-7).fit(K[np.ix_(mask, mask)], Y_WINE[mask])
        np.testing.assert_allclose(
            model.expansion_(X_WINE)[:, pair], reference.decision_function(K[:, mask]), atol=1e-4
        )


@pytest.mark.parametrize("weighting", METHODS[:5], ids=repr)
def test_sample_weight_equals_sample_repetition(weighting):
    counts = np.random.default_rng(0).integers(3, size=len(y))
    model = MKLClassifier(weighting=weighting, tol=1e-7, class_weight="balanced")
    weighted = clone(model).fit(X, y, sample_weight=counts)
    repeated = clone(model).fit(X.repeat(counts, axis=0), y.repeat(counts))
    np.testing.assert_allclose(weighted.decision_function(X), repeated.decision_function(X), atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("weighting", METHODS, ids=repr)
def test_precomputed_callable_and_sparse_inputs_give_same_scores(weighting):
    kernel_values = np.stack([X @ X.T, laplacian_kernel(X[:, :3])], axis=-1)
    functions = [Linear(), lambda A, B: laplacian_kernel(A[:, :3], B[:, :3])]
    scores = [
        cross_val_score(MKLClassifier(kernels, weighting, random_state=0), data, y, cv=3, scoring="roc_auc")
        for kernels, data in [("precomputed", kernel_values), (functions, X), (functions, sparse.csr_matrix(X))]
    ]
    np.testing.assert_allclose(scores[1:], [scores[0]] * 2, atol=2e-3)


def test_pipeline_with_named_columns_supports_search_calibration_and_pickle():
    frame, species = load_iris(return_X_y=True, as_frame=True)
    model = MKLClassifier(kernel_bank({"sepal": "sepal*", "petal": "petal*"}), LpNorm())
    pipeline = make_pipeline(StandardScaler().set_output(transform="pandas"), model)
    search = GridSearchCV(pipeline, {"mklclassifier__weighting__p": [1, 2]}, cv=3, error_score="raise")
    search.fit(frame, species)
    weights = search.best_estimator_[-1].view_weights_
    assert weights["petal"].mean() > weights["sepal"].mean()
    calibrated = pickle.loads(pickle.dumps(CalibratedClassifierCV(pipeline).fit(frame, species)))
    assert np.mean(calibrated.predict_proba(frame).argmax(axis=1) == species) > 0.9


def test_unused_columns_may_contain_any_values():
    frame = pd.DataFrame({"name": [f"n{i}" for i in range(150)], "a": X[:, 0], "missing": np.nan, "b": X[:, 1]})
    decision_values = MKLClassifier([RBF(columns=["a", "b"])]).fit(frame, y).decision_function(frame)
    np.testing.assert_allclose(decision_values, MKLClassifier([RBF()]).fit(X[:, :2], y).decision_function(X[:, :2]))


@pytest.mark.parametrize("estimator", [MKLClassifier(weighting=LpNorm()), LocalizedMKLClassifier()], ids=repr)
def test_results_are_independent_of_n_jobs(estimator):
    options = {"C": [0.1, 10], "cv": 3, "random_state": 0, "verbose": True}
    serial, parallel = (clone(estimator).set_params(n_jobs=n_jobs, **options).fit(X_WINE, Y_WINE) for n_jobs in (1, 3))
    np.testing.assert_array_equal(serial.cv_scores_, parallel.cv_scores_)
    np.testing.assert_array_equal(serial.decision_function(X_WINE), parallel.decision_function(X_WINE))
