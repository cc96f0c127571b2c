"""Resolution of the `columns` parameter of kernels and gates to column indices."""

import fnmatch
import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np


class ColumnSelector:
    """Resolves column selections against the columns of X.

    Parameters
    ----------
    n_features : int
    names : sequence of str, optional
        The column names, if X has them.
    object_indices : iterable of int
        The indices of string and object columns, which the selection None excludes.
    """

    def __init__(self, n_features: int, names: Sequence[str] | None = None, object_indices: Iterable[int] = ()) -> None:
        self.n_features = n_features
        self._object_indices = np.array(list(object_indices), dtype=int)
        self._index_by_name = None if names is None else {name: index for index, name in enumerate(names)}
        self._glob_cache: dict[str, list[int]] = {}  # All kernels of a view repeat the view's pattern.

    def resolve(self, selection: Any) -> np.ndarray:
        """Return the distinct column indices in `selection`, in order of first occurrence.

        A selection is None (all numeric columns), an index, a name, a glob pattern, a compiled regular expression,
        a slice of indices, a slice of names (inclusive at both ends), a boolean mask, or a list of these.
        """
        if selection is None:
            return self._numeric_indices
        indices = self._expand_selection(selection)
        if len(indices) == 0:
            raise ValueError(f"The view is empty: columns={selection!r} selects no column.")
        if (indices[1:] > indices[:-1]).all():
            return indices
        return indices[np.sort(np.unique(indices, return_index=True)[1])]

    @cached_property
    def _numeric_indices(self) -> np.ndarray:
        if len(self._object_indices) >= self.n_features:
            raise ValueError("X has no numeric column for a kernel or gate with columns=None.")
        return np.delete(np.arange(self.n_features), self._object_indices)

    def _expand_selection(self, selection: Any) -> np.ndarray:
        """Return the column indices in `selection`, including duplicates."""
        if selection is None:
            return np.arange(self.n_features)
        if isinstance(selection, slice):
            start = self._match_names(selection.start)[0] if isinstance(selection.start, str) else selection.start
            stop = self._match_names(selection.stop)[-1] + 1 if isinstance(selection.stop, str) else selection.stop
            return np.arange(self.n_features)[start : stop : selection.step]
        if isinstance(selection, str | re.Pattern):
            return np.array(self._match_names(selection))
        if isinstance(selection, Integral):
            return self._check_indices(np.array([selection]))
        if not isinstance(selection, Iterable):
            raise ValueError(f"columns must be a name, index, slice, pattern, mask or list; got {selection!r}.")
        if isinstance(selection, np.ndarray) and selection.ndim == 1 and selection.dtype.kind == "i":
            return self._check_indices(selection.astype(int))
        items = list(selection)
        if items and isinstance(items[0], bool | np.bool_):
            if len(items) != self.n_features:
                raise ValueError(f"The column mask has {len(items)} entries, but X has {self.n_features} columns.")
            return np.flatnonzero(items)
        if all(issubclass(item_type, int | np.integer) for item_type in set(map(type, items))):
            return self._check_indices(np.array(items, dtype=int))
        return np.concatenate([self._expand_selection(item) for item in items])

    def _check_indices(self, indices: np.ndarray) -> np.ndarray:
        """Check the range of `indices`, and convert negative ones."""
        out_of_range = indices[(indices < -self.n_features) | (indices >= self.n_features)]
        if len(out_of_range):
            raise ValueError(f"Unknown column {out_of_range[0]}: X has {self.n_features} feature(s).")
        return indices % self.n_features

    def _match_names(self, pattern: str | re.Pattern[str]) -> list[int]:
        """Return the indices of the columns that match a regular expression, an exact name, or else a glob pattern."""
        if self._index_by_name is None:
            raise ValueError(
                f"Column {pattern!r} is selected by name, but X has no column names. Pass a DataFrame "
                "(in a Pipeline, call set_output(transform='pandas')) or select by index."
            )
        if isinstance(pattern, re.Pattern):
            matches = [index for name, index in self._index_by_name.items() if pattern.search(name)]
        elif pattern in self._index_by_name:
            matches = [self._index_by_name[pattern]]
        else:
            if pattern not in self._glob_cache:
                names = filter(re.compile(fnmatch.translate(pattern)).match, self._index_by_name)
                self._glob_cache[pattern] = [self._index_by_name[name] for name in names]
            matches = self._glob_cache[pattern]
        if not matches:
            suggestions = get_close_matches(str(pattern), self._index_by_name, n=1)
            hint = f" Did you mean {suggestions[0]!r}?" if suggestions else ""
            raise ValueError(f"Unknown column {pattern!r}: no column name of X matches it.{hint}")
        return matches
