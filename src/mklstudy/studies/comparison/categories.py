"""The categories of datasets. Each has its own verdict, leaderboard and list of panels."""

from typing import NamedTuple

from mklstudy.datasets.catalog import CATALOG
from mklstudy.registry import DERIVED_DATASETS


class DatasetCategory(NamedTuple):
    """A category of datasets, with its name in file names (`slug`), in headings (`title`) and after a count."""

    slug: str
    title: str
    plural: str


HELD_OUT = DatasetCategory("held_out", "Held-out multi-view sets", "held-out multi-view sets")
SURVIVAL = DatasetCategory("survival", "Held-out survival sets", "held-out survival sets")
DEVELOPMENT = DatasetCategory("multiview", "Multi-view development sets", "multi-view development sets")
TABLES = DatasetCategory("tables", "Tables with one view", "tables with one view")
SURVIVAL_DEVELOPMENT = DatasetCategory("survival_development", "Survival development sets", "survival development sets")
DERIVED = DatasetCategory("derived", "Tables with a derived view", "tables with a derived view")
CUSTOM_TABLES = DatasetCategory("own_tables", "Your tables with one view", "of your tables with one view")
CUSTOM_MULTIVIEW = DatasetCategory("own_views", "Your multi-view data", "of your multi-view data sets")

CUSTOM_CATEGORIES = (CUSTOM_TABLES, CUSTOM_MULTIVIEW)
HELD_OUT_CATEGORIES = (HELD_OUT, SURVIVAL)
DEVELOPMENT_CATEGORIES = (DEVELOPMENT, TABLES, SURVIVAL_DEVELOPMENT, DERIVED)
CLASSIFICATION_CATEGORIES = (HELD_OUT, DEVELOPMENT, TABLES)
REPORT_ORDER = (*CUSTOM_CATEGORIES, *HELD_OUT_CATEGORIES, *DEVELOPMENT_CATEGORIES)

_CATEGORY_BY_SUITE_AND_ROLE: dict[tuple[str | None, str], DatasetCategory] = {
    ("held_out", "held-out"): HELD_OUT,
    ("survival", "held-out"): SURVIVAL,
    ("multiview", "development"): DEVELOPMENT,
    ("survival", "development"): SURVIVAL_DEVELOPMENT,
}


def get_builtin_category(name: str) -> DatasetCategory | None:
    """Return the category of the built-in dataset `name`, or None for a custom dataset."""
    if name in DERIVED_DATASETS:
        return DERIVED
    if name not in CATALOG:
        return None
    return _CATEGORY_BY_SUITE_AND_ROLE.get((CATALOG[name].suite, CATALOG[name].role), TABLES)


def count_suite_datasets(category: DatasetCategory) -> int:
    """Return the number of datasets of `category` that belong to a suite."""
    return sum(bool(source.suite) and get_builtin_category(name) == category for name, source in CATALOG.items())
