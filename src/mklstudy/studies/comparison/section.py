"""The comparison's section of the report, and the report's summary."""

from collections import defaultdict

from mklstudy.models.registry import MODELS
from mklstudy.report.fragment import Fragment, render_template
from mklstudy.report.results import StudyResults, get_shared_label
from mklstudy.report.tables import Row, make_number_cell, make_text_cell
from mklstudy.studies.comparison import leaderboard_text, summary_text, verdicts
from mklstudy.studies.comparison.categories import CLASSIFICATION_CATEGORIES
from mklstudy.studies.comparison.dataset_groups import group_datasets, select_headline_groups
from mklstudy.studies.comparison.descriptions import describe_settings, describe_splits
from mklstudy.studies.comparison.leaderboard import Leaderboard
from mklstudy.studies.comparison.summary import add_summary
from mklstudy.studies.settings import SettingsDict
from mklstudy.tasks.panels import get_unused_settings

_GRIDS_CAPTION = (
    "What each model was allowed. MKL combines its kernels; any other list is a grid. A model that serves several "
    "kinds of target uses only the settings that apply."
)
_NOTICES_CAPTION = "Each model's notice on each data set."
_MAX_WARNINGS = 5


def build_section(fragment: Fragment, results: StudyResults, settings: SettingsDict) -> str:
    """Add the summary, claims, tables and figures to `fragment`, and return the section's HTML."""
    groups = group_datasets(results, settings["metric"], settings["alpha"], settings["margin"])
    boards, headline_groups = (
        [Leaderboard(group, settings["focus"]) for group in groups],
        select_headline_groups(groups),
    )
    headline_boards = [board for board in boards if any(board.group is group for group in headline_groups)]
    add_summary(fragment, headline_boards, _collect_warnings(results), has_focus=bool(settings["focus"]))
    claim_groups = [group for group in groups if group.category in CLASSIFICATION_CATEGORIES]
    fragment.claims = [summary_text.evaluate_thesis_claim(group) for group in claim_groups]
    datasets_by_splits = defaultdict(list)
    for dataset in results.select_datasets():
        datasets_by_splits[describe_splits(dataset)].append(dataset.name)
    grid_rows = [_make_grid_row(results, model) for model in results.models]
    return render_template(
        "studies/comparison/section.html",
        settings=settings,
        models=results.models,
        subject=next((leaderboard_text.get_subject_name(board) for board in boards if board.contrasts), ""),
        datasets_by_splits=datasets_by_splits,
        verdicts=[verdicts.render_group(fragment, board) for board in boards],
        grids=fragment.add_table("comparison_grids", _GRIDS_CAPTION, grid_rows),
        notices=fragment.add_table("comparison_notices", _NOTICES_CAPTION, results.collect_notices()),
    )


def _collect_warnings(results: StudyResults) -> list[str]:
    """Return the warnings about custom models, and about custom datasets (the only ones that have notes)."""
    failed = dict.fromkeys(model for dataset in results for model in dataset.failed if model not in MODELS)
    warnings = [f"Where your model {model} has no result, the verdicts leave it out." for model in failed]
    for dataset in results:
        if notes := dataset.metadata.notes:
            warnings += [f"Look at {dataset.name}: {text}" for text in notes.get("warnings", [])[:_MAX_WARNINGS]]
            for model, reason in dataset.skipped.items():
                warnings.append(f"Left out on {dataset.name}: {MODELS[model].label}, {reason}.")
    return warnings


def _make_grid_row(results: StudyResults, model: str) -> Row:
    model_results, family = [dataset[model] for dataset in results.select_datasets(model)], MODELS[model].family
    mean_fit_count = sum(result.compute_mean("n_tuning_fits") for result in model_results) / len(model_results)
    unused = set.intersection(*(get_unused_settings(result.task, model) for result in model_results))
    settings = {name: value for name, value in model_results[0].record.settings.items() if name not in unused}
    return {
        "Model": make_text_cell(get_shared_label(results, model)),
        "Family": make_text_cell("learned MKL" if family == "learned" else family),
        "Settings": describe_settings(settings),
        "Inner fits": make_number_cell(mean_fit_count, ".0f"),
    }
