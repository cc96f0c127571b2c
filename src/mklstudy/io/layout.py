"""Locate the header and the data among the rows of a file. `rows` is always an array of row indices into the grid."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mklstudy.errors import InputError
from mklstudy.io.cells import (
    MISSING,
    NONEMPTY,
    NUMBER,
    POINT,
    casefold_name,
    is_unique,
    match_regex,
    normalize_whitespace,
)
from mklstudy.io.grid import Grid
from mklstudy.io.table import FileInfo, Table

HEADER_SEARCH_ROWS = 50
MAX_DESCRIPTION_ROWS = 4
MAX_COLUMNS_CHECKED = 200

_COMMENT = "^[#!]"
_NOTE = re.compile(r"[^\W\d] |^\W+$|[:.] ")
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|mean|average):?")
_AFFIXED_NUMBER = re.compile(r"\W*\d[\d.,]*\s*[^\W\d]*\W*")  # Matches <5 and 12kg, but not 10^9/L or 1/min.


class TableFinder:
    """Locates the table in `grid`. Its header is the row that best matches `expected_names`."""

    def __init__(self, grid: Grid, expected_names: Sequence[str]) -> None:
        self.grid, self.n_nonempty = grid, grid.count_nonempty()
        if not self.n_nonempty.any():
            raise InputError("The file is empty.")
        self.header_row = self._find_header_row(set(map(casefold_name, expected_names)))
        self.header_line = int(grid.line_numbers[self.header_row])

    def find_table(self, file_info: FileInfo, keep_empty_rows: bool = False, trust_row_names: bool = False) -> Table:
        """Return the data below the header, without repeated headers, notes and totals.

        Args:
            keep_empty_rows: Whether a row of empty cells counts as a row.
            trust_row_names: Whether one extra cell in every row means row names, as R writes them, without evidence.
        """
        grid, names = self.grid, list(map(normalize_whitespace, self.grid.get_row(self.header_row)))
        rows = self.header_row + 1 + np.flatnonzero(self.n_nonempty[self.header_row + 1 :])
        skipped_lines, messages = {}, []
        for reason, find_rows in [
            ("repeats the header", self._find_repeated_headers),
            ("a note, not data", self._find_notes),
            ("a total", self._find_total),
        ]:
            if len(rows) and len(skipped_rows := find_rows(rows)):
                skipped_lines[reason] = grid.line_numbers[skipped_rows]
                rows = np.setdiff1d(rows, skipped_rows, assume_unique=True)
        if self._has_row_names(rows, len(names), trust_row_names):
            names.insert(0, "")
            messages.append("The header has one cell fewer than the rows, so the first column was read as row names.")
        n_columns = self._check_row_lengths(rows, names)
        if keep_empty_rows and len(rows):
            rows = np.union1d(rows, self._find_empty_rows(rows[-1], n_columns))
        offsets, file_info = grid.row_offsets[rows], file_info | {"header_line": self.header_line}
        table = Table(grid, names[:n_columns], offsets, np.arange(n_columns), grid.line_numbers[rows], file_info)
        nonempty_columns = [i for i in range(n_columns) if names[i] or (grid.flags[offsets + i] & NONEMPTY).any()]
        return replace(table.select_columns(nonempty_columns), skipped_lines=skipped_lines, messages=tuple(messages))

    def _find_header_row(self, expected_names: set[str]) -> int:
        grid, rows = self.grid, np.flatnonzero(self.n_nonempty)[: 10 * HEADER_SEARCH_ROWS]
        comment_mask = match_regex(grid.get_text(grid.row_offsets[rows]), _COMMENT)
        search_mask = np.cumsum(~comment_mask) <= HEADER_SEARCH_ROWS
        rows, comment_mask = rows[search_mask], comment_mask[search_mask]
        expects_numbers = any(not name[:1].isalpha() for name in expected_names)
        best_row, best_score = None, (0, False, 0)
        for row, is_comment in zip(rows, comment_mask, strict=True):
            if best_score >= (len(expected_names), not is_comment, self.n_nonempty[row]):
                continue
            indices = grid.get_cell_indices(row)
            cells = grid.get_text(indices if expects_numbers else indices[grid.flags[indices] & NUMBER == 0])
            matches = [cell for cell in cells.unique().to_pylist() if casefold_name(cell) in expected_names]
            score = (len(matches), not is_comment, self.n_nonempty[row])
            if matches and score > best_score and not self._is_data_value(row, matches[0], rows):
                best_row, best_score = row, score
        return self._find_first_full_row(rows, comment_mask) if best_row is None else best_row

    def _find_first_full_row(self, rows: np.ndarray, comment_mask: np.ndarray) -> int:
        """Return the first row that is neither a title nor a comment. A header may itself start with #."""
        grid, n_nonempty = self.grid, self.n_nonempty[rows]
        median_length = 0 if comment_mask.all() else np.median(n_nonempty[~comment_mask])
        is_first_empty = grid.flags[grid.row_offsets[rows]] & NONEMPTY == 0
        only_first_empty = is_first_empty & (grid.row_lengths[rows] == n_nonempty + 1)
        is_full = 2 * (n_nonempty + only_first_empty) > median_length + 1
        index = int(np.argmax(is_full & ~comment_mask))
        has_numbers = (grid.flags[grid.get_cell_indices(rows[index])] & NUMBER).any()
        return rows[index - 1] if index and is_full[index - 1] and has_numbers else rows[index]

    def _is_data_value(self, row: int, text: str, rows: np.ndarray) -> bool:
        """Return True if the cell `text` of `row` recurs in its column, as when a class is named like the target.

        Also return True if `text` starts a row of repeated values, as the target does if the samples are columns.
        """
        grid, cells = self.grid, self.grid.get_row(row)
        if cells[0] == text and 3 * len(set(cells) - {""}) <= self.n_nonempty[row]:
            return True
        return sum(grid.get_row(other) != cells for other in grid.find_rows(rows, cells.index(text), text)) > 1

    def _find_repeated_headers(self, rows: np.ndarray) -> np.ndarray:
        rows = rows[self.n_nonempty[rows] == self.n_nonempty[self.header_row]]
        for column, name in enumerate(self.grid.get_row(self.header_row)[:MAX_COLUMNS_CHECKED]):
            if name and len(rows):
                rows = self.grid.find_rows(rows, column, name)
        return rows

    def _find_notes(self, rows: np.ndarray) -> np.ndarray:
        """Return the comment lines and the footnotes: single cells of prose that are set off below the data."""
        if self.n_nonempty[self.header_row] < 2:
            return rows[:0]
        grid, has_one_value, has_one_cell = self.grid, self.n_nonempty[rows] == 1, self.grid.row_lengths[rows] == 1
        comments = rows[has_one_cell][match_regex(grid.get_text(grid.row_offsets[rows[has_one_cell]]), _COMMENT)]
        is_trailing = np.logical_and.accumulate(has_one_value[::-1])[::-1] & ~has_one_value.all()
        follows_empty_row = np.logical_or.accumulate(is_trailing & (np.diff(rows, prepend=self.header_row) > 1))
        candidates = rows[follows_empty_row | (is_trailing & has_one_cell)]
        footnotes = [row for row in candidates if _NOTE.search("".join(grid.get_row(row)))]
        return np.union1d(comments, np.array(footnotes, int))

    def _find_total(self, rows: np.ndarray) -> np.ndarray:
        """Return the last row if it is labelled as a total and no other row has that label."""
        column, label = next(cell for cell in enumerate(self.grid.get_row(rows[-1])) if cell[1])
        is_total = len(rows) > 5 and _TOTAL.fullmatch(casefold_name(label))
        return rows[-1:] if is_total and len(self.grid.find_rows(rows, column, label)) == 1 else rows[:0]

    def _has_row_names(self, rows: np.ndarray, header_length: int, is_trusted: bool) -> bool:
        grid, offsets = self.grid, self.grid.row_offsets[rows]
        if (grid.row_lengths[rows] != header_length + 1).any():
            return False
        if not ((grid.flags[offsets + header_length] & NONEMPTY).any() and is_unique(grid.get_text(offsets))):
            return False
        # An unquoted decimal comma also adds a cell to every row, but then no cell has a decimal point.
        is_counter = len(rows) > 4 and np.array_equal(grid.numbers[offsets], np.arange(len(rows)) + 1)
        has_text_names = not (grid.flags[offsets] & NUMBER).any()
        return is_trusted or is_counter or (has_text_names and bool((grid.flags & POINT).any()))

    def _check_row_lengths(self, rows: np.ndarray, names: list[str]) -> int:
        """Return the number of columns. Raise InputError for the first row that has too few or too many cells."""
        grid, lengths = self.grid, self.grid.row_lengths[rows]
        n_named = max(index for index, name in enumerate(names) if name) + 1
        n_columns, is_ragged = int(max(n_named, lengths.min(initial=len(names)))), lengths < n_named
        if (lengths > n_columns).any():
            is_ragged |= grid.count_nonempty(n_columns)[rows] > 0
        if is_ragged.any():
            row = rows[is_ragged.argmax()]
            raise InputError(
                f"Line {grid.line_numbers[row]} (starting {grid.get_row(row)[0][:30]!r}) has {grid.row_lengths[row]} "
                f"cells, but the header on line {self.header_line} has {n_named}; give every column a name and a cell, "
                "and quote cells that contain the delimiter."
            )
        return n_columns

    def _find_empty_rows(self, last_row: int, n_columns: int) -> np.ndarray:
        """Return the rows of empty cells, except those that end a single-column table or precede a footnote."""
        rows = np.flatnonzero((self.n_nonempty == 0) & (self.grid.row_lengths >= n_columns))
        stop = last_row if n_columns == 1 or self.n_nonempty[last_row + 1 :].any() else len(self.n_nonempty)
        return rows[(rows > self.header_row) & (rows < stop)]


def skip_description_rows(table: Table) -> Table:
    """Skip the rows directly below the header that describe the columns, such as their units or types."""
    sample, n_skipped = table.select_columns(np.arange(min(len(table.names), MAX_COLUMNS_CHECKED))), 0
    max_skipped = min(MAX_DESCRIPTION_ROWS, len(table) - 1) if "header_line" in table.file_info else 0
    while n_skipped < max_skipped and _has_description_row(sample.select_rows(slice(n_skipped, HEADER_SEARCH_ROWS))):
        n_skipped += 1
    return table.skip_rows(np.arange(len(table)) < n_skipped, "describes the columns")


def select_stacked_header(table: Table, n_header_rows: int) -> Table:
    """If most names repeat, as panel names do, use the first of the next `n_header_rows` that has distinct names."""
    if 2 * len(set(table.names)) > len(table.names) + 1:
        return table
    for row in range(min(n_header_rows, HEADER_SEARCH_ROWS)):
        cell_indices = table.get_cell_indices(slice(row, row + 1))[0]
        if (table.grid.flags[cell_indices] & NUMBER).any():
            break
        names = list(map(normalize_whitespace, table.grid.get_text(cell_indices).to_pylist()))
        if len(set(names)) > max(len(set(table.names)), len(names) / 2):
            message = f"The header has several rows; the names were taken from line {table.line_numbers[row]}."
            table = replace(table, names=names, messages=(*table.messages, message))
            return table.select_rows(slice(row + 1, None))
    return table


def _has_description_row(table: Table) -> bool:
    """Return True if row 0 is a units or comment row: non-numeric above numeric columns, or starting with #."""
    flags = table.grid.flags[table.get_cell_indices()]
    if (flags[0] & NUMBER).any():
        return False
    text = {i: table.get_column(i).text.to_pylist() for i in np.flatnonzero(flags[0] & MISSING == 0).tolist()}
    if any(cells[0] in cells[MAX_DESCRIPTION_ROWS:] or _AFFIXED_NUMBER.fullmatch(cells[0]) for cells in text.values()):
        return False
    if 0 in text and text[0][0].startswith("#") and not text[0][-1].startswith("#"):
        return True
    n_numbers, n_strings = (flags[1:] & NUMBER > 0).sum(axis=0), (flags[1:] & (NUMBER | MISSING) == 0).sum(axis=0)
    return any(n_strings[index] < min(n_numbers[index], MAX_DESCRIPTION_ROWS) for index in text)


def check_header(table: Table, target: str) -> None:
    """Raise InputError if the header resembles a data row, unless it has `target` and that column's cells do not."""
    sample, target_key = table.select_rows(slice(10 * HEADER_SEARCH_ROWS)), casefold_name(target)
    target_indices = [index for index, name in enumerate(table.names) if name.casefold() == target_key]

    def name_recurs(index: int) -> bool:
        return table.names[index] in sample.get_column(index).text.to_pylist()

    first_cells = [] if target_indices else sample.get_column(0).text.to_pylist()
    if list(map(casefold_name, first_cells)).count(target_key) == 1:
        raise InputError(
            f"{target!r} (--target) names a row, so the samples are columns. The table needs one row per sample: "
            "transpose it, or pass it with --view-file beside a table of identifiers and targets."
        )
    if "header_line" not in table.file_info or (target_indices and not name_recurs(target_indices[0])):
        return
    names = table.names[:MAX_COLUMNS_CHECKED]
    if np.mean([bool(re.fullmatch(r"[-+]?[\d.,]+", name)) or name_recurs(i) for i, name in enumerate(names)]) > 0.6:
        raise InputError(
            f"The file has no header: line {table.file_info['header_line']} looks like data. "
            "Add a first line with the column names."
        )
