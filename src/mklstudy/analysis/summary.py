"""The first screen of a report on a user's samples, and the same findings as lines for the terminal."""

from collections.abc import Mapping, Sequence
from typing import Any

from markupsafe import Markup

from mklstudy.analysis.performance import Performance
from mklstudy.report.fragment import Fragment, render_template


def add_summary(
    fragment: Fragment,
    performance: Performance[Any],
    *,
    opening: str,
    alarms: Sequence[str],
    answers: Mapping[str, Sequence[str]],
    warnings: Sequence[str],
    figure: Markup,
) -> None:
    """Set the summary of `fragment`.

    Args:
        opening: The phrase that names the samples in the headline.
        alarms: Findings that qualify the headline, and are highlighted below it.
        answers: The sentences that answer each question. A question without any is omitted.
        warnings: The warnings on the input files. They are on the page only, as the command has printed them.
    """
    headline, terms = performance.format_headline(opening), " ".join(performance.define_terms())
    paragraphs = {
        question: " ".join(filter(None, sentences)) for question, sentences in answers.items() if any(sentences)
    }
    fragment.summary_lines = [headline, terms, *alarms, *paragraphs.values()]
    fragment.summary_html = render_template(
        "analysis/summary.html",
        headline=headline,
        terms=terms,
        alarms=alarms,
        paragraphs=paragraphs,
        warnings=warnings,
        figure=figure,
    )
