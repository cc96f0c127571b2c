"""The sentences, tables and plots on the predictions of a time to an event."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from markupsafe import Markup
from matplotlib.figure import Figure

from mklstudy.analysis.formatting import format_interval, make_interval_cell
from mklstudy.analysis.intervals import Interval
from mklstudy.analysis.performance import Performance, ScoreDescriptions
from mklstudy.messages import pluralize
from mklstudy.report.figures import BLUE, LIGHT_GRAY, PHONE_WIDTH, create_figure, export_figure, wrap_label
from mklstudy.report.fragment import Fragment
from mklstudy.report.tables import Row, make_number_cell
from mklstudy.tasks.findings.predictions import SurvivalPredictions
from mklstudy.tasks.survival import Survival
from mklstudy.tasks.survival_plots import draw_survival_curves, format_time, make_risk_groups, split_by_quantiles
from mklstudy.tasks.survival_scoring import estimate_kaplan_meier, split_target

_MAX_CALIBRATION_BINS, _EVENTS_PER_BIN = 10, 25
_C_INDEX_MEANING = "chance that, of two samples, the one whose event came first was given the higher risk"


class GroupOutcome(NamedTuple):
    """The mean predicted and the observed probability of an event up to the horizon, in a subset of the samples."""

    n_samples: int
    n_events: int
    predicted: float
    observed: Interval


class SurvivalPerformance(Performance[SurvivalPredictions]):
    """Risk groups and calibration bins are quantiles of the risk in the first repeat, as in the per-sample file."""

    calibration_method = (
        "Risk scores were converted to survival curves under proportional hazards, with Breslow's baseline hazard "
        "from held-out predictions within the training samples."
    )
    explanation_method = (
        "The processes had Cox's partial likelihood, and a column's association was its correlation with the "
        "martingale residuals of the null model."
    )
    baseline_library = "scikit-survival"
    ratio_name = "Hazard ratio"
    figure_size = (3.2, PHONE_WIDTH)
    task: Survival

    @property
    def target_phrase(self) -> str:
        return f"the time to the event ({self.target!r})"

    def format_title(self, dataset_name: str) -> str:
        return f"Predicting survival ({self.target}) in {dataset_name}"

    @property
    def _event(self) -> str:
        levels = " or ".join(repr(level) for level, indicator in self.schema["event_levels"].items() if indicator)
        source = "" if self.jackknife.cross_validated else " of the training table"
        return f"{levels} in the column {self.schema['event']!r}{source}"

    @property
    def _horizon(self) -> str:
        return f"time {self.task.horizon:,.12g}"

    @property
    def _time_range(self) -> str:
        """The span of the integrated Brier score, which a cohort's shorter follow-up truncates."""
        max_time = split_target(self.repeats[0].y_true)[1].max()
        times = [time for time in self.task.times if time < max_time] or self.task.times
        return f"from time {format_time(times[0])} to {format_time(times[-1])}"

    @cached_property
    def _risk_groups(self) -> dict[str, np.ndarray]:
        return make_risk_groups(self.repeats[0].y_true, self.repeats[0].y_pred)

    @cached_property
    def _risk_group_outcomes(self) -> dict[str, GroupOutcome]:
        return {name: self._estimate_outcome(mask) for name, mask in self._risk_groups.items()}

    @cached_property
    def _calibration_bins(self) -> list[GroupOutcome]:
        events, times = split_target(self.repeats[0].y_true)
        n_events = np.sum(events & (times <= self.task.horizon))
        n_bins = int(np.clip(n_events // _EVENTS_PER_BIN, len(self._risk_groups), _MAX_CALIBRATION_BINS))
        return [self._estimate_outcome(mask) for mask in split_by_quantiles(self.repeats[0].y_pred, n_bins)]

    def _estimate_outcome(self, mask: np.ndarray) -> GroupOutcome:
        group = self.repeats[0].take(mask)
        events, times = split_target(group.y_true)
        observed = self.jackknife.estimate_probability(
            group.indices,
            lambda subset: group.take(subset).estimate_event_probability(),
            is_trial=events | (times >= self.task.horizon),
        )
        return GroupOutcome(len(events), int(events.sum()), float(group.get_event_probabilities().mean()), observed)

    def format_undefined_headline(self, opening: str) -> str:
        return f"{opening}, {self.target_phrase} could not be tested: there are too few events."

    def get_score_descriptions(self) -> ScoreDescriptions:
        return {
            "c_index": ("C-index", f"The {_C_INDEX_MEANING} (Harrell's C). 0.5 is chance."),
            "integrated_brier": (
                "Integrated Brier score",
                f"The mean squared error of the survival probabilities {self._time_range}. Lower is better.",
            ),
            "null_integrated_brier": (
                "Brier score without a model",
                "The integrated Brier score if every sample is given the Kaplan–Meier curve of all these samples.",
            ),
            "calibration_slope": ("Calibration slope", "1 is ideal. Below 1, the risks differ too much."),
            "calibration_gap": (
                "Observed minus expected",
                f"The share with an event by {self._horizon} minus its mean predicted probability. 0 is ideal.",
            ),
        }

    def describe_distribution(self, y: np.ndarray) -> str:
        events, times = split_target(y)
        text = f"{pluralize(int(events.sum()), 'event')}, {np.sum(~events):,} censored"
        # The reverse Kaplan–Meier estimate: an event censors the observation of the follow-up time.
        unique_times = np.unique(times)
        is_past_median = estimate_kaplan_meier(np.column_stack([~events, times]), unique_times) <= 0.5
        if not is_past_median.any():
            return text
        return f"{text}; median follow-up {format_time(unique_times[is_past_median.argmax()])}"

    def define_main_score(self) -> str:
        return f"The C-index is the {_C_INDEX_MEANING}."

    def describe_target(self) -> list[str]:
        return [
            f"The event is {self._event}. A sample is censored if its follow-up ended without the event. Times are in "
            f"the unit of {self.target!r}."
        ]

    def describe_errors(self) -> list[str]:
        sentences = [self._describe_risk_groups(), self._describe_calibration(), self._describe_brier_score()]
        return [sentence for sentence in sentences if sentence]

    def list_limitations(self) -> list[str]:
        return [
            "The model does not allow for competing risks, which are other events that rule this one out, such as "
            "death from another cause. If they were recorded as censored, its probabilities of the event are too high. "
            "It also assumes that every column was known at time 0."
        ]

    def describe_scoring(self, cite: Callable[[str], str]) -> list[str]:
        return [
            f"The event was {self._event}, and other times were right-censored.",
            f"We measured discrimination by Harrell's C-index {cite('c-index')}, and "
            f"overall error by the Brier score, weighted by the inverse probability of censoring and integrated "
            f"{self._time_range} {cite('brier')}. Calibration was assessed by the slope of a Cox model {cite('cox')} "
            f"on the risk score, and at {self._horizon} against Kaplan–Meier estimates {cite('kaplan-meier')}. Risk "
            "groups were quantiles of the risk score in the tested samples, and follow-up was estimated by the reverse "
            "Kaplan–Meier method. Competing risks and time-varying covariates were not modelled.",
        ]

    def _describe_risk_groups(self) -> str:
        outcomes = list(self._risk_group_outcomes.values())
        low, high = outcomes[0].observed, outcomes[-1].observed
        if len(outcomes) < 2 or math.isnan(low.value + high.value):
            return ""
        # Held-out groups differ by chance more often than their intervals suggest, so the C-index is the only test.
        caveat = "" if self.main_score.low > 0.5 else " That difference may be chance."
        return (
            f"By {self._horizon}, the event had occurred in an estimated {format_interval(high, '.0%')} of the "
            f"{outcomes[-1].n_samples:,} samples with the highest predicted risk, and in {format_interval(low, '.0%')} "
            f"of the {outcomes[0].n_samples:,} with the lowest.{caveat}"
        )

    def _describe_calibration(self) -> str:
        gap = self.scores["calibration_gap"]
        if math.isnan(gap.value):
            return f"No sample was followed up to {self._horizon}, so the probabilities for that time were not checked."
        verdict = self.describe_calibration(f"The predicted probabilities of an event by {self._horizon}")
        observed = self.repeats[0].estimate_event_probability()
        return f"{verdict} Over all samples, {observed - gap.value:.0%} was predicted and {observed:.0%} observed."

    def _describe_brier_score(self) -> str:
        score, null_score = self.scores["integrated_brier"], self.scores["null_integrated_brier"]
        if math.isnan(score.value):
            return ""
        return (
            f"The mean squared error of the probabilities over time (the integrated Brier score; 0 is perfect) was "
            f"{format_interval(score, '.3f')}, against {null_score.value:.3f} if all samples get the same prediction."
        )

    def add_tables(self, fragment: Fragment, prefix: str) -> list[Markup]:
        risk_rows = [self._make_row(name, outcome) for name, outcome in self._risk_group_outcomes.items()]
        bins = self._calibration_bins if len(self._calibration_bins) != len(risk_rows) else []  # Else they are equal.
        bin_rows = [self._make_row(index, outcome) for index, outcome in enumerate(bins, 1)]
        note = (
            f"The observed probability is the Kaplan–Meier estimate, with its {self.confidence_level} interval; a dash "
            "means that no sample was followed for so long. Events are counted over all follow-up."
        )
        return [
            *super().add_tables(fragment, prefix),
            fragment.add_table(f"{prefix}risk_groups", f"The risk groups. {note}", risk_rows),
            fragment.add_table(f"{prefix}calibration", "The same for the groups of the calibration plot.", bin_rows),
        ]

    def _make_row(self, name: str | int, outcome: GroupOutcome) -> Row:
        return {
            "Group": str(name),
            "Samples": outcome.n_samples,
            "Events": outcome.n_events,
            f"Event by {self._horizon}, predicted": make_number_cell(outcome.predicted, ".0%"),
            "Observed": make_interval_cell(outcome.observed, ".0%"),
        }

    def add_figure(self, fragment: Fragment, prefix: str) -> Markup:
        has_calibration = any(math.isfinite(outcome.observed.value) for outcome in self._calibration_bins)
        curves = self._add_survival_curves(fragment, prefix)
        return curves + super().add_figure(fragment, prefix) if has_calibration else curves

    def _add_survival_curves(self, fragment: Fragment, prefix: str) -> Markup:
        figure, y = create_figure(3.9, PHONE_WIDTH), self.repeats[0].y_true
        curve_ax, count_ax = figure.subplots(2, height_ratios=(14, len(self._risk_groups)))
        draw_survival_curves(curve_ax, count_ax, y, self._risk_groups)
        curve_ax.set_xlabel(wrap_label(self.target, 48))
        figure.legend(loc="outside upper right", ncols=len(self._risk_groups))
        source = "predicted risk" if self.jackknife.cross_validated else "predicted risk within this cohort"
        caption = (
            f"The estimated share of samples that are still without the event (Kaplan–Meier curves), in groups by "
            f"{source}. The number at risk counts those still followed and without the event; where it is small, a "
            "curve is uncertain."
        )
        if any(line.get_marker() == "|" and len(line.get_xydata()) for line in curve_ax.lines):
            caption += " Ticks mark censored samples."
        if self.task.horizon <= split_target(y)[1].max():
            curve_ax.axvline(self.task.horizon, ls=":", color=LIGHT_GRAY, lw=1)
            caption += f" The dotted line is {self._horizon}."
        caption += self.describe_plotted_repeat("The groups here and below are from")
        return fragment.add_figure(f"{prefix}risk_groups", caption, export_figure(figure))

    def draw_plots(self, figure: Figure) -> str:
        ax, bins = figure.subplots(), [group for group in self._calibration_bins if math.isfinite(group.observed.value)]
        predicted = [group.predicted for group in bins]
        observed, low, high = np.transpose([group.observed for group in bins])
        limit = min(1.0, 1.1 * np.nanmax([predicted, observed, high]) + 0.01)
        ax.plot([0, 1], [0, 1], ":", color=LIGHT_GRAY, lw=1)
        ax.vlines(predicted, low, high, color=BLUE, lw=0.9)
        ax.plot(predicted, observed, "o-", color=BLUE, ms=4, lw=0.9)
        ax.set(xlim=(-0.02 * limit, 1.02 * limit), ylim=(-0.02 * limit, 1.02 * limit), aspect=1)
        ax.set(title=f"Event by {self._horizon}", xlabel="Predicted probability", ylabel="Observed share")
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_major_formatter(lambda fraction, _: f"{100 * fraction:g}%")
        ax.locator_params(nbins=5)
        return (
            f"Calibration: whether the predicted probabilities came true. Each dot is a group of samples with similar "
            f"predictions, with a {self.confidence_level} interval. Correct probabilities lie on the dotted line."
        )
