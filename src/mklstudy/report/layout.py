"""The layout of a figure, such that no label overlaps its neighbor or lies outside the exported image."""

import math
from typing import Any

import numpy as np
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.text import Text
from matplotlib.transforms import Bbox

_LABEL_GAP_POINTS, _MAX_LAYOUT_PASSES = 6, 3


def fit_tick_labels(figure: Figure) -> None:
    """Compute the layout, and enlarge `figure` until no wrapped tick label overlaps its neighbor."""
    engine = ConstrainedLayoutEngine()
    engine.execute(figure)
    for _ in range(_MAX_LAYOUT_PASSES):
        growth = [[_compute_axis_growth(ax.xaxis), _compute_axis_growth(ax.yaxis)] for ax in figure.axes if ax.axison]
        inches = np.max(growth, axis=0, initial=0) / figure.dpi if growth else np.zeros(2)
        if inches.max() < 0.05:
            return
        figure.set_size_inches(*figure.get_size_inches() + inches)
        engine.execute(figure)


def _compute_axis_growth(axis: Axis) -> float:
    """Return the pixels that the figure must gain along `axis` to separate its tick labels, if any is wrapped."""
    labels = [label for label in axis.get_ticklabels() if label.get_text()]
    if len(labels) < 2 or not any("\n" in label.get_text() for label in labels):
        return 0
    dimension, figure = int(axis is axis.axes.yaxis), axis.axes.figure
    positions = np.array([label.get_transform().transform(label.get_position())[dimension] for label in labels])
    sizes = np.array([_measure_label(label, dimension) for label in labels])
    order = np.argsort(positions)
    required = (sizes[order][1:] + sizes[order][:-1]) / 2 + _LABEL_GAP_POINTS * figure.dpi / 72
    scale = (required / np.maximum(np.diff(positions[order]), 1)).max()
    spec = axis.axes.get_subplotspec()
    n_axes = spec.get_gridspec().get_geometry()[1 - dimension] if spec else 1
    return max(0, scale - 1) * axis.axes.bbox.size[dimension] * n_axes


def _measure_label(label: Text, dimension: int) -> float:
    """Return the pixels that `label` occupies along the x axis (`dimension` 0) or the y axis (1)."""
    if dimension == 0 and (sine := abs(math.sin(math.radians(label.get_rotation())))) > 0.1:
        line_height = 1.2 * float(label.get_fontsize()) * label.figure.dpi / 72
        return line_height * (label.get_text().count("\n") + 1) / sine
    return label.get_window_extent().size[dimension]


def compute_overflow_bounds(figure: Figure) -> Bbox | None:
    """Return bounds in inches that include the titles, labels and legends, or None if the figure contains them.

    The constrained layout ignores the length of these artists.
    """
    artists = [*figure.legends, *figure.texts]
    for ax in figure.axes:
        artists += [ax.title, *ax.texts, *([ax.xaxis.label, ax.yaxis.label] if ax.axison else [])]
    boxes = [artist.get_window_extent() for artist in artists if artist.get_visible() and _can_overflow(artist)]
    bounds = Bbox.union([figure.bbox, *(box for box in boxes if np.isfinite(box.extents).all())])
    if np.subtract(bounds.size, figure.bbox.size).max() < 1:
        return None
    return bounds.transformed(figure.dpi_scale_trans.inverted()).padded(0.04)


def _can_overflow(artist: Any) -> bool:
    return not isinstance(artist, Text) or bool(
        artist.get_text() and artist.get_in_layout() and not _is_clipped(artist)
    )


def _is_clipped(text: Text) -> bool:
    return text.get_clip_on() and (text.get_clip_box() is not None or text.get_clip_path() is not None)
