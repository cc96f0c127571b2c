"""Match the sample identifiers of a view file to those of the main table, where the match is unambiguous."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from mklstudy.errors import InputError
from mklstudy.io.cells import MISSING, Column, normalize_whitespace
from mklstudy.messages import format_examples

_PUNCTUATION = re.compile(r"[\W_]")
_INTEGER = re.compile(r"0*(\d+)(\.0+)?")
_PUNCTUATION_OR_LEADING_ZEROS = re.compile(r"[\W_]|(?<!\d)0+(?=\d)")
_CACHE_SIZE = 1 << 16  # The same identifiers are normalized again for every view file.


def read_ids(column: Column) -> list[str]:
    """Return the identifier of each row, or "" if it is missing. A single "NA" is kept, as it may be initials."""
    token_counts = column.count_values(column.has_flag(MISSING))
    ids = map(normalize_whitespace, column.text.to_pylist())
    return ["" if token_counts.get(text, 0) > 1 else text for text in ids]


@lru_cache(_CACHE_SIZE)
def normalize_id(text: str) -> str:
    """Return a key that is invariant to the changes that R and spreadsheets make to an identifier.

    They change the case, prefix X to a digit, replace punctuation with dots, and drop the leading zeros of a number.
    """
    key = _PUNCTUATION.sub(".", text.casefold())
    key = key.removeprefix("x") if key[1:2].isdigit() else key
    return match[1] if (match := _INTEGER.fullmatch(key)) else key


@lru_cache(_CACHE_SIZE)
def normalize_id_loosely(text: str) -> str:
    """Return a key that also ignores all punctuation and zero padding."""
    return _PUNCTUATION_OR_LEADING_ZEROS.sub("", normalize_id(text))


def count_similar_ids(table_ids: Sequence[str], view_ids: Sequence[str]) -> int:
    """Count the distinct `table_ids` that loosely match any of `view_ids`."""
    return len(set(map(normalize_id_loosely, set(table_ids))) & set(map(normalize_id_loosely, set(view_ids))) - {""})


def match_ids(table_ids: Sequence[str], view_ids: Sequence[str]) -> tuple[np.ndarray, list[tuple[str, str]]]:
    """Return the index in `view_ids` of each of `table_ids`, or -1, and the matched pairs that differ in spelling.

    Identifiers are matched by `normalize_id` only if it causes no collision within either list.

    Raises:
        InputError: A matched identifier repeats in `view_ids`, or two identifiers match only loosely.
    """
    unique_table_ids, view_counts = list(dict.fromkeys(filter(None, table_ids))), Counter(filter(None, view_ids))
    matches = {text: text for text in unique_table_ids if text in view_counts}
    if len(matches) < min(len(unique_table_ids), len(view_counts)):
        table_keys, view_keys = ({normalize_id(text): text for text in ids} for ids in (unique_table_ids, view_counts))
        if len(table_keys) == len(unique_table_ids) and len(view_keys) == len(view_counts):
            matches |= {text: view_keys[key] for key, text in table_keys.items() if key in view_keys}
        _check_loose_matches(unique_table_ids, list(view_counts), matches)
    if duplicates := [text for text in matches.values() if view_counts[text] > 1]:
        raise InputError(f"Identifiers repeat: {format_examples(duplicates)}. Keep one sample for each.")
    index_by_id = {text: index for index, text in enumerate(view_ids)}
    indices = np.array([index_by_id[matches[text]] if text in matches else -1 for text in table_ids], int)
    return indices, [pair for pair in matches.items() if pair[0] != pair[1]]


def _check_loose_matches(table_ids: list[str], view_ids: list[str], matches: dict[str, str]) -> None:
    """Raise InputError if identifiers that are not in `matches` are equal under `normalize_id_loosely`."""
    matched_view_ids = set(matches.values())
    unmatched = {normalize_id_loosely(text): text for text in view_ids if text not in matched_view_ids}
    keys = {text: normalize_id_loosely(text) for text in table_ids if text not in matches}
    if pairs := [f"{text!r} and {unmatched[key]!r}" for text, key in keys.items() if key in unmatched]:
        raise InputError(
            f"Identifiers nearly match the table's, but may be different samples: {', '.join(pairs[:3])} "
            f"({len(pairs):,} in total). Make them identical in both files, or clearly different."
        )
