"""The report's sentence, table and figure on a dataset's columns."""

import numpy as np
from markupsafe import Markup
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter

from mklstudy.analysis.explanation import N_TOP_COLUMNS
from mklstudy.analysis.formatting import join_quoted
from mklstudy.analysis.records import ColumnRanking
from mklstudy.analysis.stability import SIGNIFICANCE_LEVEL
from mklstudy.analysis.view_report import describe_baseline
from mklstudy.datasets.dataset import Dataset
from mklstudy.messages import pluralize
from mklstudy.report.figures import BLUE, DARK_GRAY, PHONE_WIDTH, create_figure, export_figure, wrap_label
from mklstudy.report.fragment import Fragment
from mklstudy.report.tables import Cell, make_number_cell, make_text_cell
from mklstudy.spreadsheet import format_csv
from mklstudy.tasks.findings.target_display import describe_direction
from mklstudy.tasks.wording import get_wording

_UNSTABLE_COLOR = "#c4c9ce"
_MAX_NAMED_COLUMNS = 3


class ColumnReport:
    """The findings on the columns. `names` has the column names in rank order."""

    def __init__(self, dataset: Dataset, ranking: ColumnRanking) -> None:
        self.dataset, self.ranking, self.statistics = dataset, ranking, ranking.statistics
        self.names = [dataset.columns[index] for index in self.statistics.column_index]
        self._baseline = describe_baseline(dataset)
        self._condition = self._baseline and f", after adjusting for {self._baseline}"

    def describe_stable_columns(self) -> str:
        """Return a sentence with the number of stable columns and the names of the first few."""
        if not self.ranking.is_testable:
            cause = "there are too few groups or samples"
            if self._baseline:
                cause = f"too little independent variation is left after adjusting for {self._baseline}"
            return f"The columns were not tested for association with the outcome: {cause}."
        if not (n_stable := sum(self.statistics.is_stable)):
            return f"No single column was shown to be associated with the outcome beyond chance{self._condition}."
        return (
            f"Of {pluralize(len(self.names), 'column')}, {n_stable:,} {'is' if n_stable == 1 else 'are'} associated "
            f"with the outcome beyond chance{self._condition}{', led by' if n_stable > _MAX_NAMED_COLUMNS else ':'} "
            f"{join_quoted(self.names[: min(n_stable, _MAX_NAMED_COLUMNS)])}."
        )

    def describe_procedure(self) -> str:
        """Return the sentences that define a stable column."""
        null, noise = "the target is shuffled", "a table of noise has"
        if self._baseline:
            null, noise = "its remainder is given random signs", f"columns that only reflect {self._baseline} include"
        adjustment = f"What {self._baseline} can explain was first removed from the target and from each column. "
        return (
            f"{adjustment if self._baseline else ''}A column is called stable if, in every fold, it is associated with "
            f"the target more strongly than the best of all columns is when {null}. The chance that {noise} any stable "
            f"column is {SIGNIFICANCE_LEVEL:.0%}."
        )

    def _list_directions(self) -> list[str]:
        statistics, task, directions = self.statistics, self.dataset.task, []
        for rank, name in enumerate(self.names):
            levels = self.dataset.categories.get(name)
            level = levels[statistics.level_index[rank]] if levels else None
            directions.append(
                describe_direction(task, statistics.correlation[rank], statistics.class_index[rank], level)
            )
        return directions

    def add_table(self, fragment: Fragment, prefix: str) -> Markup:
        """Add the full ranking to `fragment` as a CSV file, and return the HTML table of the top columns."""
        statistics, path = self.statistics, f"tables/{prefix}columns.csv"
        view_by_column = {index: name for name, indices in self.dataset.views.items() for index in indices}
        views, directions = [view_by_column.get(index) for index in statistics.column_index], self._list_directions()
        is_testable = self.ranking.is_testable
        stable_texts = [
            "yes" if is_stable else "no" if is_testable else "not tested" for is_stable in statistics.is_stable
        ]
        csv_columns = {
            "rank": range(1, len(self.names) + 1),
            "column": self.names,
            "view": views,
            "stable": stable_texts,
            "share": statistics.importance,
            "share_least": statistics.min_importance,
            "share_most": statistics.max_importance,
            "folds_in_top": statistics.folds_in_top,
            "correlation": statistics.correlation,
            "direction": directions,
            "p_stable": statistics.p_value if is_testable else [None] * len(self.names),
            "share_alone": statistics.explained_variance,
        }
        fragment.files[path] = format_csv([list(csv_columns), *zip(*csv_columns.values(), strict=True)]).encode()
        rows = [
            {
                "Column": self.names[rank],
                "Direction": Cell(directions[rank], {"": directions[rank]}, css_class="text"),
                "Stable": make_text_cell(stable_texts[rank]),
                **({"View": views[rank]} if self.dataset.views else {}),
                "Share, %": make_number_cell(statistics.importance[rank], ".2f", 100),
                f"Times in the top {self.ranking.top_k}": Cell(f"{n_folds} of {self.ranking.n_folds}", {"": n_folds}),
                "Correlation": make_number_cell(statistics.correlation[rank], "+.2f"),
            }
            for rank, n_folds in enumerate(statistics.folds_in_top[:N_TOP_COLUMNS])
        ]
        caption = f"The top of the list; {path} has every column."
        caption += f" The correlation and its direction are those of the column taken alone{self._condition}."
        caption += f" The model was fitted {self.ranking.n_folds} times, each time without one fold of the samples."
        return fragment.add_table(f"{prefix}top_columns", caption, rows)

    def add_figure(self, fragment: Fragment, prefix: str) -> Markup:
        """Add a bar chart of the top columns to `fragment`, and return its HTML."""
        statistics, n_bars = self.statistics, min(len(self.names), N_TOP_COLUMNS)
        figure, ranks = create_figure(1.2 + 0.19 * n_bars, PHONE_WIDTH), np.arange(n_bars)
        left, right = figure.subplots(1, 2, sharey=True, width_ratios=(2, 1))
        colors = [BLUE if is_stable else _UNSTABLE_COLOR for is_stable in statistics.is_stable[:n_bars]]
        left.barh(ranks, statistics.importance[:n_bars], color=colors, height=0.7)
        left.hlines(
            ranks, statistics.min_importance[:n_bars], statistics.max_importance[:n_bars], color=DARK_GRAY, lw=0.8
        )
        right.barh(ranks, statistics.explained_variance[:n_bars], color=colors, height=0.7)
        left.set_yticks(ranks, [wrap_label(name, 30) for name in self.names[:n_bars]])
        for ax, label, n_ticks in ((left, "In the model", 5), (right, "Alone", 3)):
            ax.set(xlabel=label, xlim=(0, None), ylim=(n_bars - 0.4, -0.6))
            ax.locator_params(axis="x", nbins=n_ticks)
            ax.xaxis.set_major_formatter(FuncFormatter(lambda fraction, _: f"{100 * fraction:g}%"))
        handles = [Patch(color=BLUE, label="Stable"), Patch(color=_UNSTABLE_COLOR, label="Not stable")]
        if not self.ranking.is_testable:
            handles = [Patch(color=_UNSTABLE_COLOR, label="Not tested")]
        figure.legend(handles=handles, loc="outside upper right", ncols=2)
        caption = (
            f"The share of {get_wording(self.dataset.task).explained_quantity} that each of the top columns explains. "
            "Left: in the model, as the mean over the folds, with a line from the minimum to the maximum. Right: "
            f"alone{self._condition}. Noise gets some of both by "
            f"chance, so {'only a blue bar' if self.ranking.is_testable else 'without a test no bar'} is a finding."
        )
        return fragment.add_figure(f"{prefix}columns", caption, export_figure(figure))
