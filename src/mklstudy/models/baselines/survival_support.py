"""The optional dependency of the survival baselines, and the views that they favour."""

from collections.abc import Mapping, Sequence
from importlib.util import find_spec

from mklstudy.models.definition import MissingDependencyError

_MAX_NARROW_COLUMNS, _MIN_WIDTH_RATIO = 50, 5


def require_scikit_survival() -> None:
    """Raise `MissingDependencyError` unless scikit-survival is installed. It is an extra, as its licence is the GPL."""
    if find_spec("sksurv") is None:
        raise MissingDependencyError("it needs scikit-survival (GPL), which the extra mklstudy[survival] installs")


def find_narrow_views(views: Mapping[str, Sequence[int]]) -> list[str]:
    """Return the views, typically clinical ones, that have few columns and far fewer than the widest view."""
    max_width = min(_MAX_NARROW_COLUMNS, max(map(len, views.values()), default=0) / _MIN_WIDTH_RATIO)
    return [name for name, columns in views.items() if len(columns) <= max_width]
