"""The comparison's answer, at the top of the report and in the terminal."""

from mklstudy.report.fragment import Fragment, render_template
from mklstudy.studies.comparison import figures, leaderboard_text, summary_text
from mklstudy.studies.comparison.contrasts import Verdict
from mklstudy.studies.comparison.leaderboard import Leaderboard

_METRIC_DEFINITIONS = {
    "f1_macro": "scores the predicted classes from 0 to 1, with equal weight on each class",
    "balanced_accuracy": "is the share of each class that is predicted correctly, averaged over the classes",
    "accuracy": "is the share of samples that are predicted correctly",
    "auroc": "is the chance that a sample of a class is scored above one outside it",
    "log_loss": "is the error of the predicted probabilities",
    "r2": "is the share of the target's variance that is predicted",
    "c_index": "is the share of pairs of samples whose events are predicted in the right order",
    "integrated_brier": "is the mean squared error of the predicted survival probabilities",
}


def add_summary(fragment: Fragment, boards: list[Leaderboard], warnings: list[str], *, has_focus: bool) -> None:
    """Set `summary_html` and `summary_lines` of `fragment`. With `has_focus`, both report the subject of `boards`."""
    focus_boards = ([board for board in boards if board.standing] or boards) if has_focus else []
    if has_focus:  # A run about another model need not include MKL.
        boards = [board for board in boards if board.group.primary_contrast.verdict != Verdict.NOT_RUN]
    groups = [board.group for board in boards]
    headline = summary_text.write_headline(groups)
    lines = [summary_text.summarize_group(group, is_brief=True) for group in groups]
    lines = [headline, *lines] if len(lines) > 1 else [f"{headline} {line}" for line in lines]
    fragment.summary_lines = [*lines, *warnings, *map(leaderboard_text.describe_standing, focus_boards)]
    has_held_out = any(group.is_held_out for group in groups)
    fragment.summary_html = render_template(
        "studies/comparison/summary.html",
        focus_paragraphs=[leaderboard_text.list_standing_sentences(board) for board in focus_boards],
        headline=headline,
        has_held_out=has_held_out,
        has_optimistic_bias=any(group.has_optimistic_bias for group in groups),
        groups=[(board.group, _summarize_board(board, has_held_out, has_focus)) for board in boards],
        best_value=leaderboard_text.describe_best_value(boards[0]) if boards else "",
        metrics=list(dict.fromkeys(group.metric for group in groups)),
        definitions=_METRIC_DEFINITIONS,
        figure=figures.plot_contrasts(fragment, groups),
        warnings=warnings,
    )


def _summarize_board(board: Leaderboard, has_held_out: bool, has_focus: bool) -> str:
    """Return the summary of one group. Development sets get one sentence if the run has held-out sets."""
    group = board.group
    is_brief = has_held_out and group.has_optimistic_bias
    sentences = [summary_text.summarize_group(group, is_brief=is_brief)]
    if group.is_held_out:
        sentences += [
            "" if has_focus else leaderboard_text.describe_tests(board),
            summary_text.describe_coverage(group),
        ]
    return " ".join(filter(None, sentences))
