"""Formatting of intervals and lists in the findings."""

import math
from collections.abc import Sequence

from mklstudy.analysis.intervals import Interval
from mklstudy.report.tables import Cell, format_number

MAX_LISTED_ITEMS = 6


def format_interval(interval: Interval, format_spec: str = "z.2f") -> str:
    """Return text such as "0.85 (0.80 to 0.89)"; without the bounds if they are undefined."""
    return f"{format_number(interval.value, format_spec)} {_format_bounds(interval, format_spec)}".rstrip()


def _format_bounds(interval: Interval, format_spec: str) -> str:
    low, high = (format_number(bound, format_spec) for bound in interval[1:])
    return f"({low} to {high})" if math.isfinite(interval.low) else ""


def make_interval_cell(interval: Interval | None, format_spec: str = "z.3f") -> Cell:
    """Return a table cell with an estimate and its bounds, which become three columns in the CSV file."""
    value, low, high = (number if math.isfinite(number) else None for number in interval or Interval(math.nan))
    text = "–" if value is None else format_number(value, format_spec)
    bounds = _format_bounds(interval, format_spec) if interval else ""
    return Cell(text, {"": value, " low": low, " high": high}, bounds)


def join_words(items: Sequence[str], max_items: int = MAX_LISTED_ITEMS) -> str:
    """Return "a, b and c". Two or more items beyond `max_items` are replaced by their count."""
    words = [*items[:max_items], f"{len(items) - max_items:,} more"] if len(items) > max_items + 1 else list(items)
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def join_quoted(names: Sequence[str], max_items: int = MAX_LISTED_ITEMS) -> str:
    """Return "'a', 'b' and 'c'"."""
    return join_words([repr(name) for name in names], max_items)
