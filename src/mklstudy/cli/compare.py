"""`mklstudy compare`: runs the comparison on one table, through the workflow."""

import json
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, chdir, suppress
from pathlib import Path
from typing import Any

import psutil
import yaml

from mklstudy.cli import split_commas
from mklstudy.cli.run import build_environment, build_snakemake_command, count_usable_cores, resolve_packaged_path
from mklstudy.config.schema import load_config
from mklstudy.datasets.catalog import CATALOG
from mklstudy.errors import InputError
from mklstudy.evaluation.records import DatasetMetadata
from mklstudy.fields import check_known_names
from mklstudy.files import atomic_write
from mklstudy.messages import pluralize
from mklstudy.planning.job import Job, make_key
from mklstudy.planning.plan import Plan
from mklstudy.planning.preflight import check_plan
from mklstudy.planning.run_summary import REPORT_PATH, format_verdict
from mklstudy.planning.workdir import LAST_COMPARE_CONFIG_PATH, check_output_paths, lock_workdir
from mklstudy.registry import DERIVED_DATASETS
from mklstudy.results import is_complete_file
from mklstudy.steps import prepare
from mklstudy.tasks.wording import describe_target
from mklstudy.user_data.count_detection import VIEW_TYPES

_MAX_LISTED_COLUMNS = 8


def compare(
    file: Path, out: Path | None, models: list[str] | None, configfile: Path | None, cores: int | None, **options: Any
) -> int:
    """Validate the table, run the workflow and print the verdict. `options` are the flags that describe the table."""
    if cores is not None and cores < 1:
        raise InputError(f"--cores must be at least 1, not {cores}.")
    file, out = file.absolute(), (out or Path(f"{file.stem}-mklstudy")).absolute()
    user_config = _build_user_config(file, options, models, configfile)
    config, environment, is_new_directory = load_config(user_config), build_environment(out), not out.exists()
    out.mkdir(parents=True, exist_ok=True)
    with chdir(out), ExitStack() as exit_stack:
        # Snakemake takes the workflow's lock only when it starts jobs, which is after the checks and writes below.
        exit_stack.callback(lock_workdir("mklstudy-compare").release)
        lock_workdir().release()
        try:
            plan = Plan(config)
            check_output_paths(plan)
            _check_same_table_and_target(plan, file, options["target"])
            check_plan(plan)
            _prepare_table(plan.experiments[0].data_job, file)
        except InputError:
            if is_new_directory:
                with suppress(OSError):
                    shutil.rmtree(".snakemake")
                    out.rmdir()
            raise
        config_path = Path("results", "configs", f"{make_key(user_config)}.json")
        for path in (config_path, LAST_COMPARE_CONFIG_PATH):
            with atomic_write(path) as temporary_path:
                temporary_path.write_text(json.dumps(user_config, indent=1))
        flags = ["--logger-mklstudy-brief", f"--cores={cores or count_usable_cores()}", f"--configfile={config_path}"]
        status = _run_snakemake(build_snakemake_command(flags), environment)
        if status == 0:
            print(*format_verdict(plan), sep="\n")
    return status


def _build_user_config(
    file: Path, options: dict[str, Any], models: list[str] | None, configfile: Path | None
) -> dict[str, Any]:
    views: dict[str, list[str]] = {}
    for value in options.pop("view"):
        name, _, patterns = value.partition("=")
        if not (name and patterns):
            raise InputError(f"--view takes NAME=PATTERNS, such as genes='gene_*', not {value!r}.")
        views.setdefault(name, []).extend(split_commas(patterns))
    options["view_types"] = _parse_view_types(options.pop("view_type"))
    options["view_files"] = {name: str(path.absolute()) for name, path in options["view_files"].items()}
    options |= {"views": views} | {key: split_commas(*options[key]) for key in ("ignore", "categorical", "covariates")}
    name = f"{file.stem} (your file)" if file.stem in (*CATALOG, *DERIVED_DATASETS) else file.stem
    dataset = {"path": str(file)} | {key: value for key, value in options.items() if value}
    user_config = _read_configfile(configfile) if configfile else {}
    user_config |= {"studies": ["comparison"], "datasets": [name], "custom_datasets": {name: dataset}}
    if models:
        try:
            check_known_names(models, load_config(user_config).get_model_settings("comparison"), "model")
        except ValueError as error:
            raise InputError(f"--models: {error}") from None
        user_config["models"] = models
    return user_config


def _parse_view_types(values: list[str]) -> dict[str, str]:
    view_types: dict[str, str] = {}
    for value in values:
        name, _, view_type = value.rpartition("=")
        if not name or view_type not in VIEW_TYPES:
            raise InputError(f"--view-type takes NAME=counts or NAME=numeric, not {value!r}.")
        if view_types.setdefault(name, view_type) != view_type:
            raise InputError(f"--view-type gives the view {name!r} two types.")
    return view_types


def _read_configfile(path: Path) -> dict[str, Any]:
    try:
        content = yaml.safe_load(Path(resolve_packaged_path(str(path))).read_bytes())
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(content, dict | None):
        raise InputError(f"{path} must contain a mapping of keys to values, like config/config.yaml.")
    return content or {}


def _check_same_table_and_target(plan: Plan, path: Path, target: str) -> None:
    """Raise InputError if the working directory has the report and the model of another table, target or study."""
    if not LAST_COMPARE_CONFIG_PATH.exists() and REPORT_PATH.exists() and Path(plan.report.output).exists():
        raise InputError(f"{REPORT_PATH.absolute()} is the report of a study. Choose another directory with --out.")
    if not (LAST_COMPARE_CONFIG_PATH.exists() and any(Path("reports", "models").glob("*.zip"))):
        return
    (last,) = json.loads(LAST_COMPARE_CONFIG_PATH.read_text())["custom_datasets"].values()
    last_path = Path(last["path"])
    is_same_table = last_path.samefile(path) if last_path.exists() and path.exists() else last_path.name == path.name
    if not (is_same_table and last["target"].casefold() == target.casefold()):
        raise InputError(
            f"{Path.cwd()} contains the report and the model for {last['target']!r} in {last_path}. "
            "Choose another directory with --out, or remove that one."
        )


def _prepare_table(job: Job, file: Path) -> None:
    """Run the `prepare` job in this process, so that invalid input gives a one-line error, and print a summary."""
    if not (is_complete_file(Path(job.output)) and is_complete_file(Path(job.last_output))):
        paths: dict[str, Any] = {"files": list(map(Path, job.arguments["files"])), "output": Path(job.output)}
        prepare.run(**job.arguments | paths)
    metadata = DatasetMetadata.read(job.last_output)
    size = f"{metadata.n_samples:,} rows, {pluralize(metadata.n_columns, 'column')}"
    print(f"Read {size} and {describe_target(metadata.task)} from {file.name}.")
    if excluded := [column["name"] for column in metadata.notes["columns"] if column["read_as"] == "left out"]:
        n_unlisted = metadata.notes["columns_left_out"] - _MAX_LISTED_COLUMNS
        suffix = f" and {n_unlisted:,} more" if n_unlisted > 0 else ""
        print(f"Columns left out (the report says why): {', '.join(excluded[:_MAX_LISTED_COLUMNS])}{suffix}.")
    for message in metadata.notes["said"]:
        print(message)
    sys.stdout.flush()


def _run_snakemake(command: list[str], environment: dict[str, str]) -> int:
    """Run Snakemake and return its exit status. SIGTERM and SIGHUP kill it and all its jobs."""

    def kill_descendants(signal_number: int, frame: object) -> None:
        # Snakemake would wait for its running jobs. They write atomically, so killing them corrupts nothing.
        while children := psutil.Process().children(recursive=True):
            for child in children:
                with suppress(psutil.NoSuchProcess):
                    child.kill()
            psutil.wait_procs(children, timeout=0.2)
        sys.exit(128 + signal_number)

    for signal_number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(signal_number) == signal.SIG_DFL:  # Under nohup, SIGHUP stays ignored.
            signal.signal(signal_number, kill_descendants)
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, env=environment) as process:
        try:
            return process.wait()
        except KeyboardInterrupt:
            process.wait()  # Snakemake has received the same signal, and is stopping its jobs.
            raise
