"""A small run of every study, and its report in a browser."""

import numpy as np
import pytest

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("report")]


@pytest.fixture(scope="module")
def runner(tmp_path_factory, make_runner):
    path, rng = tmp_path_factory.mktemp("report"), np.random.default_rng(0)
    labels = np.arange(80) % 2
    np.savez(path / "images.npz", (rng.integers(200, size=(80, 5, 5)) + 50 * labels[:, None, None]).astype("u1"))
    np.savez(path / "labels.npz", labels)
    images = {"path": ["images.npz", "labels.npz"], "reader": "hiragana", "derive": "sobel", "studies": ["thesis"]}
    small_search = {"generations": 4, "population": 4}
    config = {
        "datasets": ["images", "sonar", "spambase", "pendigits"],
        "custom_datasets": {"images": images},
        "thesis": {
            "repeats": 2,
            "models": ["mkl_genetic", "mkl20_20"],
            "mkl_genetic": small_search,
            "mkl20_20": small_search,
        },
        "localized": {"datasets": ["sonar"], "models": ["svm_l", "lmkl_lll"], "C": [1]},
        "comparison": {"datasets": ["sonar"], "models": ["svm", "mkl_alignment"]},
        "scaling": {"models": ["mkl_low_rank"], "row_steps": [100, 200], "feature_steps": [4, 8], "repeats": 1},
    }
    runner = make_runner(path, config)
    assert len(runner.run()) == 7
    return runner


def test_report_renders_in_browser(runner, browse):
    text = browse(runner.path / "reports/report.html")
    assert text.index("On sonar") < text.index("The papers' claims") < text.index("What was not run")
    for expected in ("Table 4.2", "Figure 5.1", "The Sobel view", "The toy problem", "Deviations", "code hash"):
        assert expected in text
    assert " nan" not in text.lower() and "None" not in text


def test_scores_have_one_row_per_split(runner):
    scores = runner.read_scores()
    counts = {
        study: sum(row["study"] == study for row in scores)
        for study in ("thesis", "localized", "comparison", "scaling")
    }
    assert counts == {"thesis": 4, "localized": 20, "comparison": 10, "scaling": 4}
    assert all(0 <= float(row[key]) <= 1 for row in scores for key in ("accuracy", "f1", "auroc"))
    assert all(bool(row["log_loss"]) == bool(row["brier"]) == (row["study"] == "comparison") for row in scores)


def test_each_table_and_figure_is_written_to_a_file(runner):
    reports = runner.path / "reports"
    tables, figures = list(reports.glob("tables/*.tex")), list(reports.glob("figures/*.svg"))
    assert len(tables) == runner.report.count("</table>") and all(
        table.with_suffix(".csv").exists() for table in tables
    )
    assert len(figures) == runner.report.count("<img ") == len(list(reports.glob("figures/*.pdf"))) + 1


def test_scores_do_not_depend_on_thread_count(runner, tmp_path):
    second_runner = runner.copy(tmp_path / "again")
    second_runner.config = second_runner.config | {"studies": ["comparison"], "datasets": ["sonar"]}
    next(second_runner.path.glob("results/fits/comparison/*/mkl_alignment.*")).unlink()
    assert second_runner.run("--set-threads", "fit=3", cores=24) == {"sonar/mkl_alignment"}
    assert '"threads":3' in next(second_runner.path.glob("results/fits/comparison/*/mkl_alignment.*")).read_text()
    assert second_runner.read_scores() == [row for row in runner.read_scores() if row["study"] == "comparison"]
    assert not (second_runner.path / "reports/tables/thesis_4_2.csv").exists()
