"""The style, helpers and SVG/PDF export shared by all figures."""

import io
import math
import re
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_pdf import FigureCanvasPdf
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from mklstudy.models.registry import MODELS
from mklstudy.report.layout import compute_overflow_bounds, fit_tick_labels
from mklstudy.report.svg import minify_svg

FIGURE_WIDTH, PHONE_WIDTH = 9.0, 6.0  # Inches. The page scales a figure of at most PHONE_WIDTH to fit a phone screen.
DARK_GRAY, LIGHT_GRAY = "#222222", "#999999"
# The colorblind-safe palette of Okabe and Ito.
CLASS_COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", DARK_GRAY, LIGHT_GRAY)
BLUE = CLASS_COLORS[0]
MAX_SCATTER_POINTS = 2000

_MAX_VECTOR_CELLS, _RASTER_DPI = 400, 150
_FAMILY_MARKERS = {"other": "o", "learned": "D", "control": "s", "single view": "^", "unassigned": "P"}

_MAX_LABEL_LENGTH, _MAX_LABEL_LINES = 240, 6
_LABEL_TOKEN = re.compile(r"[^ _;|/-]*[ _;|/-]+|.+")  # A line may break after each token.

_RC_PARAMS: dict[Any, Any] = {
    "text.parse_math": False,  # A "$" in a user's label is literal text.
    "svg.fonttype": "none",
    "svg.hashsalt": "mklstudy",
    "pdf.fonttype": 42,
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],  # Both have the same glyph widths, so labels fit in either.
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.fontsize": 8,
}


def use_report_style() -> AbstractContextManager[None]:
    """Return a context manager that applies the report's style and ignores the user's matplotlibrc."""
    return matplotlib.style.context(["default", _RC_PARAMS])


def create_figure(height: float, width: float = FIGURE_WIDTH) -> Figure:
    """Return an empty figure of `width` by `height` inches."""
    return Figure(figsize=(width, height), layout="constrained")


def create_subplot_grid(n_axes: int, row_height: float) -> tuple[Figure, list[Axes]]:
    """Return a figure and its `n_axes` axes, in rows of up to three that are `row_height` inches high."""
    n_columns, n_rows = min(3, n_axes), math.ceil(n_axes / 3)
    figure = create_figure(0.5 + n_rows * row_height, FIGURE_WIDTH if n_columns > 1 else 0.6 * FIGURE_WIDTH)
    return figure, [figure.add_subplot(n_rows, n_columns, index + 1) for index in range(n_axes)]


def export_figure(figure: Figure) -> dict[str, bytes]:
    """Return the SVG and PDF content by file extension. Timestamps are omitted to make the files reproducible."""
    svg, pdf, canvas = io.BytesIO(), io.BytesIO(), FigureCanvasSVG(figure)
    # Compute the layout once: a figure with a layout engine is drawn twice for each format.
    fit_tick_labels(figure)
    figure.set_layout_engine(None)
    options: dict[str, Any] = {"dpi": _RASTER_DPI, "bbox_inches": compute_overflow_bounds(figure)}
    canvas.print_figure(svg, format="svg", metadata={"Date": None}, **options)
    FigureCanvasPdf(figure).print_figure(pdf, format="pdf", metadata={"CreationDate": None}, **options)
    return {"svg": minify_svg(svg.getvalue()), "pdf": pdf.getvalue()}


def wrap_label(text: str, line_length: int = 24) -> str:
    """Break `text` into lines of at most `line_length` characters, after a space or a separator where possible.

    The lines of a very long text are longer. Unprintable characters become spaces.
    """
    text = "".join(character if character.isprintable() else " " for character in text)
    if len(text) > _MAX_LABEL_LENGTH:
        text = f"{text[:_MAX_LABEL_LENGTH]}…"
    line_length, lines = max(line_length, math.ceil(len(text) / _MAX_LABEL_LINES)), [""]
    for token in _LABEL_TOKEN.findall(text):
        if lines[-1] and len(lines[-1] + token.rstrip()) > line_length:
            lines.append("")
        lines[-1] += token
        while len(lines[-1].rstrip()) > line_length:
            lines[-1:] = [lines[-1][:line_length], lines[-1][line_length:]]
    return "\n".join(line.rstrip() for line in lines)


def natural_argsort(names: Sequence[str]) -> list[int]:
    """Return the indices that sort `names` case-insensitively, with embedded numbers by value: 2 before 10."""

    def get_sort_key(name_index: int) -> list[float | str]:
        tokens = re.split(r"((?:^-)?[0-9]+(?:\.[0-9]+)?)", names[name_index].casefold())
        return [float(token) if index % 2 else token for index, token in enumerate(tokens)]

    return sorted(range(len(names)), key=get_sort_key)


def get_model_style(model: str) -> dict[str, Any]:
    """Return the color and marker of `model`. The marker encodes its family, for colorblind readers."""
    return {"color": MODELS[model].colour, "marker": _FAMILY_MARKERS[MODELS[model].family]}


def set_row_labels(ax: Axes, labels: Sequence[str], **text_properties: Any) -> None:
    """Label the y positions 0, 1, ... of `ax` from top to bottom."""
    ax.set_yticks(range(len(labels)), labels, **text_properties)
    ax.set_ylim(len(labels) - 0.4, -0.6)


def format_log_axis(axis: Axis) -> None:
    """Label a logarithmic axis in decimal notation."""
    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs="all" if high < 5 * low else (1, 2, 5) if high < 200 * low else (1,)))
    axis.set_major_formatter(lambda value, _: f"{value:g}")
    axis.set_minor_formatter(NullFormatter())


def draw_heatmap(
    ax: Axes, intensities: np.ndarray, row_labels: Sequence[str], column_labels: Sequence[str], *, rotation: int = 40
) -> None:
    """Draw `intensities` in [0, 1], of shape (n_rows, n_columns). Column labels are rotated by `rotation` degrees."""
    colormap: dict[str, Any] = {"cmap": "Blues", "vmin": 0, "vmax": 1}
    if intensities.size <= _MAX_VECTOR_CELLS:
        ax.pcolormesh(np.ma.masked_invalid(intensities), edgecolors="white", lw=0.5, **colormap)
    else:  # A raster image is far smaller than one vector shape per cell.
        extent = (0, len(column_labels), 0, len(row_labels))
        ax.imshow(intensities, interpolation="none", origin="lower", extent=extent, aspect="auto", **colormap)
    rotated: dict[str, Any] = {"rotation": rotation, "ha": "right", "rotation_mode": "anchor"} if rotation else {}
    ax.set_xticks(np.arange(len(column_labels)) + 0.5, [wrap_label(label) for label in column_labels], **rotated)
    ax.set_yticks(np.arange(len(row_labels)) + 0.5, [wrap_label(label) for label in row_labels])
    ax.invert_yaxis()
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)


def annotate_heatmap(ax: Axes, intensities: np.ndarray, values: np.ndarray, format_spec: str = ".0f") -> None:
    """Write `values` on a heatmap of `intensities`, which has the same shape. NaN is shown as a dash."""
    for (row, column), value in np.ndenumerate(values):
        text = "–" if np.isnan(value) else format(value, format_spec)
        color = "white" if intensities[row, column] > 0.6 else DARK_GRAY
        ax.text(column + 0.5, row + 0.5, text, ha="center", va="center", size=7.5, c=color, in_layout=False)
