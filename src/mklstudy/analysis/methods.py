"""A methods paragraph for a paper, generated from the settings and results of a run."""

from collections import defaultdict
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from mklstudy import __version__
from mklstudy.analysis.formatting import join_quoted, join_words
from mklstudy.analysis.performance import Performance
from mklstudy.analysis.records import Explanation
from mklstudy.analysis.saved_model_report import SavedModelReport
from mklstudy.analysis.stability import N_PERMUTATIONS, SIGNIFICANCE_LEVEL
from mklstudy.messages import pluralize
from mklstudy.models.registry import MODELS
from mklstudy.report.results import DatasetResults
from mklstudy.tasks.metrics import METRICS
from mklstudy.user_data.summary import InputSummary

_REFERENCES = {
    "nested": "Varma S, Simon R. Bias in error estimation when using cross-validation for model selection. "
    "BMC Bioinformatics. 2006;7:91.",
    "jackknife": "Efron B. The Jackknife, the Bootstrap and Other Resampling Plans. Philadelphia: SIAM; 1982.",
    "overlap": "Bengio Y, Grandvalet Y. No unbiased estimator of the variance of K-fold cross-validation. "
    "J Mach Learn Res. 2004;5:1089–1105.",
    "mkl": "Gönen M, Alpaydın E. Multiple kernel learning algorithms. J Mach Learn Res. 2011;12:2211–2268.",
    "gp": "Rasmussen CE, Williams CKI. Gaussian Processes for Machine Learning. Cambridge, MA: MIT Press; 2006.",
    "max-T": "Westfall PH, Young SS. Resampling-Based Multiple Testing: Examples and Methods for p-Value "
    "Adjustment. New York: Wiley; 1993.",
    "c-index": "Harrell FE, Lee KL, Mark DB. Multivariable prognostic models. Stat Med. 1996;15:361–387.",
    "brier": "Graf E, Schmoor C, Sauerbrei W, Schumacher M. Assessment and comparison of prognostic classification "
    "schemes for survival data. Stat Med. 1999;18:2529–2545.",
    "cox": "Cox DR. Regression models and life-tables. J R Stat Soc B. 1972;34:187–220.",
    "kaplan-meier": "Kaplan EL, Meier P. Nonparametric estimation from incomplete observations. "
    "J Am Stat Assoc. 1958;53:457–481.",
    "net benefit": "Vickers AJ, Elkin EB. Decision curve analysis: a novel method for evaluating prediction models. "
    "Med Decis Making. 2006;26:565–574.",
    "scikit-learn": "Pedregosa F, et al. Scikit-learn: machine learning in Python. "
    "J Mach Learn Res. 2011;12:2825–2830.",
    "scikit-survival": "Pölsterl S. scikit-survival: a library for time-to-event analysis built on top of "
    "scikit-learn. J Mach Learn Res. 2020;21(212):1–6.",
    "snakemake": "Mölder F, et al. Sustainable data analysis with Snakemake. F1000Research. 2021;10:33.",
}


class MethodsSection:
    """The paragraphs of a methods section, and the works that they cite in order of first citation.

    Attributes:
        sentences: The last of `paragraphs`.
    """

    def __init__(self) -> None:
        self.sentences: list[str] = []
        self.paragraphs = [self.sentences]
        self.references: list[str] = []

    def start_paragraph(self) -> None:
        """Make `sentences` a new, empty paragraph."""
        self.sentences = []
        self.paragraphs.append(self.sentences)

    def cite_reference(self, key: str) -> str:
        """Return the number of `_REFERENCES[key]` in brackets."""
        if _REFERENCES[key] not in self.references:
            self.references.append(_REFERENCES[key])
        return f"[{self.references.index(_REFERENCES[key]) + 1}]"

    def format_text(self) -> str:
        """Return the paragraphs and their references as plain text."""
        references = [f"[{number}] {reference}" for number, reference in enumerate(self.references, start=1)]
        return "\n".join([*(" ".join(sentences) + "\n" for sentences in self.paragraphs), *references, ""])

    def add_normalization(self, views: Sequence[str], method: str) -> None:
        """Describe the normalisation of the counts in `views`. `method` is a clause whose subject is the counts."""
        subject = f"counts of {join_quoted(views)}" if views else "counts"
        self.sentences.append(f"To correct for sequencing depth, the {subject} {method}.")

    def add_intervals(self, performance: Performance) -> None:
        """Describe how the confidence intervals were computed."""
        blocks = "whole groups" if performance.is_grouped else "blocks of samples"
        sentence = f"We took {performance.confidence_level} confidence intervals from a jackknife over {blocks} "
        sentence += self.cite_reference("jackknife")
        if performance.jackknife.cross_validated:
            sentence += ", widened by a factor found by simulation, since overlapping training folds correlate the "
            sentence += f"errors {self.cite_reference('overlap')}"
        self.sentences.append(f"{sentence}.")

    def add_explanation(self, explanation: Explanation, n_samples: int, performance: Performance) -> None:
        """Describe how the views and columns of a dataset of `n_samples` were assessed."""
        if not (explanation.views or explanation.columns):
            return
        cite = self.cite_reference
        subjects = join_words([name for name in ("views", "columns") if getattr(explanation, name)])
        subset = f", on {explanation.n_samples:,} of the samples," if explanation.n_samples < n_samples else ""
        self.sentences.append(
            f"The {subjects} were assessed by {explanation.n_folds}-fold cross-validation{subset} of multiple "
            f"kernel learning {cite('mkl')}: stacked Gaussian processes {cite('gp')} with linear, "
            "Gaussian and Laplacian kernels, whose weights were learned from the marginal likelihood."
        )
        if performance.explanation_method:
            self.sentences.append(performance.explanation_method)
        if explanation.views:
            ablation = f", and we left out {explanation.ablation_scope} in turn" if explanation.has_ablation else ""
            predictors = "with the baseline" if explanation.cohort else "alone"
            self.sentences.append(
                f"Each view was fitted {predictors} on the samples that had it{ablation}, with Bonferroni's correction."
            )
        if explanation.columns and not explanation.columns.is_testable:
            self.sentences.append("The columns were ranked but not tested, for lack of independent samples.")
        elif explanation.columns:
            resampling = "sign flips of whole groups" if performance.is_grouped else "permutations of the target"
            resampling = "sign flips of the adjusted target" if explanation.cohort else resampling
            self.sentences.append(
                "A column was called stable if its weakest association with the target in any training fold exceeded "
                f"the largest of any column under {N_PERMUTATIONS} {resampling}, at a family-wise level of "
                f"{SIGNIFICANCE_LEVEL:g} {cite('max-T')}. Stable columns were ranked by their share in that model's "
                "held-out predictions."
            )

    def add_software(self, results: DatasetResults, performance: Performance) -> None:
        """Name the versions of the software, and the random seed."""
        has_baselines = any(model in MODELS and not MODELS[model].is_mkl for model in results)
        names = filter(None, ["scikit-learn", performance.baseline_library if has_baselines else ""])
        libraries = ", ".join(f"{name} {version(name)} {self.cite_reference(name)}" for name in names)
        self.sentences.append(
            f"We used mklstudy {__version__}, with {libraries} and Snakemake {version('snakemake')} "
            f"{self.cite_reference('snakemake')}; the random seed was {results.first_result.record.options['seed']}."
        )


def describe_comparison(
    results: DatasetResults,
    performance: Performance,
    saved: SavedModelReport | None,
    data_description: str,
    missing_views: str,
) -> MethodsSection:
    """Return the methods of a model comparison, up to the final model.

    Args:
        data_description: A phrase that names the samples, covariates and views.
        missing_views: A sentence on the views that some samples lack, or "".
    """
    methods, n_repeats = MethodsSection(), len(performance.repeats)
    cite, record = methods.cite_reference, results.first_result.record
    methods.sentences.append(f"We predicted {performance.target_phrase} in {data_description}.")
    if missing_views:
        methods.sentences.append(f"{missing_views} We kept those samples, and treated the values as missing.")
    _add_inputs(methods, results.metadata.notes)
    methods.start_paragraph()
    methods.sentences += [
        f"Performance was estimated by nested, stratified {len(record.splits) // n_repeats}-fold cross-validation "
        f"{cite('nested')}{f', repeated {n_repeats} times' if n_repeats > 1 else ''}"
        f"{'; samples of one group, and near-duplicates, stayed in one fold' if performance.is_grouped else ''}.",
    ]
    _add_tuning(methods, results, performance)
    methods.sentences += performance.describe_scoring(cite)
    methods.add_intervals(performance)
    if saved:
        selection = ", which had the best mean inner score. It was" if len(results) > 1 else ","
        settings = f" ({saved.settings})" if saved.settings else ""
        methods.sentences.append(
            f"The final model was “{saved.label}”{selection} {'tuned and ' if settings else ''}fitted on all "
            f"{results.metadata.n_samples:,} samples{settings}."
        )
    return methods


def _add_inputs(methods: MethodsSection, notes: dict[str, Any]) -> None:
    """Describe the rows and columns that were dropped, the normalisation, and the sites."""
    inputs = InputSummary.from_notes(notes)
    if reasons := [f"{pluralize(entry['count'], 'row')} ({entry['reason']})" for entry in notes["rows_left_out"]]:
        methods.sentences.append(f"We excluded {join_words(reasons)}.")
    names_by_reason = defaultdict(list)
    for column in inputs.dropped_columns:
        names_by_reason["by choice" if column.is_ignored else column.reason].append(column.name)
    if phrases := [f"{join_quoted(names)} ({reason})" for reason, names in names_by_reason.items()]:
        count = pluralize(inputs.n_dropped_columns, "column")
        methods.sentences.append(f"We excluded {count} from the predictors: {join_words(phrases)}.")
    for counts in inputs.normalized:
        methods.add_normalization(counts.views, counts.method)
    if site := inputs.site:
        sites = (
            f"{len(site.sample_counts):,} {f'batches, one per {site.period} of' if site.period else 'sites, given by'}"
        )
        methods.sentences.append(f"The samples came from {sites} {site.column!r}.")


def _add_tuning(methods: MethodsSection, results: DatasetResults, performance: Performance) -> None:
    labels, record = [result.label for result in results.values()], results.first_result.record
    max_samples, n_inner_folds = record.options["tuning_rows"], record.options["inner_folds"]
    subset = f" of about {max_samples:,} training samples" if record.splits[0].n_train > max_samples else ""
    methods.sentences.append(
        "Scaling, encoding and imputation were fitted on each fold's training samples alone, and settings were tuned "
        f"for {METRICS[results.first_result.metric_name].label} on up to {n_inner_folds} inner folds{subset}."
    )
    if record.options["undersample"] and results.task.supports_undersampling:
        methods.sentences.append("Each class of the training samples was cut down to the size of the smallest.")
    if len(labels) > 1:
        methods.sentences.append(
            f"We compared {len(labels)} models ({'; '.join(labels)}), and in each outer fold the one with the best "
            "inner score predicted the held-out samples."
        )
    else:
        methods.sentences.append(f"The model was: {labels[0]}.")
    if any(MODELS[model].is_mkl for model in results):
        methods.sentences.append(f"MKL stands for multiple kernel learning {methods.cite_reference('mkl')}.")
    methods.sentences.append(performance.calibration_method)
