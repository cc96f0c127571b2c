"""Read a user's table and its view files into a `Dataset`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from mklstudy.datasets.dataset import COVARIATE_VIEW, Dataset
from mklstudy.errors import InputError
from mklstudy.io.column_types import ColumnInference
from mklstudy.io.features import ColumnOptions, read_features
from mklstudy.io.formats import ReadOptions, load_table
from mklstudy.io.joining import JoinedFeatures, read_view_features
from mklstudy.io.layout import check_header, skip_description_rows
from mklstudy.io.schema import Schema, encode_floats, indices_to_runs
from mklstudy.quality_checks import confounding, outliers, repeated_subjects
from mklstudy.quality_checks.distribution_shift import compute_profile
from mklstudy.quality_checks.follow_up import check_follow_up
from mklstudy.quality_checks.leakage import find_leakage
from mklstudy.quality_checks.near_duplicates import describe_near_duplicates
from mklstudy.user_data.normalization import normalize_counts
from mklstudy.user_data.notes import make_notes, summarize_inputs
from mklstudy.user_data.roles import RoleColumns


def read_table(
    path: Path,
    *,
    target: str,
    event: str | None = None,
    horizon: float | None = None,
    task: str | None = None,
    positive: str | None = None,
    id: str | None = None,
    id_pattern: str | None = None,
    groups: str | None = None,
    group_pattern: str | None = None,
    independent: bool = False,
    site: str | None = None,
    covariates: Sequence[str] = (),
    ignore: Sequence[str] = (),
    views: Mapping[str, Sequence[str]] | None = None,
    view_files: Mapping[str, Path] | None = None,
    view_types: Mapping[str, str] | None = None,
    categorical: Sequence[str] = (),
    missing: Sequence[str] = (),
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> Dataset:
    """Read a table. The dataset's `notes` record each decision, and its `schema` describes how to read new samples.

    Args:
        path: The file, which is not modified.
        target: The column to predict; with `event`, the follow-up time.
        event: The column that says whether each follow-up ended in the event or was censored.
        horizon: The time at which survival is predicted; by default about the median time.
        task: "classification", "regression" or "survival"; by default it is inferred from the target and `event`.
        positive: Which of two classes gets label 1; by default one such as "yes", or else the rarer one.
            With `event`, the values of that column that mean an event, separated by commas.
        id: The column of sample identifiers.
        id_pattern: A regular expression whose first group turns a sample name in a view file into an identifier.
        groups: A column whose rows with one value must stay together in every split.
        group_pattern: A regular expression whose first group turns an identifier into its group.
        independent: Whether the rows are separate cases despite near-duplicates or a column like a subject.
        site: The column of each sample's centre or batch, or of dates that are grouped into batches. Not a feature.
        covariates: Names or glob patterns of the columns that the views must improve on.
        ignore: Names or glob patterns of columns to exclude.
        views: Names or glob patterns for each view; the remaining columns form one more view.
        view_files: A file for each additional view, joined on `id`.
        view_types: By view, "counts" to normalise for sequencing depth or "numeric" not to; by default it is detected.
        categorical: Names or glob patterns of columns to read as categorical.
        missing: Additional strings or numbers that mean a missing value.
        sheet: The sheet of a workbook; by default the one that contains the target.
        decimal: The decimal separator, "." or ","; by default it is inferred from the numbers.
        encoding: The encoding of text files; by default it is detected.

    Raises:
        InputError: A file is unreadable or ambiguous, or the table cannot be cross-validated.
    """
    view_files, options = view_files or {}, ColumnOptions(ignore, categorical, views or {}, decimal, covariates)
    if event is None and (task == "survival" or horizon is not None):
        flag = "--task survival" if horizon is None else "--horizon"
        raise InputError(f"{flag} needs --event, the column that says whether each time is an event or censored.")
    if event is not None and task not in (None, "survival"):
        raise InputError(f"--event makes the target a survival time, so it cannot be combined with --task {task}.")
    if view_files and id is None:
        raise InputError("--view-file needs --id, the column of sample identifiers.")
    if id_pattern is not None and not view_files:
        raise InputError("--id-pattern applies to the sample names in a view file, so it needs --view-file.")
    if group_pattern is not None and (id is None or groups is not None):
        raise InputError("--group-pattern needs --id, the column of sample identifiers, and excludes --groups.")
    if conflicts := [name for name in view_files if name in options.views]:
        raise InputError(f"The view name {conflicts[0]!r} is used for columns of the table; rename the view file.")
    table = skip_description_rows(load_table(path, [target], ReadOptions(sheet, encoding, missing=missing)))
    check_header(table, target)
    role_names = {"target": target, "event": event, "id": id, "groups": groups, "site": site}
    roles = RoleColumns(table, role_names, task, positive, horizon, categorical, group_pattern)
    table = roles.skip_incomplete_rows(table)
    main = read_features(table, {index: ColumnInference("", 0, role) for role, index in roles.indices.items()}, options)
    dataset, role_inferences = roles.read_dataset(table, main.number_format)
    ids = [] if dataset.ids is None else dataset.ids.tolist()
    if ids and not independent:
        repeated_subjects.check_repeated_ids(roles.names["id"], ids, dataset.groups)

    view_features = {}
    for name, view_path in view_files.items():
        read_options = ReadOptions(encoding=encoding, missing=missing, view=name, ids=ids, id_pattern=id_pattern)
        view_features[name] = read_view_features(view_path, roles.names, read_options, options)
    pa.default_memory_pool().release_unused()
    joined = JoinedFeatures(main, view_features, options, COVARIATE_VIEW)
    normalization = normalize_counts(joined, view_types or {}, dataset)
    if (view_files or normalization.normalizers) and (empty_mask := np.isnan(joined.values).all(axis=1)).any():
        table, joined.values = table.skip_rows(empty_mask, "no value in any view"), joined.values[~empty_mask]
        dataset, role_inferences = roles.read_dataset(table, main.number_format)
    joined.inferences |= role_inferences
    dataset = _add_features(dataset, joined)

    follow_up_warnings = check_follow_up(
        dataset, roles.names["target"], len(main.used_indices), is_task_given=task is not None
    )
    class_labels = dataset.task.discretize(dataset.labels)[0]
    declared = [*categorical, *covariates]
    explained = main.get_matches([*declared, *(pattern for view in options.views.values() for pattern in view)])
    confounding.check_confounding(table, main, confounding.list_batch_columns(main), explained, dataset)
    if dataset.groups is None and not independent:
        repeated_subjects.check_table_subjects(table, main, declared, dataset, class_labels)
        repeated_subjects.check_id_subjects(dataset, class_labels)
        for name, view in view_features.items():
            repeated_subjects.check_view_subjects(name, view.features, categorical)
    # The rows of an undeclared subject can share a date, so the question about subjects comes first.
    confounding.check_confounding(table, main, confounding.list_date_columns(main), explained, dataset)
    profile, y = compute_profile(dataset.values), dataset.labels.reshape(len(class_labels), -1)[:, -1:]
    warnings = [
        *roles.warnings,
        *normalization.warnings,
        *outliers.find_placeholders(dataset.values, dataset.columns, *profile[:2]),
        *outliers.find_serial_dates(dataset.columns, *profile[:2]),
        *outliers.find_outlier_rows(dataset, table.line_numbers),
        *outliers.find_placeholders(y, [roles.names["target"]], y.min(axis=0), y.max(axis=0)),
        *find_leakage(dataset, class_labels),
        *follow_up_warnings,
        *(() if independent else describe_near_duplicates(dataset)),
    ]
    schema = _make_schema(dataset, joined, roles.names, missing, profile)
    schema |= {"id_pattern": id_pattern, "group_pattern": group_pattern, "independent": independent}
    schema |= roles.schema_entries | {"counts": [normalizer.to_schema() for normalizer in normalization.normalizers]}
    if group_pattern is not None:
        schema["groups"] = schema["id"]
    notes = make_notes(dataset, table, joined, profile, warnings, roles.messages, normalization)
    notes["inputs"] = summarize_inputs(joined, roles.site_summary, normalization).model_dump()
    return replace(dataset, schema=schema, notes=notes)


def _add_features(dataset: Dataset, joined: JoinedFeatures) -> Dataset:
    columns = [joined.names[index] for index in joined.used_indices]
    categories = {joined.names[i]: value.levels.names for i, value in sorted(joined.inferences.items()) if value.levels}
    kinds = {name: view.pairwise_kind for name, view in joined.view_files.items() if view.pairwise_kind}
    dataset = replace(dataset, values=joined.values, columns=columns, categories=categories, pairwise=kinds)
    return replace(dataset, views=joined.views, covariates=joined.covariates)


def _make_schema(
    dataset: Dataset, joined: JoinedFeatures, roles: Mapping[str, str], missing: Sequence[str], profile: np.ndarray
) -> Schema:
    return {
        **{role: roles.get(role) for role in ("target", "id", "groups", "site")},
        "covariates": [dataset.columns[index] for index in dataset.covariates],
        "remainder_view": joined.remainder_view,
        **{key: getattr(dataset, key) for key in ("classes", "columns", "categories")},
        "views": {name: indices_to_runs(indices) for name, indices in dataset.views.items()},
        "file": joined.main.make_schema(),
        "view_files": {
            name: view.features.make_schema()
            | {
                "prefix": joined.prefixes[name],
                "kind": view.pairwise_kind,
                "columns": indices_to_runs(joined.file_columns[name]),
            }
            for name, view in joined.view_files.items()
        },
        "missing": list(missing),
        "percent": joined.percent_columns,
        "profile": encode_floats(profile),
    }
