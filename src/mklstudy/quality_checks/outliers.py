"""Detect numbers that are unlikely to be measurements: placeholders such as 999, serial dates and outlier rows."""

from collections import defaultdict

import numpy as np

from mklstudy.datasets.dataset import Dataset
from mklstudy.io.cells import PLACEHOLDERS
from mklstudy.messages import format_examples, pluralize
from mklstudy.quality_checks.sampling import subsample_evenly

MIN_SERIAL_DATE, MAX_SERIAL_DATE = 32_874, 51_136  # 1990 to 2040 as spreadsheet serial dates.
OUTLIER_THRESHOLD = 20  # The distance from the median, in interdecile ranges.
MAX_COLUMNS_CHECKED, MAX_QUANTILE_ROWS = 100, 5000


def find_placeholders(values: np.ndarray, names: list[str], minima: np.ndarray, maxima: np.ndarray) -> list[str]:
    """Warn of the columns of `values` whose minimum or maximum is in PLACEHOLDERS and far from all other values."""
    names_by_placeholder = defaultdict(list)
    for sign, extremes in ((-1, minima), (1, maxima)):
        for index in np.flatnonzero(np.isin(extremes, PLACEHOLDERS) & (sign * extremes > 0)).tolist():
            column, extreme = values[:, index], extremes[index]
            other_values = column[np.isfinite(column) & (column != extreme)]
            is_plausible = abs(extreme) > 99 or np.count_nonzero(column == extreme) > 1
            if is_plausible and len(other_values) and (other_values / extreme).max() < 0.5:
                names_by_placeholder[extreme].append(names[index])
    return [
        f"{value:g} is far from the other values of {format_examples(columns)}, and was read as a number; "
        f"if it means a missing value, add --missing={value:g}."
        for value, columns in names_by_placeholder.items()
    ]


def find_serial_dates(names: list[str], minima: np.ndarray, maxima: np.ndarray) -> list[str]:
    """Warn of the columns whose range is that of dates which a spreadsheet has saved as numbers."""
    columns = [names[index] for index in np.flatnonzero((minima >= MIN_SERIAL_DATE) & (maxima <= MAX_SERIAL_DATE))]
    warning = f"Read as numbers, though they could be a spreadsheet's dates: {format_examples(columns)}."
    return [f"{warning} If so, use --ignore."] if columns else []


def find_outlier_rows(dataset: Dataset, line_numbers: np.ndarray) -> list[str]:
    """Warn of the rows that are outliers in most columns of a subsample of the numeric columns."""
    numeric_indices = [index for index, name in enumerate(dataset.columns) if name not in dataset.categories]
    n_outliers, n_checked = np.zeros((2, len(line_numbers)), int)
    for index in subsample_evenly(np.array(numeric_indices, int), MAX_COLUMNS_CHECKED):
        values = dataset.values[:, index]
        sample = np.sort(subsample_evenly(values[~np.isnan(values)], MAX_QUANTILE_ROWS))
        if len(sample) < 10:
            continue
        lower_decile, median, upper_decile = sample[[len(sample) // 10, len(sample) // 2, -1 - len(sample) // 10]]
        if lower_decile < upper_decile:
            n_outliers += np.abs(values - median) > OUTLIER_THRESHOLD * (upper_decile - lower_decile)
            n_checked += ~np.isnan(values)
    if not len(lines := line_numbers[2 * n_outliers > n_checked]):
        return []
    return [
        f"Most values are outliers, far from those of all other rows, in {pluralize(len(lines), 'row')} "
        f"(line {', '.join(map(str, lines[:5]))}). They were kept; check them for placeholders or other units."
    ]
