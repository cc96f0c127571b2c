"""Snakemake's command line: forced reruns, dry runs, profiles and cluster submission."""

import json
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from snakemake.cli import parse_args

from mklstudy.paths import WORKFLOW_ROOT

pytestmark = [pytest.mark.workflow, pytest.mark.xdist_group("snakemake_cli")]
CONFIG = {"studies": ["thesis"], "datasets": ["heart", "pendigits"], "models": ["tree", "knn"]}
ALL_FITS = {"heart/tree", "heart/knn"}

# A mock of Slurm that runs each job immediately. Its srun passes the CPU count to the job's Snakemake process.
SLURM = {
    "sbatch": """
for word; do case $word in --wrap=*) command=${word#--wrap=};; --cpus-per-task=*) cpus=${word#*=};; esac; done
echo "$cpus" >> reserved
SLURM_JOB_ID=$$ SLURM_CPUS_PER_TASK=$cpus bash -c "$command" >> slurm.out 2>&1 && state=COMPLETED || state=FAILED
echo "$$|$state" >> states
echo $$""",
    "srun": """
while [[ $1 == -* ]]; do case $1 in --cpus-per-task=*) export SLURM_CPUS_PER_TASK=${1#*=};; esac; shift; done
exec "$@" """,
    "sacct": "cat states 2> /dev/null || true",
    "squeue": "",
    "sinfo": "echo 'main*'",
    "scontrol": "echo 'MinJobAge = 60 sec'",
    "sacctmgr": "",
    "sshare": "",
}


@pytest.fixture(scope="module")
def completed_run(tmp_path_factory, make_runner):
    runner = make_runner(tmp_path_factory.mktemp("snakemake_cli"), CONFIG)
    assert runner.run() == ALL_FITS
    assert len(runner.stdout.splitlines()) < 60 and max(map(len, runner.stdout.splitlines())) < 400
    return runner


@pytest.fixture
def runner(completed_run, tmp_path):
    return completed_run.copy(tmp_path / "copy")


def find_changed_directories(before, after):
    return {path.parent.name for path in after if before.get(path) != after[path] and "logs" not in path.parts}


@pytest.mark.parametrize(
    ("rule", "refitted", "unchanged"),
    [("prepare", ALL_FITS, set()), ("fit", ALL_FITS, {"prepared"}), ("summarise", set(), {"heart"})],
)
def test_forcerun_reruns_rule_and_downstream_jobs(runner, completed_run, rule, refitted, unchanged):
    before = runner.get_file_mtimes()
    assert runner.run("-R", rule, datasets=["heart"] if rule != "fit" else CONFIG["datasets"]) == refitted
    rewritten = find_changed_directories(before, runner.get_file_mtimes())
    assert {"sections", "reports"} <= rewritten and not unchanged & rewritten
    assert runner.read_scores() == completed_run.read_scores()


def test_dry_run_writes_no_files_and_prints_runnable_commands(runner):
    (truncated,) = runner.path.glob("results/fits/*/*/knn.*")
    os.truncate(truncated, 10)
    before = runner.get_file_mtimes()
    runner.run("--dag", models=["knn"])
    assert "digraph" in runner.stdout
    runner.run("--summary")
    runner.run("--dry-run", "--printshellcmds")
    assert runner.get_file_mtimes() == before

    (command,) = re.findall(r"python -m mklstudy.steps fit .*", runner.stdout)
    path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    subprocess.run(["bash", "-c", command], cwd=runner.path, env=os.environ | path, check=True)
    assert json.loads(truncated.read_text())["splits"]


def test_slurm_batches_short_fits_and_uses_reserved_threads(make_runner, completed_run, tmp_path):
    pytest.importorskip("snakemake_executor_plugin_slurm")
    runner = make_runner(tmp_path / "cluster", CONFIG | {"datasets": ["heart"]})
    for name, script in SLURM.items():
        (tmp_path / name).write_text(f"#!/usr/bin/env bash\n{script}\n")
        (tmp_path / name).chmod(0o755)
    runner.environment = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    profile = ["--profile", "profiles/slurm", "--until", "fit_batch"]
    profile += ["--slurm-init-seconds-before-status-checks=1", "--seconds-between-status-checks=1"]
    # The batch is expected to take just long enough for a second thread.
    slow_config = {"models": ["random_forest", "tree"], "thesis": {"repeats": 1, "random_forest": {"trees": [37500]}}}
    assert runner.run(*profile, cores=200, **slow_config) == {"heart/random_forest", "heart/tree"}
    (marker,) = runner.path.glob("results/batches/*/*.json")
    n_reserved_cpus = max(map(int, (runner.path / "reserved").read_text().split()))
    assert n_reserved_cpus > 1 and json.loads(marker.read_text())["threads"] == min(
        n_reserved_cpus, len(os.sched_getaffinity(0))
    )

    assert runner.run("-R", "fit", *profile, cores=200, models=["tree"]) == {"heart/tree"}


def test_site_profile_rate_limit_is_enforced(runner, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/config.yaml").write_text("max-jobs-per-timespan: 1/3s")
    arguments = ["--profile", tmp_path / "site", "-R", "fit", "--until", "fit"]
    assert runner.run(*arguments, datasets=["heart"]) == ALL_FITS
    # Both fits are ready at once. A successful job writes nothing to its log, so the mtime is its start time.
    first_start, second_start = sorted(log.stat().st_mtime for log in runner.path.glob("results/logs/fits/*/*/*"))
    assert second_start - first_start > 2
    assert max(runner.path.glob(".snakemake/log/*")).read_text().count("Execute 1 jobs") == 2


@pytest.mark.parametrize("via_environment", [False, True])
def test_site_profile_overrides_workflow_profile(via_environment, tmp_path, monkeypatch):
    (tmp_path / "config.yaml").write_text("{scheduler: ilp, keep-going: false, max-jobs-per-timespan: 10/1m}")
    monkeypatch.chdir(WORKFLOW_ROOT)
    monkeypatch.setattr(sys, "argv", ["snakemake", *([] if via_environment else ["--profile", str(tmp_path)])])
    if via_environment:
        monkeypatch.setenv("SNAKEMAKE_PROFILE", str(tmp_path))
    _, options = parse_args(None)
    assert (options.scheduler, options.keep_going) == ("ilp", False)
    assert (options.max_jobs_per_timespan.max_jobs, options.max_jobs_per_timespan.timespan) == (10, 60)
    assert options.logger == ["mklstudy"] and options.nolock


def test_catalog_snakefile_has_the_same_default_target(runner):
    next(runner.path.glob("results/fits/*/*/knn.*")).unlink()
    (runner.path / "results/report.json").unlink()
    assert runner.run("--snakefile", "workflow/Snakefile", datasets=["heart"]) == {"heart/knn"}
    assert "Report: " in runner.stdout


def test_snakemake_report_includes_marked_outputs(runner, tmp_path):
    mtimes = runner.get_file_mtimes()
    runner.run("--report", tmp_path / "provenance.zip")
    with zipfile.ZipFile(tmp_path / "provenance.zip") as archive:
        names = {Path(name).name for name in archive.namelist() if "/data/raw/" in name}
    assert {"report.html", "scores.csv"} <= names and runner.get_file_mtimes() == mtimes
