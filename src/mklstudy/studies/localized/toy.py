"""The slides' toy problem, a mixture of four Gaussians in two dimensions, and its figures."""

from typing import Any

import numpy as np

from mklstudy.report.figures import create_figure, export_figure
from mklstudy.report.fragment import Fragment
from multikernel import LocalizedMKLClassifier, MKLClassifier
from multikernel.kernels import Linear, Polynomial
from multikernel.plots import plot_boundary
from multikernel.weighting import LpNorm

_MEANS = np.array([(-3.0, 1.0), (1.0, 1.0), (-1.0, -2.2), (3.0, -2.2)])
_VARIANCES = np.array([(0.8, 2.0), (0.8, 2.0), (0.8, 4.0), (0.8, 4.0)])
_N_TRAIN, _N_TEST = 400, 4000


def sample_toy_data(n_samples: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return X of shape (n_samples, 2) from four equally likely Gaussians, and the labels y in {-1, 1}."""
    components = rng.integers(4, size=n_samples)
    return rng.normal(_MEANS[components], np.sqrt(_VARIANCES[components])), np.where(components < 2, 1, -1)


def fit_toy_models(X: np.ndarray, y: np.ndarray, C: list[float], seed: int) -> dict[str, Any]:
    """Fit a linear SVM and the slides' three models, each with its `C` selected by cross-validation."""
    linear, quadratic = Linear(), Polynomial(2, gamma=1.0)
    models = {
        "SVM L": MKLClassifier([linear]),
        "MKL L+P": MKLClassifier([linear, quadratic], LpNorm(p=1)),
        "LMKL L+P": LocalizedMKLClassifier([linear, quadratic]),
        "LMKL L+L+L": LocalizedMKLClassifier([linear] * 3),
    }
    parameters = {"C": C, "cv": 3, "normalize": "mean_diagonal", "random_state": seed}
    return {name: model.set_params(**parameters).fit(X, y) for name, model in models.items()}


def plot_toy_problem(fragment: Fragment, C: list[float], seed: int) -> list[str]:
    """Add the figures of the decision boundaries and of the gated kernel matrix, and return their HTML."""
    rng = np.random.default_rng(seed)
    (X, y), test_data = sample_toy_data(_N_TRAIN, rng), sample_toy_data(_N_TEST, rng)
    models, figure = fit_toy_models(X, y, C, seed), create_figure(7.0)
    for ax, (name, model) in zip(figure.subplots(2, 2).flat, models.items(), strict=True):
        plot_boundary(model, X, y, ax=ax, resolution=120)
        title = f"{name}: {model.score(*test_data):.1%} accuracy, {len(model.support_) / len(y):.0%} support vectors"
        ax.set(title=title, xlabel="x₁", ylabel="x₂")
    linear_weight, quadratic_weight = models["MKL L+P"].weights_
    caption = (
        f"The toy problem, with {_N_TRAIN} training rows and {_N_TEST} test rows. Lines are boundaries, rings "
        "the support vectors, and tints the regions in which each kernel has the largest gate. MKL found "
        f"{linear_weight:.2f} L + {quadratic_weight:.2f} P; the slides, 0.3 L + 0.7 P."
    )
    boundaries = fragment.add_figure("localized_toy", caption, export_figure(figure))
    return [boundaries, _plot_gated_kernel(fragment, X, models["LMKL L+L+L"].gate(X))]


def _plot_gated_kernel(fragment: Fragment, X: np.ndarray, gates: np.ndarray) -> str:
    """Plot the linear kernel matrix of `X` without and with `gates`, of shape (n_samples, n_kernels)."""
    order = np.lexsort((X[:, 0], gates.argmax(axis=1)))
    gates, gram = gates[order], X[order] @ X[order].T / np.square(X).sum(axis=1).mean()
    figure = create_figure(3.9)
    matrices = {"One linear kernel": gram, "Three linear kernels, gated": gram * (gates @ gates.T)}
    for ax, (title, matrix) in zip(figure.subplots(1, 2), matrices.items(), strict=True):
        image = ax.imshow(matrix, cmap="RdBu_r", vmin=-1.5, vmax=1.5, interpolation="none", aspect="auto")
        ax.set(title=title, xlabel="Training row", ylabel="Training row")
    figure.colorbar(image, ax=figure.axes, label="Kernel value", extend="both")
    caption = (
        "The toy problem's kernel matrix, with rows sorted by their largest gate. The gate leaves a block for each "
        "region: rows of different regions get a kernel value near zero."
    )
    return fragment.add_figure("localized_blocks", caption, export_figure(figure))
