"""The report section that reproduces the thesis, judges its claims and takes up its future work."""

from collections.abc import Sequence

from mklstudy.report import published
from mklstudy.report.fragment import Fragment, render_template
from mklstudy.report.published import PublishedResults
from mklstudy.report.results import DatasetResults, StudyResults
from mklstudy.report.tables import Row, format_duration
from mklstudy.studies.settings import SettingsDict
from mklstudy.studies.thesis import figures, follow_up, origins, tables
from mklstudy.studies.thesis.claims import ClaimEvaluator
from mklstudy.studies.thesis.settings import THESIS_DATASETS

_CAPTIONS = {
    "4_1": "Table 4.1. Fits in each model's tuning grid.",
    "4_2": "Table 4.2. The data sets.",
    "5_10": "Table 5.10. Generations of each genetic search, which the thesis stopped after 11 hours, and its time.",
    "repeats": "Mean test F1 over the repeats, with the lowest and the highest in brackets.",
    "controls": (
        "The genetic search against equal (uniform) and random weights, with the same kernels, splits and tuning of C: "
        "the difference in test F1, in points with its interval, and the share of test rows with the same prediction."
    ),
    "normalization": (
        "The search with and without normalised kernels, in points with their intervals. The fitness gain is the best "
        "fitness in the last quarter of the generations minus that in the first quarter."
    ),
    "future_work": (
        "The open questions of the thesis's section 6.1. Kernels by type and the squared sum use normalised kernels, "
        "as does the search that they are compared with."
    ),
    "notices": "Models that failed or warned.",
}


def build_section(fragment: Fragment, results: StudyResults, settings: SettingsDict) -> str:
    """Add the summary, claims, tables and figures to `fragment`, and return the section's HTML."""
    reference, datasets = published.read_published_results(__package__), results.select_datasets()
    searched, alpha, margin = results.select_datasets("mkl_genetic"), settings["alpha"], settings["margin"]
    # Table 4.2, and the number of the table that has each dataset's scores.
    sizes = {row["dataset"]: row for row in published.read_published_table(__package__, "published_sizes.csv")}
    result_tables, all_rows = {}, []
    for dataset in datasets:
        rows = [tables.make_result_row(dataset[model], reference.get((dataset.name, model), {})) for model in dataset]
        caption = f"{dataset.name}, on the {len(dataset.first_result.splits[0].y_true)} test rows of the first split."
        table_number = sizes.get(dataset.name, {}).get("table")
        caption = f"Table {table_number}. {caption}" if table_number else f"{caption} The thesis has no table for it."
        result_tables[dataset.name] = fragment.add_table(f"thesis_{dataset.slug}", caption, rows)
        all_rows += rows
    if summary := _summarize_agreement(results, reference, all_rows):
        fragment.summary_html = render_template("studies/summary.html", id="thesis", title="The thesis", text=summary)
    fragment.claims = ClaimEvaluator(datasets, reference, alpha, margin).evaluate_claims()
    rows_by_table: dict[str, Sequence[Row]] = {
        "4_1": tables.make_tuning_rows(results),
        "4_2": [tables.make_size_row(dataset, sizes.get(dataset.name)) for dataset in datasets],
        "5_10": tables.make_search_rows(results, reference),
        "repeats": tables.make_repeat_rows(datasets) if settings["repeats"] > 1 else [],
        "controls": tables.make_control_rows(searched, alpha),
        "normalization": follow_up.make_normalization_rows(datasets, alpha),
        "future_work": follow_up.make_future_work_rows(datasets, reference, alpha) if searched else [],
        "notices": results.collect_notices(),
    }
    html = {name: fragment.add_table(f"thesis_{name}", _CAPTIONS[name], rows) for name, rows in rows_by_table.items()}
    dataset_names = {dataset.name for dataset in datasets}
    return render_template(
        "studies/thesis/section.html",
        summary=summary,
        settings=settings,
        missing_tables={name: row["table"] for name, row in sizes.items() if name not in dataset_names},
        missing_fits=_list_missing_fits(datasets, reference),
        origins=origins.describe_origins(datasets),
        models=results.models,
        processors=sorted({result.record.processor for _, result in results.iter_results()}),
        tables=html,
        result_tables=result_tables,
        scores=figures.plot_scores(fragment, results, reference),
        fitness=figures.plot_fitness(fragment, results),
        weights=figures.plot_weights(fragment, results),
        flat_search=follow_up.explain_flat_search(datasets, alpha, margin),
        sobel_parts=_add_sobel_parts(fragment, datasets, reference),
        notices=html["notices"],
    )


def _summarize_agreement(results: StudyResults, reference: PublishedResults, rows: list[Row]) -> str:
    """Compare the scores in `rows` and the first split's times with the published ones. Empty if none was published."""
    pairs = [
        (result.splits[0].wall_seconds, float(reference[dataset.name, result.model]["seconds"]))
        for dataset, result in results.iter_results()
        if (dataset.name, result.model) in reference
    ]
    if not pairs:
        return ""
    duration, published_duration = (format_duration(sum(seconds)) for seconds in zip(*pairs, strict=True))
    counts = published.count_agreements(rows)
    agreements = ", ".join(f"{counts[agreement]} are {agreement}" for agreement in published.Agreement)
    n_datasets = sum(dataset.name in THESIS_DATASETS for dataset in results.select_datasets())
    return (
        f"This run has {n_datasets} of the thesis's {len(THESIS_DATASETS)} data sets. Of {counts.total()} published "
        f"scores for those, {agreements}. The fits took {duration} here and {published_duration} there."
    )


def _list_missing_fits(datasets: Sequence[DatasetResults], reference: PublishedResults) -> dict[str, list[str]]:
    """Return, by model, those of `datasets` on which the thesis has a result and this run has none."""
    datasets_by_name = {dataset.name: dataset for dataset in datasets}
    missing: dict[str, list[str]] = {}
    for name, model in reference:
        if name in datasets_by_name and model not in datasets_by_name[name]:
            missing.setdefault(model, []).append(name)
    return missing


def _add_sobel_parts(fragment: Fragment, datasets: Sequence[DatasetResults], reference: PublishedResults) -> list[str]:
    """Add the images and the table of each data set with a Sobel view, and return their HTML."""
    parts = []
    for dataset in filter(origins.has_sobel_view, datasets):
        caption = "Our mean test F1 over the repeats, with its range, beside the thesis's F1 on one split."
        if dataset.name != origins.SOBEL_DATASET:
            caption += f" {dataset.name} is a substitute with other images, so this is not a reproduction."
        rows = tables.make_sobel_rows(dataset, datasets, reference)
        parts.append(figures.plot_sobel_images(fragment, dataset))
        parts.append(fragment.add_table(f"thesis_sobel_{dataset.slug}", caption, rows))
    return list(filter(None, parts))
