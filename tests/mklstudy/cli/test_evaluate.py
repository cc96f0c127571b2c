"""From a lab's files through `compare` to `predict` and `evaluate`, for classification and regression."""

import html
import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from mklstudy.cli import main
from mklstudy.config.schema import load_config
from mklstudy.planning.plan import Plan
from mklstudy.planning.run_summary import write_partial_report
from mklstudy.saved import load_model

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("evaluate")]


def make_cohort(n_samples, seed, prefix):
    rng = np.random.default_rng(seed)
    genes = pd.DataFrame(rng.normal(size=(n_samples, 8)).round(3)).add_prefix("gene_")
    signal = 2 * genes["gene_0"] + rng.normal(size=n_samples)
    clinic = {
        "patient": [f"{prefix}{number:03}" for number in range(n_samples)],
        "age": rng.normal(60, 8, n_samples).round(1),
        "ill": np.where(signal > 0, "yes", "no"),
        "level": (500 + 40 * signal).round(1),
    }
    return pd.DataFrame(clinic).join(genes)


def write_cohort(table, directory, name):
    """Write a clinical sheet and a transposed, shuffled view; return the arguments that name them."""
    table.drop(columns=table.filter(like="gene_").columns).to_csv(directory / f"{name}.csv", index=False)
    genes = table.set_index("patient").filter(like="gene_").sample(frac=1, random_state=0)
    genes.T.to_csv(directory / f"{name}.tsv.gz", sep="\t")
    return [str(directory / f"{name}.csv"), "--view-file", f"rna={directory / f'{name}.tsv.gz'}"]


def train_model(run_compare, directory, target, ignored, models):
    options = [
        "--target",
        target,
        "--ignore",
        ignored,
        "--id",
        "patient",
        "--models",
        models,
        "--out",
        directory / "out",
    ]
    stdout = run_compare(*write_cohort(make_cohort(100, 0, "Secret"), directory, "clinic"), *options)
    return directory / "out/reports", stdout


@pytest.fixture(scope="module")
def classification_run(run_compare, tmp_path_factory):
    return train_model(run_compare, tmp_path_factory.mktemp("classes"), "ill", "level", "logistic_regression,tree")


@pytest.fixture(scope="module")
def regression_run(run_compare, tmp_path_factory):
    return train_model(run_compare, tmp_path_factory.mktemp("numbers"), "level", "ill", "ridge,logistic_regression")


def run_evaluate(reports, table, directory, *options):
    model = str(reports / "models/clinic.zip")
    return main(
        ["evaluate", model, *write_cohort(table, directory, "new"), "--out", str(directory / "scored"), *options]
    )


def test_findings_use_the_model_selected_in_each_fold(classification_run):
    reports, stdout = classification_run
    held_out = pd.read_csv(reports / "tables/findings_clinic_held_out.csv")
    fits = [json.loads(path.read_text())["splits"] for path in reports.parent.glob("results/fits/*/*/*.json")]
    for fold in zip(*fits, strict=True):
        best = max(fold, key=lambda split: split["inner_score"])
        np.testing.assert_allclose(held_out["probability_yes"][best["rows"]], best["scores"], rtol=1e-6)
    assert f"AUROC of {metrics.roc_auc_score(held_out['observed'], held_out['probability_yes']):.2f} (0." in stdout
    assert "the score fell without it. The view 'clinical' was not shown to help." in stdout
    assert pd.read_csv(reports / "tables/findings_clinic_columns.csv")["column"][0] == "gene_0"
    assert "nested, stratified 5-fold cross-validation [1]." in (reports / "findings_clinic_methods.txt").read_text()


def test_evaluate_scores_match_scikit_learn(classification_run, tmp_path, capsys, browse):
    new_cohort = make_cohort(80, 1, "New")
    new_cohort.loc[3, "ill"] = None
    assert run_evaluate(classification_run[0], new_cohort, tmp_path) == 0
    (scores,) = pd.read_csv(tmp_path / "scored/scores.csv").to_dict("records")
    predictions = pd.read_csv(tmp_path / "scored/predictions.csv")
    assert predictions["patient"].tolist() == new_cohort["patient"].tolist()
    y_true, y_pred, y_prob = (
        new_cohort["ill"].dropna(),
        predictions["prediction"].drop(3),
        predictions["probability_yes"].drop(3),
    )
    expected = {
        "auroc": metrics.roc_auc_score(y_true, y_prob),
        "f1": metrics.f1_score(y_true, y_pred, average="macro"),
        "sensitivity": metrics.recall_score(y_true, y_pred, pos_label="yes"),
        "specificity": metrics.recall_score(y_true, y_pred, pos_label="no"),
        "log_loss": metrics.log_loss(y_true, y_prob),
        "brier": metrics.brier_score_loss(y_true, y_prob, pos_label="yes"),
    }
    for name, value in expected.items():
        assert scores[name] == pytest.approx(value, rel=1e-5) and scores[f"{name}_low"] < value < scores[f"{name}_high"]
    text = browse(tmp_path / "scored/report.html")
    assert "No target value in 1 row" in text and "79 samples" in text and "Calibration slope" in text

    before = (tmp_path / "scored/scores.csv").stat().st_mtime_ns
    assert (
        run_evaluate(classification_run[0], new_cohort, tmp_path) == 1 and "exists already" in capsys.readouterr().err
    )
    assert (tmp_path / "scored/scores.csv").stat().st_mtime_ns == before


def test_evaluate_warns_of_a_fall_in_sensitivity_and_names_no_sample(classification_run, tmp_path, capsys):
    cohort = make_cohort(120, 1, "New")
    cohort["gene_0"] -= 1.2
    model, arguments = str(classification_run[0] / "models/clinic.zip"), write_cohort(cohort[1:], tmp_path, "new")
    cohort[:-1].drop(columns=cohort.filter(like="gene_").columns).to_csv(arguments[0], index=False)
    assert main(["evaluate", model, *arguments, "--out", str(tmp_path / "scored")]) == 0
    tables = (tmp_path / "scored/predictions.csv", classification_run[0] / "tables/findings_clinic_held_out.csv")
    predictions, held_out = map(pd.read_csv, tables)
    here, there = (np.mean(rows.query("observed == 'yes'")["prediction"] == "yes") for rows in (predictions, held_out))
    page = html.unescape((tmp_path / "scored/report.html").read_text())
    alarms = page.partition('<aside class="notice failure">')[2].partition("</aside>")[0]
    assert f"recognised only {here:.0%} (" in alarms and f"'yes' samples, against {there:.0%} (" in alarms
    assert "'no'" not in alarms and predictions["has_view_rna"].tolist() == [0] + [1] * 118
    stdout = capsys.readouterr().out
    assert all(name in stdout and name not in page for name in ("'New000'", "'New119'", str(tmp_path)))


def test_evaluate_omits_undefined_scores_for_single_class(classification_run, tmp_path, capsys):
    assert run_evaluate(classification_run[0], make_cohort(60, 1, "New").query("ill == 'yes'"), tmp_path) == 0
    stdout = capsys.readouterr().out
    assert (
        "an accuracy of" in stdout and "sensitivity" in stdout and "specificity" not in stdout and "nan" not in stdout
    )


@pytest.mark.parametrize("options", [[], ["--new-samples"]])
def test_evaluate_rejects_renamed_training_sample(classification_run, tmp_path, capsys, options):
    training_sample = make_cohort(100, 0, "Renamed").iloc[[17]].assign(age=61.0)
    assert (
        run_evaluate(classification_run[0], pd.concat([make_cohort(30, 1, "New"), training_sample]), tmp_path, *options)
        == 1
    )
    assert "trained on 1 of these samples, whose values it recognises: 'Renamed017'" in capsys.readouterr().err
    assert not (tmp_path / "scored").exists()


def test_shared_identifiers_require_new_samples_flag(classification_run, tmp_path, capsys):
    new_cohort = make_cohort(30, 1, "secret")
    assert run_evaluate(classification_run[0], new_cohort, tmp_path) == 1
    assert "shares 30 identifiers" in capsys.readouterr().err
    assert run_evaluate(classification_run[0], new_cohort, tmp_path, "--new-samples") == 0


def test_saved_model_contains_no_identifier(classification_run):
    with zipfile.ZipFile(classification_run[0] / "models/clinic.zip") as archive:
        assert not any(b"secret" in archive.read(name).lower() for name in archive.namelist())


def test_regression_predictions_have_intervals_and_scores(regression_run, tmp_path):
    reports, stdout = regression_run
    held_out = pd.read_csv(reports / "tables/findings_clinic_held_out.csv")
    assert f"an R² of {metrics.r2_score(held_out['observed'], held_out['prediction']):.2f} (0." in stdout
    new_cohort, model = make_cohort(300, 1, "New"), reports / "models/clinic.zip"
    assert (
        main(["predict", str(model), *write_cohort(new_cohort, tmp_path, "new"), "--out", str(tmp_path / "levels.csv")])
        == 0
    )
    predictions = pd.read_csv(tmp_path / "levels.csv")
    assert list(predictions) == ["row", "prediction", "patient", "lower", "upper"]
    coverage = new_cohort["level"].between(predictions["lower"], predictions["upper"]).mean()
    assert abs(coverage - 0.9) < 3 * np.sqrt(0.09 / 100 + 0.09 / 300)  # Both cohorts are samples.
    np.testing.assert_allclose(load_model(model).predict(new_cohort), predictions["prediction"])
    np.testing.assert_allclose(load_model(model).predict_interval(new_cohort), predictions[["lower", "upper"]])

    assert run_evaluate(reports, new_cohort, tmp_path) == 0
    scores, pair = pd.read_csv(tmp_path / "scored/scores.csv").iloc[0], (new_cohort["level"], predictions["prediction"])
    expected = [metrics.r2_score(*pair), metrics.root_mean_squared_error(*pair), metrics.mean_absolute_error(*pair)]
    assert scores[["r2", "rmse", "mae", "coverage"]].tolist() == pytest.approx([*expected, coverage])


@pytest.mark.parametrize(("file", "target"), [("clinic.csv", "level"), ("second.csv", "ill")])
def test_compare_does_not_overwrite_model_of_other_table_or_target(
    classification_run, run_compare, capsys, file, target
):
    out = classification_run[0].parent
    make_cohort(40, 2, "Other").to_csv(out.parent / "second.csv", index=False)
    before = (out / "reports/models/clinic.zip").read_bytes()
    run_compare(out.parent / file, "--target", target, "--out", out, status=1)
    assert "Choose another directory with --out" in capsys.readouterr().err
    assert (out / "reports/models/clinic.zip").read_bytes() == before


def test_partial_report_keeps_findings_and_model_after_failures(classification_run, run_step, tmp_path, monkeypatch):
    shutil.copytree(classification_run[0].parent, tmp_path / "out")
    monkeypatch.chdir(tmp_path / "out")
    plan = Plan(load_config(json.loads(Path("results/compare.json").read_text())))
    (table,) = plan.experiments
    for job in (table.fits["tree"], table.explanation, table.refit, plan.findings[table]):
        Path(job.output).unlink()
    Path("reports/models/clinic.zip").unlink()
    monkeypatch.setattr(
        "mklstudy.planning.run_summary.launch_step", lambda rule, arguments, log: run_step(rule, arguments)
    )
    assert write_partial_report(plan, {table.fits["tree"]: "it broke"})
    assert load_model("reports/models/clinic.zip").model == "logistic_regression"
    page = Path("reports/report.html").read_text()
    assert all(
        expected in page
        for expected in ("it broke", "AUROC of", "leave out what failed: tree", "not be assessed", "They are: C: ")
    )


def test_view_files_give_same_predictions_as_merged_table(classification_run, run_compare, tmp_path):
    make_cohort(100, 0, "Secret").to_csv(tmp_path / "clinic.csv", index=False)
    options = ["--target", "ill", "--ignore", "level", "--id", "patient", "--view", "rna=gene_*", "--out", tmp_path]
    run_compare(tmp_path / "clinic.csv", *options, "--models", "logistic_regression,tree")
    for name in ("held_out", "views"):
        merged, joined = (
            pd.read_csv(f"{out}/tables/findings_clinic_{name}.csv")
            for out in (tmp_path / "reports", classification_run[0])
        )
        pd.testing.assert_frame_equal(merged, joined)
