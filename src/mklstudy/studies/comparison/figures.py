"""The figures of the family contrasts. Each `plot_*` function adds one to the fragment and returns its HTML, or ""."""

from collections.abc import Collection

import numpy as np
from matplotlib.axes import Axes

from mklstudy.report import figures
from mklstudy.report.figures import DARK_GRAY, LIGHT_GRAY, PHONE_WIDTH, create_figure, export_figure, wrap_label
from mklstudy.report.fragment import Fragment
from mklstudy.studies.comparison.contrasts import Contrast
from mklstudy.studies.comparison.dataset_groups import DatasetGroup


def plot_contrasts(fragment: Fragment, groups: list[DatasetGroup]) -> str:
    """Plot the report's summary figure: the contrasts of the groups whose differences have the first group's unit."""
    groups = [group for group in groups if any(contrast.has_estimate for contrast in group.contrasts.values())]
    if not groups:
        return ""
    first = groups[0]
    groups = [
        group for group in groups if group.metric == first.metric or (group.metric.in_points and first.metric.in_points)
    ]
    has_one_metric = len({group.metric for group in groups}) == 1
    headings: dict[int, str] = {}
    contrasts: dict[int, Contrast] = {}
    labels = []
    for group in groups:
        notes = [] if has_one_metric else [group.metric.label]
        notes += ["optimistic"] if group.has_optimistic_bias else []
        heading = wrap_label(f"On {group.label}", 60) + (f" ({', '.join(notes)})" if notes else "")
        headings[len(headings) + len(contrasts)] = heading
        for baseline, contrast in group.contrasts.items():
            if contrast.has_estimate:
                contrasts[len(headings) + len(contrasts)] = contrast
                labels.append(f"against {group.get_family_label(baseline)}")
    n_rows = len(headings) + len(contrasts)
    figure = create_figure(0.75 + 0.2 * n_rows, PHONE_WIDTH)
    ax = figure.subplots()
    _draw_intervals(ax, first, contrasts)
    _draw_dataset_differences(ax, first.formatter.scale, contrasts)
    ax.set_yticks(list(contrasts), labels)
    for row, heading in headings.items():
        text = ax.annotate(heading, (0.008, row), xycoords=("figure fraction", "data"), va="center", weight="bold")
        text.set(bbox={"fc": "white", "lw": 0, "pad": 1}, in_layout=False)
    unit = first.formatter.unit if has_one_metric else "points"
    ax.set(ylim=(n_rows - 0.4, -0.6), xlabel=f"Learned MKL minus baseline, in {unit}")
    caption = _write_contrast_caption(first, contrasts.values())
    if any(group.has_optimistic_bias for group in groups):
        caption += ' "Optimistic" marks the data that automatic MKL was developed on.'
    return fragment.add_figure("comparison_contrasts", caption, export_figure(figure))


def _write_contrast_caption(group: DatasetGroup, contrasts: Collection[Contrast]) -> str:
    sentences = ["To the right of zero, MKL is ahead."]
    if any(contrast.has_interval for contrast in contrasts):
        sentences.append("A line is an interval, and its dot is filled where a difference is shown.")
    if not all(contrast.has_interval for contrast in contrasts):
        sentences.append("A dot without a line has too few data sets or folds for a test.")
    if any(contrast.dataset_differences for contrast in contrasts):
        sentences.append("Each tick is one data set; an arrowhead is one beyond the axis.")
    return " ".join([*sentences, f"The grey band is {group.formatter.format_margin(group.margin)} either way."])


def _draw_intervals(ax: Axes, group: DatasetGroup, contrasts: dict[int, Contrast]) -> None:
    """Draw the equivalence margin, and the estimate and interval of `contrasts`, which are keyed by y position."""
    scale = group.formatter.scale
    ax.axvspan(-scale * group.margin, scale * group.margin, color="#ececec", lw=0)
    ax.axvline(0, color=LIGHT_GRAY, lw=0.8)
    intervals = {row: (contrast.low, contrast.high) for row, contrast in contrasts.items() if contrast.has_interval}
    lows, highs = scale * np.reshape(list(intervals.values()), (-1, 2)).T
    ax.hlines(list(intervals), lows, highs, color=DARK_GRAY, lw=1.5, zorder=3)
    for is_significant, face_color in {True: DARK_GRAY, False: "white"}.items():
        rows = [row for row, contrast in contrasts.items() if contrast.is_significant == is_significant]
        estimates = [scale * contrasts[row].difference for row in rows]
        ax.plot(estimates, rows, "o", ms=5.5, mec=DARK_GRAY, mfc=face_color, zorder=4)
    ax.spines["left"].set_visible(False)
    ax.tick_params(axis="y", length=0)


def _draw_dataset_differences(ax: Axes, scale: int, contrasts: dict[int, Contrast]) -> None:
    """Draw a tick per dataset. Outliers would compress the intervals, so they are clipped and drawn as arrowheads."""
    points = [(scale * value, row) for row, contrast in contrasts.items() for value in contrast.dataset_differences]
    if not points:
        return
    values, rows = np.transpose(points)
    limits = [*ax.get_xlim(), np.quantile(values, 0.04, method="lower"), np.quantile(values, 0.96, method="higher")]
    low, high = min(limits), max(limits)
    for marker, mask in {"|": (low <= values) & (values <= high), "<": values < low, ">": values > high}.items():
        size = 8 if marker == "|" else 3.5
        ax.plot(values[mask].clip(low, high), rows[mask], marker, ms=size, color="#7f8c99", zorder=2)


def plot_contrasts_by_dataset(fragment: Fragment, group: DatasetGroup) -> str:
    """Plot the within-dataset contrasts, with one subplot per baseline."""
    tested = {
        (name, baseline): contrast
        for name, contrasts in group.contrasts_by_dataset.items()
        for baseline, contrast in contrasts.items()
        if contrast.has_interval
    }
    if not tested:
        return ""
    names = sorted({name for name, _ in tested})
    baselines = [baseline for baseline in group.contrasts if any((name, baseline) in tested for name in names)]
    figure = create_figure(1.3 + 0.22 * len(names))
    axes = figure.subplots(1, len(baselines), sharey=True, sharex=True, squeeze=False)[0]
    for ax, baseline in zip(axes, baselines, strict=True):
        contrasts = {row: tested[name, baseline] for row, name in enumerate(names) if (name, baseline) in tested}
        _draw_intervals(ax, group, contrasts)
        ax.set_title(f"Against\n{group.get_family_label(baseline)}", size=9)
    figures.set_row_labels(axes[0], [wrap_label(name) for name in names])
    figure.supxlabel(f"Learned MKL minus baseline, in {group.formatter.unit}", size=9)
    caption = f"Each data set by itself. {_write_contrast_caption(group, tested.values())}"
    return fragment.add_figure(f"verdict_{group.slug}_contrasts", caption, export_figure(figure))
