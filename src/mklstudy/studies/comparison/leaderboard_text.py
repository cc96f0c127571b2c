"""The sentences on a leaderboard."""

from collections import defaultdict

from mklstudy.report.tables import format_duration, format_number
from mklstudy.studies.comparison.contrast_text import describe_contrast, join_phrases
from mklstudy.studies.comparison.contrasts import Verdict
from mklstudy.studies.comparison.families import AUTO_MKL
from mklstudy.studies.comparison.leaderboard import Entry, Leaderboard
from mklstudy.studies.comparison.ranking import Estimate

REFERENCE_MARK = "*"
_MAX_NAMED_MODELS = 4


def get_subject_name(board: Leaderboard) -> str:
    """Return the name of the leaderboard's subject within a sentence."""
    return "automatic MKL" if board.subject == AUTO_MKL else board.get_label(board.subject)


def format_estimate(estimate: Estimate, format_spec: str = ".3f") -> str:
    """Return a text such as "0.730 (0.580 to 0.840)", or only the mean if there is no interval."""
    mean, low, high = (format_number(value, format_spec) for value in estimate)
    return f"{mean} ({low} to {high})" if estimate.has_interval else mean


def format_cpu_time(entry: Entry) -> str:
    """Return the CPU time of `entry`, with `REFERENCE_MARK` if it was measured on another machine."""
    return format_duration(entry.cpu_seconds) + (REFERENCE_MARK if entry.is_reference else "")


def describe_position(board: Leaderboard) -> str:
    """Return a sentence on the subject's position and mean score."""
    prefix = f"On {board.group.label}, {get_subject_name(board)}"
    if (standing := board.standing) is None:
        return f"{prefix} has no result."
    score = f"a mean {board.group.metric.label} of {format_estimate(standing.subject.score)}"
    if standing.position is None:
        return f"{prefix} has results on only {len(standing.subject.datasets)}, with {score} there, and is not ranked."
    return f"{prefix} is number {standing.position} of {len(board.ranked)} ranked models, with {score}."


def describe_tests(board: Leaderboard) -> str:
    """Return a sentence that counts the verdicts of the subject's paired tests. A model that beats it is named."""
    if not (board.standing and board.contrasts):
        return ""
    if set(board.standing.models_by_verdict) == {Verdict.TOO_FEW}:
        return "With so few data sets, none of the paired tests can be significant after Holm's correction."
    relations = {
        Verdict.BETTER: "beats {}",
        Verdict.WORSE: "loses to {}",
        Verdict.EQUIVALENT: f"is within {board.group.formatter.format_margin(board.group.margin)} of {{}}",
        Verdict.UNDECIDED: "is not shown to differ from {}",
        Verdict.TOO_FEW: "has too few data sets for a test against {}",
        Verdict.TOO_FEW_FOLDS: "has too few folds for a test against {}",
        Verdict.WITHHELD: "has its verdict withheld against {}",
    }
    clauses = []
    for verdict, relation in relations.items():
        if models := board.standing.models_by_verdict.get(verdict):
            is_named = verdict == Verdict.WORSE or len(models) <= _MAX_NAMED_MODELS
            names = f" ({'; '.join(map(board.get_label, models))})" if is_named else ""
            clauses.append(relation.format(f"{len(models)}{names}"))
    scope = f"Of {len(board.contrasts)} other {'model' if len(board.contrasts) == 1 else 'models'}, each taken alone"
    return f"{scope}, {get_subject_name(board)} {join_phrases(clauses)}."


def describe_top_baseline(board: Leaderboard) -> str:
    """Return a sentence on the subject's contrast with the best-ranked other model."""
    best_other = next((model for model, contrast in board.contrasts.items() if contrast.has_estimate), None)
    if best_other is None:
        return ""
    baseline = f"the best-ranked other model ({board.get_label(best_other)})"
    return f"It {describe_contrast(board.group, board.contrasts[best_other], baseline, name_metric=False)}."


def describe_subject_bias(board: Leaderboard) -> str:
    """Return the caveat on the tests of the subject, if automatic MKL is among the models and was developed here."""
    caveat = "Automatic MKL was developed on these data, so its scores here are optimistically biased."
    return caveat if board.group.has_optimistic_bias else ""


def list_standing_sentences(board: Leaderboard) -> list[str]:
    """Return the sentences on the subject's result."""
    parts = (describe_position, describe_tests, describe_top_baseline, describe_subject_bias)
    return list(filter(None, (describe(board) for describe in parts)))


def describe_standing(board: Leaderboard) -> str:
    """Return the subject's result as one paragraph."""
    return " ".join(list_standing_sentences(board))


def describe_best_value(board: Leaderboard) -> str:
    """Name the model with the best value for its CPU time, and state the rule."""
    if len(board.ranked) < 2:
        return ""
    group, choice, best = board.group, board.best_value, board.highest_scoring
    rule = (
        f"the cheapest model within {group.formatter.format_margin(group.margin)} of the best mean {group.metric.label}"
    )
    choice_text, best_text = (
        f"{format_number(entry.score.mean, '.3f')} in {format_cpu_time(entry)}" for entry in (choice, best)
    )
    comparison = (
        "which is that best mean" if choice is best else f"against {best_text} for {board.get_label(best.model)}"
    )
    return (
        f"On {group.label}, the best value for CPU time ({rule}) is {board.get_label(choice.model)}: {choice_text}, "
        f"{comparison}. {describe_reference_times(board)}"
    ).strip()


def describe_reference_times(board: Leaderboard) -> str:
    """Explain `REFERENCE_MARK`, or return "" if every time was measured in this run."""
    results = (result for dataset in board.datasets for result in dataset.values())
    if not (processors := sorted({result.record.processor for result in results if result.is_reference})):
        return ""
    return (
        f"A time marked {REFERENCE_MARK} is from the reference scores, measured on another machine "
        f"({'; '.join(processors)}), and is only roughly comparable with this run's times."
    )


def describe_skipped_models(board: Leaderboard) -> str:
    """Name the models that were skipped on every dataset, with the reason on the first."""
    reasons = {model: reason for dataset in reversed(board.datasets) for model, reason in dataset.skipped.items()}
    models_by_reason = defaultdict(list)
    for model, reason in reasons.items():
        if model not in board.scores:
            models_by_reason[reason].append(board.get_label(model))
    sentences = (
        f"Not run on these data: {'; '.join(labels)}, {reason}." for reason, labels in models_by_reason.items()
    )
    return " ".join(sentences)
