"""Named columns of equal length, as a zero-copy view of a grid."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from mklstudy.io.cells import Column
from mklstudy.io.grid import CELLS_PER_CHUNK, Grid
from mklstudy.messages import pluralize

MAX_LINES_SHOWN = 5
FileInfo = dict[str, str | int]  # The detected format, encoding, sheet and so on, as the report lists them.


@dataclass(frozen=True)
class Table:
    """The data below a header. Selecting rows or columns and transposing do not copy cells.

    Attributes:
        names: The name of each column.
        row_offsets: (n_rows,) cell (i, j) has the flat index `row_offsets[i] + column_offsets[j]` in `grid`.
        column_offsets: (n_columns,)
        line_numbers: (n_rows,) the line of each row in the file; if `is_transposed`, (n_columns,) of each column.
        skipped_lines: The line numbers of the skipped rows, by reason.
        nominal_names: The columns that the file declares as categorical.
        messages: Information on how the file was read, for the terminal.
        warnings: Messages on decisions that may be wrong. They also appear in the report.
    """

    grid: Grid
    names: list[str]
    row_offsets: np.ndarray
    column_offsets: np.ndarray
    line_numbers: np.ndarray
    file_info: FileInfo
    skipped_lines: dict[str, np.ndarray] = field(default_factory=dict)
    nominal_names: frozenset[str] = frozenset()
    messages: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    is_transposed: bool = False

    def __len__(self) -> int:
        return len(self.row_offsets)

    def get_column(self, index: int) -> Column:
        """Return the cells of one column."""
        return next(self.iter_columns([index]))

    def iter_columns(self, indices: Sequence[int]) -> Iterator[Column]:
        """Yield the given columns. They are fetched in batches, because each fetch visits all chunks of the grid."""
        n_rows = len(self)
        for batch in make_batches(len(indices), n_rows):
            cell_indices = self.column_offsets[indices[batch], None] + self.row_offsets
            text, flags = self.grid.get_text(cell_indices.ravel()), self.grid.flags[cell_indices]
            for i, index in enumerate(indices[batch]):
                lines = np.broadcast_to(self.line_numbers[index], n_rows) if self.is_transposed else self.line_numbers
                yield Column(self.names[index], text.slice(i * n_rows, n_rows), flags[i], lines)

    def get_cell_indices(self, rows: slice = slice(None)) -> np.ndarray:
        """Return the (n_rows, n_columns) flat indices of the cells in `rows`. Call it in batches on a large table."""
        return self.row_offsets[rows, None] + self.column_offsets

    def select_rows(self, rows: np.ndarray | slice) -> Self:
        """Return the table of the given rows."""
        line_numbers = self.line_numbers if self.is_transposed else self.line_numbers[rows]
        return replace(self, row_offsets=self.row_offsets[rows], line_numbers=line_numbers)

    def skip_rows(self, mask: np.ndarray, reason: str) -> Self:
        """Return the table without the rows in `mask`, which are recorded under `reason`."""
        skipped_lines = self.skipped_lines | {reason: self.line_numbers[mask]}
        return replace(self.select_rows(~mask), skipped_lines=skipped_lines) if mask.any() else self

    def select_columns(self, indices: np.ndarray | list[int]) -> Self:
        """Return the table of the given columns."""
        names = [self.names[index] for index in indices]
        line_numbers = self.line_numbers[indices] if self.is_transposed else self.line_numbers
        return replace(self, names=names, column_offsets=self.column_offsets[indices], line_numbers=line_numbers)

    def format_messages(self) -> list[str]:
        """Return `messages` and one sentence for each reason in `skipped_lines`."""
        return list(self.messages) + [
            f"Left out {pluralize(len(lines), 'row')} (line {', '.join(map(str, lines[:MAX_LINES_SHOWN]))}"
            f"{', ...' if len(lines) > MAX_LINES_SHOWN else ''}): {reason}."
            for reason, lines in self.skipped_lines.items()
        ]


def make_batches(n_rows: int, n_columns: int) -> list[slice]:
    """Split `n_rows` rows into slices of about CELLS_PER_CHUNK cells, to bound the size of temporary arrays."""
    batch_size = max(CELLS_PER_CHUNK // max(n_columns, 1), 1)
    return [slice(start, start + batch_size) for start in range(0, n_rows, batch_size)]
