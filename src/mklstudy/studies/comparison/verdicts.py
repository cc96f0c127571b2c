"""The subsection of one dataset group: the contrasts between families, and the leaderboard."""

from mklstudy.report.fragment import Fragment, render_template
from mklstudy.report.tables import Cell, Row, format_duration, make_number_cell, make_text_cell
from mklstudy.studies.comparison import figures, leaderboard_figures, leaderboard_tables, leaderboard_text, summary_text
from mklstudy.studies.comparison.contrast_text import DETECTABLE_DEFINITION, make_contrast_cells
from mklstudy.studies.comparison.contrasts import Contrasts, Verdict
from mklstudy.studies.comparison.dataset_groups import DatasetGroup
from mklstudy.studies.comparison.families import BASELINES, LEARNED_MKL
from mklstudy.studies.comparison.leaderboard import Leaderboard


def render_group(fragment: Fragment, board: Leaderboard) -> str:
    """Add the tables and figures of the group of `board` to `fragment`, and return the subsection's HTML."""
    group, by_dataset = board.group, []
    prefix = f"The score difference from each baseline, in {group.formatter.unit}; a positive one favours learned MKL"
    bias = " Automatic MKL's scores on these data are optimistically biased." if group.has_optimistic_bias else ""
    if not group.has_one_dataset:
        rows = [
            {"Data set": name, **row}
            for name, contrasts in group.contrasts_by_dataset.items()
            for row in _make_contrast_rows(group, contrasts)
        ]
        table = fragment.add_table(f"verdict_{group.slug}_contrasts", f"{prefix}, within each data set.{bias}", rows)
        by_dataset = [figures.plot_contrasts_by_dataset(fragment, group), table]
    caption = f"{prefix}.{bias} {DETECTABLE_DEFINITION}"
    return render_template(
        "studies/comparison/verdict.html",
        group=group,
        coverage=summary_text.describe_coverage(group),
        summary=summary_text.summarize_group(group),
        contrasts=fragment.add_table(f"verdict_{group.slug}", caption, _make_contrast_rows(group, group.contrasts)),
        notes=[summary_text.describe_too_few_datasets(group), summary_text.describe_selection_loss(group)],
        families=_add_family_table(fragment, board),
        significant_datasets=summary_text.describe_significant_datasets(group),
        by_dataset=by_dataset,
        leaderboard=_render_leaderboard(fragment, board) if board.scores else "",
    )


def _render_leaderboard(fragment: Fragment, board: Leaderboard) -> str:
    return render_template(
        "studies/comparison/leaderboard.html",
        subject=leaderboard_text.get_subject_name(board),
        standing=leaderboard_text.describe_standing(board) if board.standing else "",
        best_value=leaderboard_text.describe_best_value(board),
        skipped=leaderboard_text.describe_skipped_models(board),
        ranking=leaderboard_tables.add_ranking_table(fragment, board),
        partial=leaderboard_tables.add_partial_table(fragment, board),
        tests=leaderboard_tables.add_test_table(fragment, board),
        diagram=leaderboard_figures.plot_critical_differences(fragment, board),
        scores=leaderboard_tables.add_score_table(fragment, board),
        cost=leaderboard_figures.plot_rank_and_cost(fragment, board),
    )


def _make_contrast_rows(group: DatasetGroup, contrasts: Contrasts) -> list[Row]:
    return [
        {"Against": make_text_cell(group.get_family_label(baseline))} | make_contrast_cells(group, contrast)
        for baseline, contrast in contrasts.items()
        if contrast.verdict != Verdict.NOT_RUN
    ]


def _add_family_table(fragment: Fragment, board: Leaderboard) -> str:
    group = board.group
    rows: list[Row] = []
    for family in (LEARNED_MKL, *BASELINES):
        if not (datasets := [dataset for dataset in group.datasets if family.list_members(dataset)]):
            continue
        row = {"Family": make_text_cell(group.get_family_label(family))}
        for metric in group.reported_metrics:
            row[metric.heading] = make_number_cell(family.compute_mean(datasets, metric.column))
        results = [dataset[model] for dataset in datasets for model in family.list_members(dataset)]
        cpu_seconds = sum(result["cpu_seconds"].sum() for result in results)
        mark = leaderboard_text.REFERENCE_MARK if any(result.is_reference for result in results) else ""
        row["CPU time"] = Cell(format_duration(cpu_seconds) + mark, {" in seconds": cpu_seconds})
        coverage_note = "" if len(datasets) == len(group.datasets) else f". Only on {len(datasets)} of the data sets"
        rows.append({**row, "Methods": summary_text.describe_representatives(group, family) + coverage_note})
    caption = (
        "The methods that stood for each family, with the number of outer folds in which the inner score chose them. "
        f"Scores are means{'' if group.has_one_dataset else ' in which each data set counts once'}. "
        "CPU time covers all of a family's members and their tuning, since the choice needs them all. "
        + leaderboard_text.describe_reference_times(board)
    )
    return fragment.add_table(f"verdict_{group.slug}_families", caption.strip(), rows)
