"""The findings on a table with views, groups, covariates and sites, recomputed from their per-sample file."""

import io
import json
import zipfile
from contextlib import chdir
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics

from mklstudy.analysis.held_out import deserialize_scores
from mklstudy.config.schema import load_config
from mklstudy.planning.plan import Plan, walk_jobs
from mklstudy.report.fragment import Fragment
from mklstudy.saved import load_model

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("findings")]

N_SAMPLES, N_REPEATS = 96, 2
SETTINGS = {"folds": 3, "inner_folds": 2, "small_table_repeats": N_REPEATS, "cox": {"penalty": [0.01]}}
SETTINGS |= {model: {"C": [1]} for model in ("logistic_regression", "ridge")}
SETTINGS |= {model: {"penalty": [0.1]} for model in ("elastic_net", "coxnet")}
TASKS = {
    "classification": ({"target": "ill"}, ["logistic_regression", "elastic_net"], "AUROC"),
    "regression": ({"target": "level"}, ["ridge", "elastic_net"], "R²"),
    "survival": ({"target": "days", "event": "dead", "horizon": 100}, ["cox", "coxnet"], "C-index"),
}


def make_table():
    rng, rows = np.random.default_rng(0), np.arange(N_SAMPLES)
    table = pd.DataFrame(rng.normal(size=(N_SAMPLES, 3)).round(3), columns=["rna_a", "rna_b", "rna_c"])
    table["age"], table["hospital"] = rng.normal(60, 8, N_SAMPLES).round(1), np.where(rows < 40, "north", "south")
    risk = 1.5 * table["rna_a"] + (table["age"] - 60) / 10 + rng.normal(size=N_SAMPLES)
    event_times, censoring_times = 100 * np.exp(-risk / 2), rng.exponential(400, N_SAMPLES)
    table.loc[rows % 8 == 0, ["rna_a", "rna_b", "rna_c"]] = np.nan
    return table.assign(
        sample=[f"Secret{row}" for row in rows],
        family=[f"Secret family {row // 2}" for row in rows],
        ill=np.where(risk > 0, "yes", "no"),
        level=(50 + 4 * risk).round(1),
        days=np.ceil(np.minimum(event_times, censoring_times)),
        dead=(event_times < censoring_times).astype(int),
    )


@pytest.fixture(scope="module", params=TASKS)
def findings(request, run_step, tmp_path_factory):
    """Run the steps up to `conclude`, without exporting figures."""
    if request.param == "survival":
        pytest.importorskip("sksurv")
    directory, (options, models, metric) = tmp_path_factory.mktemp("findings"), TASKS[request.param]
    table = make_table().drop(columns=list({"ill", "level", "days", "dead"} - set(options.values())))
    table.assign(version=1).to_csv(directory / "clinic.csv", index=False)
    dataset = {"path": "clinic.csv", "id": "sample", "groups": "family", "site": "hospital", "covariates": ["age"]}
    dataset |= options | {"views": {"rna": ["rna_*"]}}
    config = {"offline": True, "studies": ["comparison"], "datasets": ["clinic"], "models": models}
    config |= {"custom_datasets": {"clinic": dataset}, "comparison": SETTINGS}
    with (
        chdir(directory),
        patch("mklstudy.analysis.intervals.MAX_BLOCKS", 4),
        patch("mklstudy.report.figures.fit_tick_labels"),
        patch("mklstudy.report.figures.compute_overflow_bounds"),
        patch("mklstudy.report.figures.minify_svg", bytes),
        patch("matplotlib.backend_bases.FigureCanvasBase.print_figure"),
    ):
        ((experiment, conclude),) = Plan(load_config(config)).findings.items()
        for job in walk_jobs([conclude]):
            if job.rule != "compile":
                run_step(job.rule, job.arguments | {"output": job.output})
        fragment, model_path = Fragment.load(conclude.output), Path(experiment.refit.output).absolute()

    def read_table(name, **options):
        return pd.read_csv(io.BytesIO(fragment.files[f"tables/findings_clinic_{name}.csv"]), **options)

    text, held_out = " ".join(fragment.summary_lines), read_table("held_out")
    return SimpleNamespace(
        task=request.param,
        metric=metric,
        table=table,
        fragment=fragment,
        model_path=model_path,
        read_table=read_table,
        text=text.replace("−", "-"),
        held_out=held_out,
    )


def compute_main_score(rows, prefix=""):
    if "probability_yes" in rows:
        return metrics.roc_auc_score(rows["observed"], rows[f"{prefix}probability_yes"])
    if "prediction" in rows:
        return metrics.r2_score(rows["observed"], rows[f"{prefix}prediction"])
    from sksurv.metrics import concordance_index_censored

    return concordance_index_censored(rows["observed_event"] == 1, rows["observed_time"], rows[f"{prefix}risk"])[0]


def estimate_event_probability(rows):
    times = stats.CensoredData.right_censored(rows["observed_time"], rows["observed_event"] == 0)
    return 1 - stats.ecdf(times).sf.evaluate(100)


def compute_other_scores(rows):
    """Return the other scores that the summary cites, by their names in the table of scores."""
    if "probability_yes" in rows:
        labels = {"Sensitivity": "yes", "Specificity": "no"}
        return {name: np.mean(rows["prediction"][rows["observed"] == label] == label) for name, label in labels.items()}
    if "prediction" in rows:
        coverage = rows["observed"].between(rows["lower"], rows["upper"]).mean()
        return {"MAE": metrics.mean_absolute_error(rows["observed"], rows["prediction"]), "Coverage": coverage}
    from sksurv.metrics import integrated_brier_score
    from sksurv.util import Surv

    y, curves = Surv.from_dataframe("observed_event", "observed_time", rows), rows.filter(like="curve_")
    times = curves.columns.str.removeprefix("curve_").astype(float)
    return {
        "Integrated Brier score": integrated_brier_score(y, y, curves, times),
        "Observed minus expected": estimate_event_probability(rows) - np.mean(1 - rows["survival_at_100"]),
    }


def average_repeats(held_out, function, *arguments):
    return np.mean([function(rows, *arguments) for _, rows in held_out.groupby("repeat")])


def test_held_out_file_reproduces_the_scores(findings):
    held_out, scores = findings.held_out, findings.read_table("performance", index_col="Score")["Value"]
    expected = pd.DataFrame(compute_other_scores(rows) for _, rows in held_out.groupby("repeat")).mean().to_dict()
    expected[findings.metric] = main_score = average_repeats(held_out, compute_main_score)
    assert scores[list(expected)].to_dict() == pytest.approx(expected, abs=1e-5)
    assert f"{findings.metric} of {main_score:.2f} (0." in findings.fragment.summary_lines[0]
    saved_model_score = average_repeats(held_out, compute_main_score, "saved_model_")
    assert f"own held-out {findings.metric} is {saved_model_score:.2f} (0." in findings.fragment.html
    if findings.task == "survival":
        by_risk = held_out.query("repeat == 1").sort_values("risk")
        low, high = (estimate_event_probability(rows) for rows in (by_risk[:32], by_risk[-32:]))
        assert f"an estimated {high:.0%} (" in findings.text and f"and in {low:.0%} (" in findings.text


def test_held_out_file_reproduces_the_gain_and_the_site_scores(findings):
    def average_sites(rows, prefix):
        sites = [site_rows for _, site_rows in rows.groupby("site")]
        return np.average([compute_main_score(site, prefix) for site in sites], weights=list(map(len, sites)))

    held_out = findings.held_out
    prefixes = ("covariates_", "site_", "covariates_and_site_", "full_")
    scores = [average_repeats(held_out, compute_main_score, prefix) for prefix in prefixes]
    gain = scores[3] - scores[2]
    assert findings.read_table("gain")[findings.metric].tolist() == pytest.approx([*scores, gain], abs=1e-5)
    site_scores = [average_repeats(held_out, average_sites, prefix) for prefix in ("", "site_left_out_")]
    assert all(f" of {score:z.2f} (" in findings.text for score in (*scores[:2], *site_scores))
    assert f"{gain:+z.3f} (" in findings.text


def test_held_out_file_describes_each_sample_in_each_repeat(findings):
    held_out, table = findings.held_out, pd.concat([findings.table] * N_REPEATS, ignore_index=True)
    first_columns = {
        "classification": ["row", "prediction", "sample", "observed", "probability_no", "probability_yes"],
        "regression": ["row", "prediction", "sample", "observed", "lower", "upper"],
        "survival": ["row", "risk", "sample", "observed_time", "observed_event", "survival_at_100"],
    }
    assert list(held_out)[:6] == first_columns[findings.task]
    assert (
        held_out[["sample", "group", "site"]].values.tolist() == table[["sample", "family", "hospital"]].values.tolist()
    )
    assert (held_out["has_view_rna"] == table["rna_a"].notna()).all() and held_out["has_view_covariates"].all()
    assert (held_out.groupby(["repeat", "group"])["fold"].nunique() == 1).all()
    for path in findings.model_path.parents[1].glob("fits/*/*/*.json"):
        for split in json.loads(path.read_text())["splits"]:
            repeat, fold = map(int, split["split"].split("."))
            assert set(held_out.query(f"repeat == {repeat} and fold == {fold}")["row"] - 1) == set(split["rows"])


def test_findings_describe_the_saved_file_and_the_inputs(findings):
    model, fragment = load_model(findings.model_path), findings.fragment
    methods = fragment.files["findings_clinic_methods.txt"].decode()
    settings = "; ".join(f"{name}: {value:g}" for name, value in model.settings.items())
    assert f"They are: {settings}." in fragment.html and f"all 96 samples ({settings})" in methods
    assert all(text in methods for text in ("'version' (", "'rna' for 12 samples", "covariate 'age'", "'hospital'"))
    with zipfile.ZipFile(findings.model_path) as archive:
        expected = {term["column"]: term["per_sd"] for term in json.loads(archive.read("coefficients.json"))["terms"]}
    shown = findings.read_table("top_coefficients", index_col="Column")["Coefficient"]
    assert shown.index[0] == "rna_a" and shown.to_dict() == pytest.approx(expected)
    reported = findings.read_table("performance").iloc[0, 1:4].tolist()
    assert any(list(score) == pytest.approx(reported) for score in deserialize_scores(model.held_out_scores).values())
    assert "Secret" not in fragment.summary_html + fragment.html
