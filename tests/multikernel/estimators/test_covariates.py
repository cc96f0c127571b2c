import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_score

from multikernel import AutoMKLClassifier, AutoMKLRegressor, AutoMKLSurvival
from multikernel.survival import make_survival_target

VIEWS = {"clinic": ["age", "sex"], "proxy": "proxy_*", "signal": "signal_*"}
COVARIATES = ["age", "sex"]


def make_cohort(n_samples, seed=0):
    """Return X, whose view `proxy` depends on age only, and the linear predictor of the outcome."""
    rng = np.random.default_rng(seed)
    age, factor = rng.normal(size=(2, n_samples))
    sex = rng.choice(["female", "male"], n_samples)
    columns = {"age": age, "sex": sex}
    columns |= {f"proxy_{index}": age + rng.normal(scale=0.5, size=n_samples) for index in range(8)}
    columns |= {f"signal_{index}": factor + rng.normal(size=n_samples) for index in range(8)}
    return pd.DataFrame(columns), 1.3 * age + 0.5 * (sex == "male") + factor, rng


TARGET_MAKERS = {
    AutoMKLClassifier: lambda scores, rng: scores + rng.normal(size=len(scores)) > 0,
    AutoMKLRegressor: lambda scores, rng: scores + rng.normal(size=len(scores)),
    AutoMKLSurvival: lambda scores, rng: make_survival_target(
        rng.random(len(scores)) < 0.8, rng.exponential(np.exp(-scores))
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("estimator_class", TARGET_MAKERS)
def test_covariates_remove_contribution_of_proxy_view(estimator_class):
    X, scores, rng = make_cohort(200)
    y = TARGET_MAKERS[estimator_class](scores, rng)
    model = estimator_class(VIEWS, covariates=COVARIATES).fit(X, y)
    assert estimator_class(VIEWS).fit(X, y).view_contributions_["proxy"] > 0.04
    assert model.view_contributions_.keys() == VIEWS.keys()
    assert model.view_contributions_["clinic"] == 0
    assert abs(model.view_contributions_["proxy"]) < 0.02
    assert model.view_contributions_["signal"] > 0.08
    assert model.feature_importances_[:2].sum() == pytest.approx(model.covariate_contribution_)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))


@pytest.mark.slow
@pytest.mark.parametrize("n_samples", [300, 1100])
def test_contributions_match_nested_least_squares(n_samples):
    X, scores, rng = make_cohort(n_samples)
    y = scores + rng.normal(size=n_samples)
    model = AutoMKLRegressor({"signal": "signal_*"}, covariates=COVARIATES).fit(X, y)
    features = X.filter(regex="age|sex|signal").assign(sex=X["sex"] == "male")
    own, full = (cross_val_score(LinearRegression(), item, y).mean() for item in (features[COVARIATES], features))
    assert model.covariate_contribution_ == pytest.approx(own, abs=0.04)
    assert model.view_contributions_["signal"] == pytest.approx(full - own, abs=0.04)


def test_uninformative_covariates_stay_in_joint_model():
    X, scores, rng = make_cohort(120)
    model = AutoMKLClassifier(covariates="noise").fit(X.assign(noise=rng.normal(size=len(X))), scores > 0)
    assert {"covariates", "view 0"} <= model.kernel_weights_.keys()
    assert model.covariate_contribution_ < 0.03


@pytest.mark.parametrize("views", [None, {}])
def test_covariates_alone_are_a_model(views):
    X, scores, _ = make_cohort(100)
    model = AutoMKLRegressor(views, covariates=COVARIATES).fit(X[COVARIATES], scores)
    assert model.score(X[COVARIATES], scores) > 0.5


def test_constant_covariate_explains_nothing():
    X, scores, _ = make_cohort(60)
    assert AutoMKLRegressor(covariates=["site"]).fit(X.assign(site="a"), scores).covariate_contribution_ == 0


@pytest.mark.parametrize(
    ("views", "covariates", "message"), [(VIEWS, ["weight"], "weight"), ({"covariates": "proxy_*"}, "age", "reserved")]
)
def test_invalid_covariates_raise(views, covariates, message):
    X, scores, _ = make_cohort(30)
    with pytest.raises(ValueError, match=message):
        AutoMKLRegressor(views, covariates=covariates).fit(X, scores)
