"""Plots of fitted models. Each function draws on `ax`, or on new axes if it is None, and returns the axes."""

from inspect import signature
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter
from scipy.linalg import issymmetric
from sklearn.base import is_regressor
from sklearn.utils import check_consistent_length
from sklearn.utils.extmath import randomized_svd
from sklearn.utils.validation import check_is_fitted

from multikernel import kernels
from multikernel._validation.parameters import check_integer

# The Okabe-Ito palette, which is safe for color blindness.
_COLORS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#F0E442", "#999999"]
_MARKERS = "o^sDvP*X"


def _describe_kernel(kernel: kernels.Kernel) -> str:
    class_name = type(kernel).__name__
    if callable(kernel):
        return class_name
    if isinstance(kernel, kernels.Polynomial):
        return f"polynomial {kernel.degree}"
    if isinstance(kernel, kernels.Spectrum):
        return f"spectrum {kernel.k}"
    if isinstance(kernel, kernels.Custom):
        return getattr(kernel.function, "__name__", "custom")
    if isinstance(kernel, kernels.RBF | kernels.Laplacian | kernels.ChiSquare | kernels.Distance):
        metric = getattr(kernel, "metric", class_name)
        scale = f"width {kernel.width:g}" if kernel.gamma is None else f"γ={kernel.gamma:.3g}"
        return f"{getattr(metric, '__name__', metric)} {scale}"
    return class_name.lower() if type(kernel) in (kernels.Linear, kernels.Precomputed) else class_name


def kernel_names(model: Any) -> list[str]:
    """Return a short name for each kernel of a fitted model."""
    views = model.view_names_
    if model.kernels == "precomputed":
        return views
    names = [_describe_kernel(kernel) for kernel in model.kernels_]
    return [f"{view}: {name}" for view, name in zip(views, names, strict=True)] if len(set(views)) > 1 else names


def _draw_bars(ax: Axes | None, names: list[str], values: np.ndarray, xlabel: str) -> Axes:
    ax = ax or plt.subplots(figsize=(6, 1 + 0.28 * len(names)), layout="constrained")[1]
    ax.barh(range(len(names)), values, color=_COLORS[5])
    ax.set_yticks(range(len(names)), names, parse_math=False)
    ax.set(xlabel=xlabel, ylim=(len(names) - 0.5, -0.5))
    return ax


def _draw_classes(ax: Axes, points: np.ndarray, labels: np.ndarray, marker_size: float) -> None:
    """Scatter `points` (n_samples, 2), with one color and marker per distinct value of `labels`."""
    for index, label in enumerate(classes := np.unique(labels)):
        name = f"class {label}".replace("$", r"\$") if len(classes) > 1 else "rows"
        color, marker = _COLORS[index % 8], _MARKERS[(index + index // 8) % 8]
        x1, x2 = points[labels == label].T
        ax.scatter(x1, x2, s=marker_size, label=name, color=color, marker=marker, linewidths=0)


def _check_attribute(model: Any, attribute: str, advice: str) -> None:
    """Raise unless `model` is fitted and has `attribute`."""
    check_is_fitted(model)
    if not hasattr(model, attribute):
        raise ValueError(f"{type(model).__name__} has no attribute {attribute}. {advice}")


def plot_weights(model: Any, *, by_view: bool = False, ax: Axes | None = None) -> Axes:
    """Plot the weight of each kernel or view. With several class pairs, the bar is their mean and each is a dot."""
    _check_attribute(model, "support_", "plot_weights requires an SVM. Try plot_contributions.")
    names = list(model.view_weights_) if by_view else kernel_names(model)
    weights = np.atleast_2d(np.array(list(model.view_weights_.values())).T if by_view else model.weights_)
    ax = _draw_bars(ax, names, weights.mean(axis=0), "Weight")
    if len(weights) > 1:
        bar_indices = np.tile(np.arange(len(names)), len(weights))
        ax.plot(weights.ravel(), bar_indices, ".", color="black", markersize=2, alpha=0.5)
    return ax


def plot_contributions(model: Any, *, top: int = 20, ax: Axes | None = None) -> Axes:
    """Plot the fraction of the target's variance that each view explains (`view_contributions_`), largest first.

    The views after the `top` largest are summed in one final bar.
    """
    _check_attribute(model, "view_contributions_", "plot_contributions requires AutoMKLClassifier or AutoMKLRegressor.")
    top = check_integer("top", top)
    ranked = sorted(model.view_contributions_.items(), key=lambda item: -item[1])
    if len(ranked) > top + 1:
        ranked[top:] = [(f"{len(ranked) - top} other views", sum(contribution for _, contribution in ranked[top:]))]
    names, contributions = [str(name) for name, _ in ranked], np.array([contribution for _, contribution in ranked])
    ax = _draw_bars(ax, names, contributions, "Share of the target's variance explained on held-out rows")
    for index, contribution in enumerate(contributions):
        label = f"{contribution:z.1%}".replace("-", "−")
        ax.annotate(label, (max(contribution, 0), index), (3, 0), textcoords="offset points", va="center", size="small")
    ax.axvline(0, color="black", linewidth=0.8)
    ax.margins(x=0.16)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    return ax


def plot_components(model: Any, X: Any, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """Plot the samples of X in the first two principal components of the combined kernel.

    X may contain training samples or new ones. y sets their color: by class, or by value for a regressor. Where
    possible the kernel is evaluated between X and itself, because a stored model may lack its training samples.
    """
    _check_attribute(model, "kernel_matrix", "plot_components requires an estimator without a gate.")
    check_consistent_length(X, y)
    accepts_against = "against" in signature(model.kernel_matrix).parameters and model.kernels != "precomputed"
    points, labels = _run_kernel_pca(model.kernel_matrix(X, against=X) if accepts_against else model.kernel_matrix(X))
    ax = ax or plt.subplots(layout="constrained")[1]
    if y is not None and is_regressor(model):
        scatter = ax.scatter(points[:, 0], points[:, 1], s=16, c=np.ravel(y), linewidths=0)
        ax.figure.colorbar(scatter, ax=ax, label="Target")
    else:
        _draw_classes(ax, points, np.zeros(len(points)) if y is None else np.ravel(y), 16)
        if y is not None:
            ax.legend(fontsize="small", ncols=1 + len(ax.collections) // 20, loc="upper left", bbox_to_anchor=(1, 1))
    ax.set(xlabel=labels[0], ylabel=labels[1])
    return ax


def _run_kernel_pca(K: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Return the first two components (n_samples, 2) of a kernel matrix K (n_samples, n_other), and their axis labels.

    For a symmetric K this is kernel PCA. Otherwise the left singular vectors replace the eigenvectors, and the labels
    omit the explained variance ratio, which is unknown.
    """
    if min(K.shape) < 3:
        raise ValueError(f"plot_components requires at least 3 samples; got {min(K.shape)}.")
    centered = K - K.mean(axis=0)
    centered -= centered.mean(axis=1, keepdims=True)
    vectors, values, _ = randomized_svd(centered, 2, n_oversamples=30, random_state=0)
    labels = ["Component 1", "Component 2"]
    if len(K) == K.shape[1] and issymmetric(centered, atol=1e-4 * values[0] / len(K)) and values[0] > 0:
        labels = [f"{labels[i]} ({value / centered.trace():.0%} of the variance)" for i, value in enumerate(values)]
    return vectors * np.sqrt(values), labels


def plot_boundary(model: Any, X: Any, y: Any = None, *, ax: Axes | None = None, resolution: int = 200) -> Axes:
    """Plot the decision boundary and support vectors of a model on two features, and each kernel's region if gated.

    X and y are the training data. For a regressor, contours of the prediction replace the boundary.
    """
    _check_attribute(model, "support_", "plot_boundary requires an SVM. Try plot_components.")
    points = np.asarray(X, dtype=float)
    if points.ndim != 2 or points.shape[1] != 2:
        raise ValueError(f"plot_boundary requires X with two columns; got shape {points.shape}.")
    ax = ax or plt.subplots(layout="constrained")[1]
    margin = 0.05 * np.ptp(points, axis=0)
    xx, yy = np.meshgrid(*np.linspace(points.min(0) - margin, points.max(0) + margin, resolution).T)
    grid = np.column_stack([xx.ravel(), yy.ravel()])
    grid = type(X)(grid, columns=X.columns) if hasattr(X, "columns") else grid

    region_handles = _draw_gate_regions(ax, model, grid, xx, yy) if hasattr(model, "gate") else []
    values, levels = (model.predict(grid), 8) if is_regressor(model) else (model.decision_function(grid), [0.0])
    if values.ndim == 2:
        values = values - np.sort(values, axis=1)[:, -2:].mean(axis=1, keepdims=True)
    for surface in np.atleast_2d(values.T):
        ax.contour(xx, yy, surface.reshape(xx.shape), levels, colors="black", linewidths=1.2)

    _draw_classes(ax, points, np.zeros(len(points)) if y is None or is_regressor(model) else np.asarray(y), 10)
    x1, x2 = points[model.support_].T
    ax.scatter(x1, x2, s=32, c="none", edgecolors="k", linewidths=0.4, label="support vector")
    ax.legend(handles=ax.get_legend_handles_labels()[0] + region_handles, fontsize="x-small")
    xlabel, ylabel = getattr(X, "columns", ["$x_1$", "$x_2$"])
    ax.set_xlabel(xlabel, parse_math=not hasattr(X, "columns"))
    ax.set_ylabel(ylabel, parse_math=not hasattr(X, "columns"))
    return ax


def _draw_gate_regions(ax: Axes, model: Any, grid: Any, xx: np.ndarray, yy: np.ndarray) -> list[Patch]:
    """Shade each grid point by the kernel whose gate is largest there, and return the legend handles."""
    gates, names = model.gate(grid), kernel_names(model)
    regions = (gates if gates.ndim == 2 else gates.mean(axis=1)).argmax(axis=1).reshape(xx.shape)
    colors = [_COLORS[(index + 2) % 8] for index in range(len(names))]
    extent = (xx.min(), xx.max(), yy.min(), yy.max())
    shading: dict[str, Any] = {"cmap": ListedColormap(colors), "vmin": -0.5, "vmax": len(names) - 0.5}
    ax.imshow(regions, origin="lower", extent=extent, aspect="auto", alpha=0.2, interpolation="nearest", **shading)
    return [Patch(color=colors[m], alpha=0.2, label=f"gate {m + 1}: {names[m]}") for m in np.unique(regions)]
