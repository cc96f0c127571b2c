from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mklstudy.config.schema import load_config
from mklstudy.errors import InputError
from mklstudy.planning.plan import Plan
from mklstudy.planning.preflight import check_plan


@pytest.fixture(autouse=True)
def write_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(150, 3)), columns=["x", "z", "level"])
    table.assign(binary=["a", "b"] * 75, ternary=["a"] * 50 + ["b"] * 50 + ["c"] * 50).to_csv("t.csv", index=False)


def make_plan(target, study="comparison", **model_settings):
    table = {"path": "t.csv", "target": target, "studies": [study]}
    config = {"studies": [study], "datasets": ["t"], "custom_datasets": {"t": table}, study: model_settings}
    return Plan(load_config(config))


@pytest.mark.parametrize(
    ("study", "target", "message"),
    [
        *((study, "level", "only classification") for study in ("scaling", "localized", "ablation", "thesis")),
        ("thesis", "ternary", "only two classes"),
    ],
)
def test_check_plan_rejects_unsupported_target(study, target, message):
    with pytest.raises(InputError, match=f"at custom_datasets.t: study '{study}' supports {message}"):
        check_plan(make_plan(target, study))
    assert not Path("results").exists()


@pytest.mark.parametrize(
    ("target", "model", "parameters", "message"),
    [
        ("binary", "mkl_alignment", {"combination": ["sum", "square"]}, "not Alignment"),
        ("ternary", "mkl_lp", {"combination": "square"}, "not LpNorm"),
        ("binary", "knn", {"weights": "nearest"}, "'weights' parameter"),
        ("binary", "random_forest", {"bootstrap": False, "oob_score": True}, "bootstrap=True"),
        ("level", "tree", {"class_weight": "balanced"}, "class_weight"),
    ],
)
def test_check_plan_rejects_invalid_estimator_parameters(target, model, parameters, message):
    with pytest.raises(InputError, match=f"at comparison.{model}: .*{message}"):
        check_plan(make_plan(target, **{model: parameters}))


@pytest.mark.parametrize(
    ("target", "study", "model_settings"),
    [
        ("ternary", "scaling", {}),
        ("binary", "comparison", {"mkl_uniform": {"combination": "square"}, "tree": {"class_weight": "balanced"}}),
        pytest.param("level", "comparison", {"logistic_regression": {"tol": 0.1}}, id="inapplicable model"),
        pytest.param("binary", "comparison", {"random_forest": {"trees": 5, "max_samples": 110}}, id="above subsample"),
    ],
)
def test_check_plan_accepts_valid_config(target, study, model_settings):
    check_plan(make_plan(target, study, **model_settings))
