"""A paper's claims, and whether this run supports them."""

import math
from enum import StrEnum
from typing import NamedTuple

from mklstudy.evaluation.statistics import DifferenceTest
from mklstudy.report.tables import format_number

CLAIMS_CAPTION = (
    "What the two papers claim, and what this run found. A claim held if its whole confidence interval agrees with it, "
    "and did not hold if the whole interval contradicts it. Otherwise it is not shown, which does not make it false."
)


class ClaimOutcome(StrEnum):
    """The result of testing a claim. The values appear in claims.csv."""

    HELD = "held"
    FAILED = "did not hold"
    MIXED = "mixed"  # Only in fragments that earlier releases stored.
    NOT_REFUTED = "not refuted"
    NOT_SHOWN = "not shown"
    NOT_TESTED = "not tested"


class Claim(NamedTuple):
    """A statement from a paper, with the outcome and the evidence from this run."""

    paper: str
    statement: str
    outcome: ClaimOutcome
    evidence: str

    def to_row(self) -> dict[str, str]:
        """Return the claim as a row of the claims table, which is also its stored form."""
        return dict(zip(("Paper", "Claim", "Outcome", "What we found"), self, strict=True))

    @classmethod
    def from_row(cls, row: dict[str, str]) -> "Claim":
        """Invert `to_row`."""
        return cls(row["Paper"], row["Claim"], ClaimOutcome(row["Outcome"]), row["What we found"])


def mark_untested(requirement: str) -> tuple[ClaimOutcome, str]:
    """Return the outcome and evidence of a claim for which the results named in `requirement` are missing."""
    return ClaimOutcome.NOT_TESTED, f"It needs {requirement}."


def classify_interval(interval: tuple[float, float], lower: float = -math.inf, upper: float = math.inf) -> ClaimOutcome:
    """Judge the claim that a quantity with the confidence interval `interval` is between `lower` and `upper`."""
    low, high = interval
    if lower < low and high < upper:
        return ClaimOutcome.HELD
    return ClaimOutcome.FAILED if high < lower or upper < low else ClaimOutcome.NOT_SHOWN


def format_points(test: DifferenceTest, alpha: float) -> str:
    """Return the difference and the 1 − `alpha` interval of `test`, such as "+1.2 points (−0.3 to +2.7)"."""
    difference, low, high = (format_number(100 * v, "+.1f") for v in (test.difference, *test.compute_interval(alpha)))
    return f"{difference} points ({low} to {high})"
