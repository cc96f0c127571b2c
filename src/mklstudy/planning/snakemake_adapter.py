"""The plan as the rules use it: their input, params and resource functions, and the handlers of a run's start and end.

This is the only module that uses Snakemake's `workflow` object, most of which is undocumented. It replaces none of
Snakemake's code. It reads the run's settings, and `_set_local_defaults` and `_force_outdated_jobs` set the options
that depend on the plan or that no profile can express. Elsewhere, only profiles/default/config.yaml calls an
undocumented function, `get_profile_dir`, since it is read before this package can be imported, and
launcher.py calls the two halves of the command line's `main`.
"""

import atexit
import math
import os
import shlex
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from mklstudy.config.schema import load_config
from mklstudy.errors import InputError
from mklstudy.imports import suspend_gc
from mklstudy.paths import INVOCATION_DIRECTORY_VARIABLE
from mklstudy.planning import run_summary
from mklstudy.planning.job import Job
from mklstudy.planning.plan import REPORT_KEY, Plan
from mklstudy.planning.preflight import check_plan
from mklstudy.planning.workdir import check_output_paths, find_outdated_jobs, lock_workdir, remove_temporary_files
from mklstudy.steps import TERMINATED_VARIABLE
from mklstudy.steps._fork_server import run_fork_server
from mklstudy.steps._process import build_python_path, format_arguments
from mklstudy.steps._report_files import back_up_modified_files, read_manifest
from multikernel import memory

_SNAKEMAKE_DEFAULT_RATE_LIMIT = (100, 1)  # Jobs, seconds.
_START_MARKER = Path(".snakemake", "mklstudy.started")

InputFunction = Callable[[Any], list[str]]  # From a job's wildcards to paths.


class SnakemakeAdapter:
    """Looks up jobs in the plan by their wildcards. The arguments are the Snakefile's globals of the same names."""

    def __init__(self, config: dict[str, Any], workflow: Any, checkpoints: Any) -> None:
        self._workflow, self._checkpoints, self._exit_stack = workflow, checkpoints, ExitStack()
        self._uses_conda = any(method.name == "CONDA" for method in workflow.deployment_settings.deployment_method)
        self._jobs_by_key: dict[str, Job] = {}  # Includes the jobs of earlier plans, which may still be running.
        self._planned_state: object = None
        if workflow.is_main_process:  # --directory changes the working directory, but not $PWD.
            os.environ[INVOCATION_DIRECTORY_VARIABLE] = os.getenv("PWD", "")
        try:
            with suspend_gc():  # Hashing the code builds the syntax tree of every module.
                self._plan = Plan(load_config(config))
            if workflow.is_main_process:
                check_output_paths(self._plan)
                check_plan(self._plan)
        except (InputError, OSError) as error:
            sys.exit(str(error))

    @property
    def shell_prefix(self) -> str:
        """Shell code that makes `python` run this copy of the code, in this interpreter or the conda environment's."""
        python = "command python" if self._uses_conda else shlex.quote(sys.executable)
        code = f'set -euo pipefail; python() {{ PYTHONPATH={shlex.quote(build_python_path())} {python} -P "$@"; }};'
        return code.replace("{", "{{").replace("}", "}}")

    @property
    def plan(self) -> Plan:
        """The plan for the finished downloads. Not for use in the Snakefile itself, where the executor is unknown."""
        on_cluster = self._workflow.non_local_exec or self._workflow.remote_exec
        search_path = self._plan.search and Path(self._plan.search.output)
        state = on_cluster, search_path and search_path.exists() and search_path.stat().st_mtime_ns
        if state != self._planned_state:
            if on_cluster or self._planned_state is not None:
                self._plan = Plan(self._plan.config, batched=on_cluster)
            else:
                self._set_local_defaults()
            self._planned_state = state
            self._jobs_by_key |= self._plan.jobs
            if self._workflow.is_main_process:
                self._force_outdated_jobs()
        return self._plan

    def _set_local_defaults(self) -> None:
        """Default to `--resources mem_mb=AVAILABLE` and to no rate limit. Limits that the user has set are kept."""
        if self._max_mem_mb is None:
            self._workflow.register_resource("mem_mb", max(1, memory.get_available_bytes() // 10**6))
        # With any rate limit, each finished job adds a timer that wakes the scheduler every second, until it occupies
        # a core. None is the default of Snakemake's Python API, but the command line has no value for it.
        limit = getattr(self._workflow.scheduling_settings, "max_jobs_per_timespan", None)
        if limit and (limit.max_jobs, limit.timespan) == _SNAKEMAKE_DEFAULT_RATE_LIMIT:
            self._workflow.scheduling_settings.max_jobs_per_timespan = None

    def _force_outdated_jobs(self) -> None:
        """Extend `--forcerun` to corrupt and stale outputs. Deleting them instead would make a dry run change files."""
        self._workflow.dag.forcefiles.update(job.output for job in find_outdated_jobs(self._plan))
        if self._is_forced("fit"):
            self._workflow.dag.forcerules.add(self._workflow.get_rule("fit_batch"))

    def _is_forced(self, rule: str) -> bool:
        return self._workflow.get_rule(rule) in self._workflow.dag.forcerules

    @property
    def _max_mem_mb(self) -> int | None:
        """The memory limit of all running jobs together, if there is one."""
        return self._workflow.global_resources.get("mem_mb").value

    @property
    def _is_report_requested(self) -> bool:
        return any(job.rule.name == "render" for job in self._workflow.dag.jobs)

    def _get_job(self, wildcards: Any) -> Job:
        key = wildcards.get("key") or wildcards.get("source") or REPORT_KEY
        return self._jobs_by_key[key] if key in self._jobs_by_key and key != REPORT_KEY else self.plan.jobs[key]

    def _wait_for_search(self) -> None:
        """Defer the calling input function until checkpoint `search` has finished, if it has to run."""
        if search := self.plan.search:
            self._checkpoints.search.get(key=search.key)

    def get_download_statuses(self, wildcards: Any) -> list[str]:
        """Return the output of the search, and the status file of each download that is not missing."""
        self._wait_for_search()
        return [job.output for job in self.plan.fetch_jobs]

    def get_ready_targets(self, wildcards: Any) -> list[str]:
        """Return the outputs for the data sets that are ready, so that their fits do not wait for the search."""
        return [job.output for job in self.plan.iter_experiment_jobs()]

    def get_outputs(self, *rules: str) -> InputFunction:
        """Return an input function for the last output of each dependency whose rule is one of `rules`."""
        return lambda wildcards: [job.last_output for job in self._get_dependencies(wildcards) if job.rule in rules]

    def get_arrays(self, *rules: str) -> InputFunction:
        """Like `get_outputs`, for the arrays of a data set instead of its metadata."""
        return lambda wildcards: [job.output for job in self._get_dependencies(wildcards) if job.rule in rules]

    def _get_dependencies(self, wildcards: Any) -> list[Job]:
        if self._get_job(wildcards).rule == "render":
            self._wait_for_search()
        return self._get_job(wildcards).dependencies

    def get_arguments(self, wildcards: Any) -> list[str]:
        """Return the job's arguments as command-line flags."""
        return format_arguments(self._get_job(wildcards).arguments)

    def get_threads(self, wildcards: Any) -> int:
        # The Slurm executor runs Snakemake again inside the job, where only the reserved CPUs are available.
        if self._workflow.remote_exec and (n_reserved := os.getenv("SLURM_CPUS_PER_TASK")):
            return int(n_reserved)
        n_cores, estimate = self._workflow.resource_settings.cores or os.cpu_count(), self._get_job(wildcards).estimate
        return estimate.choose_threads(n_cores or 1, self._plan.total_fit_seconds, self._max_mem_mb or math.inf)

    def get_mem_mb(self, wildcards: Any, threads: int, attempt: int) -> int:
        return math.ceil(self._get_job(wildcards).estimate.compute_total_mem_mb(threads) * attempt)

    def get_runtime(self, wildcards: Any, attempt: int) -> int:
        """Return the time limit in minutes, with a margin for a slow node and an inaccurate estimate."""
        return math.ceil((10 + self._get_job(wildcards).estimate.seconds / 6) * attempt)

    def get_priority(self, wildcards: Any) -> int:
        return self._get_job(wildcards).priority

    def handle_start(self) -> None:
        """Lock the working directory and prepare to run jobs. Nothing before this call changes a file."""
        try:
            self._exit_stack.callback(lock_workdir().release)
            _START_MARKER.touch()  # On a shared file system, the logs' mtimes come from the file server's clock.
            if self._is_report_requested:  # Snakemake deletes a job's outputs before it runs the job.
                for path, backup_path in back_up_modified_files(read_manifest()).items():
                    print(f"{path} has changed since the last run; {backup_path} is a copy of it.", file=sys.stderr)
        except (InputError, OSError) as error:
            sys.exit(str(error))
        _install_sigterm_handler()
        remove_temporary_files()
        if self._is_forced("fit_batch"):  # A batch skips the fits that have a result.
            for job in (job for experiment in self.plan.experiments for job in experiment.batched_fits):
                Path(job.output).unlink(missing_ok=True)
        can_fork = sys.platform == "linux" and self._workflow.local_exec and not self._uses_conda
        if self.plan.config.fork_server and can_fork:
            self._exit_stack.enter_context(run_fork_server())

    def handle_success(self) -> None:
        """Print the missing data sets and the verdict at exit, after the last output of Snakemake's logging thread."""
        with self._exit_stack:
            verdict = run_summary.format_verdict(self.plan) if self._is_report_requested else []
            if lines := run_summary.format_missing_datasets(self.plan) + verdict:
                atexit.register(print, *lines, sep="\n")

    def handle_error(self, logs: list[str]) -> None:
        """Write a partial report unless the run was terminated, and print the failures at exit."""
        with self._exit_stack:
            failures = run_summary.find_failures(self.plan, _START_MARKER.stat().st_mtime)
            lines = run_summary.format_missing_datasets(self.plan)
            if self._is_report_requested:
                run_summary.remove_stale_report(self.plan)
                if TERMINATED_VARIABLE not in os.environ and run_summary.write_partial_report(self.plan, failures):
                    lines.append(f"Partial report: {run_summary.REPORT_PATH.absolute()}")
            lines += [*run_summary.format_failures(failures), *(f"Snakemake's log: {log}" for log in logs)]
            lines.append("Run the same command to resume; finished fits are kept.")
            atexit.register(print, *lines, sep="\n", file=sys.stderr)


def _install_sigterm_handler() -> None:
    """On SIGTERM, make jobs that start later exit, and call the current handler in a new thread.

    Snakemake's handler acquires the scheduler's lock. Python runs handlers in the main thread, which deadlocks if the
    signal arrives while that thread holds the lock to select or finish jobs.
    """
    previous_handler = signal.getsignal(signal.SIGTERM)
    if callable(previous_handler):

        def handle_sigterm(*arguments: Any) -> None:
            os.environ[TERMINATED_VARIABLE] = "1"
            threading.Thread(target=previous_handler, args=arguments, daemon=True).start()

        signal.signal(signal.SIGTERM, handle_sigterm)
