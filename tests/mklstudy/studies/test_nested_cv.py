"""Nested cross-validation: no data leakage, valid splits, and agreement with reference implementations."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVR

from benchmarks.noise import make_noise_dataset
from mklstudy.config.schema import load_config
from mklstudy.datasets.dataset import Dataset
from mklstudy.datasets.selection import select_stratified
from mklstudy.errors import InputError
from mklstudy.evaluation.encoding import TableEncoder
from mklstudy.evaluation.splits import compute_cv_groups, make_folds, select_all, subsample_stratified
from mklstudy.models.registry import MODELS
from mklstudy.studies.comparison.protocol import NestedCV
from mklstudy.studies.recording import SizeLimitExceededError
from mklstudy.tasks.base import NotApplicableError
from mklstudy.tasks.scoring import compute_score
from multikernel.forest import ForestRegressor
from multikernel.preparation import ViewScaler

DEFAULTS = load_config({}).settings["comparison"]
NESTED_CV = NestedCV(**DEFAULTS.get_protocol_options(custom=True))
FAST_SETTINGS = {
    "folds": 3,
    "inner_folds": 2,
    "random_forest": {"trees": [15], "max_features": ["sqrt", 0.9]},
    "stacking": {"trees": 10},
    "best_view": {"trees": 10},
    "neural_network": {"units": 20},
    "mkl_genetic": {"generations": 2, "population": 4},
}


def make_dataset(values, labels, **fields):
    classes = [str(label) for label in range(labels.max() + 1)]
    return Dataset(values, [f"c{index}" for index in range(values.shape[1])], labels, classes, **fields)


def make_blobs(n_samples=72, n_classes=3):
    rng = np.random.default_rng(0)
    labels = np.arange(n_samples) % n_classes
    values = np.column_stack([rng.normal(size=(n_samples, 3)) + 4 * np.eye(3)[labels], rng.integers(3, size=n_samples)])
    values[rng.random(values.shape) < 0.03] = np.nan
    return make_dataset(values, labels, categories={"c3": list("abc")}, views={"signal": [0, 1, 2], "noise": [3]})


SURVIVAL_MODELS = ("cox", "coxnet", "random_survival_forest")
MODEL_NAMES = [name for name in load_config({}).get_model_settings("comparison") if name not in SURVIVAL_MODELS]


@pytest.mark.slow
@pytest.mark.parametrize("model", [name for name in MODEL_NAMES if name != "ridge"])
def test_model_learns_and_is_independent_of_test_rows(model, run_protocol):
    dataset = make_blobs()
    first = run_protocol("comparison", dataset, model, **FAST_SETTINGS)
    assert first.compute_mean("f1") > 0.75 and not any(split.warnings for split in first.splits)
    unchanged_index, *changed_indices = first.splits[0].test_indices
    values = dataset.values.copy()
    values[changed_indices, :3] = 1000 * np.random.default_rng(1).normal(size=(len(changed_indices), 3))
    second = run_protocol("comparison", replace(dataset, values=values), model, **FAST_SETTINGS).splits[0]
    assert second.test_indices[0] == unchanged_index
    assert (second.best_params, second.inner_score) == (first.splits[0].best_params, first.splits[0].inner_score)
    np.testing.assert_array_equal(second.y_score[0], first.splits[0].y_score[0])


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["plain", "repeated", "subjects"])
def test_accuracy_on_noise_is_at_chance_level(kind, run_protocol):
    datasets = [make_noise_dataset(kind, seed, n_subjects=50, n_features=100, n_replicates=3) for seed in range(6)]
    for model in ("knn", "mkl_alignment"):
        accuracies = [
            run_protocol("comparison", dataset, model).compute_mean("balanced_accuracy") for dataset in datasets
        ]
        assert np.mean(accuracies) == pytest.approx(0.5, abs=0.08)


def test_ungrouped_subjects_inflate_accuracy_only_if_declared_independent(run_protocol):
    ungrouped = replace(make_noise_dataset("subjects", 0, n_subjects=50, n_features=100, n_replicates=3), groups=None)
    independent = replace(ungrouped, schema={"independent": True})
    assert run_protocol("comparison", ungrouped, "knn").compute_mean("balanced_accuracy") < 0.65
    assert run_protocol("comparison", independent, "knn").compute_mean("balanced_accuracy") > 0.9


def test_scaler_is_never_fitted_on_validation_rows(monkeypatch):
    dataset, fitted_rows, pairs = make_blobs(), {}, []
    dataset.values[:, 0] = np.arange(len(dataset.labels))
    fit_transform, transform = ViewScaler.fit_transform, ViewScaler.transform

    def spy_on_fit(scaler, X):
        fitted_rows[id(scaler)] = set(X[:, 0])
        return fit_transform(scaler, X)

    def spy_on_transform(scaler, X):
        pairs.append((fitted_rows[id(scaler)], set(X[:, 0])))
        return transform(scaler, X)

    monkeypatch.setattr(ViewScaler, "fit_transform", spy_on_fit)
    monkeypatch.setattr(ViewScaler, "transform", spy_on_transform)
    NESTED_CV.fit_model(dataset, compute_cv_groups(dataset), None, MODELS["knn"].fit, {"k": [1, 3]})
    assert len(pairs) == 6 and not any(train & validation for train, validation in pairs)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["svm", "mkl_easy", "mkl_alignment", "logistic_regression"])
def test_inner_score_estimates_test_score_on_wide_heavy_tailed_views(model, run_protocol):
    rng, labels = np.random.default_rng(0), np.arange(180) % 3
    points = rng.normal(size=(180, 6)) + 1.5 * np.eye(6)[labels]
    similarities = np.exp(-np.square(points[:, None] - points).sum(axis=2) / 3) * 100
    views = {"similar": list(range(180)), "points": list(range(180, 186))}
    result = run_protocol("comparison", make_dataset(np.hstack([similarities, points]), labels, views=views), model)
    assert result.compute_mean("inner_score") == pytest.approx(result.compute_mean("f1"), abs=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["logistic_regression", "mkl_uniform"])
def test_f1_is_robust_to_one_outlier_row(model, run_protocol):
    clean = make_blobs(120)
    values = clean.values.copy()
    values[7, :3] = 9999
    scores = [
        run_protocol("comparison", dataset, model).compute_mean("f1")
        for dataset in (clean, replace(clean, values=values))
    ]
    assert scores[1] > scores[0] - 0.03


def test_decision_threshold_is_near_optimal_for_rare_class(run_protocol):
    rng = np.random.default_rng(0)
    labels = (rng.random(2000) < 0.03).astype(int)
    values = rng.normal(size=(2000, 3)) + np.outer(labels, [1.8, 0, 0])
    optimal_f1 = max(
        compute_score("f1_macro", labels, (values[:, 0] > threshold).astype(int)) for threshold in np.linspace(0, 4, 41)
    )
    result = run_protocol("comparison", make_dataset(values, labels), "logistic_regression")
    assert result.compute_mean("f1") > optimal_f1 - 0.04


@pytest.mark.parametrize("model", ["knn", "mkl_auto", "mkl_genetic"])
def test_fewer_groups_than_folds_gives_leave_one_group_out(model, run_protocol):
    dataset = replace(make_blobs(90), groups=np.arange(90) // 30)
    test_groups = [
        set(dataset.groups[split.test_indices])
        for split in run_protocol("comparison", dataset, model, **FAST_SETTINGS | {"folds": 5}).splits
    ]
    assert sorted(map(sorted, test_groups)) == [[0], [1], [2]]


def make_regression_dataset(n_samples=90):
    dataset = make_blobs(n_samples)
    imputed = np.nan_to_num(dataset.values)
    return replace(
        dataset, labels=imputed[:, 0] - imputed[:, 1] + np.random.default_rng(1).normal(size=n_samples), classes=[]
    )


@pytest.mark.slow
@pytest.mark.parametrize("model", MODEL_NAMES)
def test_regression_is_invariant_to_target_unit(model, run_protocol):
    dataset = make_regression_dataset()
    if model in ("naive_bayes", "logistic_regression", "mkl_easy"):
        with pytest.raises(NotApplicableError):
            run_protocol("comparison", dataset, model, **FAST_SETTINGS)
        return
    first = run_protocol("comparison", dataset, model, **FAST_SETTINGS)
    second = run_protocol("comparison", replace(dataset, labels=dataset.labels * 1.8 + 32), model, **FAST_SETTINGS)
    assert first.compute_mean("r2") > 0.6
    assert second.compute_mean("r2") == pytest.approx(first.compute_mean("r2"), abs=1e-6)
    assert second.compute_mean("rmse") / 1.8 == pytest.approx(first.compute_mean("rmse"))


@pytest.mark.parametrize(
    ("model", "make_reference"),
    [
        ("ridge", lambda params: Ridge(1 / params["C"])),
        ("knn", lambda params: KNeighborsRegressor(params["k"])),
        (
            "random_forest",
            lambda params: ForestRegressor(15, max_features=params["max_features"], random_state=0),
        ),
        ("svm", None),
    ],
)
def test_regression_baseline_matches_scikit_learn(model, make_reference, run_protocol):
    dataset = make_regression_dataset()
    split = run_protocol("comparison", dataset, model, **FAST_SETTINGS | {"svm": {"kernels": ["rbf 1"]}}).splits[0]
    train = np.delete(np.arange(90), split.test_indices)
    scaler = ViewScaler(dataset.views, categorical=[3], balance=True).fit(dataset.values[train])
    X = scaler.transform(dataset.values)
    if make_reference is None:
        gamma = 1 / X[train].var(axis=0).sum()
        estimator = SVR(C=split.best_params["C"] / (1 - rbf_kernel(X[train], gamma=gamma).mean()), gamma=gamma)
    else:
        estimator = make_reference(split.best_params)
    reference = TransformedTargetRegressor(estimator, transformer=StandardScaler()).fit(X[train], dataset.labels[train])
    # The last digit of the target can break a tie between tree splits.
    tolerance = 0.5 if model == "random_forest" else 0.02
    np.testing.assert_allclose(split.y_pred, reference.predict(X[split.test_indices]), atol=tolerance)


def test_prediction_intervals_have_nominal_coverage(run_protocol):
    splits = run_protocol("comparison", make_regression_dataset(600), "ridge").splits
    is_covered = np.concatenate(
        [(split.y_score[:, 0] <= split.y_true) & (split.y_true <= split.y_score[:, 1]) for split in splits]
    )
    assert 0.87 < is_covered.mean() < 0.93


def test_model_accepts_estimator_parameters(run_protocol):
    result = run_protocol(
        "comparison", make_blobs(), "tree", tree={"max_depth": [1, 5], "criterion": "entropy"}, **FAST_SETTINGS
    )
    assert all(
        split.best_params["max_depth"] == 5 and split.best_params["criterion"] == "entropy" for split in result.splits
    )


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(0, 10**6), st.integers(2, 4), st.integers(1, 6), st.booleans())
def test_splits_keep_duplicates_and_groups_together(seed, n_classes, max_subject_rows, undersample):
    rng = np.random.default_rng(seed)
    subjects = np.repeat(np.arange(80), rng.integers(1, max_subject_rows + 1, size=80))
    values = rng.normal(size=(len(subjects), 2))
    values[rng.integers(len(values), size=5)] = [np.nan, 0.0]
    values[rng.integers(len(values), size=2)] = [-np.nan, -0.0]
    dataset = make_dataset(values, subjects % n_classes, groups=7 * subjects)
    cv_groups, nested_cv = compute_cv_groups(dataset), replace(NESTED_CV, tuning_rows=60, undersample=undersample)

    def inspect_setup(setup):
        data = setup.data
        groups = np.arange(len(data.y)) if data.groups is None else data.groups
        assert not any(set(groups[inner]) & set(groups[validation]) for inner, validation in setup.folds)
        assert not undersample or len(set(np.bincount(data.y[setup.refit_indices]))) == 1

    splits = list(nested_cv.make_outer_splits(dataset, cv_groups).values())
    assert sorted(np.concatenate([test for _, test in splits[:5]])) == list(range(len(values)))
    for train, test in splits[:5]:
        assert not set(subjects[train]) & set(subjects[test]) and not set(cv_groups[train]) & set(cv_groups[test])
    nested_cv.fit_model(dataset, cv_groups, train, inspect_setup, {})


@pytest.mark.parametrize("counts", [(5, 5), (7, 93), (11, 12, 13, 6)])
def test_folds_and_samples_are_stratified(counts):
    labels = np.repeat(np.arange(len(counts)), counts)
    folds = make_folds(labels, np.arange(len(labels)), 5, np.random.default_rng(0))
    test_counts = np.array([np.bincount(labels[test], minlength=len(counts)) for _, test in folds])
    assert np.ptp(test_counts, axis=0).max() <= 1 and np.ptp(test_counts.sum(axis=1)) <= 1
    sampled = select_stratified(make_dataset(np.zeros((len(labels), 1)), labels), len(labels) // 2).labels
    np.testing.assert_allclose(np.bincount(sampled), np.array(counts) / 2, atol=1)


def test_subsample_stratified_keeps_rare_classes_and_size_limit():
    labels = (np.arange(10_000) < 12).astype(int)
    assert np.bincount(labels[subsample_stratified(labels, np.arange(10_000), 500, 9, 0)]).tolist() == [499, 9]
    few_large_groups = np.arange(10_000) % 6
    assert len(subsample_stratified(np.arange(10_000) // 6 % 2, few_large_groups, 500, 9, 0)) < 600


def test_outer_splits_are_repeated_on_small_datasets():
    for n_samples, n_splits in ((72, 15), (450, 10), (600, 5)):
        assert len(NESTED_CV.make_outer_splits(make_blobs(n_samples), np.arange(n_samples))) == n_splits


def test_select_all_rejects_class_with_too_few_distinct_rows():
    values = np.random.default_rng(0).normal(size=(22, 12))[np.append(np.arange(20), [20, 21] * 10)]
    with pytest.raises(InputError, match=r"Class '1' is too small to split.* 2 independent"):
        select_all(make_dataset(values, np.arange(40) // 20), 5)


@pytest.mark.slow
def test_large_dataset_is_tuned_on_subsample_and_fitted_exactly(run_protocol):
    options = {"folds": 3, "tuning_rows": 60, "lmkl": {"max_rows": 100}, "stacking": {"trees": 10}}
    for model in ("svm", "mkl_lp", "gradient_boosting", "stacking"):
        result = run_protocol("comparison", make_blobs(300), model, **options)
        assert result.compute_mean("f1") > 0.85
        assert result.compute_mean("n_train") == 200 and result.splits[0].rank is None
    with pytest.raises(SizeLimitExceededError, match="300 rows"):
        run_protocol("comparison", make_blobs(300), "lmkl", **options)


def test_saved_model_has_same_rank_as_evaluated_model():
    values = np.random.default_rng(0).random((6000, 2))
    dataset = make_dataset(values, (4 * values).astype(int).sum(axis=1) % 2)
    settings, cv_groups = {"kernels": ["rbf 0.25"], "C": [10]}, np.arange(6000)
    for exact_rows, rank in ((4800, None), (4799, 30)):
        nested_cv = replace(NESTED_CV, exact_rows=exact_rows, rank=[4, 30], tuning_rows=200)
        evaluated, saved = (
            nested_cv.fit_model(dataset, cv_groups, train, MODELS["svm"].fit, settings)
            for train in (cv_groups[:4800], None)
        )
        assert evaluated.details.get("rank") == saved.details.get("rank") == rank


def test_inner_score_of_large_dataset_is_not_biased_by_subsampling(run_protocol):
    values = np.random.default_rng(0).random((3000, 2))
    chessboard = make_dataset(values, (6 * values).astype(int).sum(axis=1) % 2)
    result = run_protocol("comparison", chessboard, "knn", tuning_rows=60, knn={"k": [1]})
    assert result.compute_mean("inner_score") == pytest.approx(result.compute_mean("f1"), abs=0.04)
    assert result.compute_mean("f1") > 0.85


def test_table_encoder_matches_scikit_learn():
    dataset = make_blobs()
    train, test = dataset.values[:50], np.vstack([dataset.values[50:], [np.nan, 0, 0, 9]])
    std = np.nanstd(train[:, :3], axis=0)
    reference = make_column_transformer(
        (make_pipeline(SimpleImputer()), [0, 1, 2]),
        (OneHotEncoder(categories=[[0, 1, 2]], handle_unknown="ignore", sparse_output=False), [3]),
        (MissingIndicator(error_on_new=False), [0, 1, 2, 3]),
    )
    expected = reference.fit(train).transform(test)
    expected[:, :3] = (expected[:, :3] - np.nanmean(train[:, :3], axis=0)) / std
    encoder = TableEncoder.from_dataset(dataset).fit(train)
    np.testing.assert_allclose(encoder.transform(test), expected, atol=1e-12)


def test_scaling_steps_are_clipped_to_dataset_size(run_protocol):
    steps = {"row_steps": [50, 10_000, 20_000], "feature_steps": [2, 99], "rows_for_features": 100, "repeats": 1}
    result = run_protocol("scaling", make_blobs(300), "mkl_low_rank", **steps)
    assert [split.name for split in result.splits] == ["rows=50/1", "rows=240/1", "features=2/1", "features=4/1"]
    assert result["n_train"].tolist() == [50, 240, 100, 100] and result["f1"][1] > 0.85


def test_pairwise_view_uses_only_columns_of_training_rows():
    points, ids = make_blobs(30), np.array([f"s{index}" for index in range(30)], object)
    distances = np.abs(np.subtract.outer(*[np.nan_to_num(points.values[:, 0])] * 2))
    pairwise = {"views": {"d": list(range(30))}, "ids": ids, "pairwise": {"d": "distance"}}
    dataset = Dataset(distances, list(ids), points.labels, points.classes, **pairwise)

    def inspect_setup(setup):
        inner = setup.folds[0][0]
        assert setup.data.scaler.sources_.tolist() == list(range(6, 30))
        return setup.data.take(inner).scaler.sources_.tolist(), (inner + 6).tolist()

    source_columns, train_indices = NESTED_CV.fit_model(dataset, np.arange(30), np.arange(6, 30), inspect_setup, {})
    assert source_columns == train_indices
