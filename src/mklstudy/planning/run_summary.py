"""The end of a run: the summary on the terminal, and a partial report after a failure."""

import shutil
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path

from mklstudy.planning.experiment import Experiment
from mklstudy.planning.job import Job
from mklstudy.planning.plan import Plan
from mklstudy.results import is_complete_file, read_result
from mklstudy.steps._process import FAILURE_PREFIX, launch_step

REPORT_PATH = Path("reports", "report.html")
_MAX_LISTED_FAILURES, _MAX_LISTED_DATASETS = 12, 2
_UNKNOWN_CAUSE = "it was stopped, or ran out of memory or time"

Failures = dict[Job, str | None]  # The error message of each failed job; None if it was killed without one.


def format_verdict(plan: Plan) -> list[str]:
    """Return the verdict's lines and the report's path, with escapes for characters that stdout cannot encode."""
    lines = [*read_result(plan.report.output)["verdict"], f"Report: {REPORT_PATH.absolute()}"]
    encoding = sys.stdout.encoding or "utf-8"
    return [line.encode(encoding, "backslashreplace").decode(encoding) for line in lines]


def format_missing_datasets(plan: Plan) -> list[str]:
    """Return a line for each data set that could not be downloaded or, if there are many, one line for all."""
    missing = plan.read_missing_statuses()
    if len(missing) <= _MAX_LISTED_DATASETS:
        return [
            f"Missing data set {name}: {state['reason']} Put {', '.join(state['wanted'])} in a directory of data_dirs."
            for name, state in missing.items()
        ]
    names = ", ".join(list(missing)[:_MAX_LISTED_DATASETS])
    reason, count = Counter(status["reason"] for status in missing.values()).most_common(1)[0]
    return [
        f"{len(missing)} data sets are missing ({names}, ...). {'' if count == len(missing) else f'For {count}: '}"
        f"{reason} The report and results/data/NAME/status.json list the files to put in data_dirs."
    ]


def find_failures(plan: Plan, start_time: float) -> Failures:
    """Return the jobs that wrote a log after `start_time` but no result, with their error messages."""
    logs = {job: Path(job.log) for job in plan.jobs.values() if job.rule != "fit_batch"}
    started = (job for job, log in logs.items() if log.exists() and log.stat().st_mtime >= start_time)
    return {job: _read_error(logs[job]) for job in started if not is_complete_file(Path(job.last_output))}


def _read_error(log: Path) -> str | None:
    for line in reversed(log.read_text(encoding="utf-8", errors="replace").splitlines()):
        if line.startswith((FAILURE_PREFIX, "Fatal Python error: ")):
            return line.removeprefix(FAILURE_PREFIX)
    return "No space left on device" if shutil.disk_usage(log).free < 2**20 else None


def format_failures(failures: Failures) -> list[str]:
    """Return a line for each of the first failures, and one that counts the others."""
    lines = [f"{job.title} failed: {error or _UNKNOWN_CAUSE} (log: {job.log})" for job, error in failures.items()]
    if len(lines) > _MAX_LISTED_FAILURES:
        lines[_MAX_LISTED_FAILURES:] = [f"… and {len(lines) - _MAX_LISTED_FAILURES} more."]
    return lines or ["The run was interrupted, or a job could not start."]


def remove_stale_report(plan: Plan) -> None:
    """Delete the report of an earlier run, and its marker."""
    for stale_path in (Path(plan.report.output), REPORT_PATH):
        stale_path.unlink(missing_ok=True)


def write_partial_report(plan: Plan, failures: Failures) -> bool:
    """Render the available results as a partial report, and return True on success."""
    models = {table.dataset: [table.slug, _ensure_model(table, failures)] for table in plan.findings}
    overrides = {job: {"model": models[table.dataset][1]} for table, job in plan.findings.items()}
    fragments = plan.collect_fragments(lambda job: _ensure_fragment(job, **overrides.get(job, {})))
    contents = plan.report.arguments["contents"] | fragments | {"models": models}
    errors = [{"title": job.title, "cause": error or _UNKNOWN_CAUSE, "log": job.log} for job, error in failures.items()]
    errors = errors or [{"title": "The run", "cause": "it was stopped", "log": ""}]
    return _run_partial_job(plan.report, contents=contents, failures=errors) is not None


def _ensure_fragment(job: Job, **overrides: object) -> str | None:
    """Return the path of `job`'s fragment if it exists, or else of one that is built from the finished fits."""
    if is_complete_file(Path(job.output)):
        return job.output
    entries = job.arguments["results"]
    fit_paths = (path for entry in entries for key in ("fits", "references") for path in entry.get(key, {}).values())
    return _run_partial_job(job, **overrides) if any(Path(path).exists() for path in fit_paths) else None


def _ensure_model(experiment: Experiment, failures: Failures) -> str:
    """Return the saved model's path. If every unfinished fit failed with an error, refit the best of the others."""
    refit = experiment.refit
    unfinished = {name: job for name, job in experiment.fits.items() if not is_complete_file(Path(job.output))}
    finished = {name: fit for name, fit in refit.arguments["fits"].items() if name not in unfinished}
    if finished and unfinished and all(failures.get(job) for job in unfinished.values()):
        return _run_partial_job(refit, fits=finished) or refit.output
    return refit.output


def _run_partial_job(job: Job, **overrides: object) -> str | None:
    """Run `job` with its output under results/partial. Return that path, or None if the job fails."""
    output = Path("results", "partial", job.rule, Path(job.output).name)
    with suppress(OSError):  # The disk may be full.
        if launch_step(job.rule, job.arguments | overrides | {"output": str(output)}, str(output.with_suffix(".log"))):
            return str(output)
    return None
