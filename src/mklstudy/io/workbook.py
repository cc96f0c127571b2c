"""Select a sheet of an Excel or OpenDocument workbook and read its cells."""

import io
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
from python_calamine import CalamineSheet, CalamineWorkbook, MergedCellsNotSupported, SheetTypeEnum, SheetVisibleEnum

from mklstudy.errors import InputError, format_suggestion
from mklstudy.io.cells import casefold_name
from mklstudy.io.grid import Grid
from mklstudy.io.identifiers import count_similar_ids
from mklstudy.io.layout import HEADER_SEARCH_ROWS
from mklstudy.io.limits import check_sheet_cells
from mklstudy.io.name_patterns import extract_ids
from mklstudy.messages import format_examples


def read_workbook(
    data: bytes,
    expected_names: Sequence[str],
    sheet_name: str | None,
    view: str | None,
    ids: Sequence[str],
    id_pattern: str | None,
) -> tuple[Grid, str]:
    """Return the cells and the name of one sheet.

    For the main table, that is `sheet_name`, or else the sheet whose header has `expected_names`. For a view file, it
    is the sheet named `view`, or else the only one that contains any of `ids`.
    """
    with CalamineWorkbook.from_filelike(io.BytesIO(data)) as workbook:
        sheet_names, requested_name = workbook.sheet_names, sheet_name if view is None else view
        for name in sheet_names:
            if requested_name is not None and casefold_name(name) == casefold_name(requested_name):
                return _read_cells(_load_sheet(workbook, name)), name
        if sheet_name is not None:
            raise InputError(f"The workbook has no sheet {sheet_name!r}. {format_suggestion(sheet_name, sheet_names)}")
        sheets = [
            _load_sheet(workbook, metadata.name)
            for metadata in workbook.sheets_metadata
            if metadata.typ == SheetTypeEnum.WorkSheet and metadata.visible == SheetVisibleEnum.Visible
        ]
    if view is None:
        sheet = _select_by_header(sheets, expected_names)
    else:
        sheet = _select_by_ids(sheets, ids, id_pattern, sheet_names)
    return _read_cells(sheet), sheet.name


def _load_sheet(workbook: CalamineWorkbook, name: str) -> CalamineSheet:
    with suppress(MergedCellsNotSupported):  # Raised for OpenDocument.
        return workbook.get_sheet_by_name(name, load_merged_cells=True)
    return workbook.get_sheet_by_name(name, load_merged_cells=False)


def _select_by_ids(
    sheets: list[CalamineSheet], ids: Sequence[str], id_pattern: str | None, sheet_names: list[str]
) -> CalamineSheet:
    sheets = [sheet for sheet in sheets if sheet.height]
    if len(sheets) > 1:
        sheets = [
            sheet
            for sheet in sheets
            if any(count_similar_ids(ids, extract_ids(row, id_pattern, ids)) for row in _read_first_rows(sheet))
        ]
    if len(sheets) != 1:
        raise InputError(f"Of the sheets {format_examples(sheet_names)}, none has the view's name; rename either.")
    return sheets[0]


def _select_by_header(sheets: list[CalamineSheet], expected_names: Sequence[str]) -> CalamineSheet:
    if not sheets:
        raise InputError("The workbook has no visible sheet; choose one with --sheet.")
    matches = [sheet for sheet in sheets if _has_header(sheet, set(map(casefold_name, expected_names)))]
    if len(matches) > 1:
        sheet_names = ", ".join(repr(sheet.name) for sheet in matches)
        raise InputError(f"Sheets {sheet_names} each contain {expected_names[0]!r}; choose one with --sheet.")
    # Without a match, the largest sheet gives the best suggestions in the error for the unknown column.
    return max(matches or sheets, key=lambda sheet: sheet.height * sheet.width)


def _has_header(sheet: CalamineSheet, names: set[str]) -> bool:
    """Return True if the first full row, or a row above it, contains `names`. A data dictionary lists them below."""
    for row in _read_first_rows(sheet):
        if names <= set(map(casefold_name, row)) and sheet.width > 1:
            return True
        if "" not in row:
            break
    return False


def _read_first_rows(sheet: CalamineSheet) -> list[list[str]]:
    return [list(map(_format_cell, row)) for row in sheet.to_python(nrows=HEADER_SEARCH_ROWS)]


def _read_cells(sheet: CalamineSheet) -> Grid:
    check_sheet_cells(sheet.height * sheet.width)
    rows, (top, left) = sheet.to_python(), sheet.start or (0, 0)
    # A vertically merged cell applies to all of its rows, but its value is stored only in the first.
    with suppress(MergedCellsNotSupported):
        for (first_row, column), (last_row, _) in sheet.merged_cell_ranges or []:
            if first_row >= top and 0 <= column - left < sheet.width:
                for row in rows[first_row - top + 1 : last_row - top + 1]:
                    row[column - left] = rows[first_row - top][column - left]
    cells, line_numbers = [cell for row in rows for cell in row], top + 1 + np.arange(len(rows))
    grid = Grid([pa.array(map(_format_cell, cells), pa.string())], np.full(len(rows), sheet.width), line_numbers)
    grid.mark_typed(np.array([type(cell) in (int, float) for cell in cells], bool))
    return grid


def _format_cell(cell: object) -> str:
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
