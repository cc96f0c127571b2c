"""Split the text of a CSV or TSV file into cells."""

import csv
import re
from collections.abc import Iterator
from itertools import chain
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mklstudy.errors import InputError
from mklstudy.io.cells import match_regex
from mklstudy.io.grid import Grid

DELIMITERS = "\t;|,"
SAMPLE_CHARACTERS, SAMPLE_LINES = 1_000_000, 40
MAX_SNIFFED_CHARACTERS, MAX_SNIFFED_DELIMITERS = 20_000, 200  # In total, and per line. clevercsv is slow on more.
CHARACTERS_PER_CHUNK = 4_000_000

_DELIMITER_DECLARATION = re.compile(r'\ufeff?"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)


def detect_delimiter(stream: IO[str]) -> tuple[str, int]:
    """Return the delimiter and the number of the line at which `stream` is left: 2 after "sep=;", otherwise 1."""
    if declaration := _DELIMITER_DECLARATION.fullmatch(stream.readline()):
        return declaration[1], 2
    stream.seek(0)
    text = stream.read(SAMPLE_CHARACTERS) + stream.readline() + stream.readline()
    stream.seek(0)
    # Quoted text and escape characters are masked, so that they suggest no other dialect.
    lines = [line for line in re.sub(r'"[^"]*"|["\'~\\]', "x", text).split("\n") if line.strip(DELIMITERS)]
    uncommented = [line for line in lines if not line.startswith(("#", "!"))]
    lines = (uncommented if len(uncommented) > 1 else lines)[:SAMPLE_LINES]
    counts = np.array([[line.count(delimiter) for delimiter in DELIMITERS] for line in lines] or [[0]])
    totals = counts.sum(axis=1)
    if totals.max() > MAX_SNIFFED_DELIMITERS:  # Only the delimiter is frequent in all long lines.
        return DELIMITERS[counts[4 * totals > totals.max()].min(axis=0).argmax()], 1
    # On a few rows, clevercsv's score may prefer a decimal comma to the only delimiter that gives equal row lengths.
    consistent_indices = np.flatnonzero((counts == counts[0]).all(axis=0) & (counts[0] > 0))
    if len(consistent_indices) == 1 and len(lines) > 1:
        return DELIMITERS[consistent_indices[0]], 1
    return _sniff_delimiter(lines), 1


def _sniff_delimiter(lines: list[str]) -> str:
    import clevercsv  # Imported lazily: the import takes longer than reading most tables.

    while len(lines) > 3 and sum(map(len, lines)) > MAX_SNIFFED_CHARACTERS:
        lines.pop()
    dialect = clevercsv.Detector().detect("\n".join(lines), delimiters=DELIMITERS, method="consistency")
    if dialect is None:
        raise InputError("The file's delimiter is ambiguous; declare it in a first line such as sep=;")
    return dialect.delimiter or (" " if len(lines) > 1 and all(" " in line.strip() for line in lines) else ",")


def split_cells(stream: IO[str], delimiter: str, first_line: int) -> Grid:
    """Split the remainder of `stream`, which starts at line number `first_line`, into cells."""
    start = stream.tell()
    if delimiter != " " and (grid := _split_vectorized(stream, delimiter, first_line)):
        return grid
    stream.seek(start)
    return Grid.from_records(_parse_records(stream, delimiter, first_line))


def _split_vectorized(stream: IO[str], delimiter: str, first_line: int) -> Grid | None:
    """Split at every delimiter without a Python loop over cells. Return None if the quoting needs a CSV parser."""
    chunks, chunk_row_lengths = [], [np.zeros(0, int)]
    while text := stream.read(CHARACTERS_PER_CHUNK) + stream.readline():
        rows = pc.split_pattern(pa.array(text.removesuffix("\n").split("\n"), pa.string()), delimiter)
        cells = rows.flatten()
        if '"' in text:
            if not match_regex(cells.filter(pc.match_substring(cells, '"')), '^"[^"]*"$').all():
                return None
            cells = pc.ascii_trim(cells, '"')
        chunks.append(cells)
        chunk_row_lengths.append(np.asarray(rows.value_lengths()))
    row_lengths = np.concatenate(chunk_row_lengths)
    return Grid(chunks, row_lengths, first_line + np.arange(len(row_lengths)))


def _parse_records(stream: IO[str], delimiter: str, first_line: int) -> Iterator[tuple[int, list[str]]]:
    """Yield the starting line number and the cells of each record."""
    reader = csv.reader(chain([stream.readline().lstrip("\ufeff")], stream), delimiter=delimiter, skipinitialspace=True)
    line_number = first_line
    try:
        for record in reader:
            next_line_number = first_line + reader.line_num
            if next_line_number > line_number + 1 and _has_unclosed_quote(record, delimiter):
                raise csv.Error
            yield line_number, record or [""]
            line_number = next_line_number
    except csv.Error:
        raise InputError(f'Line {line_number} opens a quote (") that is not closed; close or remove it.') from None


def _has_unclosed_quote(record: list[str], delimiter: str) -> bool:
    """Return True if every continuation line in the cells of `record` has enough delimiters to be a table row."""
    delimiter_counts = [line.count(delimiter) for cell in record for line in cell.split("\n")[1:] if line]
    return min(delimiter_counts, default=0) >= len(record) - 1 > 0
