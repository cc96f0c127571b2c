"""Process-based parallelism within one job."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_worker_function: Callable[[Any], Any]  # Inherited by each worker through fork, so it need not be picklable.


def map_in_processes(function: Callable[[Item], Result], items: Sequence[Item], n_processes: int) -> list[Result]:
    """Map `function` over `items`. The workers are forked, so they share this process's data and loaded libraries."""
    n_workers = min(n_processes, len(items))
    if n_workers < 2:
        return [function(item) for item in items]
    with ProcessPoolExecutor(n_workers, multiprocessing.get_context("fork"), _initialize_worker, (function,)) as pool:
        return list(pool.map(_call_worker_function, items))


def exit_process_after(wait: Callable[[], Any]) -> None:
    """Call `wait` in a background thread, and terminate this process as soon as it returns or raises."""

    def wait_and_exit() -> None:
        try:
            wait()
        finally:
            os._exit(1)

    threading.Thread(target=wait_and_exit, daemon=True).start()


def _initialize_worker(function: Callable[[Any], Any]) -> None:
    global _worker_function
    _worker_function = function
    parent = multiprocessing.parent_process()
    assert parent is not None
    exit_process_after(parent.join)


def _call_worker_function(item: Any) -> Any:
    return _worker_function(item)
