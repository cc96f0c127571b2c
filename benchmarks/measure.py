"""Measuring time and peak memory, and formatting the measurements."""

import os
import platform
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from importlib.metadata import version
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import psutil
from threadpoolctl import threadpool_limits


@dataclass(frozen=True)
class Measurement:
    """One line of a benchmark's output. `meets_target` is None if there is no target."""

    case: str
    value: str
    target: str = ""
    meets_target: bool | None = None

    def __str__(self) -> str:
        status = (
            "" if self.meets_target is None else f"target {self.target}: {'met' if self.meets_target else 'MISSED'}"
        )
        return f"  {self.case:<44}{self.value:<45} {status}".rstrip()


def compare_costs(
    case: str, cost: float, baseline_cost: float, min_ratio: float | None, unit: str = "s"
) -> Measurement:
    """Return the ratio baseline_cost / cost, with the target `min_ratio`."""
    ratio = baseline_cost / cost
    value = f"{cost:.3g} {unit} against {baseline_cost:.3g} {unit}: {ratio:.3g}x"
    if min_ratio is None:
        return Measurement(case, value)
    return Measurement(case, value, f"{min_ratio:g}x", bool(ratio >= min_ratio))


def measure_cpu_time(function: Callable[[], Any], budget_seconds: float = 1.0) -> tuple[float, Any]:
    """Return the minimum CPU time of up to 25 calls that start within `budget_seconds`, and the last result.

    Unless the first call takes over 15 s, there are at least two, since the first use of memory can be slow.
    """
    times: list[float] = []
    while len(times) < 25 and sum(times) < (budget_seconds if len(times) > 1 else 15):
        start = time.process_time()
        result = function()
        times.append(time.process_time() - start)
    return min(times), result


class ResourceUsage(NamedTuple):
    """The time and resident memory of one call, and its result."""

    cpu_seconds: float
    wall_seconds: float
    peak_gb: float
    increase_gb: float
    result: Any


def measure_usage(function: Callable[[], Any]) -> ResourceUsage:
    """Call `function` once while a thread samples the resident memory."""
    process, finished = psutil.Process(), threading.Event()
    rss_samples = [process.memory_info().rss]

    def sample_memory() -> None:
        while not finished.wait(0.002):
            rss_samples.append(process.memory_info().rss)

    monitor = threading.Thread(target=sample_memory)
    monitor.start()
    cpu_start, wall_start = time.process_time(), time.perf_counter()
    try:
        result = function()
    finally:
        finished.set()
    cpu_seconds, wall_seconds = time.process_time() - cpu_start, time.perf_counter() - wall_start
    monitor.join()
    peak_rss = max(rss_samples)
    return ResourceUsage(cpu_seconds, wall_seconds, peak_rss / 1e9, (peak_rss - rss_samples[0]) / 1e9, result)


def call_in_new_process(function: Callable[..., Any], *args: Any, n_threads: int = 1) -> Any:
    """Call `function` in a new process, so that earlier allocations do not affect its memory usage."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_call_with_thread_limit, n_threads, function, *args).result()


def _call_with_thread_limit(n_threads: int, function: Callable[..., Any], *args: Any) -> Any:
    with threadpool_limits(n_threads):
        return function(*args)


def describe_machine() -> str:
    """Return the processor, the memory and the versions of Python and the numerical libraries."""
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    cpu_models = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    packages = ", ".join(f"{name} {version(name)}" for name in ("numpy", "scipy", "scikit-learn", "numba"))
    return (
        f"{cpu_models[0] if cpu_models else platform.machine()}, {os.cpu_count()} cores, "
        f"{psutil.virtual_memory().total / 1e9:.0f} GB; Python {platform.python_version()}, {packages}"
    )
