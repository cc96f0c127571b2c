"""The configured datasets that have no result, and why."""

from collections.abc import Collection, Mapping, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

from markupsafe import Markup

from mklstudy.datasets.catalog import CATALOG
from mklstudy.registry import DERIVED_DATASETS
from mklstudy.report.fragment import Fragment, render_template
from mklstudy.report.provenance import redact_message


class Cause(StrEnum):
    """Why a dataset has no result. The values appear in not_run.csv."""

    OFFLINE = "downloads are off"
    DOWNLOAD_FAILED = "the download failed"
    NO_URL = "there is no download URL"
    NO_RESULT = "no model gave a result"


_REMEDIES = {
    Cause.OFFLINE: "Set offline to false, or put the files in a directory of data_dirs.",
    Cause.DOWNLOAD_FAILED: "Run again with a network, or put the files in a directory of data_dirs.",
    Cause.NO_URL: "Put the files in a directory of data_dirs, and name the data set in datasets.",
    Cause.NO_RESULT: "Each selected model failed, passed a size limit, or does not apply.",
}


class MissingDataset(NamedTuple):
    """A dataset that has no result in `studies`. `detail` is for display, and `files` are those that were not found."""

    name: str
    studies: list[str]
    cause: Cause
    detail: str = ""
    files: Sequence[str] = ()


def find_missing_datasets(
    configured: Mapping[str, Sequence[str]],
    scored: Mapping[str, Collection[str]],
    statuses: Mapping[str, Mapping[str, Any]],
    *,
    offline: bool,
) -> list[MissingDataset]:
    """Return the datasets in `configured` but not in `scored`, sorted by name. Both mappings are keyed by study.

    `statuses` has the content of each source's status.json.
    """
    studies_by_name: dict[str, list[str]] = {}
    for study, names in configured.items():
        for name in set(names) - set(scored.get(study, ())):
            studies_by_name.setdefault(name, []).append(study)
    return [_explain_absence(name, studies, statuses, offline) for name, studies in sorted(studies_by_name.items())]


def _explain_absence(
    name: str, studies: list[str], statuses: Mapping[str, Mapping[str, Any]], offline: bool
) -> MissingDataset:
    source = DERIVED_DATASETS.get(name, (name,))[0]
    if (status := statuses.get(source)) and status["state"] == "missing":
        cause = Cause.NO_URL if not status["addresses"] else Cause.OFFLINE if offline else Cause.DOWNLOAD_FAILED
        prefix = "" if source == name else f"It is derived from {source}. "
        return MissingDataset(name, studies, cause, prefix + redact_message(status["reason"]), status["wanted"])
    if not status and source in CATALOG and (homepage := CATALOG[source].homepage):
        files = [file.name for file in CATALOG[source].files]
        return MissingDataset(name, studies, Cause.NO_URL, f"Get it from {homepage}.", files)
    return MissingDataset(name, studies, Cause.NO_RESULT)


def render_missing_datasets(fragment: Fragment, missing: list[MissingDataset]) -> Markup:
    """Add the table of `missing` to `fragment`, and return it under a list with one item per cause."""
    rows = [
        {
            "Data set": dataset.name,
            "Studies": ", ".join(dataset.studies),
            "Cause": dataset.cause.value,
            "Detail": dataset.detail,
            "Files": ", ".join(dataset.files),
        }
        for dataset in missing
    ]
    names_by_cause = {cause: [dataset.name for dataset in missing if dataset.cause == cause] for cause in Cause}
    table = fragment.add_table("not_run", "Each configured data set that has no result in a study.", rows)
    return render_template("report/not_run.html", names_by_cause=names_by_cause, remedies=_REMEDIES, table=table)
