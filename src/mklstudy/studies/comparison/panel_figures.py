"""The task-independent figures of a dataset's panel. Each `plot_*` function returns the figure's HTML, or ""."""

from itertools import chain

import numpy as np

from mklstudy.models.registry import MODELS
from mklstudy.report import figures
from mklstudy.report.figures import DARK_GRAY, PHONE_WIDTH, create_figure, export_figure, wrap_label
from mklstudy.report.fragment import Fragment
from mklstudy.report.results import DatasetResults
from mklstudy.studies.comparison.contrasts import estimate_score
from mklstudy.studies.comparison.families import LEARNED_MKL
from mklstudy.tasks.panels import DrawCurves
from mklstudy.tasks.wording import get_wording

_MAX_VIEWS = 20


def plot_scores(fragment: Fragment, dataset: DatasetResults, draw_curves: DrawCurves | None) -> str:
    """Plot each model's mean score and interval. `draw_curves`, if given, fills a second subplot."""
    metric, height = dataset.first_result.metric, 1.0 + 0.17 * len(dataset)
    figure = create_figure(max(3.0, height)) if draw_curves else create_figure(height, PHONE_WIDTH)
    ax = figure.add_subplot(1, 2 if draw_curves else 1, 1)
    results = sorted(dataset.values(), key=lambda result: -metric.sign * result.compute_mean(metric.column))
    _, lows, highs = np.transpose([estimate_score(dataset, result) for result in results])
    ax.hlines(range(len(results)), lows, highs, colors=[MODELS[result.model].colour for result in results])
    for row, result in enumerate(results):
        ax.plot(result.compute_mean(metric.column), row, ms=5, **figures.get_model_style(result.model))
    figures.set_row_labels(ax, [wrap_label(result.label, 32) for result in results])
    ax.set_xlabel(metric.heading if metric.sign > 0 else f"{metric.heading} (less is better)")
    ax.locator_params(axis="x", nbins=6)
    caption = (
        f"Each model's {metric.label} on {dataset.name}, with its 95% interval. The contrasts are paired, "
        "and so are sharper than these overlaps suggest."
    )
    if draw_curves:
        caption += f" Right: {draw_curves(figure.add_subplot(1, 2, 2), dataset)}"
    return fragment.add_figure(f"comparison_{dataset.slug}_scores", caption, export_figure(figure))


def plot_contributions(fragment: Fragment, dataset: DatasetResults, contributions: dict[str, np.ndarray]) -> str:
    """Plot the `contributions` to automatic MKL: for each view, largest first, an array of shape (n_splits,)."""
    if not contributions:
        return ""
    views = list(contributions)[:_MAX_VIEWS]
    percentages, rows = 100 * np.array([contributions[view] for view in views]), np.arange(len(views))
    figure = create_figure(0.8 + 0.28 * len(views), PHONE_WIDTH)
    ax = figure.subplots()
    ax.barh(rows, percentages.mean(axis=1), 0.65, color=MODELS["mkl_auto"].colour)
    ax.plot(percentages.ravel(), rows.repeat(percentages.shape[1]), "|", color=DARK_GRAY, ms=7, clip_on=False)
    figures.set_row_labels(ax, [wrap_label(view) for view in views])
    ax.set(xlabel="Variance explained, in percent", ylabel="View")
    ax.set_xlim(right=max(ax.get_xlim()[1], 10))  # Keep negligible contributions from filling the axis.
    caption = (
        f"What {'each view' if len(views) == len(contributions) else f'each of the best {len(views)} views'} of "
        f"{dataset.name} contributes to automatic MKL: the share of {get_wording(dataset.task).explained_quantity} "
        "that it explains on held-out training rows, beyond any covariates. Bars are means, and ticks the outer folds. "
        "Views that carry the same signal divide it, so the best view alone need not have the longest bar."
    )
    return fragment.add_figure(f"comparison_{dataset.slug}_contributions", caption, export_figure(figure))


def plot_weights(fragment: Fragment, dataset: DatasetResults) -> str:
    """Plot the mean normalized weights of the learned MKL methods: by view if there are several, else by kernel."""
    learned_results = (dataset[model] for model in LEARNED_MKL.list_members(dataset))
    results = [result for result in learned_results if result.splits and result.splits[0].weights is not None]
    if not results:
        return ""
    by_view = len({view for result in results for view in result.splits[0].views}) > 1
    kernel_keys = [result.splits[0].views if by_view else result.splits[0].kernels for result in results]
    keys, noun = list(dict.fromkeys(chain(*kernel_keys))), "view" if by_view else "kernel"
    key_weights = np.full((len(results), len(keys)), np.nan)
    for row, result in enumerate(results):
        weights, result_keys = result["weights"], np.array(kernel_keys[row])
        mean_weights = (weights / weights.sum(axis=-1, keepdims=True)).mean(axis=(0, 1))
        key_weights[row] = [mean_weights[result_keys == key].sum() if key in result_keys else np.nan for key in keys]
    top_indices = np.sort(np.argsort(-np.nansum(key_weights, axis=0), kind="stable")[:_MAX_VIEWS])
    top_weights, labels = key_weights[:, top_indices], [keys[index] or "all columns" for index in top_indices]
    figure = create_figure(1.3 + 0.28 * len(results), PHONE_WIDTH)
    ax = figure.subplots()
    figures.draw_heatmap(ax, top_weights, [result.label for result in results], labels)
    figures.annotate_heatmap(ax, top_weights, 100 * top_weights)
    ax.set_xlabel(noun.capitalize() if len(labels) == len(keys) else f"The {len(labels)} heaviest {noun}s")
    caption = (
        f"The percentage of its weight that each learned method gives to each {noun} on {dataset.name}. "
        f"A weight does not measure how much a {noun} helps to predict."
    )
    return fragment.add_figure(f"comparison_{dataset.slug}_weights", caption, export_figure(figure))
