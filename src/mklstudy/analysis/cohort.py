"""A saved model's scores on an external cohort, as a fragment for a standalone report."""

from typing import Any

import numpy as np

from mklstudy import __version__
from mklstudy.analysis.formatting import join_quoted
from mklstudy.analysis.held_out import deserialize_scores
from mklstudy.analysis.intervals import Jackknife
from mklstudy.analysis.methods import MethodsSection
from mklstudy.analysis.performance import Performance
from mklstudy.analysis.prediction_table import (
    append_columns,
    describe_missing_views,
    format_prediction_rows,
    make_id_column,
    make_observed_column,
    make_view_columns,
    scatter_columns,
)
from mklstudy.analysis.summary import add_summary
from mklstudy.datasets.dataset import Dataset
from mklstudy.errors import InputError
from mklstudy.evaluation.splits import compute_cv_groups
from mklstudy.io.schema import runs_to_indices
from mklstudy.messages import pluralize
from mklstudy.models.registry import MODELS
from mklstudy.report.fragment import Fragment, render_template
from mklstudy.report.results import SCORE_COLUMNS, get_model_label
from mklstudy.report.tables import to_csv
from mklstudy.saved import SavedModel
from mklstudy.spreadsheet import format_csv
from mklstudy.studies.comparison.descriptions import describe_settings
from mklstudy.tasks.findings.performance import make_performance
from mklstudy.tasks.findings.predictions import make_predictions
from mklstudy.user_data.counts import DepthNormalizer
from mklstudy.user_data.new_samples import NewSamples

_MIN_GROUPS = 3


def evaluate_cohort(model: SavedModel, samples: NewSamples, name: str, target: str, *, names_reused: bool) -> Fragment:
    """Score `model` on the samples that have features and a target. Raise InputError if it was trained on any."""
    assert samples.labels is not None
    y, has_features, warnings = samples.labels, ~samples.empty_mask, list[str]()
    mask = model.task.is_observed(y) & has_features
    if mask.sum() < 2:
        raise InputError(f"{name} has {pluralize(mask.sum(), 'row')} with both features and a target; 2 are required.")
    if model.fingerprints:
        model.fingerprints.check_unseen(samples, mask, names_reused=names_reused)
    else:
        warnings.append("This model has no record of its training samples, so overlap with them was not checked.")

    prediction = model.predict_values(samples.values[has_features])
    predictions = make_predictions(model.task, np.flatnonzero(has_features), y[has_features], *prediction)
    groups, group_column = _find_groups(model, samples, mask, warnings)
    cohort = Dataset(samples.values[mask], model.columns, y[mask], model.classes, groups=groups)
    cv_groups = np.zeros(len(mask), int)
    cv_groups[mask] = compute_cv_groups(cohort)
    jackknife = Jackknife(cv_groups, cross_validated=False)
    scored, training_scores = predictions.take(mask[has_features]), deserialize_scores(model.held_out_scores or [])
    performance = make_performance(target, [scored], jackknife, model.schema, training_scores)

    views = {view: runs_to_indices(runs) for view, runs in model.schema["views"].items()}
    sentences = [_describe_model(model, target, performance.describe_samples(groups, group_column))]
    sentences += filter(None, [describe_missing_views(cohort.values, views)])
    fragment = _build_fragment(model, performance, name, sentences, [*samples.page_messages, *warnings])
    fragment.summary_lines[:0] = [*samples.messages, *warnings]
    columns = make_id_column(samples.id_column, samples.ids) | make_observed_column(model.task, y)
    rows = format_prediction_rows(prediction, model.task, has_features, columns)
    details = make_view_columns(samples.values, views)
    details |= scatter_columns(predictions.get_curve_columns(), predictions.indices, len(y))
    fragment.files["predictions.csv"] = format_csv(append_columns(rows, details)).encode()
    fragment.files["scores.csv"] = _format_scores_csv(model, performance, name).encode()
    return fragment


def _find_groups(
    model: SavedModel, samples: NewSamples, mask: np.ndarray, warnings: list[str]
) -> tuple[np.ndarray | None, str | None]:
    """Return the groups of the samples in `mask` and their column: the group column, or else repeated identifiers."""
    group_column = model.schema["groups"]
    if group_column is not None and samples.groups is None:
        warnings.append(f"There is no column {group_column!r}, by which the training rows were grouped.")
    for names, column in ((samples.groups, group_column), (samples.ids, samples.id_column)):
        if names is None:
            continue
        # A sample without a name forms a separate group.
        unique_names, groups = np.unique(
            [name or f"\0{row}" for row, name in enumerate(names[mask])], return_inverse=True
        )
        if len(unique_names) < min(_MIN_GROUPS, len(groups)):
            warnings.append(f"{column!r} has too few values here to group by, so the intervals hold for these alone.")
        elif len(unique_names) < len(groups):
            return groups, column
    return None, None


def _describe_model(model: SavedModel, target: str, sample_description: str) -> str:
    training = (
        f" had been trained on {len(model.fingerprints.row_hashes):,} other samples, and" if model.fingerprints else ""
    )
    return f"The model of {target!r}{training} was applied unchanged to {sample_description}."


def _describe_methods(model: SavedModel, performance: Performance, sentences: list[str]) -> MethodsSection:
    methods = MethodsSection()
    methods.sentences += sentences
    label = get_model_label(model.model, low_rank="rank" in model.settings)
    settings = describe_settings(model.settings)
    methods.sentences.append(f"The model was “{label}”{f' ({settings})' if settings else ''}.")
    if MODELS[model.model].is_mkl:
        methods.sentences.append(f"MKL stands for multiple kernel learning {methods.cite_reference('mkl')}.")
    if covariates := model.schema.get("covariates"):
        methods.sentences.append(f"Its covariates were {join_quoted(covariates)}.")
    for normalizer in map(DepthNormalizer.from_schema, model.schema.get("counts", ())):
        methods.add_normalization(normalizer.views, f"{normalizer.method}, as in training")
    methods.sentences += performance.describe_scoring(methods.cite_reference)
    methods.add_intervals(performance)
    methods.sentences.append(f"We used mklstudy {__version__}.")
    return methods


def _build_fragment(
    model: SavedModel, performance: Performance, name: str, sentences: list[str], warnings: list[str]
) -> Fragment:
    """`sentences` describe the model and the cohort, and open both the summary and the methods."""
    fragment, methods = Fragment(title=performance.format_title(name)), _describe_methods(model, performance, sentences)
    fragment.files["methods.txt"] = methods.format_text().encode()
    alarms, comparison = performance.list_warnings(), performance.compare_main_score()
    if not performance.training_scores:
        comparison = "The model's file has no scores of the training cohort; a new run of `compare` would add them."
    answers = {
        "What was tested?": [*sentences, *performance.describe_target()],
        "Is it as good as in training?": [] if comparison in alarms else [comparison],
        "How accurate is it?": performance.describe_errors(),
        "What does it assume?": performance.list_limitations(),
    }
    figure = performance.add_figure(fragment, "")
    add_summary(
        fragment, performance, opening=f"In {name}", alarms=alarms, answers=answers, warnings=warnings, figure=figure
    )
    fragment.html = render_template(
        "analysis/cohort.html",
        score_tables=performance.add_tables(fragment, ""),
        decision_curve=performance.add_decision_curve(fragment, ""),
        methods=methods,
        prefix="",
    )
    return fragment


def _format_scores_csv(model: SavedModel, performance: Performance, name: str) -> str:
    """Return one row with the columns of the comparison's scores.csv, then the other scores and all bounds."""
    row: dict[str, Any] = {"study": "evaluation", "dataset": name, "model": model.model, "split": "all"}
    row["rows"] = len(performance.repeats[0].indices)
    for key, interval in performance.scores.items():
        if column := performance.get_column_name(key):
            for suffix, value in zip(("", "_low", "_high"), interval, strict=True):
                row[column + suffix] = None if np.isnan(value) else float(value)
    return to_csv([row], list(dict.fromkeys([*SCORE_COLUMNS, *row])))
