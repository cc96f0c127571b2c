"""A section or panel of the report: its HTML, its exported tables and figures, and its summary."""

import base64
import json
import re
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from mklstudy.files import atomic_write
from mklstudy.report.claims import Claim
from mklstudy.report.tables import Row, get_column_names, to_cell, to_csv, to_latex
from mklstudy.results import FORMAT_VERSION, read_json_member

_MANIFEST_NAME = "part.json"
_STORED_NAMES = {"summary_html": "opening", "summary_lines": "verdict"}
_SVG_SIZE = re.compile(rb'<svg [^>]*?width="([\d.]+)pt" height="([\d.]+)pt"')
# On a narrow screen a wide figure shrinks to this scale and then scrolls. One of `figures.PHONE_WIDTH` always fits,
# even if long labels have widened it a little.
_MIN_PIXELS_PER_POINT, _PHONE_WIDTH_POINTS = 0.9, 490
_CSS_PIXELS_PER_POINT = 4 / 3

_LOADER = PackageLoader("mklstudy", ".")
_JINJA = Environment(loader=_LOADER, autoescape=True, undefined=StrictUndefined, lstrip_blocks=True)


def render_template(template: str, **context: Any) -> Markup:
    """Render `template`, a path relative to the package. Values in `context` are escaped unless they are Markup."""
    return Markup(_JINJA.get_template(template).render(context))


def _encode_base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


@dataclass
class Fragment:
    """The contribution of one workflow step to the report.

    Attributes:
        html: The body of the section or panel.
        title: The page title if the report is about this fragment alone.
        summary_html: The summary at the top of the report.
        summary_lines: The summary as plain text, for the terminal.
        claims: The published claims that the step evaluated.
        scores: Rows for scores.csv.
        processors: The CPU models on which the fits ran.
        files: File contents by path relative to `reports/`.
    """

    html: str = ""
    title: str = ""
    summary_html: str = ""
    summary_lines: list[str] = field(default_factory=list)
    claims: list[Claim] = field(default_factory=list)
    scores: list[Row] = field(default_factory=list)
    processors: list[str] = field(default_factory=list)
    files: dict[str, bytes] = field(default_factory=dict)

    def add_table(self, name: str, caption: str, rows: Sequence[Row], *, max_rows: int = 400) -> Markup:
        """Export all `rows` as CSV and LaTeX, and return the HTML of the first `max_rows`. Skip an empty table.

        The HTML embeds both files for download, so `rows` must not contain a sample's identifier or values.
        """
        if not rows:
            return Markup()
        csv, latex = to_csv(rows).encode(), to_latex(rows).encode()
        self.files |= {f"tables/{name}.csv": csv, f"tables/{name}.tex": latex}
        columns = get_column_names(rows)
        cells = [[to_cell(row.get(column)) for column in columns] for row in rows[:max_rows]]
        context = {"csv": _encode_base64(csv), "latex": _encode_base64(latex), "columns": columns, "cells": cells}
        return render_template("report/table.html", name=name, caption=caption, rows=rows, **context)

    def add_figure(self, name: str, caption: str, formats: dict[str, bytes]) -> Markup:
        """Export a figure, given as content by file extension in `formats`, and return its HTML."""
        self.files |= {f"figures/{name}.{extension}": content for extension, content in formats.items()}
        points = [float(length) for length in match.groups()] if (match := _SVG_SIZE.search(formats["svg"])) else []
        width_points, size = points[0] if points else 660, [round(length * _CSS_PIXELS_PER_POINT) for length in points]
        min_width = 0 if width_points <= _PHONE_WIDTH_POINTS else round(width_points * _MIN_PIXELS_PER_POINT)
        svg = _encode_base64(formats["svg"])
        return render_template(
            "report/figure.html", name=name, caption=caption, svg=svg, size=size, min_width=min_width
        )

    def save(self, path: Path) -> None:
        """Write the fragment to the zip file `path`."""
        manifest = {_STORED_NAMES.get(name, name): value for name, value in vars(self).items() if name != "files"}
        manifest |= {"format": FORMAT_VERSION, "claims": [claim.to_row() for claim in self.claims]}
        with atomic_write(path) as temporary_path, zipfile.ZipFile(temporary_path, "w") as archive:
            for name, content in {_MANIFEST_NAME: json.dumps(manifest).encode(), **self.files}.items():
                archive.writestr(name, content)

    @classmethod
    def load(cls, path: str) -> Self:
        """Read a fragment that `save` wrote."""
        with zipfile.ZipFile(path) as archive:
            files = {name: archive.read(name) for name in archive.namelist() if name != _MANIFEST_NAME}
        manifest = read_json_member(path, _MANIFEST_NAME)
        del manifest["format"]
        renamed = {name: manifest.pop(stored_name) for name, stored_name in _STORED_NAMES.items()}
        return cls(claims=[Claim.from_row(row) for row in manifest.pop("claims")], files=files, **renamed, **manifest)
