"""Whether a data set is one of the thesis's own, a known public stand-in for one, or a user's."""

from collections import defaultdict
from collections.abc import Sequence

from mklstudy.datasets.catalog import CATALOG
from mklstudy.registry import DERIVED_DATASETS
from mklstudy.report.published import read_published_table
from mklstudy.report.results import DatasetResults
from mklstudy.studies.thesis.settings import THESIS_DATASETS

SOBEL_DATASET = "volcanoes2"  # The only data set of the thesis with a Sobel view.


def has_sobel_view(dataset: DatasetResults) -> bool:
    return set(dataset.metadata.views) == {"pixels", "sobel"}


def find_stand_in(dataset: DatasetResults) -> dict[str, str] | None:
    """Return the row of stand_ins.csv whose SHA-256 is that of one of the data set's files, if any."""
    hashes = {file["sha256"] for file in dataset.metadata.files}
    return next((row for row in read_published_table(__package__, "stand_ins.csv") if row["sha256"] in hashes), None)


def is_public(dataset: DatasetResults) -> bool:
    """Return whether the report may show samples of `dataset`, which requires a built-in set or a known stand-in."""
    return dataset.name in CATALOG or dataset.name in DERIVED_DATASETS or find_stand_in(dataset) is not None


def describe_origins(datasets: Sequence[DatasetResults]) -> list[str]:
    """Describe those of `datasets` that are not in the thesis: what each substitutes for, and its content."""
    sentences, names_by_content = [], defaultdict(list)
    for dataset in (dataset for dataset in datasets if dataset.name not in THESIS_DATASETS):
        if stand_in := find_stand_in(dataset):
            names_by_content[stand_in["description"]].append(dataset.name)
        original = SOBEL_DATASET if has_sobel_view(dataset) else stand_in and stand_in["original"]
        sentences.append(f"{dataset.name} is {f'a substitute for {original}' if original else 'not in the thesis'}.")
    contents = (f"The images of {' and '.join(names)} are {content}." for content, names in names_by_content.items())
    return [*sentences, *contents]
