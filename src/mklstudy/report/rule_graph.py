"""The workflow's rule graph as SVG, drawn without Graphviz."""

from collections.abc import Sequence
from graphlib import TopologicalSorter

from mklstudy.report.fragment import render_template

_RULE_SPACING, _ARC_HEIGHT = 104, 16


def draw_rule_graph(edges: Sequence[Sequence[str]]) -> str:
    """Return an SVG of the rules in one row. Edges that skip a rule are arcs, alternately above and below the row."""
    sorter: TopologicalSorter[str] = TopologicalSorter()
    for source, target in edges:
        sorter.add(target, source)
    indices = {rule: index for index, rule in enumerate(sorter.static_order())}
    centers = {rule: _RULE_SPACING * (index + 0.5) for rule, index in indices.items()}
    center_y = 24 + _ARC_HEIGHT * max((indices[target] - indices[source] for source, target in edges), default=0)
    paths = []
    for source, target in edges:
        start_x, end_x, span = centers[source], centers[target], indices[target] - indices[source]
        side = 1 if indices[source] % 2 else -1
        border_y, control_y = center_y + side * 14, center_y + side * (14 + 2 * _ARC_HEIGHT * span)
        arc = f"M{start_x + 12} {border_y} Q{(start_x + end_x) / 2} {control_y} {end_x - 36 + 9 * span} {border_y}"
        paths.append(arc if span > 1 else f"M{start_x + 39} {center_y} H{end_x - 39}")
    width = _RULE_SPACING * len(indices)
    return render_template("report/rule_graph.html", centers=centers, paths=paths, center_y=center_y, width=width)
