"""The comparison's verdicts and panels, on synthetic results with a known correct conclusion."""

import re

import numpy as np
import pytest

from mklstudy.datasets.catalog import CATALOG, SUITES
from mklstudy.evaluation.statistics import CorrectedTTest
from mklstudy.report.results import StudyResults
from mklstudy.studies.comparison.contrasts import Verdict, evaluate_contrasts
from mklstudy.studies.comparison.dataset_groups import group_datasets, select_headline_groups
from mklstudy.studies.comparison.families import BASELINES, SINGLE_VIEW
from mklstudy.studies.comparison.panel import build_panel
from mklstudy.studies.comparison.section import build_section
from mklstudy.studies.comparison.summary_text import (
    describe_selection_loss,
    describe_significant_datasets,
    summarize_group,
    write_headline,
)
from tests.mklstudy.studies.factories import SETTINGS, read_table, write_dataset_results

TABLES, DEVELOPMENT, HELD_OUT = (SUITES[suite][:8] for suite in ("tables", "multiview", "held_out"))
NOTES = {"file": {"encoding": "utf-8"}, "warnings": [], "columns": []}


def make_accuracies(mkl_accuracy, multiview=True):
    best_view = 0.6 if multiview else {"not_applicable": "one view"}
    return {"knn": 0.8, "svm": 0.75, "mkl_uniform": 0.75, "best_view": best_view, "mkl_auto": mkl_accuracy}


def load_groups(entries):
    return group_datasets(StudyResults(entries, macro=True), SETTINGS["metric"], SETTINGS["alpha"], SETTINGS["margin"])


def test_headline_qualifies_a_win_whose_interval_includes_the_margin(tmp_path):
    entries = [write_dataset_results(tmp_path, name, make_accuracies(0.9), n_samples=100) for name in HELD_OUT]
    groups = group_datasets(StudyResults(entries, macro=True), SETTINGS["metric"], SETTINGS["alpha"], margin=0.2)
    assert write_headline(groups).endswith("better than the best other classifier, but perhaps by less than 20 points.")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tables", "development", "held_out", "expected"),
    [
        (0.7, 0.7, 0.9, "On held-out multi-view data, MKL is better than the best other classifier."),
        (0.9, 0.9, 0.8, "On held-out multi-view data, MKL is within one point of the best other classifier."),
        (0.8, 0.9, 0.7, "On held-out multi-view data, MKL is worse than the best other classifier."),
        (0.9, 0.9, None, "The answer is withheld, because a result that it needs is missing."),
    ],
)
def test_headline_follows_the_contrasts(tmp_path, tables, development, held_out, expected):
    accuracies = dict.fromkeys(TABLES, make_accuracies(tables, multiview=False))
    accuracies |= dict.fromkeys(DEVELOPMENT, make_accuracies(development))
    accuracies |= dict.fromkeys(HELD_OUT, make_accuracies(held_out))
    groups = load_groups([write_dataset_results(tmp_path, *item, n_samples=100) for item in accuracies.items()])
    assert write_headline(groups) == expected
    assert [[dataset.name for dataset in group.datasets] for group in groups] == [HELD_OUT, DEVELOPMENT, TABLES]
    assert [tuple(group.contrasts) for group in groups] == [BASELINES, BASELINES, BASELINES[:3]]
    assert groups[1].contrasts[SINGLE_VIEW].difference == pytest.approx(development - 0.6, abs=0.01)
    phrases = {
        0.9: "beats the best other",
        0.8: "is within one point of the best other",
        0.7: "loses to the best other",
    }
    assert phrases[tables] in summarize_group(groups[2])
    assert ["optimistically biased" in summarize_group(group) for group in groups] == [False, True, tables == 0.9]
    assert ("combining views helps" in summarize_group(groups[1])) == (development != 0.9)


@pytest.mark.parametrize(
    ("tables", "development", "expected"),
    [
        (0.8, 0.9, "MKL is measurably better on data that it was developed on; this run has no held-out test of that."),
        (0.7, 0.9, "MKL is better on some of these data, and worse on others."),
        (0.7, 0.8, "MKL is worse on some of these data, and measurably better on none."),
        (0.8, 0.8, "MKL is no better on these data."),
        (0.7, 0.7, "MKL is worse on these data."),
    ],
)
def test_headline_without_held_out_sets_pools_the_groups(tmp_path, tables, development, expected):
    accuracies = {name: {"knn": 0.8, "mkl_auto": tables} for name in TABLES[:6]}
    accuracies |= {name: {"knn": 0.8, "mkl_auto": development} for name in DEVELOPMENT[:6]}
    groups = load_groups([write_dataset_results(tmp_path, *item, n_samples=100) for item in accuracies.items()])
    assert write_headline(groups) == expected


def test_survival_verdict_excludes_its_development_sets(tmp_path):
    correlations = {"held-out": {"cox": 0.95, "mkl_auto": 0.0}, "development": {"cox": 0.0, "mkl_auto": 0.95}}
    options = {"n_samples": 60, "n_classes": 0, "is_survival": True}
    names = SUITES["survival"]
    groups = load_groups(
        [write_dataset_results(tmp_path, name, correlations[CATALOG[name].role], **options) for name in names]
    )
    assert [group.label for group in groups] == ["8 held-out survival sets", "6 survival development sets"]
    assert write_headline(groups) == "On held-out survival data, MKL is worse than the best other model."
    assert "points of C-index" in summarize_group(groups[1]) and "optimistically biased" in summarize_group(groups[1])


def test_significant_win_on_a_dataset_is_followed_by_its_caveat(tmp_path):
    entries = [write_dataset_results(tmp_path, name, {"knn": 0.6, "mkl_auto": 0.9}) for name in ("houston", "cll")]
    assert describe_significant_datasets(*load_groups(entries)).endswith(f"houston: {CATALOG['houston'].caveat}")


def test_selection_loss_names_the_member_that_scores_above_its_family(tmp_path):
    accuracies = {"knn": 0.7, "stacking": 0.9, "mkl_auto": 0.8}
    for inner_score, is_explained in ((0.99, True), (0.1, False)):
        overrides = {"knn": {"inner_score": inner_score}}
        (group,) = load_groups([write_dataset_results(tmp_path, "custom", accuracies, split_overrides=overrides)])
        assert ("scores worse than its member Stacking" in describe_selection_loss(group)) == is_explained


@pytest.mark.parametrize(("n_datasets", "verdict"), [(7, Verdict.TOO_FEW), (8, Verdict.BETTER)])
def test_four_contrasts_require_eight_datasets(tmp_path, n_datasets, verdict):
    entries = [write_dataset_results(tmp_path, name, make_accuracies(0.9)) for name in DEVELOPMENT[:n_datasets]]
    (group,) = load_groups(entries)
    assert {contrast.verdict for contrast in group.contrasts.values()} == {verdict}


def test_contrast_is_untested_if_no_possible_difference_would_be_significant():
    for differences, verdict in (([0.3, -0.1], Verdict.TOO_FEW_FOLDS), ([0.3, -0.1] * 3, Verdict.UNDECIDED)):
        tests = {BASELINES[0]: CorrectedTTest(np.array(differences), 1.0, 100)}
        assert evaluate_contrasts(tests, 0.05, 0.01, max_difference=1)[BASELINES[0]].verdict == verdict


def test_section_reports_too_few_folds(tmp_path, build_fragment, monkeypatch):
    monkeypatch.setattr(CorrectedTTest, "standard_error", 0.5)
    entry = write_dataset_results(tmp_path, "custom", make_accuracies(0.9), notes=NOTES, views="ab")
    fragment, _ = build_fragment(build_section, entry)
    (line,) = fragment.summary_lines
    assert line.startswith("This run cannot say whether MKL is better.") and "too few folds" in line


def test_section_reports_differences_without_verdict_for_too_few_datasets(tmp_path, build_fragment):
    entries = [write_dataset_results(tmp_path, name, make_accuracies(0.9)) for name in HELD_OUT[:2]]
    fragment, text = build_fragment(build_section, *entries)
    assert fragment.summary_lines[0].startswith("This run cannot say whether MKL is better.")
    assert "best other classifier on 2 of 2 data sets, too few for a test: +10." in fragment.summary_lines[0]
    assert "needs at least 8 data sets" in text and "This run has 2 of the benchmark's 21" in text
    assert [claim.outcome for claim in fragment.claims] == ["not tested"]
    mkl_row = read_table(fragment, "verdict_held_out_families")[0]
    assert mkl_row["Methods"] == "MKL, automatic (10)" and float(mkl_row["CPU time in seconds"]) > 0
    assert float(mkl_row["Log loss"]) == pytest.approx(0.3251, abs=1e-4)  # −0.9 ln 0.9 − 0.1 ln 0.1


def test_group_datasets_separates_categories_and_metrics(tmp_path):
    accuracies = make_accuracies(0.9, multiview=False)
    entries = [write_dataset_results(tmp_path, name, accuracies) for name in TABLES[:2]]
    entries.append(write_dataset_results(tmp_path, "volcanoes2", make_accuracies(0.9), views=["pixels", "sobel"]))
    entries.append(write_dataset_results(tmp_path, "subtype", accuracies, n_classes=2))
    entries.append(write_dataset_results(tmp_path, "dose", accuracies, n_classes=0))
    groups = load_groups(entries)
    assert [group.label for group in groups] == ["subtype", "dose", "2 tables with one view", "volcanoes2"]
    assert select_headline_groups(groups) == groups[:3]


def test_unprepared_dataset_withholds_only_its_group_verdict(tmp_path):
    names = (TABLES[0], *DEVELOPMENT[:2])
    entries = [write_dataset_results(tmp_path, name, make_accuracies(0.9, name in DEVELOPMENT)) for name in names]
    (tmp_path / f"{DEVELOPMENT[1]}.json").unlink()
    assert [group.primary_contrast.verdict for group in load_groups(entries)] == [Verdict.WITHHELD, Verdict.BETTER]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ({"metric": "log_loss"}, "beats the best other classifier: +0.302 in log loss"),
        ({"metric": "auroc"}, "beats the best other classifier: +15.0 points of AUROC"),
        ({"n_classes": 0}, "in R²"),
    ],
)
def test_section_compares_and_names_the_tuning_metric(tmp_path, build_fragment, options, phrase):
    accuracies = make_accuracies(0.95, multiview=False)
    entry = write_dataset_results(tmp_path, "custom", accuracies, n_samples=1000, n_repeats=3, notes=NOTES, **options)
    fragment, text = build_fragment(build_section, entry)
    assert fragment.summary_lines[0].startswith("MKL is better on these data.") and phrase in fragment.summary_lines[0]
    assert ("classifier" in text) == ("metric" in options) and "Best single view" not in text
    assert "15 splits, which are 5 folds drawn 3 times" in text and fragment.claims == []
    panel, _ = build_fragment(build_panel, entry)
    assert ("figures/comparison_custom_predictions.svg" in panel.files) == ("n_classes" in options)


def test_report_labels_low_rank_skipped_and_custom_models(tmp_path, build_fragment):
    accuracies = {"svm": 0.8, "mkl_lp": 0.9, "user_model": 0.7, "lmkl": {"left_out": "too slow (its max_rows is 9)"}}
    best_params = {"sizes": [[3, 2]], "depth": None, "weights": {"a": True}}
    overrides = {"mkl_lp": {"rank": 1000}, "user_model": {"chosen": best_params}}
    entry = write_dataset_results(tmp_path, "custom", accuracies, notes=NOTES, split_overrides=overrides)
    for function in (build_section, build_panel):
        fragment, text = build_fragment(function, entry)
        assert text.count("MKL, Lp norm") == text.count("MKL, Lp norm, low-rank") > 0 and "max_rows is 9" in text
    assert (
        read_table(fragment, "comparison_custom")[-1]["Usual settings"]
        == "sizes: [3, 2]; depth: none; weights: (a: True)"
    )


def test_report_includes_dataset_without_results(tmp_path, build_fragment):
    entry = write_dataset_results(tmp_path, "custom", {"svm": None, "mkl_lp": None}, notes=NOTES)
    assert "withheld" in build_fragment(build_section, entry)[1]
    assert "200 rows" in build_fragment(build_panel, entry)[1]


def test_panel_sorts_classes_naturally_and_summarizes_many_columns(tmp_path, build_fragment):
    columns = [
        {"name": f"g{index}", "read_as": "number", "detail": "from 0 to 1", "missing": 1} for index in range(1000)
    ]
    columns += [{"name": "sex", "read_as": "category", "detail": "f, m", "missing": 0}]
    columns += [{"name": "(449,000 more)", "read_as": "number", "detail": "", "missing": 5, "column_count": 449_000}]
    options = {"n_samples": 270, "n_classes": 27, "views": "ab", "notes": NOTES | {"columns": columns}}
    entry = write_dataset_results(tmp_path, "custom", make_accuracies(0.9), **options)
    fragment, text = build_fragment(build_panel, entry)
    ax = fragment.files["figures/comparison_custom_confusions.figure"].axes[0]
    assert [label.get_text() for label in ax.get_xticklabels()] == [str(label) for label in range(1, 28)]
    assert "sex" in text and "g500" not in text and len(read_table(fragment, "comparison_custom_columns")) == 1002
    assert read_table(fragment, "comparison_custom_column_kinds")[0]["Columns"] == "450000"
    top_view = read_table(fragment, "comparison_custom_views")[0]
    assert (top_view["View"], top_view["Best by itself"]) == ("a", "5") and 0.4 < float(top_view["Contribution"]) < 0.5


def test_failed_custom_model_does_not_withhold_the_verdict(tmp_path, build_fragment):
    entry = write_dataset_results(tmp_path, "custom", make_accuracies(0.95, multiview=False) | {"user_model": None})
    fragment, _ = build_fragment(build_section, entry)
    assert fragment.summary_lines[0].startswith("MKL is better on these data.")
    assert "your model user_model has no" in fragment.summary_lines[-1]


@pytest.mark.parametrize(("correlation", "expected"), [(0.0, "MKL is not measurably better"), (0.95, "MKL is better")])
def test_survival_verdict_and_panel_use_c_index(tmp_path, build_fragment, correlation, expected):
    correlations = {"cox": 0.0, "best_view": 0.0, "mkl_auto": correlation}
    entry = write_dataset_results(tmp_path, "custom", correlations, n_classes=0, views="ab", is_survival=True)
    _, text = build_fragment(build_section, entry)
    assert text.startswith(expected) and "points of C-index" in text
    assert not re.search("classifier|support vector|average of the kernels", text)
    fragment, text = build_fragment(build_panel, entry)
    assert "a time to an event" in text and "Kaplan–Meier curves" in text
    assert {"C-index", "Integrated Brier score"} < set(read_table(fragment, "comparison_custom")[0])
