"""Table cells, number formatting, and export to CSV and LaTeX. User text is escaped in every format."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

from mklstudy.report.latex import escape_latex
from mklstudy.spreadsheet import format_csv


@dataclass(frozen=True)
class Cell:
    """A table cell.

    Attributes:
        text: The displayed text.
        data: The values for the CSV file, each keyed by the suffix that it adds to the column name.
        annotation: Smaller text displayed after `text`.
        css_class: Its CSS classes. The first one determines the alignment, and "best" makes it bold.
    """

    text: str
    data: Mapping[str, Any] = field(default_factory=dict)
    annotation: str = ""
    css_class: str = "number"

    @property
    def sort_value(self) -> str:
        """The first value in `data` as a JavaScript number; empty if the cell is sorted by its text."""
        value = next(iter(self.data.values()), None)
        if not isinstance(value, Real) or math.isnan(value):
            return ""
        return f"{value:.8g}".replace("inf", "Infinity")


Row = Mapping[str, Any]  # Column name to a Cell, a string, an int or None.
EMPTY_CELL = Cell("–")
_MAX_SHORT_TEXT_LENGTH = 50
_LATEX_PROSE_WIDTH = 0.6  # The share of the line width that the wrapped columns take together.


def make_number_cell(value: float | None, format_spec: str = ".3f", scale: float = 1.0) -> Cell:
    """Return a cell that displays `value * scale` rounded, and exports it at full precision."""
    if value is None or math.isnan(value):
        return Cell("–", {"": None})
    return Cell(format_number(value * scale, format_spec), {"": value * scale})


def make_text_cell(text: str, value: Any = None, css_class: str = "") -> Cell:
    """Return a cell whose `text` does not wrap. It exports `value`, by default the text."""
    return Cell(text, {"": text if value is None else value}, css_class=f"word {css_class}".strip())


def to_cell(value: Any) -> Cell:
    """Convert a value of a `Row` to a cell."""
    if isinstance(value, Cell):
        return value
    if value is None:
        return EMPTY_CELL
    if isinstance(value, int):
        return Cell(f"{value:,}", {"": value})
    return Cell(value, {"": value}, css_class="text prose" if len(str(value)) > _MAX_SHORT_TEXT_LENGTH else "text")


def format_number(value: float, format_spec: str) -> str:
    """Format `value` with the Unicode minus and infinity signs."""
    return format(value, format_spec.replace("+", "+z")).replace("inf", "∞").replace("-", "−")


def choose_number_format(value: float) -> str:
    """Return a fixed-point format spec that shows at least three significant digits of `value`."""
    return f"z,.{max(0, 2 - math.floor(math.log10(abs(value))))}f" if value and math.isfinite(value) else "z.0f"


def format_duration(seconds: float) -> str:
    """Format a duration in seconds, minutes or hours, according to its magnitude."""
    if seconds >= 3600:
        return f"{seconds / 3600:.1f} h"
    return f"{seconds / 60:.1f} min" if seconds >= 120 else f"{seconds:.{2 if seconds < 1 else 1}f} s"


def get_column_names(rows: Sequence[Row]) -> list[str]:
    """Return the union of the keys of `rows`, in order of first appearance."""
    return list(dict.fromkeys(name for row in rows for name in row))


def to_csv(rows: Sequence[Row], columns: Sequence[str] | None = None) -> str:
    """Return `rows` as CSV. Text that a spreadsheet would evaluate as a formula is prefixed with an apostrophe."""
    flat_rows = [_flatten_row(row) for row in rows]
    columns = columns or get_column_names(flat_rows)
    return format_csv([columns, *([row.get(column) for column in columns] for row in flat_rows)])


def _flatten_row(row: Row) -> Row:
    """Replace each Cell by one entry per value in its `data`."""
    data_by_column = {column: cell.data if isinstance(cell, Cell) else {"": cell} for column, cell in row.items()}
    return {column + suffix: value for column, data in data_by_column.items() for suffix, value in data.items()}


def to_latex(rows: Sequence[Row]) -> str:
    """Return `rows` as a LaTeX tabular that uses the booktabs package. Columns of long text wrap."""
    columns = get_column_names(rows)
    cells = [[to_cell(row.get(column)) for column in columns] for row in rows]
    classes = [{name for cell in column for name in cell.css_class.split()} for column in zip(*cells, strict=True)]
    wrapped = rf"p{{{_LATEX_PROSE_WIDTH / max(1, sum('prose' in names for names in classes)):.2f}\linewidth}}"
    alignment = "".join(wrapped if "prose" in names else "l" if names & {"text", "word"} else "r" for names in classes)
    texts = [map(escape_latex, columns), *(map(_format_latex_cell, row) for row in cells)]
    header, *body = (" & ".join(row) + r" \\" for row in texts)
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", header, r"\midrule", *body, r"\bottomrule"]
    return "\n".join([*lines, r"\end{tabular}", ""])


def _format_latex_cell(cell: Cell) -> str:
    text = escape_latex(str(cell.text))
    text = rf"\textbf{{{text}}}" if "best" in cell.css_class.split() else text
    return f"{text} {escape_latex(cell.annotation)}".rstrip()
