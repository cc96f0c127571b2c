"""Compute the importance of each view and column of a custom table, with separate fits."""

from pathlib import Path

from mklstudy.analysis.explanation import explain_dataset
from mklstudy.datasets.storage import load_dataset


def run(*, data: Path, folds: int, seed: int, alpha: float, output: Path) -> None:
    """Explain the prepared data set at `data`. `folds`, `seed` and `alpha` are settings of the comparison."""
    explain_dataset(load_dataset(data), folds=folds, seed=seed, alpha=alpha).write(output)
