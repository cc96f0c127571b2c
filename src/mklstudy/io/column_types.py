"""Infer whether a column is numeric, categorical, or unusable as a feature, such as an identifier or a date."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from mklstudy.io.cells import MISSING, Column, is_unique, match_regex
from mklstudy.io.header import is_id_name, split_words
from mklstudy.io.levels import Levels, read_levels
from mklstudy.io.numbers import ParsedColumn
from mklstudy.io.table import make_batches
from mklstudy.messages import format_examples

LOW_CARDINALITY, MAX_LEVELS = 20, 200
MAX_SPELLINGS = 10 * MAX_LEVELS  # More spellings would not merge into MAX_LEVELS levels.
MIN_ID_VALUES = 10
MAX_ORDINAL_LEVELS = 5
# Consecutive integers from any other start may be ages or years.
COUNTER_STARTS = (0, 1, 101, 1000, 1001, 10_000, 10_001, 100_000, 100_001)
MIN_LONG_NUMBER = 10**8  # Nine or more digits, as in a telephone number.
MAX_LONG_NUMBER_COLUMNS = 5  # If more columns reach that size, they are measurements, such as peak areas.
MIN_SERIAL_DATE, MAX_SERIAL_DATE = 10_000, 60_000  # 1927 to 2064 as spreadsheet serial dates.

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{{2,4}}|\d\d?[- ]{_MONTH}[- ,]+\d{{2,4}}"
_DATE_OR_TIME = rf"(?i)^(({_DATE}|{_MONTH} \d\d?,? \d{{4}})([ t].*)?|\d\d?:\d\d(:[\d.]+)?( ?[ap]m)?)$"
_TITRE = r"^1:\d+$"
_NUMBER_WITH_UNIT = r"^[-+]?[\d.,]+ ?[\pL°/]+$"

LEFT_OUT, IGNORED, CONSTANT_WITH_MISSING = "left out", "ignored on request", "constant where it is filled"
DATES = "dates or times; derive a number such as an age to use them"


@dataclass(frozen=True)
class ColumnInference:
    """How a column that is not a numeric feature was interpreted.

    Attributes:
        detail: The explanation for the report.
        read_as: "left out", "category", or the role of the column, such as "target".
        levels: The levels of a categorical column.
        has_repeated_labels: Whether the column contains repeated labels, which may identify subjects.
    """

    detail: str
    n_missing: int
    read_as: str = LEFT_OUT
    levels: Levels | None = None
    has_repeated_labels: bool = False
    warning: str | None = None


def is_numeric(parsed: ParsedColumn) -> bool:
    """Distinguish a numeric column with a few invalid cells from levels such as 2, 4 and "more"."""
    text, n_numbers, n_strings = parsed.column.text, parsed.number_mask.sum(), parsed.text_mask.sum()
    n_unique_numbers = len(text.filter(parsed.number_mask).unique())
    # In "<50", ">=50" and in "1", "2", ">2", the limits name levels.
    if n_unique_numbers <= (MAX_ORDINAL_LEVELS if parsed.above_mask.any() else 0):
        n_strings += parsed.censored_mask.sum()
    else:
        n_numbers += parsed.censored_mask.sum() * (not n_strings or n_unique_numbers > MAX_ORDINAL_LEVELS)
    if not n_strings:
        return True
    if not n_numbers or (is_id_name(parsed.column.name) and len(text.unique()) > LOW_CARDINALITY):
        return False
    if n_strings <= min(n_numbers, max(2, 0.05 * n_numbers)):
        return True
    return n_unique_numbers > LOW_CARDINALITY >= len(text.filter(parsed.text_mask).unique())


def infer_numeric_columns(values: np.ndarray, names: list[str]) -> tuple[dict[int, ColumnInference], np.ndarray]:
    """Return the unusable columns of the (n_rows, n_columns) `values` by index, and the mask of the integer columns."""
    minima, maxima = np.fmin.reduce(values, axis=0), np.fmax.reduce(values, axis=0)
    n_missing, is_integer, varies = np.zeros(len(names), int), np.ones(len(names), bool), minima < maxima
    for rows in make_batches(*values.shape):
        missing_mask = np.isnan(values[rows])
        n_missing += missing_mask.sum(axis=0)
        is_integer &= (missing_mask | (values[rows] == np.rint(values[rows]))).all(axis=0)

    inferences = {i: _infer_constant(int(n_missing[i]), len(values)) for i in np.flatnonzero(~varies).tolist()}
    may_be_date = (minima > MIN_SERIAL_DATE) & (maxima < MAX_SERIAL_DATE)
    may_be_counter = np.isin(values[0], COUNTER_STARTS) & (values[0] == minima) & (values[-1] == maxima)
    is_long = (minima >= MIN_LONG_NUMBER) & (maxima < 10 * minima)
    may_be_id = may_be_counter | (is_long & (np.sum(maxima >= MIN_LONG_NUMBER) <= MAX_LONG_NUMBER_COLUMNS))
    for index in np.flatnonzero(varies & (may_be_date | is_integer)).tolist():
        is_candidate = is_integer[index] and (may_be_id[index] or is_id_name(names[index]))
        if may_be_date[index] and "date" in split_words(names[index]):
            inferences[index] = ColumnInference(DATES, int(n_missing[index]))
        elif is_candidate and (inference := _infer_integer_id(names[index], values[:, index], int(n_missing[index]))):
            inferences[index] = inference
    return inferences, is_integer


def _infer_constant(n_missing: int, n_rows: int) -> ColumnInference:
    detail = "empty" if n_missing == n_rows else CONSTANT_WITH_MISSING if n_missing else "constant"
    return ColumnInference(detail, n_missing)


def _infer_integer_id(name: str, values: np.ndarray, n_missing: int) -> ColumnInference | None:
    values = values[~np.isnan(values)]
    steps, n_unique = np.diff(values), len(np.unique(values))
    if n_unique < MIN_ID_VALUES:
        return None
    if steps.min() >= 1 and np.median(steps) == 1 and values[0] in COUNTER_STARTS:
        return ColumnInference("identifier: counts the rows", n_missing)
    if is_id_name(name):
        return _infer_named_id(n_unique < len(values), n_missing)
    has_fixed_length = values.min() >= MIN_LONG_NUMBER and len(f"{values.min():.0f}") == len(f"{values.max():.0f}")
    if has_fixed_length and n_unique == len(values) and np.median(values % 10) > 0:
        return ColumnInference("identifier: long numbers of one length, different in every row", n_missing)
    return None


def _infer_named_id(has_repeats: bool, n_missing: int) -> ColumnInference:
    detail = f"identifier: named like one, {'with repeats' if has_repeats else 'and different in every row'}"
    return ColumnInference(detail, n_missing, has_repeated_labels=has_repeats)


def infer_unnamed_column(column: Column) -> ColumnInference:
    """Interpret a column whose header is empty, or was generated for a saved index."""
    n_missing = int(column.has_flag(MISSING).sum())
    if n_missing == len(column.text):
        return ColumnInference("empty", n_missing)
    if is_unique(column.text) and not match_regex(column.text, r"^-?\d*[.,]\d*[1-9]").any():
        return ColumnInference("identifier: saved row names", n_missing)
    warning = "A column with no name was left out; give it one to use it."
    return ColumnInference("has no name", n_missing, has_repeated_labels=True, warning=warning)


def infer_text_column(parsed: ParsedColumn) -> ColumnInference:
    """Interpret a non-numeric column as dates, identifiers, free text or a categorical feature."""
    column, n_missing = parsed.column, int(parsed.missing_mask.sum())
    text = column.text.filter(~parsed.missing_mask)
    spellings, levels, warning = text.unique(), None, None
    if re.search(r"\d", "".join(spellings[:MAX_SPELLINGS].to_pylist())):
        if are_dates(text):
            return ColumnInference(DATES, n_missing)
        looks_numeric = parsed.number_mask.mean() >= 0.2 or match_regex(text, _NUMBER_WITH_UNIT).mean() >= 0.8
        if looks_numeric and not is_id_name(column.name):
            mask = parsed.text_mask if parsed.text_mask.any() else parsed.censored_mask
            warning = str(column.make_error(mask, "is not a number, so the column is not numeric."))
    if (n_unique := len(spellings)) == len(text) >= MIN_ID_VALUES:
        detail = f"{'free text' if _is_prose(text) else 'identifier'}: different in every row"
        return ColumnInference(detail, n_missing, warning=warning)
    if n_unique <= MAX_SPELLINGS:
        levels = read_levels(column)
        if len(levels.names) == 1:  # With a single level, a token such as "null" or "-" is the second level.
            levels = read_levels(column, keep_na_tokens=True)
        n_unique, n_missing = len(levels.names), int((levels.codes < 0).sum())
    if is_id_name(column.name) and n_unique >= MIN_ID_VALUES:
        return _infer_named_id(n_unique != len(column.text) - n_missing, n_missing)
    is_free_text = n_unique > LOW_CARDINALITY and (2 * n_unique > len(text) or _is_prose(text))
    if levels is None or n_unique > MAX_LEVELS or is_free_text:
        detail = f"free text or labels: {n_unique:,} different values; --categorical keeps it"
        return ColumnInference(detail, n_missing, has_repeated_labels=not _is_prose(text), warning=warning)
    return infer_categorical_column(column, levels, warning)


def infer_categorical_column(column: Column, levels: Levels, warning: str | None = None) -> ColumnInference:
    """Interpret a column as a categorical feature, unless it has fewer than two `levels`."""
    n_missing = int((levels.codes < 0).sum())
    if len(levels.names) < 2:
        return _infer_constant(n_missing, len(levels.codes))
    if levels.case_variants:
        variants = format_examples(levels.case_variants)
        warning = f"Column {column.name!r} keeps {variants} apart; if they are one level, spell it one way."
    detail = f"{len(levels.names)} levels{levels.format_merges()}"
    return ColumnInference(detail, n_missing, "category", levels, has_repeated_labels=True, warning=warning)


def are_dates(text: pa.Array) -> bool:
    """Return True if the non-missing cells `text` are mostly dates or times."""
    return bool(match_regex(text, _DATE_OR_TIME).mean() > 0.8 and match_regex(text, _TITRE).mean() < 0.5)


def _is_prose(text: pa.Array) -> bool:
    return bool(match_regex(text, r"(\S+\s+){5}").mean() > 0.5)
