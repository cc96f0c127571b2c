"""The working directory: its lock, the user's files in it, and the outputs that exist but cannot be used."""

import errno
import re
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLock, Timeout

from mklstudy.errors import InputError
from mklstudy.planning.job import Job
from mklstudy.planning.plan import Plan
from mklstudy.results import is_complete_file, read_result
from mklstudy.steps._report_files import REPORT_DIRECTORY, check_paths_absent, list_report_files, read_manifest
from mklstudy.steps._statuses import is_download_ready

LAST_COMPARE_CONFIG_PATH = Path("results", "compare.json")
_KEYED_NAME = f"*.{'[0-9a-f]' * 12}.*"
# Any run that has started a job, of any release, has left one of these.
_OWN_RESULT_PATTERNS = (
    f"prepared/{_KEYED_NAME}",
    f"logs/prepared/{_KEYED_NAME}",
    f"logs/data/{_KEYED_NAME}",
    "logs/data/*/status.log",
)


def lock_workdir(name: str = "mklstudy") -> BaseFileLock:
    """Hold the working directory's lock `name` until the returned lock is released or the process ends."""
    try:
        return _acquire_lock(FileLock, f".snakemake/{name}.lock", "Wait until it ends, or use another directory.")
    except OSError as error:
        if error.errno not in (errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOSYS):  # FileLock handles at most ENOSYS.
            raise
    # Without flock, the lock file outlives a killed run. Only a run on the same machine can detect that it is stale.
    return _acquire_lock(SoftFileLock, f".snakemake/{name}.pid", "If it was killed on another node, remove {path}.")


def _acquire_lock(lock_class: type[BaseFileLock], path: str, advice: str) -> BaseFileLock:
    lock = lock_class(Path(path).absolute(), thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another run is working in {Path.cwd()}. {advice.format(path=path)}") from None
    return lock


def check_output_paths(plan: Plan) -> None:
    """Raise InputError if `plan` could overwrite a file that no earlier run wrote."""
    manifest = read_manifest()
    names = ["report.html", "tables/scores.csv", *(f"models/{table.slug}.zip" for table in plan.findings)]
    if not manifest:  # The names of the other tables and figures are known only after the fits.
        names += list_report_files("tables/[!.]*") + list_report_files("figures/[!.]*")
    check_paths_absent(REPORT_DIRECTORY / name for name in names if name not in manifest)
    if not manifest and not any(any(Path("results").glob(pattern)) for pattern in _OWN_RESULT_PATTERNS):
        # All other names in `results/` contain a hash.
        jobs = [plan.report, *plan.downloads.values()]
        check_paths_absent([LAST_COMPARE_CONFIG_PATH, *(Path(path) for job in jobs for path in (job.output, job.log))])


def remove_temporary_files() -> None:
    """Remove the temporary files that `atomic_write` left in a run that was killed."""
    for directory in ("results", "reports"):
        for path in Path(directory).rglob(".*.part.*"):
            if re.fullmatch(r"\..+\.\d+\.part\.\w+", path.name):
                path.unlink(missing_ok=True)


def find_outdated_jobs(plan: Plan) -> list[Job]:
    """Return the jobs that must run again although their output exists, and the search if it has none.

    Snakemake would not notice that an interrupted search lacks its output, as long as the report exists.
    """
    jobs = (job for job in plan.jobs.values() if job is plan.search or Path(job.output).exists())
    return [job for job in jobs if not _is_up_to_date(job)]


def _is_up_to_date(job: Job) -> bool:
    if job.rule == "download":  # Rule `search` repairs its output.
        return True
    if not all(is_complete_file(Path(path)) for path in {job.output, job.last_output}):
        return False
    if job.rule == "search":
        return all(map(is_download_ready, job.arguments["names"]))
    if job.rule == "fit_batch":  # A fit may have been deleted or rerun since the batch finished.
        results = (Path(fit["arguments"]["output"]) for fit in job.arguments["fits"])
        finished_at = Path(job.output).stat().st_mtime
        return all(is_complete_file(path) and path.stat().st_mtime <= finished_at for path in results)
    if job.rule == "render":
        marker = read_result(job.output)
        sizes = {Path("reports", name): size for name, size in marker["files"].items()}
        is_intact = all(path.exists() and path.stat().st_size == size for path, size in sizes.items())
        return is_intact and marker["key"] == job.arguments["key"]
    return True
