"""The report's sentences and tables on the model that is saved: its settings, its own score and its coefficients."""

from typing import Any

import numpy as np
from markupsafe import Markup

from mklstudy.analysis.formatting import format_interval
from mklstudy.analysis.held_out import SelectedPredictions, pool_repeats
from mklstudy.analysis.performance import Performance
from mklstudy.datasets.dataset import Dataset
from mklstudy.messages import pluralize
from mklstudy.models.registry import MODELS
from mklstudy.report.fragment import Fragment
from mklstudy.report.results import DatasetResults
from mklstudy.report.tables import Row, choose_number_format, make_number_cell, make_text_cell
from mklstudy.saved.coefficients import Coefficient
from mklstudy.saved.description import ModelDescription
from mklstudy.spreadsheet import format_csv
from mklstudy.studies.comparison.descriptions import describe_settings
from mklstudy.tasks.wording import get_wording

_MAX_TABLE_ROWS = 20


class SavedModelReport:
    """The findings on the saved model.

    Attributes:
        settings: The hyperparameters in the saved file as text; empty if the model has none.
        repeats: The held-out predictions of this model in every fold, whether or not the fold selected it.
    """

    def __init__(self, description: ModelDescription, results: DatasetResults, performance: Performance[Any]) -> None:
        self.description, self.results, self.performance = description, results, performance
        self.label, self.settings = results[description.model].label, describe_settings(description.settings)
        self.repeats = pool_repeats(results[description.model].splits, results.task)

    def describe_model(self) -> str:
        """Return sentences on which model is saved, and with which settings."""
        selection = f", which had the best mean inner score of the {len(self.results)}" if len(self.results) > 1 else ""
        definition = " (MKL is multiple kernel learning)" if MODELS[self.description.model].is_mkl else ""
        opening = f"The saved model is “{self.label}”{definition}{selection}. It was"
        samples = f"all {self.results.metadata.n_samples:,} samples"
        if not self.settings:
            return f"{opening} trained again on {samples}, and has no settings to tune."
        return (
            f"{opening} tuned and trained again on {samples}, so its settings can differ from those of the folds. "
            f"They are: {self.settings}."
        )

    def describe_score(self, held_out: SelectedPredictions) -> str:
        """Return sentences on the model's own held-out score, and on its relation to the headline."""
        score = format_interval(self.performance.jackknife.estimate_main_score(*self.repeats))
        sentence = f"Its own held-out {get_wording(self.results.task).headline_metric.label} is {score}"
        n_selected, n_splits = held_out.models.count(self.description.model), len(held_out.models)
        if n_selected == n_splits:
            return f"{sentence}. That is the score at the top of the page, since it predicted every fold."
        return (
            f"{sentence}. That can be optimistic, since all samples had a part in choosing it. Quote the score at the "
            f"top of the page, {format_interval(self.performance.main_score)}, for which each fold chose a model "
            f"without its held-out samples; {n_selected} of the {n_splits} folds chose this one."
        )

    def add_coefficients(self, fragment: Fragment, prefix: str, dataset: Dataset) -> Markup:
        """Add all coefficients to `fragment` as a CSV file, and return the HTML table of the largest ones."""
        if (coefficients := self.description.coefficients) is None:
            return Markup()
        path, fields = f"tables/{prefix}coefficients.csv", list(Coefficient.model_fields)
        values = ([getattr(term, field) for field in fields] for term in coefficients.terms)
        fragment.files[path] = format_csv([fields, *values]).encode()
        # The columns of a pairwise view are named after samples.
        sample_names = {dataset.columns[index] for view in dataset.pairwise for index in dataset.views[view]}
        terms = [term for term in coefficients.terms if term.column not in sample_names][:_MAX_TABLE_ROWS]
        if not coefficients.terms:
            return Markup("<p>Every coefficient is zero, so the model gives all samples the same prediction.</p>")
        caption = [
            f"The {'' if len(terms) == len(coefficients.terms) else 'largest '}coefficients: the change in the "
            f"predicted {coefficients.scale} with each column, if the others stay the same. SD is the column's "
            "standard deviation.",
            "They are shrunk towards zero and shared among correlated columns, so they describe this model, have no "
            "confidence intervals, and can differ in rank and sign from a column's association alone.",
        ]
        if not all(term.is_linear for term in terms):
            caption.append("An asterisk marks an average slope: the model transforms that column.")
        if units := dict.fromkeys(term.unit for term in terms if term.unit):
            caption.append(f"Counts are in {' or '.join(units)}.")
        if coefficients.n_zero_columns:
            caption.append(f"The model does not use {pluralize(coefficients.n_zero_columns, 'column')}.")
        caption.append(f"The file {path} has every coefficient.")
        rows = [self._make_row(term) for term in terms]
        return fragment.add_table(f"{prefix}top_coefficients", " ".join(caption), rows)

    def _make_row(self, term: Coefficient) -> Row:
        ratio_name, value = self.performance.ratio_name, term.per_unit if term.per_sd is None else term.per_sd
        change = f"{term.level!r} against {term.reference_level!r}"
        if term.sd is not None:
            change = f"1 SD ({term.sd:{choose_number_format(term.sd)}}){'' if term.is_linear else '*'}"
        per_unit = None if term.sd is None else term.per_unit
        return {
            "Column": term.column,
            **({"Class": term.outcome} if self.results.task.n_classes > 2 else {}),
            **({ratio_name: make_number_cell(float(np.exp(value)), ",.2f")} if ratio_name else {}),
            "For": make_text_cell(change),
            "Coefficient": make_number_cell(value, choose_number_format(value)),
            "Coefficient per unit": make_number_cell(per_unit, choose_number_format(term.per_unit)),
        }
