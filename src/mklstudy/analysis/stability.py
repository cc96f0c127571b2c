"""A permutation test for columns that are associated with the target in every fold.

The folds share most of their training samples, so they also agree on some noise columns. A column's statistic is
therefore its minimum association over the folds. It is compared with the maximum of that statistic over all columns
under permuted targets (Westfall and Young's max-T), which have the same overlap between folds.

With covariates, the columns and the target are residualized, and the null distribution is a wild bootstrap of the
target's residuals. These stay with their samples, so their variance may depend on the covariates.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.utils import gen_batches
from sklearn.utils.extmath import randomized_svd

from mklstudy.analysis.adjustment import Adjustment, CovariateTerms
from mklstudy.datasets.dataset import Dataset
from mklstudy.evaluation.splits import Split
from mklstudy.tasks.findings.explainers import get_explainer
from multikernel.preparation import ViewScaler

N_PERMUTATIONS, SIGNIFICANCE_LEVEL = 199, 0.01
_BATCH_CELLS = 4_000_000
_N_COMPONENTS = 3


class Associations(NamedTuple):
    """The association of each column with the target, given any covariates. The arrays have shape (n_features,).

    Attributes:
        correlation: With the explainer's encoded target; for classes, with the indicator of class `class_index`.
            For a categorical column, that of its level `level_index`.
        class_index: The positive class if binary, else the class with the strongest correlation; 0 for regression.
        level_index: The most strongly associated level of a categorical column; 0 for a numeric column.
        explained_variance: The fraction of the target's variance that a linear fit on the column explains.
        p_value: The family-wise p-value of the max-T test.
        is_testable: A scalar. False if not even a copy of the target would be significant, as with few groups.
    """

    correlation: np.ndarray
    class_index: np.ndarray
    level_index: np.ndarray
    explained_variance: np.ndarray
    p_value: np.ndarray
    is_testable: bool = True

    @property
    def is_stable(self) -> np.ndarray:
        """Whether each column is significant at `SIGNIFICANCE_LEVEL`."""
        return self.p_value <= SIGNIFICANCE_LEVEL


def compute_associations(dataset: Dataset, cv_groups: np.ndarray, splits: Sequence[Split], seed: int) -> Associations:
    """Return each column's association with the target, and test whether it is present in all `splits`."""
    categorical = [index for index, name in enumerate(dataset.columns) if name in dataset.categories]
    views = {name: columns for name, columns in dataset.views.items() if name not in dataset.pairwise}
    scaler = ViewScaler(views or None, categorical=categorical or None)
    X = scaler.fit_transform(dataset.values)
    targets, class_indices = get_explainer(dataset.task).encode_targets(dataset.labels)
    rng, total_variance = np.random.default_rng(seed), targets.var(axis=0).sum()
    adjustment = _fit_adjustment(dataset, X, targets, seed) if dataset.covariates else None
    targets = adjustment.residualize(targets) if adjustment else targets
    Y = _normalize_columns(targets)
    if adjustment:
        Y_permuted = _flip_signs(Y, adjustment.correct_leverage(Y, cv_groups), cv_groups, rng)
    else:
        Y_permuted = _permute_targets(Y, cv_groups, splits, rng)
    correlations, observed = np.empty((X.shape[1], Y.shape[1])), np.empty(X.shape[1])
    null_maxima = np.zeros(N_PERMUTATIONS)
    for batch in gen_batches(X.shape[1], max(1, _BATCH_CELLS // max(Y_permuted[0].size, len(X)))):
        X_batch = _normalize_columns(adjustment.residualize(X[:, batch]) if adjustment else X[:, batch])
        statistics = _compute_min_covariances(X_batch, Y_permuted, splits)
        correlations[batch], observed[batch] = X_batch.T @ Y, statistics[:, 0]
        null_maxima = np.maximum(null_maxima, statistics[:, 1:].max(axis=0))

    # A categorical column has one feature per level, and is represented by the one with the largest statistic.
    order = np.lexsort((-observed, scaler.sources_))
    columns, first_indices = np.unique(scaler.sources_[order], return_index=True)
    features = order[first_indices]
    correlations, variances = correlations[features], targets.var(axis=0)
    best_targets = np.abs(correlations).argmax(axis=1)

    zeros = np.zeros(len(dataset.columns))  # The defaults, for a column that is in no view.
    result = Associations(zeros.copy(), zeros.astype(int), zeros.astype(int), zeros.copy(), np.ones_like(zeros))
    result.correlation[columns] = correlations[np.arange(len(columns)), best_targets]
    result.class_index[columns] = class_indices[best_targets]
    result.explained_variance[columns] = np.square(correlations) @ variances / total_variance
    result.p_value[columns] = _compute_p_values(observed[features], null_maxima)
    for index in np.flatnonzero(np.isin(columns, categorical)):
        sample_with_level = X[:, features[index]].argmax()
        result.level_index[columns[index]] = np.nan_to_num(dataset.values[sample_with_level, columns[index]])
    ideal = _compute_min_covariances(Y, Y_permuted, splits)  # The statistics of columns that equal the target.
    min_p_value = _compute_p_values(ideal[:, 0], np.maximum(null_maxima, ideal[:, 1:].max(axis=0))).min()
    return result._replace(is_testable=bool(min_p_value <= SIGNIFICANCE_LEVEL or result.is_stable.any()))


def _fit_adjustment(dataset: Dataset, X: np.ndarray, targets: np.ndarray, seed: int) -> Adjustment:
    """Select the functions of the covariates that predict the target or a leading principal component of `X`."""
    components = randomized_svd(X, min(_N_COMPONENTS, *X.shape), n_iter=2, random_state=seed)[0]
    return Adjustment.fit(CovariateTerms.from_dataset(dataset, np.arange(len(X))), np.hstack([targets, components]))


def _compute_p_values(observed: np.ndarray, null_maxima: np.ndarray) -> np.ndarray:
    n_exceedances = N_PERMUTATIONS - np.searchsorted(np.sort(null_maxima), observed * (1 - 1e-5))
    return (1 + n_exceedances) / (1 + N_PERMUTATIONS)


def _normalize_columns(X: np.ndarray) -> np.ndarray:
    """Center each column and scale it to unit norm, as float32. A constant column becomes zero."""
    centered = X - X.mean(axis=0)
    norms = np.linalg.norm(centered, axis=0)
    return (centered / np.where(norms > 1e-9, norms, np.inf)).astype(np.float32)


def _permute_targets(
    Y: np.ndarray, cv_groups: np.ndarray, splits: Sequence[Split], rng: np.random.Generator
) -> np.ndarray:
    """Return `Y` followed by its permutations, with shape (n_samples, 1 + N_PERMUTATIONS, n_targets).

    Independent samples are permuted within their fold. Groups differ in size, so their signs are flipped instead.
    """
    if len(np.unique(cv_groups)) < len(cv_groups):
        return _flip_signs(Y, Y, cv_groups, rng)
    Y_permuted = np.repeat(Y[:, None], 1 + N_PERMUTATIONS, axis=1)
    for _, test in splits:
        Y_permuted[test, 1:] = Y[rng.permuted(np.repeat(test[:, None], N_PERMUTATIONS, axis=1), axis=0)]
    return Y_permuted


def _flip_signs(Y: np.ndarray, residuals: np.ndarray, cv_groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return `Y` followed by copies of `residuals` with a random sign for each group, shaped as `_permute_targets`."""
    groups = np.unique(cv_groups, return_inverse=True)[1]
    signs = rng.choice(np.array([-1, 1], np.float32), (groups.max() + 1, N_PERMUTATIONS, 1))[groups]
    return np.concatenate([Y[:, None], residuals[:, None] * signs], axis=1)


def _compute_min_covariances(X: np.ndarray, Y_permuted: np.ndarray, splits: Sequence[Split]) -> np.ndarray:
    """Return the minimum over the training folds of the squared covariance, summed over the targets.

    `X` has shape (n_samples, n_features), `Y_permuted` has shape (n_samples, 1 + N_PERMUTATIONS, n_targets), and the
    result has shape (n_features, 1 + N_PERMUTATIONS).
    """
    Y_flat = Y_permuted.reshape(len(Y_permuted), -1)
    test_products = [X[test].T @ Y_flat[test] for _, test in splits]
    total = sum(test_products)
    squared_covariances = [
        np.square((total - products) / len(train)).reshape(-1, *Y_permuted.shape[1:]).sum(axis=2)
        for products, (train, _) in zip(test_products, splits, strict=True)
    ]
    return np.minimum.reduce(squared_covariances)
