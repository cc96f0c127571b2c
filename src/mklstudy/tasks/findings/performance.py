"""The sentences, tables and plots on predictive performance that are specific to each task."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mklstudy.analysis.formatting import MAX_LISTED_ITEMS, format_interval, join_words, make_interval_cell
from mklstudy.analysis.intervals import Interval, Jackknife
from mklstudy.analysis.performance import Performance, ScoreDescriptions
from mklstudy.report.figures import BLUE, CLASS_COLORS, LIGHT_GRAY, MAX_SCATTER_POINTS, natural_argsort, wrap_label
from mklstudy.report.fragment import Fragment
from mklstudy.report.tables import choose_number_format, format_number
from mklstudy.tasks.calibration import INTERVAL_COVERAGE
from mklstudy.tasks.findings.decision_curve import add_decision_curve
from mklstudy.tasks.findings.predictions import ClassificationPredictions, Predictions, ScoreKey
from mklstudy.tasks.findings.survival_performance import SurvivalPerformance
from mklstudy.tasks.scoring import compute_roc_curves

_FALSE_POSITIVE_RATES = np.linspace(0, 1, 401) ** 2
_MAX_CALIBRATION_BINS, _SAMPLES_PER_BIN = 10, 25
_MAX_NAMED_CLASSES = 3
_COVERAGE = f"{INTERVAL_COVERAGE:.0%}"

_AUROC_MEANING = "The chance that a sample in a class gets a higher probability of it than a sample outside it."
_BINARY_SCORES: ScoreDescriptions = {
    ("sensitivity", 1): ("Sensitivity", "The share of {1!r} samples that are found."),
    ("specificity", 1): ("Specificity", "The share of {0!r} samples that are predicted as such."),
    ("precision", 1): ("Positive predictive value", "The share of {1!r} calls that are right, at this prevalence."),
    ("precision", 0): ("Negative predictive value", "The share of {0!r} calls that are right, at this prevalence."),
}
_CLASSIFICATION_SCORES: ScoreDescriptions = {
    "accuracy": ("Accuracy", "The share of all samples that get the right class."),
    "balanced_accuracy": ("Balanced accuracy", "The mean of the classes' sensitivities."),
    "f1": ("Macro F1", "The mean over the classes of the harmonic mean of sensitivity and predictive value."),
    "brier": ("Brier score", "The mean squared error of the probabilities. Lower is better."),
    "log_loss": ("Log loss", "The mean of −ln(probability of the true class). Lower is better."),
    "calibration_slope": ("Calibration slope", "1 is ideal. Below 1, the probabilities are too extreme."),
    "calibration_gap": ("Observed minus expected", "The share of {1!r} minus its mean probability. 0 is ideal."),
}
_REGRESSION_SCORES: ScoreDescriptions = {
    "r2": ("R²", "The share of the target's variance that is explained. 0 is as good as its mean."),
    "rmse": ("RMSE", "The root of the mean squared error, in the target's unit."),
    "mae": ("MAE", "The mean absolute error, in the target's unit."),
    "bias": ("Observed minus predicted", "The mean error with its sign, in the target's unit. 0 is ideal."),
    "coverage": ("Coverage", f"The share of samples within their prediction interval, which aims at {_COVERAGE}."),
}


class ClassificationPerformance(Performance[ClassificationPredictions]):
    calibration_method = "Probabilities were calibrated, and the decision rule was chosen, within the training samples."
    ratio_name = "Odds ratio"

    @property
    def _is_binary(self) -> bool:
        return self.task.n_classes == 2

    def format_undefined_headline(self, opening: str) -> str:
        return self._format_score_sentence(opening, "an accuracy", self.scores["accuracy"], ".0%") + "."

    def get_score_descriptions(self) -> ScoreDescriptions:
        return {
            "auroc": ("AUROC", _AUROC_MEANING),
            **(_BINARY_SCORES if self._is_binary else {}),
            **_CLASSIFICATION_SCORES,
        }

    def get_column_name(self, key: ScoreKey) -> str | None:
        if self._is_binary and key in (("sensitivity", 1), ("specificity", 1)):
            return key[0]
        return super().get_column_name(key)

    def describe_distribution(self, y: np.ndarray) -> str:
        counts = self.task.count_classes(y)
        if len(counts) <= MAX_LISTED_ITEMS:
            return join_words([f"{count:,} {name!r}" for name, count in zip(self.task.classes, counts, strict=True)])
        sizes = f"{min(counts):,} to {max(counts):,}" if np.ptp(counts) else f"{counts[0]:,} each"
        return f"{len(counts)} classes of {sizes}"

    def define_main_score(self) -> str:
        if self._is_binary:
            negative, positive = map(repr, self.task.classes)
            return (
                f"The AUROC is the chance that a sample of class {positive} is rated as more likely {positive} than a "
                f"sample of class {negative} is."
            )
        return (
            "The AUROC is the chance that a sample of a class is rated as more likely to be in it than another sample "
            "is, averaged over the classes."
        )

    def describe_errors(self) -> list[str]:
        if self._is_binary:
            terms = {1: "its sensitivity", 0: "its specificity"}
            labels = [label for label in terms if label in self._rank_classes()]
            sentences = [
                f"{subject} recognised {self._format_sensitivity(label, terms[label])}."
                for subject, label in zip(("The model", "It"), labels, strict=False)
            ]
        else:
            labels, accuracy = self._rank_classes(), format_interval(self.scores["accuracy"], ".0%")
            n_listed = len(labels) if len(labels) <= MAX_LISTED_ITEMS else _MAX_NAMED_CLASSES
            opening = "It" if n_listed == len(labels) else f"In the {n_listed} hardest classes, it"
            sentences = [
                f"The model named the right class for {accuracy} of the samples.",
                f"{opening} recognised {'; '.join(map(self._format_sensitivity, labels[:n_listed]))}.",
                "That share is called the sensitivity for the class.",
            ]
        if "calibration_slope" in self.scores:
            sentences.append(self.describe_calibration("Its probabilities"))
        return sentences

    def list_warnings(self) -> list[str]:
        """Also name the classes whose sensitivity fell significantly, or fell and is below one half."""
        alarms = []
        for label in self._rank_classes():
            sensitivity, training = self.scores["sensitivity", label], self.training_scores.get(("sensitivity", label))
            is_mostly_missed = sensitivity.value < min(0.5, training.value if training else 1)
            if is_mostly_missed or self.is_below_training(("sensitivity", label)):
                alarms.append(f"The model recognised only {self._format_sensitivity(label)}.")
        return [*super().list_warnings(), *alarms[:_MAX_NAMED_CLASSES]]

    def _rank_classes(self) -> list[int]:
        """Return the indices of the classes that occur, by ascending sensitivity."""
        labels = np.unique(self.repeats[0].y_true).tolist()
        return sorted(labels, key=lambda label: self.scores["sensitivity", label].value)

    def _format_sensitivity(self, label: int, term: str = "") -> str:
        """Return a phrase on the share of class `label` that is recognised, followed by `term` in brackets."""
        text = (
            f"{format_interval(self.scores['sensitivity', label], '.0%')} of the {self.task.classes[label]!r} samples"
        )
        text += f" ({term})" if term else ""
        training = self.training_scores.get(("sensitivity", label))
        return f"{text}, against {format_interval(training, '.0%')} in the training cohort" if training else text

    def describe_scoring(self, cite: Callable[[str], str]) -> list[str]:
        averaging = "" if self._is_binary else ", averaged over each class against the rest"
        sentence = f"We measured discrimination by the area under the ROC curve (AUROC){averaging}"
        if self._has_decision_curve:
            sentence += f", and clinical utility by decision curve analysis {cite('net benefit')}"
        return [f"{sentence}."] if math.isfinite(self.main_score.value) else []

    @property
    def _has_decision_curve(self) -> bool:
        return self._is_binary and math.isfinite(self.main_score.value)

    def add_decision_curve(self, fragment: Fragment, prefix: str) -> Markup:
        return add_decision_curve(fragment, prefix, self.repeats) if self._has_decision_curve else Markup()

    def add_tables(self, fragment: Fragment, prefix: str) -> list[Markup]:
        tables = super().add_tables(fragment, prefix)
        if self._is_binary:
            return tables
        counts = self.task.count_classes(self.repeats[0].y_true)
        rows = [
            {
                "Class": self.task.classes[label],
                **self.make_score_cells(("sensitivity", label), "Sensitivity", "Training sensitivity", ".2f"),
                "Specificity": make_interval_cell(self.scores["specificity", label], ".2f"),
                "Predictive value": make_interval_cell(self.scores["precision", label], ".2f"),
                "Samples": counts[label],
            }
            for label in natural_argsort(self.task.classes)
        ]
        caption = f"Each class against the rest, with {self.confidence_level} intervals."
        return [*tables, fragment.add_table(f"{prefix}classes", caption, rows)]

    def add_figure(self, fragment: Fragment, prefix: str) -> Markup:
        return Markup() if self.repeats[0].probabilities is None else super().add_figure(fragment, prefix)

    def draw_plots(self, figure: Figure) -> str:
        left, right = figure.subplots(1, 2)
        for ax in (left, right):
            ax.plot([0, 1], [0, 1], ":", color=LIGHT_GRAY, lw=1)
            ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
        self._draw_roc_curves(left)
        self._draw_calibration_curve(right)
        if self._is_binary:
            event = repr(self.task.classes[1])
            curve = f"the ROC curve, which has the sensitivity and specificity for {event} at every cut-off"
            curve += "; the dot is the model's own cut-off" if len(self._rank_classes()) == 2 else ""
        else:
            curve, event = (
                "each class's ROC curve, which has its sensitivity and specificity at every cut-off",
                "a class",
            )
        return (
            f"Left: {curve}. The dotted line is chance. Right: the predicted probability of {event} against how often "
            f"it came true, in groups of samples, with {self.confidence_level} intervals. Correct probabilities lie on "
            f"the dotted line.{self.describe_plotted_repeat('The right plot shows')}"
        )

    def _draw_roc_curves(self, ax: Axes) -> None:
        y_true = self.repeats[0].y_true
        ax.set(xlabel="1 − specificity", ylabel="Sensitivity")
        if len(labels := np.unique(y_true)) < 2:
            return
        curves = [compute_roc_curves(y_true, repeat.get_roc_scores(), _FALSE_POSITIVE_RATES) for repeat in self.repeats]
        true_positive_rates = np.pad(np.mean(curves, axis=0), ((0, 0), (1, 0)))
        style: dict[str, Any] = {"lw": 1.5} if self.task.n_classes <= MAX_LISTED_ITEMS else {"lw": 0.6, "alpha": 0.6}
        lines = ax.plot(np.append(0, _FALSE_POSITIVE_RATES), true_positive_rates.T, color=BLUE, **style)
        if self._is_binary:
            ax.plot(
                1 - self.scores["specificity", 1].value, self.scores["sensitivity", 1].value, "o", color=CLASS_COLORS[1]
            )
        elif self.task.n_classes <= MAX_LISTED_ITEMS:
            for line, label in zip(lines, labels, strict=True):
                line.set(color=CLASS_COLORS[label])
            ax.legend(lines, [wrap_label(self.task.classes[label], 16) for label in labels], loc="lower right")

    def _draw_calibration_curve(self, ax: Axes) -> None:
        """Draw the first repeat. Bins are quantiles if binary, else of equal width: most probabilities are tiny."""
        indices, (events, y_prob) = self.repeats[0].indices, self.repeats[0].get_one_vs_rest_events()
        n_bins = int(np.clip(len(indices) // _SAMPLES_PER_BIN, 3, _MAX_CALIBRATION_BINS))
        fractions = np.arange(1, n_bins) / n_bins
        bin_indices = np.digitize(y_prob, np.quantile(y_prob, fractions) if self._is_binary else fractions)
        masks = [bin_indices == bin_index for bin_index in np.unique(bin_indices)]
        indices = indices.repeat(len(events) // len(indices))
        observed, low, high = np.transpose(
            [self.jackknife.estimate_proportion(indices[mask], events[mask]) for mask in masks]
        )
        expected = [y_prob[mask].mean() for mask in masks]
        ax.vlines(expected, low, high, color=BLUE, lw=0.9)
        ax.plot(expected, observed, "o-", color=BLUE, ms=4, lw=0.9)
        ax.set(xlabel="Predicted probability", ylabel="Observed share")


class RegressionPerformance(Performance[Predictions]):
    calibration_method = (
        f"The {_COVERAGE} prediction intervals were taken from held-out errors within the training samples, and "
        "allowed for the views that a sample lacked."
    )

    def format_undefined_headline(self, opening: str) -> str:
        return (
            self._format_score_sentence(opening, "a mean error", self.scores["mae"], self.get_format_spec("mae")) + "."
        )

    def get_score_descriptions(self) -> ScoreDescriptions:
        return _REGRESSION_SCORES

    def get_format_spec(self, key: ScoreKey) -> str:
        in_target_unit = key in ("rmse", "mae", "bias")
        return choose_number_format(self.scores["mae"].value) if in_target_unit else super().get_format_spec(key)

    def describe_distribution(self, y: np.ndarray) -> str:
        format_spec = choose_number_format(y.std())
        mean, std = (format_number(value, format_spec) for value in (y.mean(), y.std()))
        return f"{self.target!r} has mean {mean} and standard deviation {std}"

    def define_main_score(self) -> str:
        return f"R² is the share of the variation in {self.target!r} that the predictions explain."

    def describe_errors(self) -> list[str]:
        format_spec, bias = self.get_format_spec("mae"), self.scores["bias"]
        errors = f"The predictions were off by {format_interval(self.scores['mae'], format_spec)} on average"
        training = self.training_scores.get("mae")
        errors += f", against {format_interval(training, format_spec)} in the training cohort." if training else "."
        if bias.low > 0 or bias.high < 0:
            magnitude = format_interval(Interval(abs(bias.value), *sorted(map(abs, bias[1:]))), format_spec)
            errors += f" They were too {'low' if bias.value > 0 else 'high'} by {magnitude} on average."
        coverage = format_interval(self.scores["coverage"], ".0%")
        return [
            errors,
            f"Each prediction has a range, its prediction interval, that should contain the true value {_COVERAGE} of "
            f"the time. It did in {coverage} of the samples.",
        ]

    def draw_plots(self, figure: Figure) -> str:
        left, right = figure.subplots(1, 2)
        n_samples = len(self.repeats[0].indices)
        subset = self.repeats[0].take(np.random.default_rng(0).permutation(n_samples)[:MAX_SCATTER_POINTS])
        style: dict[str, Any] = {"s": 14 if n_samples < 500 else 6, "color": BLUE, "alpha": 0.6, "linewidths": 0}
        name, limits = wrap_label(self.target), [subset.y_true.min(), subset.y_true.max()]
        left.plot(limits, limits, ":", color=LIGHT_GRAY, lw=1)
        left.scatter(subset.y_true, subset.y_pred, **style)
        left.set(xlabel=f"Observed {name}", ylabel=f"Predicted {name}")
        if subset.bounds is not None:
            right.axhspan(*(subset.bounds - subset.y_pred[:, None]).mean(axis=0), color="#e8eef3", lw=0)
        right.axhline(0, ls=":", color=LIGHT_GRAY, lw=1)
        right.scatter(subset.y_pred, subset.y_true - subset.y_pred, **style)
        right.set(xlabel=f"Predicted {name}", ylabel="Observed minus predicted")
        note = f" {MAX_SCATTER_POINTS:,} random samples are drawn." if n_samples > MAX_SCATTER_POINTS else ""
        note += self.describe_plotted_repeat("Both plots show")
        return (
            "Left: predicted against observed values; perfect predictions lie on the dotted line. Right: the errors, "
            f"which should show no trend. The band is the mean {_COVERAGE} prediction interval.{note}"
        )


def make_performance(
    target: str,
    repeats: Sequence[Predictions],
    jackknife: Jackknife,
    schema: Mapping[str, Any],
    training_scores: Mapping[ScoreKey, Interval] | None = None,
) -> Performance[Any]:
    """Return the `Performance` for the task of `repeats`."""
    task = repeats[0].task
    performance_type: Any = task.select(
        classification=ClassificationPerformance, regression=RegressionPerformance, survival=SurvivalPerformance
    )
    return performance_type(target, repeats, jackknife, schema, training_scores or {})
