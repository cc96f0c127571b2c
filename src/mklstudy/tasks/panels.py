"""The task-specific figures of a dataset's panel in the comparison. This module is in the layer of `studies`."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from mklstudy.models.registry import MODELS
from mklstudy.report import figures
from mklstudy.report.figures import LIGHT_GRAY, MAX_SCATTER_POINTS, create_figure, export_figure, wrap_label
from mklstudy.report.fragment import Fragment
from mklstudy.report.results import DatasetResults, ModelResult
from mklstudy.report.tables import make_number_cell
from mklstudy.studies.comparison.families import ALL_MODELS, BASELINES, LEARNED_MKL, NON_MKL, select_best_models
from mklstudy.tasks.base import Task
from mklstudy.tasks.scoring import compute_roc_curves
from mklstudy.tasks.survival import Survival
from mklstudy.tasks.survival_plots import draw_survival_curves, make_risk_groups
from mklstudy.tasks.survival_scoring import compute_brier_scores, estimate_kaplan_meier

DrawCurves = Callable[[Axes, DatasetResults], str]

_FPR_GRID = np.linspace(0, 1, 101) ** 2
_LINE_STYLES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))
_MAX_ANNOTATED_CLASSES, _MAX_CLASSES_FOR_TWO_MATRICES, _MAX_TICK_LABELS = 12, 30, 80
_MAX_SUMMARY_CLASSES = 4


class TaskPanel(NamedTuple):
    """The plotting functions of one task.

    Attributes:
        plot_predictions: Adds a figure of predicted against true values to the fragment, and returns its HTML.
        summarize_predictions: As `plot_predictions`, but adds a table where the figure is slow to draw.
        draw_curves: Draws a subplot next to the scores, and returns its caption. None if the task has no such plot.
    """

    plot_predictions: Callable[[Fragment, DatasetResults], str]
    summarize_predictions: Callable[[Fragment, DatasetResults], str]
    draw_curves: DrawCurves | None = None


def get_task_panel(task: Task) -> TaskPanel:
    """Return the plotting functions of `task`."""
    return task.select(
        classification=TaskPanel(_plot_confusion_matrices, _summarize_misclassifications, _draw_roc_curves),
        regression=TaskPanel(_plot_predicted_against_observed, _plot_predicted_against_observed),
        survival=TaskPanel(_plot_risk_groups, _plot_risk_groups, _draw_brier_curves),
    )


def get_unused_settings(task: Task, model: str) -> set[str]:
    """Return the settings of `model` that apply only to other tasks."""
    survival_only = {"stacking": {"cox_penalty"}, "best_view": {"cox_penalty"}}
    not_for_survival = {"stacking": {"C", "trees"}, "best_view": {"C", "svm_C", "widths"}}
    by_model = task.select(classification=survival_only, regression=survival_only, survival=not_for_survival)
    return by_model.get(model, set())


def _draw_roc_curves(ax: Axes, dataset: DatasetResults) -> str:
    ax.plot([0, 1], [0, 1], color=LIGHT_GRAY, lw=0.5)
    for result, line_style in zip(select_best_models(dataset, LEARNED_MKL, *BASELINES), _LINE_STYLES, strict=False):
        predictions = [(split.y_true, split.y_score) for split in result.splits if split.y_score is not None]
        if curves := [tpr for y_true, y_score in predictions for tpr in compute_roc_curves(y_true, y_score, _FPR_GRID)]:
            label = f"{wrap_label(result.label, 32)} ({result.compute_mean('auroc'):.3f})"
            mean_tpr = np.append(0, np.mean(curves, axis=0))
            ax.plot(np.append(0, _FPR_GRID), mean_tpr, ls=line_style, color=MODELS[result.model].colour, label=label)
    ax.set(xlabel="False positive rate", ylabel="True positive rate")
    ax.legend(loc="lower right", title="AUROC", title_fontsize=8)
    classes = dataset.task.classes
    scope = f"for the class {classes[1]!r}" if len(classes) == 2 else "of each class against the rest"
    return f"the mean ROC curve {scope}, for each family's best model by inner score."


def _compute_confusion_rates(result: ModelResult) -> np.ndarray:
    """Return the confusion matrix summed over the splits, with each row (true class) normalized to sum to 1."""
    counts = np.sum(result.confusion_matrices, axis=0)
    return counts / counts.sum(axis=1, keepdims=True)


def _plot_confusion_matrices(fragment: Fragment, dataset: DatasetResults) -> str:
    """Plot the best MKL and non-MKL models; with many classes, the best model alone and a table of its errors."""
    classes = dataset.task.classes
    families = (LEARNED_MKL, NON_MKL) if len(classes) <= _MAX_CLASSES_FOR_TWO_MATRICES else (ALL_MODELS,)
    results, order = select_best_models(dataset, *families), figures.natural_argsort(classes)
    labels = [wrap_label(classes[index], 24) for index in order]
    label_length, is_annotated = max(map(len, labels)), len(classes) <= _MAX_ANNOTATED_CLASSES
    size = min(figures.FIGURE_WIDTH / len(results), 1.7 + 0.06 * label_length + 0.24 * len(labels))
    figure = create_figure(size, size * len(results))
    for ax, result in zip(figure.subplots(1, len(results), squeeze=False)[0], results, strict=True):
        rates = _compute_confusion_rates(result)[np.ix_(order, order)]
        figures.draw_heatmap(ax, rates, labels, labels, rotation=40 if is_annotated and label_length > 2 else 0)
        if is_annotated:
            figures.annotate_heatmap(ax, rates, 100 * rates)
        else:
            step = math.ceil(len(labels) / _MAX_TICK_LABELS)
            ticks = np.arange(0, len(labels), step) + 0.5
            ax.set_xticks(ticks, labels[::step], rotation=90, size=7)
            ax.set_yticks(ticks, labels[::step], size=7)
        ax.set(title=wrap_label(result.label, 32), xlabel="Predicted class", ylabel="True class")
    encoding = "in percent" if is_annotated else "darker for a larger share"
    caption = (
        f"What each true class of {dataset.name} was taken for, {encoding}, by the best "
        f"{'models' if len(results) > 1 else 'model'} by inner score. Correct predictions lie on the diagonal."
    )
    html = fragment.add_figure(f"comparison_{dataset.slug}_confusions", caption, export_figure(figure))
    return html if is_annotated else html + _add_misclassification_table(fragment, dataset)


def _summarize_misclassifications(fragment: Fragment, dataset: DatasetResults) -> str:
    add = _plot_confusion_matrices if dataset.task.n_classes <= _MAX_SUMMARY_CLASSES else _add_misclassification_table
    return add(fragment, dataset)


def _add_misclassification_table(fragment: Fragment, dataset: DatasetResults) -> str:
    (result,), classes = select_best_models(dataset, ALL_MODELS), dataset.task.classes
    rates = _compute_confusion_rates(result)
    np.fill_diagonal(rates, 0)
    rows = [
        {"True class": classes[row], "Taken for": classes[column], "Share": make_number_cell(rates[row, column], ".1%")}
        for row, column in sorted(np.argwhere(rates), key=lambda indices: -rates[*indices])
    ]
    caption = f"The most frequent mistakes on {dataset.name} of the best model by inner score: {result.label}."
    return fragment.add_table(f"comparison_{dataset.slug}_mistakes", caption, rows, max_rows=10)


def _plot_predicted_against_observed(fragment: Fragment, dataset: DatasetResults) -> str:
    """Plot the test predictions of the best MKL and non-MKL models in the first cross-validation repeat."""
    results = select_best_models(dataset, LEARNED_MKL, NON_MKL)
    figure = create_figure(3.0, figures.PHONE_WIDTH / 2 * len(results))
    axes = figure.subplots(1, len(results), sharex=True, sharey=True, squeeze=False)[0]
    for ax, result in zip(axes, results, strict=True):
        y_true, y_pred = _pool_first_repeat(result, "y_true"), _pool_first_repeat(result, "y_pred")
        sample = np.random.default_rng(0).permutation(len(y_true))[:MAX_SCATTER_POINTS]
        color = MODELS[result.model].colour
        ax.plot(y_true[sample], y_pred[sample], "o", ms=3, mew=0, alpha=0.5, color=color, rasterized=len(sample) > 300)
        ax.axline((y_true.mean(), y_true.mean()), slope=1, color=LIGHT_GRAY, lw=0.8)
        title = f"{wrap_label(result.label)} (R² {result.compute_mean('r2'):.2f})"
        ax.set(title=title, xlabel="Observed", ylabel="Predicted")
    is_subsampled = dataset.metadata.n_samples > MAX_SCATTER_POINTS
    sample_note = f", for a sample of {MAX_SCATTER_POINTS:,} rows" if is_subsampled else ""
    caption = (
        f"Held-out predictions on {dataset.name} by the best {'models' if len(results) > 1 else 'model'} by inner "
        f"score{sample_note}. A perfect prediction lies on the line."
    )
    return fragment.add_figure(f"comparison_{dataset.slug}_predictions", caption, export_figure(figure))


def _pool_first_repeat(result: ModelResult, field: str) -> np.ndarray:
    """Concatenate a per-sample field of `SplitRecord` over the folds of the first cross-validation repeat."""
    return np.concatenate([getattr(split, field) for split in result.splits if split.repeat == 1])


def _draw_brier_curves(ax: Axes, dataset: DatasetResults) -> str:
    assert isinstance(dataset.task, Survival)
    times, y = np.asarray(dataset.task.times), _pool_first_repeat(dataset.first_result, "y_true")
    null_survival = np.tile(estimate_kaplan_meier(y, times), (len(y), 1))
    ax.plot(times, compute_brier_scores(y, null_survival, times), color=LIGHT_GRAY, lw=0.8, label="No model")
    for result, line_style in zip(select_best_models(dataset, LEARNED_MKL, *BASELINES), _LINE_STYLES, strict=False):
        scores = compute_brier_scores(y, _pool_first_repeat(result, "y_score")[:, :-1], times)
        ax.plot(times, scores, ls=line_style, color=MODELS[result.model].colour, label=wrap_label(result.label, 32))
    ax.set(xlabel="Time", ylabel="Brier score (less is better)", ylim=(0, None))
    ax.legend()
    return (
        "the mean squared error of the held-out survival probabilities at each time, for each family's best model by "
        'inner score. "No model" gives every row the same Kaplan–Meier curve.'
    )


def _plot_risk_groups(fragment: Fragment, dataset: DatasetResults) -> str:
    """Plot Kaplan–Meier curves by the risk groups of the best MKL and non-MKL models in the first repeat."""
    results = select_best_models(dataset, LEARNED_MKL, NON_MKL)
    figure = create_figure(3.7, figures.FIGURE_WIDTH / 2 * len(results))
    axes = figure.subplots(2, len(results), height_ratios=(14, 3), squeeze=False)
    for (curve_ax, count_ax), result in zip(axes.T, results, strict=True):
        y = _pool_first_repeat(result, "y_true")
        draw_survival_curves(curve_ax, count_ax, y, make_risk_groups(y, _pool_first_repeat(result, "y_pred")))
        title = f"{wrap_label(result.label, 32)} (C-index {result.compute_mean('c_index'):.2f})"
        curve_ax.set(title=title, xlabel="Time")
    caption = (
        f"Kaplan–Meier curves on {dataset.name}, in groups by the held-out risk from the best "
        f"{'models' if len(results) > 1 else 'model'} by inner score. A better model separates the curves more."
    )
    return fragment.add_figure(f"comparison_{dataset.slug}_predictions", caption, export_figure(figure))
