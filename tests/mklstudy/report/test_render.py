"""The order of the report's sections, panels and summary lines, and the list of what was not run."""

import csv
import json
import zipfile
from pathlib import Path

import pytest

from mklstudy.datasets.catalog import CATALOG, SUITES
from mklstudy.report.fragment import Fragment
from mklstudy.report.provenance import format_config, redact_message
from mklstudy.results import FORMAT_VERSION, read_result, write_result
from mklstudy.steps import render


@pytest.mark.parametrize("other_datasets", [[], ["sonar"]])
def test_render_orders_findings_first_and_missing_data_last(tmp_path, monkeypatch, other_datasets):
    monkeypatch.chdir(tmp_path)
    Fragment(html="<h2>Details found</h2>", title="My title", summary_html="Found it", summary_lines=["found"]).save(
        Path("f.zip")
    )
    Fragment(html="Comparison details", summary_html="Comparison answer", summary_lines=["comparison"]).save(
        Path("s.zip")
    )
    write_result(
        Path("cora.json"), {"state": "missing", "reason": "No network.", "wanted": ["cora.mat"], "addresses": []}
    )
    with zipfile.ZipFile("model.zip", "w") as model:
        metadata = {"model": "svm", "settings": {"rank": 1000}}
        model.writestr("model.json", json.dumps({"format": FORMAT_VERSION, "about": metadata}))
    contents = {
        "studies": {"comparison": ["custom", *other_datasets]},
        "configured": {"comparison": ["custom", "cora", *other_datasets]},
        "sections": {"comparison": "s.zip"},
        "findings": {"custom": "f.zip"},
        "panels": {},
        "models": {"custom": ["custom", "model.zip"]},
        "descriptions": dict.fromkeys(["custom", *other_datasets], "absent.json"),
        "statuses": {"cora": "cora.json"},
        "edges": [["fit", "render"]],
    }
    render.run(key="key", config={"sources": {}, "offline": False}, contents=contents, output=Path("report.json"))
    main = Path("reports/report.html").read_text(encoding="utf-8").partition("<main>")[2]
    order = ["Found it", "models/custom.zip", "Details found", "Comparison answer", "Comparison details", "cora.mat"]
    assert sorted(order, key=main.index) == order and ("<h1>My title" in main) == (not other_datasets)
    *lines, model_line = read_result("report.json")["verdict"]
    assert lines == ["found", "comparison"] and "SVM, low-rank" in model_line


def test_provenance_shortens_absolute_paths():
    config = {"sources": {}, "data_dirs": ["/home/a b/data"], "custom_datasets": {"trial": {"path": "in/trial.csv"}}}
    assert "[…/data]" in format_config(config) and "in/trial.csv" in format_config(config)
    message = "Cannot read '/home/me/t.csv' or https://example.org/a/b: 1/2/3 rows"
    assert redact_message(message) == message.replace("/home/me", "…")


def render_report(scored, configured, statuses, panels=()):
    """Render sections that have scores on the datasets `scored`, by study, and return the page's <main>."""
    for study, names in scored.items():
        Fragment(html="Results", scores=[{"dataset": name, "model": "svm"} for name in names]).save(
            Path(f"{study}.zip")
        )
    for name in panels:
        Fragment(html=f"<p>Panel of {name}</p>", title=name).save(Path(f"{name}.zip"))
    for source, status in statuses.items():
        write_result(Path(f"{source}.json"), status)
    contents = {key: {} for key in ("findings", "models", "descriptions")} | {
        "studies": configured,
        "configured": configured,
        "sections": {study: f"{study}.zip" for study in scored},
        "panels": {"comparison": [f"{name}.zip" for name in panels]},
        "statuses": {source: f"{source}.json" for source in statuses},
        "edges": [["fit", "render"]],
    }
    render.run(key="key", config={"sources": {}, "offline": False}, contents=contents, output=Path("report.json"))
    return Path("reports/report.html").read_text(encoding="utf-8").partition("<main>")[2]


def test_not_run_list_equals_configured_less_scored_datasets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    configured = {"comparison": [name for names in SUITES.values() for name in names], "scaling": ["spambase"]}
    bundled = [name for name, source in CATALOG.items() if source.bundled]
    reason = "The download failed: https://user:secret@example.org/file."
    status = {"state": "missing", "reason": reason, "wanted": ["file"], "addresses": ["https://example.org/"]}
    statuses = {name: status for name, source in CATALOG.items() if source.urls and not source.bundled}
    main = render_report({"comparison": bundled}, configured, statuses)
    with Path("reports/tables/not_run.csv").open(encoding="utf-8") as file:
        rows = {row["Data set"]: row for row in csv.DictReader(file)}
    missing = set(configured["comparison"]) - set(bundled)
    assert rows.keys() == missing | {"spambase"} and rows["spambase"]["Studies"] == "scaling"
    assert rows["pima"]["Cause"] == rows["arabidopsis"]["Cause"] == "there is no download URL"
    assert rows["volcanoes2"]["Cause"] == "the download failed" and "derived from volcanoes" in main
    assert main.partition('id="missing"')[2].partition("<details>")[0].count("<li>") == 3 and "secret" not in main
    assert f"lacks {len(missing)} of its {len(configured['comparison'])} data" in main and "lacks 1 of its 1" in main


def test_render_groups_panels_by_suite_and_sorts_them(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["sonar", "stroke", "heart", "mine", "cells"]
    main = render_report({"comparison": names}, {"comparison": names}, {}, panels=names)
    order = ["your data", "of mine", "development sets", "of cells", "of stroke", "one view", "of heart", "of sonar"]
    assert sorted(order, key=main.index) == order and "not run" not in main
