"""What was done to a user's table before any fit, as typed data for the report."""

from typing import Any, Self

from pydantic import BaseModel


class NormalizedCounts(BaseModel):
    """Columns that were normalised for sequencing depth.

    Attributes:
        views: The views that they form; empty if the table has no views.
        is_declared: Whether --view-type asked for it.
        min_depth, max_depth: The range of the total reads among the samples that have any.
        unit: The unit of the normalised values.
        method: A clause for a methods paragraph, with the counts as its subject.
    """

    views: list[str]
    n_columns: int
    is_declared: bool
    min_depth: float
    max_depth: float
    unit: str
    method: str


class SiteSummary(BaseModel):
    """The column of --site. For dates, `period` is the calendar period that forms a site, such as "month"."""

    column: str
    sample_counts: dict[str, int]
    n_missing: int
    period: str | None


class DroppedColumn(BaseModel):
    """A column that is no feature and has no other role. `is_ignored` is True if --ignore names it."""

    name: str
    reason: str
    is_ignored: bool


class InputSummary(BaseModel):
    """The entry "inputs" of `Dataset.notes`.

    Attributes:
        covariates: The names of the covariates.
        remainder_view: The name given to the view of the columns that the user assigned to none, if any.
        dropped_columns: The first of the `n_dropped_columns` dropped columns, in file order.
    """

    normalized: list[NormalizedCounts] = []
    covariates: list[str] = []
    site: SiteSummary | None = None
    remainder_view: str | None = None
    dropped_columns: list[DroppedColumn] = []
    n_dropped_columns: int = 0

    @classmethod
    def from_notes(cls, notes: dict[str, Any]) -> Self:
        """Return the summary in `notes`; an empty one for a built-in data set."""
        return cls.model_validate(notes.get("inputs", {}))
