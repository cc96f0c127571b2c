"""The scaling study's section of the report."""

from itertools import product

import numpy as np

from mklstudy.report.figures import create_figure, export_figure, format_log_axis, get_model_style
from mklstudy.report.fragment import Fragment, render_template
from mklstudy.report.results import DatasetResults, ModelResult, StudyResults
from mklstudy.report.tables import make_number_cell
from mklstudy.studies.settings import SettingsDict

_X_LABELS = {"rows": "Training rows", "features": "Columns"}
_Y_LABELS = {"f1": "Macro F1", "cpu_seconds": "CPU seconds for one fit"}
_NOTICES_CAPTION = "Models that were left out, failed or warned."


def build_section(fragment: Fragment, results: StudyResults, settings: SettingsDict) -> str:
    """Add the tables and figures to `fragment`, and return the section's HTML."""
    return render_template(
        "studies/scaling/section.html",
        repeats=settings["repeats"],
        datasets=[_plot_curves(fragment, dataset) + _add_table(fragment, dataset) for dataset in results if dataset],
        notices=fragment.add_table("scaling_notices", _NOTICES_CAPTION, results.collect_notices()),
    )


def _compute_curve(result: ModelResult, axis: str, column: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the steps along `axis` ("rows" or "features"), and the mean of `column` over the repeats at each."""
    mask, steps = np.array([split.axis == axis for split in result.splits]), result["step"]
    unique_steps = np.unique(steps[mask])
    return unique_steps, np.array([result[column][mask & (steps == step)].mean() for step in unique_steps])


def _plot_curves(fragment: Fragment, dataset: DatasetResults) -> str:
    figure = create_figure(5.6)
    for ax, (column, axis) in zip(figure.subplots(2, 2).flat, product(_Y_LABELS, _X_LABELS), strict=True):
        for result in dataset.values():
            ax.plot(*_compute_curve(result, axis, column), label=result.label, ms=4, **get_model_style(result.model))
        ax.set(xscale="log", xlabel=_X_LABELS[axis], ylabel=_Y_LABELS[column])
        steps = np.unique(np.concatenate([line.get_xdata() for line in ax.lines]))
        ax.set_xticks(steps, [f"{step:.0f}" for step in steps])
        ax.set_xticks([], minor=True)
        if column == "cpu_seconds":
            ax.set_yscale("log")
            format_log_axis(ax.yaxis)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    caption = (
        f"Quality (top) and time (bottom) on {dataset.name}, as the rows grow with all columns (left) and as the "
        "columns grow with fixed rows (right). Below, both axes are logarithmic, so a steeper line is a higher power."
    )
    return fragment.add_figure(f"scaling_{dataset.slug}", caption, export_figure(figure))


def _add_table(fragment: Fragment, dataset: DatasetResults) -> str:
    """Add a table of each model at its largest training size, with the empirical exponent of its fit time."""
    rows = []
    for result in dataset.values():
        steps, seconds = _compute_curve(result, "rows", "cpu_seconds")
        if len(steps):
            _, scores = _compute_curve(result, "rows", "f1")
            exponent = np.log(seconds[-1] / seconds[-2]) / np.log(steps[-1] / steps[-2]) if len(steps) > 1 else None
            row = {"Model": result.label, "Most rows": int(steps[-1]), "Macro F1": make_number_cell(scores[-1])}
            row |= {"CPU seconds": make_number_cell(seconds[-1]), "Power": make_number_cell(exponent, ".1f")}
            rows.append(row)
    caption = (
        f"Each model at its largest size on {dataset.name}. Over the last step, time grew as the rows to this power."
    )
    return fragment.add_table(f"scaling_{dataset.slug}", caption, rows)
