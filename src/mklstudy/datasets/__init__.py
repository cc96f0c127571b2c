"""The built-in datasets: their catalog, download, readers, row selection and storage.

`fetch_dataset` returns one of them with the benchmark's splits.
"""

from importlib import import_module
from typing import Any

__all__ = ["BenchmarkData", "fetch_dataset"]


def __getattr__(name: str) -> Any:
    # `mklstudy.benchmark` loads the config and all models, which an import statement would add to every job.
    if name in __all__:
        return getattr(import_module("mklstudy.benchmark"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
