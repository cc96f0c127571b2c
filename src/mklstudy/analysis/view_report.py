"""The report's sentences, table and figure on a dataset's views."""

import math
from collections import Counter, defaultdict
from enum import StrEnum
from itertools import compress, product

from markupsafe import Markup

from mklstudy.analysis.formatting import format_interval, join_quoted, make_interval_cell
from mklstudy.analysis.intervals import Interval
from mklstudy.analysis.records import Explanation, GainVerdict, ViewScores
from mklstudy.datasets.dataset import Dataset
from mklstudy.report.figures import BLUE, LIGHT_GRAY, PHONE_WIDTH, create_figure, export_figure, wrap_label
from mklstudy.report.fragment import Fragment
from mklstudy.report.tables import Cell, format_number
from mklstudy.tasks.wording import get_wording

_MAX_PLOTTED_VIEWS = 25
_DIFFERENCE_FORMAT = "+.3f"


class ViewVerdict(StrEnum):
    COMPLEMENTARY = "adds to the others"
    IMPROVES_BASELINE = "adds to the baseline"
    PREDICTIVE = "predicts alone"
    HAS_STABLE_COLUMN = "has a stable column"
    PREDICTIVE_UNCORRECTED = "predicts alone, before correction"
    UNINFORMATIVE = "no credit"
    TOO_FEW_SAMPLES = "not tested"


_VERDICTS_WITHOUT_CREDIT = (ViewVerdict.UNINFORMATIVE, ViewVerdict.TOO_FEW_SAMPLES)


def describe_baseline(dataset: Dataset) -> str:
    """Return what the findings are conditional on, such as "the covariates and the site"; "" if there is nothing."""
    return " and ".join(compress(("the covariates", "the site"), (dataset.covariates, dataset.sites is not None)))


class ViewReport:
    """The findings on the views.

    Attributes:
        margin: The minimum ablation loss for which a view counts as complementary.
        views: The views, in descending order of `ViewScores.benefit`.
    """

    def __init__(self, dataset: Dataset, explanation: Explanation, margin: float) -> None:
        self.dataset, self.explanation, self.margin = dataset, explanation, margin
        self.views = sorted(explanation.views, key=lambda view: -view.benefit)
        self._baseline = describe_baseline(dataset)
        self._is_target_fixed = bool(explanation.cohort and explanation.cohort.is_target_fixed)
        wording = get_wording(dataset.task)
        self._metric, self._chance_score = wording.headline_metric.label, wording.chance_score
        self._metric_phrase = wording.headline_phrase
        statistics = explanation.columns.statistics if explanation.columns else None
        self._stable_columns = set(compress(statistics.column_index, statistics.is_stable) if statistics else ())

    def classify_view(self, view: ViewScores) -> ViewVerdict:
        """Return the verdict on one view."""
        if view.score_alone is None or self._is_target_fixed:
            return ViewVerdict.TOO_FEW_SAMPLES
        loss = view.ablation_loss
        if loss and loss.low > 0 and loss.value >= self.margin and view.is_loss_confirmed:
            return ViewVerdict.COMPLEMENTARY
        if view.gain and view.gain.verdict == GainVerdict.IMPROVES:
            return ViewVerdict.IMPROVES_BASELINE
        if not view.gain and view.score_alone.low > self._chance_score:
            return ViewVerdict.PREDICTIVE
        # A column's association can come from the absence of its view, so only a complete view gets credit for it.
        is_complete = self.explanation.n_samples_by_view[view.name] == len(self.dataset.labels)
        if is_complete and not self._stable_columns.isdisjoint(self.dataset.views[view.name]):
            return ViewVerdict.HAS_STABLE_COLUMN
        if view.gain:
            is_tested = view.gain.verdict != GainVerdict.NOT_TESTED
            return ViewVerdict.UNINFORMATIVE if is_tested else ViewVerdict.TOO_FEW_SAMPLES
        if view.uncorrected_score and view.uncorrected_score.low > self._chance_score:
            return ViewVerdict.PREDICTIVE_UNCORRECTED
        return ViewVerdict.UNINFORMATIVE if view.is_testable else ViewVerdict.TOO_FEW_SAMPLES

    def list_missingness_warnings(self, model_score: Interval) -> list[str]:
        """Return a warning if the pattern of missing views predicts the target."""
        missingness = self.explanation.missingness
        if not missingness or not missingness.score.low > self._chance_score:
            return []
        if missingness.score.high >= model_score.value:
            effect = "Absence predicts about as well as the models do, or better. Their score may"
        else:
            effect = "Part of the models' score may"
        return [
            f"The absence of {join_quoted(missingness.views)} alone predicts the target, with {self._metric_phrase} of "
            f"{format_interval(missingness.score)} and no measured value. {effect} come from who was measured, and "
            "would not hold where samples are measured for other reasons."
        ]

    def describe_missingness(self) -> str:
        """Return the score of the pattern of missing views, whether or not it is significant."""
        if not (missingness := self.explanation.missingness):
            if min(self.explanation.n_samples_by_view.values()) < len(self.dataset.labels):
                return "Whether the absence of a view predicts the target was not tested: there are too few samples."
            return "Every sample has every view."
        score = format_interval(missingness.score)
        return f"Knowing only which views a sample lacks gives {self._metric_phrase} of {score}."

    def describe_verdicts(self) -> str:
        """Return one sentence for each verdict that some view has. It says so if their ablation was skipped."""
        if self._is_target_fixed:
            return "No view was tested, since the site fixes the outcome."
        benefit = f"improve on {self._baseline}" if self._baseline else "predict the outcome alone"
        templates = {
            ViewVerdict.COMPLEMENTARY: "{subject} added to the other views{beyond}: the score fell without {each}.",
            ViewVerdict.IMPROVES_BASELINE: "{subject} improved on {baseline}{ablation}.",
            ViewVerdict.PREDICTIVE: "{subject} predicted the outcome alone{ablation}.",
            ViewVerdict.HAS_STABLE_COLUMN: "{subject} had a column associated with the outcome{beyond}{ablation}.",
            ViewVerdict.PREDICTIVE_UNCORRECTED: (
                "{subject} predicted the outcome alone only before allowing for {n_views} views being tried{ablation}."
            ),
            ViewVerdict.UNINFORMATIVE: "{subject} {was} not shown to help{beyond}.",
            ViewVerdict.TOO_FEW_SAMPLES: "{subject} {was} not tested, since there are too few independent samples.",
        }
        names_by_result, sentences = defaultdict(list), []
        for view in self.views:
            is_ablated = bool(view.is_testable and view.ablation_loss and math.isfinite(view.ablation_loss.low))
            verdict = self.classify_view(view)
            names_by_result[verdict, is_ablated and verdict != ViewVerdict.TOO_FEW_SAMPLES].append(view.name)
        for (verdict, template), is_ablated in product(templates.items(), (True, False)):
            if not (names := names_by_result[verdict, is_ablated]):
                continue
            if verdict == ViewVerdict.UNINFORMATIVE and not is_ablated:
                template = "{subject} {was} not shown to {benefit}{ablation}."
            noun, was, them, each = (
                ("view", "was", "it", "it") if len(names) == 1 else ("views", "were", "them", "each")
            )
            skipped = f" (the test of leaving {them} out was skipped)"
            sentences.append(
                template.format(
                    subject=f"The {noun} {join_quoted(names)}",
                    was=was,
                    each=each,
                    benefit=benefit,
                    baseline=self._baseline,
                    beyond=self._baseline and f", beyond {self._baseline}",
                    ablation=f", but {was} not shown to add to the other views" if is_ablated else skipped,
                    n_views=len(self.views),
                )
            )
        return " ".join(sentences)

    def describe_procedure(self) -> str:
        """Return the paragraph that introduces the table and the figure."""
        explanation, scope = self.explanation, self.explanation.ablation_scope
        ablation = f", and on all views with and without {scope}"
        baseline = f" Every model also had {self._baseline}, so a view gets credit only for what it adds to that."
        return (
            f"One method, automatic multiple kernel learning (MKL), was cross-validated in {explanation.n_folds} folds "
            f"on each view alone{ablation if explanation.has_ablation else '; leaving each out in turn was skipped'}."
            f"{baseline if self._baseline else ''} A view is judged on the samples that have it, so that it gets no "
            "credit for who was measured."
        )

    def describe_combination(self, *, is_brief: bool = False) -> str:
        """Return whether all views together outperform the best single view; `is_brief` omits the two scores."""
        if self._is_target_fixed:
            return ""
        if not (combination := self.explanation.combination):
            return "Too few samples have every view to compare their combination with the best one."
        gain, selection_counts = combination.gain, Counter(combination.best_views)
        best_view = f"{'mostly ' if len(selection_counts) > 1 else ''}{selection_counts.most_common(1)[0][0]!r}"
        verb = "beat" if gain.low > 0 else "did worse than" if gain.high < 0 else "was not shown to beat"
        # The test has no power if the interval is undefined, or wider than the gain of a perfect model.
        if not (gain.low > 0 or gain.high < 0 or gain.high - gain.value < 1 - combination.best_view_score.value):
            verb = "was not tested, since even a perfect score would not be significant, against"
        cohort_gain = self.explanation.cohort and self.explanation.cohort.gain
        if gain.low > 0 and cohort_gain and cohort_gain.verdict == GainVerdict.UNCONFIRMED:
            verb = f"scored higher, perhaps only by standing in for {self._baseline}, than"
        if is_brief:
            difference = format_interval(gain, _DIFFERENCE_FORMAT)
            return f"Combining the views {verb} the best one ({best_view}): the {self._metric} changed by {difference}."
        is_subset = combination.n_samples < self.explanation.n_samples
        subset = f", in {combination.n_samples:,} samples that have them all" if is_subset else ""
        baseline = self._baseline and f", with {self._baseline} in both models"
        return (
            f"Combining the views {verb} the best one ({best_view}){subset}{baseline}: the {self._metric} was "
            f"{format_number(combination.combined_score.value, 'z.3f')} against "
            f"{format_number(combination.best_view_score.value, 'z.3f')}, "
            f"a difference of {format_interval(gain, _DIFFERENCE_FORMAT)}."
        )

    def add_table(self, fragment: Fragment, prefix: str, confidence_level: str) -> Markup:
        """Add a table with one row per view to `fragment`, and return its HTML."""
        rows = [
            {
                "View": view.name,
                "Verdict": self.classify_view(view).value,
                "Columns": len(self.dataset.views[view.name]),
                "Samples": self.explanation.n_samples_by_view[view.name],
                **self._make_benefit_cells(view),
                "Lost without it": make_interval_cell(view.ablation_loss, _DIFFERENCE_FORMAT),
            }
            for view in self.views
        ]
        note = f"The {confidence_level} intervals are widened for the number of views. A dash is a skipped test."
        if self._baseline:
            note = f"The baseline is {self._baseline}. {note}"
        return fragment.add_table(f"{prefix}views", f"Each view, on the samples that have it. {note}", rows)

    def _make_benefit_cells(self, view: ViewScores) -> dict[str, Cell]:
        if not self._baseline:
            return {f"{self._metric} alone": make_interval_cell(view.score_alone)}
        return {
            f"{self._metric} with the baseline": make_interval_cell(view.score_alone),
            "Gain over the baseline": make_interval_cell(
                view.gain.difference if view.gain else None, _DIFFERENCE_FORMAT
            ),
        }

    def add_figure(self, fragment: Fragment, prefix: str) -> Markup:
        """Add a plot of each view's score alone and of its ablation loss to `fragment`, and return its HTML."""
        if not (views := [view for view in self.views if view.score_alone][:_MAX_PLOTTED_VIEWS]):
            return Markup()
        panels = [("of the view alone", self._chance_score, [view.score_alone for view in views])]
        content = "each view gives alone; the dotted line is chance."
        if self._baseline:
            panels = [("gained with the view", 0.0, [view.gain.difference if view.gain else None for view in views])]
            content = f"each view adds to {self._baseline}; the dotted line is no gain."
        caption = f"What {content}"
        if any(losses := [view.ablation_loss for view in views]):
            panels.append(("lost without it", 0.0, losses))
            caption = f"Left: what {content}"
            caption += " Right: what is lost without it. Views that carry the same signal each lose little."
        figure = create_figure(1.0 + 0.3 * len(views), PHONE_WIDTH)
        axes = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
        for ax, (label, null_value, intervals) in zip(axes, panels, strict=True):
            ax.locator_params(axis="x", nbins=5)
            ax.axvline(null_value, ls=":", color=LIGHT_GRAY, lw=1)
            for row, interval in enumerate(intervals):
                if interval:
                    has_credit = self.classify_view(views[row]) not in _VERDICTS_WITHOUT_CREDIT
                    color, face_color = (BLUE, BLUE) if has_credit else (LIGHT_GRAY, "white")
                    ax.plot([interval.low, interval.high], [row, row], color=color)
                    ax.plot(interval.value, row, "o", color=color, mfc=face_color)
            ax.set(xlabel=f"{self._metric} {label}", ylim=(len(views) - 0.4, -0.6))
        axes[0].set_yticks(range(len(views)), [wrap_label(view.name) for view in views])
        caption += " Open, grey marks are views that get no credit, or that were not tested."
        if len(self.views) > _MAX_PLOTTED_VIEWS:
            caption += f" These are the best {len(views)} of {len(self.views):,} views."
        return fragment.add_figure(f"{prefix}views", caption, export_figure(figure))
