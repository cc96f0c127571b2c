"""Comparison of reproduced values with the values that a paper published."""

import csv
import fnmatch
from collections import Counter
from collections.abc import Collection, Iterable
from enum import StrEnum
from importlib.resources import files

from mklstudy.evaluation.statistics import is_within_sampling_error
from mklstudy.report.tables import Cell, Row, make_number_cell, to_cell

PublishedResults = dict[tuple[str, str], dict[str, str]]


class Agreement(StrEnum):
    """How a reproduced value compares with the published one. The values appear in the exported tables."""

    IDENTICAL = "identical"
    WITHIN_NOISE = "within sampling noise"
    DIFFERENT = "different"


_SCOPE_COLUMN = "Applies to"
_SYMBOLS = {Agreement.IDENTICAL: "=", Agreement.WITHIN_NOISE: "≈", Agreement.DIFFERENT: "≠"}


def read_published_table(package: str, filename: str) -> list[dict[str, str]]:
    """Return the rows of the CSV file `filename` in `package`."""
    return list(csv.DictReader((files(package) / filename).read_text("utf-8").splitlines()))


def read_published_results(package: str) -> PublishedResults:
    """Return the rows of a study's published.csv, keyed by (dataset, model)."""
    return {(row["dataset"], row["model"]): row for row in read_published_table(package, "published.csv")}


def make_comparison_cell(
    proportion: float, published: str | None, n_samples: float, *, digits: int = 3, scale: float = 1.0
) -> Cell:
    """Return a cell that compares a `proportion` of `n_samples` with `published`, a proportion times `scale`."""
    if published is None:
        return make_number_cell(proportion, f".{digits}f", scale)
    agreement = Agreement.DIFFERENT
    if abs(proportion * scale - float(published)) <= 0.5 * 10**-digits + 1e-9:
        agreement = Agreement.IDENTICAL
    elif is_within_sampling_error(proportion, float(published) / scale, n_samples):
        agreement = Agreement.WITHIN_NOISE
    data = {"": proportion * scale, " published": float(published), " mark": agreement}
    text = f"{proportion * scale + 1e-9:.{digits}f}"  # Round half up, as the papers do.
    return Cell(text, data, f"{_SYMBOLS[agreement]} {published}", f"number {agreement.name.lower()}")


def make_count_comparison_cell(count: int | None, published: int | None) -> Cell:
    """Return a cell that compares an exact `count` with the `published` one."""
    if count is None or published is None:
        return to_cell(count)
    agreement = Agreement.IDENTICAL if count == published else Agreement.DIFFERENT
    data = {"": count, " published": published, " mark": agreement}
    return Cell(f"{count:,}", data, f"{_SYMBOLS[agreement]} {published:,}", f"number {agreement.name.lower()}")


def count_agreements(rows: Iterable[Row]) -> Counter[Agreement]:
    """Count the comparison cells in `rows` by their agreement."""
    cells = (to_cell(value) for row in rows for value in row.values())
    return Counter(cell.data[" mark"] for cell in cells if " mark" in cell.data)


def select_deviations(rows: Iterable[dict[str, str]], names: Collection[str]) -> list[dict[str, str]]:
    """Return the rows of a table of docs/deviations.md that apply to a run, without their column "Applies to".

    `names` are the data sets and models with a result. That column is "all", or comma-separated glob patterns of names.
    """
    return [
        {column: text for column, text in row.items() if column != _SCOPE_COLUMN}
        for row in rows
        if any(pattern == "all" or fnmatch.filter(names, pattern) for pattern in row[_SCOPE_COLUMN].split(", "))
    ]
