"""Read the columns of a user's table that are not features."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mklstudy.datasets.dataset import Dataset
from mklstudy.errors import InputError
from mklstudy.io.cells import casefold_name
from mklstudy.io.column_types import ColumnInference
from mklstudy.io.header import Header
from mklstudy.io.identifiers import read_ids
from mklstudy.io.name_patterns import extract_subjects
from mklstudy.io.numbers import NumberFormat
from mklstudy.io.schema import Schema
from mklstudy.io.table import Table
from mklstudy.messages import format_examples
from mklstudy.tasks.survival_parsing import EventParser, read_event_levels
from mklstudy.tasks.target_parsing import infer_target_parser, read_unambiguous_levels
from mklstudy.user_data.sites import describe_sites, read_sites
from mklstudy.user_data.summary import SiteSummary


class RoleColumns:
    """The columns with the roles "target", "event", "id", "groups" and "site".

    Attributes:
        indices, names: By role.
        messages, warnings, site_summary, schema_entries: What `read_dataset` adds to the notes and to the schema.
    """

    def __init__(
        self,
        table: Table,
        names: dict[str, str | None],
        task: str | None,
        positive: str | None,
        horizon: float | None,
        categorical: Sequence[str],
        group_pattern: str | None,
    ) -> None:
        header, categorical_keys = Header(table.names), set(map(casefold_name, categorical))
        self.indices = {role: header.get_index(name, f"--{role}") for role, name in names.items() if name is not None}
        self.names = {role: table.names[index] for role, index in self.indices.items()}
        for role in ("event", "groups", "id"):
            if self.indices.get(role) == self.indices["target"]:
                raise InputError(f"Column {names['target']!r} cannot be both the target and the {role}.")
        for role in ("target", "event", "id", "groups"):
            if "site" in self.indices and self.indices.get(role) == self.indices["site"]:
                advice = " --site alone also scores each site when it is left out." if role == "groups" else ""
                raise InputError(f"Column {names['site']!r} cannot be both the site and the {role}.{advice}")
        self._is_literal = {role: casefold_name(name) in categorical_keys for role, name in self.names.items()}
        target_column = table.get_column(self.indices["target"])
        task = "survival" if "event" in self.indices else task
        self._event_parser = EventParser(positive, horizon)
        self.messages: list[str] = []
        self.warnings: list[str] = []
        self.site_summary: SiteSummary | None = None
        self.schema_entries: Schema = {}
        self._parser = infer_target_parser(target_column, task, positive, self._is_literal["target"])
        self._group_pattern = group_pattern
        self._n_skipped: dict[str, int] = {}

    def skip_incomplete_rows(self, table: Table) -> Table:
        """Skip the rows without a target, and those without a group, which could be related to any other row."""
        for role in filter(self.indices.__contains__, ("target", "event", "groups")):
            column = table.get_column(self.indices[role])
            if role == "target":
                missing_mask = self._parser.find_missing(column)
            elif role == "event":
                missing_mask = read_event_levels(column).codes < 0
            else:
                missing_mask = read_unambiguous_levels(column, self._is_literal[role]).codes < 0
            if missing_mask.all():
                raise InputError(f"Column {column.name!r} (--{role}) has no values.")
            tokens, self._n_skipped[role] = column.count_values(missing_mask), int(missing_mask.sum())
            suffix = f" ({format_examples([token or '(empty)' for token in tokens])})" if any(tokens) else ""
            table = table.skip_rows(missing_mask, f"no {role} value{suffix}")
        if self._group_pattern is not None:
            missing_mask = np.array(read_ids(table.get_column(self.indices["id"]))) == ""
            if missing_mask.all():
                raise InputError(f"Column {self.names['id']!r} (--id) has no values.")
            table = table.skip_rows(missing_mask, "no identifier, and so no group")
        return table

    def read_dataset(self, table: Table, number_format: NumberFormat) -> tuple[Dataset, dict[int, ColumnInference]]:
        """Return a dataset with only labels, identifiers, groups and sites, and the inferences for those columns."""
        self.messages = []
        columns = {role: table.get_column(index) for role, index in self.indices.items()}
        labels, classes, detail, warning = self._parser.parse_training_target(columns["target"], number_format)
        dataset = Dataset(np.empty((len(table), 0)), [], labels, classes)
        inferences = {"target": ColumnInference(detail, self._n_skipped["target"], "target", warning=warning)}
        if "event" in columns:
            survival = self._event_parser.parse_training_target(columns["event"], columns["target"], labels)
            dataset = replace(dataset, labels=survival.labels, task_params=survival.task.params)
            inferences["target"] = ColumnInference("the follow-up time", self._n_skipped["target"], "target")
            n_skipped = self._n_skipped["event"]
            inferences["event"] = ColumnInference(survival.detail, n_skipped, "target", warning=survival.warning)
            self.messages += survival.messages
            self.schema_entries = {
                "event": self.names["event"],
                "event_levels": survival.coding,
                "task_params": dataset.task_params,
            }
        if "id" in columns:
            ids = read_ids(columns["id"])
            dataset = replace(dataset, ids=np.array(ids, object))
            detail = "names each sample"
            if self._group_pattern is not None:
                names, codes = np.unique(extract_subjects(ids, self._group_pattern), return_inverse=True)
                dataset = replace(dataset, groups=codes, group_names=names.tolist())
                detail += f"; {len(names):,} groups by --group-pattern"
            inferences["id"] = ColumnInference(detail, ids.count(""), "identifier")
        if "groups" in columns:
            levels = read_unambiguous_levels(columns["groups"], self._is_literal["groups"])
            dataset = replace(dataset, groups=levels.codes, group_names=levels.names)
            detail = f"{len(levels.names):,} groups{levels.format_merges()}"
            inferences["groups"] = ColumnInference(detail, self._n_skipped["groups"], "groups")
        if "site" in columns:
            name, sites = self.names["site"], read_sites(columns["site"], is_literal=self._is_literal["site"])
            dataset = replace(dataset, sites=sites.codes, site_names=sites.names)
            detail = f"{sites.n_named:,} sites" + (f", one per {sites.period}" if sites.period else "")
            inferences["site"] = ColumnInference(detail, sites.n_missing, "site")
            message, self.warnings = describe_sites(name, sites, dataset.task.discretize(dataset.labels)[0])
            self.messages.append(message)
            counts = dict(zip(sites.names, np.bincount(sites.codes).tolist(), strict=True))
            self.site_summary = SiteSummary(
                column=name, sample_counts=counts, n_missing=sites.n_missing, period=sites.period
            )
        return dataset, {self.indices[role]: inference for role, inference in inferences.items()}
