"""Parse a survival target from a column of times and a column of event indicators."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mklstudy.errors import InputError, format_suggestion
from mklstudy.io.cells import MISSING_IF_NUMERIC, Column, casefold_name
from mklstudy.io.header import split_words
from mklstudy.io.levels import Levels, normalize_level, read_levels
from mklstudy.io.schema import Schema
from mklstudy.messages import format_examples, pluralize
from mklstudy.tasks.survival import Survival

MIN_EVENTS = 10  # Two for each outer fold.
MAX_EVENT_LEVELS = 20
MAX_TIME_RATIO = 7  # Of the median event times of two cohorts. Days, months and years differ by more.
LIMITATIONS = "Competing risks and time-varying covariates are not modelled."

_CODED_LEVEL = re.compile(r"(\d) ?[:=-] ?(\D.*)")  # As in "0:LIVING" and "1:DECEASED".
_BOOLEAN_LEVELS = {"1": 1, "yes": 1, "t": 1, "0": 0, "no": 0, "f": 0}
_DEATH_WORD = re.compile(r"dead|deaths?|died|deceased|expired")
_EVENT_WORD = re.compile(rf"{_DEATH_WORD.pattern}|events?|fail(ed|ure)|(relaps|recurr|progress|metasta)\w*")
_CENSORED_WORD = re.compile(r"alive|living|surviv(ed|ors?|ing)|censor\w*|lost|ltfu|none|nil|ned|remission")
_NEGATIONS = frozenset({"no", "not", "non", "free", "without"})
# Under such a name, 1 means censored in some data sets and an event in others.
_INVERTIBLE_NAME = re.compile(r"\bcens(or\w*)?\b|\bcnsr\b|\balive\b|\bliving\b|\bsurviv(ed|or)\b|^(\w+ )?free$|^no ")


def classify_event_text(text: str) -> int | None:
    """Return 1 if the words of `text` denote an event, 0 if they denote censoring, and None if that is unclear."""
    words = split_words(text)
    if any(map(_DEATH_WORD.fullmatch, words)) and len(words) > 2 and _NEGATIONS.intersection(words):
        return None  # As in "dead without disease".
    is_event, is_censored = (any(map(regex.fullmatch, words)) for regex in (_EVENT_WORD, _CENSORED_WORD))
    if _NEGATIONS.intersection(words):
        return int(is_censored and words[0] in ("not", "non"))  # "not censored", but "alive without disease".
    return int(is_event) if is_event != is_censored else None


def infer_event_coding(column_name: str, names: Sequence[str]) -> list[int] | None:
    """Return the event indicator of each of the level `names`, or None if the coding is unclear."""
    matches = [_CODED_LEVEL.fullmatch(name) for name in names]
    texts = [match[2] if match else name for match, name in zip(matches, names, strict=True)]
    indicators = [classify_event_text(text) for text in texts]
    event_texts = [text.casefold() for text, indicator in zip(texts, indicators, strict=True) if indicator]
    has_one_event_kind = len(event_texts) == 1 or all(map(_DEATH_WORD.fullmatch, event_texts))
    if None not in indicators and has_one_event_kind:
        return [int(bool(indicator)) for indicator in indicators]
    keys = [match[1] if match else normalize_level(name) for match, name in zip(matches, names, strict=True)]
    codes = {"1": 0, "2": 1} if sorted(keys) == ["1", "2"] else _BOOLEAN_LEVELS  # The former is R's convention.
    if not codes.keys() >= set(keys) or _INVERTIBLE_NAME.search(" ".join(split_words(column_name))):
        return None
    return [codes[key] for key in keys]


def read_event_levels(column: Column) -> Levels:
    """Return the levels of an event column. A token such as "unknown" is a missing value, but "none" is a level."""
    levels = read_levels(column)
    is_level = np.array(
        [casefold_name(name) not in MISSING_IF_NUMERIC - {"none", "nil"} for name in levels.names], bool
    )
    codes = np.append(np.where(is_level, is_level.cumsum() - 1, -1), -1)[levels.codes]
    return Levels([name for name, flag in zip(levels.names, is_level, strict=True) if flag], codes, [], [])


def resolve_event_coding(column: Column, names: list[str], positive: str | None) -> dict[str, int]:
    """Return the event indicator of each of the level `names`. `positive` lists the events, separated by commas."""
    if positive is not None:
        keys = list(map(normalize_level, names))
        values = [positive] if normalize_level(positive) in keys else [item.strip() for item in positive.split(",")]
        if unknown := [value for value in values if normalize_level(value) not in keys]:
            suggestion = format_suggestion(unknown[0], names)
            raise InputError(f"Column {column.name!r} has no value {unknown[0]!r} (--positive). {suggestion}")
        return {name: int(key in map(normalize_level, values)) for name, key in zip(names, keys, strict=True)}
    if (indicators := infer_event_coding(column.name, names)) is not None:
        return dict(zip(names, indicators, strict=True))
    if len(names) > MAX_EVENT_LEVELS:
        raise InputError(
            f"The event column {column.name!r} has {len(names):,} values. --event takes the status, such as dead or "
            "alive, and --target the follow-up time."
        )
    if len(names) > 2:
        raise InputError(
            f"The event column {column.name!r} has {len(names):,} values, {format_examples(names, 5)}, but it must "
            "distinguish one kind of event from censoring: competing risks are not modelled. List the values that "
            "count as the event in --positive, separated by commas, to censor all others; or use --missing."
        )
    flags = " or ".join(f"--positive={shlex.quote(name)}" for name in names)
    raise InputError(
        f"Which value of {column.name!r} means that the event occurred, rather than censoring? Add {flags}."
    )


def _make_target(time_column: Column, times: np.ndarray, levels: Levels, coding: Mapping[str, int]) -> np.ndarray:
    if (times < 0).any():
        advice = "correct it or, if it is a code for a missing value, list it in --missing."
        raise time_column.make_error(times < 0, "is a negative time", advice)
    return np.column_stack([np.array([*map(coding.get, levels.names), np.nan], float)[levels.codes], times])


def _describe_coding(coding: Mapping[str, int]) -> str:
    phrases = [
        f"{format_examples(names, 5)} {meaning}"
        for indicator, meaning in ((1, "as an event"), (0, "as censored"))
        if (names := [name for name, value in coding.items() if value == indicator])
    ]
    return " and ".join(phrases)


def find_time_unit_mismatch(y: np.ndarray, name: str, schema: Schema) -> list[str]:
    """Return a message if the event times of the new target `y`, from column `name`, seem to have another unit."""
    event_times = y[(y[:, 0] == 1) & ~np.isnan(y[:, 1]), 1]
    if len(event_times) < 3:
        return []
    median, expected = np.median(event_times), np.median(schema["task_params"]["times"])
    if not expected or 1 / MAX_TIME_RATIO < median / expected < MAX_TIME_RATIO:
        return []
    return [f"The median event time in {name!r} is {median:.3g}, where training had about {expected:.3g}."]


class SurvivalTarget(NamedTuple):
    """The `labels` of a `Dataset`, their task, the indicator of each event level, and text for the user."""

    labels: np.ndarray
    task: Survival
    coding: dict[str, int]
    detail: str
    messages: list[str]
    warning: str | None


@dataclass(frozen=True)
class EventParser:
    """Combines an event column with parsed times. The fields are the values of --positive and --horizon."""

    positive: str | None = None
    horizon: float | None = None

    def parse_training_target(self, column: Column, time_column: Column, times: np.ndarray) -> SurvivalTarget:
        """Parse columns without missing values."""
        levels = read_event_levels(column)
        coding = resolve_event_coding(column, levels.names, self.positive)
        y, description = _make_target(time_column, times, levels, coding), _describe_coding(coding)
        event_times = times[y[:, 0] == 1]
        if len(event_times) < MIN_EVENTS:
            raise InputError(
                f"There are too few events: {column.name!r} has {len(event_times)}, reading {description}, and "
                f"{MIN_EVENTS} are needed."
            )
        if event_times.min() == times.max():
            raise InputError(f"Every event is at the last time in {time_column.name!r}, so there is nothing to rank.")
        if self.horizon is not None and not event_times.min() <= self.horizon < times.max():
            raise InputError(
                f"--horizon {self.horizon:g} must be from the first event, at {event_times.min():g}, to before the end "
                f"of follow-up, at {times.max():g}. It has the unit of {time_column.name!r}."
            )
        task = Survival.from_target(y, self.horizon)
        origin = "" if self.horizon is not None else " by default (--horizon changes it)"
        messages = [
            f"In {column.name!r}, read {description}: {pluralize(len(event_times), 'event')}, "
            f"{len(y) - len(event_times):,} censored. {LIMITATIONS}",
            f"The horizon for survival probabilities is {time_column.name} = {task.horizon:.12g}{origin}; "
            f"{pluralize(int(np.sum(times > task.horizon)), 'sample')} had longer follow-up.",
        ]
        warning = None
        if self.positive is not None and len(coding) - sum(coding.values()) > 1:
            warning = (
                f"Several values of {column.name!r} count as censored. If one is a competing event, the survival "
                "probabilities are those of a population in which it cannot occur."
            )
        return SurvivalTarget(y, task, coding, description, messages, warning)

    def parse_new_target(
        self, column: Column, time_column: Column, times: np.ndarray, schema: Schema
    ) -> tuple[np.ndarray, str]:
        """Return the target, NaN where it is missing, and a message. A column like that of training has its coding."""
        levels = read_event_levels(column)
        known = {normalize_level(name): indicator for name, indicator in schema["event_levels"].items()}
        is_training_column = self.positive is None and casefold_name(column.name) == casefold_name(schema["event"])
        if is_training_column and known.keys() >= set(map(normalize_level, levels.names)):
            coding = {name: known[normalize_level(name)] for name in levels.names}
        else:
            coding = resolve_event_coding(column, levels.names, self.positive)
        message = f"In {column.name!r}, read {_describe_coding(coding) or 'no value'}."
        return _make_target(time_column, times, levels, coding), message
