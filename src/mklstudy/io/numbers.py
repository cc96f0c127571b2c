"""Parse cells as numbers with either decimal separator: simple columns vectorized, and the others one at a time."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mklstudy.errors import InputError
from mklstudy.io.cells import COMMA, MAYBE_THOUSANDS, MISSING, NUMBER, POINT, TYPED, CellError, Column, match_regex
from mklstudy.io.schema import FileSchema
from mklstudy.io.table import Table, make_batches
from mklstudy.messages import format_examples, pluralize

MIXED = "mixed"  # Stored instead of a decimal separator if the columns disagree.
DEFAULT_ADVICE = "correct it, or list it in --missing."

_DECIMAL_FLAGS = {".": POINT, ",": COMMA}
_SPACE = "[ \u00a0\u2009\u202f]"
_CURRENCY = "[$€£¥₹]|USD|EUR|GBP|CHF"
_BELOW, _ABOVE = "^(<=?|≤) ?", "^(>=?|≥) ?"
_BELOW_UNSTATED_LIMIT = r"(?i)^((<|below) ?(l?lo[dq]|[dq]l|(detection )?limit|detection)|blo?[dq]|bdl|bql)$"
# Applied in order, these substitutions leave a sign, digits and separators.
_SUBSTITUTIONS = {
    "^'": "",
    f"{_BELOW}|{_ABOVE}": "",
    f"{_SPACE}?({_CURRENCY}){_SPACE}?|{_SPACE}?%$": "",
    "[−–]": "-",
    r"^\(([\d.,]+)\)$|^([\d.,]+)-$": r"-\1\2",
    rf"(\d)(?:{_SPACE}|['’])(\d\d\d)(?:(?:{_SPACE}|['’])(\d\d\d))?(?:(?:{_SPACE}|['’])(\d\d\d))?\b": r"\1\2\3\4",
}
_GROUPED_DIGITS = {".": r"[1-9]\d{0,2}(,\d{3})+|[1-9]\d?(,\d\d)+,\d{3}", ",": r"[1-9]\d{0,2}(\.\d{3})+"}


class ParsedColumn:
    """The cells of `column`, parsed with both decimal separators.

    Attributes:
        point_values, comma_values: (n_rows,) the values with a decimal point and comma; NaN where parsing fails.
        missing_mask, number_mask, censored_mask, text_mask: (n_rows,) the cells that are missing, numbers, beyond a
            limit of measurement, and none of these.
        below_mask, above_mask, unstated_mask: (n_rows,) the censored cells such as <5, >100 and <LOD.
        percent_mask: (n_rows,) the cells that end with %.
        decimal: The decimal separator with which more cells parse; None in a tie.
    """

    def __init__(self, column: Column) -> None:
        text, indices = column.factorize(MISSING)
        self.column, self.percent_mask = column, np.asarray(pc.ends_with(text, "%"))[indices]
        self.below_mask, self.above_mask, self.unstated_mask = (
            match_regex(text, pattern)[indices] for pattern in (_BELOW, _ABOVE, _BELOW_UNSTATED_LIMIT)
        )
        self.point_values = self.comma_values = np.full(len(indices), np.nan)
        if match_regex(text, r"\d").any():
            if match_regex(text, r"[^\d.,-]|\d-").any():
                for pattern, replacement in _SUBSTITUTIONS.items():
                    text = pc.replace_substring_regex(text, pattern, replacement)
            divisors = np.where(self.percent_mask, 100, 1)
            self.point_values, comma_values = (_parse_text(text, decimal)[indices] / divisors for decimal in ".,")
            self.comma_values = np.where(column.has_flag(TYPED), self.point_values, comma_values)
        self.missing_mask = column.has_flag(MISSING)
        is_parsed = ~(np.isnan(self.point_values) & np.isnan(self.comma_values))
        self.censored_mask = (is_parsed & (self.below_mask | self.above_mask)) | self.unstated_mask
        self.number_mask = is_parsed & ~self.censored_mask
        self.text_mask = ~(is_parsed | self.censored_mask | self.missing_mask)
        point_margin = np.isnan(self.comma_values).sum() - np.isnan(self.point_values).sum()
        self.decimal = None if point_margin == 0 else "." if point_margin > 0 else ","


def _parse_text(text: pa.Array, decimal: str) -> np.ndarray:
    digits = rf"(\d+|{_GROUPED_DIGITS[decimal]})([{decimal}]\d*)?|[{decimal}]\d+"
    is_valid = pc.match_substring_regex(text, rf"(?i)^[+-]?(({digits})(e[+-]?\d+)?|inf|infinity)$")
    text = pc.replace_substring(pc.if_else(is_valid, text, "nan"), "," if decimal == "." else ".", "")
    return np.asarray(pc.replace_substring(text, ",", ".").cast(pa.float64()))


@dataclass(frozen=True)
class NumberFormat:
    """The decimal separator of a file.

    Attributes:
        user_decimal: The separator from --decimal, which applies to every column.
        default_decimal: The separator for columns whose own cells do not determine it.
        is_mixed: Whether some columns use a point and others a comma.
        assumes_point: Whether 1.234 is a decimal fraction in the absence of evidence. It may mean 1234 as text in a
            workbook, or in a file delimited by semicolons or tabs.
    """

    user_decimal: str | None
    default_decimal: str | None
    is_mixed: bool
    assumes_point: bool

    def get_values(
        self, parsed: ParsedColumn, advice: str = DEFAULT_ADVICE, minimum: float | None = None
    ) -> np.ndarray:
        """Return the numbers of a column. Raise CellError, with `advice`, for the first invalid cell.

        <5 is half its limit, and >100 is its limit. <LOD is `minimum`, by default half the lowest number.
        """
        column = parsed.column
        if parsed.text_mask.any():
            raise column.make_error(parsed.text_mask, "is not a number", advice)
        decimal = self.user_decimal or parsed.decimal or self.default_decimal
        if decimal is None:
            is_ambiguous = np.abs(np.nan_to_num(parsed.point_values)) != np.abs(np.nan_to_num(parsed.comma_values))
            if self.assumes_point:
                is_ambiguous &= match_regex(column.text, ",")
            if is_ambiguous.any():
                advice = "specify the decimal separator with --decimal . or --decimal ,"
                raise column.make_error(is_ambiguous, "may have a decimal or a thousands separator", advice)
            decimal = "."
        values = parsed.comma_values if decimal == "," else parsed.point_values
        if (is_invalid := np.isnan(values) & ~parsed.missing_mask & ~parsed.unstated_mask).any():
            raise column.make_error(is_invalid, f"is not a number with the decimal separator {decimal!r}", advice)
        if np.isinf(values).any():
            raise column.make_error(np.isinf(values), "is infinite", "correct it or leave the cell empty.")
        _check_single_unit(parsed, parsed.number_mask & ~column.has_flag(TYPED) & (values != 0))
        lowest = np.fmin.reduce(values)
        values = np.where(parsed.below_mask, values - np.abs(values) / 2, values)
        return np.where(parsed.unstated_mask, lowest - abs(lowest) / 2 if minimum is None else minimum, values)


def _check_single_unit(parsed: ParsedColumn, mask: np.ndarray) -> None:
    """Raise CellError if the cells in `mask` mix 12 with 12%, or the column mixes $5 with €5."""
    column, minority_mask = parsed.column, min(mask & parsed.percent_mask, mask & ~parsed.percent_mask, key=np.sum)
    if minority_mask.any():
        raise column.make_error(minority_mask, "mixes percentages with other numbers", "use one unit.")
    cell_symbols = pc.extract_regex(column.text, f"(?P<symbol>{_CURRENCY})").flatten()[0]
    if len(symbols := cell_symbols.drop_null().unique().to_pylist()) > 1:
        has_second_symbol = np.asarray(pc.equal(cell_symbols, symbols[1]).fill_null(False))
        raise column.make_error(has_second_symbol, f"is not in {symbols[0]}, unlike earlier cells", "use one currency.")


class NumberParser:
    """Parses the simple numeric columns of `table` in bulk, and infers its decimal separator.

    Args:
        decimal: The separator from --decimal.
        training_file: How the training file was read. Its separator applies if `table` gives no evidence.

    Attributes:
        values: (n_rows, n_columns). The columns in `unresolved` are invalid until they are passed to `resolve_columns`.
        unresolved: By index, the columns that contain anything but simple numbers with an unambiguous separator.
    """

    def __init__(self, table: Table, decimal: str | None, training_file: FileSchema | None = None) -> None:
        if decimal not in (None, *_DECIMAL_FLAGS):
            raise InputError(f"--decimal must be '.' or ',', got {decimal!r}.")
        n_columns = len(table.names)
        self.values, is_simple = np.empty((len(table), n_columns)), np.ones(n_columns, bool)
        separators, certain_separators = np.zeros((2, n_columns), np.uint8)
        for rows in make_batches(len(table), n_columns):
            indices = table.get_cell_indices(rows)
            self.values[rows], flags = table.grid.numbers[indices], table.grid.flags[indices]
            is_simple &= (flags & (NUMBER | MISSING)).all(axis=0)
            separators |= np.bitwise_or.reduce(flags, axis=0) & (POINT | COMMA)
            certain_separators |= np.bitwise_or.reduce(flags * (flags & MAYBE_THOUSANDS == 0), axis=0) & (POINT | COMMA)
        is_simple &= separators != POINT | COMMA

        unresolved = _parse_columns(table, ~is_simple)
        decimals = {parsed.decimal for parsed in unresolved.values() if parsed.decimal and not parsed.text_mask.any()}
        decimals |= {symbol for symbol, flag in _DECIMAL_FLAGS.items() if flag in certain_separators[is_simple]}
        self.format = _infer_number_format(table, decimals, decimal, training_file or {})
        default = decimal or self.format.default_decimal or ("." if self.format.assumes_point else "")
        is_resolved = np.isin(separators, (0, _DECIMAL_FLAGS.get(default, 0)))
        is_resolved |= (certain_separators > 0) & (decimal is None)
        self.unresolved = dict(sorted((unresolved | _parse_columns(table, is_simple & ~is_resolved)).items()))
        self.percent_indices = [index for index, parsed in self.unresolved.items() if parsed.percent_mask.any()]

    def resolve_columns(
        self, indices: Iterable[int] | None = None, advice: str = DEFAULT_ADVICE, minima: np.ndarray | None = None
    ) -> np.ndarray:
        """Parse the `unresolved` columns `indices`, by default all, and return `values`.

        `minima`, of shape (n_columns,), has the lowest training values, which stand for cells such as <LOD.

        Raises:
            InputError: Some columns have invalid cells. The message lists all of these columns.
        """
        errors = {}
        for index in self.unresolved if indices is None else indices:
            try:
                minimum = None if minima is None else minima[index]
                self.values[:, index] = self.format.get_values(self.unresolved[index], advice, minimum)
            except CellError as error:
                errors[self.unresolved[index].column.name] = error
        if errors:
            first_error, *other_errors = errors.values()
            summary = [f"Also invalid: {format_examples(list(errors)[10:], 20)}."] if len(errors) > 10 else []
            raise InputError(
                " ".join([str(first_error), *(f"{error.description}." for error in other_errors[:9]), *summary])
            )
        return self.values

    def describe_censored_cells(self, indices: Iterable[int] | None = None) -> list[str]:
        """Return a sentence on the censored cells in the resolved columns `indices`, or [] if they have none."""
        columns = {i: self.unresolved[i] for i in (self.unresolved if indices is None else indices)}
        if not (columns := {i: parsed for i, parsed in columns.items() if parsed.censored_mask.any()}):
            return []
        index, first = next(iter(columns.items()))
        row, n_cells = first.censored_mask.argmax(), sum(parsed.censored_mask.sum() for parsed in columns.values())
        return [
            f"Read {pluralize(n_cells, 'value')} beyond a detection limit as numbers, such as "
            f"{first.column.text[row].as_py()!r} as {self.values[row, index]:g}, in "
            f"{format_examples([parsed.column.name for parsed in columns.values()])}. A value below a limit counts as "
            "half the limit, and one above a limit as the limit."
        ]


def _parse_columns(table: Table, mask: np.ndarray) -> dict[int, ParsedColumn]:
    indices = np.flatnonzero(mask).tolist()
    return dict(zip(indices, map(ParsedColumn, table.iter_columns(indices)), strict=True))


def _infer_number_format(
    table: Table, decimals: set[str], decimal: str | None, training_file: FileSchema
) -> NumberFormat:
    """Combine the `decimals` that the columns of `table` use with --decimal and the format of the training file."""
    delimiter = table.file_info.get("separator")
    is_mixed = len(decimals) > 1 or training_file.get("decimal") == MIXED
    # A separator that was only inferred in training says little about a file that another program has written.
    applies = training_file and (training_file["decimal_given"] or training_file["separator"] == delimiter)
    default = None if is_mixed else next(iter(decimals), training_file["decimal"] if applies else None)
    return NumberFormat(decimal, default, is_mixed, "sheet" not in table.file_info and delimiter not in (";", "\t"))
