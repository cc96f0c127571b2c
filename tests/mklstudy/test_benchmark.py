import hashlib
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import GaussianNB

from mklstudy import benchmark
from mklstudy.config.schema import load_config
from mklstudy.datasets import fetch_dataset
from mklstudy.datasets.catalog import CATALOG, SourceFile
from mklstudy.datasets.dataset import Dataset
from mklstudy.datasets.storage import load_dataset
from mklstudy.errors import InputError
from mklstudy.planning.data import make_data_job
from mklstudy.steps import prepare
from mklstudy.tasks.survival import Survival

TABLE = "".join(f"{index},{index * 7 % 31},{'ab'[index % 2]}\n" for index in range(30)).encode()


@pytest.fixture
def toy_source(server, monkeypatch, tmp_path):
    """Register a download named "toy" at the loopback server."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    server.routes["/raw/toy.dat"] = TABLE
    files = (SourceFile("raw/toy.dat", hashlib.sha256(TABLE).hexdigest()),)
    monkeypatch.setitem(CATALOG, "toy", replace(CATALOG["sonar"], files=files, bundled=False, urls=(f"{server.url}/",)))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["heart", "spambase"], ids=["thesis selection", "sample with duplicates"])
def test_fetch_dataset_matches_workflow_rows_and_splits(name, run_protocol, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    arguments = make_data_job(load_config({}), "comparison", name).arguments
    files = [tmp_path / file for file in arguments["files"]]
    prepare.run(**arguments | {"files": files, "output": tmp_path / "prepared.npz"})
    prepared = load_dataset(tmp_path / "prepared.npz")
    result = run_protocol("comparison", prepared, "naive_bayes", naive_bayes={"var_smoothing": [1]})
    data = fetch_dataset(name)
    np.testing.assert_array_equal(data.X.apply(lambda x: x.cat.codes if x.dtype == "category" else x), prepared.values)
    assert data.y.tolist() == [prepared.classes[label] for label in prepared.labels]
    assert [test.tolist() for _, test in data.splits] == [list(split.test_indices) for split in result.splits]


def test_fetch_dataset_all_rows_keeps_categories():
    data = fetch_dataset("heart", all_rows=True)
    assert data.X.shape == (303, 13)
    assert data.X["thal"].value_counts().to_dict() == {"3.0": 166, "7.0": 117, "6.0": 18, "?": 2}
    assert (data.views, data.groups) == ({"all": list(data.X)}, None)


def test_fetch_dataset_works_with_scikit_learn():
    data = fetch_dataset("stroke")
    assert data.X[data.views["clinical"]].equals(data.X.iloc[:, data.view_indices["clinical"]])
    assert cross_val_score(GaussianNB(), data.X, data.y, cv=data.splits, scoring="roc_auc").mean() > 0.55
    assert "Kuhn and Johnson" in repr(data) and data.terms in repr(data)


def test_fetch_dataset_returns_survival_target_and_grouped_splits(monkeypatch):
    rng = np.random.default_rng(0)
    labels, groups = np.column_stack([np.arange(90) % 3 > 0, rng.exponential(size=90)]), np.arange(90) // 2
    dataset = Dataset(rng.normal(size=(90, 9)), list("abcdefghi"), labels, [], groups=groups)
    monkeypatch.setattr(benchmark, "read_dataset", lambda *_: replace(dataset, task_params=Survival().params))
    data = fetch_dataset("stroke")
    assert data.y.tolist() == [(bool(event), time) for event, time in labels]
    assert (data.task, data.y.dtype.names) == ("survival", ("event", "time"))
    assert not any(set(data.groups[train]) & set(data.groups[test]) for train, test in data.splits)


def test_fetch_dataset_downloads_once(toy_source, server, tmp_path):
    assert fetch_dataset("toy").X.equals(fetch_dataset("toy", offline=True).X)
    assert server.requested == ["/raw/toy.dat"]
    assert (tmp_path / "cache/mklstudy/data/toy/toy.dat").read_bytes() == TABLE


def test_fetch_dataset_offline_needs_data_dirs(toy_source, server, tmp_path):
    with pytest.raises(InputError, match=f"Downloads are off.*Copy raw/toy.dat from {server.url}/.*`data_dirs`"):
        fetch_dataset("toy", offline=True)
    (tmp_path / "toy.dat").write_bytes(TABLE)
    assert fetch_dataset("toy", data_dirs=str(tmp_path), cache_dir=tmp_path / "other").X.shape == (30, 2)
    assert server.requested == []


def test_fetch_dataset_rejects_invalid_arguments(toy_source, tmp_path):
    with pytest.raises(InputError, match="Did you mean 'stroke'"):
        fetch_dataset("strok")
    with pytest.raises(InputError, match="'multiview' is a suite"):
        fetch_dataset("multiview")
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="Cannot write to cache_dir"):
        fetch_dataset("toy", cache_dir=tmp_path / "file")


def test_datasets_package_imports_benchmark_lazily():
    script = "import sys, mklstudy.datasets.catalog; assert not {'numpy', 'mklstudy.benchmark'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
