"""The collapsible report panel of one dataset in the comparison."""

from collections import Counter
from dataclasses import replace
from statistics import mode

import numpy as np
from matplotlib import rc_context

from mklstudy.datasets.catalog import CATALOG
from mklstudy.datasets.dataset import COVARIATE_VIEW
from mklstudy.models.registry import MODELS
from mklstudy.registry import DERIVED_DATASETS
from mklstudy.report.figures import natural_argsort
from mklstudy.report.fragment import Fragment, render_template
from mklstudy.report.results import DatasetResults, StudyResults
from mklstudy.report.tables import choose_number_format, format_number, make_number_cell, make_text_cell
from mklstudy.studies.comparison.categories import get_builtin_category
from mklstudy.studies.comparison.descriptions import describe_settings, describe_splits
from mklstudy.studies.comparison.families import LEARNED_MKL, NON_MKL
from mklstudy.studies.comparison.leaderboard_text import REFERENCE_MARK
from mklstudy.studies.comparison.panel_figures import plot_contributions, plot_scores, plot_weights
from mklstudy.studies.settings import SettingsDict
from mklstudy.tasks.panels import get_task_panel
from mklstudy.tasks.wording import describe_target, get_wording

_FAMILIES = {"learned MKL": LEARNED_MKL, "best other model": NON_MKL}
_MAX_LISTED_NAMES, _MAX_TABLE_ROWS = 12, 20


def build_panel(fragment: Fragment, results: StudyResults, settings: SettingsDict) -> str:
    """Add the tables and figures of the one dataset in `results` to `fragment`, and return the panel's HTML."""
    (dataset,) = results
    metadata, folds = dataset.metadata, [fold for result in dataset.values() for fold in result.folds]
    fragment.title, base_name = dataset.name, DERIVED_DATASETS.get(dataset.name, (dataset.name,))[0]
    n_train = max((result.folds[0].n_train for result in dataset.values()), default=0)
    classes = [(metadata.classes[index], metadata.class_counts[index]) for index in natural_argsort(metadata.classes)]
    return render_template(
        "studies/comparison/panel.html",
        dataset=dataset,
        source=CATALOG.get(base_name),
        base_name=base_name,
        has_reference_scores=any(result.is_reference for result in dataset.values()),
        summary=_format_summary(dataset),
        splits=describe_splits(dataset) if dataset else "",
        classes=classes if len(classes) <= _MAX_LISTED_NAMES else [],
        views=metadata.views if len(metadata.views) <= _MAX_LISTED_NAMES else {},
        tuning_rows=settings["tuning_rows"] if n_train > settings["tuning_rows"] else None,
        ranks=sorted({fold.rank for fold in folds if fold.rank is not None}),
        skipped_models={MODELS[model].label: reason for model, reason in dataset.skipped.items()},
        results=_add_results(fragment, dataset) if dataset else [],
        skipped_rows=_add_skipped_row_table(fragment, dataset),
        column_tables=[_add_column_type_table(fragment, dataset), _add_column_table(fragment, dataset)],
    )


def _format_summary(dataset: DatasetResults) -> str:
    """Return the line that is visible while the panel is collapsed."""
    n_views = len(dataset.metadata.views)
    summary = f"{dataset.metadata.n_samples:,} rows, {describe_target(dataset.task)}"
    summary += f", {n_views} views" if n_views > 1 else ""
    scores = [
        f"{name} {format_number(family.compute_mean([dataset], dataset.first_result.metric.column), '.3f')}"
        for name, family in _FAMILIES.items()
        if family.list_members(dataset)
    ]
    return f"{summary}. {dataset.first_result.metric.heading}: {', '.join(scores)}" if scores else summary


def _add_results(fragment: Fragment, dataset: DatasetResults) -> list[str]:
    task_panel, contributions = get_task_panel(dataset.task), _collect_view_contributions(dataset)
    # Drawing dominates the cost of a panel, and the benchmark has dozens, so a built-in dataset gets fewer figures.
    is_custom = get_builtin_category(dataset.name) is None
    add_predictions = task_panel.plot_predictions if is_custom else task_panel.summarize_predictions
    has_predictions = any(result.splits for result in dataset.values())
    # Subsetting a TrueType font takes half the time of an export. Type 3 fonts need no subsetting.
    with rc_context({} if is_custom else {"pdf.fonttype": 3}):
        return [
            plot_scores(fragment, dataset, task_panel.draw_curves if has_predictions else None),
            _add_model_table(fragment, dataset),
            plot_contributions(fragment, dataset, contributions) if is_custom else "",
            plot_weights(fragment, dataset) if is_custom and not contributions else "",
            _add_view_table(fragment, dataset, contributions),
            add_predictions(fragment, dataset) if has_predictions else "",
        ]


def _add_model_table(fragment: Fragment, dataset: DatasetResults) -> str:
    families = [family for family in _FAMILIES.values() if family.list_members(dataset)]
    fold_counts = Counter(model for family in families for model in family.select_representatives(dataset))
    tuning_metric = dataset.first_result.metric
    columns = []
    for metric in dict.fromkeys([tuning_metric, *get_wording(dataset.task).panel_metrics]):
        min_score = min(result.compute_mean(metric.column) for result in dataset.values())
        format_spec = choose_number_format(min_score) if metric.in_target_unit else ".3f"
        columns.append((metric.heading, metric.column, format_spec))
    rows = [
        {
            "Model": make_text_cell(result.label, model),
            **{heading: make_number_cell(result.compute_mean(column), spec) for heading, column, spec in columns},
            "Inner score": make_number_cell(tuning_metric.sign * result.compute_mean("inner_score")),
            "Times chosen": fold_counts[model] if any(family.contains(model) for family in families) else None,
            "CPU seconds": replace(
                make_number_cell(result["cpu_seconds"].sum(), ".1f"),
                annotation=REFERENCE_MARK if result.is_reference else "",
            ),
            "Usual settings": mode(describe_settings(fold.best_params) for fold in result.folds),
        }
        for model, result in dataset.items()
    ]
    caption = (
        f"The models on {dataset.name}: means over the outer folds, the number of folds in which the inner score "
        "chose each to stand for its family, and the settings that tuning chose most often."
    )
    return fragment.add_table(f"comparison_{dataset.slug}", caption, rows)


def _collect_view_contributions(dataset: DatasetResults) -> dict[str, np.ndarray]:
    """Return each view's contributions, of shape (n_splits,), largest mean first. Empty if no model recorded any."""
    views = dataset.metadata.views
    splits = next(
        (result.splits for result in dataset.values() if result.splits and result.splits[0].contributions), []
    )
    if len(views) < 2 or not splits:
        return {}
    by_view = {view: np.array([(split.contributions or {}).get(view, 0) for split in splits]) for view in views}
    if COVARIATE_VIEW not in (splits[0].contributions or {}):  # Contributions are beyond the covariates.
        by_view.pop(COVARIATE_VIEW, None)
    return dict(sorted(by_view.items(), key=lambda item: -item[1].mean()))


def _add_view_table(fragment: Fragment, dataset: DatasetResults, contributions: dict[str, np.ndarray]) -> str:
    folds = dataset["best_view"].folds if "best_view" in dataset else []
    fold_counts = Counter(fold.best_params["view"] for fold in folds)
    rows = [
        {"View": view, "Columns": dataset.metadata.views[view]}
        | ({"Contribution": make_number_cell(contributions[view].mean(), ".1%")} if contributions else {})
        | ({"Best by itself": fold_counts[view]} if fold_counts else {})
        for view in contributions or (dataset.metadata.views if fold_counts else [])
    ]
    caption = (
        f"The views of {dataset.name}: the share of {get_wording(dataset.task).explained_quantity} that each explains "
        "in automatic MKL, and the number of outer folds in which it was the best by itself, where these were measured."
    )
    return fragment.add_table(f"comparison_{dataset.slug}_views", caption, rows, max_rows=_MAX_TABLE_ROWS)


def _add_column_table(fragment: Fragment, dataset: DatasetResults) -> str:
    """Add a table of how each column was read. The rarest types come first, since they most need checking."""
    columns = dataset.metadata.notes.get("columns", [])
    type_counts = Counter(column["read_as"] for column in columns)
    rows = [
        {"Column": entry["name"], "Read as": entry["read_as"], "Detail": entry["detail"], "Missing": entry["missing"]}
        for entry in sorted(columns, key=lambda entry: (entry["read_as"] == "number", type_counts[entry["read_as"]]))
    ]
    caption = f"How each column of {dataset.name} was read."
    return fragment.add_table(f"comparison_{dataset.slug}_columns", caption, rows, max_rows=_MAX_TABLE_ROWS)


def _add_column_type_table(fragment: Fragment, dataset: DatasetResults) -> str:
    """Add a table of the number of columns of each type, if there are too many columns to list."""
    columns = dataset.metadata.notes.get("columns", [])
    rows: dict[str, dict] = {}
    for column in columns if len(columns) > _MAX_TABLE_ROWS else []:
        row = rows.setdefault(column["read_as"], {"Read as": column["read_as"], "Columns": 0, "Missing cells": 0})
        row["Columns"] += column.get("column_count", 1)  # The last entry of a type may summarize many columns.
        row["Missing cells"] += column["missing"]
    caption = f"The columns of {dataset.name}, by kind."
    return fragment.add_table(f"comparison_{dataset.slug}_column_kinds", caption, list(rows.values()))


def _add_skipped_row_table(fragment: Fragment, dataset: DatasetResults) -> str:
    rows = [
        {"Reason": entry["reason"], "Rows": entry["count"], "First lines": ", ".join(map(str, entry["lines"]))}
        for entry in dataset.metadata.notes.get("rows_left_out", [])
    ]
    caption = f"Rows of {dataset.name} that were left out."
    return fragment.add_table(f"comparison_{dataset.slug}_rows_left_out", caption, rows)
