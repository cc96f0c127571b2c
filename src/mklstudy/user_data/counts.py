"""Normalisation of raw sequencing counts for depth. Each sample is transformed independently of the others.

A count x of a sample with the total `depth` becomes log2(1 + m), where m = x * reference_depth / depth. The reference
is the depth of a shallow training sample, and m below DETECTION_LIMIT becomes 0. Deep samples would otherwise differ
from shallow ones in detecting more of the rare features.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from mklstudy.io.schema import decode_floats, encode_floats, indices_to_runs, runs_to_indices
from mklstudy.io.table import make_batches
from mklstudy.messages import pluralize

REFERENCE_QUANTILE = 0.1
# In reads at the reference depth. In negative binomial simulations with a fourfold difference in depth and up to 64%
# zeros, 1 to 2% of the features then differ at p < 0.01, against up to 39% without a limit and 64% for log CPM.
DETECTION_LIMIT = 0.3
MIN_DEPTH_RATIO = 0.1  # A new sample below this fraction of the reference depth is pointed out.
MAX_LOG_COUNT = 30
LOW_COUNT, MAX_NOISE_SHARE = 10, 0.2


@dataclass(frozen=True)
class DepthNormalizer:
    """The normalisation of the columns of one sequencing library.

    Attributes:
        views: The views that the columns form; empty if the table has no views.
        columns: (n_columns,) their indices.
        reference_depth: The number of reads to which each sample is scaled.
        shares: (n_columns,) each column's mean fraction of the reads, which extrapolates a total with missing values.
        masked_columns: The indices of the columns that count towards the total, but are then set to 0.
    """

    views: list[str]
    columns: np.ndarray
    reference_depth: float
    shares: np.ndarray
    masked_columns: list[int] = field(default_factory=list)

    @classmethod
    def fit(cls, values: np.ndarray, columns: np.ndarray, views: Iterable[str]) -> Self:
        """Estimate the parameters from `columns` of the raw (n_samples, n_features) `values`."""
        sums, n_observed = np.zeros((2, len(columns)))
        for rows in make_batches(len(values), len(columns)):
            counts = values[rows][:, columns]
            sums += np.nansum(counts, axis=0)
            n_observed += (~np.isnan(counts)).sum(axis=0)
        means = sums / np.maximum(n_observed, 1)
        shares = (means / means.sum()).astype(np.float32).astype(float)  # The precision of the schema.
        depths = cls([], columns, 1.0, shares).compute_depths(values)
        reference_depth = float(f"{np.quantile(depths[depths > 0], REFERENCE_QUANTILE):.2g}")
        return cls(list(views), columns, reference_depth, shares)

    @classmethod
    def from_schema(cls, entry: dict[str, Any]) -> Self:
        """Invert `to_schema`."""
        columns, shares = runs_to_indices(entry["columns"]), decode_floats(entry["shares"])
        return cls(entry["views"], columns, entry["reference_depth"], shares, entry.get("masked_columns", []))

    def to_schema(self) -> dict[str, Any]:
        """Return an entry of the schema's `counts`."""
        return vars(self) | {"columns": indices_to_runs(self.columns.tolist()), "shares": encode_floats(self.shares)}

    @property
    def subject(self) -> str:
        """The name of the columns at the start of a sentence."""
        if len(self.views) > 1:
            return f"The set of {len(self.views):,} views {self.views[0]!r} to {self.views[-1]!r}"
        return f"View {self.views[0]!r}" if self.views else "The table"

    @property
    def unit(self) -> str:
        """The unit of the normalised values."""
        return f"log2(1 + reads per {self.reference_depth:,.10g})"

    @property
    def method(self) -> str:
        """The transformation, as a clause whose subject is the counts."""
        return (
            f"were scaled in each sample to a total of {self.reference_depth:,.10g} reads, set to 0 below "
            f"{DETECTION_LIMIT} reads, and transformed by log2(1 + x)"
        ) + (f", after excluding {self.describe_masked_columns()}" if self.masked_columns else "")

    def describe_masked_columns(self) -> str:
        """Return a noun phrase for `masked_columns`."""
        count = pluralize(len(self.masked_columns), "feature")
        return f"{count} with under {LOW_COUNT} reads on average and much sampling noise"

    def mask_noisy_columns(self, values: np.ndarray) -> Self:
        """Return a copy that masks the low counts in the raw `values` whose variance is largely sampling noise.

        Scaling equalises the means of deep and shallow samples but not this noise, from which a nonlinear model can
        infer the depth. Nothing is masked if that would leave fewer than a tenth of the columns.
        """
        depths = self.compute_depths(values)
        rows = np.flatnonzero(depths > 0)
        factors, is_noisy = self.reference_depth / depths[rows, None], np.zeros(len(self.columns), bool)
        for batch in make_batches(len(self.columns), len(rows)):
            scaled = np.ma.masked_invalid(values[np.ix_(rows, self.columns[batch])] * factors)
            poisson_variances = (scaled * factors).mean(axis=0)
            is_low = scaled.mean(axis=0) < LOW_COUNT
            is_noisy[batch] = np.ma.filled(is_low & (poisson_variances > MAX_NOISE_SHARE * scaled.var(axis=0)), False)
        return replace(self, masked_columns=self.columns[is_noisy].tolist() if is_noisy.mean() <= 0.9 else [])

    def compute_depths(self, values: np.ndarray) -> np.ndarray:
        """Return the (n_samples,) total reads in the raw `values`; NaN for a sample whose counts are all missing."""
        depths = np.empty(len(values))
        for rows in make_batches(len(values), len(self.columns)):
            counts = np.ascontiguousarray(values[rows][:, self.columns])
            observed_share = np.where(np.isnan(counts), 0, self.shares).sum(axis=1) / self.shares.sum()
            depths[rows] = np.nansum(counts, axis=1) / np.where(observed_share > 0, observed_share, np.nan)
        return depths

    def normalize_in_place(self, values: np.ndarray) -> np.ndarray:
        """Normalise `columns` of `values` and return the depths. A sample without reads gets missing values."""
        depths = self.compute_depths(values)
        factors = self.reference_depth / np.where(depths > 0, depths, np.nan)
        for rows in make_batches(len(values), len(self.columns)):
            scaled = values[rows][:, self.columns] * factors[rows, None]
            values[rows, self.columns] = np.log2(1 + np.where(scaled < DETECTION_LIMIT, 0, scaled))
        values[:, self.masked_columns] *= 0  # Missing values stay missing.
        return depths

    def describe_low_depths(self, depths: np.ndarray) -> list[str]:
        """Return messages on the samples with no reads, or with too few to be comparable."""
        messages, limit = [], MIN_DEPTH_RATIO * self.reference_depth
        if n_empty := int(np.sum(depths == 0)):
            messages.append(f"{self.subject} has no reads in {pluralize(n_empty, 'sample')}, and is missing there.")
        if n_shallow := int(np.sum((depths > 0) & (depths < limit))):
            messages.append(
                f"{self.subject} has under {limit:,.10g} reads in {pluralize(n_shallow, 'sample')}, which is too few "
                f"to detect the features that {self.reference_depth:,.10g} reads do."
            )
        return messages

    def is_transformed(self, values: np.ndarray) -> bool:
        """Return True if new `values` look like logarithms or proportions rather than counts."""
        counts = values[:, self.columns]
        counts = counts[counts > 0]
        if self.reference_depth < MAX_LOG_COUNT:  # --view-type declared proportions to be counts.
            return False
        return bool(len(counts) and counts.max() <= MAX_LOG_COUNT and np.mean(counts != np.rint(counts)) > 0.5)
