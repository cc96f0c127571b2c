"""Single-precision inner products of high-dimensional views."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import clone

from multikernel import MKLClassifier, MKLRegressor
from multikernel._kernels import float32, precision


def make_wide_data(seed, n_samples=90):
    rng = np.random.default_rng(seed)
    labels = np.arange(n_samples) % 3
    return rng.normal(size=(n_samples, 300)) + 0.3 * rng.normal(size=(3, 300))[labels], labels


def test_float32_inner_products_are_accurate_with_large_mean(monkeypatch):
    monkeypatch.setattr(float32, "_TILE_SIZE", 32)
    X = make_wide_data(0)[0] + 1000
    view = float32.Float32View.from_view(X, X.mean(axis=0))
    for other_view, X_other in [(view, X), (view[5:80], X[5:80])]:
        out = np.empty((len(X), len(X_other)))
        view.compute_inner_products(out, other_view)
        np.testing.assert_allclose(out, X @ X_other.T, rtol=0, atol=1e-3)  # The products are near 3e8.


DISTORTIONS = {
    "none": lambda X: X,
    "shifted": lambda X: X + 30,
    "one large column": lambda X: X * np.append(1e4, np.ones(299)),
    "one outlier row": lambda X: X * np.append(1e4, np.ones(len(X) - 1))[:, None],
    "duplicate rows": lambda X: X[np.arange(len(X)) // 2],
    "tiny": lambda X: X * 1e-30,
    "huge": lambda X: X * 1e20,
}


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 100),
    distortion=st.sampled_from(list(DISTORTIONS)),
    normalize=st.sampled_from(["variance", "mean_diagonal", "cosine"]),
    C=st.sampled_from([0.1, 10, 1000]),
)
def test_float32_decision_error_is_within_three_times_tol(seed, distortion, normalize, C):
    X, y = make_wide_data(seed)
    X, model = DISTORTIONS[distortion](X), MKLClassifier(C=C, normalize=normalize)
    default, exact = (clone(model).set_params(tol=tol).fit(X[:60], y[:60]) for tol in (1e-3, 1e-9))
    assert not exact.expansion_.use_float32
    np.testing.assert_allclose(default.expansion_(X[1:]), exact.expansion_(X[1:]), atol=3e-3)


@pytest.mark.parametrize("model", [MKLClassifier(C=10), MKLRegressor(normalize="mean_diagonal")], ids=repr)
def test_float32_is_used_for_wide_views_with_negligible_error(model, monkeypatch):
    X, y = make_wide_data(0)
    float32_model = clone(model).fit(X[:60], y[:60])
    values = float32_model.expansion_(X)
    assert float32_model.expansion_.centers
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(float32_model)).expansion_(X), values)
    np.testing.assert_allclose(float32_model.predict(sparse.csr_array(X)), float32_model.predict(X), atol=1e-6)
    monkeypatch.setattr(precision, "_MIN_FEATURES", np.inf)
    np.testing.assert_allclose(model.fit(X[:60], y[:60]).expansion_(X), values, atol=2e-5)
