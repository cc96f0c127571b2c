import pickle
import tracemalloc

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import make_blobs, make_classification, make_moons

from multikernel import LocalizedMKLClassifier, MKLClassifier, memory
from multikernel._kernels import grams
from multikernel._svm import subsampling
from multikernel._svm.low_rank import LowRankMethod
from multikernel.kernels import RBF, Linear, kernel_bank
from multikernel.weighting import Alignment, EasyMKL, Genetic, LpNorm, Uniform

X, y = make_classification(200, 6, n_informative=4, n_classes=3, random_state=0)
LEARNED_WEIGHTINGS = [LpNorm(), Alignment(), EasyMKL(), Genetic(4, 2)]


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        *[MKLClassifier(weighting=weighting) for weighting in (Uniform(), *LEARNED_WEIGHTINGS)],
        LocalizedMKLClassifier(gate_tol=0.05),
    ],
    ids=repr,
)
@pytest.mark.parametrize("cache_size", [0.2, 0.08], ids=["pairwise values exceed cache", "matrix exceeds cache"])
def test_decision_function_is_independent_of_cache_size(model, cache_size, monkeypatch):
    expected = model.set_params(random_state=0, tol=1e-8).fit(X, y).decision_function(X)
    monkeypatch.setattr(grams, "_MAX_TILE_ENTRIES", 5000)
    actual = clone(model).set_params(cache_size=cache_size).fit(X, y).decision_function(X)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize("weighting", [Uniform(), LpNorm(), Alignment(), EasyMKL()], ids=repr)
def test_low_rank_at_full_rank_matches_exact_model(weighting, monkeypatch):
    monkeypatch.setattr(LowRankMethod, "max_exact_support", 0)
    exact, low_rank = (MKLClassifier(weighting=weighting, rank=rank, C=5).fit(X, y) for rank in (None, 200))
    assert low_rank.low_rank_
    np.testing.assert_allclose(low_rank.weights_, exact.weights_)
    np.testing.assert_allclose(low_rank.objective_, exact.objective_, rtol=0.01)
    np.testing.assert_allclose(low_rank.expansion_(X), exact.expansion_(X), atol=0.1)


@pytest.mark.parametrize(
    ("n_samples", "n_classes", "cluster_std"),
    [(600, 6, 8.0), (3000, 2, 0.5)],
    ids=["few samples", "few support vectors"],
)
def test_low_rank_falls_back_to_exact_model_if_cheaper(n_samples, n_classes, cluster_std):
    X_blobs, y_blobs = make_blobs(n_samples, centers=n_classes, cluster_std=cluster_std, random_state=1)
    exact, with_rank = (MKLClassifier(rank=rank).fit(X_blobs, y_blobs) for rank in (None, 30))
    assert not with_rank.low_rank_
    np.testing.assert_allclose(with_rank.decision_function(X_blobs), exact.decision_function(X_blobs), atol=1e-2)


@pytest.mark.parametrize("weighting", LEARNED_WEIGHTINGS, ids=repr)
def test_weight_rows_learns_weights_on_subsample_and_svm_on_all_samples(weighting, monkeypatch):
    subsamples, draw_subsample = [], subsampling.draw_subsample

    def record_subsample(*args):
        subsamples.append(draw_subsample(*args))
        return subsamples[-1]

    monkeypatch.setattr(subsampling, "draw_subsample", record_subsample)
    y_binary = y == 0
    model = MKLClassifier([RBF(0.1), RBF(1.0), Linear()], weighting, normalize=None, tol=1e-7, random_state=0)
    subsampled = clone(model).set_params(weight_rows=60).fit(X, y_binary)
    indices = subsamples[0]
    assert (len(indices), y_binary[indices].sum()) == (60, round(60 * y_binary.mean()))
    np.testing.assert_allclose(subsampled.weights_, model.fit(X[indices], y_binary[indices]).weights_, atol=1e-5)
    fixed = model.set_params(weighting=subsampled.weights_).fit(X, y_binary)
    np.testing.assert_allclose(subsampled.decision_function(X), fixed.decision_function(X), atol=1e-5)


def test_low_rank_memory_is_linear_in_n_samples():
    X_moons, y_moons = make_moons(30_000, noise=0.2, random_state=0)
    model = MKLClassifier([Linear(), RBF(2.0)], rank=40, C=[0.001, 1], cv=2, random_state=0)
    model.fit(X_moons[:100], y_moons[:100])
    tracemalloc.start()
    model.fit(X_moons, y_moons)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 150e6
    assert model.C_ == 1
    assert len(model.support_) <= 40
    assert model.score(X_moons, y_moons) > 0.96


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/job/step",
            {"job/memory.max": "300000000", "job/memory.stat": "anon 1000", "job/step/memory.max": "max"},
        ),
        (
            "4:memory:/job",
            {"memory/job/memory.limit_in_bytes": "300000000", "memory/job/memory.stat": "total_rss 1000"},
        ),
    ],
    ids=["cgroup v2", "cgroup v1"],
)
def test_fit_raises_if_cache_exceeds_cgroup_limit(membership, files, tmp_path, monkeypatch):
    for name, text in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(memory, "_CGROUP_MEMBERSHIP_FILE", tmp_path / "membership")
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)
    assert memory.get_available_bytes() == 300_000_000 - 1000
    with pytest.raises(MemoryError, match=r"10,000 rows needs 0.9 GB.*Lower cache_size"):
        MKLClassifier().fit(*make_moons(10_000))


def test_pickle_contains_only_support_vectors_of_used_views():
    X_blobs, y_blobs = make_blobs(2000, 100, centers=2, random_state=0)
    model = MKLClassifier(kernel_bank([slice(5), slice(5, None)], [RBF()]), [1, 0]).fit(X_blobs, y_blobs)
    assert len(pickle.dumps(model)) < 6000 + 100 * len(model.support_) < X_blobs.nbytes / 50


@pytest.mark.parametrize("normalize", ["mean_diagonal", "cosine"])
@pytest.mark.parametrize("weighting", LEARNED_WEIGHTINGS, ids=repr)
def test_single_column_views_match_cached_views_without_caching(weighting, normalize):
    X_padded = np.column_stack([X, np.zeros(len(X))])
    single_column, two_columns = (
        MKLClassifier(
            kernel_bank([None, *views], [Linear(), RBF()]), weighting, normalize=normalize, tol=1e-8, random_state=0
        )
        .fit(X_padded, y)
        .expansion_
        for views in (range(6), [[column, 6] for column in range(6)])
    )
    assert single_column.kernels.n_stored_functions <= 1 < two_columns.kernels.n_stored_functions
    np.testing.assert_allclose(single_column(X_padded * 1.1), two_columns(X_padded * 1.1), atol=1e-4)
