"""Make repeated feature names unique, and recognize names that R has altered."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

_PUNCTUATION, _R_PREFIX = re.compile(r"[\W_]"), re.compile(r"^x(?=[\d.])")


def number_duplicates(names: Sequence[str]) -> list[str]:
    """Append .1, .2 and so on to the later occurrences of each name, like R's make.unique and pandas."""
    used_names, counts, unique_names = set(names), Counter[str](), []
    for name in names:
        unique_name = name
        while name and name in counts and unique_name in used_names:
            counts[name] += 1
            unique_name = f"{name}.{counts[name]}"
        counts.setdefault(name, 0)
        used_names.add(unique_name)
        unique_names.append(unique_name)
    return unique_names


def normalize_feature_name(name: str) -> str:
    """Return a key that is invariant to R's make.names, which replaces punctuation with dots and may prefix an X."""
    return _R_PREFIX.sub("", _PUNCTUATION.sub(".", name.casefold()))


def restore_names(names: Sequence[str], training_names: Collection[str]) -> list[str]:
    """Return `names` as spelled in training, wherever the match is unique.

    A repeated name is numbered unless training had it only once, in which case it stays ambiguous.
    """
    expected = set(training_names)
    names = [
        name if name in expected and f"{name}.1" not in expected else numbered_name
        for name, numbered_name in zip(names, number_duplicates(names), strict=True)
    ]
    if not (unmatched := expected.difference(names)):
        return names
    keys = {
        name: normalize_feature_name(name) for name in [*unmatched, *names] if name in unmatched or name not in expected
    }
    key_counts, name_by_key = Counter(keys.values()), {keys[name]: name for name in unmatched}
    return [
        name_by_key.get(keys[name], name) if name in keys and key_counts[keys[name]] == 2 else name for name in names
    ]
