"""The text and table cells of one contrast, between families or between single models."""

from collections.abc import Sequence

from mklstudy.report.tables import EMPTY_CELL, Cell, make_number_cell, make_text_cell
from mklstudy.studies.comparison.contrasts import Contrast, Verdict
from mklstudy.studies.comparison.dataset_groups import DatasetGroup

DETECTABLE_DEFINITION = '"Detectable" is the smallest true difference that the test would find four times in five.'


def join_phrases(phrases: Sequence[str]) -> str:
    """Return "a", "a and b" or "a, b and c"."""
    return " and ".join(filter(None, [", ".join(phrases[:-1]), phrases[-1]]))


def capitalize_first(text: str) -> str:
    """Convert the first character to upper case. Unlike `str.capitalize`, this keeps the case of the others."""
    return text[:1].upper() + text[1:]


def format_win_count(contrast: Contrast) -> str:
    """Return the number of datasets on which the subject has the better mean, such as "3 of 4"."""
    return f"{contrast.n_wins} of {len(contrast.dataset_differences)}"


def format_verdict(group: DatasetGroup, contrast: Contrast) -> str:
    """Return the display text of a contrast's verdict."""
    if contrast.verdict == Verdict.EQUIVALENT:
        return f"shown to be within {group.formatter.format_margin(group.margin)}"
    return contrast.verdict


def format_difference(group: DatasetGroup, contrast: Contrast, *, name_metric: bool = True) -> str:
    """Return the estimate, followed by the interval and the smallest detectable difference if there was a test."""
    formatter = group.formatter
    estimate = formatter.format_with_unit(contrast.difference, name_metric=name_metric)
    if not contrast.has_interval:
        return estimate
    detectable = formatter.format_value(contrast.detectable_difference, signed=False)
    return f"{estimate} ({_format_interval(group, contrast)}; the test could detect {detectable})"


def _format_interval(group: DatasetGroup, contrast: Contrast) -> str:
    return f"{group.formatter.format_value(contrast.low)} to {group.formatter.format_value(contrast.high)}"


def describe_contrast(group: DatasetGroup, contrast: Contrast, baseline: str, *, name_metric: bool = True) -> str:
    """Return the predicate of a sentence on `contrast`, which must have an estimate. `baseline` is a display name."""
    relation = {
        Verdict.BETTER: f"beats {baseline}",
        Verdict.WORSE: f"loses to {baseline}",
        Verdict.EQUIVALENT: f"is within {group.formatter.format_margin(group.margin)} of {baseline}",
        Verdict.UNDECIDED: f"is not shown to differ from {baseline}",
        Verdict.TOO_FEW: f"is ahead of {baseline} on {format_win_count(contrast)} data sets, too few for a test",
        Verdict.TOO_FEW_FOLDS: f"was not tested against {baseline}, as there are too few folds",
    }[contrast.verdict]
    return f"{relation}: {format_difference(group, contrast, name_metric=name_metric)}"


def make_contrast_cells(group: DatasetGroup, contrast: Contrast, *, show_raw_p_value: bool = False) -> dict[str, Cell]:
    """Return the table cells of `contrast`, by column name."""
    formatter, css_class = group.formatter, contrast.verdict if contrast.is_significant else ""
    interval, detectable = EMPTY_CELL, make_number_cell(None)
    if contrast.has_interval:
        bounds = {" low": formatter.scale * contrast.low, " high": formatter.scale * contrast.high}
        confidence = 1 - contrast.level
        data, annotation = bounds | {" confidence": confidence}, f"{100 * confidence:.4g}%"
        interval = Cell(_format_interval(group, contrast), data, annotation)
        detectable = formatter.make_cell(contrast.detectable_difference, signed=False)
    cells = {
        "Verdict": make_text_cell(format_verdict(group, contrast), contrast.verdict, css_class),
        "Lead": formatter.make_cell(contrast.difference),
        "Interval": interval,
        **({"p": _make_p_value_cell(contrast.raw_p_value)} if show_raw_p_value else {}),
        "Holm's p": _make_p_value_cell(contrast.p_value),
        "Detectable": detectable,
    }
    if contrast.dataset_differences:
        counts = {"": contrast.n_wins, " of": len(contrast.dataset_differences)}
        cells["Ahead on"] = Cell(format_win_count(contrast), counts)
    return cells


def _make_p_value_cell(p_value: float) -> Cell:
    return Cell("< 0.001", {"": p_value}) if p_value < 0.001 else make_number_cell(p_value)
