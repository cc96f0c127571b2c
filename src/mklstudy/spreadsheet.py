"""Write rows as CSV or xlsx, so that a spreadsheet application does not evaluate user text as a formula."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import Any

from mklstudy.errors import InputError

_NUMBER = re.compile(r"\s*[-+]?\d*\.?\d+([eE][-+]?\d+)?")
# A formula that starts with a sign needs a number, reference, string, call or link. "+ve" and "-/-" contain none.
_FORMULA = re.compile(r"\s*([=@]|[-+].*[\d:\"'(\[{|!])", re.DOTALL)


def escape_formula(value: Any) -> Any:
    """Prefix an apostrophe to text that a spreadsheet could evaluate. Return any other value unchanged."""
    is_formula = isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value)
    return f"'{value}" if is_formula else value


def format_csv(rows: Iterable[Sequence[Any]]) -> str:
    """Return `rows` as CSV with formulas escaped. None is written as an empty cell."""
    text = io.StringIO()
    csv.writer(text).writerows([cell if type(cell) is float else escape_formula(cell) for cell in row] for row in rows)
    return text.getvalue()


def format_xlsx(rows: Iterable[Sequence[Any]]) -> bytes:
    """Return `rows` as a workbook with one sheet and all text unchanged. None is written as an empty cell."""
    import xlsxwriter  # Imported lazily: only `mklstudy predict` needs it.

    content = io.BytesIO()
    options = {"strings_to_formulas": False, "strings_to_urls": False, "constant_memory": True}
    with xlsxwriter.Workbook(content, options) as workbook:
        sheet = workbook.add_worksheet()
        sheet.add_write_handler(str, type(sheet).write_string)  # Otherwise "{=...}" is still an array formula.
        for row_index, row in enumerate(rows):
            if sheet.write_row(row_index, 0, row):
                raise InputError(
                    f"Row {row_index + 1:,} exceeds the xlsx limits of {sheet.xls_rowmax:,} rows, {sheet.xls_colmax:,} "
                    f"columns and {sheet.xls_strmax:,} characters per cell; write a CSV file."
                )
    return content.getvalue()
