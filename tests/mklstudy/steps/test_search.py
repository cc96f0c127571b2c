"""The search for all data sets in one job."""

import hashlib
from dataclasses import replace
from pathlib import Path

import pytest

from mklstudy.config.schema import load_config
from mklstudy.datasets.catalog import CATALOG, SourceFile
from mklstudy.errors import InputError
from mklstudy.planning.plan import Plan
from mklstudy.planning.run_summary import format_missing_datasets
from mklstudy.planning.workdir import find_outdated_jobs
from mklstudy.steps import search

NAMES, CONTENT = ["webkb", "citeseer", "cora", "movies"], b"1,2,3"


@pytest.fixture(autouse=True)
def _use_small_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("files").mkdir()
    for name in NAMES:
        files = (SourceFile(f"{name}.csv", hashlib.sha256(CONTENT).hexdigest()),)
        monkeypatch.setitem(CATALOG, name, replace(CATALOG[name], files=files))


def run_search(**overrides):
    """Run the search, and return the plan that follows from it."""
    user_config = {"datasets": NAMES, "models": ["tree"], "offline": True, "data_dirs": ["files"]}
    config = load_config(user_config | overrides)
    job = Plan(config).search
    search.run(**job.arguments | {"data_dirs": list(map(Path, config.data_dirs))}, output=Path(job.output))
    return Plan(config)


def test_search_output_is_stable_until_a_file_appears():
    plan = run_search()
    (line,) = format_missing_datasets(plan)
    assert line.startswith("4 data sets are missing") and "offline: true" in line
    assert find_outdated_jobs(plan) == plan.fetch_jobs == [plan.search]
    output = Path(plan.search.output).read_bytes()
    assert Path(run_search().search.output).read_bytes() == output

    Path("files/cora.csv").write_bytes(CONTENT)
    assert [experiment.dataset for experiment in run_search().experiments] == ["cora"]
    mtime = Path("results/data/cora/status.json").stat().st_mtime_ns
    for name in NAMES:
        Path(f"files/{name}.csv").write_bytes(CONTENT)
    plan = run_search()
    assert len(plan.experiments) == 4 and not find_outdated_jobs(plan) and not format_missing_datasets(plan)
    assert Path("results/data/cora/status.json").stat().st_mtime_ns == mtime
    Path(plan.search.output).unlink()
    assert find_outdated_jobs(plan) == [plan.search]


def test_search_leaves_a_wrong_download_to_its_own_job(server):
    server.routes = {"/cora.csv": CONTENT, "/movies.csv": b"4,5,6"}
    plan = run_search(offline=False, sources={name: [f"{server.url}/"] for name in NAMES})
    assert [experiment.dataset for experiment in plan.experiments] == ["cora"]
    assert [job.key for job in plan.fetch_jobs if not Path(job.output).exists()] == ["movies"]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [({"data_dirs": ["absent"]}, "absent"), ({"require_all_data": True}, "webkb is missing.* So are 3 more")],
)
def test_search_fails_once_for_all_datasets(overrides, message):
    with pytest.raises(InputError, match=message):
        run_search(**overrides)
