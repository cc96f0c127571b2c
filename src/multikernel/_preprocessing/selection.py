"""Resolution of the parameters `views`, `categorical` and `kernels`."""

from collections.abc import Mapping, Sized
from typing import Any

import numpy as np

from multikernel._kernels.column_selection import ColumnSelector
from multikernel.kernels import Custom, Kernel


def resolve_views(views: Any, selector: ColumnSelector) -> dict[str, np.ndarray]:
    """Return the column indices of each view by name. The views of a list are named "view 0", "view 1", ..."""
    if views is None:
        views = [None]
    if isinstance(views, list | tuple):
        views = {f"view {index}": selection for index, selection in enumerate(views)}
    if not isinstance(views, Mapping) or not views:
        raise ValueError(f"views must be a dict such as {{'genes': 'gene_*'}} or a list of selections, got {views!r}.")
    return {name: selector.resolve(selection) for name, selection in views.items()}


def resolve_optional_columns(selection: Any, selector: ColumnSelector) -> np.ndarray:
    """Return the column indices of `selection`. Unlike a view, it may be None or empty."""
    is_empty = selection is None or (isinstance(selection, Sized) and len(selection) == 0)
    is_mask = isinstance(selection, list | np.ndarray) and all(isinstance(i, bool | np.bool_) for i in selection)
    return np.empty(0, int) if is_empty or (is_mask and not any(selection)) else selector.resolve(selection)


def resolve_kernels(kernels: Any, expected: str, *, allow_empty: bool) -> list[Kernel]:
    """Return `kernels` as a list, with functions wrapped in `Custom`. `expected` describes valid input in errors."""
    items = list(kernels) if isinstance(kernels, list | tuple | np.ndarray) else [kernels]
    is_valid = all(isinstance(item, Kernel) or (callable(item) and not isinstance(item, type)) for item in items)
    if not is_valid or not (items or allow_empty):
        raise ValueError(f"kernels must be {expected}, got {kernels!r}.")
    return [item if isinstance(item, Kernel) else Custom(item) for item in items]
