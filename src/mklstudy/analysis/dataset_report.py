"""The findings on a user's dataset, as the fragment that opens the report."""

from typing import Any

import numpy as np
from markupsafe import Markup

from mklstudy.analysis.cohort_report import CohortReport
from mklstudy.analysis.column_report import ColumnReport
from mklstudy.analysis.formatting import join_quoted, join_words
from mklstudy.analysis.held_out import SelectedPredictions
from mklstudy.analysis.held_out_table import format_held_out_csv
from mklstudy.analysis.intervals import Jackknife
from mklstudy.analysis.methods import describe_comparison
from mklstudy.analysis.prediction_table import describe_missing_views
from mklstudy.analysis.records import Explanation, GainVerdict, SampleMap
from mklstudy.analysis.saved_model_report import SavedModelReport
from mklstudy.analysis.summary import add_summary
from mklstudy.analysis.view_report import ViewReport
from mklstudy.datasets.dataset import COVARIATE_VIEW, Dataset
from mklstudy.datasets.storage import load_dataset
from mklstudy.evaluation.splits import compute_cv_groups
from mklstudy.messages import pluralize
from mklstudy.report.figures import PHONE_WIDTH, create_figure, export_figure, wrap_label
from mklstudy.report.fragment import Fragment, render_template
from mklstudy.report.results import DatasetResults
from mklstudy.saved.description import ModelDescription
from mklstudy.tasks.findings.performance import make_performance
from mklstudy.tasks.findings.target_display import scatter_by_target
from mklstudy.tasks.wording import get_wording

_MAX_NAMED_COLUMNS = 3


class DatasetReport:
    """The findings on one dataset. `results` must not be empty; a failure can leave out the other inputs.

    Attributes:
        saved, cohort, views, columns: The findings on each topic; None if it was not assessed.
    """

    def __init__(
        self,
        results: DatasetResults,
        explanation: Explanation | None,
        saved_model: ModelDescription | None,
        settings: dict[str, Any],
    ) -> None:
        self.results, self.explanation, self.prefix = results, explanation, f"findings_{results.slug}_"
        self.dataset = dataset = load_dataset(results.data_path)
        self.held_out = SelectedPredictions({name: result.record for name, result in results.items()}, dataset.task)
        repeats, jackknife = self.held_out.repeats, Jackknife(compute_cv_groups(dataset), settings["alpha"])
        self.performance = make_performance(dataset.schema["target"], repeats, jackknife, dataset.schema)
        self.saved = SavedModelReport(saved_model, results, self.performance) if saved_model else None
        cohort, ranking = (explanation.cohort, explanation.columns) if explanation else (None, None)
        self.cohort = CohortReport(dataset, cohort, repeats, jackknife) if cohort else None
        self.views = ViewReport(dataset, explanation, settings["margin"]) if explanation else None
        self.columns = ColumnReport(dataset, ranking) if ranking else None
        self._samples = self.performance.describe_samples(dataset.groups, dataset.schema["groups"])
        self._predictors = _describe_predictors(dataset)
        self._missing_views = describe_missing_views(dataset.values, dataset.views)

    def write(self, fragment: Fragment) -> None:
        """Add the summary, the sections and their files to `fragment`."""
        performance, explanation, prefix = self.performance, self.explanation, self.prefix
        data_description = f"{self._samples} from {self._predictors}"
        methods = describe_comparison(self.results, performance, self.saved, data_description, self._missing_views)
        methods.start_paragraph()
        methods.sentences += self.cohort.describe_methods() if self.cohort else []
        if explanation:
            methods.add_explanation(explanation, self.results.metadata.n_samples, performance)
        methods.add_software(self.results, performance)
        fragment.title = performance.format_title(self.results.name)
        fragment.files[f"{prefix}methods.txt"] = methods.format_text().encode()
        fragment.files[f"tables/{prefix}held_out.csv"] = self._format_held_out_csv().encode()
        alarms = self.cohort.list_warnings() if self.cohort else []
        add_summary(
            fragment,
            performance,
            opening="In samples that the model had not seen",
            alarms=alarms + (self.views.list_missingness_warnings(performance.main_score) if self.views else []),
            answers=self._answer_questions(),
            warnings=self.results.metadata.notes["warnings"],
            figure=performance.add_figure(fragment, prefix),
        )
        fragment.html = render_template(
            "analysis/dataset.html",
            **vars(self),
            fragment=fragment,
            procedure=_describe_procedure(self.results, self.held_out),
            sample_map=explanation and _add_sample_map(fragment, prefix, self.dataset, explanation.sample_map),
            methods=methods,
        )

    def _answer_questions(self) -> dict[str, list[str]]:
        performance, cohort, views = self.performance, self.cohort, self.views
        answers = {
            "What was studied?": [
                f"There are {self._samples}.",
                *performance.describe_target(),
                f"The prediction is from {self._predictors}.",
                self._missing_views,
            ]
        }
        if cohort:
            answers["What do the measurements add?"] = cohort.describe_gain()
            answers["Is it the site?"] = cohort.describe_sites()
        answers["How accurate is it?"] = performance.describe_errors()
        if views and views.views:
            answers["Which views matter?"] = [views.describe_verdicts(), views.describe_combination(is_brief=True)]
        if self.columns:
            answers["Which columns matter?"] = [self.columns.describe_stable_columns(), self._qualify_stable_columns()]
        return answers | {"What does it assume?": performance.list_limitations()}

    def _qualify_stable_columns(self) -> str:
        """Return a sentence that reconciles a stable column with a prediction or a gain that is not significant."""
        gain = self.cohort.cohort.gain if self.cohort else None
        is_predictive = self.performance.main_score.low > get_wording(self.dataset.task).chance_score
        if not (self.columns and any(self.columns.statistics.is_stable)):
            return ""
        if gain.verdict != GainVerdict.NOT_SHOWN if gain else is_predictive:
            return ""
        return (
            "An association takes fewer samples to show than a better prediction does, so the two findings can differ."
        )

    def _format_held_out_csv(self) -> str:
        cohort = self.explanation.cohort if self.explanation else None
        return format_held_out_csv(
            self.dataset,
            self.performance.jackknife.cv_groups,
            self.held_out,
            self.saved.repeats if self.saved else [],
            cohort.held_out if cohort else [],
        )


def _describe_predictors(dataset: Dataset) -> str:
    """Return a phrase on the covariates, the views and their sizes."""
    phrases = []
    for name, columns in dataset.views.items():
        if dataset.covariates and name == COVARIATE_VIEW:
            continue
        content = (
            f"a {dataset.pairwise[name]} matrix" if name in dataset.pairwise else pluralize(len(columns), "column")
        )
        if name == dataset.schema.get("remainder_view"):  # The user did not name this view, so its columns are listed.
            content = join_quoted([dataset.columns[index] for index in columns], _MAX_NAMED_COLUMNS)
        phrases.append(f"{name!r} ({content})")
    if not phrases:
        return pluralize(len(dataset.columns), "column")
    views = (
        f"{len(phrases):,} views (sets of measurements): " if len(phrases) > 1 else "one view (a set of measurements): "
    )
    covariates = join_quoted([dataset.columns[index] for index in dataset.covariates])
    baseline = f"the covariate{'s' * (len(dataset.covariates) > 1)} {covariates}, and from " if covariates else ""
    return f"{baseline}{views}{join_words(phrases)}"


def _describe_procedure(results: DatasetResults, held_out: SelectedPredictions) -> list[str]:
    n_splits, n_repeats = len(held_out.splits), len(held_out.repeats)
    sentences = [
        f"The samples were split into {n_splits // n_repeats} parts, called folds. Each fold was held out in turn, and "
        "predicted by a model that was trained on the others."
    ]
    if n_repeats > 1:
        sentences.append(f"This cross-validation was repeated {n_repeats} times, which gives {n_splits} folds in all.")
    if len(results) > 1:
        sentences.append(
            f"Each time, {len(results)} models were compared within the training samples, and the one with the best "
            f"{results.first_result.metric.label} there (its inner score) predicted the fold. The scores below thus "
            "test that choice too."
        )
    if results.failed:
        sentences.append(f"The scores leave out what failed: {join_words(results.failed)}.")
    return [*sentences, "Expect these scores for new samples of the same source; other sources often score lower."]


def _add_sample_map(fragment: Fragment, prefix: str, dataset: Dataset, sample_map: SampleMap) -> Markup:
    points, y = np.array(sample_map.points), dataset.labels[sample_map.sample_indices]
    figure, title = create_figure(3.8, PHONE_WIDTH), wrap_label(dataset.schema["target"])
    ax = figure.add_subplot()
    scatter_by_target(dataset.task, ax, points, y, title, s=20 if len(points) < 500 else 9, alpha=0.75, linewidths=0)
    x_ratio, y_ratio = sample_map.variance_ratios
    ax.set(xlabel=f"Component 1 ({x_ratio:.0%} of the variance)", ylabel=f"Component 2 ({y_ratio:.0%} of the variance)")
    caption = (
        "A map of the samples, on which those that automatic MKL finds alike lie close (the first two principal "
        "components of its kernel). Look for batches and outliers; the target can be predictable and still not show "
        "in two dimensions."
    )
    return fragment.add_figure(f"{prefix}samples", caption, export_figure(figure))
