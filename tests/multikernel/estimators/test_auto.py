import pickle
import pickletools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.datasets import make_classification, make_friedman1
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF as GaussianRBF
from sklearn.gaussian_process.kernels import ConstantKernel, DotProduct, WhiteKernel
from sklearn.metrics import log_loss, recall_score, roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from multikernel import AutoMKLClassifier, AutoMKLRegressor
from multikernel._gp.progress import ParallelContext
from multikernel.kernels import RBF, Custom, Linear, Precomputed, Spectrum, Tanimoto

VIEWS = {"a": slice(0, 6), "b": slice(6, 12), "words": slice(12, 72)}


def make_three_views(n_samples=160, n_classes=3, seed=0):
    rng = np.random.default_rng(seed)
    y = np.sort(rng.integers(n_classes, size=n_samples))
    class_rng = np.random.default_rng(0)
    numeric = rng.normal(size=(n_samples, 12)) + 0.6 * class_rng.normal(size=(n_classes, 12))[y]
    return np.hstack([numeric, rng.poisson(class_rng.exponential(0.08, (n_classes, 60))[y])]), y


@pytest.mark.slow
@parametrize_with_checks([AutoMKLClassifier(), AutoMKLRegressor()])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_regressor_with_fixed_weights_matches_sklearn_gaussian_process():
    X, y = make_friedman1(120, 5, noise=1.0, random_state=0)
    X_train, X_test, y = X[:80], X[80:], y[:80]
    model = AutoMKLRegressor({}, kernels=[Linear(), RBF(0.5)]).fit(X_train, y)
    linear, rbf = model.kernel_weights_["view 0"].values()
    kernel = (
        linear / X_train.var(axis=0).sum() * DotProduct(1.0)
        + rbf / (1 - GaussianRBF(1.0)(X_train).mean()) * GaussianRBF(1.0)
        + ConstantKernel(1e6)
        + WhiteKernel(model.noise_variance_)
    )
    reference = GaussianProcessRegressor(kernel, optimizer=None, normalize_y=True)
    mean, std = reference.fit(X_train, y).predict(X_test, return_std=True)
    np.testing.assert_allclose(model.predict(X_test), mean, rtol=1e-5)
    variances = model._intervals.process_variance.predict(model._model, model._encode_input(X_test), ParallelContext())
    np.testing.assert_allclose(np.sqrt(variances) * y.std(), std, rtol=1e-5)


@pytest.mark.parametrize("has_missing", [False, True])
def test_kernel_matrix_reproduces_predictions_and_held_out_outputs(has_missing):
    X, y = make_three_views(90)
    model = AutoMKLRegressor(VIEWS, per_view=False, relevance=False).fit(X[::2], y[::2])
    X_test = X[1::2].copy()
    if has_missing:
        X_test[:9, :6] = X_test[5:20, 12:] = np.nan
    K = model.kernel_matrix(X[::2]) + model.noise_variance_ * np.eye(45) + 1e6
    expected = (model.kernel_matrix(X_test) + 1e6) @ np.linalg.solve(K, y[::2])
    np.testing.assert_allclose(model.predict(X_test), expected, atol=1e-5)
    refit_prediction = K[0, 1:] @ np.linalg.solve(K[1:, 1:], y[::2][1:])
    assert model.held_out_[0] == pytest.approx(refit_prediction, abs=1e-5)
    np.testing.assert_allclose(
        model.kernel_matrix(X_test, against=X[:8:2]), model.kernel_matrix(X_test)[:, :4], atol=1e-12
    )


@pytest.mark.parametrize("container", [sparse.csr_matrix, pd.DataFrame, pl.DataFrame])
def test_predict_proba_is_independent_of_container_type(container):
    X, y = make_three_views(80)
    X[:10, :6] = X[20:25, 12:] = X[30, 7] = np.nan
    expected = AutoMKLClassifier(VIEWS).fit(X, y).predict_proba(X)
    model = AutoMKLClassifier(VIEWS).fit(container(X), y)
    np.testing.assert_allclose(model.predict_proba(container(X)), expected, atol=1e-7)


def test_predict_proba_is_invariant_to_sample_order_and_feature_shift():
    X, y = make_three_views()
    order, shift = np.random.default_rng(0).permutation(len(y)), np.repeat([1e6, 0], [12, 60])
    transformed_model = AutoMKLClassifier(VIEWS).fit(X[order] + shift, y[order])
    np.testing.assert_allclose(
        transformed_model.predict_proba(X + shift), AutoMKLClassifier(VIEWS).fit(X, y).predict_proba(X), atol=1e-3
    )


def test_predict_proba_is_robust_to_one_outlier_sample():
    (X, y), (X_test, _) = make_three_views(), make_three_views(seed=1)
    outlier_model = AutoMKLClassifier(VIEWS).fit(np.vstack([X, np.full(72, 9999)]), [*y, 0])
    assert (
        np.abs(outlier_model.predict_proba(X_test) - AutoMKLClassifier(VIEWS).fit(X, y).predict_proba(X_test)).mean()
        < 0.01
    )


def test_predict_proba_is_calibrated_and_follows_class_weight():
    X, y = make_classification(3400, 10, n_informative=4, weights=[0.85], class_sep=0.7, random_state=0)
    model = AutoMKLClassifier().fit(X[:400], y[:400])
    y_prob = model.predict_proba(X[400:])[:, 1]
    for quintile in np.array_split(np.argsort(y_prob), 5):
        assert y_prob[quintile].mean() == pytest.approx(y[400:][quintile].mean(), abs=0.07)
    assert log_loss(y[:400], model.held_out_) == pytest.approx(log_loss(y[400:], y_prob), abs=0.06)
    balanced = AutoMKLClassifier(class_weight="balanced").fit(X[:400], y[:400])
    assert recall_score(y[400:], balanced.predict(X[400:])) > recall_score(y[400:], y_prob > 0.5) + 0.1


@pytest.mark.slow
@pytest.mark.parametrize("grouped", [False, True])
def test_predict_interval_has_nominal_coverage(grouped):
    X, y = make_friedman1(3600, noise=1.0, random_state=0)
    groups = np.arange(3600) // 3
    if grouped:
        rng = np.random.default_rng(0)
        X[:, 5:], y = rng.random((1200, 5))[groups], y + 2 * rng.normal(size=1200)[groups]
    model = AutoMKLRegressor().fit(X[:600], y[:600], groups=groups[:600] if grouped else None)
    lower, upper = model.predict_interval(X[600:]).T
    assert 0.87 < np.mean((lower < y[600:]) & (y[600:] < upper)) < 0.93


@pytest.mark.parametrize("has_groups", [True, False])
def test_replicates_of_subjects_with_random_labels_give_prior(has_groups):
    rng = np.random.default_rng(0)
    groups = np.arange(800) // 5
    X, y = (
        rng.normal(size=(160, 8))[groups] + (0.2 if has_groups else 0.05) * rng.normal(size=(800, 8)),
        rng.integers(2, size=160)[groups],
    )
    model = AutoMKLClassifier().fit(X[:300], y[:300], groups=groups[:300] if has_groups else None)
    assert np.abs(model.predict_proba(X[300:])[:, 1] - y[:300].mean()).mean() < 0.05
    assert roc_auc_score(y[:300], model.held_out_[:, 1]) < 0.6


def test_duplicates_are_held_out_together_unless_features_have_low_cardinality():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100, 5)), rng.integers(2, size=100)
    duplicated_model = AutoMKLClassifier().fit(np.vstack([X, X]), np.tile(y, 2))
    np.testing.assert_allclose(duplicated_model.held_out_[100:], AutoMKLClassifier().fit(X, y).held_out_)
    categorical = pd.DataFrame({"category": rng.choice(list("abc"), 200)})
    y = (categorical["category"] == "a") ^ (rng.random(200) < 0.1)
    assert np.mean(AutoMKLClassifier().fit(categorical, y).held_out_.argmax(axis=1) == y) > 0.85


def test_zero_weight_samples_do_not_affect_model():
    X, y = make_three_views(80)
    mask = np.arange(80) % 4 > 0
    model, subset_model = AutoMKLClassifier(VIEWS).fit(X, y, 3.0 * mask), AutoMKLClassifier(VIEWS).fit(X[mask], y[mask])
    np.testing.assert_allclose(model.predict_proba(X), subset_model.predict_proba(X), atol=1e-7)
    np.testing.assert_allclose(model.kernel_matrix(X), subset_model.kernel_matrix(X, against=X), atol=1e-7)
    assert model.held_out_.shape == (80, 3)


def test_classifier_handles_many_classes_with_few_samples():
    X, y = make_three_views(500, n_classes=100)
    X[:, :12] += 2 * np.random.default_rng(0).normal(size=(100, 12))[y]
    model = AutoMKLClassifier(VIEWS).fit(X[::2], y[::2].astype(str))
    assert np.bincount(y[::2]).tolist().count(1) > 5
    assert np.mean(model.predict(X[1::2]) == y[1::2].astype(str)) > 0.8


@pytest.mark.parametrize("X", [np.ones((12, 3)), np.full((12, 3), np.nan), np.zeros((12, 30))])
def test_uninformative_features_give_prior(X):
    y = np.arange(12) % 3 == 0
    np.testing.assert_allclose(AutoMKLClassifier().fit(X, y).predict_proba(X[:2])[:, 1], 1 / 3, atol=0.03)
    model = AutoMKLRegressor().fit(X, y)
    np.testing.assert_allclose(model.predict(X[:2]), 1 / 3)
    assert np.isfinite(model.predict_interval(X[:2])).all()


def test_regressor_predicts_constant_target():
    X, _ = make_three_views(30)
    np.testing.assert_allclose(AutoMKLRegressor(VIEWS).fit(X, np.full(30, 7.0)).predict_interval(X), 7.0)


@pytest.mark.slow
@pytest.mark.parametrize("parameter", ["prepare", "per_view", "learn_weights", "relevance"])
def test_ablation_parameter_changes_model_and_keeps_accuracy(parameter):
    (X, y), (X_test, y_test) = make_three_views(), make_three_views(seed=1)
    model = AutoMKLClassifier(VIEWS, **{parameter: False}).fit(X, y)
    assert model.score(X_test, y_test) > 0.8
    assert np.abs(model.predict_proba(X_test) - AutoMKLClassifier(VIEWS).fit(X, y).predict_proba(X_test)).max() > 0.01
    weights = {weight for view in VIEWS for weight in model.kernel_weights_[view].values()}
    assert (len(weights) == 1) == (parameter in ("per_view", "learn_weights"))


def make_mixed_frame(n_samples=120):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=n_samples)
    dna = ["".join(rng.choice(list("ACGT"), 12)) + ("TATATA" if label else "GCGCGC") for label in y]
    frame = pd.DataFrame(
        {"id": [f"s{index}" for index in range(n_samples)], "dna": dna, "age": rng.normal(size=n_samples) + y}
    )
    frame["site"] = rng.choice(["north", "south"], n_samples)
    features = rng.normal(size=(n_samples, 3)) + y[:, None]
    return frame, y, pd.DataFrame(features @ features.T, list(frame["id"]), list(frame["id"]))


def test_string_and_precomputed_kernels_accept_missing_values():
    frame, y, similarity = make_mixed_frame()
    frame.loc[:9, "dna"] = frame.loc[10:19, "id"] = None
    kernels = [Spectrum(3, columns="dna", view="dna"), Precomputed(similarity, columns="id", view="network")]
    model = AutoMKLClassifier(kernels=kernels)
    assert cross_val_score(model, frame, y, cv=2).mean() > 0.92
    contributions = model.fit(frame, y).view_contributions_
    assert list(contributions) == ["view 0", "dna", "network"]
    assert max(contributions, key=contributions.get) == "dna"
    assert model.feature_importances_.argmax() == 1


def test_user_kernels_receive_unscaled_numbers_and_objects():
    X, y = make_three_views(80)
    frame = pd.DataFrame(X).rename(columns=str).assign(sets=[frozenset(np.flatnonzero(row[12:])) for row in X])
    overlap = Custom(lambda A, B: np.array([[len(a & b) for b in B[:, 0]] for a in A[:, 0]]), columns="sets")
    frame.iloc[0, 12:72] = frame.iloc[1, 20] = np.nan
    model = AutoMKLClassifier({}, kernels=[overlap, Tanimoto(columns=slice(12, 72), view="words")]).fit(frame, y)
    assert np.mean(model.held_out_.argmax(axis=1) == y) > 0.6


def test_pickle_references_only_public_classes():
    frame, y, _ = make_mixed_frame()
    model = AutoMKLClassifier({"clinic": ["age", "site"]}, kernels=[Spectrum(3, columns="dna")]).fit(frame, y)
    content = pickle.dumps(model, protocol=2)
    class_names = {
        name for code, name, _ in pickletools.genops(content) if code.name == "GLOBAL" and "multikernel" in name
    }
    assert class_names == {"multikernel AutoMKLClassifier", "multikernel.kernels Spectrum"}
    np.testing.assert_array_equal(pickle.loads(content).predict_proba(frame), model.predict_proba(frame))


@pytest.mark.parametrize(
    ("parameters", "arguments", "message"),
    [
        ({"views": "age"}, {}, "views must be a dict"),
        ({"views": {"a": "agee"}}, {}, "Did you mean 'age'"),
        ({"kernels": "precomputed"}, {}, "kernels must be a list"),
        ({"kernels": [RBF(columns="site")]}, {}, "'site' is categorical"),
        ({"relevance": "no"}, {}, "relevance must be True or False"),
        ({"class_weight": {0: -1, 1: 1}}, {}, "class_weight must be"),
        ({}, {"groups": np.zeros(120)}, "one group"),
    ],
)
def test_fit_error_names_invalid_input(parameters, arguments, message):
    frame, y, _ = make_mixed_frame()
    with pytest.raises(ValueError, match=message):
        AutoMKLClassifier(**parameters).fit(frame, y, **arguments)
