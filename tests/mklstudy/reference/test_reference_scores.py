"""Reference scores replace fits only where they equal what those fits would give."""

from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from mklstudy.config.schema import load_config, merge_configs
from mklstudy.datasets.storage import load_dataset, save_dataset
from mklstudy.errors import InputError
from mklstudy.models.registry import MODELS
from mklstudy.planning.plan import Plan
from mklstudy.reference.__main__ import main
from mklstudy.reference.records import SHIPPED_PATH
from mklstudy.report.results import DatasetResults
from mklstudy.steps._process import format_arguments, load_step

CONFIG = {"studies": ["comparison"], "datasets": ["stroke"], "models": ["naive_bayes", "logistic_regression"]}
DUMMY = {"estimator": "sklearn.dummy:DummyClassifier"}


def run_job(job, **overrides):
    arguments = job.arguments | ({"warm_up": []} if job.rule == "fit" else {}) | {"output": job.output} | overrides
    step, parsed = load_step([job.rule, *format_arguments(arguments)])
    step.run(**parsed)


def plan_experiments(reference_scores, **overrides):
    config = merge_configs(CONFIG | {"comparison": {"reference_scores": reference_scores}}, overrides)
    return Plan(load_config(config)).experiments


def compute_results(reference_scores, **overrides):
    (experiment,) = plan_experiments(reference_scores, **overrides)
    for job in (experiment.data_job, *experiment.result_jobs):
        if not Path(job.output).exists():
            run_job(job)
    return DatasetResults(True, **experiment.result_paths)


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("reference")
    with chdir(directory):
        compute_results(False)
        Path("settings.yaml").write_text(str(CONFIG))
        main([".", "--configfile", "settings.yaml", "--output", "reference.jsonl"])
    return directory


@pytest.fixture(autouse=True)
def _enter_run_directory(run_directory, monkeypatch):
    monkeypatch.chdir(run_directory)
    monkeypatch.setattr(MODELS, "custom_families", {})


@pytest.mark.slow
def test_reference_scores_equal_the_fits():
    fitted, reference = compute_results(False), compute_results("reference.jsonl")
    assert list(reference) == list(fitted) == CONFIG["models"]
    for model, result in reference.items():
        assert result.is_reference and not result.splits and result.scores[0]["source"] == "reference"
        for fold, expected in zip(result.folds, fitted[model].folds, strict=True):
            assert fold.cpu_seconds == pytest.approx(expected.cpu_seconds, rel=0.01)
            times = {"cpu_seconds", "wall_seconds"}
            assert fold.model_dump(exclude=times) == expected.model_dump(exclude=times)


def test_reference_plan_fits_only_what_has_no_scores():
    overrides = {"datasets": ["stroke", "heart"], "models": ["naive_bayes", "knn", "mine"], "studies": "all"}
    heart, stroke = plan_experiments("reference.jsonl", custom_models={"mine": DUMMY}, **overrides)
    assert list(heart.fits) == ["knn", "naive_bayes", "mine"] and heart.reference is None
    assert list(stroke.fits) == ["knn", "mine"] and stroke.reference in stroke.fits["mine"].dependencies


@pytest.mark.parametrize(("entry", "expected"), [({}, "unassigned"), ({"family": "mkl"}, "learned")])
def test_results_join_custom_model_to_reference_scores(entry, expected):
    results = compute_results("reference.jsonl", models=["naive_bayes", "mine"], custom_models={"mine": DUMMY | entry})
    assert [result.is_reference for result in results.values()] == [True, False]
    assert MODELS["mine"].family == expected and "mine" not in MODELS


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"folds": 4}, "comparison.folds is 4, but they have 5"),
        ({"rows": 100}, "comparison.rows is 100, but they have 1200"),
        ({"naive_bayes": {"var_smoothing": [1]}}, r"comparison.naive_bayes.var_smoothing is \[1.0\], but they have"),
        ({"reference_scores": "settings.yaml"}, "not a file of reference scores"),
        ({"reference_scores": "absent.jsonl"}, "Cannot read the reference scores"),
    ],
)
def test_reference_refuses_other_settings(settings, message):
    with pytest.raises(InputError, match=message):
        plan_experiments("reference.jsonl", comparison=settings)


@pytest.mark.parametrize("part", ["values", "labels", "views", "splits"])
def test_verify_reference_refuses_other_data(part, tmp_path):
    (experiment,) = plan_experiments("reference.jsonl")
    job, dataset = experiment.reference, load_dataset(experiment.data_job.output)
    values = dataset.values.copy()
    values[0, 0] += 0.01
    changes = {"values": values, "labels": 1 - dataset.labels, "views": {}}
    save_dataset(replace(dataset, **{key: changes[key] for key in changes if key == part}), tmp_path / "data.npz", {})
    options = job.arguments["options"] | ({"seed": 1} if part == "splits" else {})
    with pytest.raises(InputError, match=f"The {part} .*of stroke differ"):
        run_job(job, data=str(tmp_path / "data.npz"), options=options, output=str(tmp_path / "result.json"))


def test_reference_writer_refuses_an_unfinished_run():
    with pytest.raises(SystemExit, match="has no result for this config and code"):
        main([".", "--output", "unfinished.jsonl"])


@pytest.mark.skipif(not SHIPPED_PATH.exists(), reason="The package has no reference scores.")
def test_shipped_scores_equal_a_fresh_fit():
    fitted, shipped = compute_results(False), compute_results(True)
    for model in CONFIG["models"]:
        assert shipped[model].is_reference
        for key in ("f1", "auroc", "log_loss", "inner_score"):
            np.testing.assert_allclose(shipped[model][key], fitted[model][key], atol=1e-4)


@pytest.mark.skipif(not SHIPPED_PATH.exists(), reason="The package has no reference scores.")
def test_shipped_scores_cover_the_default_settings():
    experiments = plan_experiments(True, datasets="all", models="all")
    assert experiments and not [job.title for experiment in experiments for job in experiment.fits.values()]
