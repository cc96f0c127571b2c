"""Prediction intervals for samples that lack views, calibrated by removing those views from validation samples.

A pattern is a boolean array of shape (n_views,) that is True for each missing view.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np

from mklstudy.tasks.calibration import compute_conformal_half_width

_MAX_ENUMERATED_VIEWS, _N_RANDOM_PATTERNS, _MAX_SINGLE_VIEW_PATTERNS = 6, 64, 200
_MIN_SAMPLES = 20

# A function from encoded values to predictions, with the values and the targets of its validation samples.
ValidationFold = tuple[Callable[[np.ndarray], np.ndarray], np.ndarray, np.ndarray]


def find_missing_views(values: np.ndarray, views: Iterable[Sequence[int]]) -> np.ndarray:
    """Return the pattern of each sample of `values`, with shape (n_samples, n_views)."""
    is_missing = np.isnan(values)
    return np.column_stack([is_missing[:, columns].all(axis=1) for columns in views])


def list_patterns(observed: np.ndarray, *, include_unobserved: bool) -> np.ndarray:
    """Return the distinct patterns to calibrate, given those in `observed`, of shape (n_samples, n_views).

    The unobserved patterns are all possible ones or, with many views, each view alone missing, each view alone
    present, and a random sample. They also replace `observed` if that has too many distinct patterns.
    """
    n_views, rng = observed.shape[1], np.random.default_rng(0)
    observed, counts = np.unique(observed, axis=0, return_counts=True)
    patterns = [observed[np.argsort(-counts, kind="stable")[:_N_RANDOM_PATTERNS]], np.ones((1, n_views), bool)]
    if include_unobserved or len(observed) > _N_RANDOM_PATTERNS:
        if n_views <= _MAX_ENUMERATED_VIEWS:
            return np.array(list(product([False, True], repeat=n_views)))
        single = np.eye(min(n_views, _MAX_SINGLE_VIEW_PATTERNS), n_views, dtype=bool)
        random = rng.random((_N_RANDOM_PATTERNS, n_views)) < np.linspace(0, 1, _N_RANDOM_PATTERNS)[:, None]
        patterns += [single, ~single, random]
    return np.unique(np.vstack(patterns), axis=0)


@dataclass(frozen=True)
class MissingViewIntervals:
    """The half-width of the prediction interval for each pattern. The field names are stored in saved models.

    Attributes:
        views: The column indices of each view.
        patterns: Shape (n_patterns, n_views). It includes the pattern in which all views are missing.
        half_widths: Shape (n_patterns,).
    """

    views: list[list[int]]
    patterns: np.ndarray
    half_widths: np.ndarray

    @classmethod
    def fit(cls, views: list[list[int]], patterns: np.ndarray, folds: Iterable[ValidationFold], scale: float) -> Self:
        """Calibrate each pattern on the validation samples that lack no other view, or on all if those are too few.

        `scale` converts the residuals to the unit of the target.
        """
        residuals, observed = [], []
        for predict, values, y in folds:
            residuals.append([predict(_remove_views(values, views, pattern)) - y for pattern in patterns])
            observed.append(find_missing_views(values, views))
        masks = [~np.vstack(observed)[:, ~pattern].any(axis=1) for pattern in patterns]
        half_widths = [
            compute_conformal_half_width(row[mask] if mask.sum() >= _MIN_SAMPLES else row)
            for row, mask in zip(np.hstack(residuals), masks, strict=True)
        ]
        return cls(views, patterns, scale * np.array(half_widths))

    def get_half_widths(self, values: np.ndarray) -> np.ndarray:
        """Return the half-width for each sample of `values`."""
        patterns, indices = np.unique(find_missing_views(values, self.views), axis=0, return_inverse=True)
        return np.array([self._get_half_width(pattern) for pattern in patterns])[indices.ravel()]

    def _get_half_width(self, pattern: np.ndarray) -> float:
        """Return the smallest half-width of the supersets of `pattern`, but at least that of each of its subsets."""
        is_superset, is_subset = self.patterns[:, pattern].all(axis=1), ~self.patterns[:, ~pattern].any(axis=1)
        return self.half_widths[is_subset].max(initial=self.half_widths[is_superset].min())


def _remove_views(values: np.ndarray, views: list[list[int]], pattern: np.ndarray) -> np.ndarray:
    values = values.astype(np.promote_types(values.dtype, np.float32))
    for index in np.flatnonzero(pattern):
        values[:, views[index]] = np.nan
    return values
