import re

import pytest
from markupsafe import Markup

from mklstudy.report.figures import use_report_style
from mklstudy.report.fragment import Fragment
from mklstudy.report.results import StudyResults
from mklstudy.studies.comparison import figures, leaderboard_figures, panel_figures
from mklstudy.tasks import panels as task_panels
from tests.mklstudy.studies.factories import SETTINGS


@pytest.fixture
def build_fragment(monkeypatch):
    """Run `build_section` or `build_panel` without exporting the figures, and return the fragment and its text."""
    for module in (figures, leaderboard_figures, panel_figures, task_panels):
        monkeypatch.setattr(module, "export_figure", lambda figure: {"svg": b"", "figure": figure})

    def build(function, *entries, **settings):
        fragment = Fragment()
        with use_report_style():
            html = function(fragment, StudyResults(list(entries), macro=True), SETTINGS | settings)
        text = Markup(fragment.summary_html + html).striptags()
        assert not re.search(r"\b(nan|None|inf)\b", text)
        return fragment, text

    return build
