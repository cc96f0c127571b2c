"""The ablation's section of the report."""

import numpy as np

from mklstudy.report.figures import DARK_GRAY, LIGHT_GRAY, create_figure, export_figure, get_model_style
from mklstudy.report.fragment import Fragment, render_template
from mklstudy.report.results import DatasetResults, ModelResult, StudyResults, list_models
from mklstudy.report.tables import format_number, make_number_cell
from mklstudy.studies.settings import SettingsDict

_STEP_LABELS = ("None", "Preparation", "Kernels per view", "Learned weights", "Relevance")
# For each perturbation: its axis label, and the format of a level's column heading.
_PERTURBATIONS = {
    "noise": ("Noise views added", "{:g} noise views"),
    "missing": ("Share of the views that are missing", "{:.0%} missing"),
}


def build_section(fragment: Fragment, results: StudyResults, settings: SettingsDict) -> str:
    """Add the tables and figures to `fragment`, and return the section's HTML."""
    return render_template(
        "studies/ablation/section.html",
        settings=settings,
        subsampled=[dataset.name for dataset in results if _is_subsampled(dataset)],
        steps=_add_step_results(fragment, results),
        perturbations=_add_perturbation_results(fragment, results),
        notices=fragment.add_table("ablation_notices", "Models that failed or warned.", results.collect_notices()),
    )


def _is_subsampled(dataset: DatasetResults) -> bool:
    return (dataset.metadata.n_samples_read or 0) > dataset.metadata.n_samples


def _has_condition(result: ModelResult, condition: str) -> bool:
    return any(split.condition == condition for split in result.splits)


def _compute_curve(result: ModelResult, condition: str) -> dict[float, float]:
    """Return the mean macro F1 in percent at each level of `condition`.

    The unchanged run (condition "whole") is the last level of "steps", and level 0 of a perturbation.
    """
    conditions, levels = np.array([split.condition for split in result.splits]), result["level"]
    levels[conditions == "whole"] = len(_STEP_LABELS) - 1 if condition == "steps" else 0
    mask = np.isin(conditions, ["whole", condition])
    return {level: 100 * result["f1"][mask & (levels == level)].mean() for level in np.unique(levels[mask])}


def _add_step_results(fragment: Fragment, results: StudyResults) -> list[str]:
    """Add the figure and the table of the gain from each step of automatic MKL, and return their HTML."""
    ablated = {dataset.name: result for dataset, result in results.iter_results() if _has_condition(result, "steps")}
    if not ablated:
        return []
    scores = np.array([list(_compute_curve(result, "steps").values()) for result in ablated.values()])
    gains = np.diff(scores, axis=1)
    figure = create_figure(2.4)
    ax = figure.subplots()
    ax.barh(_STEP_LABELS[1:], gains.mean(axis=0), color=get_model_style("mkl_auto")["color"], alpha=0.5)
    ax.plot(gains.ravel(), np.tile(np.arange(gains.shape[1]), len(gains)), "o", ms=4, color=DARK_GRAY, mfc="none")
    ax.axvline(0, color=LIGHT_GRAY, lw=0.8)
    ax.set(xlabel="Gain over the steps before, in points of macro F1", ylabel="Step")
    ax.invert_yaxis()
    mean_gains = zip(_STEP_LABELS[1:], gains.mean(axis=0), strict=True)
    summary = ", ".join(f"{step.lower()} {format_number(gain, '+.1f')}" for step, gain in mean_gains)
    caption = f"What each step of automatic MKL adds. A circle is a data set, and a bar their mean: {summary}."
    n_samples = {dataset.name: dataset.metadata.n_samples for dataset in results}
    rows = [
        {"Data set": name, "Rows": n_samples[name]}
        | {step: make_number_cell(f1, ".1f") for step, f1 in zip(_STEP_LABELS, curve, strict=True)}
        for name, curve in zip(ablated, scores, strict=True)
    ]
    return [
        fragment.add_figure("ablation_steps", caption, export_figure(figure)),
        fragment.add_table("ablation_steps", "Macro F1 in percent, with each step added to those on its left.", rows),
    ]


def _add_perturbation_results(fragment: Fragment, results: StudyResults) -> list[str]:
    """Add the figure and the table of the scores with noise views and missing views, and return their HTML."""
    datasets = [dataset for dataset in results if any(_has_condition(result, "noise") for result in dataset.values())]
    models = [model for model in list_models(datasets) if all(model in dataset for dataset in datasets)]
    if not models:
        return []
    rows: list[dict[str, object]] = [{"Model": datasets[0][model].label} for model in models]
    figure = create_figure(3.8)
    axes = figure.subplots(1, len(_PERTURBATIONS), sharey=True)
    for ax, (condition, (axis_label, heading_format)) in zip(axes, _PERTURBATIONS.items(), strict=True):
        for model, row in zip(models, rows, strict=True):
            curves = [_compute_curve(dataset[model], condition) for dataset in datasets]
            levels, means = list(curves[0]), np.mean([list(curve.values()) for curve in curves], axis=0)
            ax.plot(levels, means, label=row["Model"], ms=4, **get_model_style(model))
            for level, mean in zip(levels, means, strict=True):
                row[heading_format.format(level) if level else "Unchanged"] = make_number_cell(mean, ".1f")
        ax.set(xlabel=axis_label, xticks=levels)
    axes[0].set_ylabel("Macro F1, in percent")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    prefix = f"Mean macro F1 on {', '.join(dataset.name for dataset in datasets)}"
    caption = f"{prefix}, as noise views are added (left) and as views go missing (right). Flatter is more robust."
    return [
        fragment.add_figure("ablation_stresses", caption, export_figure(figure)),
        fragment.add_table("ablation_stresses", f"{prefix}, in percent.", rows),
    ]
