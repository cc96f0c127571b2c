"""The report section that compares the reproduced tables, tests and conclusions with those of the slides."""

from mklstudy.models.registry import MODELS
from mklstudy.report import published
from mklstudy.report.fragment import Fragment, render_template
from mklstudy.report.results import DatasetResults, StudyResults
from mklstudy.report.tables import Row
from mklstudy.studies.localized.paired_comparisons import UCI_DATASETS, PairedComparison
from mklstudy.studies.localized.toy import plot_toy_problem
from mklstudy.studies.settings import SettingsDict

_TABLES = {
    "localized_different_kernels": ("Different kernels", ("svm_p", "svm_g", "mkl_pg", "lmkl_pg")),
    "localized_same_kernels": ("Copies of one kernel", ("svm_l", "lmkl_lll")),
}
_TESTS_CAPTION = (
    "Localized MKL against its baseline, as wins, ties and losses, with the slides' outcome in brackets. A win is "
    "higher accuracy or fewer support vectors. The F test is the combined 5×2 cv test on each data set, Direct "
    "compares the means, and Wilcoxon's test is across the data sets. In both tests, a tie is a difference that is "
    "not significant."
)


def build_section(fragment: Fragment, results: StudyResults, settings: SettingsDict) -> str:
    """Add the summary, claims, tables and figures to `fragment`, and return the section's HTML."""
    reference, tables, all_rows, summary = published.read_published_results(__package__), {}, [], ""
    for name, (title, models) in _TABLES.items():
        rows = [_make_result_row(dataset, models, reference) for dataset in results if set(dataset) & set(models)]
        caption = f"{title}: test accuracy and support vectors (SV), in percent, beside the slides'."
        tables[title] = fragment.add_table(name, caption, rows)
        all_rows += rows
    if counts := published.count_agreements(all_rows):
        n_different = counts[published.Agreement.DIFFERENT]
        summary = (
            f"Of {counts.total()} figures that the slides give for these data sets, ours are within sampling noise of "
            f"{counts.total() - n_different} and differ from {n_different}."
        )
        link = {"id": "localized", "title": "The slides"}
        fragment.summary_html = render_template("studies/summary.html", text=summary, **link)
    published_tests = published.read_published_table(__package__, "published_tests.csv")
    comparisons = [PairedComparison(results, row, settings["alpha"]) for row in published_tests]
    test_rows = [comparison.make_row() for comparison in comparisons if len(comparison.gains)]
    fragment.claims = [comparison.evaluate_claim(settings["margin"]) for comparison in comparisons]
    dataset_names = {dataset.name for dataset in results.select_datasets()}
    return render_template(
        "studies/localized/section.html",
        summary=summary,
        settings=settings,
        tables=tables,
        n_benchmarks=len(UCI_DATASETS),
        missing_benchmarks=[name for name in UCI_DATASETS if name not in dataset_names],
        tests=fragment.add_table("localized_tests", _TESTS_CAPTION, test_rows),
        claims=fragment.claims,
        toy=plot_toy_problem(fragment, settings["C"], settings["seed"]),
        notices=fragment.add_table("localized_notices", "Models that failed or warned.", results.collect_notices()),
    )


def _make_result_row(dataset: DatasetResults, models: tuple[str, ...], reference: published.PublishedResults) -> Row:
    row: dict[str, object] = {"Data set": dataset.name}
    for model in (model for model in models if model in dataset):
        result, published_row = dataset[model], reference.get((dataset.name, model), {})
        for heading, column, published_column, n_samples in (
            ("accuracy", "accuracy", "accuracy_percent", result.confusion_matrices[0].sum()),
            ("SV", "support_fraction", "support_vectors_percent", result.compute_mean("n_train")),
        ):
            row[f"{MODELS[model].label} {heading}"] = published.make_comparison_cell(
                result.compute_mean(column), published_row.get(published_column), n_samples, digits=2, scale=100
            )
    return row
