"""The attribution of the target's variance to views and features."""

import numpy as np
import pytest
from sklearn.metrics import log_loss

from multikernel import AutoMKLClassifier, AutoMKLRegressor


def concatenate_views(**views):
    stops = np.cumsum([values.shape[1] for values in views.values()])
    columns = {
        name: slice(stop - values.shape[1], stop) for (name, values), stop in zip(views.items(), stops, strict=True)
    }
    return np.hstack(list(views.values())), columns


def test_noise_views_have_no_contribution_and_do_not_increase_loss():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=600)
    informative = {name: rng.normal(size=(600, 10)) + 0.4 * y[:, None] for name in "ab"}
    X, views = concatenate_views(
        **informative,
        **{f"noise {n_features}": rng.normal(size=(600, n_features)) for n_features in (5, 20, 50, 200, 2000)},
    )
    model = AutoMKLClassifier(views).fit(X[:200], y[:200])
    reference = AutoMKLClassifier({name: views[name] for name in informative}).fit(X[:200], y[:200])
    for name, contribution in model.view_contributions_.items():
        assert contribution > 0.1 if name in informative else abs(contribution) < 0.01
    assert log_loss(y[200:], model.predict_proba(X[200:])) < log_loss(y[200:], reference.predict_proba(X[200:])) + 0.01


@pytest.mark.parametrize("groups", [None, np.arange(300) // 3])
def test_view_contributions_match_explained_variance(groups):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 6))
    y = 2 * X[:, 0] + X[:, 3] + rng.normal(size=300)
    model = AutoMKLRegressor({"strong": [0, 1, 2], "weak": [3, 4, 5]}).fit(X, y, groups=groups)
    contributions = list(model.view_contributions_.values())
    np.testing.assert_allclose(contributions, [4 / 6, 1 / 6], atol=0.06)
    assert sum(contributions) == pytest.approx(np.cov(y, model.held_out_)[0, 1] / y.var(ddof=1), abs=0.01)
    np.testing.assert_allclose(model.feature_importances_, [contributions[0], 0, 0, contributions[1], 0, 0], atol=0.04)


def test_views_with_only_interaction_effect_are_selected():
    X = np.random.default_rng(0).normal(size=(400, 3))
    model = AutoMKLRegressor([[0], [1], [2]]).fit(X, X[:, 0] + np.sign(X[:, 1] * X[:, 2]))
    assert min(model.view_contributions_.values()) > 0.1


def test_suppressor_view_is_selected():
    y, batch = np.random.default_rng(0).normal(size=(2, 200))
    X = np.column_stack([y + batch, batch])
    assert np.std(AutoMKLRegressor([[0], [1]]).fit(X, y).held_out_ - y) < 0.1


def test_feature_importances_rank_informative_features_first():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 5005)), rng.integers(2, size=200)
    X[:, [*range(10), 5000]] += y[:, None]
    importances = AutoMKLClassifier([slice(5000), slice(5000, None)]).fit(X, y).feature_importances_
    assert set(np.argsort(-importances[:5000])[:10]) == set(range(10))


def test_held_out_outputs_do_not_leak_labels_on_wide_noise():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(150, 2000)), rng.integers(2, size=150)
    model = AutoMKLClassifier().fit(X, y)
    assert log_loss(y, model.held_out_) > 0.67
    assert model.view_contributions_["view 0"] < 0.02


def test_view_missingness_is_not_counted_as_contribution():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 40)), rng.integers(2, size=300)
    X[rng.random(300) < np.where(y, 0.1, 0.7), 20:] = np.nan
    model = AutoMKLClassifier({"a": slice(20), "b": slice(20, None)}).fit(X, y)
    assert model.view_contributions_["b"] < 0.01
    assert log_loss(y, model.held_out_) > 0.67


def test_few_informative_views_are_found_among_many():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(120, 500)), rng.integers(2, size=120)
    X[:, :15] += 0.7 * y[:, None]
    contributions = AutoMKLClassifier(list(np.arange(500).reshape(100, 5))).fit(X, y).view_contributions_
    assert set(sorted(contributions, key=contributions.get)[-3:]) == {"view 0", "view 1", "view 2"}


def test_few_strong_features_are_detected_in_wide_view():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((400, 10_000), dtype=np.float32), rng.integers(2, size=400)
    X[:, :10] += y[:, None]
    model = AutoMKLClassifier().fit(X[:150], y[:150])
    assert model.score(X[150:], y[150:]) > 0.85
    assert np.mean(model.held_out_.argmax(axis=1) == y[:150]) == pytest.approx(model.score(X[150:], y[150:]), abs=0.07)


def test_subject_specific_features_are_not_selected_as_strong():
    rng = np.random.default_rng(0)
    groups = np.arange(200) // 4
    X, y = rng.normal(size=(50, 2000))[groups] + 0.3 * rng.normal(size=(200, 2000)), rng.integers(2, size=50)[groups]
    assert log_loss(y, AutoMKLClassifier().fit(X, y, groups=groups).held_out_) > 0.62
