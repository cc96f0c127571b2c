"""Scores within each site, in which differences between the sites play no part."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mklstudy.analysis.intervals import Interval, Jackknife
from mklstudy.tasks.findings.predictions import Predictions

MIN_SITE_SAMPLES = 10


@dataclass(frozen=True)
class SiteScores:
    """The main score in each site that has `MIN_SITE_SAMPLES` and a defined score, and their mean weighted by size."""

    by_site: dict[int, Interval]
    mean: Interval | None


class SiteJackknife(Jackknife):
    """Intervals within sites. They cover other samples of the same sites, and not other sites."""

    def estimate_site_scores(self, repeats: Sequence[Predictions], sites: np.ndarray) -> SiteScores:
        """Score `repeats`, which have the same samples. `sites` has the site of every sample of the dataset."""
        sample_sites, by_site = sites[repeats[0].indices], {}
        for site in np.flatnonzero(np.bincount(sample_sites) >= MIN_SITE_SAMPLES).tolist():
            interval = self._estimate_mean([repeat.take(sample_sites == site) for repeat in repeats], sites)
            if not np.isnan(interval.value):
                by_site[site] = interval
        scored = [repeat.take(np.isin(sample_sites, list(by_site))) for repeat in repeats]
        return SiteScores(by_site, self._estimate_mean(scored, sites) if by_site else None)

    def _estimate_mean(self, repeats: Sequence[Predictions], sites: np.ndarray) -> Interval:
        value, variance = self._estimate_moments(
            repeats[0].indices, lambda mask: [_compute_mean_score(repeat.take(mask), sites) for repeat in repeats]
        )
        return self._make_interval(repeats[0].main_score_key, value, variance, repeats[0])


def _compute_mean_score(predictions: Predictions, sites: np.ndarray) -> float:
    """Return the mean of the sites' defined scores, weighted by their sizes; NaN if there is none."""
    sample_sites = sites[predictions.indices]
    present, sizes = np.unique(sample_sites, return_counts=True)
    scores = np.array([predictions.take(sample_sites == site).compute_main_score() for site in present])
    is_defined = ~np.isnan(scores)
    return float(np.average(scores[is_defined], weights=sizes[is_defined])) if is_defined.any() else np.nan
