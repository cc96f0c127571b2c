"""The figures of a leaderboard. Each `plot_*` function adds one to the fragment and returns its HTML, or ""."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from mklstudy.models.registry import MODELS
from mklstudy.report import figures
from mklstudy.report.figures import DARK_GRAY, PHONE_WIDTH, create_figure, export_figure, wrap_label
from mklstudy.report.fragment import Fragment
from mklstudy.studies.comparison import leaderboard_text
from mklstudy.studies.comparison.leaderboard import Leaderboard
from mklstudy.studies.comparison.ranking import compute_critical_difference, compute_friedman_p_value, find_cliques

_CLIQUE_SPACING = 0.45  # In rows of labels.
_MIN_PLOTTED_SECONDS = 0.01  # A logarithmic axis cannot show zero.
_MARKER_MEANINGS = {
    "learned": "a diamond for learned MKL",
    "control": "a square for the average of the kernels",
    "single view": "a triangle for the best single view",
    "other": "a circle for a model that is not MKL",
}


def plot_critical_differences(fragment: Fragment, board: Leaderboard) -> str:
    """Plot Demšar's critical-difference diagram of the ranked models."""
    n_models, n_datasets = len(board.ranked), len(board.datasets)
    if min(n_models, n_datasets) < 2:
        return ""
    ranks = np.array([entry.rank.mean for entry in board.ranked]).round(9)
    critical_difference = compute_critical_difference(n_models, n_datasets, board.group.alpha)
    cliques = find_cliques(ranks, critical_difference)
    first_label_row, n_left = 1 + _CLIQUE_SPACING * len(cliques), math.ceil(n_models / 2)
    figure = create_figure(0.85 + 0.24 * (first_label_row + n_left), PHONE_WIDTH)
    ax, right_edge = figure.subplots(), max(n_models, 1 + critical_difference)
    ax.set(xlim=(1, right_edge), ylim=(first_label_row + n_left - 0.5, 0), yticks=[])
    _draw_rank_axis(ax, n_models, critical_difference)
    for index, entry in enumerate(board.ranked):
        is_left = index < n_left
        row, edge = (first_label_row + index, 1) if is_left else (first_label_row + n_models - 1 - index, right_edge)
        ax.plot(
            [ranks[index], ranks[index], edge], [0, row, row], color=MODELS[entry.model].colour, lw=1, clip_on=False
        )
        label = wrap_label(f"{board.get_label(entry.model)} ({ranks[index]:.1f})", 28)
        ax.annotate(
            label,
            (edge, row),
            (-4 if is_left else 4, 0),
            textcoords="offset points",
            ha="right" if is_left else "left",
            va="center",
            size=8.5,
            linespacing=0.9,
            weight="bold" if entry.model == board.subject else "normal",
        )
    for index, (first, last) in enumerate(cliques):
        ax.plot(ranks[[first, last]], [0.5 + _CLIQUE_SPACING * index] * 2, color="black", lw=2.5, clip_on=False)
    p_value = compute_friedman_p_value(board.rank_models([entry.model for entry in board.ranked]))
    caption = (
        f"Critical-difference diagram on {board.group.label}. Nemenyi's test separates two models whose mean ranks "
        f"differ by the critical difference (CD) of {critical_difference:.2f}, and a thick bar joins models that "
        "it does not separate. It compares all pairs, so it is weaker than the paired tests, which give the verdicts."
        + ("" if p_value is None else f" Friedman's test of equal ranks gives p = {p_value:.2g}.")
    )
    return fragment.add_figure(f"leaderboard_{board.group.slug}_critical_differences", caption, export_figure(figure))


def _draw_rank_axis(ax: Axes, n_models: int, critical_difference: float) -> None:
    """Draw the axis of ranks at the top of `ax`, and above it a scale bar of length `critical_difference`."""
    ax.spines[:].set_visible(False)
    ax.spines["top"].set(visible=True, bounds=(1, n_models))
    ax.xaxis.tick_top()
    ax.set_xticks(range(1, n_models + 1, math.ceil(n_models / 9)))
    ax.set_xticks(range(1, n_models + 1), minor=True)
    ax.set_xlabel("Mean rank (1 is best)")
    height = 1 + 0.36 / (ax.figure.bbox.height / ax.figure.dpi - 0.8)  # 0.36 inches above the axes.
    transform = ax.get_xaxis_transform()
    ax.plot([1, 1 + critical_difference], [height] * 2, "|-", color=DARK_GRAY, transform=transform, clip_on=False)
    label, position = f"CD = {critical_difference:.2f}", (1 + critical_difference / 2, height)
    ax.annotate(
        label, position, (0, 4), xycoords=transform, textcoords="offset points", ha="center", annotation_clip=False
    )


def plot_rank_and_cost(fragment: Fragment, board: Leaderboard) -> str:
    """Plot each ranked model's mean rank (on one dataset, its score) beside its CPU time, in a row of its own."""
    entries, metric = board.ranked, board.group.metric
    if len(entries) < 2:
        return ""
    figure = create_figure(0.8 + 0.2 * len(entries), PHONE_WIDTH)
    quality_ax, cost_ax = figure.subplots(1, 2, sharey=True)
    has_ranks = len(board.datasets) > 1
    for row, entry in enumerate(entries):
        estimate, style = entry.rank if has_ranks else entry.score, figures.get_model_style(entry.model)
        quality_ax.plot([estimate.low, estimate.high], [row, row], color=style["color"])
        quality_ax.plot(estimate.mean, row, ms=5, **style)
        face_color = "white" if entry.is_reference else style["color"]
        cost_ax.plot(max(entry.cpu_seconds, _MIN_PLOTTED_SECONDS), row, ms=5, mfc=face_color, **style)
    figures.set_row_labels(quality_ax, [wrap_label(board.get_label(entry.model), 34) for entry in entries])
    quality_ax.set_xlabel("Mean rank (1 is best)" if has_ranks else metric.heading)
    quality_ax.xaxis.set_major_locator(MaxNLocator(5, integer=has_ranks))
    cost_ax.set(xscale="log", xlabel="CPU seconds, with tuning")
    figures.format_log_axis(cost_ax.xaxis)
    cost_ax.tick_params(labelsize=8)
    for ax in (quality_ax, cost_ax):
        ax.grid(axis="y", color="#ececec")
    families = {MODELS[entry.model].family for entry in entries}
    markers = "; ".join(meaning for family, meaning in _MARKER_MEANINGS.items() if family in families)
    caption = f"Each model's {'mean rank' if has_ranks else metric.label} with its 95% interval, and its CPU time."
    caption += f" Markers: {markers}." if markers else ""
    if leaderboard_text.describe_reference_times(board):
        caption += " A hollow marker is a time from another machine."
    return fragment.add_figure(f"leaderboard_{board.group.slug}_cost", caption, export_figure(figure))
