"""Fill numba's cache with the library's compiled code."""

from pathlib import Path

from mklstudy.models.warm_up import warm_up
from mklstudy.results import write_result


def load(**_: Path) -> None:
    """Compile or load the code in the fork server, from which later jobs inherit it."""
    warm_up()


def run(*, output: Path) -> None:
    write_result(output, {})
