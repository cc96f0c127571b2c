"""The slides' significance tests of localized MKL against its two baselines, and their conclusions."""

import numpy as np

from mklstudy.evaluation import statistics
from mklstudy.evaluation.statistics import classify_win_loss, format_win_tie_loss
from mklstudy.models.registry import MODELS
from mklstudy.report.claims import Claim, ClaimOutcome, classify_interval, format_points, mark_untested
from mklstudy.report.results import StudyResults
from mklstudy.report.tables import Cell, Row

UCI_DATASETS = (
    "banana", "german", "heart_statlog", "ionosphere", "liver", "pima", "ringnorm", "sonar", "spambase", "wdbc",
)  # fmt: skip
# For each score column: its label, and the sign that makes greater better.
_MEASURES = {"accuracy": ("accuracy", 1), "support_fraction": ("support vectors", -1)}


class PairedComparison:
    """A model against a baseline in one score, on those of the ten UCI datasets that have both results.

    Attributes:
        published: A row of published_tests.csv, with the slides' test outcomes and their conclusion.
        gains: The score differences, of shape (n_datasets, 10); positive if the model is better.
        alpha: The significance level.
    """

    def __init__(self, results: StudyResults, published: dict[str, str], alpha: float) -> None:
        self.published, self.alpha = published, alpha
        self.model, self.baseline, column = published["model"], published["baseline"], published["column"]
        self.measure, self.sign = _MEASURES[column]
        available = results.select_datasets(self.model, self.baseline)
        datasets = [dataset for dataset in available if dataset.name in UCI_DATASETS]
        differences = [dataset[self.model][column] - dataset[self.baseline][column] for dataset in datasets]
        self.gains = self.sign * np.reshape(differences, (-1, 10))
        # Ties are dropped, as is conventional when no confidence interval is reported.
        self.wilcoxon = statistics.SignedRankTest(statistics.drop_ties(self.gains.mean(axis=1)))

    @property
    def is_testable(self) -> bool:
        """Whether enough datasets differ for Wilcoxon's test to reach `alpha`."""
        return len(self.wilcoxon.differences) >= statistics.compute_min_datasets(self.alpha)

    def run_tests(self) -> dict[str, str]:
        """Return the win-tie-loss counts by the 5×2 cv F test and by the means, and the outcome of Wilcoxon's test."""
        is_significant = [statistics.compute_combined_f_pvalue(row.reshape(5, 2)) < self.alpha for row in self.gains]
        means = [row.mean() for row in self.gains]
        wilcoxon_outcome = classify_win_loss(self.wilcoxon.difference, self.wilcoxon.p_value < self.alpha)
        return {
            "F test": format_win_tie_loss(list(map(classify_win_loss, means, is_significant))),
            "Direct": format_win_tie_loss(list(map(classify_win_loss, means))),
            "Wilcoxon": wilcoxon_outcome if self.is_testable else ClaimOutcome.NOT_TESTED.value,
        }

    def make_row(self) -> Row:
        """Return a table row with the reproduced and the published test outcomes."""
        pair = f"{MODELS[self.model].label} against {MODELS[self.baseline].label}"
        row: dict[str, object] = {"Pair": pair, "Measure": self.measure, "Data sets": len(self.gains)}
        for test, outcome in self.run_tests().items():
            row[test] = Cell(outcome, {"": outcome, " published": self.published[test]}, f"({self.published[test]})")
        return row | {"Wilcoxon's p": Cell(f"{self.wilcoxon.p_value:.3f}", {"": self.wilcoxon.p_value})}

    def evaluate_claim(self, margin: float) -> Claim:
        """Judge the slides' conclusion by Wilcoxon's interval. A tie requires that interval to be within ±`margin`."""
        statement, is_tie = self.published["statement"], self.published["conclusion"] == "tie"
        if not self.is_testable:
            n_required, n_differing = statistics.compute_min_datasets(self.alpha), len(self.wilcoxon.differences)
            requirement = f"{n_required} of the slides' benchmark sets on which {self.model} and {self.baseline} differ"
            return Claim("Slides", statement, *mark_untested(f"{requirement}, and this run has {n_differing}"))
        interval = self.wilcoxon.compute_interval(self.alpha)
        outcome = classify_interval(interval, -margin, margin) if is_tie else classify_interval(interval, 0)
        change = statistics.SignedRankTest(self.sign * self.wilcoxon.differences)
        evidence = (
            f"On {len(self.gains)} of the slides' {len(UCI_DATASETS)} benchmark sets, localized MKL changes "
            f"{self.measure} by {format_points(change, self.alpha)}, p = {self.wilcoxon.p_value:.3f}. "
            f"Wins, ties and losses are {self.run_tests()['Direct']}."
        )
        if is_tie:
            evidence += f" The claim is read as a difference of less than {100 * margin:g} points."
        return Claim("Slides", statement, outcome, evidence)
