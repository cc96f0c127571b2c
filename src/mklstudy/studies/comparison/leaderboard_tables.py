"""The tables of a leaderboard. Each `add_*` function adds one to the fragment and returns its HTML, or ""."""

from dataclasses import replace

import numpy as np

from mklstudy.report.fragment import Fragment
from mklstudy.report.tables import Cell, Row, format_number, make_number_cell, make_text_cell
from mklstudy.studies.comparison import leaderboard_text
from mklstudy.studies.comparison.contrast_text import DETECTABLE_DEFINITION, make_contrast_cells
from mklstudy.studies.comparison.leaderboard import Entry, Leaderboard, compute_mean_score
from mklstudy.studies.comparison.ranking import Estimate


def _make_estimate_cell(estimate: Estimate, format_spec: str) -> Cell:
    if not estimate.has_interval:
        return make_number_cell(estimate.mean, format_spec)
    data = {"": estimate.mean, " low": estimate.low, " high": estimate.high}
    return Cell(leaderboard_text.format_estimate(estimate, format_spec), data)


def _make_entry_cells(board: Leaderboard, entry: Entry) -> dict[str, Cell]:
    metric, *other_metrics = board.group.reported_metrics
    time_data = {" in seconds": entry.cpu_seconds, " from another machine": entry.is_reference}
    return {
        "Mean rank": _make_estimate_cell(entry.rank, ".1f"),
        metric.heading: _make_estimate_cell(entry.score, ".3f"),
        **{
            other.heading: make_number_cell(compute_mean_score(entry.datasets, entry.model, other))
            for other in other_metrics
        },
        "CPU time": Cell(leaderboard_text.format_cpu_time(entry), time_data),
    }


def _make_model_cell(board: Leaderboard, model: str) -> Cell:
    return make_text_cell(board.get_label(model), model, "best" if model == board.subject else "")


def add_ranking_table(fragment: Fragment, board: Leaderboard) -> str:
    """Add the table of the models that have a score on every dataset."""
    rows = [{"Model": _make_model_cell(board, entry.model)} | _make_entry_cells(board, entry) for entry in board.ranked]
    scope = "Scores are means over the outer folds, with a 95% interval."
    if len(board.datasets) > 1:
        scope = (
            "Each data set counts once. The 95% intervals show the variation between data sets, so they overlap even "
            "where a paired test finds a difference."
        )
    lower_is_better = " and ".join(metric.label for metric in board.group.reported_metrics if metric.sign < 0)
    sentences = [
        f"The leaderboard of {board.group.label}, by mean rank in {board.group.metric.label} (1 is best). {scope}",
        f"Less is better for {lower_is_better}." if lower_is_better else "",
        "CPU time is the total, with all tuning.",
        leaderboard_text.describe_reference_times(board),
    ]
    return fragment.add_table(f"leaderboard_{board.group.slug}", " ".join(filter(None, sentences)), rows)


def add_partial_table(fragment: Fragment, board: Leaderboard) -> str:
    """Add the table of the models that lack a score on some dataset, beside a complete model on the same datasets."""
    rows: list[Row] = []
    for entry in board.partial:
        coverage = Cell(f"{len(entry.datasets)} of {len(board.datasets)}", {"": len(entry.datasets)})
        row = {"Model": _make_model_cell(board, entry.model), "Data sets": coverage} | _make_entry_cells(board, entry)
        if board.ranked:
            leader_score = compute_mean_score(entry.datasets, board.ranked[0].model, board.group.metric)
            row["Leader on the same sets"] = make_number_cell(leader_score)
        rows.append(row)
    caption = (
        "Models with results on only some of the data sets, because of a size limit, a failure or the kind of data. "
        "Their means cannot be compared with means over all sets, so each is ranked on its own sets against the models "
        "that ran everywhere."
    )
    if board.ranked:
        leader = board.get_label(board.ranked[0].model)
        caption += f" The last column is the mean {board.group.metric.label} of {leader} on those sets."
    return fragment.add_table(f"leaderboard_{board.group.slug}_partial", caption, rows)


def add_test_table(fragment: Fragment, board: Leaderboard) -> str:
    """Add the table of the subject's paired test against each other model."""
    group, subject = board.group, leaderboard_text.get_subject_name(board)
    rows = [
        {"Against": _make_model_cell(board, model)} | make_contrast_cells(group, contrast, show_raw_p_value=True)
        for model, contrast in board.contrasts.items()
    ]
    caption = (
        f"Paired tests of {subject} against each other model, wherever both ran, with Holm's correction over the rows. "
        f"Differences are in {group.formatter.unit}, and a positive one favours {subject}. "
        f"{leaderboard_text.describe_subject_bias(board)} {DETECTABLE_DEFINITION}"
    )
    return fragment.add_table(f"leaderboard_{group.slug}_tests", caption, rows)


def add_score_table(fragment: Fragment, board: Leaderboard) -> str:
    """Add the table with a row per dataset and a column per model, followed by the means and mean ranks."""
    metric, entries = board.group.metric, [*board.ranked, *board.partial]
    labels, rows = {entry.model: board.get_label(entry.model) for entry in entries}, []

    def make_row(name: str, values: dict[str, float], format_spec: str, sign: int) -> Row:
        best_text = format_number(sign * np.nanmax(sign * np.array(list(values.values()))), format_spec)
        cells = {label: make_number_cell(values.get(model), format_spec) for model, label in labels.items()}
        bold = {
            label: replace(cell, css_class="number best") for label, cell in cells.items() if cell.text == best_text
        }
        return {"Data set": make_text_cell(name), **cells, **bold}

    for index, dataset in enumerate(board.datasets):
        rows.append(make_row(dataset.name, {model: board.scores[model][index] for model in labels}, ".3f", metric.sign))
    if board.ranked and len(board.datasets) > 1:
        rows.append(make_row("Mean", {entry.model: entry.score.mean for entry in board.ranked}, ".3f", metric.sign))
        rows.append(make_row("Mean rank", {entry.model: entry.rank.mean for entry in board.ranked}, ".1f", -1))
    caption = f"Mean {metric.label} of each model over the outer folds of each data set. The best of each row is bold."
    return fragment.add_table(f"leaderboard_{board.group.slug}_scores", caption, rows)
