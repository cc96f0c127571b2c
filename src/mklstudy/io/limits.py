"""Size limits for input files."""

from mklstudy.errors import InputError

MAX_BYTES = 4_000_000_000  # After decompression.
MAX_WORKBOOK_BYTES = 100_000_000  # Lower because a workbook is compressed and a sheet cannot be streamed.
MAX_WORKBOOK_XML_BYTES = 1_000_000_000
MAX_SHEET_CELLS = 25_000_000  # Including the empty cells between the first and the last one.
MAX_LINE_BYTES = 100_000_000
MAX_COMPRESSION_RATIO = 2000  # Above gzip's maximum. bzip2 is too slow to find the size of such a file otherwise.
MAX_ROWS = 2_000_000
MAX_COLUMNS = 2_000_000
MAX_CELLS = 250_000_000


def check_file_size(n_bytes: int, max_bytes: int) -> None:
    """Raise InputError if `n_bytes` exceeds `max_bytes`."""
    if n_bytes > max_bytes:
        raise InputError(f"The file exceeds the limit of {max_bytes / 1e6:,.0f} MB; save fewer rows or columns.")


def check_compression_ratio(ratio: float) -> None:
    """Raise InputError if a file expands by more than MAX_COMPRESSION_RATIO."""
    if ratio > MAX_COMPRESSION_RATIO:
        raise InputError(f"The file's compression ratio exceeds the limit of {MAX_COMPRESSION_RATIO:,}; extract it.")


def check_line_length(n_bytes: int) -> None:
    """Raise InputError if a row of `n_bytes` is too long."""
    if n_bytes > MAX_LINE_BYTES:
        raise InputError(f"A row exceeds the limit of {MAX_LINE_BYTES / 1e6:,.0f} MB; save fewer columns.")


def check_sheet_cells(n_cells: int) -> None:
    """Raise InputError if a sheet whose cells span a rectangle of `n_cells` is too large to load."""
    if n_cells > MAX_SHEET_CELLS:
        raise InputError(
            f"A sheet spans {n_cells:,} cells or more, which exceeds the limit of {MAX_SHEET_CELLS:,}; delete the "
            "cells outside the table, or save it as CSV."
        )


def check_shape(n_rows: int, n_columns: int) -> None:
    """Raise InputError if a table of this shape is too large to load."""
    if n_rows > MAX_ROWS or n_columns > MAX_COLUMNS or n_rows * n_columns > MAX_CELLS:
        raise InputError(
            f"The table has about {n_rows:,} rows and {n_columns:,} columns, which exceeds the limit of "
            f"{MAX_ROWS:,} rows, {MAX_COLUMNS:,} columns or {MAX_CELLS:,} cells; save fewer rows or columns."
        )
