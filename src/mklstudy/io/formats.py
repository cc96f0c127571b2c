"""Load a file of any supported format, or a data frame, as a table."""

import codecs
import io
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from python_calamine import CalamineError

from mklstudy.compression import DECOMPRESSION_ERRORS
from mklstudy.errors import InputError
from mklstudy.io import decoding, delimited, limits
from mklstudy.io.arff import ARFF_START, read_arff
from mklstudy.io.cells import normalize_whitespace
from mklstudy.io.content import PARQUET_MAGIC, XLS_MAGIC, ZIP_MAGIC, open_content, peek_bytes
from mklstudy.io.grid import Grid
from mklstudy.io.layout import TableFinder
from mklstudy.io.sheet_extent import remove_stray_cells
from mklstudy.io.statistical import find_statistical_format, read_statistical_file
from mklstudy.io.table import FileInfo, Table, make_batches
from mklstudy.io.workbook import read_workbook

if TYPE_CHECKING:
    import pandas as pd

# zipfile raises zlib.error, whichever library inflates gzip files.
_READ_ERRORS = (*DECOMPRESSION_ERRORS, zlib.error, zipfile.BadZipFile, CalamineError, pa.ArrowInvalid)

# Columns of one type: their indices, their cells in column-major order, and which cells are floats (a bool or a mask).
_Block = tuple[list[int], pa.Array, bool | list[bool]]


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file.

    Attributes:
        sheet: The sheet of a workbook.
        encoding: The text encoding; by default it is detected.
        code_pages: The non-Unicode encodings that detection may choose; by default the common ones.
        missing: Additional missing-value tokens.
        keep_empty_rows: Whether a row of empty cells counts as a row.
        view: For a view file, the name of the view.
        ids: For a view file, the sample identifiers of the main table.
        id_pattern: For a view file, the regular expression that extracts an identifier from a sample name.
        known_levels: For new samples, all levels and classes of the model.
    """

    sheet: str | None = None
    encoding: str | None = None
    code_pages: Sequence[str] = ()
    missing: Sequence[str] = ()
    keep_empty_rows: bool = False
    view: str | None = None
    ids: Sequence[str] = ()
    id_pattern: str | None = None
    known_levels: Collection[str] | None = None


def load_table(source: "Path | str | pd.DataFrame", expected_names: Sequence[str], options: ReadOptions) -> Table:
    """Return the table in `source`. The column names `expected_names` identify its sheet and its header row."""
    try:
        is_path = isinstance(source, Path | str)
        table = _load_file(Path(source), expected_names, options) if is_path else _load_frame(source)
    except _READ_ERRORS as error:
        cause = getattr(error, "strerror", None) or f"it is damaged, protected or not a table ({error})"
        raise InputError(f"Cannot read {str(source)!r}: {normalize_whitespace(cause)}.") from error
    if not len(table):
        raise InputError("The table has a header but no rows.")
    if options.missing:
        table.grid.mark_missing(options.missing)
    return table


def _load_file(path: Path, expected_names: Sequence[str], options: ReadOptions) -> Table:
    with open_content(path) as content:
        head = peek_bytes(content)
        if head.startswith((ZIP_MAGIC, XLS_MAGIC)):
            return _load_workbook(content, expected_names, options)
        if options.sheet is not None:
            raise InputError(f"{path.name!r} is not a workbook, so it has no sheet {options.sheet!r}; omit --sheet.")
        if head.startswith(PARQUET_MAGIC):
            return _load_parquet(content)
        if name := find_statistical_format(head):
            frame, labelled, warnings = read_statistical_file(
                content, path, name, options.encoding, options.known_levels
            )
            return replace(_load_frame(frame), file_info={"format": name}, nominal_names=labelled, warnings=warnings)
        data = content.read()
    if not data:
        raise InputError("The file is empty.")
    encoding = options.encoding or decoding.detect_encoding(data, options.code_pages or decoding.CODE_PAGES)
    try:
        table = _load_text(data, encoding, expected_names, options)
    except UnicodeError:
        raise InputError(f"The file is not valid {encoding}; specify its encoding with --encoding.") from None
    if options.encoding or encoding in decoding.UNICODE:
        return table
    return replace(table, warnings=(decoding.format_encoding_warning(data, encoding),))


def _load_workbook(content: IO[bytes], expected_names: Sequence[str], options: ReadOptions) -> Table:
    data = content.read(limits.MAX_WORKBOOK_BYTES + 1)
    limits.check_file_size(len(data), limits.MAX_WORKBOOK_BYTES)
    data, warnings = remove_stray_cells(data) if data.startswith(ZIP_MAGIC) else (data, [])
    grid, sheet = read_workbook(data, expected_names, options.sheet, options.view, options.ids, options.id_pattern)
    file_info: FileInfo = {"format": "spreadsheet", "sheet": sheet}
    table = TableFinder(grid, expected_names).find_table(file_info, options.keep_empty_rows)
    return replace(table, warnings=tuple(warnings))


def _load_text(data: bytes, encoding: str, expected_names: Sequence[str], options: ReadOptions) -> Table:
    try:
        stream = io.TextIOWrapper(io.BytesIO(data), encoding)
    except (LookupError, ValueError):
        raise InputError(f"--encoding: unknown encoding {encoding!r}; try utf-8, cp1252 or shift_jis.") from None
    head, encoding = stream.read(100_000), codecs.lookup(encoding).name
    stream.seek(0)
    if "\0" in head:
        raise InputError(decoding.BINARY_FILE_MESSAGE)
    if options.view is None and head.lstrip("\ufeff").startswith("!Series_"):
        raise InputError(
            "The file is a GEO series matrix, whose samples are columns. Pass it with --view-file NAME=FILE, and "
            "copy its accessions and !Sample_characteristics into a table with one row per sample."
        )
    if ARFF_START.match(head):
        grid, nominal_names = read_arff(stream)
        table = TableFinder(grid, expected_names).find_table({"format": "ARFF", "encoding": encoding})
        return replace(table, nominal_names=nominal_names)
    delimiter, first_line = delimited.detect_delimiter(stream)
    finder = TableFinder(delimited.split_cells(stream, delimiter, first_line), expected_names)
    file_info: FileInfo = {"format": "text", "encoding": encoding, "separator": delimiter}
    # Quotes rule out a stray delimiter in every row; in a view file, one would make the join fail.
    trust_row_names = delimiter != "," or head.startswith('"') or options.view is not None
    return finder.find_table(file_info, options.keep_empty_rows, trust_row_names)


def _load_parquet(content: IO[bytes]) -> Table:
    with pq.ParquetFile(content) as file:
        metadata = file.metadata
        limits.check_shape(metadata.num_rows, metadata.num_columns)
        n_bytes = sum(metadata.row_group(index).total_byte_size for index in range(metadata.num_row_groups))
        limits.check_file_size(n_bytes, limits.MAX_BYTES)
        table = file.read()
    indices_by_type, blocks = defaultdict(list), list[_Block]()
    for index, field in enumerate(table.schema):
        indices_by_type[field.type].append(index)
    for dtype, indices in indices_by_type.items():
        cells = pa.chunked_array([chunk for index in indices for chunk in table.column(index).chunks], dtype)
        blocks.append((indices, cells, pa.types.is_floating(dtype) or pa.types.is_decimal(dtype)))
    return _make_table(table.column_names, table.num_rows, blocks, {"format": "Parquet"})


def _load_frame(frame: "pd.DataFrame") -> Table:
    if any(frame.index.names) and not set(frame.index.names) & set(frame.columns):
        frame = frame.reset_index()
    elif frame.index.inferred_type == "string" and frame.index.name is None:
        frame = frame.reset_index(names="", allow_duplicates=True)  # The sample or feature names of a view.
    indices_by_type, blocks = defaultdict(list), list[_Block]()
    for index, dtype in enumerate(frame.dtypes):
        indices_by_type[dtype if isinstance(dtype, np.dtype) and dtype.kind in "biuf" else None].append(index)
    for dtype, indices in indices_by_type.items():
        if dtype is None:
            cells = frame.iloc[:, indices].astype(object).to_numpy().ravel("F")
            blocks.append((indices, _format_objects(cells), [isinstance(cell, float) for cell in cells]))
        else:
            blocks.append((indices, pa.array(frame.iloc[:, indices].to_numpy().ravel("F")), dtype.kind == "f"))
    return _make_table(list(map(str, frame.columns)), len(frame), blocks, {})


def _make_table(names: list[str], n_rows: int, blocks: list[_Block], file_info: FileInfo) -> Table:
    """Return the table of `blocks`. Each row of its grid stores one column."""
    chunks, typed_masks, order = [], [np.zeros(0, bool)], []
    for indices, cells, is_typed in blocks:
        chunks += [_cast_to_text(cells[batch]) for batch in make_batches(len(cells), 1)]
        typed_masks.append(np.broadcast_to(np.array(is_typed, bool), len(cells)))
        order += indices
    grid = Grid(chunks, np.full(len(names), n_rows), np.arange(len(names)))
    grid.mark_typed(np.concatenate(typed_masks))
    names, row_offsets = list(map(normalize_whitespace, names)), np.arange(n_rows)
    return Table(grid, names, row_offsets, np.argsort(order) * n_rows, row_offsets + 1, file_info)


def _cast_to_text(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    try:
        text = pc.if_else(cells, "True", "False") if pa.types.is_boolean(cells.type) else cells.cast(pa.string())
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
        return _format_objects(cells.to_pylist())
    return text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text


def _format_objects(cells: Iterable[object]) -> pa.Array:
    return pa.array(["" if cell is None else str(cell) for cell in cells], pa.string())
