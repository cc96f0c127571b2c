"""Read new samples for a saved model, encoded like its training table."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mklstudy.errors import InputError, format_suggestion
from mklstudy.io import pairwise
from mklstudy.io.cells import Column
from mklstudy.io.feature_names import restore_names
from mklstudy.io.formats import ReadOptions, load_table
from mklstudy.io.header import Header
from mklstudy.io.identifiers import read_ids
from mklstudy.io.layout import skip_description_rows
from mklstudy.io.levels import encode_levels, read_levels
from mklstudy.io.name_patterns import extract_subjects
from mklstudy.io.numbers import NumberParser
from mklstudy.io.schema import FileSchema, Schema, decode_profile, runs_to_indices
from mklstudy.io.table import Table
from mklstudy.io.view_files import align_rows, format_coverage, load_view, prefix_view_errors
from mklstudy.messages import format_examples, pluralize
from mklstudy.quality_checks.distribution_shift import find_distribution_shift
from mklstudy.tasks import get_task
from mklstudy.tasks.survival_parsing import EventParser, find_time_unit_mismatch
from mklstudy.tasks.target_parsing import get_target_parser
from mklstudy.user_data.counts import DepthNormalizer

MAX_EXPECTED_NAMES = 20
ABSENT_FEATURE_POLICIES = ("zero", "missing")

_ABSENT_FEATURES_ADVICE = (
    " If the file omits undetected features, as a table of taxa does, add --absent-features zero; if they were not "
    "measured, add --absent-features missing."
)


@dataclass(frozen=True)
class NewSamples:
    """Samples for a saved model, one for each row of the user's table.

    Attributes:
        values: (n_samples, n_features), encoded as in the training dataset.
        empty_mask: (n_samples,) the rows without any value, which get no prediction.
        ids: (n_samples,) the identifiers, "" where missing; None if the table has no identifier column.
        id_column: The name of that column.
        messages: Lines for the terminal.
        labels: (n_samples,) class indices, -1 where the target is missing; for regression its values, NaN where
            missing; for survival (n_samples, 2), the event indicators and times. None unless requested.
        groups: (n_samples,) the group names, "" where missing; None unless labels are requested and the table has the
            groups column.
        page_messages: The `messages` that name no sample, for a report.
    """

    values: np.ndarray
    empty_mask: np.ndarray
    ids: np.ndarray | None
    id_column: str | None
    messages: list[str]
    labels: np.ndarray | None = None
    groups: np.ndarray | None = None
    page_messages: list[str] = field(default_factory=list)


def read_new_samples(
    source: Any,
    schema: Schema,
    *,
    view_files: Mapping[str, Any] | None = None,
    id: str | None = None,
    id_pattern: str | None = None,
    group_pattern: str | None = None,
    absent_features: str | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    missing: Sequence[str] = (),
    allow_unfamiliar: bool = False,
    labelled: bool = False,
    target: str | None = None,
    event: str | None = None,
    positive: str | None = None,
) -> NewSamples:
    """Read a file or a data frame. Its columns may be in any order, and additional columns are ignored.

    Args:
        schema: The model's description of its training table.
        view_files: A file or data frame for each view, by name. A view that was trained from a file may be absent.
        id: The identifier column, if its name differs from that in training.
        id_pattern, group_pattern: As in `read_table`; by default those of training.
        absent_features: "zero" or "missing", the value of the features that a file lacks; by default they are an error.
        missing: Missing-value tokens in addition to those of training.
        allow_unfamiliar: Whether to accept a column whose values are mostly unseen or far outside the training range.
        labelled: Whether to read the target too.
        target: The target column, if its name differs from that in training. It implies `labelled`.
        event, positive: For survival, the event column and its event values, if they differ from those in training.

    Raises:
        InputError: A file is unreadable, lacks a column, or differs in distribution from the training table.
    """
    view_files, id_name, columns = view_files or {}, id or schema["id"], schema["columns"]
    id_pattern, group_pattern = id_pattern or schema.get("id_pattern"), group_pattern or schema.get("group_pattern")
    if absent_features not in (None, *ABSENT_FEATURE_POLICIES):
        raise InputError(f"--absent-features must be 'zero' or 'missing', got {absent_features!r}.")
    if unknown_views := [name for name in view_files if name not in {*schema["views"], *schema["view_files"]}]:
        hint = format_suggestion(unknown_views[0], schema["views"]) if schema["views"] else "It has no views."
        raise InputError(f"The model has no view {unknown_views[0]!r} (--view-file). {hint}")
    if view_files and id_name is None:
        raise InputError("--view-file needs --id, the column of sample identifiers.")
    if (event or positive) and "event" not in schema:
        raise InputError("--event and --positive apply to a survival model only.")
    file_views = {name: _get_file_columns(schema, name) for name in [*schema["view_files"], *view_files]}
    expected_names = [columns[index] for index in _exclude_views(len(columns), file_views)[:MAX_EXPECTED_NAMES]]
    missing = [*schema["missing"], *missing]
    known_levels = {*schema["classes"], *(level for levels in schema["categories"].values() for level in levels)}
    options = ReadOptions(
        sheet, encoding, schema["file"]["code_pages"], missing, keep_empty_rows=True, known_levels=known_levels
    )
    table = skip_description_rows(load_table(source, expected_names or [id_name or columns[0]], options))
    role_names = filter(None, [id_name, target or schema["target"], event or schema.get("event"), schema["groups"]])
    table = replace(table, names=restore_names(table.names, [*columns, *role_names]))
    header, messages = Header(table.names), [*table.warnings, *table.format_messages()]
    has_ids = id_name is not None and (id or view_files or id_name in header)
    ids = read_ids(table.get_column(header.get_index(id_name, "--id"))) if has_ids else []

    # The main table may contain a view that had its own file in training.
    other_views = {name: file_views[name] for name in view_files}
    covariates = set(schema.get("covariates", ()))
    for name, file_indices in file_views.items():
        indices = np.array([index for index in file_indices if columns[index] not in covariates], int)
        if len(indices) and name not in view_files and not any(columns[index] in header for index in indices):
            other_views[name] = indices
            messages.append(f"View {name!r} is missing for every sample; --view-file {name}=FILE would add it.")
    indices = _exclude_views(len(columns), other_views)
    if not (len(indices) or view_files):
        view_names = format_examples(list(schema["views"]))
        raise InputError(f"The model needs at least one of its views, {view_names}; use --view-file.")
    encoder = _SampleEncoder(schema, decimal, absent_features, messages)
    values = np.full((len(table), len(columns)), np.nan)
    values[:, indices] = encoder.encode_features(table, [columns[index] for index in indices], indices, schema["file"])
    for name, view_source in view_files.items():
        with prefix_view_errors(name, view_source):
            view_options = ReadOptions(
                encoding=encoding, missing=missing, view=name, ids=ids, id_pattern=id_pattern, known_levels=known_levels
            )
            values[:, file_views[name]] = encoder.encode_view(name, view_source, id_name, view_options)
    labels, groups = (
        encoder.encode_target(table, header, target, event, positive) if labelled or target else (None, None)
    )
    encoder.fill_zeros(values)
    encoder.normalize_counts(values)
    encoder.check_distribution(values, allow_unfamiliar)

    if (empty_mask := np.isnan(values).all(axis=1)).any():
        messages.append(f"No values in {pluralize(empty_mask.sum(), 'row')}, first in row {empty_mask.argmax() + 1}.")
    if labels is not None and group_pattern is not None and ids:
        groups = np.array(extract_subjects(ids, group_pattern), object)
    id_array, id_column = (np.array(ids, object), id_name) if ids else (None, None)
    page_messages = [message for message in messages if message not in encoder.identifying_messages]
    return NewSamples(values, empty_mask, id_array, id_column, messages, labels, groups, page_messages)


def _get_file_columns(schema: Schema, view: str) -> np.ndarray:
    """Return the indices of the model's columns that the file of `view` has."""
    return runs_to_indices(schema["view_files"].get(view, {}).get("columns") or schema["views"][view])


def _exclude_views(n_features: int, views: Mapping[str, np.ndarray]) -> np.ndarray:
    """Return the indices of the model's columns that are in none of `views`."""
    return np.delete(np.arange(n_features), np.concatenate([np.zeros(0, int), *views.values()]))


def _select_columns(table: Table, names: Sequence[str]) -> Table:
    header = Header(table.names)
    indices = [header.get_index(name, "needed by the model") for name in names]
    if len(set(indices)) < len(indices):
        raise InputError(
            f"Input column {table.names[Counter(indices).most_common(1)[0][0]]!r} matches several model features that "
            "differ only in case. Provide each under its exact name."
        )
    return table.select_columns(indices)


@dataclass
class _SampleEncoder:
    """Encodes the files of the new samples in turn. It appends to `messages`, and collects distribution `problems`."""

    schema: Schema
    decimal: str | None
    absent_features: str | None
    messages: list[str]
    problems: list[str] = field(default_factory=list)
    percent_indices: list[int] = field(default_factory=list)
    identifying_messages: list[str] = field(default_factory=list)  # The `messages` that may name a sample.
    # For each file, its absent features that are zero, and all its features. Zeros are not checked for a shift.
    zero_filled: list[tuple[list[int], np.ndarray]] = field(default_factory=list)

    def encode_features(
        self, table: Table, names: list[str], indices: np.ndarray, training_file: FileSchema
    ) -> np.ndarray:
        """Return the columns `names` of `table`, which are the model's columns `indices`; NaN for absent features."""
        header = Header(table.names)
        is_present = np.array([name in header for name in names], bool)
        if is_present.all():
            return self.encode_table(_select_columns(table, names), indices, training_file)
        absent_names = [name for name in names if name not in header]
        summary = f"{len(absent_names):,} of {pluralize(len(names), 'feature')}: {format_examples(absent_names, 5)}"
        covariates = set(self.schema.get("covariates", ()))
        if absent := [
            name
            for name, i in zip(names, indices, strict=True)
            if name not in header and self.schema["columns"][i] in covariates
        ]:
            raise header.make_unknown_column_error(absent[0], "a covariate of the model")
        if self.absent_features is None or not is_present.any():
            advice = _ABSENT_FEATURES_ADVICE if is_present.any() else ""
            error = header.make_unknown_column_error(absent_names[0], "needed by the model")
            raise InputError(f"{error} The file lacks {summary}.{advice}")
        self.messages.append(f"Absent, and read as {self.absent_features}: {summary}.")
        if self.absent_features == "zero":
            categories, columns = self.schema["categories"], self.schema["columns"]
            self.zero_filled.append(([i for i in indices[~is_present] if columns[i] not in categories], indices))
        values = np.full((len(table), len(names)), np.nan)
        table = _select_columns(table, [name for name in names if name in header])
        values[:, is_present] = self.encode_table(table, indices[is_present], training_file)
        return values

    def encode_table(self, table: Table, indices: np.ndarray, training_file: FileSchema) -> np.ndarray:
        """Return the values of a table whose columns are, in order, the model's columns `indices`."""
        levels = [self.schema["categories"].get(self.schema["columns"][index]) for index in indices]
        is_numeric = np.array([names is None for names in levels], bool)
        parser = NumberParser(table.select_columns(np.flatnonzero(is_numeric)), self.decimal, training_file)
        self.percent_indices += indices[is_numeric][parser.percent_indices].tolist()
        profile = self.schema["profile"]
        values = parser.resolve_columns(minima=decode_profile(profile)[0, indices[is_numeric]] if profile else None)
        self.messages += parser.describe_censored_cells()
        if categorical := np.flatnonzero(~is_numeric).tolist():
            values = np.empty((len(table), len(indices)))
            values[:, is_numeric] = parser.values
            for index, column in zip(categorical, table.iter_columns(categorical), strict=True):
                values[:, index] = self._encode_categorical(column, levels[index])
        if empty_names := [table.names[index] for index in np.flatnonzero(np.isnan(values).all(axis=0))]:
            examples = format_examples(empty_names)
            self.messages.append(f"No row has a value in {examples}, so the model predicts without them.")
        return values

    def _encode_categorical(self, column: Column, levels: list[str]) -> np.ndarray:
        codes, unseen_mask = encode_levels(column, levels)
        if n_unseen := unseen_mask.sum():
            examples = format_examples(list(column.count_values(unseen_mask)))
            message = f"Column {column.name!r} has {pluralize(n_unseen, 'value')} unseen in training: {examples}"
            if n_unseen > (codes >= 0).sum():
                self.problems.append(f"{message}, where training had {format_examples(levels, 5)}.")
            else:
                self.messages.append(f"{message}. They count as missing.")
        return np.where(codes < 0, np.nan, codes)

    def encode_view(self, view: str, source: Any, id_name: str, options: ReadOptions) -> np.ndarray:
        """Return the values of one view file, in the row order of the main table."""
        indices = _get_file_columns(self.schema, view)
        training_file: FileSchema = self.schema["view_files"].get(view, self.schema["file"])
        names = [self.schema["columns"][index].removeprefix(training_file.get("prefix", "")) for index in indices]
        options, kind = replace(options, code_pages=training_file["code_pages"]), training_file.get("kind")
        table, match = load_view(source, id_name, options, names, is_square=kind is not None)
        if not kind:
            table = replace(table, names=restore_names(table.names, names))
            values = self.encode_features(table, names, indices, training_file)
        else:
            values = self.encode_table(pairwise.select_sample_columns(table, names), indices, training_file)
            index_by_id = {sample_id: index for index, sample_id in enumerate(names)}
            pairwise.replace_self_distance(values, [index_by_id.get(text, -1) for text in match.sample_ids], kind)
        values = align_rows(values, match.row_indices)
        coverage = format_coverage(view, ~np.isnan(values).all(axis=1), options.ids)
        self.messages += [coverage, *match.warnings, *match.messages]
        self.identifying_messages += [coverage, *match.messages]
        return values

    def fill_zeros(self, values: np.ndarray) -> None:
        """Set the absent features that --absent-features declares zero, in the samples that their file has."""
        for zero_indices, file_indices in self.zero_filled:
            values[np.ix_(~np.isnan(values[:, file_indices]).all(axis=1), zero_indices)] = 0

    def normalize_counts(self, values: np.ndarray) -> None:
        """Normalise in place the columns that were sequencing counts in training."""
        for normalizer in map(DepthNormalizer.from_schema, self.schema.get("counts", ())):
            if (values[:, normalizer.columns] < 0).any():
                raise InputError(f"{normalizer.subject} has negative values, but the model needs raw counts.")
            if normalizer.is_transformed(values):
                self.problems.append(
                    f"{normalizer.subject} has logarithms or proportions, but had raw counts in training."
                )
            depths = normalizer.normalize_in_place(values)
            if (depths > 0).any():
                self.messages.append(f"{normalizer.subject} is normalised for sequencing depth, as in training.")
            self.messages += normalizer.describe_low_depths(depths)

    def check_distribution(self, values: np.ndarray, allow_unfamiliar: bool) -> None:
        """Raise InputError if `values` differ in distribution from the training data, unless `allow_unfamiliar`."""
        if zero_indices := [index for indices, _ in self.zero_filled for index in indices]:
            values = values.copy()
            values[:, zero_indices] = np.nan
        problems, messages = find_distribution_shift(values, self.schema, self.percent_indices)
        if (problems := self.problems + problems) and not allow_unfamiliar:
            summary = [f"{len(problems) - 5:,} more columns differ from training."] if len(problems) > 5 else []
            advice = "Check the units and the spelling, or add --allow-unfamiliar to continue anyway."
            raise InputError(" ".join([*problems[:5], *summary, advice]))
        self.messages += problems + messages

    def encode_target(
        self, table: Table, header: Header, target: str | None, event: str | None, positive: str | None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the `labels` and `groups` of `NewSamples`."""
        if (target := target or self.schema["target"]) is None:
            raise InputError("The model does not record its target; specify that column with --target.")
        task = get_task(self.schema["classes"], self.schema.get("task_params"))
        target_table = table.select_columns([header.get_index(target, "the target")])
        labels = get_target_parser(task).parse_new_target(target_table, self.schema, self.decimal)
        self._report_missing("target", target_table.get_column(0), ~task.is_observed(labels))
        if "event" in self.schema:
            column = table.get_column(header.get_index(event or self.schema["event"], "--event"))
            parser = EventParser(positive)
            labels, message = parser.parse_new_target(column, target_table.get_column(0), labels, self.schema)
            self.messages.append(message)
            self._report_missing("event", column, np.isnan(labels[:, 0]))
            self.problems += find_time_unit_mismatch(labels, target, self.schema)
        if self.schema["groups"] is None or self.schema["groups"] not in header:
            return labels, None
        levels = read_levels(table.get_column(header.get_index(self.schema["groups"], "the groups")))
        return labels, np.array([*levels.names, ""], object)[levels.codes]

    def _report_missing(self, role: str, column: Column, mask: np.ndarray) -> None:
        if mask.any():
            tokens = [token or "(empty)" for token in column.count_values(mask)]
            self.messages.append(f"No {role} value in {pluralize(mask.sum(), 'row')}: {format_examples(tokens)}.")
