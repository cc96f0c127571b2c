"""Thread-parallel maps with a progress bar."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from multikernel._threads import map_in_threads

Item = TypeVar("Item")
Result = TypeVar("Result")

_PROGRESS_DELAY_SECONDS = 2.0  # With verbose="auto", a shorter stage shows no progress bar.
_BAR_FORMAT = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"

_get_thread_controller = cache(ThreadpoolController)


class ParallelContext:
    """The threads and the progress bar of one fit or prediction.

    Parameters
    ----------
    n_threads : int
    verbose : bool or "auto"
        True shows every stage, False none, and "auto" the slow stages if stderr is a terminal.
    """

    def __init__(self, n_threads: int = 1, verbose: bool | str = False) -> None:
        self.n_threads, self.verbose = n_threads, verbose
        self._bar: Any = None

    @contextmanager
    def show_progress(self, description: str, total: float) -> Iterator[None]:
        """Show a progress bar that is full when the amounts passed to `advance` sum to `total`."""
        options: dict[str, Any] = {"disable": not self.verbose}
        if self.verbose == "auto":
            options = {"disable": None, "delay": _PROGRESS_DELAY_SECONDS, "leave": False}
        with tqdm(desc=description, total=total, bar_format=_BAR_FORMAT, **options) as self._bar:
            yield
            self.advance(total)
        self._bar = None

    def advance(self, amount: float = 1) -> None:
        if self._bar is not None:
            self._bar.update(min(amount, self._bar.total - self._bar.n))

    def map(
        self,
        function: Callable[[Item], Result],
        items: Sequence[Item],
        get_size: Callable[[Item], float] = lambda _: 1,
    ) -> list[Result]:
        """Apply `function` to `items` in threads, and advance the progress bar by `get_size(item)` after each."""
        results = []
        # BLAS has one thread for any n_threads, so that n_threads cannot change its rounding.
        with _get_thread_controller().limit(limits=1, user_api="blas") if len(items) > 1 else nullcontext():
            n_threads = max(1, min(self.n_threads, len(items)))
            for item, result in zip(items, map_in_threads(function, items, n_threads), strict=True):
                results.append(result)
                self.advance(get_size(item))
        return results
