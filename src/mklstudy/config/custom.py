"""An entry of `custom_datasets`."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import PositiveFloat, model_validator

from mklstudy.datasets.catalog import READERS
from mklstudy.fields import ListOf, NonEmptyList, StrictModel, check_known_names
from mklstudy.io.sas_catalog import find_sas_catalog
from mklstudy.registry import DERIVATIONS, STUDIES
from mklstudy.tasks.metrics import TASK_NAMES, list_tuning_metrics


class CustomDataset(StrictModel):
    """A user's table, or files for one of the built-in readers."""

    path: NonEmptyList[str]
    reader: str | None = None
    derive: str | None = None
    studies: NonEmptyList[str] = ["comparison"]
    metric: Literal[list_tuning_metrics()] | None = None  # type: ignore[valid-type]
    target: str | None = None
    event: str | None = None
    horizon: PositiveFloat | None = None
    task: Literal[TASK_NAMES] | None = None  # type: ignore[valid-type]
    positive: str | bool | None = None
    id: str | None = None
    id_pattern: str | None = None
    groups: str | None = None
    group_pattern: str | None = None
    independent: bool = False
    site: str | None = None
    covariates: ListOf[str] = []
    ignore: ListOf[str] = []
    categorical: ListOf[str] = []
    views: dict[str, ListOf[str]] = {}
    view_files: dict[str, str] = {}
    view_types: dict[str, Literal["counts", "numeric"]] = {}
    missing: ListOf[str] = []
    sheet: str | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None

    @model_validator(mode="after")
    def _check_options(self) -> Self:
        check_known_names(filter(None, [self.reader]), READERS, "reader")
        check_known_names(filter(None, [self.derive]), DERIVATIONS, "derived view")
        check_known_names(self.studies, STUDIES, "study")
        if self.reader is None and self.target is None:
            raise ValueError("`target`, the column to predict, is required unless `reader` is set")
        if self.reader and (options := self.get_reader_options()):
            raise ValueError(f"`{next(iter(options))}` applies only to a table, not to reader={self.reader!r}")
        if self.view_files and self.id is None:
            raise ValueError("`view_files` requires `id` (--id), the column of sample identifiers to join on")
        if self.independent and self.groups is not None:
            raise ValueError(f"`independent` cannot be combined with groups={self.groups!r}")
        if self.group_pattern is not None and (self.id is None or self.groups is not None or self.independent):
            raise ValueError("`group_pattern` requires `id` (--id), and excludes `groups` and `independent`")
        return self

    def get_input_paths(self) -> list[str]:
        """Return the path of every input file: those of `path`, the view files in order, then SAS catalogs."""
        paths = [*self.path, *self.view_files.values()]
        catalogs = (find_sas_catalog(Path(path).expanduser()) for path in paths)
        return [*paths, *dict.fromkeys(map(str, filter(None, catalogs)))]

    def get_reader_options(self) -> dict[str, Any]:
        """Return the keyword arguments of `read_custom_dataset`. They contain no paths, so `view_files` lists names."""
        options = self.model_dump(exclude={"path", "reader", "derive", "studies"}, exclude_defaults=True)
        if self.reader:
            options.pop("metric", None)
        if isinstance(self.positive, bool):  # YAML parses yes and no as booleans.
            options["positive"] = "yes" if self.positive else "no"
        if self.view_files:
            options["view_files"] = list(self.view_files)
        return options
