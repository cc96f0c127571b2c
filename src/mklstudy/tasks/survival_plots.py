"""Kaplan–Meier curves by risk group, for the findings and the panels. This module is in the layer of `studies`."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from mklstudy.report.figures import CLASS_COLORS, DARK_GRAY, set_row_labels
from mklstudy.tasks.survival_scoring import estimate_kaplan_meier, split_target

_MIN_EVENTS_FOR_THREE_GROUPS = 30
_MAX_STEPS, _MAX_CENSORING_MARKS = 500, 1000
_GROUP_STYLES = {
    "Low risk": (CLASS_COLORS[0], "-"),
    "Middle risk": ("#777777", "--"),
    "High risk": (CLASS_COLORS[1], "-"),
    "All samples": (DARK_GRAY, "-"),
}


def format_time(time: float) -> str:
    """Format a time with up to three significant digits, or as an integer if it has more."""
    return f"{time:,.0f}" if time >= 100 else f"{time:.3g}"


def split_by_quantiles(values: np.ndarray, n_groups: int) -> list[np.ndarray]:
    """Return the masks of up to `n_groups` groups of similar size, by ascending `values`. Ties share a group."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    group_indices = ((counts.cumsum() - counts / 2) * n_groups // len(values))[inverse]
    return [group_indices == index for index in np.unique(group_indices)]


def make_risk_groups(y: np.ndarray, risk: np.ndarray) -> dict[str, np.ndarray]:
    """Return the mask of each tertile of `risk` by name, or of each half if `y` has few events."""
    masks = split_by_quantiles(risk, 3 if split_target(y)[0].sum() >= _MIN_EVENTS_FOR_THREE_GROUPS else 2)
    low, middle, high, everyone = _GROUP_STYLES
    return dict(zip(([everyone], [low, high], [low, middle, high])[len(masks) - 1], masks, strict=True))


def draw_survival_curves(curve_ax: Axes, count_ax: Axes, y: np.ndarray, groups: dict[str, np.ndarray]) -> None:
    """Draw each group's Kaplan–Meier curve on `curve_ax`, and its numbers at risk on `count_ax` below it."""
    events, times = split_target(y)
    max_time = times.max() or 1.0
    is_narrow = curve_ax.get_position().width < 0.5
    ticks = np.array(MaxNLocator(5 if is_narrow else 7, steps=[1, 2, 3, 5, 6, 10]).tick_values(0, max_time))
    ticks = ticks[ticks <= max_time]
    for row, (name, mask) in enumerate(groups.items()):
        color, line_style = _GROUP_STYLES[name]
        steps = np.unique(np.append(times[mask & events], times[mask].max()))
        if len(steps) > _MAX_STEPS:
            steps = np.linspace(0, steps[-1], _MAX_STEPS)
        survival = np.append(1, estimate_kaplan_meier(y[mask], steps))
        curve_ax.step(np.append(0, steps), survival, where="post", color=color, ls=line_style, lw=1.3, label=name)
        if len(y) <= _MAX_CENSORING_MARKS:
            censored = np.unique(times[mask & ~events])
            curve_ax.plot(censored, estimate_kaplan_meier(y[mask], censored), "|", color=color, ms=4, mew=0.5)
        for tick in ticks:
            count_ax.text(tick, row, f"{np.sum(times[mask] >= tick):,}", ha="center", va="center", size=8, c=color)
    limits = (-0.06 * max_time, 1.03 * max_time)
    curve_ax.set(xlim=limits, ylim=(-0.02, 1.02), ylabel="Without the event")
    curve_ax.set_xticks(ticks, [format_time(tick) for tick in ticks])
    curve_ax.yaxis.set_major_formatter(lambda fraction, _: f"{fraction:.0%}")
    count_ax.set(xlim=limits, xticks=[])
    count_ax.set_title("Number at risk", loc="left", size=8, pad=3)
    set_row_labels(count_ax, list(groups), size=8)
    count_ax.tick_params(length=0)
    count_ax.spines[:].set_visible(False)
