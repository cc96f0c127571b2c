import itertools
import math
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportions_ztest

from mklstudy.evaluation.statistics import (
    CorrectedTTest,
    SignedRankTest,
    apply_holm_correction,
    classify_win_loss,
    compute_combined_f_pvalue,
    compute_min_datasets,
    drop_ties,
    format_win_tie_loss,
    is_within_sampling_error,
)
from mklstudy.report.published import read_published_results
from mklstudy.studies.comparison import contrasts
from mklstudy.studies.localized.paired_comparisons import UCI_DATASETS


@pytest.mark.parametrize(
    ("first", "second", "column", "sign", "p", "direct", "verdict"),
    [
        ("lmkl_pg", "mkl_pg", "accuracy_percent", 1, 0.084, "7-0-3", "tie"),
        ("lmkl_pg", "mkl_pg", "support_vectors_percent", -1, 0.0098, "8-0-2", "win"),
        ("lmkl_lll", "svm_l", "accuracy_percent", 1, 0.039, "7-1-2", "win"),
        ("lmkl_lll", "svm_l", "support_vectors_percent", -1, 0.0645, "8-0-2", "tie"),
    ],
)
def test_signed_rank_reproduces_published_lmkl_results(first, second, column, sign, p, direct, verdict):
    table = read_published_results("mklstudy.studies.localized")
    differences = sign * np.array(
        [float(table[d, first][column]) - float(table[d, second][column]) for d in UCI_DATASETS]
    )
    test = SignedRankTest(drop_ties(differences))
    assert test.p_value == pytest.approx(p, rel=0.01)
    assert format_win_tie_loss([classify_win_loss(difference) for difference in differences]) == direct
    assert classify_win_loss(test.difference, test.p_value < 0.05) == verdict


def test_combined_f_matches_worked_example():
    differences = np.array([[3, 1], [2, 2], [4, 0], [1, 3], [2, 4]]) / 100
    # The squares sum to 64 and the five variances to 2 + 0 + 8 + 2 + 2, so f = 64 / 28.
    assert compute_combined_f_pvalue(differences) == pytest.approx(stats.f.sf(64 / 28, 10, 5))
    # Alpaydın's critical value.
    assert stats.f.sf(4.74, 10, 5) == pytest.approx(0.05, abs=2e-4)


def test_identical_scores_tie():
    differences = np.full(10, 0.1 + 0.2) - 0.3
    assert (
        compute_combined_f_pvalue(differences.reshape(5, 2))
        == SignedRankTest(differences).p_value
        == CorrectedTTest(differences, 0.25, 100).p_value
        == 1
    )
    assert classify_win_loss(differences.mean()) == "tie"


def test_corrected_t_inflates_variance_of_paired_t():
    differences = np.random.default_rng(0).normal(0.02, 0.03, 15)
    test, uncorrected = CorrectedTTest(differences, 0.25, 10_000), stats.ttest_1samp(differences, 0)
    inflation = math.sqrt(1 + 15 * 0.25)
    assert test.p_value == pytest.approx(2 * stats.t.sf(uncorrected.statistic / inflation, 14))
    assert np.ptp(test.compute_interval(0.05)) == pytest.approx(inflation * np.ptp(uncorrected.confidence_interval()))


def test_detectable_difference_has_nominal_power():
    test = CorrectedTTest(np.random.default_rng(0).normal(0, 0.03, 25), 0.25, 10_000)
    power = stats.nct.sf(stats.t.isf(0.025, 24), 24, test.compute_detectable_difference(0.05) / test.standard_error)
    assert power == pytest.approx(0.8, abs=0.01)


def test_corrected_t_bounds_standard_error_from_below():
    assert CorrectedTTest(np.full(5, 1 / 20), 0.25, 100).p_value > 0.05
    assert CorrectedTTest(np.zeros(5), 0.25, 100).compute_interval(0.05)[1] > 0.01


def test_hodges_lehmann_matches_hollander_wolfe_example():
    first = np.array([1.83, 0.50, 1.62, 2.48, 1.68, 1.88, 1.55, 3.06, 1.30])
    second = np.array([0.878, 0.647, 0.598, 2.05, 1.06, 1.29, 1.06, 3.14, 1.29])
    test = SignedRankTest(first - second)
    assert (test.p_value, test.difference, *test.compute_interval(0.05)) == pytest.approx(
        (0.0390625, 0.46, 0.01, 0.786)
    )


@pytest.mark.parametrize("seed", range(5))
def test_signed_rank_interval_inverts_wilcoxon_test(seed):
    differences = np.random.default_rng(seed).normal(size=11)
    low, high = SignedRankTest(differences).compute_interval(0.05)
    accepted = [
        stats.wilcoxon(differences - s).pvalue > 0.05 for s in (low - 1e-6, low + 1e-6, high - 1e-6, high + 1e-6)
    ]
    assert accepted == [False, True, True, False]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.integers(-2, 5), min_size=1, max_size=16), st.sampled_from([0.05, 0.025, 0.0125]))
def test_signed_rank_interval_agrees_with_p_value_under_ties(steps, alpha):
    test = SignedRankTest(np.array(steps) / 100 + (0.1 + 0.2 - 0.3))
    low, high = test.compute_interval(alpha)
    assert (test.p_value <= alpha) == (low > 0 or high < 0)
    assert math.isfinite(low) == (len(steps) >= compute_min_datasets(alpha))


def test_signed_rank_keeps_zero_differences():
    test = SignedRankTest(np.append(np.zeros(10), np.arange(1, 9) / 100))
    assert test.p_value > 0.05 and test.compute_interval(0.05)[0] == 0


@pytest.mark.parametrize("n_datasets", [2, 7, 19])
def test_signed_rank_matches_scipy_without_ties(n_datasets):
    differences = np.random.default_rng(n_datasets).normal(0.5, size=n_datasets)
    assert SignedRankTest(differences).p_value == pytest.approx(stats.wilcoxon(differences, method="exact").pvalue)


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.floats(1e-6, 0.2), min_size=1, max_size=4))
def test_holm_matches_statsmodels(p_values):
    adjusted, levels = apply_holm_correction(p_values, 0.0513)
    with patch("gc.collect"):  # statsmodels collects garbage in each call, which is slow in a large process.
        rejected, expected, *_ = multipletests(p_values, 0.0513, method="holm")
    np.testing.assert_allclose(adjusted, expected)
    assert list(np.array(p_values) <= levels) == list(rejected)


def test_sampling_error_matches_two_proportion_z_test():
    for first, second in itertools.combinations(range(30, 61, 3), 2):
        assert is_within_sampling_error(first / 61, second / 61, 61) == (
            proportions_ztest([first, second], [61, 61])[1] > 0.05
        )


def has_significant_verdict(estimates):
    evaluated = contrasts.evaluate_contrasts(dict(enumerate(estimates)), 0.05, 0.01)
    return any(
        contrast.verdict in (contrasts.Verdict.BETTER, contrasts.Verdict.WORSE) for contrast in evaluated.values()
    )


@pytest.mark.slow
@pytest.mark.parametrize("repeats", [1, 3])
def test_corrected_t_controls_false_positive_rate(repeats):
    """Nearest-centroid classifiers, on separate, equally informative columns, are scored on the same folds."""
    rng, y, rejections = np.random.default_rng(repeats), np.arange(100) % 2, []
    for _ in range(400):
        X, scores = rng.normal(size=(4, 100, 5)) + 0.6 * y[:, None], []
        for _ in range(repeats):
            for test in rng.permutation(100).reshape(5, 20):
                train = np.setdiff1d(np.arange(100), test)
                low, high = (X[:, train[y[train] == label]].mean(axis=1, keepdims=True) for label in (0, 1))
                scores.append(((((X[:, test] - (low + high) / 2) * (high - low)).sum(-1) > 0) == y[test]).mean(axis=1))
        first, *baselines = np.transpose(scores)
        rejections.append(
            has_significant_verdict([CorrectedTTest(first - baseline, 0.25, 100) for baseline in baselines])
        )
    assert np.mean(rejections) <= 0.07


@pytest.mark.slow
def test_signed_rank_controls_false_positive_rate():
    scores = np.random.default_rng(0).normal(size=(600, 4, 12))
    assert (
        0.01
        < np.mean(
            [has_significant_verdict([SignedRankTest(run[0] - baseline) for baseline in run[1:]]) for run in scores]
        )
        <= 0.06
    )


def test_evaluate_contrasts_returns_each_verdict():
    noise = np.array([-1, 1, 0, 1, -1]) / 1000

    def get_verdict(estimate):
        estimates = {"baseline": estimate, "b": "withheld", "c": "withheld"}
        return contrasts.evaluate_contrasts(estimates, 0.05, 0.01)["baseline"].verdict

    assert get_verdict(CorrectedTTest(0.05 + noise, 0.25, 5000)) == contrasts.Verdict.BETTER
    assert get_verdict(CorrectedTTest(-0.05 + noise, 0.25, 5000)) == contrasts.Verdict.WORSE
    assert get_verdict(CorrectedTTest(noise, 0.25, 5000)) == contrasts.Verdict.EQUIVALENT
    assert get_verdict(CorrectedTTest(30 * noise, 0.25, 5000)) == contrasts.Verdict.UNDECIDED
    assert (
        get_verdict(SignedRankTest(np.zeros(6)))
        == get_verdict(SignedRankTest(np.arange(1.0, 7)))
        == contrasts.Verdict.TOO_FEW
    )
    assert get_verdict(SignedRankTest(np.arange(1.0, 8))) == contrasts.Verdict.BETTER
    assert get_verdict("withheld") == contrasts.Verdict.WITHHELD
