"""Kernels on distances, fingerprints, strings, objects and precomputed matrices."""

import pickle
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.metrics.pairwise import chi2_kernel, laplacian_kernel, rbf_kernel
from sklearn.model_selection import cross_val_predict
from sklearn.svm import SVC

from multikernel import LocalizedMKLClassifier, LocalizedMKLOneClass, MKLClassifier, MKLRegressor
from multikernel._kernels.fitting import fit_kernels
from multikernel._kernels.table import MixedTable
from multikernel.gating import KernelGate, Softmax
from multikernel.kernels import (
    RBF,
    ChiSquare,
    Custom,
    Distance,
    Kernel,
    Laplacian,
    Linear,
    Precomputed,
    Spectrum,
    Tanimoto,
)
from multikernel.weighting import Alignment, EasyMKL, Genetic, LpNorm

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 3))
y = (X[:, 0] + X[:, 1] ** 2 > 0.6).astype(int)
K = rbf_kernel(X, gamma=0.3)
IDS = [f"s{i}" for i in range(60)]
DNA = ["".join(RNG.choice(list("ACGT"), 20)) + "GATTACA" * label for label in y]
COLUMNS = {"dna": DNA, "a": X[:, 0], "id": IDS, "b": X[:, 1]}
FRAME = pd.DataFrame(COLUMNS)


def compute_kernel(kernel, X_train, X_new, normalize=None):
    """Return the kernel matrix between `X_new` and `X_train`."""
    kernel_set, samples = fit_kernels(
        [kernel], [np.arange(X_train.shape[1])], X_train, np.ones(X_train.shape[0]), normalize
    )
    return kernel_set.compute_matrix(
        np.ones(1), samples if X_new is X_train else kernel_set.prepare_samples(X_new), samples
    )


def make_object_column(objects):
    return MixedTable(np.zeros((len(objects), 1)), {0: np.array(objects, dtype=object)})


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("shape", "density"), [((9, 1), 1), ((270, 7), 1), ((30, 261), 0.5), ((40, 300), 0.03)])
def test_count_kernels_match_sklearn_and_scipy(container, shape, density):
    rng = np.random.default_rng(0)
    A = rng.random(shape) * (rng.random(shape) < density)
    A[:, 0] += 0.1
    B, X_train = A[::3] * 1.5, container(A)
    for kernel, expected in [
        (Laplacian(0.6, width=2), lambda B: laplacian_kernel(B, A, gamma=0.3)),
        (ChiSquare(0.2), lambda B: chi2_kernel(B, A, gamma=0.2)),
        (Distance("braycurtis"), lambda B: np.exp(-cdist(B, A, "braycurtis") / cdist(A, A, "braycurtis").mean())),
        (Distance("jaccard", gamma=1), lambda B: np.exp(-cdist(B > 0, A > 0, "jaccard"))),
        (Tanimoto(), lambda B: B @ A.T / (cdist(B, A, "sqeuclidean") + B @ A.T)),
    ]:
        np.testing.assert_allclose(compute_kernel(kernel, X_train, X_train), expected(A), atol=1e-12)
        np.testing.assert_allclose(compute_kernel(kernel, X_train, container(B)), expected(B), atol=1e-12)
        np.testing.assert_allclose(compute_kernel(kernel, X_train, B), expected(B), atol=1e-12)


@pytest.mark.parametrize("kernel", [Tanimoto(), Distance("braycurtis"), ChiSquare(), Distance("jaccard")])
def test_kernel_is_one_between_zero_samples(kernel):
    X_small = np.array([[0.0, 0], [0, 0], [1, 0]])
    assert compute_kernel(kernel, X_small, X_small)[0, 1] == 1 > compute_kernel(kernel, X_small, X_small)[0, 2]


@pytest.mark.parametrize(
    ("metric", "options"),
    [("seuclidean", {"V": X.var(axis=0)}), ("mahalanobis", {"VI": np.linalg.inv(np.cov(X.T, ddof=0))})],
)
def test_distance_estimates_scales_from_training_samples(metric, options):
    expected = np.exp(-cdist(9 * X[:2], X, metric, **options))
    np.testing.assert_allclose(compute_kernel(Distance(metric, gamma=1), X, 9 * X[:2]), expected)


def test_jensen_shannon_distance_is_zero_for_proportional_samples():
    counts = np.random.default_rng(0).poisson(2, (20, 12)) + 1.0
    np.testing.assert_allclose(compute_kernel(Distance("jensenshannon"), counts, counts * 0.1).diagonal(), 1, atol=1e-6)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    X_train=st.lists(st.text("ab\0é🧬", max_size=14), max_size=5),
    X_new=st.lists(st.text("abz\0é🧬", max_size=14), min_size=1, max_size=4),
    k=st.integers(1, 7),
)
def test_spectrum_matches_naive_count(X_train, X_new, k):
    def count_shared_substrings(first, second):
        left, right = (Counter(text[i : i + k] for i in range(len(text) - k + 1)) for text in (first, second))
        return sum(count * right[substring] for substring, count in left.items())

    X_train = [*X_train, "abababab"]
    counts = np.array([[count_shared_substrings(a, b) for b in X_train] for a in X_new])
    np.testing.assert_array_equal(
        compute_kernel(Spectrum(k), make_object_column(X_train), make_object_column(X_new)), counts
    )
    norms = np.sqrt(
        np.outer([count_shared_substrings(a, a) for a in X_new], [count_shared_substrings(b, b) for b in X_train])
    )
    np.testing.assert_allclose(
        compute_kernel(Spectrum(k), make_object_column(X_train), make_object_column(X_new), "cosine"),
        counts / norms.clip(1),
    )


def make_mixed_kernels():
    return [Spectrum(4, columns=0), RBF(), Precomputed(pd.DataFrame(K, IDS, IDS), columns=2)]


def test_fit_is_independent_of_container_type():
    objects = FRAME.to_numpy()
    expected = MKLClassifier(make_mixed_kernels()).fit(FRAME[:40], y[:40]).decision_function(FRAME[40:])
    for table in [
        pl.DataFrame(COLUMNS),
        objects,
        objects.tolist(),
        objects.astype(str),
        FRAME.astype({"id": "category"}),
    ]:
        model = MKLClassifier(make_mixed_kernels()).fit(table[:40], y[:40])
        np.testing.assert_allclose(model.decision_function(table[40:]), expected, atol=1e-9)


@pytest.mark.parametrize(
    "model",
    [
        MKLClassifier(make_mixed_kernels(), LpNorm(), C=[1, 10], cv=3),
        MKLClassifier(make_mixed_kernels(), Alignment(), rank=30, random_state=0),
        MKLClassifier(make_mixed_kernels(), Genetic(4, 2), normalize="cosine", random_state=0),
        MKLRegressor(make_mixed_kernels()),
        LocalizedMKLClassifier(make_mixed_kernels(), random_state=0),
        LocalizedMKLClassifier(make_mixed_kernels(), KernelGate(Spectrum(2, columns="dna")), random_state=0),
    ],
)
def test_estimators_learn_from_mixed_columns(model):
    assert np.mean(cross_val_predict(model, FRAME, y, cv=3).round() == y) > 0.8


def test_spectrum_accepts_list_of_strings():
    assert MKLClassifier([Spectrum(5)]).fit(DNA[:40], y[:40]).score(DNA[40:], y[40:]) > 0.9
    assert LocalizedMKLOneClass(make_mixed_kernels()).fit(FRAME).predict(FRAME).shape == (60,)


def count_shared_members(A, B):
    return [[len(a & b) for b in B[:, 0]] for a in A[:, 0]]


def test_custom_and_distance_accept_object_columns():
    membership = X > 0
    frame = pd.DataFrame({"set": [set(np.flatnonzero(row)) for row in membership]})
    for kernel, numeric in [
        (Custom(count_shared_members), Linear()),
        (Distance(lambda a, b: len(a[0] ^ b[0])), Laplacian()),
    ]:
        model, reference = (MKLClassifier([k], tol=1e-9, normalize=None) for k in (kernel, numeric))
        expected = reference.fit(membership, y).decision_function(membership)
        np.testing.assert_allclose(model.fit(frame, y).decision_function(frame), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("kernel", "ids"),
    [
        (Precomputed(K), np.arange(60.0)[:, None]),
        (Precomputed(K), sparse.csr_array(np.arange(60.0)[:, None])),
        (Precomputed(K, ids=2**60 + np.arange(60)), 2**60 + np.arange(60)[:, None]),
        (Precomputed(pd.DataFrame(K, IDS, IDS).iloc[::-1], columns="id"), FRAME),
        (Precomputed(pl.DataFrame(K, IDS), columns="id"), FRAME),
        (Precomputed(cdist(X, X, "sqeuclidean"), ids=IDS, distance=True, gamma=0.3, columns="id"), FRAME),
    ],
)
def test_precomputed_cross_validation_matches_libsvm(kernel, ids):
    model, reference = MKLClassifier([kernel], normalize=None, tol=1e-8), SVC(kernel="precomputed", tol=1e-8)
    actual, expected = (
        cross_val_predict(m, Z, y, cv=3, method="decision_function") for m, Z in [(model, ids), (reference, K)]
    )
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_precomputed_matrix_is_not_duplicated_by_clone_or_pickle():
    model = MKLClassifier([Precomputed(K, ids=IDS, columns="id")])
    assert clone(model).kernels[0].matrix is K
    assert len(pickle.dumps(model.fit(FRAME, y))) < 1.3 * K.nbytes


def test_default_columns_exclude_identifier_column():
    table = np.column_stack([np.arange(60), X])
    actual = MKLClassifier([Precomputed(K, columns=0), Linear()], [0, 1]).fit(table, y).decision_function(table)
    np.testing.assert_allclose(actual, MKLClassifier([Linear()]).fit(X, y).decision_function(X), atol=1e-9)


def sigmoid_kernel(A, B):
    return np.tanh(A @ B.T)


@pytest.mark.parametrize(("repair", "transform"), [("clip", lambda v: np.maximum(v, 0)), ("flip", np.abs)])
def test_repair_transforms_eigenvalues_for_training_and_new_samples(repair, transform):
    X_train, X_new = X[:40], X[30:]
    eigenvalues, U = np.linalg.eigh(sigmoid_kernel(X_train, X_train))
    kernel = Custom(sigmoid_kernel, repair=repair)
    repaired = U * transform(eigenvalues) @ U.T
    np.testing.assert_allclose(compute_kernel(kernel, X_train, X_train), repaired, atol=1e-8)
    np.testing.assert_allclose(compute_kernel(kernel, X_train, X_new)[:10], repaired[30:], atol=1e-8)
    np.testing.assert_allclose(
        compute_kernel(kernel, X_train, X_new),
        sigmoid_kernel(X_new, X_train) @ (U * (transform(eigenvalues) / eigenvalues)) @ U.T,
        atol=1e-8,
    )


def test_repair_is_independent_of_column_order():
    expected, actual = (
        MKLClassifier([Custom(sigmoid_kernel, repair="clip", columns=columns)], tol=1e-9).fit(X, y).decision_function(X)
        for columns in ([0, 1, 2], [2, 0, 1])
    )
    np.testing.assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.parametrize("weighting", [None, LpNorm(), EasyMKL()])
@pytest.mark.parametrize("decimals", [3, 4])
def test_precomputed_accepts_rounded_matrix(weighting, decimals):
    X_train = np.random.default_rng(0).normal(size=(300, 2))
    exact, labels = rbf_kernel(X_train, gamma=0.1), X_train[:, 0] * X_train[:, 1] > 0
    expected, actual = (
        MKLClassifier("precomputed", weighting, C=10).fit(G, labels) for G in (exact, exact.round(decimals))
    )
    assert np.mean(actual.predict(exact) == expected.predict(exact)) > 0.98


class CallableRBF(RBF):
    def __call__(self, A, B):
        return laplacian_kernel(A, B, gamma=self.width)


def test_callable_subclass_overrides_kernel_formula():
    actual, expected = (
        MKLClassifier([k]).fit(X, y).decision_function(X) for k in (CallableRBF(width=0.4), Laplacian(0.4))
    )
    np.testing.assert_allclose(actual, expected, atol=1e-9)


MIN_EIGENVALUE = f"{np.linalg.eigvalsh(sigmoid_kernel(X, X))[0]:.3g}"


@pytest.mark.parametrize(
    ("kernels", "data", "message"),
    [
        ([Kernel()], X, "Define __call__"),
        ("precomputed", [K, K], r"np.stack\(matrices, axis=-1\)"),
        ("precomputed", np.array([K, K, K]), "last axis"),
        ("precomputed", sigmoid_kernel(X, X), f"eigenvalue {MIN_EIGENVALUE}.*Precomputed.*repair='clip'"),
        ([RBF(), Custom(sigmoid_kernel)], X, f"Kernel 1 .*eigenvalue {MIN_EIGENVALUE}.*repair='clip'"),
        ([Custom(sigmoid_kernel, repair=True)], X, "repair must be"),
        ([ChiSquare()], X, "requires non-negative values"),
        ([Distance("bray")], X, "metric.*'braycurtis'"),
        ([Distance("cosine")], X * (y[:, None] > 0), "undefined"),
        ([Spectrum()], FRAME, "one column of strings, but `columns` selects 4"),
        ([Spectrum(columns="a")], FRAME, "requires strings"),
        ([Spectrum(99, columns="dna")], FRAME, "shorter than k"),
        ([Spectrum(columns="dna"), RBF()], FRAME, "'id' is not numeric"),
        ([Spectrum(columns="dna"), RBF(columns=["a", "dna"])], FRAME, "RBF requires numeric columns"),
        ([RBF(columns=["a", "b"])], pl.DataFrame(COLUMNS | {"b": [None] + [1.0] * 59}), "'b' contains NaN"),
        ([Precomputed(K, columns="id")], FRAME, "no row for the identifier 's0'"),
        ([Precomputed(K[:5], columns="id")], FRAME, "square"),
        ([Precomputed(K, ids=["s0"] * 60, columns="id")], FRAME, "60 times"),
        ([Precomputed(1 - K, ids=IDS, columns="id")], FRAME, "distance=True"),
        ([Precomputed(K, ids=IDS, distance=True, columns="id")], FRAME, "distance=False"),
        ([Precomputed(np.where(K < 0.1, np.nan, K), ids=IDS, columns="id")], FRAME, "NaN"),
    ],
)
def test_fit_rejects_invalid_kernel_input(kernels, data, message):
    with pytest.raises(ValueError, match=message):
        MKLClassifier(kernels).fit(data, y)


def test_predict_rejects_kernels_on_first_axis():
    with pytest.raises(ValueError, match="last axis"):
        MKLClassifier("precomputed").fit(np.dstack([K, K]), y).predict([K[:7], K[:7]])


def test_softmax_gate_rejects_string_column():
    with pytest.raises(ValueError, match="Softmax requires numeric columns"):
        LocalizedMKLClassifier(make_mixed_kernels(), Softmax(columns="dna")).fit(FRAME, y)
