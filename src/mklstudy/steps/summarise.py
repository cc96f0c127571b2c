"""Build a study's section of the report from its stored results."""

from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from mklstudy.report.figures import use_report_style
from mklstudy.report.fragment import Fragment
from mklstudy.report.results import StudyResults


def load(*, function: str, **_: Any) -> None:
    """Import the job's code."""
    resolve_name(function)


def run(
    *, function: str, macro_average: bool, settings: dict[str, Any], results: list[dict[str, Any]], output: Path
) -> None:
    """Store the fragment whose HTML `function(fragment, study_results, settings)` returns.

    `function` is a "module:function" path. `results` has the paths of each data set and of its fits.
    """
    study_results, fragment = StudyResults(results, macro=macro_average), Fragment()
    with use_report_style():
        fragment.html = resolve_name(function)(fragment, study_results, settings)
    fragment.processors = sorted({result.record.processor for _, result in study_results.iter_results()})
    for dataset, result in study_results.iter_results():
        fragment.scores += [{"dataset": dataset.name, "model": result.model} | row for row in result.scores]
    fragment.save(output)
