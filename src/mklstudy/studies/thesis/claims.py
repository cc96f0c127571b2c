"""The claims of the thesis, each judged by a confidence interval over all repeats of its protocol."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import geometric_mean

import numpy as np

from mklstudy.models.registry import MODELS
from mklstudy.report.claims import Claim, ClaimOutcome, classify_interval, format_points, mark_untested
from mklstudy.report.published import PublishedResults
from mklstudy.report.results import DatasetResults
from mklstudy.studies.thesis import contrasts
from mklstudy.studies.thesis.contrasts import Statistic, describe_datasets, estimate_mean, select_applicable
from mklstudy.studies.thesis.origins import SOBEL_DATASET, has_sobel_view
from mklstudy.studies.thesis.settings import THESIS_DATASETS

_MIN_COST_RATIO = 10
_REPEATS_REQUIREMENT = "and at least two repeats"
_SOBEL_STATEMENTS = (
    "MKL scores best on volcanoes2, which has two views",
    "40 kernels on all columns do better than 20 on each view (MKL20_20)",
)

Evaluation = tuple[ClaimOutcome, str]


@dataclass(frozen=True)
class ClaimEvaluator:
    """Evaluates the claims on `datasets`.

    Attributes:
        alpha: One minus the level of the confidence intervals.
        margin: The largest difference in F1 that counts as negligible.
    """

    datasets: Sequence[DatasetResults]
    reference: PublishedResults
    alpha: float
    margin: float

    def evaluate_claims(self) -> list[Claim]:
        """Return every claim. The two on volcanoes2 appear once for each data set with a Sobel view."""
        evaluations = {
            "Genetic MKL is competitive with the other classifiers.": self._evaluate_competitiveness(),
            "MKL takes far more time than the other classifiers.": self._evaluate_cost(),
            "The genetic search finds better weights than a random draw.": self._evaluate_search_benefit(),
            "Fitness hardly improves from one generation to the next.": self._evaluate_fitness_trend(),
        }
        sobel_datasets = list(filter(has_sobel_view, self.datasets))
        for dataset in sobel_datasets:
            suffix = "." if dataset.name == SOBEL_DATASET else f"; judged on a substitute, {dataset.name}."
            outcomes = self._evaluate_sobel_ranking(dataset), self._evaluate_kernels_per_view(dataset)
            evaluations |= {text + suffix: outcome for text, outcome in zip(_SOBEL_STATEMENTS, outcomes, strict=True)}
        if not sobel_datasets:
            untested = mark_untested(f"{SOBEL_DATASET}, or other images with a Sobel view")
            evaluations |= {f"{text}.": untested for text in _SOBEL_STATEMENTS}
        return [Claim("Thesis", statement, *evaluation) for statement, evaluation in evaluations.items()]

    def _compare_with_baselines(self, datasets: Sequence[DatasetResults], threshold: float) -> Evaluation:
        """Judge that genetic MKL's F1 minus that of every baseline exceeds `threshold`.

        That requires every interval to agree. One contradicting interval refutes it, after Bonferroni's correction.
        """
        tests = {
            baseline: test
            for baseline in contrasts.list_baselines(datasets)
            if (test := estimate_mean(datasets, contrasts.make_f1_difference("mkl_genetic", baseline)))
        }
        if not tests:
            return mark_untested(f"mkl_genetic, a baseline, {_REPEATS_REQUIREMENT}")
        outcomes, corrected_outcomes = (
            {name: classify_interval(test.compute_interval(alpha), threshold) for name, test in tests.items()}
            for alpha in (self.alpha, self.alpha / len(tests))
        )
        outcome, deciding = ClaimOutcome.HELD, list(tests)
        if refuting := [name for name in tests if corrected_outcomes[name] == ClaimOutcome.FAILED]:
            outcome, deciding = ClaimOutcome.FAILED, refuting
        elif undecided := [name for name in tests if outcomes[name] != ClaimOutcome.HELD]:
            outcome, deciding = ClaimOutcome.NOT_SHOWN, undecided
        baseline = min(deciding, key=lambda name: tests[name].difference)
        scope = _describe_scope(datasets, contrasts.make_f1_difference("mkl_genetic", baseline))
        evidence = (
            f"{scope}, genetic MKL's F1 minus that of the "
            f"baseline {MODELS[baseline].label} is {format_points(tests[baseline], self.alpha)}."
        )
        if outcomes[baseline] == ClaimOutcome.FAILED != outcome:
            evidence += f" That is not significant after correcting for {len(tests)} baselines."
        return outcome, evidence

    def _evaluate_competitiveness(self) -> Evaluation:
        outcome, evidence = self._compare_with_baselines(self.datasets, -self.margin)
        reading = f" The claim is read as less than {100 * self.margin:g} points behind every baseline."
        return outcome, evidence + ("" if outcome == ClaimOutcome.NOT_TESTED else reading)

    def _evaluate_cost(self) -> Evaluation:
        if not (test := estimate_mean(self.datasets, _compute_log_time_ratios)):
            return mark_untested(f"mkl_genetic, a baseline, {_REPEATS_REQUIREMENT}")
        interval = test.compute_interval(self.alpha)
        ratio, low, high = np.exp([test.difference, *interval])
        evidence = (
            "This timed our faster code, not the thesis's. "
            f"{_describe_scope(self.datasets, _compute_log_time_ratios)}, genetic MKL took {ratio:.1f} ({low:.1f} to "
            f"{high:.1f}) times the CPU time of the slowest baseline. The claim is read as over {_MIN_COST_RATIO}."
        )
        names = [dataset.name for dataset in self.datasets if dataset.name in THESIS_DATASETS] or THESIS_DATASETS
        seconds = np.array([float(self.reference[name, "mkl_genetic"]["seconds"]) for name in names])
        ratios = seconds / [self._find_best_published(name, "seconds")[0] for name in names]
        evidence += f" The thesis's own times give a ratio of at least {math.floor(geometric_mean(ratios))}."
        return classify_interval(interval, math.log(_MIN_COST_RATIO)), evidence

    def _evaluate_search_benefit(self) -> Evaluation:
        statistic = contrasts.make_f1_difference("mkl_genetic", "mkl_random")
        if not (test := estimate_mean(self.datasets, statistic)):
            return mark_untested(f"mkl_genetic, mkl_random, {_REPEATS_REQUIREMENT}")
        evidence = (
            f"{_describe_scope(self.datasets, statistic)}, the search's F1 minus that of random weights is "
            f"{format_points(test, self.alpha)}."
        )
        return classify_interval(test.compute_interval(self.alpha), 0), evidence

    def _evaluate_fitness_trend(self) -> Evaluation:
        statistic = contrasts.make_fitness_gain("mkl_genetic")
        if not (test := estimate_mean(self.datasets, statistic)):
            return mark_untested(f"mkl_genetic with {contrasts.MIN_GENERATIONS} generations, {_REPEATS_REQUIREMENT}")
        scope, change = _describe_scope(self.datasets, statistic), format_points(test, self.alpha)
        return classify_interval(test.compute_interval(self.alpha), upper=self.margin), (
            f"{scope}, the best fitness changes by {change} from the first quarter of the search to the last. "
            f"The claim is read as a gain of less than {100 * self.margin:g} points."
        )

    def _evaluate_sobel_ranking(self, dataset: DatasetResults) -> Evaluation:
        outcome, evidence = self._compare_with_baselines([dataset], 0)
        return outcome, f"{evidence} {self._describe_published(self._find_best_published(SOBEL_DATASET, 'f1')[1])}"

    def _evaluate_kernels_per_view(self, dataset: DatasetResults) -> Evaluation:
        if not (test := estimate_mean([dataset], contrasts.make_f1_difference("mkl_genetic", "mkl20_20"))):
            return mark_untested(f"mkl_genetic, mkl20_20, {_REPEATS_REQUIREMENT}")
        return classify_interval(test.compute_interval(self.alpha), 0), (
            f"Over {len(test.differences)} repeats on {dataset.name}, F1 with kernels on all columns minus F1 with "
            f"kernels on each view is {format_points(test, self.alpha)}. {self._describe_published('mkl20_20')}"
        )

    def _find_best_published(self, dataset: str, column: str) -> tuple[float, str]:
        """Return the largest published value of `column` among the baselines on `dataset`, and its model."""
        return max(
            (float(row[column]), model)
            for (name, model), row in self.reference.items()
            if name == dataset and not MODELS[model].is_mkl
        )

    def _describe_published(self, model: str) -> str:
        f1, other_f1 = (self.reference[SOBEL_DATASET, name]["f1"] for name in ("mkl_genetic", model))
        return f"The thesis, on one split of {SOBEL_DATASET}, has {f1} against {other_f1} ({MODELS[model].label})."


def _compute_log_time_ratios(dataset: DatasetResults) -> np.ndarray | None:
    """Return the log of genetic MKL's CPU time over that of the slowest baseline, for each repeat."""
    baselines = [dataset[model] for model in contrasts.list_baselines([dataset])]
    if "mkl_genetic" not in dataset or not baselines:
        return None
    slowest = max(baselines, key=lambda result: result.compute_mean("cpu_seconds"))
    return np.log(dataset["mkl_genetic"]["cpu_seconds"] / slowest["cpu_seconds"])


def _describe_scope(datasets: Sequence[DatasetResults], statistic: Statistic) -> str:
    """Return the start of a sentence, which names the repeats and the data sets behind the estimate of `statistic`."""
    datasets = select_applicable(datasets, statistic)
    n_other = sum(dataset.name not in THESIS_DATASETS for dataset in datasets)
    note = f" ({n_other} not in the thesis)" if n_other and len(datasets) > 1 else ""
    return f"Over {len(datasets[0].first_result.splits)} repeats on {describe_datasets(datasets)}{note}"
