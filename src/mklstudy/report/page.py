"""The HTML page of a report: one self-contained file with a title, a table of contents, CSS and JavaScript."""

import re
from itertools import chain, count
from typing import NamedTuple

from markupsafe import Markup

from mklstudy.report.fragment import Fragment, render_template

REPORT_FILENAME = "report.html"

# Parsing the SVG images dominates a large page's load time, so the browser defers all but this many.
_N_EAGER_IMAGES = 60

# Templates escape user text, so these patterns match only tags that a template wrote.
_HEADING = re.compile(r"<h([234])([^>]*)>(.*?)</h\1>", re.DOTALL)
_ID_ATTRIBUTE = re.compile(r'\bid="([^"]+)"')


class _TocEntry(NamedTuple):
    anchor: str
    text: str
    level: int
    children: list["_TocEntry"]


def render_page(title: str, body: str, *, partial: bool = False) -> bytes:
    """Wrap `body` in a complete page, with a table of contents built from its h2, h3 and h4 headings."""
    entries: list[_TocEntry] = []
    used_ids = set(_ID_ATTRIBUTE.findall(body)) | {"top", "contents"}

    def register_heading(heading: re.Match[str]) -> str:
        level, attributes, inner_html = heading.groups()
        text = Markup(inner_html).striptags()
        if match := _ID_ATTRIBUTE.search(attributes):
            anchor = match[1]
        else:
            anchor = _make_unique_id(text, used_ids)
            used_ids.add(anchor)
            attributes += f' id="{anchor}"'
        siblings = entries
        while siblings and siblings[-1].level < int(level):
            siblings = siblings[-1].children
        siblings.append(_TocEntry(anchor, text, int(level), []))
        return f"<h{level}{attributes}>{inner_html}</h{level}>"

    *eager_parts, remainder = str(_HEADING.sub(register_heading, body)).split("<img ", _N_EAGER_IMAGES)
    body = Markup("<img ".join([*eager_parts, remainder.replace("<img ", '<img loading="lazy" ')]))
    return render_template("report/page.html", title=title, body=body, entries=entries, partial=partial).encode()


def _make_unique_id(text: str, used_ids: set[str]) -> str:
    stem = "on-" + "-".join(re.findall(r"[a-z0-9]+", text.lower()))[:60]
    candidates = chain([stem], (f"{stem}-{number}" for number in count(2)))
    return next(candidate for candidate in candidates if candidate not in used_ids)


def build_standalone_report(title: str, fragment: Fragment) -> dict[str, bytes]:
    """Return report.html and the exported files of one fragment, by path relative to the report directory.

    The page shows `fragment.summary_html` first, followed by `fragment.html`.
    """
    body = f'<section id="answer">{fragment.summary_html}</section>\n{fragment.html}'
    return fragment.files | {REPORT_FILENAME: render_page(title, body)}
