"""Format counts and example values for messages."""

from collections.abc import Sequence


def format_examples(items: Sequence[str], max_items: int = 3) -> str:
    """Quote the first `max_items` items and count the remaining ones."""
    quoted = ", ".join(repr(str(item)[:60]) for item in items[:max_items])
    return f"{quoted} and {len(items) - max_items:,} more" if len(items) > max_items else quoted


def pluralize(count: int, noun: str) -> str:
    """Return `count` followed by the singular or plural of `noun`, such as "1 row" or "2 rows"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
