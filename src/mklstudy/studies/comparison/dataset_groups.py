"""The groups of datasets over which the contrasts are aggregated."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from mklstudy.datasets.catalog import CATALOG
from mklstudy.report.differences import DifferenceFormatter
from mklstudy.report.results import DatasetResults, StudyResults
from mklstudy.studies.comparison.categories import (
    CUSTOM_CATEGORIES,
    CUSTOM_MULTIVIEW,
    CUSTOM_TABLES,
    DERIVED,
    DEVELOPMENT_CATEGORIES,
    HELD_OUT_CATEGORIES,
    REPORT_ORDER,
    DatasetCategory,
    get_builtin_category,
)
from mklstudy.studies.comparison.contrasts import Contrast, Contrasts, Verdict, compute_contrasts
from mklstudy.studies.comparison.families import AUTO_MKL, NON_MKL, ModelFamily
from mklstudy.tasks.metrics import METRICS, Metric
from mklstudy.tasks.wording import get_wording


@dataclass(frozen=True)
class DatasetGroup:
    """Datasets with the same category and tuning metric.

    Attributes:
        alpha: The family-wise significance level.
        margin: The equivalence margin.
        is_complete: False if a dataset that may belong to the group could not be prepared.
    """

    category: DatasetCategory
    metric: Metric
    datasets: list[DatasetResults]
    alpha: float
    margin: float
    is_complete: bool

    @cached_property
    def contrasts_by_dataset(self) -> dict[str, Contrasts]:
        """The contrasts within each dataset."""
        return {dataset.name: compute_contrasts([dataset], self.alpha, self.margin) for dataset in self.datasets}

    @cached_property
    def contrasts(self) -> Contrasts:
        """The contrasts across the datasets, or within the dataset if there is only one."""
        contrasts = compute_contrasts(self.datasets, self.alpha, self.margin)
        return contrasts if self.is_complete else dict.fromkeys(contrasts, Contrast(Verdict.WITHHELD))

    @property
    def primary_contrast(self) -> Contrast:
        """The contrast with the models that are not MKL."""
        return self.contrasts[NON_MKL]

    @property
    def formatter(self) -> DifferenceFormatter:
        return DifferenceFormatter(self.metric)

    @property
    def has_one_dataset(self) -> bool:
        return len(self.datasets) == 1

    @property
    def label(self) -> str:
        """The group's name in a sentence."""
        return self.datasets[0].name if self.has_one_dataset else f"{len(self.datasets)} {self.category.plural}"

    @property
    def title(self) -> str:
        """The heading of the group's subsection."""
        title = self.category.title
        if not self.is_custom:
            return title
        return f"The methods on {self.label}" if self.has_one_dataset else f"{title}, by {self.metric.label}"

    @property
    def slug(self) -> str:
        """The group's name in file names."""
        suffix = f"_{self.metric.column}" if self.is_custom else ""
        return self.category.slug + suffix

    @property
    def has_optimistic_bias(self) -> bool:
        """Whether automatic MKL ran here and was developed on these datasets."""
        return self.category in DEVELOPMENT_CATEGORIES and any(AUTO_MKL in dataset for dataset in self.datasets)

    @property
    def caveats(self) -> dict[str, str]:
        """The caveat of each built-in dataset that has one, sorted by name."""
        names = sorted(dataset.name for dataset in self.datasets)
        return {name: CATALOG[name].caveat for name in names if name in CATALOG and CATALOG[name].caveat}

    @property
    def is_held_out(self) -> bool:
        return self.category in HELD_OUT_CATEGORIES

    @property
    def is_custom(self) -> bool:
        return self.category in CUSTOM_CATEGORIES

    @property
    def reported_metrics(self) -> list[Metric]:
        """The tuning metric, followed by the other metrics that the group's tables show."""
        wording = get_wording(self.datasets[0].task)
        return list(dict.fromkeys([self.metric, *wording.group_metrics, wording.headline_metric]))

    def get_family_label(self, family: ModelFamily) -> str:
        """Return the name of `family` for this group's task."""
        return family.label_template.format(model_noun=get_wording(self.datasets[0].task).model_noun)


def group_datasets(results: StudyResults, configured_metric: str, alpha: float, margin: float) -> list[DatasetGroup]:
    """Group the datasets by category and tuning metric, in report order."""
    datasets_by_key = defaultdict(list)
    for dataset in results:
        custom_category = CUSTOM_MULTIVIEW if len(dataset.metadata.views) > 1 else CUSTOM_TABLES
        metric = dataset.first_result.metric if dataset else METRICS[dataset.task.get_tuning_metric(configured_metric)]
        datasets_by_key[get_builtin_category(dataset.name) or custom_category, metric].append(dataset)
    unprepared = {get_builtin_category(name) for name in results.unprepared}
    groups = []
    for (category, metric), datasets in datasets_by_key.items():
        # An unprepared custom dataset (None) may belong to any custom group, but a single dataset keeps its verdict.
        may_lack_custom = category in CUSTOM_CATEGORIES and None in unprepared and len(datasets) > 1
        is_complete = not (may_lack_custom or category in unprepared)
        groups.append(DatasetGroup(category, metric, datasets, alpha, margin, is_complete))
    return sorted(groups, key=lambda group: REPORT_ORDER.index(group.category))


def select_headline_groups(groups: list[DatasetGroup]) -> list[DatasetGroup]:
    """Return the groups for the report's summary. Derived datasets duplicate others, so they count only if alone."""
    return [group for group in groups if group.category != DERIVED] or groups
