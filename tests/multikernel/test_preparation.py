import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse, stats
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import scale
from sklearn.utils.estimator_checks import parametrize_with_checks

from multikernel.preparation import ViewScaler

VIEWS = {"numeric": slice(0, 10), "counts": slice(10, 30), "words": slice(30, 130)}


def make_three_views(n_samples=200, seed=0):
    rng = np.random.default_rng(seed)
    return np.hstack(
        [rng.normal(5, 2, (n_samples, 10)), rng.poisson(0.7, (n_samples, 20)), rng.poisson(0.08, (n_samples, 100))]
    )


def reduce_skewness(values):
    values = values - values.min(axis=0)
    for _ in range(2):
        values = np.where(stats.skew(values) > 1, np.sqrt(values), values)
    return values


def soft_clip(values):
    z = scale(values)
    return scale(z / np.sqrt(1 + (z / 5) ** 2), with_std=False)


@parametrize_with_checks([ViewScaler()])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_view_scaler_matches_formula_for_each_feature_type():
    X = make_three_views()
    scaler = ViewScaler(VIEWS)
    X_out = scaler.fit_transform(X)
    words = scale(TfidfTransformer().fit_transform(np.sqrt(X[:, 30:])).toarray(), with_std=False)
    np.testing.assert_allclose(X_out[:, scaler.views_["numeric"]], soft_clip(X[:, :10]), atol=1e-12)
    np.testing.assert_allclose(X_out[:, scaler.views_["counts"]], soft_clip(reduce_skewness(X[:, 10:30])), atol=1e-12)
    np.testing.assert_allclose(X_out[:, scaler.views_["words"]], words / np.sqrt(words.var(axis=0).mean()), atol=1e-12)


@pytest.mark.parametrize(
    "container", [sparse.csr_matrix, sparse.csc_array, np.asfortranarray, pd.DataFrame, pl.DataFrame]
)
def test_view_scaler_is_independent_of_container_type(container):
    X = make_three_views()
    X[3, 30:] = X[5, 2] = X[7, 12] = np.nan
    scaler = ViewScaler(VIEWS, categorical=[12])
    np.testing.assert_allclose(scaler.fit_transform(container(X)), scaler.fit_transform(X), atol=1e-12)
    assert np.argwhere(~scaler.views_present(container(X) if container is not pl.DataFrame else X)).tolist() == [[3, 2]]


@pytest.mark.parametrize("sentinel", [9999, -9999, 1e300])
def test_view_scaler_is_robust_to_one_outlier_sample(sentinel):
    X = make_three_views(400)
    reference = ViewScaler(VIEWS).fit(X)
    X_outlier = np.vstack([X, np.full(130, sentinel)])
    X_out = ViewScaler(VIEWS).fit_transform(X_outlier)
    assert np.sqrt(np.mean((X_out[:-1] - reference.transform(X)) ** 2)) < 0.03
    assert np.abs(X_out[-1]).max() < 6
    assert np.abs(reference.transform(X_outlier)[-1]).max() < 6


def test_view_scaler_is_invariant_to_feature_shift_and_scale():
    X = make_three_views()
    X_shifted = X.copy()
    X_shifted[:, 0] += 1e9
    X_shifted[:, 1] *= 1e-30
    X_shifted[:, 10:20] -= 1000
    np.testing.assert_allclose(ViewScaler().fit_transform(X_shifted), ViewScaler().fit_transform(X), atol=1e-5)


def test_balance_equalizes_view_variances():
    scaler = ViewScaler(VIEWS, balance=True)
    variances = scaler.fit_transform(make_three_views()).var(axis=0)
    np.testing.assert_allclose([variances[columns].sum() for columns in scaler.views_.values()], variances.sum() / 3)


def test_missing_views_are_mean_imputed_without_affecting_other_samples():
    X = make_three_views()
    X_missing = np.vstack([X, np.full((150, 130), np.nan)])
    X_out = ViewScaler(VIEWS).fit_transform(X_missing)
    np.testing.assert_allclose(X_out[:200], ViewScaler(VIEWS).fit_transform(X), atol=1e-12)
    assert not X_out[200:].any()


@pytest.mark.parametrize("frame_type", [pd.DataFrame, pl.DataFrame])
def test_categorical_columns_are_detected_by_dtype_or_parameter(frame_type):
    columns = {"age": [1, 2, None, 4, 5, 6], "site": ["a", "b", "a", None, "b", "a"], "code": [7.0, 7, 7, 9, 9, None]}
    scaler = ViewScaler(categorical="code")
    X_out = scaler.fit_transform(frame_type(columns, **({"strict": False} if frame_type is pl.DataFrame else {})))
    assert list(scaler.get_feature_names_out()) == ["age", "site=a", "site=b", "code=7.0", "code=9.0"]
    assert scaler.sources_.tolist() == [0, 1, 1, 2, 2]
    np.testing.assert_allclose(X_out[:, 1] * np.sqrt(0.48), [0.4, -0.6, 0.4, 0, -0.6, 0.4])
    out_test = scaler.transform(frame_type({"age": [None], "site": ["unseen"], "code": [9]}))
    np.testing.assert_allclose(out_test * np.sqrt(0.48), [[0, -0.6, -0.4, -0.6, 0.6]])


def test_views_may_overlap_and_unused_columns_may_have_any_dtype():
    X = pd.DataFrame({"a": [1.0, 2, 4], "b": pd.array([3, None, 1]), "day": pd.date_range("2020", periods=3)})
    scaler = ViewScaler({"one": ["a"], "both": ["b", "a"]})
    X_out = scaler.fit_transform(X)
    assert list(scaler.get_feature_names_out()) == ["one:a", "both:b", "both:a"]
    np.testing.assert_allclose(
        X_out[:, 1:], np.column_stack([np.array([1, 0, -1]) / np.sqrt(1.04), X_out[:, 0]]), atol=1e-12
    )


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([1, np.inf], "'x' contains infinity"),
        ([1, "?"], "'x' is treated as numeric"),
        (pd.date_range("2020", periods=2), "'x' has dtype"),
    ],
)
def test_fit_error_names_invalid_column(column, message):
    with pytest.raises(ValueError, match=message):
        ViewScaler().fit(pd.DataFrame({"good": [1, 2], "x": column}))


@pytest.mark.parametrize("dtype", [object, "str", "category", "Int64", float])
def test_categories_are_sorted_by_frequency_and_rare_ones_set_no_indicator(dtype):
    value_type = str if dtype in (object, "str") else int
    values = [None if code < 0 else value_type(code) for code in [7, 3, 3, -1, 5, 3, 7, 9, 5, -1, 4]]
    column = pd.DataFrame({"c": pd.Series(values, dtype=dtype)})
    scaler = ViewScaler(categorical=["c"]).fit(column[:-1])
    assert [name[:3] for name in scaler.get_feature_names_out()] == ["c=3", "c=5", "c=7"]
    expected = [[value == value_type(category) for category in (3, 5, 7)] for value in values]
    np.testing.assert_array_equal(scaler.transform(column) > 0, expected)


def test_numbers_stored_as_text_are_rejected_unless_categorical():
    ages = pd.DataFrame({"age": ["<18", *map(str, range(18, 40))] * 2})
    with pytest.raises(ValueError, match="'age' contains numbers stored as text, mixed with '<18'"):
        ViewScaler().fit(ages)
    assert ViewScaler(categorical=["age"]).fit_transform(ages).shape == (46, 23)


def test_transform_warns_if_column_has_no_known_category():
    sites = pd.DataFrame({"site": ["north", "south"] * 5})
    with pytest.warns(UserWarning, match="'site' contains none .* 'NORTH', expected .* 'north'"):
        ViewScaler().fit(sites).transform(sites.map(str.upper))


@pytest.mark.parametrize("views", [[np.eye(4), np.ones((4, 2))], {"a": np.eye(4)}])
def test_fit_rejects_views_passed_as_separate_arrays(views):
    with pytest.raises(ValueError, match="Concatenate the views"):
        ViewScaler().fit(views)


def test_wide_indicators_with_a_few_twos_are_scaled_as_indicators():
    rng = np.random.default_rng(0)
    links = (rng.random((200, 1200)) < 0.002).astype(float)
    repeated = links.copy()
    repeated[:5] *= 2  # Rows of unit norm make this factor irrelevant.
    np.testing.assert_allclose(ViewScaler().fit_transform(repeated), ViewScaler().fit_transform(links), atol=1e-9)
