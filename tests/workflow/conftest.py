"""Fixtures that run Snakemake in a subprocess."""

import csv
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from mklstudy.config.schema import merge_configs
from mklstudy.paths import WORKFLOW_ROOT


class WorkflowRunner:
    """Runs the workflow of the checkout `root` with `config` in the working directory `path`."""

    def __init__(self, path, config, root=WORKFLOW_ROOT):
        self.path, self.config, self.root = path, {"offline": True} | config, root
        self.environment = {}
        path.mkdir(parents=True, exist_ok=True)

    def start(self, *arguments, cores=2, prefix=(), **overrides):
        file = self.path / "settings.json"
        file.write_text(json.dumps(merge_configs(self.config, overrides)))
        command = [*prefix, sys.executable, "-m", "snakemake", *arguments, f"--cores={cores}", "--configfile", file]
        return subprocess.Popen(
            [*command, "--directory", self.path],
            cwd=self.root,
            env={key: value for key, value in os.environ.items() if key != "PYTHONPATH"} | self.environment,
            # A shell's background job inherits SIGINT as ignored.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def run(self, *arguments, status=0, **overrides):
        """Run to completion, store the output in `stdout`, and return the fits that ran as "data set/model"."""
        before, process = self.get_fit_mtimes(), self.start(*arguments, **overrides)
        self.stdout = process.communicate(timeout=240)[0]
        assert process.returncode == status, self.stdout
        rerun = (path for path, mtime in self.get_fit_mtimes().items() if before.get(path) != mtime)
        return {f"{path.parent.name}/{path.name.partition('.')[0]}" for path in rerun}

    def get_fit_mtimes(self):
        return {path: path.stat().st_mtime_ns for path in self.path.glob("results/fits/*/*/[!.]*.json")}

    def get_file_mtimes(self):
        """Return the mtime of every result, log and report."""
        paths = (path for name in ("results", "reports") for path in (self.path / name).rglob("*"))
        return {path: path.stat().st_mtime_ns for path in paths if path.is_file()}

    def read_scores(self):
        with (self.path / "reports/tables/scores.csv").open() as lines:
            return [{name: row[name] for name in row if "seconds" not in name} for row in csv.DictReader(lines)]

    @property
    def report(self):
        return (self.path / "reports/report.html").read_text()

    def copy(self, path):
        shutil.copytree(self.path, path)
        return WorkflowRunner(path, self.config, self.root)


@pytest.fixture(scope="session")
def make_runner():
    return WorkflowRunner


@pytest.fixture(scope="session")
def copy_checkout():
    """Copy the project, so that a test can edit its code."""

    def copy(path: Path):
        for name in ("src", "workflow", "config", "profiles", "envs", "docs"):
            shutil.copytree(WORKFLOW_ROOT / name, path / name)
        shutil.copy2(WORKFLOW_ROOT / "Snakefile", path)
        return path

    return copy
