"""Validation of scalar parameters.

`check_scalar` checks the ranges. By itself it would accept NaN and infinity, reject integral floats such as 1e4,
and raise TypeError where the estimators raise ValueError.
"""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

from sklearn.utils import check_scalar

_REAL_TYPES = (float, int, Real)  # The built-in types come first because they are much faster to test.


def check_number(
    name: str, value: Any, min_val: float, max_val: float = math.inf, *, exclude_min: bool = False
) -> float:
    """Return `value` as a float if it is finite and in [min_val, max_val], or (min_val, max_val] if `exclude_min`."""
    if not (isinstance(value, _REAL_TYPES) and math.isfinite(value)):
        raise ValueError(f"{name} must be a finite number, got {value!r}.")
    boundaries = "right" if exclude_min else "both"
    return check_scalar(float(value), name, float, min_val=min_val, max_val=max_val, include_boundaries=boundaries)


def check_integer(name: str, value: Any, min_val: int = 1) -> int:
    """Return `value` as an int if it is integral and at least `min_val`."""
    if not (isinstance(value, _REAL_TYPES) and float(value).is_integer()):
        raise ValueError(f"{name} must be an integer, got {value!r}.")
    return check_scalar(int(float(value)), name, int, min_val=min_val)


def check_choice(name: str, value: Any, choices: Sequence[Any]) -> None:
    """Raise ValueError unless `value` is one of `choices`."""
    if not isinstance(value, str | None) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}.")
