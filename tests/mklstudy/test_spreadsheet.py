"""User text in CSV and xlsx output is not evaluated as a formula."""

import csv
import io

import openpyxl
import pytest

from mklstudy.errors import InputError
from mklstudy.spreadsheet import format_csv, format_xlsx

NON_FORMULAS = ["+", "-", "++", "+ve", "-/-", "+/-", "-1", "+2.5e3", "a=b", "HER2+"]
FORMULAS = ["=1+1", " =A", "@SUM(A:A)", "+A1", "-2+3", "+cmd|x!y", "-A:A", "+\nNOW()", '+"a"&"b"']


def test_format_csv_escapes_only_formulas():
    [non_formulas, formulas] = csv.reader(io.StringIO(format_csv([NON_FORMULAS, FORMULAS])))
    assert non_formulas == NON_FORMULAS
    assert formulas == [f"'{text}" for text in FORMULAS]


def test_format_xlsx_preserves_text():
    texts = [*NON_FORMULAS, *FORMULAS, "{=1+1}", "007", "https://example.org"]
    [row] = openpyxl.load_workbook(io.BytesIO(format_xlsx([[0.25, None, *texts]]))).active.rows
    assert [cell.value for cell in row] == [0.25, None, *texts]
    assert {cell.data_type for cell in row[2:]} == {"s"}


def test_format_xlsx_rejects_oversized_cell():
    with pytest.raises(InputError, match="write a CSV file"):
        format_xlsx([["x" * 40_000]])
