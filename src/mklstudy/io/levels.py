"""Read cells as the levels of a categorical column, merging the spellings of each level."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from mklstudy.io import cells
from mklstudy.io.cells import MISSING, USER_MISSING, Column, normalize_whitespace

_SYNONYMS = {"y": "yes", "true": "yes", "n": "no", "false": "no"}
_NUMBER = re.compile(r"\+?(-?)0*(\d+)(?:[.,]0{1,2}|\.0+|[.,](\d+))?")
_TRAILING_PERIOD = re.compile(r"^([^.]*[^\W\d]{2})\.$")
_ONE_LOCUS_GENOTYPE = re.compile(r"([a-z])\1")  # AA, Aa and aa are different levels.
_GENOTYPE = re.compile(r"(([a-z])/?\2[ ;]?)+")


@dataclass(frozen=True)
class Levels:
    """A categorical column.

    Attributes:
        names: The most frequent spelling of each level, sorted case-insensitively.
        codes: (n_rows,) indices into `names`, or -1 for a missing value.
        merged_spellings: The spellings of each level that has several.
        case_variants: Levels that differ only in case and were not merged, because the case may be significant.
    """

    names: list[str]
    codes: np.ndarray
    merged_spellings: list[list[str]]
    case_variants: list[str]

    def format_merges(self) -> str:
        """Return a suffix for a description that lists the merged spellings, or "" if there are none."""
        merges = [" = ".join(map(repr, spellings[:4])) for spellings in self.merged_spellings[:5]]
        return f"; merged {', '.join(merges)}" if merges else ""


@lru_cache(1024)  # The columns of a wide table, such as genotypes, share a few levels.
def normalize_level(text: str) -> str:
    """Return the key that all spellings of a level share."""
    text = _normalize_unicode(text)
    if match := _NUMBER.fullmatch(text):
        return f"{match[1]}{match[2]}.{match[3] or ''}".removesuffix(".")
    key = _TRAILING_PERIOD.sub(r"\1", text).casefold()
    return text if _ONE_LOCUS_GENOTYPE.fullmatch(key) else _SYNONYMS.get(key, key)


def _normalize_unicode(text: str) -> str:
    return unicodedata.normalize("NFKC", normalize_whitespace(text))


def read_levels(column: Column, *, keep_na_tokens: bool = False) -> Levels:
    """Find the levels of `column` and encode its cells. With `keep_na_tokens`, tokens such as NA are levels."""
    unique_text, indices = column.factorize(USER_MISSING)
    counts = dict(zip(unique_text.to_pylist(), np.bincount(indices).tolist(), strict=True))
    keys = {text: normalize_level(text) for text in counts}
    missing_tokens = cells.ALWAYS_MISSING if keep_na_tokens else _select_missing_tokens(set(keys.values()))
    keys = {text: key for text, key in keys.items() if key not in missing_tokens}
    spellings = _count_spellings(keys, counts)
    if case_variants := _find_case_variants(spellings):
        keys = {text: key if _NUMBER.fullmatch(key) else _normalize_unicode(text) for text, key in keys.items()}
        spellings = _count_spellings(keys, counts)
    names = {key: min(counter, key=lambda text: (-counter[text], text)) for key, counter in spellings.items()}
    sorted_keys = sorted(names, key=lambda key: (names[key].casefold(), names[key]))
    code_by_key = {key: code for code, key in enumerate(sorted_keys)}
    codes = np.array([code_by_key[keys[text]] if text in keys else -1 for text in counts], int)[indices]
    merged_spellings = [sorted(spellings[key]) for key in sorted_keys if len(spellings[key]) > 1]
    return Levels([names[key] for key in sorted_keys], codes, merged_spellings, case_variants)


def _count_spellings(keys: Mapping[str, str], counts: Mapping[str, int]) -> dict[str, Counter[str]]:
    """Count the spellings of each level, given the key and the count of each unique string."""
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for text, key in keys.items():
        spelling = key if _NUMBER.fullmatch(text) and not text.isdigit() else normalize_whitespace(text)
        spellings[key][spelling] += counts[text]
    return spellings


def _find_case_variants(spellings: Mapping[str, Collection[str]]) -> list[str]:
    """Return the first set of spellings whose case may be significant, such as a/A, aB/Ab or AABB/aabb."""
    if spellings.keys() <= {"m", "f"} or spellings.keys() <= {"t", "f"}:
        return []
    for key, variants in spellings.items():
        if len(variants) < 2 or key in _SYNONYMS.values() or _NUMBER.fullmatch(key):
            continue
        is_mixed = any(text not in (text.lower(), text.upper(), text.title(), text.capitalize()) for text in variants)
        if len(key) == 1 or _GENOTYPE.fullmatch(key) or (len(key) <= 4 and is_mixed):
            return sorted(variants)
    return []


def _select_missing_tokens(keys: set[str]) -> frozenset[str]:
    """Return the tokens that mean a missing value in a column whose normalized strings are `keys`."""
    levels, tokens = keys - cells.MISSING_IF_NUMERIC, cells.USUALLY_MISSING
    if levels == {"yes", "no"} or (len(levels) > 1 and all(map(_NUMBER.fullmatch, levels))):
        return cells.MISSING_IF_NUMERIC
    if any(key.startswith("+") for key in levels):
        tokens -= cells.DASHES
    return tokens - {"na"} if levels and all(len(key) == 2 and key.isalpha() for key in levels) else tokens


def encode_levels(column: Column, levels: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return each cell's index into `levels`, or -1, and the mask of the non-missing cells that match no level."""
    exact_codes = {_normalize_unicode(name): code for code, name in enumerate(levels)}
    loose_codes: dict[str, int] = {}
    for code, key in enumerate(map(normalize_level, levels)):
        loose_codes[key] = -1 if key in loose_codes else code
    unique_text, indices = column.factorize(USER_MISSING)
    keys = [(_normalize_unicode(text), normalize_level(text)) for text in unique_text.to_pylist()]
    codes = np.array([exact_codes.get(exact, loose_codes.get(loose, -1)) for exact, loose in keys], int)[indices]
    return codes, (codes < 0) & ~column.has_flag(MISSING)
