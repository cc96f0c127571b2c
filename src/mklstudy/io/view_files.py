"""Load the file of one view, and locate the samples of the main table in its rows or its columns."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from mklstudy.errors import InputError
from mklstudy.io.cells import COMMA, MISSING, NUMBER, POINT, normalize_whitespace
from mklstudy.io.feature_names import normalize_feature_name
from mklstudy.io.formats import ReadOptions, load_table
from mklstudy.io.header import Header, is_id_name
from mklstudy.io.identifiers import count_similar_ids, match_ids, normalize_id, normalize_id_loosely, read_ids
from mklstudy.io.layout import select_stacked_header, skip_description_rows
from mklstudy.io.name_patterns import extract_ids, suggest_id_pattern
from mklstudy.io.table import Table
from mklstudy.messages import format_examples, pluralize

LABEL_COLUMNS_PER_SIDE = 10
MIN_ORIENTATION_RATIO = 10
MAX_UNMATCHED_ALWAYS_ALLOWED = 4

_ID_PATTERN_ADVICE = " If the sample names contain the identifiers, extract those with --id-pattern REGEX."


@dataclass(frozen=True)
class ViewMatch:
    """How the samples of a view file correspond to the rows of the main table.

    Attributes:
        row_indices: (n_table_rows,) the row of each sample in the view's table, or -1 if it lacks this view.
        sample_ids: The main table's identifier for each row of the view's table.
        is_square: Whether the columns are samples too.
        messages, warnings: As in `Table`, but prefixed with the name of the view.
    """

    row_indices: np.ndarray
    sample_ids: list[str]
    is_square: bool
    messages: list[str]
    warnings: list[str]


@contextmanager
def prefix_view_errors(view: str, source: Any) -> Iterator[None]:
    """Prefix the names of the view and its file to any InputError."""
    try:
        yield
    except InputError as error:
        file_name = f" ({Path(source).name})" if isinstance(source, Path | str) else ""
        raise InputError(f"View {view!r}{file_name}: {error}") from error


def load_view(
    source: Any, id_name: str, options: ReadOptions, training_columns: Sequence[str] = (), is_square: bool = False
) -> tuple[Table, ViewMatch]:
    """Return the samples `options.ids` of a view file as rows, in file order and without their identifier column.

    Args:
        training_columns: For new samples, the columns that the model needs from this view.
        is_square: For new samples, whether those columns are the training samples.
    """
    table, ids = load_table(source, [id_name], options), options.ids
    raw_labels = {index: read_ids(table.get_column(index)) for index in _find_label_columns(table, id_name)}
    known_ids = [*ids, *training_columns] if is_square else ids
    labels = {index: extract_ids(names, options.id_pattern, known_ids) for index, names in raw_labels.items()}
    header_ids = extract_ids(table.names, options.id_pattern, known_ids)
    has_id_column = id_name in Header(table.names)
    id_index = next(iter(labels)) if has_id_column else _select_id_column(table, labels, ids)
    n_in_rows, n_in_header = count_similar_ids(ids, labels[id_index]), count_similar_ids(ids, header_ids)
    name_lists = [table.names, *raw_labels.values()]
    if not (n_in_rows or n_in_header):
        raise InputError(
            f"None of the identifiers {format_examples(list(filter(None, ids)))} is in the header "
            f"({format_examples(header_ids)}) or in a column ({format_examples(labels[id_index])})."
            + (suggest_id_pattern(name_lists, ids, options.id_pattern) or _ID_PATTERN_ADVICE)
        )
    if not (n_in_rows and n_in_header):
        samples_are_rows = n_in_rows > 0
    elif training_columns:
        n_in_column = max(count_similar_ids(training_columns, names) for names in labels.values())
        n_required = len(training_columns) if is_square else n_in_column
        samples_are_rows = count_similar_ids(training_columns, header_ids if is_square else table.names) >= n_required
    elif n_in_rows == n_in_header and count_similar_ids(labels[id_index], header_ids) == len(table):
        samples_are_rows = is_square = True
    elif (has_id_column and n_in_rows >= n_in_header) or n_in_rows >= MIN_ORIENTATION_RATIO * n_in_header:
        samples_are_rows = True
    elif n_in_header >= MIN_ORIENTATION_RATIO * n_in_rows:
        samples_are_rows = False
    else:
        raise InputError(
            f"The samples could be rows ({n_in_rows:,} match the identifiers) or columns ({n_in_header:,} match). If "
            "the features are only numbered like the samples, rename them; a distance matrix must be square."
        )
    if samples_are_rows:
        table, view_ids = _split_id_column(table, id_index, ids, has_id_column, options.id_pattern)
    else:
        table, view_ids = _transpose_table(table, header_ids, raw_labels, ids, training_columns)
    if is_square:
        table = replace(table, names=extract_ids(table.names, options.id_pattern, known_ids))
    return _match_samples(table, view_ids, options, is_square, name_lists)


def _find_label_columns(table: Table, id_name: str) -> list[int]:
    """Return the columns that may contain names: `id_name`, text columns, identifier-like names, and the first one."""
    header, indices = Header(table.names), np.arange(len(table.names))
    indices = np.union1d(indices[:LABEL_COLUMNS_PER_SIDE], indices[-LABEL_COLUMNS_PER_SIDE:])
    flags = table.grid.flags[table.select_columns(indices).get_cell_indices(slice(100))]
    candidates = [header.get_index(id_name, "--id")] if id_name in header else []
    candidates += indices[(flags & (NUMBER | MISSING) == 0).mean(axis=0) > 0.5].tolist()
    return list(dict.fromkeys([*candidates, *(i for i in indices[:2].tolist() if is_id_name(table.names[i])), 0]))


def _select_id_column(table: Table, labels: dict[int, list[str]], ids: Sequence[str]) -> int:
    """Return the column of `labels` that best matches `ids`. A row counter is skipped if another column is unique."""
    has_alternative = any(len(set(names)) == len(table) for index, names in labels.items() if index)
    skip_first = _is_row_counter(labels[0]) and has_alternative and not is_id_name(table.names[0])
    return max((index for index in labels if index or not skip_first), key=lambda i: count_similar_ids(ids, labels[i]))


def _split_id_column(
    table: Table, id_index: int, ids: Sequence[str], is_named: bool, id_pattern: str | None
) -> tuple[Table, list[str]]:
    """Return the feature columns and the sample identifiers of a table whose samples are rows."""
    name, keys = table.names[id_index], set(map(normalize_id, ids))
    if name and normalize_id(extract_ids([name], id_pattern, ids)[0]) in keys:
        raise InputError(f"The file has no header: the first line is the data of {name!r}.")
    row_keys = map(normalize_id, extract_ids(read_ids(table.get_column(id_index)), id_pattern, ids))
    table = select_stacked_header(table, next((row for row, key in enumerate(row_keys) if key in keys), 0))
    if not is_named and name == table.names[id_index]:
        message = f"The identifiers were taken from the column {repr(name) if name else 'with no name'}."
        table = replace(table, messages=(*table.messages, message))
    table = skip_description_rows(table)
    view_ids = read_ids(table.get_column(id_index))
    table = table.select_columns(np.delete(np.arange(len(table.names)), id_index))
    _check_wide_layout(table, view_ids)
    return table, extract_ids(view_ids, id_pattern, ids)


def _check_wide_layout(table: Table, view_ids: list[str]) -> None:
    """Raise InputError if the samples have several rows each, and a column names the feature in each row."""
    if 2 * len(set(view_ids)) > len(view_ids):
        return
    for column in table.iter_columns(range(min(len(table.names), LABEL_COLUMNS_PER_SIDE))):
        names = column.text.to_pylist()
        if 2 * len(set(names)) <= len(names) and len(set(zip(view_ids, names, strict=True))) > 0.9 * len(names):
            raise InputError(
                f"The file is in long format, with one row per sample and {column.name!r}. Pivot it to wide format, "
                f"with one row per sample and one column for each value of {column.name!r}."
            )


def _transpose_table(
    table: Table,
    header_ids: list[str],
    labels: dict[int, list[str]],
    ids: Sequence[str],
    training_columns: Sequence[str],
) -> tuple[Table, list[str]]:
    """Return the transposed values and the sample identifiers of a table whose samples are columns."""
    id_keys = set(map(normalize_id_loosely, ids)) - {""}
    is_sample = np.array([normalize_id_loosely(text) in id_keys for text in header_ids])
    annotations = sorted(index for index in labels if not is_sample[index])
    has_fractions = [table.get_column(index).has_flag(POINT | COMMA).any() for index in annotations]
    if not any(index < is_sample.argmax() for index in annotations[1:]) and has_fractions[1:] and has_fractions[0]:
        annotations = [index for index in annotations if index]  # A sample that is not in the main table.
    if not any(any(labels[index]) for index in annotations):
        raise InputError("The columns are samples, but no column names the rows; add one as the first column.")
    name_index, names = _read_feature_names(table, annotations, training_columns)
    # Numeric annotation, such as a retention time, may precede a text annotation.
    last_leading_index = max((index for index in annotations if index < is_sample.argmax()), default=0)
    is_annotation = np.isin(np.arange(len(header_ids)), [*annotations, *range(last_leading_index)])
    if (is_extracted := np.array(header_ids, object) != np.array(table.names, object)).any():
        is_annotation |= ~is_extracted & ~is_sample
    if other_names := [table.names[i] for i in np.flatnonzero(is_annotation) if i != name_index and table.names[i]]:
        message = f"The column {table.names[name_index]!r} names the features; left out {format_examples(other_names)}."
        table = replace(table, messages=(*table.messages, message))
    sample_indices = np.flatnonzero(~is_annotation)
    table = table.select_columns(sample_indices)
    transposed = replace(table, row_offsets=table.column_offsets, column_offsets=table.row_offsets)
    return replace(transposed, names=names, is_transposed=True), [header_ids[index] for index in sample_indices]


def _read_feature_names(table: Table, annotations: list[int], training_columns: Sequence[str]) -> tuple[int, list[str]]:
    """Return the index and the cells of the column that names the features. Other columns fill its empty cells.

    That is the column of `annotations` that best matches `training_columns`, or else the first that is mostly distinct.
    """
    cells = {i: list(map(normalize_whitespace, table.get_column(i).text.to_pylist())) for i in annotations}
    training_keys = set(map(normalize_feature_name, training_columns))

    def score_column(index: int) -> tuple[int, bool, float]:
        names = set(cells[index]) - {""}
        n_matches = len(training_keys.intersection(map(normalize_feature_name, names))) if training_keys else 0
        return n_matches, not _is_row_counter(cells[index]), min(len(names), len(table) / 2)

    ranked = sorted(annotations, key=score_column, reverse=True)
    return ranked[0], [next(filter(None, row), "") for row in zip(*map(cells.__getitem__, ranked), strict=True)]


def _is_row_counter(names: list[str]) -> bool:
    return names in ([str(start + row) for row in range(len(names))] for start in (0, 1))


def _match_samples(
    table: Table, view_ids: list[str], options: ReadOptions, is_square: bool, name_lists: list[list[str]]
) -> tuple[Table, ViewMatch]:
    """Keep the rows of `table` whose `view_ids` match `options.ids`. `name_lists` may contain the original names."""
    indices, inexact_pairs = match_ids(options.ids, view_ids)
    id_by_row = dict(zip(indices.tolist(), options.ids, strict=True))
    matched_rows = np.unique(indices[indices >= 0])
    missing_ids = [text for text, index in zip(options.ids, indices, strict=True) if index < 0]
    extra_ids = [text for row, text in enumerate(view_ids) if row not in id_by_row]
    if min(len(set(missing_ids)), len(extra_ids)) > max(len(matched_rows), MAX_UNMATCHED_ALWAYS_ALLOWED):
        raise InputError(
            f"Only {len(matched_rows):,} of its {len(view_ids):,} samples match the table. The file has "
            f"{format_examples(extra_ids)}, but the table has {format_examples(missing_ids)}. Correct the identifiers, "
            f"or remove those samples from the file.{suggest_id_pattern(name_lists, options.ids, options.id_pattern)}"
        )
    messages = table.format_messages()
    if inexact_pairs:
        subject, (table_id, view_id) = pluralize(len(inexact_pairs), "identifier"), inexact_pairs[0]
        messages.append(f"{subject} joined despite the spelling, as {view_id!r} to {table_id!r}.")
    if extra_ids:
        subject = pluralize(len(extra_ids), "sample")
        messages.append(f"{subject} left out, with no usable row in the table: {format_examples(extra_ids)}.")
    messages, warnings = ([f"View {options.view!r}: {text}" for text in texts] for texts in (messages, table.warnings))
    row_indices = np.where(indices < 0, -1, np.searchsorted(matched_rows, indices))
    match = ViewMatch(row_indices, [id_by_row[row] for row in matched_rows.tolist()], is_square, messages, warnings)
    file_info = table.file_info | {"samples_are": "columns" if table.is_transposed else "rows"}
    return replace(table.select_rows(matched_rows), file_info=file_info), match


def align_rows(values: np.ndarray, row_indices: np.ndarray) -> np.ndarray:
    """Return `values[row_indices]`, with a row of NaN where the index is -1."""
    aligned = values[row_indices]
    aligned[row_indices < 0] = np.nan
    return aligned


def format_coverage(view: str, present_mask: np.ndarray, ids: Sequence[str]) -> str:
    """Return a sentence that counts the samples that have `view`, and names some that do not."""
    missing_ids = [ids[row] for row in np.flatnonzero(~present_mask).tolist()]
    suffix = f"; it is missing for {format_examples(missing_ids)}" if missing_ids else ""
    return f"View {view!r}: {present_mask.sum():,} of {pluralize(len(ids), 'sample')}{suffix}."
