"""Apply --id-pattern and --group-pattern, and derive patterns that work on the user's own names."""

import re
import shlex
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import combinations

from mklstudy.errors import InputError
from mklstudy.io.identifiers import normalize_id
from mklstudy.messages import format_examples

MAX_NAMES_SEARCHED, MAX_TOKENS, MAX_AFFIX_PAIRS = 200, 30, 20

_TOKEN = re.compile(r"\d+|[^\W\d_]+")
_DIRECTORY = r".*[/\\]"
# The first four to one fields of an identifier, then the identifier without a suffix such as the "b" of P01b.
SUBJECT_PATTERNS = (
    *(f"^((?:[^-_. ]+[-_. ]){{{n_fields}}}[^-_. ]+)" for n_fields in (3, 2, 1)),
    "^([^-_. ]+)",
    r"^(.*\d)[A-Za-z]+\d*$",
)


def compile_pattern(pattern: str, flag: str) -> re.Pattern[str]:
    """Compile the value of `flag`. Raise InputError unless it is a regular expression with a capture group."""
    try:
        regex = re.compile(pattern)
    except re.error as error:
        raise InputError(f"{flag} {shlex.quote(pattern)} is not a valid regular expression: {error}.") from None
    if not regex.groups:
        raise InputError(f"{flag} {shlex.quote(pattern)} needs a capture group in parentheses, as in '^(.+)_rep'.")
    return regex


def _capture_group(regex: re.Pattern[str], name: str) -> str:
    """Return the first group that captures part of `name`, so that a pattern may have alternatives; or else ""."""
    return next(filter(None, match.groups()), "") if (match := regex.search(name)) else ""


def extract_ids(names: Sequence[str], pattern: str | None, ids: Collection[str]) -> list[str]:
    """Return what `pattern` captures of each name. A name that it does not match, or that is in `ids`, is unchanged."""
    if pattern is None:
        return list(names)
    regex, keys = compile_pattern(pattern, "--id-pattern"), set(map(normalize_id, ids))
    return [name if normalize_id(name) in keys else _capture_group(regex, name) or name for name in names]


def extract_subjects(ids: Sequence[str], pattern: str) -> list[str]:
    """Return the upper-case subject of each identifier, or "" if that is empty. Raise InputError for a mismatch."""
    regex = compile_pattern(pattern, "--group-pattern")
    subjects = [_capture_group(regex, text).upper() for text in ids]
    if mismatches := [text for text, subject in zip(ids, subjects, strict=True) if text and not subject]:
        raise InputError(
            f"--group-pattern {shlex.quote(pattern)} does not match {format_examples(mismatches)}. Its first group "
            "must capture the subject of every identifier."
        )
    return subjects


def suggest_id_pattern(name_lists: Sequence[Sequence[str]], ids: Sequence[str], current_pattern: str | None) -> str:
    """Return a sentence with the pattern that joins most `ids` to one of `name_lists`, or "" if none joins more.

    The pattern includes `current_pattern` as an alternative, since that may serve another view file.
    """
    keys, suggestions = set(map(normalize_id, ids)) - {""}, []
    for names in name_lists:
        n_joined = len(_join_names(names, current_pattern, ids))
        for pattern in _generate_patterns(names, keys):
            alternatives = [f"{current_pattern}|{pattern}", f"{pattern}|{current_pattern}"] if current_pattern else []
            for candidate in alternatives or [pattern]:
                if len(joined := _join_names(names, candidate, ids)) > n_joined:
                    suggestions.append((candidate, joined))
    if not suggestions:
        return ""
    # Of MaxQuant's blocks of columns, which all join equally, the normalized intensities are the usual choice.
    pattern, joined = max(suggestions, key=lambda item: (len(item[1]), "LFQ" in item[0]))
    name, sample_id = next(iter(joined.items()))
    sentence = f" --id-pattern {shlex.quote(pattern)} would join {len(joined):,}, such as {name!r} to {sample_id!r}."
    if others := list(dict.fromkeys(next(iter(other)) for _, other in suggestions if not other.keys() & joined.keys())):
        sentence += f" It leaves out names such as {format_examples(others)}; edit it to select those."
    return sentence


def _join_names(names: Sequence[str], pattern: str | None, ids: Sequence[str]) -> dict[str, str]:
    """Return the identifier of each name that `pattern` joins to `ids`, or {} if two names get the same one."""
    id_by_key = {normalize_id(text): text for text in ids if text}
    keys = map(normalize_id, extract_ids(names, pattern, ids))
    joined = {name: id_by_key[key] for name, key in zip(names, keys, strict=True) if key in id_by_key}
    return joined if len(set(joined.values())) == len(joined) else {}


def _generate_patterns(names: Sequence[str], keys: set[str]) -> Iterator[str]:
    """Yield candidates from the text around the identifiers `keys` in `names`, from literal to more general ones."""
    affix_counts = Counter[tuple[str, str]]()
    for name in names[:: len(names) // MAX_NAMES_SEARCHED + 1]:
        bounds = sorted({bound for token in list(_TOKEN.finditer(name))[-MAX_TOKENS:] for bound in token.span()})
        spans = [(start, stop) for start, stop in combinations(bounds, 2) if normalize_id(name[start:stop]) in keys]
        if spans:
            start, stop = max(spans, key=lambda span: (span[1] - span[0], span[0]))
            affix_counts[name[:start], name[stop:]] += 1
    patterns: dict[str, None] = {}
    for (prefix, suffix), _ in affix_counts.most_common(MAX_AFFIX_PAIRS):
        directory, file_prefix = re.fullmatch(f"({_DIRECTORY})?(.*)", prefix).groups()  # type: ignore[union-attr]
        path, body = (_DIRECTORY, r"([^/\\]+?)") if directory else ("", "(.+?)")
        first_field = re.match(r"[\W_]*(\d+|[^\W\d_]+)?", suffix)[0]  # type: ignore[index]
        ends = [f"{_escape(suffix)}$", f"{_generalize(suffix)}$"]
        ends += [_escape(first_field), _escape(suffix[0])] if suffix else []
        for literal in (_escape(file_prefix), _generalize(file_prefix)):
            patterns |= dict.fromkeys(f"^{path}{literal}{body}{end}" for end in ends)
    yield from patterns


def _escape(text: str) -> str:
    """Escape only the metacharacters, unlike `re.escape`, which makes spaces and dashes hard to read."""
    return re.sub(r"[\\.^$*+?()\[\]{}|]", r"\\\g<0>", text)


def _generalize(text: str) -> str:
    """Return a pattern for text with the same punctuation as `text`, and any letters and digits."""
    return "[A-Za-z0-9]+".join(map(_escape, re.split("[A-Za-z0-9]+", text)))
