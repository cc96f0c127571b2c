"""The figures of the thesis section. Each `plot_*` function adds one to the fragment and returns its HTML, or ""."""

from collections import defaultdict
from itertools import product

import numpy as np
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.patheffects import withStroke

from mklstudy.datasets.storage import load_dataset
from mklstudy.models.registry import MODELS
from mklstudy.report import figures
from mklstudy.report.figures import BLUE, DARK_GRAY, LIGHT_GRAY, create_subplot_grid, export_figure, wrap_label
from mklstudy.report.fragment import Fragment
from mklstudy.report.published import PublishedResults
from mklstudy.report.results import DatasetResults, StudyResults
from mklstudy.studies.thesis.origins import is_public
from mklstudy.studies.thesis.tables import GENETIC_MODELS

_IMAGES_PER_CLASS = 2
_WHITE_OUTLINE = [withStroke(linewidth=2.2, foreground="white")]  # Keeps a marker visible on a dark bar.
# Their own colors are too similar for overlapping curves.
_FITNESS_MODELS = {"mkl_genetic": MODELS["mkl_genetic"].colour, "mkl20_20": LIGHT_GRAY, "mkl_genetic_normalized": BLUE}


def plot_scores(fragment: Fragment, results: StudyResults, reference: PublishedResults) -> str:
    """Plot the reproduced and the published F1 score of each model (Figure 5.1)."""
    datasets, models = results.select_datasets(), results.models
    if not datasets:
        return ""
    figure, axes = create_subplot_grid(len(datasets), 0.6 + 0.17 * len(models))
    for index, (ax, dataset) in enumerate(zip(axes, datasets, strict=True)):
        for row, model in enumerate(models):
            if model in dataset:
                f1, *repeat_f1 = dataset[model]["f1"]
                ax.plot(repeat_f1, [row] * len(repeat_f1), "|", color=DARK_GRAY, ms=5, path_effects=_WHITE_OUTLINE)
                ax.bar_label(ax.barh(row, f1, color=MODELS[model].colour), ["0" if f1 == 0 else ""], padding=5)
            if (dataset.name, model) in reference:
                ax.plot(float(reference[dataset.name, model]["f1"]), row, "o", mfc="white", mec=DARK_GRAY, ms=5)
        figures.set_row_labels(ax, [MODELS[model].label if index % 3 == 0 else "" for model in models])
        ax.set(title=wrap_label(dataset.name), xlabel="F1", xlim=(0, 1.04))
    caption = "Figure 5.1. Test F1 of each model. Bars are ours on the first split."
    if len(datasets[0].first_result.splits) > 1:
        caption += " Ticks are the further repeats."
    if any((dataset.name, model) in reference for dataset in datasets for model in models):
        caption += " Circles are the published scores."
    return fragment.add_figure("thesis_f1", caption, export_figure(figure))


def plot_fitness(fragment: Fragment, results: StudyResults) -> str:
    """Plot the best fitness per generation (Figures 5.2 to 5.5), for every dataset."""
    datasets = [dataset for dataset in results if set(dataset) & set(_FITNESS_MODELS)]
    if not datasets:
        return ""
    figure, axes = create_subplot_grid(len(datasets), 2.0)
    for ax, dataset in zip(axes, datasets, strict=True):
        for model in (model for model in _FITNESS_MODELS if model in dataset):
            histories = [split.history for split in dataset[model].splits]
            n_generations = min(map(len, histories))  # `max_seconds` can stop a search early.
            history = np.mean([history[:n_generations] for history in histories], axis=0)
            ax.plot(np.arange(1, n_generations + 1), history, color=_FITNESS_MODELS[model], lw=1)
        ax.set(title=wrap_label(dataset.name), xlabel="Generation", ylabel="Best fitness (F1)")
    colors = {MODELS[model].label: color for model, color in _FITNESS_MODELS.items() if model in results.models}
    handles = [Line2D([], [], color=color, label=label) for label, color in colors.items()]
    figure.legend(handles=handles, loc="outside upper center", ncols=3 if len(datasets) > 1 else 2)
    caption = (
        "Figures 5.2 to 5.5, for every data set: the best fitness in each generation, averaged over the repeats. Each "
        "generation draws new holdouts, which adds noise; progress would show as a rising trend."
    )
    return fragment.add_figure("thesis_fitness", caption, export_figure(figure))


def plot_weights(fragment: Fragment, results: StudyResults) -> str:
    """Plot each distinct kernel's fraction of the total weight, and of the combined kernel's trace."""
    searches = [(dataset, result) for dataset, result in results.iter_results() if result.model in GENETIC_MODELS]
    if not searches:
        return ""
    figure, axes = create_subplot_grid(len(searches), 3.0 if "mkl20_20" in results.models else 2.3)
    trace_color, max_trace_fractions = MODELS["mkl_genetic"].colour, []
    for ax, (dataset, result) in zip(axes, searches, strict=True):
        split = result.splits[0]
        totals: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(2))
        weights, trace_shares = result["weights"][0, 0], result["trace_shares"][0, 0]
        for kernel, view, *values in zip(split.kernels, split.views, weights, trace_shares, strict=True):
            totals[f"{wrap_label(view, 10)}: {kernel}" if view else kernel] += values
        names = sorted(totals, key=str.casefold)
        fractions = np.array([totals[name] for name in names])
        weight_fractions, trace_fractions = (fractions / fractions.sum(axis=0)).T
        max_trace_fractions.append(trace_fractions.max())
        ax.barh(np.arange(len(names)) - 0.2, weight_fractions, 0.4, color=LIGHT_GRAY)
        ax.barh(np.arange(len(names)) + 0.2, trace_fractions, 0.4, color=trace_color)
        figures.set_row_labels(ax, names, size=7.5)
        title = wrap_label(dataset.name) + ("\n20 + 20 kernels" if result.model == "mkl20_20" else "")
        ax.set(title=title, xlabel="Share", xlim=(0, 1))
    labels = ["Share of the weights", "Share of the combined kernel's trace"]
    figure.legend([Patch(color=LIGHT_GRAY), Patch(color=trace_color)], labels, loc="outside upper center", ncols=2)
    caption = (
        "The weights that the search found on the first split, summed over copies of a kernel, and each kernel's "
        f"share of the trace of their combination. One kernel holds at least {min(max_trace_fractions):.0%} of the "
        "trace in every search. The larger that share, the less the weights can matter. An RBF kernel's label is "
        "its γ, where w is the number of columns plus one."
    )
    return fragment.add_figure("thesis_weights", caption, export_figure(figure))


def plot_sobel_images(fragment: Fragment, dataset: DatasetResults) -> str:
    """Plot the first images of each class beside their Sobel view, unless they are a user's own."""
    if not is_public(dataset) or (data := load_dataset(dataset.data_path)).image_shape is None:
        return ""
    figure = figures.create_figure(3.5, figures.PHONE_WIDTH)
    for axes, label in zip(figure.subplots(2, 2 * _IMAGES_PER_CLASS), (1, 0), strict=True):
        sample_indices = np.flatnonzero(data.labels == label)[:_IMAGES_PER_CLASS]
        for ax, (index, view) in zip(axes, product(sample_indices, data.views), strict=False):
            image = data.values[index, data.views[view]].reshape(data.image_shape)
            ax.imshow(image, cmap="gray", interpolation="none")
            ax.set(xticks=[], yticks=[], title=view.capitalize())
        axes[0].set_ylabel(data.classes[label])
    caption = f"The first images of each class in {dataset.name}, each beside its Sobel view, where edges are bright."
    return fragment.add_figure(f"thesis_images_{dataset.slug}", caption, export_figure(figure))
