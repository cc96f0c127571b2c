"""Describe how each row and column was read: as JSON data for the report, and as lines for the terminal."""

from collections import Counter
from typing import Any

import numpy as np

from mklstudy.datasets.dataset import Dataset
from mklstudy.io.cells import USER_MISSING
from mklstudy.io.column_types import CONSTANT_WITH_MISSING, IGNORED, LEFT_OUT
from mklstudy.io.joining import JoinedFeatures
from mklstudy.io.table import MAX_LINES_SHOWN, Table
from mklstudy.io.view_files import format_coverage
from mklstudy.messages import format_examples, pluralize
from mklstudy.user_data.normalization import Normalization
from mklstudy.user_data.summary import DroppedColumn, InputSummary, SiteSummary

MAX_COLUMNS_PER_TYPE = 1000
MAX_COLUMN_WARNINGS = 10


def make_notes(
    dataset: Dataset,
    table: Table,
    joined: JoinedFeatures,
    profile: np.ndarray,
    data_warnings: list[str],
    role_messages: list[str],
    normalization: Normalization,
) -> dict[str, Any]:
    """Return the JSON data of `Dataset.notes`. `data_warnings` are those of the quality checks."""
    view_warnings = [warning for view in joined.view_files.values() for warning in view.match.warnings]
    view_warnings += [
        f"View {name!r}: {text}" for name, view in joined.view_files.items() for text in view.features.warnings
    ]
    warnings = [
        *table.warnings,
        *joined.main.warnings,
        *view_warnings,
        *_collect_column_warnings(joined),
        *data_warnings,
    ]
    messages, view_files = table.format_messages() + role_messages, {}
    if n_user_missing := int(np.count_nonzero(table.grid.flags & USER_MISSING)):
        messages.append(f"--missing matches {pluralize(n_user_missing, 'cell')} of the table.")
    for name, view in joined.view_files.items():
        columns = joined.file_columns[name]
        present_mask = ~np.isnan(dataset.values[:, columns[0] : columns[-1] + 1]).all(axis=1)
        view_files[name] = view.features.file_info | {"samples": int(present_mask.sum())}
        messages += [format_coverage(name, present_mask, np.asarray(dataset.ids).tolist()), *view.match.messages]
        if kind := view.pairwise_kind:
            messages.append(f"View {name!r} is a {kind} matrix: its columns are the {kind} to each sample.")
    messages += normalization.messages
    if dataset.covariates:
        messages.append(f"Covariates: {format_examples([dataset.columns[i] for i in dataset.covariates], 10)}.")
    units = {column: normalizer.unit for normalizer in normalization.normalizers for column in normalizer.columns}
    decimal = joined.main.number_format.user_decimal or joined.main.number_format.default_decimal
    return {
        "file": table.file_info | ({"decimal": decimal} if decimal else {}),
        "view_files": view_files,
        "rows_read": len(table) + sum(map(len, table.skipped_lines.values())),
        "columns": _describe_columns(joined, dataset.values, profile, units),
        "columns_left_out": sum(inference.read_as == LEFT_OUT for inference in joined.inferences.values()),
        "rows_left_out": [
            {"reason": reason, "count": len(lines), "lines": lines[:MAX_LINES_SHOWN].tolist()}
            for reason, lines in table.skipped_lines.items()
        ],
        "warnings": warnings,
        "said": messages + warnings,
    }


def summarize_inputs(joined: JoinedFeatures, site: SiteSummary | None, normalization: Normalization) -> InputSummary:
    """Return the typed part of the notes."""
    dropped = [(index, value.detail) for index, value in sorted(joined.inferences.items()) if value.read_as == LEFT_OUT]
    return InputSummary(
        normalized=normalization.summaries,
        covariates=[joined.names[joined.used_indices[column]] for column in joined.covariates],
        site=site,
        remainder_view=joined.remainder_view,
        dropped_columns=[
            DroppedColumn(name=joined.names[index] or "(no name)", reason=detail, is_ignored=detail == IGNORED)
            for index, detail in dropped[:MAX_COLUMNS_PER_TYPE]
        ],
        n_dropped_columns=len(dropped),
    )


def _describe_columns(
    joined: JoinedFeatures, values: np.ndarray, profile: np.ndarray, units: dict[int, str]
) -> list[dict[str, str | int]]:
    """Return an entry for each column in order, and one for all columns of a type beyond MAX_COLUMNS_PER_TYPE."""
    column_by_index = {index: column for column, index in enumerate(joined.used_indices)}
    missing_counts, type_counts = np.isnan(values).sum(axis=0).tolist(), Counter[str]()
    entries: list[dict[str, str | int]] = []
    omitted_missing_counts = Counter[str]()
    # The columns of a square matrix are named after samples, which the report must not name.
    matrices = {name: joined.file_columns[name] for name, view in joined.view_files.items() if view.pairwise_kind}
    sample_columns = {column for columns in matrices.values() for column in columns}
    for index, name in enumerate(joined.names):
        inference, column = joined.inferences.get(index), column_by_index.get(index, -1)
        if column in sample_columns:
            continue
        read_as = inference.read_as if inference else "number"
        n_missing = inference.n_missing if inference else missing_counts[column]
        type_counts[read_as] += 1
        if type_counts[read_as] > MAX_COLUMNS_PER_TYPE:
            omitted_missing_counts[read_as] += n_missing
        else:
            detail = inference.detail if inference else "from {:.6g} to {:.6g}".format(*profile[:2, column])
            detail += f", as {units[column]}" if column in units else ""
            entries.append({"name": name or "(no name)", "read_as": read_as, "detail": detail, "missing": n_missing})
    for read_as, n_missing in omitted_missing_counts.items():
        count = type_counts[read_as] - MAX_COLUMNS_PER_TYPE
        entry: dict[str, str | int] = {
            "name": f"({count:,} more)",
            "read_as": read_as,
            "detail": "",
            "missing": n_missing,
        }
        entries.append(entry | {"column_count": count})
    for view, columns in matrices.items():
        detail, n_missing = f"a {joined.view_files[view].pairwise_kind} matrix", sum(missing_counts[i] for i in columns)
        entry = {"name": f"({len(columns):,} of {view})", "read_as": "number", "detail": detail, "missing": n_missing}
        entries.append(entry | {"column_count": len(columns)})
    return entries


def _collect_column_warnings(joined: JoinedFeatures) -> list[str]:
    """Return the warnings on individual columns, truncated because a wide table could have thousands."""
    inferences = sorted(joined.inferences.items())
    warnings = list(dict.fromkeys(inference.warning for _, inference in inferences if inference.warning))
    if (n_omitted := len(warnings) - MAX_COLUMN_WARNINGS) > 0:
        warnings[MAX_COLUMN_WARNINGS:] = [f"{n_omitted:,} more columns have similar warnings."]
    if names := [joined.names[index] for index, inference in inferences if inference.detail == CONSTANT_WITH_MISSING]:
        examples = format_examples(names)
        warnings.append(f"Left out as constant apart from missing values: {examples}. Fill those in to use them.")
    return warnings
