"""Write the findings on a custom table, which are the first section of the report."""

from pathlib import Path
from typing import Any

from mklstudy.analysis.dataset_report import DatasetReport
from mklstudy.analysis.records import Explanation
from mklstudy.report.figures import use_report_style
from mklstudy.report.fragment import Fragment
from mklstudy.report.results import StudyResults
from mklstudy.results import is_complete_file
from mklstudy.saved.description import read_description


def run(
    *,
    settings: dict[str, Any],
    results: list[dict[str, Any]],
    explanation: Path,
    model: Path,
    output: Path,
) -> None:
    """`results` has the paths of the table and its fits. After a failure, any fit or other input may not exist."""
    (dataset_results,), fragment = StudyResults(results, macro=True), Fragment()
    importances = Explanation.read(explanation) if is_complete_file(explanation) else None
    saved_model = read_description(model) if is_complete_file(model) else None
    if dataset_results:
        with use_report_style():
            DatasetReport(dataset_results, importances, saved_model, settings).write(fragment)
    fragment.save(output)
