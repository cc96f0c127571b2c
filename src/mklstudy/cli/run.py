"""`mklstudy run`: runs Snakemake on the packaged workflow."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from mklstudy.paths import WORKFLOW_ROOT


def run(arguments: list[str]) -> int:
    """Replace this process with Snakemake, so that signals reach it."""
    os.execve(sys.executable, build_snakemake_command(arguments), build_environment(Path.cwd()))


def build_snakemake_command(arguments: list[str]) -> list[str]:
    """Return Snakemake's command line. It uses all cores, unless `arguments` set a limit or name a profile."""
    has_limit = any(argument.startswith(("-c", "--cores", "-j", "--jobs", "--profile")) for argument in arguments)
    cores = [] if has_limit else ["--cores", str(count_usable_cores())]
    snakefile = ["--snakefile", str(WORKFLOW_ROOT / "Snakefile")]
    return [
        sys.executable,
        "-P",
        "-m",
        "mklstudy.planning.launcher",
        *cores,
        *snakefile,
        *map(resolve_packaged_path, arguments),
    ]


def count_usable_cores() -> int:
    """Return the number of cores in this process's CPU affinity, which on a cluster is less than the node's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def resolve_packaged_path(path: str) -> str:
    """Return the packaged config or profile that `path` names, unless `path` exists in the working directory."""
    is_packaged = path.startswith(("config/", "profiles/")) and (WORKFLOW_ROOT / path).exists()
    return str(WORKFLOW_ROOT / path) if is_packaged and not Path(path).exists() else path


def build_environment(workdir: Path) -> dict[str, str]:
    """Return Snakemake's environment variables. If the user's cache is not writable, caches go to `workdir`."""
    environment = os.environ | {"PWD": str(Path.cwd())}
    if paths := os.getenv("PYTHONPATH"):  # Custom models must stay importable from `workdir`.
        environment["PYTHONPATH"] = os.pathsep.join(str(Path(path).absolute()) for path in paths.split(os.pathsep))
    user_cache = Path(os.getenv("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "snakemake")  # noqa: PTH111
    with suppress(OSError):
        user_cache.mkdir(parents=True, exist_ok=True)
        if os.access(user_cache, os.W_OK):
            return environment
    cache = workdir.absolute() / ".snakemake" / "cache"
    matplotlib_cache = os.getenv("MPLCONFIGDIR") or str(cache / "matplotlib")
    return environment | {"XDG_CACHE_HOME": str(cache), "MPLCONFIGDIR": matplotlib_cache}
