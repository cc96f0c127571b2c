"""`mklstudy compare` and `mklstudy predict`, through the command line."""

import csv
import json
import os
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

from mklstudy.cli import main
from mklstudy.config.schema import load_config
from mklstudy.errors import InputError
from mklstudy.planning.plan import Plan
from mklstudy.saved import load_model

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("cli")]
TARGET, LABELS = "out come; $(touch ran)", ["<script>alert(1)</script>", "=1+$a_b$"]


def make_table(n_samples, seed):
    rng, y = np.random.default_rng(seed), np.arange(n_samples) % 2
    return pd.DataFrame(
        {
            "patient_id": [f"P{number:03}" for number in rng.permutation(n_samples)],
            "=dose {mg}": np.where(rng.random(n_samples) < 0.1, np.nan, rng.normal(5 * y).round(2)),
            "gene 'a'": rng.normal(3 * y).round(2),
            'gene "b"': rng.normal(size=n_samples).round(2),
            "<b>site": rng.choice(["Malmö", "Köln"], n_samples),
            TARGET: np.array(LABELS)[y],
        }
    )


@pytest.fixture(scope="module")
def compare_result(tmp_path_factory):
    directory = tmp_path_factory.mktemp("cli")
    file, out = directory / "my 'trial' $HOME {x}.csv", directory / "out $(touch ran) {y}"
    text = "Trial export\n\n" + make_table(60, 0).to_csv(sep=";", decimal=",", index=False)
    file.write_text(text, encoding="utf-16")
    before = file.read_bytes()
    options = ["--target", TARGET, "--out", out, "--view", "$genes$=gene*", "--models", "logistic_regression,mkl_easy"]
    command = [sys.executable, "-m", "mklstudy", "compare", file, *options]
    ascii_environment = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    process = subprocess.run(command, capture_output=True, text=True, env=ascii_environment)
    assert process.returncode == 0, process.stderr
    assert file.read_bytes() == before and not list(directory.rglob("ran"))
    return out, process.stdout


def test_compare_prints_verdict_and_report_path(compare_result):
    out, stdout = compare_result
    assert "(the report says why): patient_id" in stdout and stdout.count("learned MKL") == 1
    assert stdout.splitlines()[-1] == f"Report: {out / 'reports/report.html'}"


def test_report_escapes_user_text(compare_result, browse):
    reports = compare_result[0] / "reports"
    text = browse(reports / "report.html")
    assert all(expected in text for expected in [*LABELS, TARGET, "<b>site", "=dose {mg}", "identifier"])
    assert "$genes$" in next(reports.glob("figures/*weights.svg")).read_text()
    for table in reports.glob("tables/*.csv"):
        assert not any(cell.startswith("=") for row in csv.reader(table.open()) for cell in row)


def test_saved_model_predicts_new_samples(compare_result, tmp_path, capsys):
    (path,), new = compare_result[0].glob("reports/models/*.zip"), make_table(40, 1)
    samples = new.drop(columns=TARGET).iloc[:, ::-1]
    predicted = load_model(path).predict(samples)
    assert np.mean(predicted == new[TARGET]) > 0.9
    samples.to_parquet(tmp_path / "new.parquet")
    command = ["predict", str(path), str(tmp_path / "new.parquet"), "--out", str(tmp_path / "classes.csv")]
    assert main(command) == 0
    assert list(pd.read_csv(tmp_path / "classes.csv")["prediction"].str.lstrip("'")) == list(predicted)
    assert main(command) == 1 and "exists already" in capsys.readouterr().err


def test_compare_keeps_model_in_format_1_directory(run_compare, tmp_path):
    zipfile.ZipFile(Path(__file__).with_name("format_1_workdir.zip")).extractall(tmp_path)
    models = tmp_path / "folder/reports/models"
    old_model = (models / "trial.zip").read_bytes()
    options = ["--target", "stage", "--view", "genes=gene_*", "--models", "tree", "--out", tmp_path / "folder"]
    assert "'stage' was" in run_compare(tmp_path / "trial.csv", *options)
    assert [path.read_bytes() for path in models.glob("trial.*.zip")] == [old_model]
    assert load_model(models / "trial.zip").predict_proba(tmp_path / "new.csv").shape == (30, 3)


@pytest.mark.parametrize(("flag", "metric"), [([], "auroc"), (["--metric", "f1_macro"], "f1_macro")])
def test_metric_flag_overrides_config(flag, metric, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("mklstudy.cli.compare._run_snakemake", lambda *_: 7)
    make_table(60, 0).to_csv("table.csv", index=False)
    Path("settings.yaml").write_text("comparison: {metric: auroc}")
    assert main(["compare", "table.csv", "--target", TARGET, "--configfile", "settings.yaml", "--out", ".", *flag]) == 7
    (table,) = Plan(load_config(json.loads(Path("results/compare.json").read_text()))).experiments
    assert table.fits["svm"].arguments["options"]["metric"] == metric


@pytest.mark.workflow
def test_sigterm_kills_all_descendants(tmp_path):
    make_table(60, 0).to_csv(tmp_path / "table.csv", index=False)
    (tmp_path / "endless.py").write_text(
        "import pathlib, time\nclass Model:\n"
        "    def fit(self, X, y):\n        pathlib.Path('fitting').touch()\n        time.sleep(120)\n"
        "    def predict(self, X): ...\n"
    )
    (tmp_path / "settings.yaml").write_text("custom_models: {endless: {estimator: 'endless:Model'}}")
    options = [
        "--target",
        TARGET,
        "--models",
        "endless",
        "--configfile",
        "settings.yaml",
        "--out",
        "out",
        "--cores",
        "3",
    ]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([".", os.getenv("PYTHONPATH", "")])}
    command = [sys.executable, "-m", "mklstudy", "compare", "table.csv", *options]
    with subprocess.Popen(command, cwd=tmp_path, env=environment) as process:
        while process.poll() is None and not (tmp_path / "out/fitting").exists():
            time.sleep(0.05)
        descendants = psutil.Process(process.pid).children(recursive=True)
        process.terminate()
        assert process.wait(20) == 128 + signal.SIGTERM and len(descendants) >= 3
    assert [
        child for child in psutil.wait_procs(descendants, timeout=3)[1] if child.status() != psutil.STATUS_ZOMBIE
    ] == []


def test_load_model_rejects_newer_format_and_corrupt_file(tmp_path):
    with zipfile.ZipFile(tmp_path / "later.zip", "w") as archive:
        archive.writestr("model.json", '{"format": 99}')
    with pytest.raises(InputError, match="newer mklstudy"):
        load_model(tmp_path / "later.zip")
    (tmp_path / "truncated.zip").write_bytes(b"PK")
    with pytest.raises(InputError, match="damaged"):
        load_model(tmp_path / "truncated.zip")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--target", "clas"], "Did you mean 'class'?"),
        (["--target", "grade"], "--task regression"),
        (["--target", "size", "--metric", "auroc"], "does not suit"),
        (["--target", "class", "--metric", "r2"], "does not suit"),
        (["--target", "same"], "class"),
        (["--target", "rare"], "'odd'"),
        (["--target", "class", "--models", "svn"], "Did you mean 'svm'?"),
        (["--target", "class", "--view", "size"], "NAME=PATTERNS"),
        (["--target", "class", "--groups", "rare"], "nested cross-validation requires 3"),
        (["--target", "class", "--configfile", "absent.yaml"], "absent.yaml"),
    ],
)
def test_invalid_input_prints_one_line_and_writes_nothing(options, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    columns = {"size": np.random.default_rng(0).random(60), "same": "x", "rare": ["odd"] * 2 + ["usual"] * 58}
    pd.DataFrame(columns | {"class": ["a", "b"] * 30, "grade": np.arange(60) // 2 % 10}).to_csv(
        "table.csv", index=False
    )
    assert main(["compare", "table.csv", *options]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line and [path.name for path in tmp_path.iterdir()] == ["table.csv"]
