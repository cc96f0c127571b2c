"""All cells of a file, with vectorized parsing of simple numbers."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mklstudy.io import cells
from mklstudy.io.cells import COMMA, MAYBE_THOUSANDS, MISSING, NONEMPTY, NUMBER, POINT, TYPED, USER_MISSING

CELLS_PER_CHUNK = 1_000_000

_PADDING = " \t\r\n\u00a0\u2009\u202f\u3000" + cells.INVISIBLE_CHARACTERS
_SIMPLE_NUMBER = r"^[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?$"
_MISSING_TOKENS = pa.array(sorted(cells.MISSING_IF_NUMERIC))
_DIGIT, _NON_NUMERIC = 2, 16
_BYTE_CLASSES = dict.fromkeys(b"0123456789", _DIGIT) | dict.fromkeys(b"+-eE", 0) | {ord("."): POINT, ord(","): COMMA}
_BYTE_CLASS_TABLE = bytes(_BYTE_CLASSES.get(byte, _NON_NUMERIC) for byte in range(256))


class Grid:
    """The cells of a file as one flat sequence. Rows may differ in length.

    Args:
        chunks: The text of the cells, in consecutive chunks.
        row_lengths: (n_rows,) the number of cells in each row.
        line_numbers: (n_rows,) the line of each row in the file.

    Attributes:
        row_offsets: (n_rows,) the flat index of each row's first cell.
        numbers: (n_cells,) the value of each simple number, with "." or "," as the decimal separator; otherwise NaN.
        flags: (n_cells,) the flags that are defined in `cells`.
    """

    def __init__(self, chunks: Sequence[pa.Array], row_lengths: np.ndarray, line_numbers: np.ndarray) -> None:
        self.row_lengths, self.line_numbers = row_lengths, line_numbers
        self.row_offsets = np.cumsum(row_lengths) - row_lengths
        self._chunks = [_trim_cells(chunk) for chunk in chunks if len(chunk)]
        self._bounds = np.cumsum([0, *map(len, self._chunks)])
        self.numbers, self.flags = np.empty(self._bounds[-1]), np.empty(self._bounds[-1], np.uint8)
        for chunk, (start, stop) in zip(self._chunks, pairwise(self._bounds), strict=True):
            self.numbers[start:stop], self.flags[start:stop] = _scan_cells(chunk)

    @classmethod
    def from_records(cls, records: Iterable[tuple[int, list[str]]]) -> Self:
        """Convert (line number, cells) records chunk by chunk, because Python strings take ten times the memory."""
        line_numbers, row_lengths, chunks, buffer = [], [], [], []
        for line_number, record in records:
            line_numbers.append(line_number)
            row_lengths.append(len(record))
            buffer += record
            if len(buffer) > CELLS_PER_CHUNK:
                chunks.append(pa.array(buffer, pa.string()))
                buffer = []
        return cls([*chunks, pa.array(buffer, pa.string())], np.array(row_lengths, int), np.array(line_numbers, int))

    def mark_typed(self, mask: np.ndarray) -> None:
        """Flag the cells in the (n_cells,) `mask` as stored numbers, which say nothing about the decimal separator."""
        self.flags[mask] = self.flags[mask] & (255 - POINT - MAYBE_THOUSANDS) | TYPED

    def mark_missing(self, tokens: Sequence[str]) -> None:
        """Flag as missing the cells that equal one of `tokens`, as text or as a number."""
        token_text = pa.array([cells.normalize_whitespace(token).lower() for token in tokens], pa.string())
        token_numbers = _scan_cells(token_text)[0]
        for chunk, (start, stop) in zip(self._chunks, pairwise(self._bounds), strict=True):
            numbers, flags = self.numbers[start:stop], self.flags[start:stop]
            mask = np.isin(numbers, token_numbers) | np.asarray(pc.is_in(pc.utf8_lower(chunk), token_text))
            numbers[mask], flags[mask] = np.nan, flags[mask] & NONEMPTY | MISSING | USER_MISSING

    def get_text(self, indices: np.ndarray) -> pa.Array:
        """Return the text of the cells with the flat `indices`."""
        if len(self._chunks) == 1:
            return self._chunks[0].take(indices)
        order = np.argsort(indices, kind="stable")
        by_chunk = np.split(indices[order], np.searchsorted(indices[order], self._bounds[1:-1]))
        text = [self._chunks[i].take(subset - self._bounds[i]) for i, subset in enumerate(by_chunk) if len(subset)]
        return pa.concat_arrays([pa.array([], pa.string()), *text]).take(np.argsort(order, kind="stable"))

    def get_cell_indices(self, row: int) -> np.ndarray:
        """Return the flat indices of the cells in one row."""
        return self.row_offsets[row] + np.arange(self.row_lengths[row])

    def get_row(self, row: int) -> list[str]:
        """Return the text of the cells in one row."""
        return self.get_text(self.get_cell_indices(row)).to_pylist()

    def find_rows(self, rows: np.ndarray, column: int, text: str) -> np.ndarray:
        """Return those of the row indices `rows` whose cell at index `column` exists and equals `text`."""
        rows = rows[self.row_lengths[rows] > column]
        return rows[np.asarray(pc.equal(self.get_text(self.row_offsets[rows] + column), text))]

    def count_nonempty(self, first_column: int = 0) -> np.ndarray:
        """Count the non-empty cells of each row, starting at `first_column`."""
        starts = self.row_offsets + np.minimum(first_column, self.row_lengths)
        stops, empty_indices = self.row_offsets + self.row_lengths, np.flatnonzero(self.flags & NONEMPTY == 0)
        return stops - starts - (np.searchsorted(empty_indices, stops) - np.searchsorted(empty_indices, starts))


def _get_buffers(text: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Return the (n_cells + 1,) offsets and the bytes of an Arrow string array."""
    _, offsets, data = text.buffers()
    offsets = np.frombuffer(offsets, np.int32)[text.offset : text.offset + len(text) + 1]
    return offsets - offsets[0], np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]]


def _trim_cells(text: pa.Array) -> pa.Array:
    text = text.fill_null("") if text.null_count else text
    data = _get_buffers(text)[1]
    may_be_padded = len(data) and (data.min() <= ord(" ") or data.max() > 127)
    return pc.utf8_trim(text, _PADDING) if may_be_padded else text


def _scan_cells(text: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Return the (n_cells,) values of the simple numbers, NaN elsewhere, and the (n_cells,) flags."""
    offsets, data = _get_buffers(text)
    content, lengths = data.tobytes(), np.diff(offsets)
    byte_classes = np.frombuffer(content.translate(_BYTE_CLASS_TABLE) + b"\0", np.uint8)
    cell_classes = np.bitwise_or.reduceat(byte_classes, offsets[:-1])
    is_nonempty, separators = lengths > 0, cell_classes & (POINT | COMMA)
    is_candidate = is_nonempty & (cell_classes & (_DIGIT | _NON_NUMERIC) == _DIGIT) & (separators != POINT | COMMA)
    buffers = [np.packbits(is_candidate, bitorder="little"), offsets, content.replace(b",", b".")]
    candidates = pa.Array.from_buffers(pa.string(), len(text), list(map(pa.py_buffer, buffers)))
    try:
        numbers = np.array(candidates.cast(pa.float64()))
    except pa.ArrowInvalid:  # One date such as 2020-01-31 fails the cast. Only then is the slower regex needed.
        candidates = pc.if_else(pc.match_substring_regex(candidates, _SIMPLE_NUMBER), candidates, None)
        numbers = np.array(candidates.cast(pa.float64()))
    magnitudes = np.abs(numbers)
    is_number = magnitudes < np.inf
    numbers[~is_number] = np.nan

    has_three_decimals = byte_classes[np.maximum(offsets[1:] - 4, 0)] & (POINT | COMMA) > 0
    is_ambiguous = has_three_decimals & (lengths > 4) & (magnitudes >= 1) & (magnitudes < 1000)
    flags = is_nonempty | (is_number * (separators | NUMBER)) | (is_ambiguous * np.uint8(MAYBE_THOUSANDS))
    text_indices = np.flatnonzero(~is_number)
    flags[text_indices[np.asarray(pc.is_in(pc.ascii_lower(text.take(text_indices)), _MISSING_TOKENS))]] |= MISSING
    return numbers, flags
