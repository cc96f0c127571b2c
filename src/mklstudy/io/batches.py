"""Read a column of sites, batches or dates as one level for each sample."""

import re
import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mklstudy.io.cells import MISSING, Column
from mklstudy.io.column_types import MAX_SERIAL_DATE, MIN_SERIAL_DATE, are_dates
from mklstudy.io.header import split_words
from mklstudy.io.levels import read_levels

MISSING_SITE = "(missing)"
MIN_MEAN_BATCH_SIZE = 5
# The name of each period, and the format of its batches' names, which sort chronologically.
_PERIODS = {"day": "%Y-%m-%d", "week": "%G-W%V", "month": "%Y-%m", "quarter": "%Y-Q{quarter}", "year": "%Y"}
_YEAR_LAST = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.]\d{2,4}")


@dataclass(frozen=True)
class Batches:
    """A partition of the samples.

    Attributes:
        names: The name of each batch. The samples without a value form the last one, MISSING_SITE.
        codes: (n_samples,) indices into `names`.
        n_missing: The number of samples without a value.
        period: For dates, the calendar period that forms a batch; otherwise None.
    """

    names: list[str]
    codes: np.ndarray
    n_missing: int
    period: str | None = None

    @property
    def n_named(self) -> int:
        """The number of batches other than MISSING_SITE."""
        return len(self.names) - bool(self.n_missing)


def read_batches(column: Column, *, is_literal: bool = False) -> Batches:
    """Return the levels of `column`, or for dates the shortest calendar period with MIN_MEAN_BATCH_SIZE samples each.

    With `is_literal`, which --categorical sets, dates and tokens such as NA are ordinary levels.
    """
    period = None
    if is_literal or (dates := _parse_dates(column)) is None:
        levels = read_levels(column, keep_na_tokens=is_literal)
        names, codes = levels.names, levels.codes
    else:
        day_codes, days = pd.factorize(dates.normalize())
        for period, template in _PERIODS.items():  # noqa: B007
            labels = [day.strftime(template.format(quarter=day.quarter)) for day in days]
            names, inverse = sorted(set(labels)), np.unique(labels, return_inverse=True)[1]
            if MIN_MEAN_BATCH_SIZE * len(names) <= np.sum(day_codes >= 0):
                break
        codes = np.append(inverse, -1)[day_codes]
    n_missing = int(np.sum(codes < 0))
    return Batches(names + [MISSING_SITE] * bool(n_missing), np.where(codes < 0, len(names), codes), n_missing, period)


def _parse_dates(column: Column) -> pd.DatetimeIndex | None:
    """Return the (n_samples,) dates, NaT where a cell is missing or invalid; None if `column` has no calendar dates."""
    is_filled = ~column.has_flag(MISSING)
    if not is_filled.any():
        return None
    unique_text, indices = column.factorize(MISSING)
    text = pd.Series(unique_text.to_pylist(), dtype=object)
    if are_dates(column.text.filter(is_filled)):
        dates = _parse_text_dates(text.mask(text.str.match(r"\d\d?:"), ""))  # A time of day has no date.
    elif "date" in split_words(column.name):
        numbers = pd.to_numeric(text, errors="coerce")
        serial_days = numbers.where(numbers.between(MIN_SERIAL_DATE, MAX_SERIAL_DATE))
        dates = pd.to_datetime(serial_days, unit="D", origin="1899-12-30")
        if dates.isna().all():
            dates = pd.to_datetime(text.where(text.str.len() == len("YYYYMMDD")), format="%Y%m%d", errors="coerce")
    else:
        return None
    sample_dates = pd.DatetimeIndex(dates)[indices]
    return sample_dates if sample_dates[is_filled].notna().mean() > 0.8 else None


def _parse_text_dates(text: pd.Series) -> pd.Series:
    """Parse dates. Where the order of day and month is ambiguous in every cell, the shorter span decides."""
    text = text.str.replace(r"(?i)(?<=\d)[ t]\d\d?:.*", "", regex=True)  # The time of day and its time zone.
    fields = text.str.extract(f"^{_YEAR_LAST.pattern}").astype(float)
    with warnings.catch_warnings(action="ignore"):  # pandas warns of each date that contradicts `dayfirst`.
        month_first = pd.to_datetime(text, format="mixed", errors="coerce")
        day_first = month_first.where(
            fields[0].isna(), pd.to_datetime(text, format="mixed", errors="coerce", dayfirst=True)
        )
    if (fields > 12).any(axis=None):
        return day_first if (fields[0] > 12).any() else month_first
    return min(month_first, day_first, key=lambda dates: dates.max() - dates.min())
