"""A run repeats exactly the jobs whose settings, code or inputs have changed."""

import hashlib
import json
import os
import re

import pytest

from mklstudy.reference.__main__ import main as write_reference

pytestmark = [pytest.mark.workflow, pytest.mark.xdist_group("reruns")]
CONFIG = {"studies": ["thesis"], "datasets": ["heart"], "models": ["knn", "svm"]}


@pytest.fixture(scope="module")
def runner(tmp_path_factory, make_runner, copy_checkout):
    base = tmp_path_factory.mktemp("reruns")
    runner = make_runner(base / "a directory's name", CONFIG, copy_checkout(base / "checkout"))
    assert runner.run() == {"heart/knn", "heart/svm"}
    return runner


def edit_source(runner, name, old, new):
    file = runner.root / "src" / name
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new, 1))


def test_comment_and_touch_cause_no_rerun(runner):
    edit_source(runner, "mklstudy/models/baselines/knn.py", '"""', '# A comment.\n\n"""Edited: ')
    for file in (runner.root / "src/mklstudy").rglob("*.*"):
        os.utime(file)
    assert runner.run() == set()
    assert "Nothing to be done" in runner.stdout


def test_grid_change_refits_one_model_and_reverting_refits_nothing(runner):
    before = runner.read_scores()
    assert runner.run(thesis={"knn": {"k": [25, 45]}}) == {"heart/knn"}
    assert runner.read_scores() != before
    assert runner.run() == set()
    assert runner.read_scores() == before


def test_report_rule_graph_matches_snakemake(runner):
    svg = (runner.path / "reports/figures/rule_graph.svg").read_text()
    runner.run("--rulegraph")
    rules = dict(re.findall(r'(\d+)\[label = "(\w+)"', runner.stdout))
    edges = [
        pair
        for pair in re.findall(r"(\d+) -> (\d+)", runner.stdout)
        if rules[pair[1]] != "all" and rules[pair[0]] != "compile"
    ]
    assert set(re.findall(r">(\w+)</text>", svg)) == set(rules.values()) - {"all", "compile"}
    assert svg.count("marker-end") == len(edges)


def test_missing_dataset_is_reported_and_retried(runner, server):
    rows = "".join(f"{','.join(str(i * (j + 3) % 101) for j in range(16))},{i % 10}\n" for i in range(60)).encode()
    edit_source(runner, "mklstudy/datasets/manifest.toml", "e2b9eb9f0d04", "HASH")
    edit_source(runner, "mklstudy/datasets/manifest.toml", "8bd03229c5c5", "HASH")
    manifest = runner.root / "src/mklstudy/datasets/manifest.toml"
    manifest.write_text(re.sub(r"HASH\w+", hashlib.sha256(rows).hexdigest(), manifest.read_text()))
    download_config = {
        "datasets": ["heart", "pendigits"],
        "offline": False,
        "sources": {"pendigits": [f"{server.url}/"]},
    }

    assert runner.run(**download_config) == set()
    assert "Missing data set pendigits" in runner.stdout[-600:] and "pendigits.tra" in runner.stdout[-600:]
    assert 'id="missing"' in runner.report and "404" in runner.report
    assert runner.run("fetch", status=1, require_all_data=True, **download_config) == set()
    assert "require_all_data" in runner.stdout[-600:] and 'id="partial"' not in runner.report

    server.routes = {"/pendigits.tra": rows, "/pendigits.tes": rows}
    assert runner.run(**download_config) == {"pendigits/knn", "pendigits/svm"}
    assert 'id="missing"' not in runner.report and {row["dataset"] for row in runner.read_scores()} == {
        "heart",
        "pendigits",
    }


def test_solver_edit_refits_only_dependent_models(runner):
    edit_source(runner, "multikernel/_svm/solver/dual.py", "\n\n\ndef ", "\n\n_EDITED = True\n\n\ndef ")
    runner.run("--dry-run")
    assert re.findall(r"output: results/fits/thesis/heart/(\w+)", runner.stdout) == ["svm"]


CUSTOM_MODEL_SOURCE = """
import numpy as np


class Centroids:
    def __init__(self, power=2):
        self.power = power

    def fit(self, X, y):
        assert self.power > 0, "the power must be positive"
        self.classes_ = np.unique(y)
        self.means = np.array([X[y == label].mean(axis=0) for label in self.classes_])

    def predict(self, X):
        return (np.abs(X[:, None] - self.means) ** self.power).sum(axis=2).argmin(axis=1)
"""


def test_custom_model_fails_alone_and_reruns_when_edited(make_runner, tmp_path):
    def make_custom_models(powers):
        return {"mine": {"estimator": "centroids:Centroids", "grid": {"power": powers}}}

    config = {"studies": ["comparison"], "datasets": ["heart"], "models": ["knn", "mine"]}
    runner = make_runner(tmp_path / "run", config | {"custom_models": make_custom_models([1, 2])})
    (runner.path / "centroids.py").write_text(CUSTOM_MODEL_SOURCE)
    assert runner.run("--until", "fit", status=1, custom_models=make_custom_models([0])) == {"heart/knn"}
    assert "mine on heart (comparison) failed: AssertionError: the power must be positive" in runner.stdout

    (runner.path / "knn.yaml").write_text("{datasets: [heart], models: [knn]}")
    write_reference([str(runner.path), "--configfile", str(runner.path / "knn.yaml"), "--output", str(tmp_path / "r")])
    next(runner.path.glob("results/fits/*/*/knn.*")).unlink()
    runner.config["comparison"] = {"reference_scores": str(tmp_path / "r")}
    assert runner.run("--until", "fit") == {"heart/mine"} and list(runner.path.glob("results/reference/heart.*"))
    (result,) = runner.path.glob("results/fits/*/*/mine.*")
    assert min(split["inner_score"] for split in json.loads(result.read_text())["splits"]) > 0.7
    (runner.path / "centroids.py").write_text(CUSTOM_MODEL_SOURCE + "VERSION = 2\n")
    runner.run("--dry-run")
    assert re.findall(r"output: results/fits/comparison/heart/(\w+)", runner.stdout) == ["mine"]
