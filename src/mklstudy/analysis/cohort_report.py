"""The report's sentences, tables and figures on the covariates and the site."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from markupsafe import Markup

from mklstudy.analysis.baselines import MAX_SITE_FOLDS
from mklstudy.analysis.formatting import format_interval, join_quoted, make_interval_cell
from mklstudy.analysis.intervals import Interval, Jackknife
from mklstudy.analysis.records import CohortFindings, CohortModel, GainVerdict
from mklstudy.analysis.site_scores import MIN_SITE_SAMPLES, SiteJackknife, SiteScores
from mklstudy.analysis.view_report import describe_baseline
from mklstudy.datasets.dataset import Dataset
from mklstudy.report.figures import (
    CLASS_COLORS,
    LIGHT_GRAY,
    PHONE_WIDTH,
    create_figure,
    export_figure,
    natural_argsort,
    set_row_labels,
    wrap_label,
)
from mklstudy.report.fragment import Fragment, render_template
from mklstudy.report.tables import format_number
from mklstudy.tasks.findings.predictions import Predictions
from mklstudy.tasks.wording import get_wording

_MAX_PLOTTED_SITES = 20
_DIFFERENCE_FORMAT = "+.3f"
_MEAN_LABEL = "Mean of the sites"
_NO_SCORES = SiteScores({}, None)


class CohortReport:
    """The findings on the covariates and the site.

    Attributes:
        within_site: The scores of the headline's predictions, `repeats`, within the sites.
        site_left_out: The scores within the sites of models that were trained on other sites.
    """

    def __init__(
        self, dataset: Dataset, cohort: CohortFindings, repeats: Sequence[Predictions], jackknife: Jackknife
    ) -> None:
        self.dataset, self.cohort, self._wording = dataset, cohort, get_wording(dataset.task)
        self._metric, self._baseline = self._wording.headline_metric.label, describe_baseline(dataset)
        self._headline_score = jackknife.estimate_main_score(repeats[0])
        self.within_site = self.site_left_out = _NO_SCORES
        if dataset.sites is not None:
            site_jackknife = SiteJackknife(jackknife.cv_groups, jackknife.alpha)
            self.within_site = site_jackknife.estimate_site_scores(repeats, dataset.sites)
            for record in (record for record in cohort.held_out if record.model == CohortModel.SITE_LEFT_OUT):
                # No sample of a site trains the model that predicts it, as for an external cohort.
                self.site_left_out = replace(site_jackknife, cross_validated=False).estimate_site_scores(
                    [record.to_predictions(dataset)], dataset.sites
                )

    def _exceeds_chance(self, score: Interval | None) -> bool:
        return score is not None and score.low > self._wording.chance_score

    def _format_score(self, score: Interval) -> str:
        return f"{self._wording.headline_phrase} of {format_interval(score)}"

    def list_warnings(self) -> list[str]:
        """Return a warning if the site may explain the headline's score."""
        if self.cohort.is_target_fixed:
            return [
                "All samples of a site have the same outcome, so nothing can separate the outcome from the site. "
                "The score above may only show that the measurements differ between the sites."
            ]
        scores = (self.cohort.scores.get(CohortModel.SITE), self._headline_score)
        if all(map(self._exceeds_chance, scores)) and not self._exceeds_chance(self.within_site.mean):
            return [
                "The outcome differs between the sites, and the predictions were not shown to beat chance among "
                "samples of the same site. The score above may come from recognising the site."
            ]
        return []

    def describe_gain(self) -> list[str]:
        """Return sentences on the score of the covariates and the site, and on the gain from the views."""
        if self.cohort.is_target_fixed:
            return []
        if not (gain := self.cohort.gain):
            return [f"There are too few samples to test whether the measurements improve on {self._baseline}."]
        sentences = []
        if covariate_score := self.cohort.scores.get(CohortModel.COVARIATES):
            names = join_quoted([self.dataset.columns[index] for index in self.dataset.covariates])
            sentences.append(f"The covariates ({names}) alone give {self._format_score(covariate_score)}.")
        if joint_score := self.cohort.scores.get(CohortModel.COVARIATES_AND_SITE):
            sentences.append(f"Together with the site they give {format_interval(joint_score)}.")
        conclusion = {
            GainVerdict.IMPROVES: "The measurements improve on {baseline}",
            GainVerdict.NOT_SHOWN: "The measurements were not shown to improve on {baseline}",
            GainVerdict.UNCONFIRMED: "The measurements raise the score, but may only be standing in for {baseline}",
            GainVerdict.NOT_TESTED: "No gain over {baseline} could be shown here, even by a perfect prediction",
        }[gain.verdict].format(baseline=self._baseline)
        before, after = (format_number(score.value, "z.3f") for score in (gain.baseline_score, gain.full_score))
        return [
            *sentences,
            f"{conclusion}: adding the measurements took the {self._metric} from {before} to {after}, "
            f"a change of {format_interval(gain.difference, _DIFFERENCE_FORMAT)}.",
            "This test uses a model of its own, so its scores can differ from the one at the top.",
        ]

    def describe_sites(self) -> list[str]:
        """Return sentences on the score of the site alone, within the sites, and with each site left out."""
        if self.dataset.sites is None or self.cohort.is_target_fixed:
            return []
        n_sites, sentences = len(self.dataset.site_names), [self._describe_site_count()]
        if site_score := self.cohort.scores.get(CohortModel.SITE):
            sentences.append(f"Knowing only the site gives {self._format_score(site_score)}.")
        if not self.within_site.mean:
            return [*sentences, "No site can be scored by itself: each is too small or has only one outcome."]
        for scores, opening in (
            (self.within_site, "Among samples of the same site, the predictions have"),
            (self.site_left_out, "At a site that the model was not trained on, they have"),
        ):
            if scores.mean:
                n_scored = len(scores.by_site)
                scope = "" if n_scored == n_sites else f", in the {n_scored:,} of {n_sites:,} sites that can be scored"
                sentences.append(f"{opening} on average {self._format_score(scores.mean)}{scope}.")
            else:
                sentences.append("No site could be predicted from the others, which have too few usable samples.")
        return sentences

    def _describe_site_count(self) -> str:
        column = self.dataset.schema.get("site")
        source = f" (column {column!r})" if column else ""
        return f"The samples come from {len(self.dataset.site_names):,} sites{source}."

    def describe_methods(self) -> list[str]:
        """Return the sentences of the methods paragraph."""
        sentences = [
            "The baseline was the best of multiple kernel learning and penalised linear and spline models on "
            f"{self._baseline}. We compared it, in the same folds, with multiple kernel learning on these and the "
            "views. A gain required an interval above zero, and predictions that remained associated with the target "
            "after adjustment.",
            f"To adjust for {self._baseline}, we regressed both the target and the tested variable on indicators, "
            "cubic splines, and forward-selected steps and interactions. The null distribution of the columns' "
            "statistics came from random signs of the target's residuals, one for each independent sample or group.",
        ]
        if self.dataset.sites is not None:
            sentences.append("The site was not a predictor of the final model.")
        if self.site_left_out.mean:
            unit = "each site" if len(self.dataset.site_names) <= MAX_SITE_FOLDS else f"{MAX_SITE_FOLDS} sets of sites"
            sentences.append(
                f"We left out {unit} in turn, predicted it by multiple kernel learning on the others, and averaged the "
                "scores within the sites, weighted by size."
            )
        return sentences

    def render_section(self, fragment: Fragment, prefix: str) -> Markup:
        """Add the tables and the figure to `fragment`, and return the HTML of the sections."""
        has_site_scores = self.within_site.mean is not None
        return render_template(
            "analysis/cohort_findings.html",
            report=self,
            prefix=prefix,
            baseline=self._baseline,
            max_site_folds=MAX_SITE_FOLDS,
            gain_table=self._add_gain_table(fragment, prefix),
            site_figure=self._add_site_figure(fragment, prefix) if has_site_scores else "",
            site_table=self._add_site_table(fragment, prefix),
        )

    def _add_gain_table(self, fragment: Fragment, prefix: str) -> Markup:
        if not (gain := self.cohort.gain):
            return Markup()
        labels = {
            CohortModel.COVARIATES: "The covariates",
            CohortModel.SITE: "The site",
            CohortModel.COVARIATES_AND_SITE: "The covariates and the site",
            CohortModel.FULL: f"The views with {self._baseline}",
        }
        cells = {labels[model]: make_interval_cell(score) for model, score in self.cohort.scores.items()}
        cells["Gain from the views"] = make_interval_cell(gain.difference, _DIFFERENCE_FORMAT)
        rows = [{"Predictors": label, self._metric: cell} for label, cell in cells.items()]
        caption = "Held-out scores in the same folds. The gain is the difference between the two rows above it."
        return fragment.add_table(f"{prefix}gain", caption, rows)

    def _list_site_rows(self, sites: Sequence[int]) -> list[tuple[str, Interval | None, Interval | None]]:
        """Return the label and the two scores of the mean, and of each of `sites`."""
        names, within, left_out = self.dataset.site_names, self.within_site, self.site_left_out
        rows = [(names[site], within.by_site.get(site), left_out.by_site.get(site)) for site in sites]
        return [(_MEAN_LABEL, within.mean, left_out.mean), *rows]

    def _add_site_table(self, fragment: Fragment, prefix: str) -> Markup:
        if self.dataset.sites is None:
            return Markup()
        sites = natural_argsort(self.dataset.site_names)
        sizes = np.bincount(self.dataset.sites, minlength=len(sites))
        row_sizes = [int(sizes[list(self.within_site.by_site)].sum()), *sizes[sites].tolist()]
        rows = [
            {
                "Site": label,
                "Samples": size,
                f"{self._metric} within the site": make_interval_cell(within),
                f"{self._metric} with the site left out": make_interval_cell(left_out),
            }
            for size, (label, within, left_out) in zip(row_sizes, self._list_site_rows(sites), strict=True)
        ]
        caption = (
            f"The mean is weighted by size. A dash means fewer than {MIN_SITE_SAMPLES} samples, no variation in the "
            "outcome, or other sites that cannot train a model."
        )
        return fragment.add_table(f"{prefix}sites", caption, rows[0 if self.within_site.mean else 1 :])

    def _add_site_figure(self, fragment: Fragment, prefix: str) -> Markup:
        assert self.dataset.sites is not None
        sizes = np.bincount(self.dataset.sites)
        largest = sorted(self.within_site.by_site, key=lambda site: -sizes[site])[:_MAX_PLOTTED_SITES]
        sites = [site for site in natural_argsort(self.dataset.site_names) if site in largest]
        labels, *series = zip(*self._list_site_rows(sites), strict=True)
        figure = create_figure(1.1 + 0.35 * len(labels), PHONE_WIDTH)
        ax = figure.add_subplot()
        ax.axvline(self._wording.chance_score, ls=":", color=LIGHT_GRAY, lw=1)
        styles = (("Within the site", "o", -0.13), ("Site left out of training", "s", 0.13))
        for intervals, (label, marker, offset), color in zip(series, styles, CLASS_COLORS, strict=False):
            if points := [(row + offset, *interval) for row, interval in enumerate(intervals) if interval]:
                rows, values, lows, highs = zip(*points, strict=True)
                ax.hlines(rows, lows, highs, color=color)
                ax.plot(values, rows, marker, color=color, label=label)
        set_row_labels(ax, [wrap_label(label) for label in labels])
        ax.set_xlabel(self._metric)
        figure.legend(loc="outside upper right", ncols=2)
        caption = f"The {self._metric} among the samples of each site, with its interval. The dotted line is chance."
        if len(sites) < len(self.within_site.by_site):
            caption += f" These are the {len(sites)} largest sites."
        return fragment.add_figure(f"{prefix}sites", caption, export_figure(figure))
