"""The memory that is available to a fit."""

from collections.abc import Iterator
from pathlib import Path

import psutil

_CGROUP_MEMBERSHIP_FILE = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")
_MAX_UNCHECKED_BYTES = 64 * 2**20  # Below this size, querying the available memory takes longer than the fit.


class ProblemTooLargeError(MemoryError, ValueError):
    """The kernel values that a fit stores would exceed the available memory."""


def get_available_bytes() -> int:
    """Return the number of bytes that this process can still allocate within its cgroup and address-space limits."""
    available_bytes = [psutil.virtual_memory().available, *_iter_cgroup_available_bytes()]
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        limit = process.rlimit(psutil.RLIMIT_AS)[0]
        if limit != psutil.RLIM_INFINITY:
            available_bytes.append(limit - process.memory_info().vms)
    return max(0, min(available_bytes))


def _iter_cgroup_available_bytes() -> Iterator[int]:
    """Yield the unused bytes under the memory limit of this process's cgroup (v1 or v2) and of each ancestor.

    The page cache is charged to the cgroup too, but it is reclaimable and so is not counted as used.
    """
    for line in _CGROUP_MEMBERSHIP_FILE.read_text().splitlines() if _CGROUP_MEMBERSHIP_FILE.exists() else []:
        _, controllers, cgroup_name = line.split(":", 2)
        if controllers == "":
            root, limit_name, usage_key = _CGROUP_ROOT, "memory.max", "anon"
        elif "memory" in controllers.split(","):
            root, limit_name, usage_key = _CGROUP_ROOT / "memory", "memory.limit_in_bytes", "total_rss"
        else:
            continue
        cgroup_path = Path(cgroup_name.lstrip("/"))
        for directory in (cgroup_path, *cgroup_path.parents):
            limit_file, stat_file = root / directory / limit_name, root / directory / "memory.stat"
            if limit_file.exists() and (limit := limit_file.read_text().strip()) != "max":
                usage = dict(map(str.split, stat_file.read_text().splitlines())) if stat_file.exists() else {}
                yield int(limit) - int(usage.get(usage_key, 0))


def limit_threads(n_threads: int, floats_per_thread: int) -> int:
    """Reduce `n_threads`, to no less than 1, until their float64 values fit in half of the available memory."""
    if n_threads == 1 or 8 * floats_per_thread * n_threads <= _MAX_UNCHECKED_BYTES:
        return n_threads
    return max(1, min(n_threads, get_available_bytes() // (16 * floats_per_thread)))


def check_available(n_floats: int, description: str, advice: str) -> None:
    """Raise ProblemTooLargeError if `n_floats` float64 values, plus 10%, exceed the available memory.

    The message starts with `description`, which names the allocation, and ends with `advice`.
    """
    required = 1.1 * 8 * n_floats
    if required > _MAX_UNCHECKED_BYTES and required > (available := get_available_bytes()):
        raise ProblemTooLargeError(
            f"{description} needs {required / 1e9:.1f} GB of memory, but {available / 1e9:.1f} GB is free. {advice}"
        )
