"""Formatting of score differences, in percentage points or in the metric's unit according to `Metric.in_points`."""

from dataclasses import dataclass

from mklstudy.report.tables import Cell, format_number, make_number_cell
from mklstudy.tasks.metrics import Metric


@dataclass(frozen=True)
class DifferenceFormatter:
    """Formats differences in `metric`. With `signed`, a non-negative difference gets a plus sign."""

    metric: Metric

    @property
    def scale(self) -> int:
        """The factor by which a difference is multiplied for display."""
        return 100 if self.metric.in_points else 1

    @property
    def unit(self) -> str:
        """The unit of a displayed difference, such as "points of AUROC"."""
        return f"points of {self.metric.label}" if self.metric.in_points else self.metric.label

    def make_cell(self, difference: float, *, signed: bool = True) -> Cell:
        """Return `difference` as a table cell."""
        return make_number_cell(difference, self._get_format_spec(signed), self.scale)

    def format_value(self, difference: float, *, signed: bool = True) -> str:
        """Return `difference` without a unit."""
        return format_number(self.scale * difference, self._get_format_spec(signed))

    def format_with_unit(self, difference: float, *, signed: bool = True, name_metric: bool = True) -> str:
        """Return `difference` with its unit and, if `name_metric`, the metric's label."""
        value = self.format_value(difference, signed=signed)
        if self.metric.in_points:
            return f"{value} {self.unit if name_metric else 'points'}"
        return f"{value} in {self.unit}" if name_metric else value

    def format_margin(self, margin: float) -> str:
        """Return an equivalence margin as text, such as "one point"."""
        if not self.metric.in_points:
            return f"{margin:g}"
        return "one point" if margin == 0.01 else f"{100 * margin:g} points"

    def _get_format_spec(self, signed: bool) -> str:
        return f"{'+' if signed else ''}.{1 if self.metric.in_points else 3}f"
