"""Decide which columns are raw sequencing counts, whose total in a sample is a nuisance rather than a measurement."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from mklstudy.datasets.dataset import COVARIATE_VIEW
from mklstudy.errors import InputError, format_suggestion
from mklstudy.io.joining import TABLE_VIEW, JoinedFeatures
from mklstudy.messages import format_examples
from mklstudy.quality_checks.sampling import subsample_evenly

VIEW_TYPES = ("counts", "numeric")
MAX_SAMPLES = 300  # The decision is based on this many.
MIN_FEATURES, MIN_FEATURES_IF_WIDE, MIN_DETECTED_FEATURES = 30, 200, 10
MIN_DEPTH = 500
MIN_WHOLE_FRACTION = 0.5  # RSEM and salmon divide ambiguous reads among the genes.
MAX_CEILING_FRACTION, MAX_ROUND_FRACTION, MAX_LOW_COUNT = 0.05, 0.7, 1000
MIN_ABUNDANCE_RATIO, MIN_ZERO_FRACTION = 4, 0.2
MIN_DEPTH_CORRELATION = 0.7
MIN_DEPTH_VARIATION, MIN_TOP_DECILE_SHARE = 0.15, 0.35
MIN_SLOPE_Z_SCORE = 4


class CountBlock(NamedTuple):
    """The `columns` of one sequencing library, the `views` that they form, and those views' other numeric columns."""

    views: list[str]
    columns: np.ndarray
    excluded_columns: np.ndarray


def find_count_blocks(joined: JoinedFeatures, view_types: Mapping[str, str]) -> list[CountBlock]:
    """Return disjoint blocks: first those that `view_types` (--view-type) declares, then the detected ones."""
    views = joined.views or {TABLE_VIEW: list(range(len(joined.used_indices)))}
    _check_view_types(joined, views, view_types)
    is_numeric = np.array([index not in joined.inferences for index in joined.used_indices])
    is_nonnegative = np.fmin.reduce(joined.values, axis=0) >= 0
    is_available, sample = is_numeric & is_nonnegative, subsample_evenly(joined.values, MAX_SAMPLES)
    for name, view in views.items():
        is_pairwise = name in joined.view_files and joined.view_files[name].pairwise_kind
        if view_types.get(name) == "numeric" or is_pairwise or (name == COVARIATE_VIEW and joined.covariates):
            is_available[view] = False
    remainder = set(views.get(joined.remainder_view or "", ()) if joined.views else views[TABLE_VIEW])

    declared = [name for name in views if view_types.get(name) == "counts"]
    for name in declared:
        negative = [joined.names[joined.used_indices[i]] for i in views[name] if not is_nonnegative[i]]
        if negative and not remainder.issuperset(views[name]):
            raise InputError(f"--view-type {name}=counts: there are negative values in {format_examples(negative)}.")
        if is_available[views[name]].sum() < 2:
            raise InputError(f"--view-type {name}=counts needs at least two columns of non-negative numbers.")
    n_table_columns, blocks = len(joined.main.used_indices), []
    for names in (declared, [name for name in views if name not in view_types]):
        table_views = {name: views[name] for name in names if views[name][-1] < n_table_columns}
        file_views = sorted(set(names) - set(table_views), key=lambda name: (-len(views[name]), name))
        for library in [*([name] for name in file_views), *_pool_views(sample, table_views, is_available)]:
            members = np.unique(np.concatenate([views[name] for name in library]))
            columns = _drop_measurements(sample, members[is_available[members]], remainder)
            is_majority = 2 * len(columns) > is_numeric[members].sum()
            if len(columns) > 1 and (names is declared or (is_majority and are_counts(sample[:, columns]))):
                excluded = np.setdiff1d(members[is_numeric[members]], columns)
                blocks.append(CountBlock(library if joined.views else [], columns, excluded))
                is_available[columns] = False
    return blocks


def _check_view_types(joined: JoinedFeatures, views: Mapping[str, list[int]], view_types: Mapping[str, str]) -> None:
    for name, view_type in view_types.items():
        if view_type not in VIEW_TYPES:
            raise InputError(f"--view-type takes NAME=counts or NAME=numeric, not {name}={view_type}.")
        if name not in views:
            raise InputError(f"--view-type: there is no view {name!r}. {format_suggestion(name, views)}")
        if view_type == "counts" and name in joined.view_files and (kind := joined.view_files[name].pairwise_kind):
            raise InputError(f"--view-type {name}=counts: the view is a {kind} matrix, which has no sequencing depth.")


def _pool_views(values: np.ndarray, views: Mapping[str, list[int]], is_available: np.ndarray) -> list[list[str]]:
    """Group the views whose totals are correlated, as those of the pathways of one library are."""
    names = [name for name, columns in views.items() if is_available[columns].any()]
    if len(names) < 2:
        return [names] if names else []
    totals = np.array([np.nansum(values[:, views[name]], axis=1, where=is_available[views[name]]) for name in names])
    is_whole = np.array([_compute_whole_fraction(values[:, views[name]]) >= MIN_WHOLE_FRACTION for name in names])
    # Samples that lack several views must not make their totals correlated.
    logs = np.ma.log(totals)
    is_linked = np.ma.filled(np.ma.corrcoef(logs) >= MIN_DEPTH_CORRELATION, False) & np.outer(is_whole, is_whole)
    n_components, labels = connected_components(is_linked, directed=False)
    return [[names[index] for index in np.flatnonzero(labels == label)] for label in range(n_components)]


def _drop_measurements(values: np.ndarray, columns: np.ndarray, remainder: set[int]) -> np.ndarray:
    """Drop the `columns` in `remainder`, the columns of no declared view, that are measurements beside counts.

    Such a column, as an age, has fractions where nearly all others have none, or is not proportional to the depth:
    its slope on the depth, both relative to their means, is nearer to 0 than to 1, and significantly below 1.
    """
    is_candidate = np.isin(columns, list(remainder))
    if not is_candidate.any():
        return columns
    counts = np.nan_to_num(values[:, columns])
    is_whole = (counts == np.rint(counts)).all(axis=0)
    is_dropped = ~is_whole & (is_whole.mean() >= 0.8)
    depths = counts.sum(axis=1, where=~is_dropped)
    counts, depths = counts[depths > 0], depths[depths > 0]
    if len(depths) > 2 and depths.std() > 0:
        x, y = depths / depths.mean() - 1, counts / np.maximum(counts.mean(axis=0), 1e-300) - 1
        slopes = x @ y / (x @ x)
        errors = np.sqrt(np.square(y - np.outer(x, slopes)).sum(axis=0) / (len(x) - 2) / (x @ x))
        is_dropped |= (slopes < 0.5) & (1 - slopes > MIN_SLOPE_Z_SCORE * errors) & counts.any(axis=0)
    return columns[~(is_candidate & is_dropped)]


def _compute_whole_fraction(values: np.ndarray) -> float:
    positive = values[values > 0]
    return float(np.mean(positive == np.rint(positive))) if len(positive) else 0.0


def are_counts(values: np.ndarray) -> bool:
    """Return True if the non-negative (n_samples, n_features) `values` look like raw sequencing counts."""
    counts = np.nan_to_num(values[np.nansum(values, axis=1) > 0])
    if len(counts) < 3 or counts.shape[1] < MIN_FEATURES or _compute_whole_fraction(counts) < MIN_WHOLE_FRACTION:
        return False
    depths, positive, means = counts.sum(axis=1), counts[counts > 0], counts.mean(axis=0)
    if np.median(depths) < MIN_DEPTH or np.median(np.count_nonzero(counts, axis=1)) < MIN_DETECTED_FEATURES:
        return False
    has_ceiling = np.mean(counts.max(axis=0) >= 0.95 * counts.max()) > MAX_CEILING_FRACTION  # Pixels, scores, genotypes
    are_doses = np.mean(positive % 5 == 0) > MAX_ROUND_FRACTION
    are_intensities = np.quantile(positive, 0.05) > MAX_LOW_COUNT
    is_normalized = depths.var() < 0.25 * depths.mean()  # Sampling alone gives a variance of at least the mean.
    if has_ceiling or are_doses or are_intensities or is_normalized:
        return False
    low_mean, high_mean = np.quantile(means[means > 0], [0.1, 0.9])
    top_decile_share = means[means >= high_mean].sum() / means.sum()
    # Where the totals hardly vary, the only sign of sequencing is that a few features have most of the reads.
    if depths.std() < MIN_DEPTH_VARIATION * depths.mean() and top_decile_share < MIN_TOP_DECILE_SHARE:
        return False
    has_abundance_range = high_mean >= MIN_ABUNDANCE_RATIO * low_mean
    halves = np.log1p(counts[:, ::2]).mean(axis=1), np.log1p(counts[:, 1::2]).mean(axis=1)
    has_common_factor = np.cov(*halves)[0, 1] > MIN_DEPTH_CORRELATION * halves[0].std(ddof=1) * halves[1].std(ddof=1)
    if counts.shape[1] >= MIN_FEATURES_IF_WIDE:
        return bool(has_abundance_range or has_common_factor)
    return bool(has_abundance_range and (has_common_factor or np.mean(counts == 0) >= MIN_ZERO_FRACTION))
