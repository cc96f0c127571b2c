"""Decision curve analysis of a binary target (Vickers and Elkin 2006)."""

from collections.abc import Sequence

import numpy as np
from markupsafe import Markup
from matplotlib.ticker import PercentFormatter

from mklstudy.report.figures import BLUE, CLASS_COLORS, DARK_GRAY, PHONE_WIDTH, create_figure, export_figure
from mklstudy.report.fragment import Fragment, render_template
from mklstudy.report.tables import make_number_cell
from mklstudy.tasks.findings.predictions import ClassificationPredictions

THRESHOLDS = np.arange(1, 100) / 100


def compute_net_benefit(events: np.ndarray, y_prob: np.ndarray) -> np.ndarray:
    """Return (TP − FP · t / (1 − t)) / n_samples for each t in `THRESHOLDS`, where `y_prob` ≥ t is treated."""
    n_true_positives, n_false_positives = (
        mask.sum() - np.searchsorted(np.sort(y_prob[mask]), THRESHOLDS) for mask in (events, ~events)
    )
    return (n_true_positives - n_false_positives * THRESHOLDS / (1 - THRESHOLDS)) / len(events)


def _format_longest_range(mask: np.ndarray) -> str:
    """Return the longest run of two or more `THRESHOLDS` in `mask`, such as "5% to 80%", or "" if there is none."""
    runs = np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
    start, stop = max(runs.tolist(), key=lambda run: run[1] - run[0], default=(0, 0))
    return f"{THRESHOLDS[start]:.0%} to {THRESHOLDS[stop - 1]:.0%}" if stop - start > 1 else ""


def add_decision_curve(fragment: Fragment, prefix: str, repeats: Sequence[ClassificationPredictions]) -> Markup:
    """Add the figure and table of the mean net benefit over `repeats` to `fragment`, and return their HTML."""
    events = repeats[0].y_true == 1
    benefit = np.mean([compute_net_benefit(events, repeat.get_roc_scores()) for repeat in repeats], axis=0)
    curves = {
        "Model": benefit,
        "Treat all": compute_net_benefit(events, np.ones(len(events))),
        "Treat none": np.zeros(len(THRESHOLDS)),
    }
    rows = [
        {"Threshold": make_number_cell(threshold, ".0%")}
        | {name: make_number_cell(curve[index], "z.3f") for name, curve in curves.items()}
        for index, threshold in enumerate(THRESHOLDS)
    ]
    prevalence, figure = events.mean(), create_figure(3.2, PHONE_WIDTH)
    ax = figure.subplots()
    for name, color, line_style in zip(curves, (BLUE, CLASS_COLORS[1], DARK_GRAY), ("-", "--", ":"), strict=True):
        ax.plot(THRESHOLDS, curves[name], color=color, ls=line_style, lw=1.4, label=name)
    ax.set(xlabel="Threshold probability", ylabel="Net benefit", xlim=(0, 1))
    ax.set_ylim(-0.25 * prevalence, 1.05 * prevalence)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside upper right", ncols=len(curves))
    caption = "The decision curve. The model is useful at the thresholds where its line is above both others."
    return render_template(
        "tasks/findings/decision_curve.html",
        positive_class=repr(repeats[0].task.classes[1]),
        useful_range=_format_longest_range(benefit > np.maximum(curves["Treat all"], 0) + 1e-9),
        prevalence=f"{prevalence:.0%}" if prevalence >= 0.1 else f"{prevalence:.1%}",
        figure=fragment.add_figure(f"{prefix}decision_curve", caption, export_figure(figure)),
        table=fragment.add_table(f"{prefix}decision_curve", "The net benefit at each threshold.", rows),
    )
