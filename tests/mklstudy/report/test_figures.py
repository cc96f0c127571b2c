from itertools import pairwise
from xml.etree import ElementTree

import pytest

from mklstudy.report.figures import (
    create_figure,
    export_figure,
    natural_argsort,
    set_row_labels,
    use_report_style,
    wrap_label,
)


def test_natural_argsort_orders_numbers_by_value():
    for names in (["-2", "-1", "0.25", "0.5", "2", "10"], ["3", "grade 2", "Grade 10", "T1-2", "T1-10"]):
        assert natural_argsort(names[::-1]) == list(range(len(names)))[::-1]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("short\tname", "short name"),
        ("Random survival forest", "Random\nsurvival\nforest"),
        ("f__Rikenella;g__Alistipes", "f__\nRikenella;\ng__Alistipes"),
        ("ENSG00000141510", "ENSG00000141\n510"),
    ],
)
def test_wrap_label_keeps_every_character(text, expected):
    assert wrap_label(text, 12) == expected


def test_export_figure_separates_wrapped_labels_and_includes_long_title():
    with use_report_style():
        figure = create_figure(2, 3)
        ax = figure.subplots()
        set_row_labels(ax, [wrap_label(f"{index} " + "long name " * 5, 20) for index in range(8)])
        ax.set_title("A title that is much wider than the three inches of this figure")
        svg = export_figure(figure)["svg"]
        boxes = [label.get_window_extent() for label in ax.get_yticklabels()]
        title_points = ax.title.get_window_extent().width / figure.dpi * 72
    assert not any(first.overlaps(second) for first, second in pairwise(boxes))
    assert float(ElementTree.fromstring(svg).get("width").removesuffix("pt")) > title_points > 3 * 72


def test_export_figure_preserves_text_that_resembles_svg():
    text = '<path d="1.23456" style="x"> </svg> <g id="a"'
    with use_report_style():
        figure = create_figure(1)
        figure.subplots().set_title(text)
        svg = export_figure(figure)["svg"]
    assert text in ElementTree.fromstring(svg).itertext()
