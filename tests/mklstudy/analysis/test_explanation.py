"""The assessment of views and columns, on simulated data with known ground truth."""

import json
from dataclasses import replace

import numpy as np
import pytest
from sklearn.feature_selection import f_classif

from mklstudy.analysis import stability
from mklstudy.analysis.column_report import ColumnReport
from mklstudy.analysis.explanation import explain_dataset
from mklstudy.analysis.intervals import Interval, Jackknife
from mklstudy.analysis.records import Explanation
from mklstudy.analysis.view_report import ViewReport, ViewVerdict
from mklstudy.datasets.dataset import Dataset
from mklstudy.evaluation.splits import make_folds
from mklstudy.report.fragment import Fragment
from mklstudy.tasks.findings.performance import make_performance
from mklstudy.tasks.findings.predictions import make_predictions


def make_dataset(views, y, **fields):
    offsets = np.cumsum([0, *(X.shape[1] for X in views.values())])
    columns = [f"{name}{index}" for name, X in views.items() for index in range(X.shape[1])]
    view_indices = {name: list(range(*offsets[index : index + 2])) for index, name in enumerate(views)}
    classes = [f"class {label}" for label in range(y.max() + 1)] if y.dtype.kind == "i" else []
    values = np.hstack(list(views.values()))
    return Dataset(values, columns, y, classes, views=view_indices if len(views) > 1 else {}, **fields)


@pytest.fixture
def run_explain(tmp_path):
    """Compute an explanation, store it and read it back."""

    def run(dataset):
        explain_dataset(dataset, folds=5, seed=0, alpha=0.05).write(tmp_path / "explanation.json")
        return Explanation.read(tmp_path / "explanation.json")

    return run


def get_verdicts(report):
    return {view.name: report.classify_view(view) for view in report.views}


@pytest.mark.slow
def test_explanation_keeps_stored_json_keys(run_explain, tmp_path):
    rng = np.random.default_rng(0)
    views = {name: rng.normal(size=(60, 2)) for name in "ab"}
    views["b"][:10] = np.nan
    run_explain(make_dataset(views, np.arange(60) % 2))
    stored = json.loads((tmp_path / "explanation.json").read_text())
    assert " ".join(stored) == "format having absence rows folds views combination columns map"
    assert " ".join(stored["absence"]) == "score views"
    assert " ".join(stored["views"][0]) == "name alone lost uncorrected_score is_testable"
    assert " ".join(stored["combination"]) == "rows chosen together best gain"
    assert " ".join(stored["columns"]) == "folds top each is_testable"
    expected_keys = "correlation toward level explained p position stable share least most folds_in_top"
    assert " ".join(stored["columns"]["each"]) == expected_keys
    assert " ".join(stored["map"]) == "points shares rows"


@pytest.mark.slow
@pytest.mark.parametrize("is_regression", [False, True])
def test_view_verdicts_separate_complementary_views_from_noise(run_explain, is_regression):
    rng = np.random.default_rng(0)
    widths = {"a": 3, "b": 3, "noise": 200, "rare": 2}
    views = {name: rng.normal(size=(200, n_features)) for name, n_features in widths.items()}
    views["rare"][5:] = np.nan
    signal = views["a"][:, 0] + views["b"][:, 0] + 0.3 * rng.normal(size=200)
    dataset = make_dataset(views, signal if is_regression else (signal > 0).astype(int))
    report = ViewReport(dataset, run_explain(dataset), 0.01)
    assert get_verdicts(report) == {
        "a": ViewVerdict.COMPLEMENTARY,
        "b": ViewVerdict.COMPLEMENTARY,
        "noise": ViewVerdict.UNINFORMATIVE,
        "rare": ViewVerdict.TOO_FEW_SAMPLES,
    }
    assert report.list_missingness_warnings(Interval(0.9)) == []
    assert not set(report.explanation.columns.statistics.column_index[:6]) & set(dataset.views["noise"])


@pytest.mark.slow
def test_combination_outperforms_best_view_only_if_views_are_complementary(run_explain):
    rng = np.random.default_rng(0)
    views = {name: rng.normal(size=(160, 2)) for name in "ab"}
    for weight, expected_text in ((1, "views beat the best"), (0, "was not shown to beat the best one ('a')")):
        dataset = make_dataset(views, views["a"][:, 0] + weight * views["b"][:, 0] + 0.5 * rng.normal(size=160))
        assert expected_text in ViewReport(dataset, run_explain(dataset), 0.01).describe_combination()


@pytest.mark.slow
@pytest.mark.parametrize("is_regression", [False, True])
def test_informative_missingness_is_reported_and_not_attributed_to_view(run_explain, is_regression):
    rng, y = np.random.default_rng(0), np.arange(160) % 2
    views = {name: rng.normal(size=(160, 10)) for name in "ab"}
    views["b"][rng.random(160) < np.where(y, 0.05, 0.7)] = np.nan
    dataset = make_dataset(views, y + 0.2 * rng.normal(size=160) if is_regression else y)
    explanation = run_explain(dataset)
    report = ViewReport(dataset, explanation, 0.01)
    assert report.list_missingness_warnings(Interval(0.3))[0].startswith("The absence of 'b' alone predicts the target")
    assert get_verdicts(report) == dict.fromkeys("ab", ViewVerdict.UNINFORMATIVE)
    assert not any(explanation.columns.statistics.is_stable)


@pytest.mark.slow
def test_ranking_recovers_ten_informative_columns_among_5000(run_explain):
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    X, informative = rng.normal(size=(200, 5000)), rng.choice(5000, 10, replace=False)
    X[:, informative] += np.outer(y, [1, -1] * 5)
    dataset, fragment = make_dataset({"x": X}, y), Fragment()
    ranking = run_explain(dataset).columns
    assert set(ranking.statistics.column_index[:10]) == set(informative)
    assert 8 <= sum(ranking.statistics.is_stable) <= 10
    ColumnReport(dataset, ranking).add_table(fragment, "")
    lines = {line.split(",")[1]: line for line in fragment.files["tables/columns.csv"].decode().splitlines()[1:]}
    assert len(lines) == 5000
    assert "higher in 'class 1'" in lines[f"x{informative[0]}"] and "lower in" in lines[f"x{informative[1]}"]


@pytest.mark.slow
@pytest.mark.parametrize("n_classes", [2, 4])
def test_ranking_of_weak_columns_matches_f_test(run_explain, n_classes):
    rng, y = np.random.default_rng(0), np.arange(100) % n_classes
    X = rng.normal(size=(100, 1000))
    X[:, :30] += 0.6 * (y[:, None] % 2)
    f_values = f_classif(X, y)[0]
    statistics = run_explain(make_dataset({"x": X}, y)).columns.statistics
    assert np.sum(np.array(statistics.column_index[:30]) < 30) >= np.sum(np.argsort(-f_values)[:30] < 30) - 1
    eta_squared = f_values / (f_values + (100 - n_classes) / (n_classes - 1))
    expected = eta_squared[statistics.column_index] / (n_classes - 1)
    np.testing.assert_allclose(statistics.explained_variance, expected, atol=0.03)


def test_interacting_columns_rank_first_without_being_stable(run_explain):
    X = np.random.default_rng(0).normal(size=(200, 8))
    statistics = run_explain(make_dataset({"x": X}, (X[:, 5] * X[:, 6] > 0).astype(int))).columns.statistics
    assert set(statistics.column_index[:2]) == {5, 6} and not any(statistics.is_stable)


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["overlapping", "partial", "pairwise"])
def test_importance_maps_to_correct_column_for_each_view_layout(run_explain, layout):
    rng, y = np.random.default_rng(0), np.arange(60) % 2
    counts = 1.0 * (rng.random((60, 60)) < 0.05)
    dataset = make_dataset({"x": np.column_stack([counts, rng.normal(size=(60, 2)), y ^ (rng.random(60) < 0.1)])}, y)
    views = {"a": list(range(60)), "b": [60, 61, 62]}
    if layout == "pairwise":
        dataset.values[:, :60] = np.abs(np.subtract.outer(*[rng.normal(size=60)] * 2))
        dataset = replace(dataset, ids=np.array(dataset.columns[:60], object), pairwise={"a": "distance"})
    else:  # A count column is preprocessed differently in a view of counts and in a view of continuous features.
        views = {"a": [*range(60), 62], "b": [*range(10), 60, 61, 62]} if layout == "overlapping" else {"b": views["b"]}
    statistics = run_explain(replace(dataset, views=views)).columns.statistics
    assert statistics.column_index[0] == 62 and statistics.is_stable[0] and np.argmax(statistics.importance) == 0
    assert len(statistics.column_index) == (3 if layout == "pairwise" else 63) and not any(statistics.level_index)


@pytest.mark.slow
@pytest.mark.parametrize("pattern", [[0, 2, 3], [3, 3, 3, 2, 2, 0], [2, 2, 2, 3, 3, 0, np.nan]])
def test_categorical_column_is_described_by_strongest_level_at_any_frequency(run_explain, pattern):
    rng, codes = np.random.default_rng(0), np.resize(pattern, 120)
    dataset = make_dataset(
        {"x": np.column_stack([rng.normal(size=120), codes])},
        np.where(codes == 3, 2, rng.integers(2, size=120)),
        categories={"x1": ["east", "unused", "north", "west"]},
    )
    html = ColumnReport(dataset, run_explain(dataset).columns).add_table(Fragment(), "")
    assert "&#39;west&#39; is commoner in &#39;class 2&#39;" in html


@pytest.mark.parametrize("case", ["independent", "grouped", "sparse counts", "regression"])
def test_stability_test_controls_family_wise_error_on_noise(case):
    rng, n_false_positives = np.random.default_rng(0), 0
    groups = np.repeat(np.arange(20), np.arange(20) % 4 + 2) if case == "grouped" else np.arange(70)
    for _ in range(40):
        X = rng.normal(size=(70, 100))[groups] + 0.3 * rng.normal(size=(len(groups), 100))
        y = rng.lognormal(size=70) if case == "regression" else (groups % 5 == 0).astype(int)
        dataset = make_dataset({"x": 1.0 * (X > 1.8) if case == "sparse counts" else X}, y)
        splits = make_folds(dataset.task.get_strata(y), groups, 5, rng, require_all_strata=False)
        n_false_positives += stability.compute_associations(dataset, groups, splits, 0).is_stable.any()
    assert n_false_positives <= 2


@pytest.mark.parametrize(("n_groups", "expected"), [(5, "were not tested"), (30, "No single column was shown")])
def test_column_report_distinguishes_untested_columns_from_noise(run_explain, n_groups, expected):
    X, groups = np.random.default_rng(0).normal(size=(60, 4)), np.arange(60) // (60 // n_groups)
    dataset, fragment = (
        make_dataset({"x": X}, np.arange(60) % 2 if n_groups == 5 else groups % 2, groups=groups),
        Fragment(),
    )
    report = ColumnReport(dataset, run_explain(dataset).columns)
    report.add_table(fragment, "")
    assert expected in report.describe_stable_columns()
    assert (b"not tested" in fragment.files["tables/columns.csv"]) == (n_groups == 5)


@pytest.mark.slow
def test_predictive_view_keeps_credit_among_many_noise_views(run_explain):
    rng, y = np.random.default_rng(0), np.arange(100) % 2
    views = {f"pathway{index}_": rng.normal(size=(100, 3)) for index in range(19)}
    dataset = make_dataset(views | {"clinical": rng.normal(size=(100, 2)) + np.outer(y, [0.9, 0])}, y)
    report = ViewReport(dataset, run_explain(dataset), 0.01)
    assert get_verdicts(report)["clinical"] not in (ViewVerdict.UNINFORMATIVE, ViewVerdict.TOO_FEW_SAMPLES)
    assert "was skipped" in report.describe_verdicts() and "not shown to help" not in report.describe_verdicts()


@pytest.mark.parametrize(("n_groups", "expected"), [(4, "not tested against chance"), (40, "not shown to be")])
def test_headline_distinguishes_untested_score_from_chance(n_groups, expected):
    groups, y_score = np.arange(80) % n_groups, np.random.default_rng(0).random(80)
    task = make_dataset({"x": y_score[:, None]}, groups % 2).task
    predictions = make_predictions(task, np.arange(80), groups % 2, (y_score > 0.5).astype(int), y_score)
    assert expected in make_performance("y", [predictions], Jackknife(groups), {}).format_headline("Here")
