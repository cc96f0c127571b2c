"""Vectorized number parsing agrees with parsing each cell."""

import math

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mklstudy.io.grid import Grid
from mklstudy.io.numbers import NumberParser, ParsedColumn
from mklstudy.io.table import Table

HYPOTHESIS_SETTINGS = settings(derandomize=True, max_examples=150, deadline=None, database=None)


def make_grid(cells):
    return Grid([pa.array(cells, pa.string())], np.ones(len(cells), int), np.arange(len(cells)))


def parse_with_python(text):
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        return math.nan
    return number if math.isfinite(number) else math.nan


@HYPOTHESIS_SETTINGS
@given(st.lists(st.text("0123456789.,+-eEx é", max_size=6) | st.floats().map(repr), min_size=1, max_size=8))
def test_grid_parses_simple_numbers_like_python(cells):
    np.testing.assert_array_equal(make_grid(cells).numbers, [parse_with_python(cell) for cell in cells])


@pytest.mark.slow
@HYPOTHESIS_SETTINGS
@given(
    cells=st.lists(
        st.sampled_from(["7", "1.234", "1,234", "0.123", "2,5", "", "1234.567", "-1.5e3"]), min_size=4, max_size=4
    ),
    decimal=st.sampled_from([None, ".", ","]),
    separator=st.sampled_from(",;"),
)
def test_bulk_parsing_equals_per_column_parsing(cells, decimal, separator):
    table = Table(make_grid(cells), ["u", "v"], np.array([0, 2]), np.arange(2), np.arange(2), {"separator": separator})
    parser = NumberParser(table, decimal)
    for index in {0, 1} - parser.unresolved.keys():
        expected = parser.format.get_values(ParsedColumn(table.get_column(index)))
        np.testing.assert_array_equal(parser.values[:, index], expected)
