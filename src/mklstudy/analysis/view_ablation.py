"""The score of each view alone and its contribution to the others, from fits of automatic MKL with and without it.

A view is trained and tested only on the samples that have it, so informative missingness does not raise its score.
`score_missingness` tests that separately. Throughout, `view_mask` is the result of `compute_view_mask`.
A dataset's `covariates` are in every model, and in none of its `views`; see `adjustment.separate_covariates`.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mklstudy.analysis.adjustment import SITE_COLUMN, CovariateTerms, compute_conditional_pvalue
from mklstudy.analysis.intervals import Jackknife
from mklstudy.analysis.records import CohortModel, Gain, GainVerdict, Missingness, ViewCombination, ViewScores
from mklstudy.datasets.dataset import Dataset, restrict_pairwise_views
from mklstudy.evaluation.splits import Split, make_folds
from mklstudy.tasks.findings.explainers import get_explainer
from mklstudy.tasks.findings.predictions import Predictions, concatenate_folds, make_predictions
from mklstudy.tasks.wording import get_wording

MAX_ABLATED_VIEWS, _N_BEST_ABLATED_VIEWS = 12, 3
_MIN_SAMPLES, _MIN_GROUPS = 20, 3


class FoldResult(NamedTuple):
    """The result of one fold's model.

    Attributes:
        predictions: The predictions for the test samples.
        inner_score: The leave-one-out main score on the training samples.
        importances: Shape (n_features,) of the dataset; zero for the columns that the model did not read.
    """

    predictions: Predictions
    inner_score: float
    importances: np.ndarray


def compute_view_mask(dataset: Dataset) -> np.ndarray:
    """Return whether each sample has any observed value in each view, with shape (n_samples, n_views)."""
    observed = ~np.isnan(dataset.values)
    return np.column_stack([observed[:, columns].any(axis=1) for columns in dataset.views.values() or [slice(None)]])


def _convert_to_slice(indices: np.ndarray) -> np.ndarray | slice:
    """Return consecutive `indices` as a slice, which the estimators read much faster, and others unchanged."""
    return slice(int(indices[0]), int(indices[-1]) + 1) if np.all(np.diff(indices) == 1) else indices


class CrossValidator:
    """Cross-validates automatic MKL on subsets of a dataset's views and samples, and caches the results."""

    def __init__(self, dataset: Dataset, cv_groups: np.ndarray, n_folds: int, seed: int) -> None:
        self.dataset, self.cv_groups, self.n_folds, self.seed = dataset, cv_groups, n_folds, seed
        self.explainer = get_explainer(dataset.task)
        self._cache: dict[tuple[tuple[str, ...], bytes], list[FoldResult]] = {}

    def make_splits(self, sample_mask: np.ndarray) -> list[Split]:
        """Return the folds of the samples in `sample_mask`, or an empty list if they are too few to train on."""
        indices, y = np.flatnonzero(sample_mask), self.dataset.labels
        n_splits = min(self.n_folds, len(np.unique(self.cv_groups[indices])))
        if n_splits < _MIN_GROUPS or len(indices) < min(_MIN_SAMPLES, len(sample_mask)):
            return []
        strata, rng = self.dataset.task.get_strata(y)[indices], np.random.default_rng(self.seed)
        if self.dataset.sites is not None:
            # Otherwise a site's mean target in the training folds is negatively correlated with that in the test
            # fold, which lowers the pooled score of the baseline.
            strata = np.unique(self.dataset.sites[indices] * (strata.max() + 1) + strata, return_inverse=True)[1]
        folds = make_folds(strata, self.cv_groups[indices], n_splits, rng, require_all_strata=False)
        splits = [(indices[train], indices[test]) for train, test in folds]
        return splits if all(self.explainer.can_fit(y[train]) for train, _ in splits) else []

    def fit_model(self, view_names: Sequence[str], train: np.ndarray) -> tuple[Any, np.ndarray]:
        """Fit on `view_names` and the covariates, or on all columns if there are neither. Also return the columns."""
        dataset = self.dataset
        selected = [*dataset.covariates, *(column for name in view_names for column in dataset.views[name])]
        columns = np.unique(selected) if selected else np.arange(len(dataset.columns))
        sample_columns = {name: indices[train] for name, indices in dataset.get_sample_columns().items()}
        train_views = restrict_pairwise_views(dataset.views, sample_columns)
        # The prefix avoids the name that the estimators reserve for the covariates.
        views = {f"view {name}": _convert_to_slice(np.searchsorted(columns, train_views[name])) for name in view_names}
        categorical = [
            index for index, column in enumerate(columns.tolist()) if dataset.columns[column] in dataset.categories
        ]
        model = self.explainer.mkl_estimator(
            views if selected else None,
            categorical=categorical or None,
            covariates=np.searchsorted(columns, dataset.covariates).tolist() or None,
            random_state=self.seed,
            verbose=False,
        )
        groups = self.cv_groups[train] if np.ptp(self.cv_groups[train]) else None
        y = dataset.task.to_estimator_target(dataset.labels[train])
        return model.fit(dataset.values[np.ix_(train, columns)], y, groups=groups), columns

    def fit_folds(self, view_names: Sequence[str], sample_mask: np.ndarray) -> list[FoldResult]:
        """Return the result of each fold of the samples in `sample_mask`."""
        key = (tuple(view_names), sample_mask.tobytes())
        if key not in self._cache:
            self._cache[key] = [self._fit_fold(view_names, *split) for split in self.make_splits(sample_mask)]
        return self._cache[key]

    def predict_out_of_fold(self, view_names: Sequence[str], sample_mask: np.ndarray) -> Predictions:
        """Return the pooled test predictions for the samples in `sample_mask`."""
        return concatenate_folds([fold.predictions for fold in self.fit_folds(view_names, sample_mask)])

    def predict_linear(self, X: np.ndarray, sample_mask: np.ndarray) -> Predictions:
        """Return the pooled test predictions of a penalized linear model on `X`, which has a row for every sample."""
        folds, explainer = [], self.explainer
        for train, test in self.make_splits(sample_mask):
            model = explainer.linear_estimator().fit(X[train], explainer.make_linear_target(self.dataset.labels[train]))
            folds.append(self.predict_samples(model, X[test], test))
        return concatenate_folds(folds)

    @cached_property
    def partial_validators(self) -> dict[CohortModel, "CrossValidator"]:
        """Validators with the same folds for the covariates alone and the site alone; empty unless there are both."""
        columns = self.dataset.covariates
        if len(columns) < 2 or self.dataset.columns[columns[-1]] != SITE_COLUMN:
            return {}
        datasets = {
            CohortModel.COVARIATES: replace(self.dataset, covariates=columns[:-1]),
            CohortModel.SITE: replace(self.dataset, covariates=columns[-1:]),
        }
        return {
            model: CrossValidator(dataset, self.cv_groups, self.n_folds, self.seed)
            for model, dataset in datasets.items()
        }

    def predict_baseline(self, sample_mask: np.ndarray) -> Predictions:
        """Return the test predictions of the best model on the covariates and the site, or on either alone.

        The candidates are automatic MKL, a linear model and an additive spline model. Selecting by the test score
        favors the baseline, and thus makes a gain conservative.
        """
        terms = CovariateTerms.from_dataset(self.dataset, np.arange(len(sample_mask)))
        candidates = [self.predict_out_of_fold([], sample_mask), self.predict_linear(terms.linear, sample_mask)]
        if terms.splines.size:
            candidates.append(self.predict_linear(np.hstack([terms.linear, terms.splines]), sample_mask))
        candidates += [validator.predict_baseline(sample_mask) for validator in self.partial_validators.values()]
        return max(candidates, key=lambda predictions: predictions.compute_main_score())

    def is_associated(self, predictions: Predictions, alpha: float, given: Predictions | None = None) -> bool:
        """Return whether `predictions` are associated with the target, given the covariates and the scores `given`."""
        terms = CovariateTerms.from_dataset(self.dataset, predictions.indices)
        if given:
            terms = terms._replace(linear=np.hstack([terms.linear, self.explainer.encode_predictions(given)]))
        scores, (targets, _) = (
            self.explainer.encode_predictions(predictions),
            self.explainer.encode_targets(predictions.y_true),
        )
        return compute_conditional_pvalue(terms, scores, targets, self.cv_groups[predictions.indices]) <= alpha / 2

    def estimate_gain(self, view_names: Sequence[str], sample_mask: np.ndarray, alpha: float) -> Gain:
        """Compare the covariates with and without `view_names`, on the samples in `sample_mask`.

        A view that only encodes the covariates or the site can still be easier to learn from than they are, as with
        many small sites. A higher score therefore counts only if `is_associated` confirms it.
        """
        full, baseline = self.predict_out_of_fold(view_names, sample_mask), self.predict_baseline(sample_mask)
        jackknife = Jackknife(self.cv_groups, alpha)
        difference, baseline_score = (
            jackknife.estimate_difference(full, baseline),
            jackknife.estimate_main_score(baseline),
        )
        if difference.low > 0:
            verdict = GainVerdict.IMPROVES if self.is_associated(full, alpha) else GainVerdict.UNCONFIRMED
        elif difference.high - difference.value < 1 - baseline_score.value:
            verdict = GainVerdict.NOT_SHOWN
        else:  # Not even a perfect score would be significant.
            verdict = GainVerdict.NOT_TESTED
        full_score = jackknife.estimate_main_score(full)
        return Gain(baseline_score=baseline_score, full_score=full_score, difference=difference, verdict=verdict)

    def predict_samples(self, model: Any, X: np.ndarray, indices: np.ndarray) -> Predictions:
        """Return the predictions of `model` for `X`, which has the features of the samples at `indices`."""
        return self._make_predictions(model, getattr(model, self.explainer.response_method)(X), indices)

    def _make_predictions(self, model: Any, response: np.ndarray, indices: np.ndarray) -> Predictions:
        y_pred, probabilities = self.explainer.decode_response(model, response)
        return make_predictions(self.dataset.task, indices, self.dataset.labels[indices], y_pred, probabilities)

    def _fit_fold(self, view_names: Sequence[str], train: np.ndarray, test: np.ndarray) -> FoldResult:
        model, columns = self.fit_model(view_names, train)
        inner_score = self._make_predictions(model, model.held_out_, train).compute_main_score()
        predictions = self.predict_samples(model, self.dataset.values[np.ix_(test, columns)], test)
        importances = np.zeros(len(self.dataset.columns))
        importances[columns] = model.feature_importances_
        return FoldResult(predictions, inner_score, importances)


def score_views(validator: CrossValidator, view_mask: np.ndarray, alpha: float) -> list[ViewScores]:
    """Return each view's score alone and the loss without it, with Bonferroni-corrected intervals.

    With more than `MAX_ABLATED_VIEWS` views, only the best few of those that may be predictive are left out.
    """
    names, chance_score = list(validator.dataset.views), get_wording(validator.dataset.task).chance_score
    jackknife, sample_masks = (
        Jackknife(validator.cv_groups, alpha / len(names)),
        dict(zip(names, view_mask.T, strict=True)),
    )
    views = {name: ViewScores(name=name, score_alone=None, ablation_loss=None) for name in names}
    uncorrected = {}
    for name in (name for name in names if validator.make_splits(sample_masks[name])):
        predictions = validator.predict_out_of_fold([name], sample_masks[name])
        uncorrected[name] = Jackknife(validator.cv_groups, alpha).estimate_main_score(predictions)
        views[name] = views[name].replace(
            score_alone=jackknife.estimate_main_score(predictions),
            uncorrected_score=uncorrected[name],
            is_testable=bool(jackknife.can_exceed_chance(predictions)),
        )
        if validator.dataset.covariates:
            views[name] = views[name].replace(gain=validator.estimate_gain([name], sample_masks[name], jackknife.alpha))
    ablated = list(uncorrected)
    if len(names) > MAX_ABLATED_VIEWS:
        predictive = [name for name in ablated if uncorrected[name].low > chance_score]
        ablated = sorted(predictive, key=lambda name: -views[name].benefit)[:_N_BEST_ABLATED_VIEWS]
    for name in ablated:
        # A view that none of these samples has cannot be fitted.
        available = [names[index] for index in np.flatnonzero(view_mask[sample_masks[name]].any(axis=0))]
        if others := [other for other in available if other != name]:
            with_view, without_view = (
                validator.predict_out_of_fold(subset, sample_masks[name]) for subset in (available, others)
            )
            views[name] = views[name].replace(ablation_loss=jackknife.estimate_difference(with_view, without_view))
            if validator.dataset.covariates:
                is_confirmed = validator.is_associated(with_view, jackknife.alpha, without_view)
                views[name] = views[name].replace(is_loss_confirmed=is_confirmed)
    return list(views.values())


def score_combination(validator: CrossValidator, view_mask: np.ndarray, alpha: float) -> ViewCombination | None:
    """Compare all views with the best one, on the samples that have all. Each fold selects by its inner score."""
    names, is_complete = list(validator.dataset.views), view_mask.min(axis=1)
    if not validator.make_splits(is_complete):
        return None
    folds_by_view = [validator.fit_folds([name], is_complete) for name in names]
    best_indices = np.argmax([[fold.inner_score for fold in folds] for folds in folds_by_view], axis=0)
    best = concatenate_folds([folds_by_view[view][fold].predictions for fold, view in enumerate(best_indices)])
    combined, jackknife = validator.predict_out_of_fold(names, is_complete), Jackknife(validator.cv_groups, alpha)
    return ViewCombination(
        n_samples=int(is_complete.sum()),
        best_views=[names[index] for index in best_indices],
        combined_score=jackknife.estimate_main_score(combined),
        best_view_score=jackknife.estimate_main_score(best),
        gain=jackknife.estimate_difference(combined, best),
    )


def score_missingness(validator: CrossValidator, view_mask: np.ndarray, alpha: float) -> Missingness | None:
    """Cross-validate a linear model on the indicators of the incomplete views, and test each indicator alone."""
    dataset, incomplete_views = validator.dataset, np.flatnonzero(~view_mask.all(axis=0))
    all_samples = np.ones(len(view_mask), bool)
    if not (dataset.views and len(incomplete_views) and validator.make_splits(all_samples)):
        return None
    X, y, explainer = view_mask[:, incomplete_views].astype(float), dataset.labels, validator.explainer
    score = Jackknife(validator.cv_groups, alpha).estimate_main_score(validator.predict_linear(X, all_samples))
    p_values = np.array([explainer.compute_association_pvalue(x, y) if np.ptp(x) else 1.0 for x in X.T])
    associated_views = incomplete_views[p_values <= max(alpha / len(incomplete_views), p_values.min())]
    return Missingness(score=score, views=[list(dataset.views)[index] for index in associated_views])
