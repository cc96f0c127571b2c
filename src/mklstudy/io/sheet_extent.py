"""Bound the size of the sheets of a workbook before calamine allocates the rectangle around their cells.

One stray cell in the last row of an xlsx sheet makes that rectangle gigabytes large, so such cells are removed.
"""

import io
import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import pairwise

from mklstudy.io import limits
from mklstudy.messages import format_examples

MAX_UNCHECKED_CELLS = 1_000_000
MAX_ROW_GAP, MAX_COLUMN_GAP, MAX_STRAY_CELLS = 1000, 100, 20
CHUNK_BYTES = 1 << 22
MIN_CELL_BYTES = len("<c><v>0</v></c>")

# The start tag of an xlsx cell that has content, with its column letters and row number.
_CELL_START = rb"""<(?:\w+:)?c\s(?:[^>]*?\s)?r=["']([A-Z]+)(\d+)["'][^>]*(?<!/)>"""
_CELL = re.compile(_CELL_START + rb".*?</(?:\w+:)?c>", re.DOTALL)
_ODS_TAG = re.compile(rb"<table:(table|table-row|(?:covered-)?table-cell)(\s[^>]*)?/?>")
_ODS_REPEATS = re.compile(rb'number-(?:rows|columns)-repeated="(\d+)"')


def remove_stray_cells(data: bytes) -> tuple[bytes, list[str]]:
    """Return the zipped workbook `data` without the cells that are far outside their table, and warnings.

    Raises:
        InputError: The workbook or one of its sheets exceeds a size limit.
    """
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        limits.check_file_size(sum(info.file_size for info in archive.infolist()), limits.MAX_WORKBOOK_XML_BYTES)
        if "content.xml" in archive.namelist():
            _check_opendocument(_iter_chunks(archive, "content.xml"))
        sheet_paths = [name for name in archive.namelist() if re.fullmatch(r"xl/worksheets/[^/]+\.xml", name)]
        for name in sheet_paths:
            if archive.getinfo(name).file_size > MIN_CELL_BYTES * limits.MAX_SHEET_CELLS:  # Faster than the regex.
                limits.check_sheet_cells(sum(chunk.count(b"</c>") for chunk in _iter_chunks(archive, name)))
        bounds = {name: bound for name in sheet_paths if (bound := _find_table_end(_iter_chunks(archive, name)))}
        if not bounds:
            return data, []
        output, references = io.BytesIO(), list[str]()
        with zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as copy:
            for name in archive.namelist():
                with copy.open(name, "w") as member:
                    for chunk in _iter_chunks(archive, name):
                        member.write(_remove_cells(chunk, *bounds[name], references) if name in bounds else chunk)
    return output.getvalue(), [f"Left out the cells far outside the table: {format_examples(references)}."]


def _iter_chunks(archive: zipfile.ZipFile, name: str) -> Iterator[bytes]:
    """Yield the content of a member in chunks that end after an XML row, where it has any."""
    remainder = b""
    with archive.open(name) as member:
        while chunk := member.read(CHUNK_BYTES):
            rows, end_tag, remainder = (remainder + chunk).rpartition(b"row>")
            yield rows + end_tag
            limits.check_line_length(len(remainder))
    yield remainder


def _parse_column(letters: bytes) -> int:
    """Return the one-based number of a column such as AZ."""
    return sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters)))


def _find_table_end(chunks: Iterable[bytes]) -> tuple[int, int] | None:
    """Return the last row and column of the table if a large sheet has stray cells beyond them, and otherwise None."""
    row_counts, column_counts = Counter[bytes](), Counter[bytes]()
    for chunk in chunks:
        cells = re.findall(_CELL_START, chunk)
        column_counts.update([column for column, _ in cells])
        row_counts.update([row for _, row in cells])
        limits.check_sheet_cells(len(row_counts) * len(column_counts))
    rows = {int(row): count for row, count in row_counts.items()}
    columns = {_parse_column(column): count for column, count in column_counts.items()}
    if max(rows, default=0) * max(columns, default=0) <= MAX_UNCHECKED_CELLS:
        return None
    last_row, last_column = _find_last_index(rows, MAX_ROW_GAP), _find_last_index(columns, MAX_COLUMN_GAP)
    limits.check_sheet_cells((last_row - min(rows) + 1) * (last_column - min(columns) + 1))
    return None if (last_row, last_column) == (max(rows), max(columns)) else (last_row, last_column)


def _find_last_index(cell_counts: dict[int, int], max_gap: int) -> int:
    """Return the first row or column that is followed by a gap over `max_gap`, and then only a few stray cells."""
    n_remaining = sum(cell_counts.values())
    for index, next_index in pairwise(sorted(cell_counts)):
        n_remaining -= cell_counts[index]
        if next_index - index > max_gap and n_remaining <= MAX_STRAY_CELLS:
            return index
    return max(cell_counts)


def _remove_cells(xml: bytes, last_row: int, last_column: int, references: list[str]) -> bytes:
    """Remove the cells beyond `last_row` or `last_column`, and append their references to `references`."""

    def replace_cell(cell: re.Match[bytes]) -> bytes:
        if int(cell[2]) <= last_row and _parse_column(cell[1]) <= last_column:
            return cell[0]
        references.append((cell[1] + cell[2]).decode())
        return b""

    return _CELL.sub(replace_cell, xml)


def _check_opendocument(chunks: Iterable[bytes]) -> None:
    """Raise InputError if the repeated rows and cells of an OpenDocument sheet expand beyond the limit."""
    row = column = last_column = 0
    for chunk in chunks:
        for tag, attributes in _ODS_TAG.findall(chunk):
            n_repeats = int(match[1]) if (match := _ODS_REPEATS.search(attributes)) else 1
            if tag == b"table":
                row = last_column = 0
            elif tag == b"table-row":
                row, column = row + n_repeats, 0
            else:
                column += n_repeats
                if b"value-type" in attributes:
                    last_column = max(last_column, column)
                    limits.check_sheet_cells(row * last_column)
