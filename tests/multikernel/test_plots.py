from types import MappingProxyType

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.datasets import make_blobs
from sklearn.decomposition import KernelPCA
from sklearn.metrics.pairwise import rbf_kernel

from multikernel import AutoMKLClassifier, LocalizedMKLClassifier, LocalizedMKLOneClass, MKLClassifier, MKLRegressor
from multikernel.kernels import RBF, Custom, Distance, Laplacian, Linear, Tanimoto, kernel_bank
from multikernel.plots import kernel_names, plot_boundary, plot_components, plot_contributions, plot_weights

X, y = make_blobs(60, centers=3, random_state=0)


def test_plot_weights_bars_match_weights():
    model = MKLClassifier(kernel_bank({"a": 0, "$b^$": 1}, [Linear(), RBF()]), [1, 2, 3, 4]).fit(X, y)
    assert [bar.get_width() for bar in plot_weights(model, ax=Figure().subplots()).patches] == [1, 2, 3, 4]
    ax = plot_weights(model, by_view=True, ax=Figure().subplots())
    ax.figure.draw_without_rendering()
    assert [bar.get_width() for bar in ax.patches] == [3, 7]
    assert [label.get_text() for label in ax.get_yticklabels()] == ["a", "$b^$"]


@pytest.mark.parametrize("model", [MKLClassifier(), MKLRegressor(), LocalizedMKLClassifier(), LocalizedMKLOneClass()])
def test_plot_boundary_marks_support_vectors_and_gate_regions(model):
    frame = pd.DataFrame(X, columns=["p", "q"])
    ax = plot_boundary(model.fit(frame, y), frame, y, ax=Figure().subplots(), resolution=30)
    np.testing.assert_array_equal(ax.collections[-1].get_offsets(), X[model.support_])
    assert len(ax.images) == hasattr(model, "gate")


def test_svm_plots_suggest_alternative_for_auto_estimator():
    model = AutoMKLClassifier().fit(X, y)
    with pytest.raises(ValueError, match="Try plot_contributions"):
        plot_weights(model)
    with pytest.raises(ValueError, match="Try plot_components"):
        plot_boundary(model, X, y)


class ClassifierWithContributions(MKLClassifier):
    view_contributions_ = MappingProxyType({"noise": -0.01, "$genes": 0.4, "clinic": 0.1, "image": 0.03})


def test_plot_contributions_sorts_views_and_sums_remainder():
    ax = plot_contributions(ClassifierWithContributions().fit(X, y), top=2, ax=Figure().subplots())
    ax.figure.draw_without_rendering()
    assert [bar.get_width() for bar in ax.patches] == pytest.approx([0.4, 0.1, 0.02])
    assert [label.get_text() for label in ax.get_yticklabels()] == ["$genes", "clinic", "2 other views"]
    with pytest.raises(ValueError, match="AutoMKLClassifier"):
        plot_contributions(MKLClassifier().fit(X, y))


@pytest.mark.parametrize("precomputed", [False, True])
def test_plot_components_matches_kernel_pca(precomputed):
    K = rbf_kernel(X, gamma=0.1)
    kernels, data = ("precomputed", K) if precomputed else ([RBF(0.1)], X)
    ax = plot_components(MKLRegressor(kernels, normalize=None).fit(data, y), data, y, ax=Figure().subplots())
    reference = KernelPCA(kernel="precomputed").fit(K)
    np.testing.assert_allclose(
        np.abs(ax.collections[0].get_offsets()), np.abs(reference.transform(K)[:, :2]), atol=1e-6
    )
    assert f"{reference.eigenvalues_[0] / reference.eigenvalues_.sum():.0%}" in ax.get_xlabel()


def test_plot_components_groups_new_samples_by_class():
    K = rbf_kernel(X, X[:40])
    ax = plot_components(MKLClassifier("precomputed").fit(K[:40], y[:40]), K[40:], y[40:], ax=Figure().subplots())
    assert [len(scatter.get_offsets()) for scatter in ax.collections] == np.bincount(y[40:]).tolist()
    assert ax.get_xlabel() == "Component 1"


def test_kernel_names_describes_each_kernel():
    kernels = [Linear(), RBF(0.5), Laplacian(width=2), Distance("cosine"), Tanimoto(), Custom(rbf_kernel)]
    expected = ["linear", "RBF γ=0.5", "Laplacian width 2", "cosine width 1", "Tanimoto", "rbf_kernel"]
    assert kernel_names(MKLClassifier(kernels).fit(X, y)) == expected
