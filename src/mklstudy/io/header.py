"""Match user-supplied names and glob patterns to the columns of a table."""

import fnmatch
import re
from collections import defaultdict
from collections.abc import Sequence

from mklstudy.errors import InputError, format_suggestion
from mklstudy.io.cells import casefold_name, normalize_whitespace

MAX_SUGGESTION_CANDIDATES = 5000

_WORD, _CAMEL_CASE_BOUNDARY = re.compile(r"[^\W_]+|#"), re.compile(r"(?<=[a-z])(?=[A-Z])")
_SUBJECT = "patient|subject|participant|sample|customer|user|donor|person|individual|phone|telephone"
_METABOLITES = ("NO", "NR")  # Nitric oxide and nicotinamide riboside, not abbreviations of "number".
_ID_NAME = re.compile(
    rf"(.* )?(id|uid|uuid|guid|identifier|mrn)|id( \D.*)?|index|idx|key|no|nr|#"
    rf"|{_SUBJECT}|({_SUBJECT}|record|case|account|serial|row|order|passenger) ?(id|no|nr|num|number|code|key|#)"
)


class Header:
    """Looks up column names regardless of case and whitespace. An exact match takes precedence."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._indices_by_key: dict[str, list[int]] = defaultdict(list)
        for index, name in enumerate(names):
            self._indices_by_key[name.casefold()].append(index)

    def __contains__(self, name: str) -> bool:
        return casefold_name(name) in self._indices_by_key

    def get_index(self, name: str, role: str) -> int:
        """Return the index of the only column called `name`. `role` says in the error what the column is needed for."""
        indices = self._find_indices(name)
        if not indices:
            raise self.make_unknown_column_error(name, role)
        if len(indices) > 1:
            matches = " and ".join(f"{index + 1} ({self.names[index]!r})" for index in indices[:2])
            raise InputError(f"Column name {name!r} is ambiguous: it matches columns {matches}. Rename one.")
        return indices[0]

    def match_pattern(self, pattern: str) -> set[int]:
        """Return the indices of the columns called `pattern`, or else of those that it matches as a glob pattern."""
        indices = self._find_indices(pattern)
        if len({self.names[index] for index in indices}) > 1:
            indices = [self.get_index(pattern, "a name")]
        if indices or not any(wildcard in pattern for wildcard in "*?["):
            return set(indices)
        regex = re.compile(fnmatch.translate(normalize_whitespace(pattern)), re.IGNORECASE)
        return {index for index, name in enumerate(self.names) if regex.match(name)}

    def make_unknown_column_error(self, name: str, role: str) -> InputError:
        """Return the error for a `name` that matches no column, with the most similar name as a suggestion."""
        candidates = sorted(self.names, key=lambda other: other[:2].casefold() != name[:2].casefold())
        suggestion = format_suggestion(name, candidates[:MAX_SUGGESTION_CANDIDATES])
        return InputError(f"No column matches {name!r} ({role}). {suggestion}")

    def _find_indices(self, name: str) -> list[int]:
        indices = self._indices_by_key.get(casefold_name(name), [])
        if len(indices) < 2:
            return indices
        return [index for index in indices if self.names[index] == normalize_whitespace(name)] or indices


def is_id_name(name: str) -> bool:
    """Return True if `name` suggests an identifier column, such as patient_id or Phone."""
    return name not in _METABOLITES and bool(_ID_NAME.fullmatch(" ".join(split_words(name))))


def is_subject_name(name: str) -> bool:
    """Return True if `name` is an identifier-like name that mentions a subject, unlike a gene symbol such as KEY."""
    return is_id_name(name) and bool(re.search(_SUBJECT, name, re.IGNORECASE))


def split_words(name: str) -> list[str]:
    """Split a name such as visitDate or visit_date into lower-case words."""
    return _WORD.findall(_CAMEL_CASE_BOUNDARY.sub(" ", name).casefold())
