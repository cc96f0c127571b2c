"""Normalise the sequencing counts of a training table, and describe that for the terminal and the report."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from mklstudy.datasets.dataset import Dataset
from mklstudy.io.joining import TABLE_VIEW, JoinedFeatures
from mklstudy.messages import format_examples
from mklstudy.quality_checks.confounding import predicts_target
from mklstudy.user_data.count_detection import find_count_blocks
from mklstudy.user_data.counts import DepthNormalizer
from mklstudy.user_data.summary import NormalizedCounts

DEPTH_ALPHA = 0.01


@dataclass(frozen=True)
class Normalization:
    """The normaliser and the summary of each block of counts, and lines for the terminal."""

    normalizers: list[DepthNormalizer] = field(default_factory=list)
    summaries: list[NormalizedCounts] = field(default_factory=list)
    messages: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def normalize_counts(joined: JoinedFeatures, view_types: Mapping[str, str], dataset: Dataset) -> Normalization:
    """Normalise in place the columns of `joined.values` that are counts, by detection or by `view_types`.

    `dataset` has the target. If the depth predicts it, the features that reveal the depth through noise are masked.
    """
    result = Normalization()
    for views, columns, excluded_columns in find_count_blocks(joined, view_types):
        normalizer, name = DepthNormalizer.fit(joined.values, columns, views), views[0] if views else TABLE_VIEW
        if is_confounded := predicts_target(normalizer.compute_depths(joined.values), dataset, DEPTH_ALPHA):
            normalizer = normalizer.mask_noisy_columns(joined.values)
        depths = normalizer.normalize_in_place(joined.values)
        summary = NormalizedCounts(
            views=views,
            n_columns=len(columns),
            is_declared=name in view_types,
            min_depth=np.min(depths[depths > 0]),
            max_depth=np.max(depths[depths > 0]),
            unit=normalizer.unit,
            method=normalizer.method,
        )
        message = (
            f"{normalizer.subject} has raw sequencing counts ({summary.min_depth:,.0f} to {summary.max_depth:,.0f} "
            f"reads per sample). Each sample is normalised for depth, to {normalizer.unit}."
        )
        if names := [joined.names[joined.used_indices[column]] for column in excluded_columns]:
            message += f" Not counts, and unchanged: {format_examples(names, 10)}."
        if not summary.is_declared:
            message += f" If the totals are meaningful, add --view-type {shlex.quote(f'{name}=numeric')}."
        result.normalizers.append(normalizer)
        result.summaries.append(summary)
        result.messages.append(message)
        if is_confounded:
            warning = f"{normalizer.subject} has a sequencing depth that is associated with the target."
            if normalizer.masked_columns:
                warning += f" Left out, as they reveal the depth: {normalizer.describe_masked_columns()}."
            advice = " If sites or batches differ in depth, give --site." if dataset.sites is None else ""
            result.warnings.append(warning + advice)
        result.warnings.extend(normalizer.describe_low_depths(depths))
    return result
