"""Errors in the user's input, which are shown as one line without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches

_MAX_LISTED_CHOICES = 12
_MIN_SIMILARITY = 0.65  # One wrong letter of three passes.


class InputError(ValueError):
    """A file, setting or argument is invalid. The message names the cause."""


def format_suggestion(name: str, choices: Iterable[str]) -> str:
    """Return a sentence that suggests the choice closest to a misspelt `name`, or else lists the choices."""
    choices_by_casefold = {choice.casefold(): choice for choice in choices}
    if matches := get_close_matches(name.casefold(), choices_by_casefold, n=1, cutoff=_MIN_SIMILARITY):
        return f"Did you mean {choices_by_casefold[matches[0]]!r}?"
    listed = ", ".join(map(repr, list(choices_by_casefold.values())[:_MAX_LISTED_CHOICES]))
    return f"Choose from {listed}{', …' if len(choices_by_casefold) > _MAX_LISTED_CHOICES else '.'}"
