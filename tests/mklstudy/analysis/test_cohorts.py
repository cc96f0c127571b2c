"""The findings beyond the covariates and the site, on simulated cohorts with known ground truth."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from mklstudy.analysis.adjustment import Adjustment, CovariateTerms, append_site_covariate
from mklstudy.analysis.baselines import MAX_SITE_FOLDS, make_site_splits
from mklstudy.analysis.cohort_report import CohortReport
from mklstudy.analysis.column_report import ColumnReport
from mklstudy.analysis.explanation import explain_dataset
from mklstudy.analysis.intervals import Jackknife
from mklstudy.analysis.records import CohortFindings, CohortModel, Explanation, GainVerdict
from mklstudy.analysis.site_scores import SiteJackknife
from mklstudy.analysis.stability import compute_associations
from mklstudy.analysis.view_ablation import CrossValidator
from mklstudy.analysis.view_report import ViewReport, ViewVerdict
from mklstudy.report.fragment import Fragment
from mklstudy.tasks.findings.predictions import make_predictions
from tests.cohorts import DESIGNS, TASKS, simulate_cohort


def get_cv_groups(dataset):
    return np.arange(len(dataset.labels)) if dataset.groups is None else dataset.groups


def make_validator(dataset):
    return CrossValidator(append_site_covariate(dataset), get_cv_groups(dataset), 3, 0)


def has_stable_column(dataset):
    validator = make_validator(dataset)
    splits = validator.make_splits(np.ones(len(dataset.labels), bool))
    return compute_associations(validator.dataset, validator.cv_groups, splits, 0).is_stable.any()


def make_cohort_report(dataset, cohort):
    (full,) = (record.to_predictions(dataset) for record in cohort.held_out if record.model == CohortModel.FULL)
    return CohortReport(dataset, cohort, [full], Jackknife(get_cv_groups(dataset)))


def test_stability_test_controls_error_under_confounding():
    rng = np.random.default_rng(0)
    datasets = [simulate_cohort(rng, design, task) for design in DESIGNS for task in TASKS for _ in range(2)]
    assert sum(map(has_stable_column, datasets)) <= 1
    unadjusted = [replace(dataset, covariates=[], sites=None) for dataset in datasets[::2]]
    assert sum(map(has_stable_column, unadjusted)) >= 13


@pytest.mark.slow
@pytest.mark.parametrize("task", TASKS)
def test_gain_is_declared_only_for_real_signal(task):
    rng, all_samples = np.random.default_rng(0), np.ones(150, bool)
    for design, signal in (("curve", 0.0), ("two sites", 0.0), ("two sites", 1.5)):
        dataset = simulate_cohort(rng, design, task, signal=signal)
        gain = make_validator(dataset).estimate_gain(["a"], all_samples, 0.05)
        assert (gain.verdict == GainVerdict.IMPROVES) == has_stable_column(dataset) == bool(signal)


@pytest.mark.filterwarnings("ignore:.*none of the categories seen")
def test_gain_is_unconfirmed_if_view_only_encodes_small_sites():
    rng, sites = np.random.default_rng(0), np.arange(120) // 2
    effects = rng.normal(size=60)[sites]
    dataset = replace(
        simulate_cohort(rng, "small sites", "regression", n_samples=120),
        values=effects[:, None] + 0.3 * rng.normal(size=(120, 20)),
        labels=effects + 0.5 * rng.normal(size=120),
        sites=sites,
        site_names=list(map(str, range(60))),
    )
    gain = make_validator(dataset).estimate_gain(["a"], np.ones(120, bool), 0.05)
    assert gain.difference.low > 0 and gain.verdict == GainVerdict.UNCONFIRMED


def test_leverage_correction_restores_noise_variance():
    dataset = append_site_covariate(simulate_cohort(np.random.default_rng(0), "groups", "regression", n_samples=60))
    adjustment = Adjustment.fit(CovariateTerms.from_dataset(dataset, np.arange(60)), dataset.labels[:, None])
    operator = adjustment.correct_leverage(adjustment.residualize(np.eye(60)), dataset.groups)
    np.testing.assert_allclose(np.diag(operator @ operator.T), 1, atol=1e-6)


@pytest.mark.slow
def test_explanation_is_conditional_and_reproducible_from_predictions(tmp_path):
    dataset = simulate_cohort(np.random.default_rng(0), "groups", "classification", signal=1.5, n_samples=240)
    explain_dataset(dataset, folds=3, seed=0, alpha=0.05).write(tmp_path / "explanation.json")
    explanation = Explanation.read(tmp_path / "explanation.json")
    cohort, views = explanation.cohort, ViewReport(dataset, explanation, 0.01)
    verdicts = {view.name: views.classify_view(view) for view in views.views}
    assert verdicts == {"a": ViewVerdict.COMPLEMENTARY, "b": ViewVerdict.UNINFORMATIVE}
    statistics = explanation.columns.statistics
    assert sorted(statistics.column_index) == list(range(20))
    assert set(np.compress(statistics.is_stable, statistics.column_index)) == {0, 1, 2}

    scores = {record.model: record.probabilities[:, 1] for record in cohort.held_out}
    aurocs = {model: roc_auc_score(dataset.labels, values) for model, values in scores.items()}
    assert set(aurocs) == set(CohortModel)
    assert all(score.value == pytest.approx(aurocs[model]) for model, score in cohort.scores.items())
    assert aurocs["covariates_and_site"] >= max(aurocs["covariates"], aurocs["site"])
    assert cohort.gain.difference.value == pytest.approx(aurocs["full"] - aurocs["covariates_and_site"])
    report, fragment = make_cohort_report(dataset, cohort), Fragment()
    masks = [dataset.sites == site for site in range(3)]
    expected = [roc_auc_score(dataset.labels[mask], scores["site_left_out"][mask]) for mask in masks]
    assert report.site_left_out.mean.value == pytest.approx(np.average(expected, weights=np.sum(masks, axis=1)))
    assert "The measurements improve on the covariates and the site" in report.render_section(fragment, "")
    assert {"tables/gain.csv", "tables/sites.csv", "figures/sites.svg"} <= set(fragment.files)
    assert report.list_warnings() == []


def test_report_says_that_nothing_is_separable_if_site_fixes_target():
    dataset = simulate_cohort(np.random.default_rng(0), "two sites", "classification", n_samples=60)
    dataset = replace(dataset, labels=dataset.sites, views={})
    explanation = explain_dataset(dataset, folds=3, seed=0, alpha=0.05)
    report = make_cohort_report(dataset, explanation.cohort)
    assert "nothing can separate" in report.list_warnings()[0] and not report.describe_gain() + report.describe_sites()
    assert "nothing can separate" in report.render_section(Fragment(), "")
    assert "were not tested" in ColumnReport(dataset, explanation.columns).describe_stable_columns()


def test_report_warns_only_if_score_may_come_from_site():
    rng = np.random.default_rng(0)
    dataset = simulate_cohort(rng, "two sites", "classification")
    cohort = CohortFindings(gain=None, scores={"site": (0.8, 0.7, 0.9)}, is_target_fixed=False, held_out=[])
    for signal, expected_count in ((dataset.sites, 1), (dataset.labels, 0), (0, 0)):
        y_score = (signal + rng.random(150)) / 2
        predictions = make_predictions(dataset.task, np.arange(150), dataset.labels, dataset.labels, y_score)
        assert (
            len(CohortReport(dataset, cohort, [predictions], Jackknife(np.arange(150))).list_warnings())
            == expected_count
        )


def test_site_scores_omit_small_and_single_class_sites():
    rng, sites = np.random.default_rng(0), np.repeat([0, 1, 2, 3], [40, 20, 15, 5])
    y = np.where(sites == 2, 1, np.arange(80) % 2)
    y_score = rng.random(80)
    task = simulate_cohort(rng, "two sites", "classification").task
    predictions = make_predictions(task, np.arange(80), y, y, y_score)
    scores = SiteJackknife(np.arange(80)).estimate_site_scores([predictions], sites)
    expected = {site: roc_auc_score(y[sites == site], y_score[sites == site]) for site in (0, 1)}
    assert {site: score.value for site, score in scores.by_site.items()} == pytest.approx(expected)
    assert scores.mean.value == pytest.approx((2 * expected[0] + expected[1]) / 3)


def test_site_splits_are_bounded_and_separate_sites_and_groups():
    dataset = simulate_cohort(np.random.default_rng(0), "small sites", "regression")
    dataset = replace(dataset, groups=np.arange(150) // 2)  # Each group spans two sites.
    splits = make_site_splits(make_validator(dataset), dataset.sites)
    assert len(splits) == MAX_SITE_FOLDS and sorted(np.concatenate([test for _, test in splits])) == list(range(150))
    for train, test in splits:
        assert not any(np.isin(labels[train], labels[test]).any() for labels in (dataset.sites, dataset.groups))


def test_site_splits_omit_training_set_of_one_class():
    dataset = simulate_cohort(np.random.default_rng(0), "two sites", "classification")
    dataset = replace(dataset, labels=dataset.labels * dataset.sites)
    ((_, test),) = make_site_splits(make_validator(dataset), dataset.sites)
    assert set(dataset.sites[test]) == {0}
