"""Assemble the fragments into reports/report.html, and export their tables, figures and models."""

from collections import defaultdict
from itertools import chain
from pathlib import Path
from typing import Any, TypedDict

from mklstudy.models.registry import MODELS
from mklstudy.registry import STUDIES
from mklstudy.report import provenance
from mklstudy.report.claims import CLAIMS_CAPTION, Claim, ClaimOutcome
from mklstudy.report.figures import natural_argsort
from mklstudy.report.fragment import Fragment, render_template
from mklstudy.report.not_run import find_missing_datasets, render_missing_datasets
from mklstudy.report.page import REPORT_FILENAME, render_page
from mklstudy.report.results import SCORE_COLUMNS, get_model_label
from mklstudy.report.rule_graph import draw_rule_graph
from mklstudy.report.tables import Row, make_text_cell, to_csv
from mklstudy.results import read_json_member, read_result, write_result
from mklstudy.steps._report_files import REPORT_DIRECTORY, write_report_files
from mklstudy.studies.comparison.categories import REPORT_ORDER, get_builtin_category

_DEFAULT_TITLE = "Is multiple kernel learning better than other classifiers?"
_GRAPH_CAPTION = "The rules that made this report. Each arrow leads from a rule to one that reads its output."
_OUTCOME_CSS_CLASSES = {ClaimOutcome.HELD: "identical", ClaimOutcome.FAILED: "different"}


class ReportContents(TypedDict):
    """The inputs of the report. After a failure, some of the files may not exist."""

    studies: dict[str, list[str]]  # Study to dataset names.
    configured: dict[str, list[str]]  # As `studies`, with the datasets that are not attempted for lack of a URL.
    sections: dict[str, str]  # Study to fragment path.
    panels: dict[str, list[str]]  # Study to fragment paths.
    findings: dict[str, str]  # Custom dataset to fragment path.
    models: dict[str, list[str]]  # Custom dataset to [slug, saved model path].
    descriptions: dict[str, str]  # Dataset to metadata path.
    statuses: dict[str, str]  # Source to download status path.
    edges: list[list[str]]  # The [source, target] pairs of the rule graph.


def run(
    *, key: str, config: dict[str, Any], contents: ReportContents, failures: list[Row] | None = None, output: Path
) -> None:
    """Write the report, marked as partial if there are `failures`.

    `output` is written last, and records `key`, the summary for the terminal and the size of each file.
    """
    summary_lines, files = _build_report(config, contents, failures or [])
    write_report_files(files)
    write_result(output, {"key": key, "verdict": summary_lines, "files": {name: len(files[name]) for name in files}})


def _build_report(
    config: dict[str, Any], contents: ReportContents, failures: list[Row]
) -> tuple[list[str], dict[str, bytes]]:
    """Return the summary lines for the terminal, and the file contents by path relative to `reports/`."""
    sections = {study: Fragment.load(path) for study, path in contents["sections"].items()}
    panels = {study: [Fragment.load(path) for path in paths] for study, paths in contents["panels"].items()}
    findings = [Fragment.load(path) for path in contents["findings"].values() if Path(path).exists()]
    statuses = {source: read_result(path) for source, path in contents["statuses"].items() if Path(path).exists()}
    origins = {source: status["origin"] for source, status in statuses.items() if "origin" in status}
    claims = sorted((claim for section in sections.values() for claim in section.claims), key=lambda claim: claim.paper)
    processors = {processor for section in sections.values() for processor in section.processors}
    configured = contents["configured"]
    scored = {study: {row["dataset"] for row in section.scores} for study, section in sections.items()}
    missing = find_missing_datasets(configured, scored, statuses, offline=config["offline"])
    # The first section has the main answer, so its lines end the terminal's output.
    summary_lines = [line for fragment in [*findings, *reversed(sections.values())] for line in fragment.summary_lines]

    appendix, saved_models = Fragment(), []
    for dataset, (slug, path) in contents["models"].items():
        if Path(path).exists():
            label, name = _read_model_label(path), f"models/{slug}.zip"
            appendix.files[name] = Path(path).read_bytes()
            saved_models.append((dataset, name))
            destination = (REPORT_DIRECTORY / name).absolute()
            summary_lines.append(f"Best model for {dataset} by inner score ({label}): {destination}")

    body = render_template(
        "report/report.html",
        failures=[{**failure, "cause": provenance.redact_message(failure["cause"])} for failure in failures],
        missing=missing,
        missing_by_study={study: [entry.name for entry in missing if study in entry.studies] for study in configured},
        missing_list=render_missing_datasets(appendix, missing),
        findings=findings,
        claims=appendix.add_table("claims", CLAIMS_CAPTION, [_make_claim_row(claim) for claim in claims]),
        studies={study: STUDIES[study].title for study in contents["studies"]},
        configured=configured,
        sections=sections,
        panels={study: _group_panels(fragments) for study, fragments in panels.items()},
        saved_models=saved_models,
        data=provenance.add_data_table(appendix, contents["descriptions"], origins),
        deviations=provenance.add_deviation_tables(appendix, sections),
        versions=provenance.add_version_table(appendix, processors),
        config=provenance.format_config(config),
        graph=appendix.add_figure("rule_graph", _GRAPH_CAPTION, {"svg": draw_rule_graph(contents["edges"]).encode()}),
    )
    title = findings[0].title if len(findings) == len(contents["descriptions"]) == 1 else ""
    fragments = chain(findings, sections.values(), *panels.values(), [appendix])
    files = {name: content for fragment in fragments for name, content in fragment.files.items()}
    scores = [{"study": study, **row} for study, section in sections.items() for row in section.scores]
    files["tables/scores.csv"] = to_csv(scores, SCORE_COLUMNS).encode()
    files[REPORT_FILENAME] = render_page(title or _DEFAULT_TITLE, body, partial=bool(failures))
    return summary_lines, files


def _group_panels(panels: list[Fragment]) -> dict[str, list[Fragment]]:
    """Return `panels` by heading, in the order of the verdicts, and sorted by `title`, which is the dataset's name."""
    panels_by_category = defaultdict(list)
    for index in natural_argsort([panel.title for panel in panels]):
        panels_by_category[get_builtin_category(panels[index].title)].append(panels[index])
    return {
        f"Each of the {category.plural}" if category else "Each of your data sets": panels_by_category[category]
        for category in (None, *REPORT_ORDER)
        if category in panels_by_category
    }


def _read_model_label(path: str) -> str:
    metadata = read_json_member(path, "model.json")["about"]
    return get_model_label(metadata["model"], low_rank=metadata["model"] in MODELS and "rank" in metadata["settings"])


def _make_claim_row(claim: Claim) -> Row:
    css_class = _OUTCOME_CSS_CLASSES.get(claim.outcome, "")
    return {**claim.to_row(), "Outcome": make_text_cell(claim.outcome, css_class=css_class)}
