"""Add a derived view to a prepared data set."""

from pathlib import Path
from pkgutil import resolve_name

from mklstudy.datasets.storage import load_dataset, save_dataset
from mklstudy.results import read_result


def run(*, data: Path, function: str, output: Path) -> None:
    save_dataset(resolve_name(function)(load_dataset(data)), output, read_result(data.with_suffix(".json")))
