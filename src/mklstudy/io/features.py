"""Convert the columns of one table to a feature matrix."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from mklstudy.errors import InputError
from mklstudy.io import column_types
from mklstudy.io.cells import MISSING
from mklstudy.io.column_types import IGNORED, ColumnInference
from mklstudy.io.decoding import UNICODE
from mklstudy.io.feature_names import number_duplicates
from mklstudy.io.header import Header, is_subject_name
from mklstudy.io.levels import read_levels
from mklstudy.io.numbers import MIXED, NumberFormat, NumberParser
from mklstudy.io.schema import FileSchema
from mklstudy.io.table import FileInfo, Table, make_batches
from mklstudy.messages import format_examples, pluralize

_SAVED_INDEX_NAME = re.compile(r"|Unnamed: \d+(\.\d+)?|__index_level_\d+__|\.\.\.1")
# The totals that HTSeq and STAR write among the genes.
_READ_SUMMARY_NAME = re.compile(
    r"(X?__)?(no_feature|too_low_aQual|not_aligned|alignment_not_unique)|X?__ambiguous"
    r"|N_(unmapped|multimapping|noFeature|ambiguous)"
)


@dataclass(frozen=True)
class ColumnOptions:
    """The arguments of `read_table` that apply to the columns of every file."""

    ignore: Sequence[str]
    categorical: Sequence[str]
    views: Mapping[str, Sequence[str]]
    decimal: str | None
    covariates: Sequence[str] = ()


@dataclass(frozen=True)
class Features:
    """The features of one file. It does not reference the cells, which take several times the memory.

    Attributes:
        names: The name of every column in the file. All indices refer to this list.
        values: (n_rows, n_used_columns); a categorical column contains level codes.
        used_indices: The columns that are in `values`.
        inferences: Every column that is not a numeric feature.
        integer_indices: The used columns that contain only integers.
        percent_indices: The used columns that are written as percentages.
        pattern_matches: The columns that each name or pattern in `ColumnOptions` matches.
        warnings: Messages on how names and cells were interpreted.
    """

    names: list[str]
    values: np.ndarray
    used_indices: list[int]
    number_format: NumberFormat
    file_info: FileInfo
    inferences: dict[int, ColumnInference] = field(default_factory=dict)
    integer_indices: list[int] = field(default_factory=list)
    percent_indices: list[int] = field(default_factory=list)
    pattern_matches: dict[str, set[int]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def get_matches(self, patterns: Sequence[str]) -> set[int]:
        """Return the indices of the columns that any of `patterns` matches."""
        return {index for pattern in patterns for index in self.pattern_matches.get(pattern, ())}

    def make_schema(self) -> FileSchema:
        """Return what a saved model stores about how the file was read."""
        number_format, info = self.number_format, self.file_info
        return FileSchema(
            decimal=number_format.user_decimal or (MIXED if number_format.is_mixed else number_format.default_decimal),
            decimal_given=number_format.user_decimal is not None,
            separator=str(info["separator"]) if "separator" in info else None,
            code_pages=[] if info.get("encoding") in (None, *UNICODE) else [str(info["encoding"])],
        )


def read_features(
    table: Table, reserved: dict[int, ColumnInference], options: ColumnOptions, prefix: str = ""
) -> Features:
    """Read the columns of `table` that are neither `reserved` for another role nor ignored.

    A pattern in `options` may start with `prefix`, as rna.TP53 does for the view file rna. Only view files have a
    prefix, and only their repeated names are numbered.
    """
    original_names, matches = table.names, {}
    table = replace(table, names=number_duplicates(table.names)) if prefix else table
    headers = [Header(original_names), *([Header(table.names)] if table.names != original_names else [])]
    for pattern in {*options.ignore, *options.categorical, *options.covariates}.union(*options.views.values()):
        results = (header.match_pattern(text) for text in (pattern, pattern.removeprefix(prefix)) for header in headers)
        matches[pattern] = next(filter(None, results), set[int]())
    ignored_indices = {index for pattern in options.ignore for index in matches[pattern]}
    inferences = _infer_ignored_columns(table, sorted(ignored_indices)) | reserved
    categorical = {index for pattern in options.categorical for index in matches[pattern]}
    categorical |= {index for index, name in enumerate(table.names) if name in table.nominal_names}
    categorical_indices = sorted(categorical.difference(inferences))
    for index, column in zip(categorical_indices, table.iter_columns(categorical_indices), strict=True):
        inferences[index] = column_types.infer_categorical_column(column, read_levels(column))
    for index, name in enumerate(table.names):
        if index not in inferences and _SAVED_INDEX_NAME.fullmatch(name):
            inferences[index] = column_types.infer_unnamed_column(table.get_column(index))
        elif index not in inferences and _READ_SUMMARY_NAME.fullmatch(name):
            inferences[index] = ColumnInference("a total of unassigned reads, not a gene", 0)

    indices = [index for index in range(len(table.names)) if index not in inferences]
    parser = NumberParser(table.select_columns(indices), options.decimal)
    text_columns = {i: parsed for i, parsed in parser.unresolved.items() if not column_types.is_numeric(parsed)}
    advice = "correct it, or use --missing, --categorical or --ignore."
    numeric_indices = [i for i in parser.unresolved if i not in text_columns]
    values = parser.resolve_columns(numeric_indices, advice)
    warnings = parser.describe_censored_cells(numeric_indices)
    inferences |= {indices[i]: column_types.infer_text_column(parsed) for i, parsed in text_columns.items()}
    # The rows of a feature-by-sample matrix are measurements, even if a name such as KEY suggests an identifier.
    names = [table.names[i] if not table.is_transposed or is_subject_name(table.names[i]) else "" for i in indices]
    unusable, integer_mask = column_types.infer_numeric_columns(values, names)
    inferences = {indices[i]: inference for i, inference in unusable.items()} | inferences
    for index in {index for pattern in options.covariates for index in matches[pattern]}:
        if index in inferences and inferences[index].detail == column_types.DATES:
            column = table.get_column(index)
            if len((levels := read_levels(column)).names) <= column_types.LOW_CARDINALITY:  # The dates of batches.
                inferences[index] = column_types.infer_categorical_column(column, levels)

    used_indices = [index for index in range(len(table.names)) if index not in inferences or inferences[index].levels]
    _check_unique_names(table.names, used_indices)
    if numbered := [table.names[index] for index in used_indices if table.names[index] != original_names[index]]:
        warnings.append(
            f"Kept {pluralize(len(numbered), 'feature')} with a repeated name under a numbered name: "
            f"{format_examples(numbered)}. New files must list the features that share a name in the same order."
        )
    integers = [indices[i] for i in np.flatnonzero(integer_mask) if indices[i] not in inferences]
    percentages = [indices[i] for i in parser.percent_indices if indices[i] not in inferences]
    values = _assemble_values(values, indices, used_indices, inferences)
    return Features(
        table.names,
        values,
        used_indices,
        parser.format,
        table.file_info,
        inferences,
        integers,
        percentages,
        matches,
        warnings,
    )


def _infer_ignored_columns(table: Table, indices: list[int]) -> dict[int, ColumnInference]:
    table, n_missing = table.select_columns(indices), np.zeros(len(indices), int)
    for rows in make_batches(len(table), len(indices)):
        n_missing += (table.grid.flags[table.get_cell_indices(rows)] & MISSING > 0).sum(axis=0)
    return {index: ColumnInference(IGNORED, count) for index, count in zip(indices, n_missing.tolist(), strict=True)}


def _check_unique_names(names: list[str], used_indices: list[int]) -> None:
    """Raise InputError if a used column shares its name with another, because a saved model finds columns by name."""
    name_counts = Counter(names)
    if repeated := list(dict.fromkeys(names[index] for index in used_indices if name_counts[names[index]] > 1)):
        first, second = [index + 1 for index, name in enumerate(names) if name == repeated[0]][:2]
        raise InputError(
            f"Column names repeat: {format_examples(repeated, 20)}; columns {first} ({repeated[0]!r}) and {second} "
            "are the first pair. Rename them, list them in --ignore, or move them to a view file, which numbers them."
        )


def _assemble_values(
    values: np.ndarray, indices: list[int], used_indices: list[int], inferences: dict[int, ColumnInference]
) -> np.ndarray:
    """Return the columns `used_indices`: numbers from `values`, which has the columns `indices`, and level codes."""
    if not indices:
        values = np.empty((len(values), len(used_indices)))
    elif indices != used_indices:
        values = values.take(np.searchsorted(indices, used_indices), axis=1, mode="clip")
    for i, index in enumerate(used_indices):
        if index in inferences and (levels := inferences[index].levels):
            values[:, i] = np.where(levels.codes < 0, np.nan, levels.codes)
    return values
