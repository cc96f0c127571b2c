"""The held-out predictions of the covariates and the site, with and without the views, and with each site left out."""

import numpy as np

from mklstudy.analysis.intervals import Jackknife
from mklstudy.analysis.records import CohortFindings, CohortModel, HeldOutPredictions
from mklstudy.analysis.view_ablation import CrossValidator
from mklstudy.evaluation.splits import Split
from mklstudy.tasks.findings.predictions import Predictions, concatenate_folds

MAX_SITE_FOLDS = 10
_MIN_TRAINING_SAMPLES = 10


def assess_cohort(
    validator: CrossValidator, validator_without_site: CrossValidator, sample_indices: np.ndarray, alpha: float
) -> CohortFindings:
    """Cross-validate each `CohortModel` that applies.

    Args:
        validator: Its dataset is the result of `append_site_covariate`.
        validator_without_site: Its dataset is the result of `separate_covariates`, for the same samples.
        sample_indices: The index of each of these samples in the whole dataset.
        alpha: One minus the confidence level.
    """
    dataset, all_samples = validator.dataset, np.ones(len(sample_indices), bool)
    splits, jackknife = validator.make_splits(all_samples), Jackknife(validator.cv_groups, alpha)
    predictions = _predict_models(validator, all_samples) if splits else {}
    held_out = [_make_record(model, values, splits, sample_indices) for model, values in predictions.items()]
    is_target_fixed = False
    if (sites := dataset.sites) is not None:
        is_target_fixed = not any(np.ptp(dataset.labels[sites == site], axis=0).any() for site in np.unique(sites))
        if not is_target_fixed and (site_splits := make_site_splits(validator, sites)):
            left_out = concatenate_folds([_predict_split(validator_without_site, *split) for split in site_splits])
            held_out.append(_make_record(CohortModel.SITE_LEFT_OUT, left_out, site_splits, sample_indices))
    return CohortFindings(
        gain=validator.estimate_gain(list(dataset.views), all_samples, alpha) if splits else None,
        scores={model: jackknife.estimate_main_score(values) for model, values in predictions.items()},
        is_target_fixed=is_target_fixed,
        held_out=held_out,
    )


def make_site_splits(validator: CrossValidator, sites: np.ndarray) -> list[Split]:
    """Return splits that test whole sites, omitting those that cannot be trained.

    Beyond `MAX_SITE_FOLDS` sites, several are left out together. No training sample shares a group with a test sample.
    """
    size_ranks = np.argsort(np.argsort(-np.bincount(sites), kind="stable"))
    folds, cv_groups, splits = size_ranks[sites] % MAX_SITE_FOLDS, validator.cv_groups, []
    for fold in np.unique(folds):
        test = np.flatnonzero(folds == fold)
        train = np.flatnonzero(~np.isin(cv_groups, cv_groups[test]))
        if len(train) >= _MIN_TRAINING_SAMPLES and validator.explainer.can_fit(validator.dataset.labels[train]):
            splits.append((train, test))
    return splits


def _predict_models(validator: CrossValidator, all_samples: np.ndarray) -> dict[CohortModel, Predictions]:
    """Return the pooled predictions of the baselines and of the full model, all in the folds of `validator`."""
    dataset, baseline = validator.dataset, validator.predict_baseline(all_samples)
    full = {CohortModel.FULL: validator.predict_out_of_fold(list(dataset.views), all_samples)}
    if not validator.partial_validators:
        return {CohortModel.COVARIATES if dataset.sites is None else CohortModel.SITE: baseline} | full
    partial_baselines = {
        model: partial.predict_baseline(all_samples) for model, partial in validator.partial_validators.items()
    }
    return partial_baselines | {CohortModel.COVARIATES_AND_SITE: baseline} | full


def _predict_split(validator: CrossValidator, train: np.ndarray, test: np.ndarray) -> Predictions:
    """Fit all views that some training sample has, and predict the samples at `test`."""
    dataset = validator.dataset
    is_observed = ~np.isnan(dataset.values[train]).all(axis=0)
    views = [name for name, columns in dataset.views.items() if is_observed[columns].any()]
    model, columns = validator.fit_model(views, train)
    return validator.predict_samples(model, dataset.values[np.ix_(test, columns)], test)


def _make_record(
    model: CohortModel, predictions: Predictions, splits: list[Split], sample_indices: np.ndarray
) -> HeldOutPredictions:
    folds = np.zeros(len(sample_indices), int)
    for fold, (_, test) in enumerate(splits, start=1):
        folds[test] = fold
    return HeldOutPredictions(
        model=model,
        repeat=1,
        sample_indices=sample_indices[predictions.indices],
        folds=folds[predictions.indices],
        y_pred=predictions.y_pred,
        probabilities=predictions.probabilities,
    )
