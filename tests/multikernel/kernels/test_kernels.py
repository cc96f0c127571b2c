"""Kernel evaluation, Gram matrices and column selection."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import laplacian_kernel

from multikernel import MKLClassifier
from multikernel._kernels import grams as grams_module
from multikernel._kernels.blocks import combine_terms, evaluate_terms
from multikernel._kernels.column_selection import ColumnSelector
from multikernel._kernels.fitting import fit_kernels
from multikernel._kernels.grams import Grams
from multikernel.kernels import RBF, Custom, Linear, Polynomial, kernel_bank, views_by_type


def make_grams(kernels, X, normalize=None):
    columns = [ColumnSelector(X.shape[1]).resolve(kernel.columns) for kernel in kernels]
    return Grams(*fit_kernels(kernels, columns, X, np.ones(X.shape[0]), normalize))


def evaluate_grams(grams):
    ((_, block),) = grams.cache_pairwise_values().iter_tiles(grams.kernels.terms[grams.kernels.term_indices])
    return evaluate_terms(block, 0, len(grams), len(grams))


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 10**6),
    gamma=st.floats(1e-3, 30),
    degree=st.integers(1, 6),
    normalize=st.sampled_from([None, "mean_diagonal", "cosine"]),
    density=st.sampled_from([None, 0.03, 0.5]),
)
def test_kernels_match_formulas(seed, gamma, degree, normalize, density):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(25, 30)) * (rng.random((25, 30)) < (density or 1))
    kernels = [
        Linear(columns=slice(9)),
        Polynomial(degree, gamma=0.5, coef0=2.0),
        RBF(gamma, columns=[1, -1]),
        Linear(columns=4),
        RBF(gamma, columns=5),
    ]
    expected = np.array(
        [
            X[:, :9] @ X[:, :9].T,
            (0.5 * X @ X.T + 2) ** degree,
            np.exp(-gamma * cdist(X[:, [1, -1]], X[:, [1, -1]], "sqeuclidean")),
            np.outer(X[:, 4], X[:, 4]),
            np.exp(-gamma * (X[:, [5]] - X[:, 5]) ** 2),
        ]
    )
    diagonal = expected.diagonal(axis1=1, axis2=2)
    if normalize == "mean_diagonal":
        expected /= diagonal.mean(axis=1)[:, None, None] + 1e-300
    if normalize == "cosine":
        expected /= np.sqrt(diagonal[:, :, None] * diagonal[:, None, :]) + 1e-300
    actual = evaluate_grams(make_grams(kernels, sparse.csr_array(X) if density else X, normalize))
    np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-12)


def test_rbf_is_accurate_with_large_mean():
    X = np.random.default_rng(0).normal(size=(30, 3)) + 1e9
    expected = np.exp(-0.5 * cdist(X, X, "sqeuclidean"))
    np.testing.assert_allclose(evaluate_grams(make_grams([RBF(0.5)], X))[0], expected, atol=1e-12)


def test_fit_kernels_deduplicates_terms_and_pairwise_functions():
    kernels = [
        Linear(),
        Polynomial(1, gamma=1.0, coef0=0.0),
        RBF(0.1),
        RBF(0.1),
        RBF(0.2),
        Linear(columns=[0]),
    ]
    kernel_set = make_grams(kernels, np.random.default_rng(0).normal(size=(9, 3))).kernels
    assert kernel_set.term_indices.tolist() == [0, 0, 1, 1, 2, 3]
    assert len(kernel_set.pairwise_functions) == 2


@pytest.mark.parametrize("normalize", ["mean_diagonal", "cosine"])
def test_grams_tiled_results_match_cached_results(monkeypatch, normalize):
    monkeypatch.setattr(grams_module, "_MAX_TILE_ENTRIES", 700)
    rng = np.random.default_rng(0)
    grams = make_grams([Linear(columns=[0, 1]), RBF(), Custom(laplacian_kernel)], rng.normal(size=(50, 4)), normalize)
    matrices, weights, gates, coef = evaluate_grams(grams), rng.random(3), rng.random((3, 50)), rng.normal(size=50)
    coef[::3] = 0
    np.testing.assert_allclose(
        grams.build_matrix(weights, True).rows[:, :50], np.tensordot(weights, matrices, 1) ** 2, atol=1e-12
    )
    np.testing.assert_allclose(
        grams.build_gated_matrix(gates).rows[:, :50], np.einsum("mi,mij,mj->ij", gates, matrices, gates)
    )
    for variant in (grams, grams.cache_pairwise_values()):
        np.testing.assert_allclose(variant.compute_quadratic_forms(coef), matrices @ coef @ coef)


NAMES = ["age", "gene_1", "gene_2", "b[0]", "bmi"]


@pytest.mark.parametrize(
    ("selection", "expected"),
    [
        (None, [0, 1, 2, 3, 4]),
        ("bmi", [4]),
        ("b[0]", [3]),
        (["bmi", 0, "gene_*", 1], [4, 0, 1, 2]),
        (slice(1, 3), [1, 2]),
        (slice("gene_2", "bmi"), [2, 3, 4]),
        (re.compile(r"\d$"), [1, 2]),
        (np.array([True, False, False, False, True]), [0, 4]),
        (range(-2, 0), [3, 4]),
        (pd.Index(["age"]), [0]),
    ],
)
def test_column_selector_resolves_selection(selection, expected):
    assert ColumnSelector(5, NAMES).resolve(selection).tolist() == expected


@pytest.mark.parametrize(
    ("selection", "message"),
    [
        ([], "empty"),
        (slice(9, 12), "empty"),
        ("bmii", "Did you mean 'bmi'"),
        ([7], "Unknown column 7"),
        (1.5, "1.5"),
    ],
)
def test_column_selector_rejects_invalid_selection(selection, message):
    with pytest.raises(ValueError, match=message):
        ColumnSelector(5, NAMES).resolve(selection)


def test_views_by_type_bank_sums_weights_by_view():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"flag": rng.integers(2, size=40), "count": rng.integers(9, size=40), "x": rng.normal(size=40)})
    views = views_by_type(X)
    assert views == {"binary": ["flag"], "integer": ["count"], "continuous": ["x"]}
    model = MKLClassifier(kernel_bank(views, [Linear(), RBF()]), np.arange(6)).fit(X, X.x > 0)
    assert model.view_weights_ == {"binary": 1, "integer": 5, "continuous": 9}


@pytest.mark.parametrize("factor", [2.0, 4.0, 3.0])
def test_rbf_gamma_grid_is_accurate_in_any_order(factor):
    rng = np.random.default_rng(0)
    X, gammas = rng.normal(size=(40, 3)), rng.permutation(1e-9 * factor ** np.arange(34))
    grams = make_grams(
        [RBF(gamma, columns=view) for gamma in gammas[:30] for view in (None, 0)], X
    ).cache_pairwise_values()
    distances = [cdist(view, view, "sqeuclidean") for view in (X, X[:, :1])]
    weights = rng.random(60) * (rng.random(60) < 0.8)
    expected = np.tensordot(weights, [np.exp(-gamma * distance) for gamma in gammas[:30] for distance in distances], 1)
    off_diagonal = ~np.eye(40, dtype=bool)
    np.testing.assert_allclose(
        combine_terms(grams.build_matrix(weights).block)[off_diagonal], expected[off_diagonal], rtol=1e-9
    )


@pytest.mark.parametrize("normalize", ["mean_diagonal", "cosine"])
def test_grams_nested_take_shares_cached_values(normalize):
    rng = np.random.default_rng(0)
    grams = make_grams(kernel_bank([3, [0, 1], None]), rng.normal(size=(90, 4)), normalize).cache_pairwise_values()
    outer_indices, inner_indices, coef = rng.permutation(90)[:70], rng.permutation(70)[:45], rng.normal(size=45)
    subset, expected = (
        grams.take(outer_indices).take(inner_indices),
        evaluate_grams(grams)[:, outer_indices[inner_indices]][:, :, outer_indices[inner_indices]],
    )
    coef[::3] = 0
    assert subset.pairwise_values is grams.pairwise_values
    np.testing.assert_allclose(evaluate_grams(subset), expected)
    np.testing.assert_allclose(subset.compute_quadratic_forms(coef), expected @ coef @ coef)
