"""Parse the target column of a user's table, with one parser for each task.

The rest of `tasks` does not import this module, so that fit jobs do not depend on `io`.
"""

import re
import shlex
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mklstudy.errors import InputError, format_suggestion
from mklstudy.io.cells import (
    ALWAYS_MISSING,
    MISSING,
    MISSING_IF_NUMERIC,
    PLACEHOLDERS,
    USER_MISSING,
    Column,
    casefold_name,
)
from mklstudy.io.header import split_words
from mklstudy.io.levels import Levels, encode_levels, normalize_level, read_levels
from mklstudy.io.numbers import DEFAULT_ADVICE, NumberFormat, NumberParser, ParsedColumn
from mklstudy.io.schema import Schema
from mklstudy.io.table import Table
from mklstudy.messages import format_examples
from mklstudy.tasks.base import Task

MIN_CLASS_SIZE = 5  # One row for each outer fold, which leaves four for the three inner folds.
MAX_CLASSES = 200
MIN_REGRESSION_ROWS = 10
MAX_CLASS_CODES = 5  # A target with at most this many distinct numbers is read as classes.
MAX_AMBIGUOUS_NUMBERS, MAX_AMBIGUOUS_INTEGERS = 10, 50  # Up to these counts, the user must specify --task.

_POSITIVE_NAMES = ("yes", "1", "positive", "pos", "+", "t", "case", "present", "ja", "oui", "si", "sí")
_POSITIVE_WORDS = frozenset(
    {
        "tumor",
        "tumour",
        "cancer",
        "malignant",
        "disease",
        "diseased",
        "infected",
        "affected",
        "dead",
        "deceased",
        "died",
    }
)
_NEGATIVE_WORDS = frozenset(
    {
        "no",
        "non",
        "not",
        "free",
        "negative",
        "normal",
        "control",
        "ctrl",
        "healthy",
        "benign",
        "other",
        "unaffected",
        "alive",
    }
)
_CODE_PREFIX = re.compile(r"^(-?\d) ?[:=] ?(?=\D)(.*)")  # As in "0:ALIVE" and "1:DEAD".


class ParsedTarget(NamedTuple):
    """The `labels` and `classes` of a `Dataset`, with a description and an optional warning for the report."""

    labels: np.ndarray
    classes: list[str]
    detail: str
    warning: str | None = None


@dataclass(frozen=True)
class ClassificationParser:
    """Parses class labels. `positive` is the class from --positive; `is_literal` is as in `read_unambiguous_levels`."""

    positive: str | None = None
    is_literal: bool = False

    def find_missing(self, column: Column) -> np.ndarray:
        """Return the mask of the rows without a target."""
        levels = read_unambiguous_levels(column, self.is_literal)
        if not self.is_literal:
            _check_placeholder_class(column, levels)
        return levels.codes < 0

    def parse_training_target(self, column: Column, number_format: NumberFormat) -> ParsedTarget:
        """Parse a column without missing values. Of two classes, the positive one gets label 1."""
        levels = read_unambiguous_levels(column, self.is_literal)
        labels, classes, counts = levels.codes, levels.names, np.bincount(levels.codes, minlength=len(levels.names))
        _check_class_sizes(column, labels, counts)
        detail = f"{len(classes)} classes"
        if len(classes) == 2:
            index = self._find_positive_class(classes, counts)
            labels, classes = (labels == index).astype(int), [classes[1 - index], classes[index]]
            detail += f"; {classes[1]!r} is positive"
        elif self.positive is not None:
            raise InputError(f"--positive needs two classes, but {column.name!r} has {len(classes)}.")
        warning = " ".join(
            f"{name!r} was read as a class; if it means that the target is missing, list it in --missing."
            for name in classes
            if casefold_name(name) in MISSING_IF_NUMERIC
        )
        return ParsedTarget(labels, classes, detail + levels.format_merges(), warning or None)

    def parse_new_target(self, table: Table, schema: Schema, decimal: str | None) -> np.ndarray:
        """Return the indices into the training classes for a one-column `table`; -1 where the target is missing."""
        column = table.get_column(0)
        labels, unseen_mask = encode_levels(column, schema["classes"])
        if unseen_mask.any():
            problem = f"is not one of the model's classes, {format_examples(schema['classes'], 5)}"
            raise column.make_error(unseen_mask, problem, DEFAULT_ADVICE)
        return labels

    def _find_positive_class(self, classes: list[str], counts: np.ndarray) -> int:
        """Return the index of `positive`, or else of a conventional name such as "yes", or else of the rarer class."""
        if self.positive is None:
            keys = [normalize_level(_CODE_PREFIX.sub(r"\1", name)) for name in classes]
            for index, key in enumerate(keys):
                if key in _POSITIVE_NAMES and (key != "1" or keys[1 - index] in ("0", "-1")):  # Not with codes 1 and 2.
                    return index
            polarities = list(map(_compute_polarity, classes))
            return int(counts[1] <= counts[0] if polarities[0] == polarities[1] else polarities[1] > polarities[0])
        keys, key = list(map(normalize_level, classes)), normalize_level(self.positive)
        if key not in keys:
            suggestion = format_suggestion(self.positive, classes)
            raise InputError(f"The target has no class {self.positive!r} (--positive). {suggestion}")
        return classes.index(self.positive) if self.positive in classes else keys.index(key)


class RegressionParser:
    """Parses a numeric target."""

    def find_missing(self, column: Column) -> np.ndarray:
        """Return the mask of the rows without a target."""
        return column.has_flag(MISSING)

    def parse_training_target(self, column: Column, number_format: NumberFormat) -> ParsedTarget:
        """Parse a column without missing values, in the `number_format` that the features use."""
        y = number_format.get_values(_parse_uncensored(column))
        if len(y) < MIN_REGRESSION_ROWS:
            raise InputError(f"The target {column.name!r} has {len(y)} values, and {MIN_REGRESSION_ROWS} are needed.")
        if not np.ptp(y):
            raise InputError(f"The target {column.name!r} is {y[0]:g} in every row, so there is nothing to predict.")
        return ParsedTarget(y, [], "a number")

    def parse_new_target(self, table: Table, schema: Schema, decimal: str | None) -> np.ndarray:
        """Return the values of a one-column `table`; NaN where the target is missing."""
        _parse_uncensored(table.get_column(0))
        return NumberParser(table, decimal, schema["file"]).resolve_columns()[:, 0]


TargetParser = ClassificationParser | RegressionParser


def get_target_parser(task: Task) -> TargetParser:
    """Return the parser for the target column of new samples. For survival, that column is the time."""
    return task.select(classification=ClassificationParser, regression=RegressionParser, survival=RegressionParser)()


def infer_target_parser(column: Column, task_name: str | None, positive: str | None, is_literal: bool) -> TargetParser:
    """Return the parser for `task_name` or, if that is None, for the task that the options and `column` imply."""
    if task_name == "survival":
        return RegressionParser()  # Of the time; `survival_parsing` adds the events.
    if task_name == "regression" and positive is not None:
        raise InputError("--positive names a class, so it cannot be combined with --task regression.")
    may_be_regression = task_name is None and positive is None and not is_literal
    if task_name == "regression" or (may_be_regression and _is_continuous(ParsedColumn(column))):
        return RegressionParser()
    return ClassificationParser(positive, is_literal)


def _is_continuous(parsed: ParsedColumn) -> bool:
    """Return True for a regression target and False for classes. Raise InputError if it could be either."""
    numbers = np.fmin(parsed.point_values, parsed.comma_values)[parsed.number_mask]
    values, counts = np.unique(numbers, return_counts=True)
    if len(values) <= MAX_CLASS_CODES or counts.sum() <= 0.9 * np.sum(~parsed.missing_mask):
        return False
    has_repeated_integers = np.median(counts) >= MIN_CLASS_SIZE and not np.any(values % 1)
    if len(values) <= (MAX_AMBIGUOUS_INTEGERS if has_repeated_integers else MAX_AMBIGUOUS_NUMBERS):
        raise InputError(
            f"The target {parsed.column.name!r} has {len(values)} different numbers, from {values[0]:g} to "
            f"{values[-1]:g}. If they name classes, add --task classification; otherwise add --task regression."
        )
    return True


def read_unambiguous_levels(column: Column, is_literal: bool) -> Levels:
    """Return the levels of the target or groups column. Raise InputError for a spelling with two interpretations.

    With `is_literal`, which --categorical sets, every ambiguous spelling is a separate level.
    """
    levels = read_levels(column, keep_na_tokens=is_literal)
    if is_literal:
        return levels
    advice = f"add --categorical {shlex.quote(column.name)}"
    if levels.case_variants:
        raise InputError(
            f"In column {column.name!r}, {format_examples(levels.case_variants)} differ in letter case only. "
            f"If they are the same, spell them identically; if they differ, {advice}."
        )
    is_binary = set(map(normalize_level, levels.names)) in ({"yes", "no"}, {"0", "1"})  # A third level is implausible.
    for token, count in column.count_values((levels.codes < 0) & ~column.has_flag(USER_MISSING)).items():
        if count >= MIN_CLASS_SIZE and casefold_name(token) not in ALWAYS_MISSING and not is_binary:
            raise InputError(
                f"Column {column.name!r} contains {token!r} in {count:,} rows. If that means a missing value, add "
                f"--missing={shlex.quote(token)} to drop those rows; if it is an ordinary value, {advice}."
            )
    return levels


def _compute_polarity(name: str) -> int:
    """Return -1 for a class such as "normal" or "non-tumor", 1 for one such as "tumor", and otherwise 0."""
    words = set(split_words(name))
    return -1 if words & _NEGATIVE_WORDS else int(bool(words & _POSITIVE_WORDS))


def _parse_uncensored(column: Column) -> ParsedColumn:
    """Parse a regression target. Raise CellError for a cell such as <5, since a substitute would distort the scores."""
    parsed = ParsedColumn(column)
    if parsed.censored_mask.any():
        raise column.make_error(parsed.censored_mask, "is not a number", DEFAULT_ADVICE)
    return parsed


def _check_placeholder_class(column: Column, levels: Levels) -> None:
    """Raise InputError if integer classes include a code such as -9 or 99 that is far from two or more others."""
    if len(levels.names) < 3 or not all(re.fullmatch(r"-?\d+", name) for name in levels.names):
        return
    codes = np.array(list(map(float, levels.names)))
    is_placeholder = np.isin(codes, (9, *PLACEHOLDERS))
    for code in codes[is_placeholder] if np.sum(~is_placeholder) >= 2 else ():
        if (codes[~is_placeholder] / code).max() < 0.5:
            raise InputError(
                f"The target {column.name!r} contains {code:g}, a common code for a missing value. If it is one, add "
                f"--missing={code:g} to drop those rows; otherwise add --categorical {shlex.quote(column.name)}."
            )


def _check_class_sizes(column: Column, labels: np.ndarray, counts: np.ndarray) -> None:
    if len(counts) == 1:
        raise InputError(f"The target {column.name!r} has a single class, {column.text[0].as_py()!r}; two are needed.")
    if len(counts) > MAX_CLASSES:
        raise InputError(
            f"The target {column.name!r} has {len(counts):,} classes, which exceeds the limit of {MAX_CLASSES}; "
            "merge some, choose another column or, if it is numeric, use --task regression."
        )
    if counts.min() < MIN_CLASS_SIZE:
        problem = f"is a class too small to split, with {counts.min()} of the {MIN_CLASS_SIZE} rows needed"
        raise column.make_error(labels == counts.argmin(), problem, "correct, merge or remove it.")
