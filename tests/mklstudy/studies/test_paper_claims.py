"""The judgement of the two papers' claims, and the thesis section, on synthetic results."""

from fnmatch import fnmatch
from html import unescape
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from mklstudy.datasets.catalog import CATALOG
from mklstudy.datasets.dataset import Dataset
from mklstudy.datasets.sobel import add_sobel
from mklstudy.datasets.storage import save_dataset
from mklstudy.models.registry import MODELS
from mklstudy.paths import DEVIATIONS_PATH
from mklstudy.registry import DERIVED_DATASETS
from mklstudy.report.claims import ClaimOutcome
from mklstudy.report.fragment import Fragment
from mklstudy.report.published import read_published_results, read_published_table, select_deviations
from mklstudy.report.results import StudyResults
from mklstudy.results import write_result
from mklstudy.studies.localized.paired_comparisons import UCI_DATASETS, PairedComparison
from mklstudy.studies.thesis import figures
from mklstudy.studies.thesis.claims import ClaimEvaluator
from mklstudy.studies.thesis.contrasts import estimate_mean, make_f1_difference
from mklstudy.studies.thesis.follow_up import explain_flat_search
from mklstudy.studies.thesis.section import build_section

HELD, FAILED, NOT_SHOWN = ClaimOutcome.HELD, ClaimOutcome.FAILED, ClaimOutcome.NOT_SHOWN
PUBLISHED = read_published_results("mklstudy.studies.thesis")
RECUT_HASH = read_published_table("mklstudy.studies.thesis", "stand_ins.csv")[0]["sha256"]
N_TEST = 200


def write_results(directory, name, scores, *, sobel=False, sha256="0", fitness_slopes=None, seconds=None):
    """Store a data set and its fits, and return its entry for `StudyResults`. `scores` has each repeat's F1."""
    images = np.random.default_rng(0).integers(256, size=(5 * N_TEST, 4), dtype=np.uint8)
    dataset = Dataset(images, list("abcd"), np.arange(5 * N_TEST) % 2, ["no", "yes"], image_shape=(2, 2))
    origin = {"rows_read": 5 * N_TEST, "files": [{"name": "file", "sha256": sha256}]}
    save_dataset(add_sobel(dataset) if sobel else dataset, directory / f"{name}.npz", origin)
    indices, y_true = np.arange(N_TEST), np.arange(N_TEST) % 2
    for model, f1_scores in scores.items():
        common = {"rows": indices, "truth": y_true, "train_rows": 4 * N_TEST, "features": 4, "tuning_fits": 40}
        common |= {"chosen": {}, "inner_score": None, "warnings": [], "kernels": ["linear"], "views": [None]}
        common |= {"weights": [[1.0]], "trace_shares": [[1.0]]}
        common |= {"history": 0.6 + (fitness_slopes or {}).get(model, 0) * np.arange(8)}
        common |= dict.fromkeys(("cpu_seconds", "wall_seconds"), (seconds or {}).get(model, 1.0))
        # With equally many errors in both classes, F1 equals accuracy.
        predictions = [y_true ^ (indices < round((1 - f1) * N_TEST)) for f1 in f1_scores]
        splits = [
            common | {"split": f"repeat {index + 1}" if index else "test", "predicted": y_pred, "scores": y_pred}
            for index, y_pred in enumerate(predictions)
        ]
        write_result(directory / f"{name}.{model}.json", {"splits": splits})
    fits = {model: str(directory / f"{name}.{model}.json") for model in scores}
    return {"name": name, "slug": name, "data": str(directory / f"{name}.npz"), "fits": fits}


def load_results(directory, name, scores, **options):
    return StudyResults([write_results(directory, name, scores, **options)], macro=False)


def evaluate_claims(results):
    return ClaimEvaluator(results, PUBLISHED, alpha=0.05, margin=0.02).evaluate_claims()


def test_estimate_mean_matches_corrected_t_interval(tmp_path):
    differences, scores = np.array([0.1, 0.0, 0.05, -0.04, 0.08]), {"svm": [0.8] * 5}
    entries = [write_results(tmp_path, name, scores | {"mkl_genetic": 0.8 + differences}) for name in "ab"]
    test = estimate_mean(StudyResults(entries, macro=False), make_f1_difference("mkl_genetic", "svm"))
    # The second data set is a copy of the first, so it must not narrow the interval.
    expected = stats.t.interval(0.95, 4, differences.mean(), np.sqrt(differences.var(ddof=1) * (1 / 5 + 1 / 4)))
    assert test.compute_interval(0.05) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("genetic_f1", "competitive", "beats_random"),
    [
        ([0.9, 0.91, 0.9, 0.89, 0.9], HELD, HELD),
        ([0.8] * 5, HELD, NOT_SHOWN),
        ([0.9, 0.7, 0.85, 0.75, 0.8], NOT_SHOWN, NOT_SHOWN),
        ([0.8, 0.6, 0.61, 0.6, 0.59, 0.6, 0.6, 0.6, 0.6, 0.6], FAILED, FAILED),
        ([0.9], ClaimOutcome.NOT_TESTED, ClaimOutcome.NOT_TESTED),
    ],
)
def test_thesis_claims_follow_interval_over_repeats(tmp_path, genetic_f1, competitive, beats_random):
    others = {model: [f1] * len(genetic_f1) for model, f1 in {"svm": 0.8, "knn": 0.5, "mkl_random": 0.8}.items()}
    claims = evaluate_claims(load_results(tmp_path, "heart", others | {"mkl_genetic": genetic_f1}))
    assert (claims[0].outcome, claims[2].outcome) == (competitive, beats_random)
    assert [claim.outcome for claim in claims[4:]] == [ClaimOutcome.NOT_TESTED] * 2


@pytest.mark.parametrize(("seconds", "expected"), [(60.0, HELD), (6.0, FAILED)])
def test_cost_claim_names_the_timed_code(tmp_path, seconds, expected):
    scores = dict.fromkeys(("svm", "knn", "mkl_genetic"), (0.8, 0.8, 0.8))
    claim = evaluate_claims(load_results(tmp_path, "heart", scores, seconds={"mkl_genetic": seconds, "svm": 2.0}))[1]
    assert claim.outcome == expected and f"took {seconds / 2:.1f} (" in claim.evidence
    assert "our faster code" in claim.evidence and f"at least {523 // 6}." in claim.evidence


@pytest.mark.parametrize(("slope", "answer"), [(0.0, "No:"), (0.02, "At least in part:")])
def test_explain_flat_search_follows_normalized_fitness(tmp_path, slope, answer):
    scores = dict.fromkeys(("mkl_genetic", "mkl_genetic_normalized"), (0.8, 0.8, 0.8))
    results = load_results(tmp_path, "heart", scores, fitness_slopes={"mkl_genetic_normalized": slope})
    assert explain_flat_search(results, 0.05, 0.02).startswith(answer)
    assert evaluate_claims(results)[3].outcome == HELD


@pytest.mark.parametrize(("sha256", "n_images"), [(RECUT_HASH, 1), ("0", 0)])
def test_thesis_section_names_substitute_and_hides_private_images(tmp_path, monkeypatch, sha256, n_images):
    monkeypatch.setattr(figures, "export_figure", lambda figure: {"svg": b"<svg></svg>"})
    scores = {"svm": [0.7] * 3, "mkl_genetic": [0.9] * 3, "mkl20_20": [0.9, 0.8, 1.0]}
    entries = [write_results(tmp_path, "heart", {"svm": [0.82, 0.5, 0.5]})]
    entries += [write_results(tmp_path, "crops", scores, sobel=True, sha256=sha256)]
    fragment, settings = Fragment(), {"alpha": 0.05, "margin": 0.02, "repeats": 3}
    html = unescape(build_section(fragment, StudyResults(entries, macro=False), settings))
    ranking, per_view = fragment.claims[4:]
    assert (ranking.outcome, per_view.outcome) == (HELD, NOT_SHOWN)
    assert all("substitute, crops" in claim.statement for claim in (ranking, per_view))
    assert "0.800 against 0.783" in ranking.evidence and "0.800 against 0.735" in per_view.evidence
    assert "crops is a substitute for volcanoes2" in html and "1 of the thesis's 9 data sets" in html
    assert "hiragana (Table 5.6)" in html and "heart (Table 5.1)" not in html
    assert b"published" not in fragment.files["tables/thesis_crops.csv"]
    assert b"0.82,0.821" in fragment.files["tables/thesis_heart.csv"]  # The first split, not the mean.
    assert sum(name.startswith("figures/thesis_images") for name in fragment.files) == n_images


@pytest.mark.parametrize(
    ("conclusion", "gains", "expected"),
    [
        ("tie", np.linspace(-0.01, 0.012, 8), HELD),
        ("tie", np.linspace(-0.1, 0.12, 8), NOT_SHOWN),
        ("tie", np.linspace(0.05, 0.1, 8), FAILED),
        ("win", np.linspace(0.01, 0.1, 8), HELD),
        ("win", np.linspace(-0.04, 0.1, 8), NOT_SHOWN),
        ("win", np.linspace(-0.1, -0.01, 8), FAILED),
        ("win", np.linspace(0.01, 0.1, 5), ClaimOutcome.NOT_TESTED),
    ],
)
def test_localized_claim_follows_wilcoxon_interval(conclusion, gains, expected):
    class DatasetStub(dict):
        name = UCI_DATASETS[0]

    datasets = [DatasetStub(a={"accuracy": np.full(10, gain)}, b={"accuracy": np.zeros(10)}) for gain in gains]
    published = {"model": "a", "baseline": "b", "column": "accuracy", "conclusion": conclusion, "statement": ""}
    comparison = PairedComparison(SimpleNamespace(select_datasets=lambda *_: datasets), published, 0.05)
    assert comparison.evaluate_claim(0.02).outcome == expected


def test_select_deviations_keeps_applicable_rows():
    scopes = ["all", "heart, adult", "volcanoes2, mkl20_20", "mkl_genetic*"]
    rows = [{"Topic": scope, "Applies to": scope} for scope in scopes]
    assert select_deviations(rows, {"adult", "mkl_genetic_square"}) == [{"Topic": scopes[i]} for i in (0, 1, 3)]


def test_deviation_scopes_match_known_names():
    table_lines = [line for line in DEVIATIONS_PATH.read_text("utf-8").splitlines() if line.startswith("| ")]
    patterns = {name.strip("` ") for line in table_lines for name in line.split("|")[-2].split(",")}
    names = [*CATALOG, *DERIVED_DATASETS, *MODELS, "all", "Applies to"]
    assert [pattern for pattern in patterns if not any(fnmatch(name, pattern) for name in names)] == []
