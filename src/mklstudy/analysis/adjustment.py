"""Adjustment for the covariates and the site, by projection on a flexible basis of them.

Both the target and the tested variable are residualized, so the bias of their covariance is the product of the two
approximation errors (Shah and Peters' generalized covariance measure). Its variance is estimated from each group's own
residuals, which is valid if the noise depends on the covariates or the site.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg, stats
from sklearn.preprocessing import SplineTransformer

from mklstudy.datasets.dataset import COVARIATE_VIEW, Dataset
from mklstudy.evaluation.encoding import TableEncoder

SITE_COLUMN = "\0site"  # The null character keeps it apart from a user's column names.
_SINGLE_VIEW = "all"
_N_KNOTS, _MAX_STEPS, _MAX_CANDIDATES = 5, 100, 2000
_MIN_SAMPLES_PER_TERM, _MAX_SELECTED_TERMS = 3, 30
_TOLERANCE = 1e-6


def separate_covariates(dataset: Dataset) -> Dataset:
    """Return `dataset` without its sites, and with only the candidate views in `views`."""
    if not dataset.covariates and dataset.sites is None:
        return dataset
    views = {
        name: columns for name, columns in dataset.views.items() if name != COVARIATE_VIEW or not dataset.covariates
    }
    return replace(dataset, views=views or {_SINGLE_VIEW: list(range(len(dataset.columns)))}, sites=None)


def append_site_covariate(dataset: Dataset) -> Dataset:
    """Return `separate_covariates(dataset)`, with the site, if any, as a last, categorical covariate."""
    separated = separate_covariates(dataset)
    if dataset.sites is None:
        return separated
    return replace(
        separated,
        values=np.column_stack([dataset.values, dataset.sites.astype(np.result_type(dataset.values, np.float32))]),
        columns=[*dataset.columns, SITE_COLUMN],
        categories=dataset.categories | {SITE_COLUMN: dataset.site_names},
        covariates=[*dataset.covariates, len(dataset.columns)],
        sites=dataset.sites,
    )


class CovariateTerms(NamedTuple):
    """Functions of the covariates, each with shape (n_samples, n_terms).

    Attributes:
        linear: The standardized numeric covariates, and indicators of the levels and of missing values.
        splines: Cubic B-splines of `quantiles`.
        quantiles: The rank, scaled to (0, 1], of each numeric covariate with more than two values.
    """

    linear: np.ndarray
    splines: np.ndarray
    quantiles: np.ndarray

    @classmethod
    def from_dataset(cls, dataset: Dataset, indices: np.ndarray) -> Self:
        """Encode the covariates of the samples at `indices`."""
        names = [dataset.columns[column] for column in dataset.covariates]
        encoder = TableEncoder([index for index, name in enumerate(names) if name in dataset.categories])
        linear = encoder.fit_transform(
            dataset.values[np.ix_(indices, np.array(dataset.covariates, int))].astype(np.float64)
        )
        continuous = [index for index in range(len(encoder.numeric_)) if len(np.unique(linear[:, index])) > 2]
        quantiles = stats.rankdata(linear[:, continuous], axis=0) / len(indices)
        splines = SplineTransformer(_N_KNOTS, include_bias=False).fit_transform(quantiles) if continuous else quantiles
        return cls(linear, splines, quantiles)

    def make_candidates(self) -> np.ndarray:
        """Return the splines, step functions and pairwise interactions, of which there is a bounded number."""
        n_samples, n_continuous = self.quantiles.shape
        thresholds = np.linspace(0, 1, min(_MAX_STEPS, _MAX_CANDIDATES // max(n_continuous, 1)), endpoint=False)
        steps = (self.quantiles[:, :, None] > thresholds).reshape(n_samples, -1)
        factors = np.hstack([self.linear, self.splines])[:, :_MAX_CANDIDATES]
        products = self.linear[:, : _MAX_CANDIDATES // max(factors.shape[1], 1), None] * factors[:, None]
        return np.hstack([self.splines, steps, products.reshape(n_samples, -1)])


@dataclass(frozen=True)
class Adjustment:
    """The projection that removes the covariates. `basis` is orthonormal, with shape (n_samples, n_terms)."""

    basis: np.ndarray

    @classmethod
    def fit(cls, terms: CovariateTerms, responses: np.ndarray) -> Self:
        """Span the linear terms, the splines if the samples suffice, and the candidates that predict any response.

        `responses` has shape (n_samples, n_responses). Candidates are added by forward selection while their squared
        t-statistic exceeds 2 log(n_candidates), which noise rarely does.
        """
        n_samples, max_terms = len(responses), len(responses) // _MIN_SAMPLES_PER_TERM
        has_splines = terms.linear.shape[1] + terms.splines.shape[1] <= max_terms
        design = np.hstack([np.ones((n_samples, 1)), terms.linear, *[terms.splines] * has_splines])
        adjustment, candidates = cls(linalg.orth(design, _TOLERANCE)), terms.make_candidates()
        for _ in range(_MAX_SELECTED_TERMS if candidates.size else 0):
            candidates, responses = (_scale_to_unit_norm(adjustment.residualize(X)) for X in (candidates, responses))
            statistics = np.square(candidates.T @ responses).max(axis=1) * (n_samples - adjustment.basis.shape[1])
            if statistics.max() <= 2 * np.log(1 + len(statistics)):
                break
            adjustment = cls(np.column_stack([adjustment.basis, candidates[:, statistics.argmax()]]))
        return adjustment

    def residualize(self, X: np.ndarray) -> np.ndarray:
        """Return the residuals of `X`, (n_samples, n_features). A column that the basis spans becomes exactly zero."""
        centered = X - X.mean(axis=0, dtype=np.float64)
        residuals = centered - self.basis @ (self.basis.T @ centered)
        return residuals * (np.linalg.norm(residuals, axis=0) > _TOLERANCE * np.linalg.norm(X, axis=0))

    def correct_leverage(self, residuals: np.ndarray, cv_groups: np.ndarray) -> np.ndarray:
        """Undo the projection's shrinkage of `residuals`: multiply each group's by (I − H_gg)^(−1/2), as in CR2."""
        corrected = residuals.copy()
        for group in np.unique(cv_groups):
            in_group = cv_groups == group
            vectors, singular_values, _ = np.linalg.svd(self.basis[in_group], full_matrices=False)
            variances = 1 - np.square(singular_values)
            factors = np.where(variances > _TOLERANCE, variances, 1) ** -0.5 - 1
            corrected[in_group] += (vectors * factors) @ (vectors.T @ residuals[in_group])
        return corrected


def compute_conditional_pvalue(
    terms: CovariateTerms, scores: np.ndarray, targets: np.ndarray, cv_groups: np.ndarray
) -> float:
    """Return the one-sided p-value of a positive covariance of `scores` and `targets`, given the covariates.

    Both have shape (n_samples, n_targets).
    """
    adjustment, groups = (
        Adjustment.fit(terms, np.hstack([targets, scores])),
        np.unique(cv_groups, return_inverse=True)[1],
    )
    scores, targets = adjustment.residualize(scores), adjustment.residualize(targets)
    group_sums = np.bincount(groups, (scores * adjustment.correct_leverage(targets, groups)).sum(axis=1))
    if len(group_sums) < 2 or not np.ptp(group_sums):
        return 1.0
    standard_error = group_sums.std(ddof=1) * np.sqrt(len(group_sums))
    return float(stats.t.sf(np.vdot(scores, targets) / standard_error, len(group_sums) - 1))


def _scale_to_unit_norm(X: np.ndarray) -> np.ndarray:
    norms = np.linalg.norm(X, axis=0)
    return X / np.where(norms > 0, norms, 1)
