"""The leaderboard's statistics against scipy and Demšar (2006), and its tables on synthetic results."""

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import f1_score

from mklstudy.datasets.catalog import SUITES
from mklstudy.reference.records import DatasetReference, ReferenceResult
from mklstudy.report.fragment import Fragment
from mklstudy.report.results import StudyResults
from mklstudy.studies.comparison import leaderboard_tables, leaderboard_text, ranking
from mklstudy.studies.comparison.contrasts import Verdict
from mklstudy.studies.comparison.dataset_groups import group_datasets
from mklstudy.studies.comparison.leaderboard import Leaderboard
from mklstudy.studies.comparison.panel import build_panel
from mklstudy.studies.comparison.section import build_section
from tests.mklstudy.studies.factories import read_table, write_dataset_results

SKIPPED = {"left_out": "too slow for 20 classes (its max_classes is 10)"}


def make_board(entries, focus=None):
    (group,) = group_datasets(StudyResults(entries, macro=True), "f1_macro", 0.05, 0.01)
    return Leaderboard(group, focus)


def compute_mean_f1(result):
    return np.mean([f1_score(split.y_true, split.y_pred, average="macro") for split in result.splits])


@pytest.mark.parametrize(("n_models", "q_alpha"), [(2, 1.960), (4, 2.569), (10, 3.164)])
def test_critical_difference_matches_demsar_table_5(n_models, q_alpha):
    expected = q_alpha * np.sqrt(n_models * (n_models + 1) / (6 * 14))
    assert ranking.compute_critical_difference(n_models, 14, 0.05) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("critical_difference", "expected"),
    [(0.05, []), (1.12, [(0, 2), (2, 3)]), (1.25, [(0, 3)]), (0.3, [(0, 1), (2, 3)])],
)
def test_find_cliques_returns_maximal_runs(critical_difference, expected):
    assert ranking.find_cliques(np.array([1.93, 2.0, 2.89, 3.14]), critical_difference) == expected


@pytest.mark.slow
def test_leaderboard_statistics_match_scipy(tmp_path):
    rng, offsets = np.random.default_rng(0), {"knn": 0.0, "stacking": 0.2, "mkl_lp": 0.11, "mkl_auto": 0.1}
    entries = [
        write_dataset_results(
            tmp_path,
            name,
            {model: 0.6 + offset + rng.normal(0, 0.02) for model, offset in offsets.items()},
            n_samples=500,
        )
        for name in SUITES["multiview"][:9]
    ]
    board = make_board(entries)
    scores = np.array([[compute_mean_f1(dataset[model]) for model in offsets] for dataset in board.datasets])
    ranks = stats.rankdata(-scores, axis=1)
    for entry in board.ranked:
        index = list(offsets).index(entry.model)
        interval = stats.ttest_1samp(scores[:, index], 0).confidence_interval()
        assert entry.score == pytest.approx((scores[:, index].mean(), *interval))
        assert entry.rank.mean == pytest.approx(ranks[:, index].mean())
    p_values = {
        model: stats.wilcoxon(scores[:, -1], scores[:, index]).pvalue for index, model in enumerate(list(offsets)[:-1])
    }
    assert {model: contrast.raw_p_value for model, contrast in board.contrasts.items()} == pytest.approx(p_values)
    assert board.contrasts["knn"].p_value == pytest.approx(3 * p_values["knn"])
    assert board.standing.models_by_verdict[Verdict.BETTER] == ["knn"]
    assert "loses to 1 (Stacking" in leaderboard_text.describe_tests(board)
    assert ranking.compute_friedman_p_value(ranks) == pytest.approx(stats.friedmanchisquare(*scores.T).pvalue)


def test_skipped_model_is_compared_only_on_its_own_datasets(tmp_path):
    easy, hard = {"knn": 0.9, "mkl_auto": 0.95, "lmkl": 0.85}, {"knn": 0.5, "mkl_auto": 0.6, "lmkl": SKIPPED}
    names = SUITES["multiview"][:4]
    entries = [
        write_dataset_results(tmp_path, name, accuracies | {"mkl_genetic": SKIPPED})
        for name, accuracies in zip(names, [easy, easy, hard, hard], strict=True)
    ]
    board, fragment = make_board(entries), Fragment()
    assert [(entry.model, entry.rank.mean) for entry in board.ranked] == [("mkl_auto", 1), ("knn", 2)]
    leaderboard_tables.add_partial_table(fragment, board)
    (row,) = read_table(fragment, "leaderboard_multiview_partial")
    assert (row["Model"], row["Data sets"], float(row["Mean rank"])) == ("lmkl", "2", 3)
    assert float(row["Leader on the same sets"]) == pytest.approx(0.95, abs=0.002)
    assert board.contrasts["lmkl"].dataset_differences == pytest.approx([0.1, 0.1], abs=0.002)
    assert "max_classes is 10" in leaderboard_text.describe_skipped_models(board)


def test_best_value_is_the_cheapest_model_within_the_margin(tmp_path):
    accuracies = {"knn": 0.88, "svm": 0.895, "mkl_auto": 0.9}
    overrides = {model: {"cpu_seconds": seconds} for model, seconds in zip(accuracies, (1, 2, 20), strict=True)}
    board = make_board(
        [write_dataset_results(tmp_path, "custom", accuracies, n_samples=1000, split_overrides=overrides)]
    )
    assert "is SVM: 0.895 in 10.0 s, against 0.900 in 100.0 s" in leaderboard_text.describe_best_value(board)


def test_leaderboard_ranks_log_loss_in_ascending_order(tmp_path):
    board = make_board([write_dataset_results(tmp_path, "custom", {"knn": 0.9, "mkl_auto": 0.7}, metric="log_loss")])
    assert [entry.model for entry in board.ranked] == ["knn", "mkl_auto"] and board.best_value.model == "knn"
    assert board.contrasts["knn"].verdict == Verdict.WORSE


def test_failed_model_has_its_test_withheld(tmp_path):
    board = make_board([write_dataset_results(tmp_path, "custom", {"knn": None, "svm": 0.6, "mkl_auto": 0.9})])
    assert board.standing.models_by_verdict == {Verdict.BETTER: ["svm"], Verdict.WITHHELD: ["knn"]}


def test_focus_is_compared_with_reference_scores(tmp_path, build_fragment):
    accuracies = {"knn": 0.7, "svm": 0.9, "mkl_auto": 0.8, "my_model": 0.85}
    entries = [write_dataset_results(tmp_path, name, accuracies) for name in SUITES["multiview"][:2]]
    for entry, dataset in zip(entries, StudyResults(entries, macro=True), strict=True):
        path, models = tmp_path / f"{dataset.name}.reference.json", list(accuracies)[:-1]
        results = {
            model: ReferenceResult(
                record=dataset[model].record.replace(splits=[], processor="other CPU"), folds=dataset[model].folds
            )
            for model in models
        }
        DatasetReference(results=results).write(path)
        entry |= {"fits": {"my_model": entry["fits"]["my_model"]}, "references": dict.fromkeys(models, str(path))}
    fragment, text = build_fragment(build_section, *entries, focus="my_model")
    position = "On 2 multi-view development sets, my_model is number 2 of 4 ranked models"
    assert text.startswith(position) and fragment.summary_lines[-1].startswith(position)
    assert "another machine (other CPU)" in text
    rows = read_table(fragment, "leaderboard_multiview")
    assert [row["Model"] for row in rows if row["CPU time from another machine"] == "False"] == ["my_model"]
    assert {"Macro F1 low", "Mean rank high", "Log loss", "AUROC"} < set(rows[0])
    assert [row["Against"] for row in read_table(fragment, "leaderboard_multiview_tests")] == ["svm", "mkl_auto", "knn"]
    latex = fragment.files["tables/leaderboard_multiview_scores.tex"].decode()
    assert r"Data set & SVM & my\_model &" in latex and r"Mean rank & \textbf{1.0} & 2.0 & 3.0 & 4.0" in latex
    assert "CD = 3.32" in [
        label.get_text()
        for label in fragment.files["figures/leaderboard_multiview_critical_differences.figure"].axes[0].texts
    ]
    for fits in (entries[0]["fits"], {}):
        panel, text = build_fragment(build_panel, entries[0] | {"fits": fits})
        assert "Credit:" in text and any("confusions" in name for name in panel.files) == bool(fits)
