from dataclasses import replace

import pytest
import yaml

from mklstudy.config.schema import load_config
from mklstudy.datasets.catalog import SUITES
from mklstudy.errors import InputError
from mklstudy.models.registry import MODELS
from mklstudy.paths import WORKFLOW_ROOT
from mklstudy.planning.job import slugify
from mklstudy.planning.plan import Plan, _hash_report_sources, walk_jobs


@pytest.mark.parametrize(
    ("user_config", "message"),
    [
        ({"ofline": True}, "no key 'ofline'. Did you mean 'offline'"),
        ({"studies": ["tesis"]}, "Did you mean 'thesis'"),
        ({"datasets": ["hart"]}, "Did you mean 'heart'"),
        ({"models": ["svn"]}, "Did you mean 'svm'"),
        ({"thesis": {"row": 5}}, "at thesis: there is no key 'row'. Did you mean 'rows'"),
        ({"thesis": {"knn": {"kk": [1]}}}, "at thesis.knn: .* Did you mean 'k'"),
        ({"thesis": {"knn": {"C": [1]}}}, "at thesis.knn: there is no setting 'C'"),
        ({"thesis": {"knn": {"per_view": True}}}, "at thesis.knn: there is no setting 'per_view'"),
        ({"thesis": {"knn": {"k": [0]}}}, "at thesis.knn.k: input should be greater than 0, not 0"),
        ({"thesis": {"knn": {"k": []}}}, "at thesis.knn.k"),
        ({"thesis": {"models": ["lmkl"]}}, "no model 'lmkl'"),
        ({"thesis": {"mkl_easy": {}}}, "no model 'mkl_easy'"),
        ({"thesis": None}, "at thesis"),
        ({"comparison": {"svm": {"kernels": ["rbf"]}}}, "at comparison.svm.kernels"),
        ({"sources": {"gizette": ["http://127.0.0.1/"]}}, "Did you mean 'gisette'"),
        ({"custom_datasets": {"x": {"path": "a", "targt": "y"}}}, "Did you mean 'target'"),
        ({"custom_datasets": {"x": {"path": "a"}}}, "`target`, the column to predict, is required"),
        ({"custom_datasets": {"heart": {"path": "a", "target": "y"}}}, "built-in data set"),
        (
            {"custom_datasets": {"x": {"path": "a", "target": "y", "groups": "g", "studies": "thesis"}}},
            "x.groups is set, but study 'thesis' does not support grouped splits",
        ),
        ({"datasets": ["multi_view"]}, "Did you mean 'multiview'"),
        ({"datasets": ["overview"]}, "Choose from 'tables', 'multiview', 'held_out', 'survival'"),
        ({"comparison": {"focus": "svn"}}, "comparison.focus 'svn'. Did you mean 'svm'"),
        ({"models": ["knn"], "comparison": {"focus": "svm"}}, "`models` does not select it"),
        ({"datasets": ["tables"], "comparison": {"focus": "cox"}}, "cox is for survival"),
        ({"ablation": {"datasets": ["survival"]}}, "that study does not support survival"),
        ({"studies": ["scaling"], "datasets": ["heart"]}, "none of studies=.* has both"),
    ],
)
def test_load_config_names_the_invalid_key(user_config, message):
    with pytest.raises(InputError, match=message):
        load_config(user_config)


def test_load_config_parses_command_line_strings():
    config = load_config({"offline": "true", "datasets": "heart", "thesis": {"knn": {"k": ["3", "1"]}}})
    assert config.offline and config.get_datasets("thesis") == ["heart"]
    assert config.get_model_settings("thesis")["knn"] == {"k": [1, 3]}


def test_arabidopsis_runs_only_when_named():
    assert "arabidopsis" not in load_config({}).get_datasets("localized")
    assert load_config({"datasets": ["arabidopsis"]}).get_datasets("localized") == ["arabidopsis"]


def test_suite_names_expand_to_their_datasets():
    config = load_config({"datasets": ["survival", "tables", "stroke"], "ablation": {"datasets": ["multiview"]}})
    expected = {*SUITES["survival"], *SUITES["tables"], "stroke"}
    assert set(config.list_configured_datasets("comparison")) == expected
    assert set(config.get_datasets("comparison")) == expected - {"pima", "arabidopsis"}
    assert config.get_datasets("ablation") == ["stroke"]


def test_custom_dataset_hides_a_suite_of_its_name():
    config = load_config({"datasets": ["survival"], "custom_datasets": {"survival": {"path": "a", "target": "y"}}})
    assert config.get_datasets("comparison") == ["survival"]


@pytest.mark.slow
def test_plan_has_no_fit_for_a_model_that_cannot_apply(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = load_config({"studies": ["comparison"], "datasets": ["heart", "stroke", "aml"]})
    survival_models = {model for model in config.get_model_settings("comparison") if config.may_apply(model, "aml")}
    assert survival_models == {"cox", "coxnet", "random_survival_forest", "stacking", "best_view", "mkl_auto"}
    heart, stroke = Plan(config).experiments
    assert stroke.fits.keys() - heart.fits.keys() == {"best_view"} and not {"cox", "ridge"} & stroke.fits.keys()


def get_fit_outputs(user_config):
    experiments = Plan(load_config(user_config)).experiments
    return {
        (experiment.study, experiment.dataset, model): job.output
        for experiment in experiments
        for model, job in experiment.fits.items()
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    ("overrides", "is_refitted"),
    [
        ({"thesis": {"knn": {"k": [1, 3]}}}, lambda study, dataset, model: (study, model) == ("thesis", "knn")),
        ({"thesis": {"knn": {"k": [11, 9, 7, 5, 3, 2, 1]}}}, lambda *_: False),
        ({"comparison": {"alpha": 0.01, "margin": 0.02}, "offline": True}, lambda *_: False),
        ({"localized": {"rows": 900}}, lambda study, *_: study == "localized"),
        ({"comparison": {"inner_folds": 4}}, lambda study, *_: study == "comparison"),
    ],
)
def test_setting_changes_only_the_keys_of_dependent_fits(overrides, is_refitted, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before, after = get_fit_outputs({}), get_fit_outputs(overrides)
    assert {job for job in before if before[job] != after[job]} == {job for job in before if is_refitted(*job)}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("changes", "expected_rules"),
    [
        ({"label": "Neighbours"}, {"plot", "summarise", "conclude", "render"}),
        ({"family": "control"}, {"plot", "summarise", "conclude", "render"}),
        ({"seconds": 9.0}, set()),
    ],
)
def test_model_spec_edit_changes_only_the_keys_of_report_jobs(changes, expected_rules, tmp_path, monkeypatch):
    def get_keys():
        _hash_report_sources.cache_clear()
        config = {"datasets": ["x"], "models": ["knn"], "custom_datasets": {"x": {"path": "x.csv", "target": "y"}}}
        keys = {job.rule: job.arguments.get("key", job.key) for job in Plan(load_config(config)).jobs.values()}
        _hash_report_sources.cache_clear()
        return keys

    monkeypatch.chdir(tmp_path)
    before = get_keys()
    monkeypatch.setitem(MODELS, "knn", replace(MODELS["knn"], **changes))
    assert {rule for rule, key in get_keys().items() if key != before[rule]} == expected_rules


@pytest.mark.slow
@pytest.mark.parametrize("name", ["config", "quick", "thorough", "example"])
def test_batches_cover_every_fit_with_fewer_jobs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    user_config = yaml.safe_load((WORKFLOW_ROOT / "config" / f"{name}.yaml").read_text())
    jobs = list(walk_jobs([Plan(load_config(user_config), batched=True).report]))
    unbatched = [job.output for job in jobs if job.rule == "fit"]
    batched = [fit["arguments"]["output"] for job in jobs if job.rule == "fit_batch" for fit in job.arguments["fits"]]
    assert sorted(unbatched + batched) == sorted(get_fit_outputs(user_config).values())
    assert len(unbatched) < len(batched) / 2


def test_only_fits_that_use_numba_depend_on_compilation(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = load_config({"studies": ["thesis"], "datasets": ["heart"], "models": ["knn", "svm"]})
    (experiment,) = Plan(config).experiments
    assert [name for name, job in experiment.fits.items() if job.dependencies[-1].rule == "compile"] == ["svm"]


def test_slugify_returns_distinct_safe_names():
    names = ["trial", "Trial", "../trial", "a b", "a_b", "{x}", "$(id)", "データ", "表", "x" * 300]
    assert len({slugify(name).lower() for name in names}) == len(names)
    assert all(slugify(name).replace("-", "").replace("_", "").isalnum() and len(slugify(name)) < 64 for name in names)
