"""The findings on a dataset's views and columns that need additional fits of automatic MKL."""

import math

import numpy as np
from scipy.linalg import eigh
from sklearn.preprocessing import KernelCenterer

from mklstudy.analysis import stability, view_ablation
from mklstudy.analysis.adjustment import append_site_covariate, separate_covariates
from mklstudy.analysis.baselines import assess_cohort
from mklstudy.analysis.records import ColumnRanking, ColumnStatistics, Explanation, SampleMap
from mklstudy.datasets.dataset import Dataset
from mklstudy.evaluation.splits import compute_cv_groups, subsample_stratified

MAX_SAMPLES = 1500
LARGE_DATASET_CELLS, LARGE_DATASET_FOLDS = 30_000_000, 3
N_TOP_COLUMNS = 20


def explain_dataset(dataset: Dataset, *, folds: int, seed: int, alpha: float) -> Explanation:
    """Assess the views, the columns and the learned kernel, on a stratified subsample of about `MAX_SAMPLES`.

    The findings on the views and columns are conditional on the covariates and the site.
    """
    cv_groups, view_mask = compute_cv_groups(dataset), view_ablation.compute_view_mask(dataset)
    missingness = view_ablation.score_missingness(
        view_ablation.CrossValidator(dataset, cv_groups, folds, seed), view_mask, alpha
    )
    indices = subsample_stratified(dataset.task.get_strata(dataset.labels), cv_groups, MAX_SAMPLES, 2 * folds, seed)
    n_folds = min(folds, LARGE_DATASET_FOLDS) if len(indices) * len(dataset.columns) > LARGE_DATASET_CELLS else folds
    subset = dataset if len(indices) == len(cv_groups) else dataset.take(indices)
    validator, validator_without_site = (
        view_ablation.CrossValidator(convert(subset), cv_groups[indices], n_folds, seed)
        for convert in (append_site_covariate, separate_covariates)
    )
    is_multiview, subset_mask = len(validator.dataset.views) > 1, view_ablation.compute_view_mask(validator.dataset)
    explanation = Explanation(
        n_samples_by_view=dict(zip(dataset.views, view_mask.sum(axis=0).tolist(), strict=False)),
        missingness=missingness,
        n_samples=len(indices),
        n_folds=min(n_folds, len(np.unique(validator.cv_groups))),
        views=view_ablation.score_views(validator, subset_mask, alpha) if is_multiview else [],
        combination=view_ablation.score_combination(validator, subset_mask, alpha) if is_multiview else None,
        columns=_rank_columns(validator),
        sample_map=_project_samples(validator_without_site, indices),
    )
    if not validator.dataset.covariates:
        return explanation
    return explanation.replace(cohort=assess_cohort(validator, validator_without_site, indices, alpha))


def _rank_columns(validator: view_ablation.CrossValidator) -> ColumnRanking | None:
    """Rank the columns by their importance in the model and their univariate association with the target."""
    dataset, all_samples = validator.dataset, np.ones(len(validator.cv_groups), bool)
    splits = validator.make_splits(all_samples)
    pairwise_columns = [index for name in dataset.pairwise for index in dataset.views[name]]  # These are samples.
    features = np.setdiff1d(np.arange(len(dataset.columns)), [*pairwise_columns, *dataset.covariates])
    if not (splits and len(features)):
        return None
    importances = np.array([fold.importances for fold in validator.fit_folds(list(dataset.views), all_samples)])
    associations = stability.compute_associations(dataset, validator.cv_groups, splits, validator.seed)
    order = _argsort_columns(dataset, importances, associations)
    order, top_k = order[np.isin(order, features)], min(N_TOP_COLUMNS, math.ceil(len(features) / 4))
    is_in_top = (importances >= np.sort(importances[:, features], axis=1)[:, [-top_k]]) & (importances > 0)
    arrays = associations._asdict() | {
        "correlation": associations.correlation.round(4),
        "explained_variance": associations.explained_variance.round(6),
        "column_index": np.arange(len(dataset.columns)),
        "is_stable": associations.is_stable,
        "importance": importances.mean(axis=0).round(9),
        "min_importance": importances.min(axis=0).round(9),
        "max_importance": importances.max(axis=0).round(9),
        "folds_in_top": is_in_top.sum(axis=0),
    }
    del arrays["is_testable"]
    statistics = ColumnStatistics(**{name: array[order].tolist() for name, array in arrays.items()})
    return ColumnRanking(n_folds=len(splits), top_k=top_k, statistics=statistics, is_testable=associations.is_testable)


def _argsort_columns(dataset: Dataset, importances: np.ndarray, associations: stability.Associations) -> np.ndarray:
    """Order the stable columns before the others, each by the mean of `importances` of shape (n_folds, n_features).

    Small importances are noisier than a t-test, so an unstable column is ranked by its univariate explained variance
    if that is larger. This does not apply to a view that has no stable column and that most folds do not use.
    """
    is_stable, explained_variance = associations.is_stable, associations.explained_variance
    in_informative_view = np.full(len(dataset.columns), not dataset.views)
    for columns in dataset.views.values():
        in_informative_view[columns] |= is_stable[columns].any() or importances[:, columns].any(axis=1).mean() > 0.5
    scores = np.maximum(importances.mean(axis=0), np.where(in_informative_view & ~is_stable, explained_variance, 0))
    return np.lexsort((-explained_variance, -scores, ~is_stable))


def _project_samples(validator: view_ablation.CrossValidator, sample_indices: np.ndarray) -> SampleMap:
    """Compute kernel PCA with two components, using the kernel learned on all of the validator's samples."""
    n_samples = len(sample_indices)
    model, columns = validator.fit_model(list(validator.dataset.views), np.arange(n_samples))
    kernel = KernelCenterer().fit_transform(model.kernel_matrix(validator.dataset.values[:, columns]))
    eigenvalues, eigenvectors = eigh(kernel, subset_by_index=(n_samples - 2, n_samples - 1))
    eigenvalues = eigenvalues[::-1].clip(0)
    points, ratios = (eigenvectors[:, ::-1] * np.sqrt(eigenvalues)).round(6), eigenvalues / max(kernel.trace(), 1e-12)
    return SampleMap(points=points.tolist(), variance_ratios=ratios.tolist(), sample_indices=sample_indices.tolist())
