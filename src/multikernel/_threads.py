"""Threaded execution that Ctrl-C can cancel.

Python handles signals only in the main thread, and not while that thread runs compiled code. Long-running compiled
code therefore runs in a worker thread and polls a cancel flag, which the waiting thread sets when it is interrupted.
"""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import TypeVar

import numpy as np
from joblib import Parallel, delayed

Item = TypeVar("Item")
Result = TypeVar("Result")

_NEVER_CANCELLED = np.zeros(1, dtype=bool)
_thread_state = threading.local()


def map_in_threads(function: Callable[[Item], Result], items: Iterable[Item], n_threads: int) -> Iterator[Result]:
    """Map `function` over `items`, preserving their order. Threads suffice because compiled code releases the GIL."""
    return map(function, items) if n_threads == 1 else _map_in_pool(function, items, n_threads)


def _map_in_pool(function: Callable[[Item], Result], items: Iterable[Item], n_threads: int) -> Iterator[Result]:
    cancel_flag = np.zeros(1, dtype=bool)

    def process_item(item: Item) -> Result:
        _thread_state.cancel_flag = cancel_flag
        try:
            return function(item)
        finally:
            del _thread_state.cancel_flag

    pool = Parallel(n_jobs=n_threads, backend="threading", return_as="generator", pre_dispatch="all")
    try:
        yield from pool(delayed(process_item)(item) for item in items)
    finally:
        cancel_flag[0] = True


def raise_if_cancelled() -> None:
    """Raise CancelledError in a worker of `map_in_threads` whose caller no longer consumes the results."""
    if getattr(_thread_state, "cancel_flag", _NEVER_CANCELLED)[0]:
        raise CancelledError


def run_cancellable(function: Callable[[np.ndarray], Result], long_running: bool) -> Result:
    """Return `function(cancel_flag)`, which must return soon after `cancel_flag[0]` is set.

    A worker thread is started only if `long_running` is true and the caller is the main thread.
    """
    if not long_running or threading.current_thread() is not threading.main_thread():
        result = function(getattr(_thread_state, "cancel_flag", _NEVER_CANCELLED))
        raise_if_cancelled()
        return result
    cancel_flag, pool = np.zeros(1, dtype=bool), ThreadPoolExecutor(1)
    try:
        return pool.submit(function, cancel_flag).result()
    finally:
        cancel_flag[0] = True
        pool.shutdown(wait=False)
