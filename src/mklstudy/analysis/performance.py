"""Predictive performance in a cross-validation or on an external cohort, as sentences, tables and a figure."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Generic, TypeAlias, TypeVar

import numpy as np
from markupsafe import Markup
from matplotlib.figure import Figure

from mklstudy.analysis.formatting import format_interval, join_words, make_interval_cell
from mklstudy.analysis.intervals import Interval, Jackknife
from mklstudy.messages import pluralize
from mklstudy.report.figures import PHONE_WIDTH, create_figure, export_figure
from mklstudy.report.fragment import Fragment
from mklstudy.report.tables import Row
from mklstudy.tasks.findings.predictions import Predictions, ScoreKey
from mklstudy.tasks.wording import get_wording

ScoreDescriptions: TypeAlias = dict[ScoreKey, tuple[str, str]]
PredictionsT = TypeVar("PredictionsT", bound=Predictions)


class Performance(ABC, Generic[PredictionsT]):
    """The scores of the out-of-sample predictions of one target. `tasks.findings` has a subclass for each task.

    Attributes:
        calibration_method: The sentence on calibration in the methods paragraph.
        explanation_method: A sentence for the methods paragraph on how views and columns are assessed, or "".
        baseline_library: The distribution that provides the task's baselines besides scikit-learn, or "".
        ratio_name: What the exponential of a linear model's coefficient is called, or "" if it has no meaning.
        figure_size: The height and width of the diagnostic figure, in inches.
        target: The name of the target column.
        schema: The `Dataset.schema` of the training table.
        repeats: The predictions of each repeat of a cross-validation, or a single entry for an external cohort.
        scores: Each score with its confidence interval.
        training_scores: For an external cohort, the held-out `scores` of the training cohort, if the model has them.
        is_grouped: Whether some of the samples are not independent of each other.
        confidence_level: The coverage of the intervals, such as "95%".
    """

    calibration_method: ClassVar[str]
    explanation_method: ClassVar[str] = ""
    baseline_library: ClassVar[str] = ""
    ratio_name: ClassVar[str] = ""
    figure_size: ClassVar[tuple[float, float]] = (2.7, PHONE_WIDTH)

    def __init__(
        self,
        target: str,
        repeats: Sequence[PredictionsT],
        jackknife: Jackknife,
        schema: Mapping[str, Any],
        training_scores: Mapping[ScoreKey, Interval],
    ) -> None:
        self.target, self.task, self.repeats, self.jackknife = target, repeats[0].task, repeats, jackknife
        self.schema, self.scores, self.training_scores = schema, jackknife.estimate_scores(repeats), training_scores
        self.main_score = self.scores[repeats[0].main_score_key]
        self.is_grouped = len(np.unique(jackknife.cv_groups[repeats[0].indices])) < len(repeats[0].indices)
        self.confidence_level = f"{100 * (1 - jackknife.alpha):g}%"

    @property
    def target_phrase(self) -> str:
        """What is predicted, within a sentence."""
        return repr(self.target)

    def format_title(self, dataset_name: str) -> str:
        """Return the title of the page."""
        return f"Predicting {self.target} in {dataset_name}"

    @abstractmethod
    def format_undefined_headline(self, opening: str) -> str:
        """Return the result of `format_headline` if the main score is undefined."""

    @abstractmethod
    def get_score_descriptions(self) -> ScoreDescriptions:
        """Return the name and meaning of each score in the table. A meaning is formatted with the class names."""

    @abstractmethod
    def describe_distribution(self, y: np.ndarray) -> str:
        """Return a phrase on the distribution of the target."""

    @abstractmethod
    def describe_errors(self) -> list[str]:
        """Return sentences on the errors and the calibration."""

    @abstractmethod
    def draw_plots(self, figure: Figure) -> str:
        """Draw the diagnostic plots, and return their caption."""

    @abstractmethod
    def define_main_score(self) -> str:
        """Return a sentence that defines the score in the headline."""

    def define_terms(self) -> list[str]:
        """Return sentences that define the terms of the headline."""
        definitions = [self.define_main_score()] if math.isfinite(self.main_score.value) else []
        return [*definitions, f"Each range in brackets is a {self.confidence_level} confidence interval."]

    def describe_target(self) -> list[str]:
        """Return sentences on how the target is defined, if its name does not suffice."""
        return []

    def list_warnings(self) -> list[str]:
        """Return sentences on the scores of an external cohort that are poor compared with `training_scores`."""
        return [self.compare_main_score()] if self.is_below_training(self.repeats[0].main_score_key) else []

    def is_below_training(self, key: ScoreKey) -> bool:
        """Return whether a score is significantly below the training cohort's, by Newcombe's square-and-add rule."""
        score, training = self.scores[key], self.training_scores.get(key, Interval(math.nan))
        return training.value - score.value > math.hypot(training.value - training.low, score.high - score.value)

    def compare_main_score(self) -> str:
        """Return a sentence that compares the main score with the training cohort's, or "" if either is undefined."""
        key, label = self.repeats[0].main_score_key, get_wording(self.task).headline_metric.label
        if math.isnan(self.main_score.value + self.training_scores.get(key, Interval(math.nan)).value):
            return ""
        verdict = "is lower" if self.is_below_training(key) else "was not shown to be lower"
        return (
            f"The {label} {verdict} than in the training cohort: {format_interval(self.main_score)} here, against "
            f"{format_interval(self.training_scores[key])} there."
        )

    def describe_calibration(self, subject: str) -> str:
        """Return the verdict on the calibration of the probabilities that `subject` names."""
        slope, gap = self.scores["calibration_slope"], self.scores.get("calibration_gap", Interval(0))
        is_significant = {
            "too extreme": slope.high < 1,
            "too close to the average": slope.low > 1,
            "too high overall": gap.high < 0,
            "too low overall": gap.low > 0,
        }
        if defects := [defect for defect in is_significant if is_significant[defect]]:
            return f"{subject} were {join_words(defects)}."
        if slope.low > 0:
            return f"{subject} were not shown to differ from the observed rates."
        return f"{subject} could not be checked closely against the observed rates."

    def describe_plotted_repeat(self, subject: str) -> str:
        """Return the sentence that ends the caption of a plot of the first repeat; "" if there is no other repeat."""
        return f" {subject} the first of {len(self.repeats)} repeats of the test." if len(self.repeats) > 1 else ""

    def add_decision_curve(self, fragment: Fragment, prefix: str) -> Markup:
        """Add the decision curve to `fragment` and return its HTML, which is empty if the task has none."""
        return Markup()

    def list_limitations(self) -> list[str]:
        """Return sentences on what the task's models do not account for, for the summary."""
        return []

    def describe_scoring(self, cite: Callable[[str], str]) -> list[str]:
        """Return the methods paragraph's sentences on the scores. `cite` maps a reference's key to its number."""
        return []

    def get_format_spec(self, key: ScoreKey) -> str:
        """Return the format spec of a score in the table."""
        return "z.3f"

    def get_column_name(self, key: ScoreKey) -> str | None:
        """Return the column of a score in scores.csv, or None if the score is omitted there."""
        return key if isinstance(key, str) else None

    def format_headline(self, opening: str) -> str:
        """Return the main result in one sentence. `opening` names the samples, as in "In cohort.csv"."""
        if math.isnan(self.main_score.value):
            return self.format_undefined_headline(opening)
        wording = get_wording(self.task)
        sentence = self._format_score_sentence(opening, wording.headline_phrase, self.main_score, "z.2f")
        chance = f"{wording.chance_score:g}"
        if self.main_score.low > wording.chance_score:
            return f"{sentence}, where {chance} is chance and 1 is perfect."
        if not self.jackknife.can_exceed_chance(self.repeats[0]):
            return f"{sentence}. It was not tested against chance ({chance}): there are too few {wording.sample_noun}."
        return (
            f"{opening}, {self.target_phrase} was not shown to be predicted better than chance: the "
            f"{wording.headline_metric.label} was {format_interval(self.main_score)}, where {chance} is chance."
        )

    def _format_score_sentence(self, opening: str, score_phrase: str, score: Interval, format_spec: str) -> str:
        value = format_interval(score, format_spec)
        return f"{opening}, {self.target_phrase} was predicted with {score_phrase} of {value}"

    def describe_samples(self, groups: np.ndarray | None, group_column: str | None) -> str:
        """Return the number of samples and of `groups`, and the distribution of the target."""
        y_true = self.repeats[0].y_true
        grouping = "" if groups is None else f" in {len(np.unique(groups)):,} groups by {group_column!r}"
        return f"{pluralize(len(y_true), 'sample')}{grouping} ({self.describe_distribution(y_true)})"

    def add_tables(self, fragment: Fragment, prefix: str) -> list[Markup]:
        """Add the tables of scores to `fragment`, with file names that start with `prefix`, and return their HTML."""
        rows = [
            {
                "Score": name,
                **self.make_score_cells(key, "Value", "Training cohort", self.get_format_spec(key)),
                "Meaning": meaning.format(*self.task.classes),
            }
            for key, (name, meaning) in self.get_score_descriptions().items()
            if key in self.scores
        ]
        caption = f"Each score with its {self.confidence_level} interval."
        if self.jackknife.cross_validated:
            caption += " It is computed on all samples at once"
            caption += f", and averaged over the {len(self.repeats)} repeats." if len(self.repeats) > 1 else "."
        elif self.training_scores:
            caption += " The training cohort's scores are from its cross-validation."
        return [fragment.add_table(f"{prefix}performance", caption, rows)]

    def make_score_cells(self, key: ScoreKey, heading: str, training_heading: str, format_spec: str) -> Row:
        """Return the cell of a score and, if there are `training_scores`, that of the training cohort."""
        cells = {heading: make_interval_cell(self.scores[key], format_spec)}
        if self.training_scores:
            cells[training_heading] = make_interval_cell(self.training_scores.get(key), format_spec)
        return cells

    def add_figure(self, fragment: Fragment, prefix: str) -> Markup:
        """Add the diagnostic plots to `fragment`, and return their HTML."""
        figure = create_figure(*self.figure_size)
        caption = self.draw_plots(figure)
        return fragment.add_figure(f"{prefix}performance", caption, export_figure(figure))
