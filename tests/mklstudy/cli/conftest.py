"""Fixtures that run the commands in this process, without the cost of starting Snakemake."""

import io
import json
from contextlib import redirect_stdout
from pathlib import Path
from unittest.mock import patch

import pytest

from mklstudy.cli import main
from mklstudy.config.schema import load_config
from mklstudy.planning.plan import Plan, walk_jobs
from mklstudy.steps._process import format_arguments, load_step


def run_step_in_process(rule, arguments):
    step, parsed = load_step([rule, *format_arguments(arguments)])
    step.run(**parsed)
    return True


def run_jobs(command, environment):
    """Replace Snakemake: run the plan's steps in order, in this process."""
    plan = Plan(load_config(json.loads(Path(command[-1].partition("=")[2]).read_text())))
    for job in walk_jobs([plan.report]):
        if job.rule == "render" or not (job.rule == "compile" or Path(job.output).exists()):
            run_step_in_process(job.rule, job.arguments | {"output": job.output})
    return 0


@pytest.fixture(scope="session")
def run_step():
    """Run one step in this process."""
    return run_step_in_process


@pytest.fixture(scope="session")
def run_compare(tmp_path_factory):
    """Run `mklstudy compare` with one CV repeat and an empty comparison section, and return its stdout."""
    settings = tmp_path_factory.mktemp("settings") / "quick.yaml"
    settings.write_text("{offline: true, comparison: {small_table_repeats: 1}}")

    def compare(*arguments, status=0):
        with (
            patch("mklstudy.cli.compare._run_snakemake", run_jobs),
            patch("mklstudy.studies.comparison.panel.build_panel", lambda *_: ""),
            patch("mklstudy.studies.comparison.section.build_section", lambda *_: ""),
            redirect_stdout(io.StringIO()) as stdout,
        ):
            assert main(["compare", *map(str, arguments), "--configfile", str(settings)]) == status
        return stdout.getvalue()

    return compare
