"""The survival models, from a table to a saved model's predictions."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from mklstudy.cli import main
from mklstudy.datasets.storage import save_dataset
from mklstudy.evaluation.records import FitRecord
from mklstudy.models.baselines import survival_support
from mklstudy.models.baselines.cox import compute_ridge_path
from mklstudy.models.registry import MODELS
from mklstudy.saved import load_model
from mklstudy.steps import fit, refit
from mklstudy.tasks.base import NotApplicableError
from mklstudy.tasks.survival import Survival
from mklstudy.user_data.reader import read_table

pytest.importorskip("sksurv")

PENALTIES = [0.01, 0.1]
SETTINGS = {
    "cox": {"penalty": PENALTIES},
    "coxnet": {"l1_ratio": [0.5], "narrow_view_factor": [0.03], "penalty": [0.4, 1]},
    "random_survival_forest": {"trees": 30, "min_samples_leaf": [8]},
    "stacking": {"C": [1], "trees": 4, "cox_penalty": PENALTIES},
    "best_view": {"C": [1], "trees": 4, "cox_penalty": PENALTIES, "svm_C": [1], "widths": [1]},
    "mkl_auto": {},
    "mine": {"estimator": "sksurv.linear_model:CoxPHSurvivalAnalysis", "grid": {"alpha": [10]}},
}


@pytest.fixture(scope="module")
def table_path(tmp_path_factory):
    """A table in which only the narrow view is related to the hazard."""
    rng, path = np.random.default_rng(0), tmp_path_factory.mktemp("survival") / "table.csv"
    table = pd.DataFrame(rng.normal(size=(90, 60))).add_prefix("gene_").assign(age=rng.normal(size=90))
    time = np.ceil(rng.exponential(20 * np.exp(-2 * table["age"])))
    table.assign(months=time.clip(max=40), dead=time < 40).to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def dataset(table_path):
    return read_table(table_path, target="months", event="dead", horizon=12, views={"genes": ["gene_*"]})


def run_fit(directory, dataset, name):
    save_dataset(dataset, directory / "data.npz", {})
    fit.run(
        data=directory / "data.npz",
        protocol="mklstudy.studies.comparison.protocol:run",
        options={"folds": 2, "seed": 0, "inner_folds": 2},
        model=MODELS[name].function_path,
        settings=SETTINGS[name],
        warm_up=[],
        output=directory / "fit.json",
    )
    return FitRecord.read(directory / "fit.json")


@pytest.mark.slow
@pytest.mark.parametrize("name", SETTINGS)
def test_model_is_scored_saved_and_applied(tmp_path, table_path, dataset, name):
    splits = run_fit(tmp_path, dataset, name).splits
    scores = pd.DataFrame(dataset.task.compute_metrics(split.y_true, split.y_pred, split.y_score) for split in splits)
    assert scores["c_index"].mean() > 0.7
    assert scores["integrated_brier"].mean() < 0.18

    model_path, output_path = tmp_path / "model.zip", tmp_path / "risks.csv"
    fits = {name: [MODELS[name].function_path, tmp_path / "fit.json"]}
    refit.run(data=tmp_path / "data.npz", fits=fits, output=model_path)
    assert main(["predict", str(model_path), str(table_path), "--out", str(output_path)]) == 0
    predictions, saved = pd.read_csv(output_path), load_model(model_path)
    assert list(predictions) == ["row", "risk", "survival_at_12"]
    assert predictions.sort_values("risk")["survival_at_12"].is_monotonic_decreasing
    np.testing.assert_allclose(saved.predict_survival(table_path), predictions["survival_at_12"], atol=1e-6)
    assert predictions["survival_at_12"].mean() == pytest.approx(np.mean(dataset.labels[:, 1] > 12), abs=0.1)


@pytest.mark.parametrize("name", ["coxnet", "random_survival_forest", "stacking"])
def test_predictions_do_not_depend_on_time_unit(tmp_path, dataset, name):
    y = dataset.labels * [1, 30.4375]
    rescaled = replace(dataset, labels=y, task_params=Survival.from_target(y, 12 * 30.4375).params)
    expected, actual = (run_fit(tmp_path, data, name).splits[0] for data in (dataset, rescaled))
    np.testing.assert_allclose(actual.y_score, expected.y_score, atol=1e-6)


@pytest.mark.parametrize("n_features", [5, 61])
def test_ridge_path_matches_newton_solver_with_ties(dataset, n_features):
    from sksurv.linear_model import CoxPHSurvivalAnalysis

    X, y = dataset.values[:50, -n_features:], dataset.labels[:50]
    X = X - X.mean(axis=0)
    model = CoxPHSurvivalAnalysis(alpha=0.01 * X.var(axis=0).sum() * len(X))
    expected = model.fit(X, dataset.task.to_estimator_target(y)).coef_
    np.testing.assert_allclose(compute_ridge_path(X, y, [0.1, 0.01])[:, 1], expected, atol=0.01 * abs(expected).max())


def test_baselines_are_skipped_without_scikit_survival(tmp_path, dataset, monkeypatch):
    monkeypatch.setattr(survival_support, "find_spec", lambda name: None)
    for name in ("cox", "coxnet", "stacking", "best_view"):
        assert "needs scikit-survival" in run_fit(tmp_path, dataset, name).skip_reason


def test_task_is_checked_before_size_limits(run_protocol, dataset, bundled):
    with pytest.raises(NotApplicableError):
        run_protocol("comparison", dataset, "lmkl", lmkl={"max_rows": 30})
    with pytest.raises(NotApplicableError):
        run_protocol("comparison", bundled("sonar"), "cox", cox={"max_rows": 30})
