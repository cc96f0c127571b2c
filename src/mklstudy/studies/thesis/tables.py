"""The tables of the thesis section. Only the first split is compared with published scores."""

from collections.abc import Sequence

import numpy as np

from mklstudy.models.registry import MODELS
from mklstudy.report.published import PublishedResults, make_comparison_cell, make_count_comparison_cell
from mklstudy.report.results import DatasetResults, ModelResult, StudyResults, list_models
from mklstudy.report.tables import Cell, Row, make_number_cell, make_text_cell
from mklstudy.studies.thesis.contrasts import make_f1_difference
from mklstudy.studies.thesis.follow_up import make_estimate_rows
from mklstudy.studies.thesis.origins import SOBEL_DATASET

GENETIC_MODELS = ("mkl_genetic", "mkl20_20")  # The thesis's own.
# Table 4.1. The thesis has three grids for the SVM, which are one search here.
_TUNING_FITS = {"tree": 0, "knn": 35, "naive_bayes": 50, "random_forest": 15, "svm": 400, "neural_network": 0}
_TUNING_FITS |= dict.fromkeys(GENETIC_MODELS, 40)
_BOUND_PREFIXES = {"exact": "", "upper bound": "< ", "lower bound": "> "}


def make_tuning_rows(results: StudyResults) -> list[Row]:
    """Return the rows of Table 4.1."""
    n_fits = {result.model: result.splits[0].n_tuning_fits for _, result in results.iter_results()}
    return [
        {"Model": MODELS[model].label, "Fits": make_count_comparison_cell(n_fits[model], _TUNING_FITS.get(model))}
        for model in results.models
    ]


def make_size_row(dataset: DatasetResults, published_row: dict[str, str] | None) -> Row:
    """Return a row of Table 4.2."""
    metadata, n_features = dataset.metadata, dataset.first_result.splits[0].n_features
    sizes = (metadata.n_columns, metadata.n_samples_read, n_features, metadata.n_samples, *metadata.class_counts[::-1])
    columns = ("Features", "Rows", "Final features", "Final rows", "Class 1", "Class 0")
    return {"Data set": dataset.name} | {
        column: make_count_comparison_cell(size, int(published_row[column]) if published_row else None)
        for column, size in zip(columns, sizes, strict=True)
    }


def make_result_row(result: ModelResult, published_row: dict[str, str]) -> Row:
    """Return a row of Tables 5.1 to 5.9."""
    confusion = result.confusion_matrices[0]
    n_positives, n_predicted_positives = confusion[1].sum(), confusion[:, 1].sum()
    row = {"Model": make_text_cell(result.label, result.model)}
    for heading, column, denominator in (
        ("Accuracy", "accuracy", confusion.sum()),
        ("F1", "f1", (n_positives + n_predicted_positives) / 2),
        ("Balanced accuracy", "balanced_accuracy", confusion.sum()),
        ("Precision", "precision", n_predicted_positives),
        ("Recall", "recall", n_positives),
    ):
        row[heading] = make_comparison_cell(result.scores[0][column], published_row.get(column), denominator)
    auroc = make_number_cell(result["auroc"][0])
    return row | {"AUROC": auroc, "Seconds": _make_time_cell(result, published_row)}


def _make_time_cell(result: ModelResult, published_row: dict[str, str]) -> Cell:
    seconds = result.splits[0].wall_seconds
    if not published_row:
        return make_number_cell(seconds, ".2f")
    published_seconds, bound = published_row["seconds"], published_row["seconds_is"]
    data = {"": seconds, " published": published_seconds, " published is": bound}
    return Cell(f"{seconds:.2f}", data, f"({_BOUND_PREFIXES[bound]}{int(published_seconds):,})")


def make_search_rows(results: StudyResults, reference: PublishedResults) -> list[Row]:
    """Return the rows of Table 5.10."""
    rows: list[Row] = []
    for dataset, result in results.iter_results():
        if result.model in GENETIC_MODELS:
            published_row = reference.get((dataset.name, result.model), {})
            n_published = int(published_row["generations"]) if published_row else None
            generations = make_count_comparison_cell(len(result.splits[0].history), n_published)
            row = {"Data set": dataset.name, "Model": result.label, "Generations": generations}
            rows.append(row | {"Seconds": _make_time_cell(result, published_row)})
    return rows


def _make_range_cell(result: ModelResult | None) -> Cell | None:
    """Return the mean F1 over the repeats, with its minimum and maximum."""
    if result is None:
        return None
    f1 = result["f1"]
    data = {"": float(f1.mean()), " min": float(f1.min()), " max": float(f1.max())}
    return Cell(f"{f1.mean():.3f}", data, f"({f1.min():.2f} to {f1.max():.2f})" if len(f1) > 1 else "")


def make_repeat_rows(datasets: Sequence[DatasetResults]) -> list[Row]:
    """Return each model's F1 over all repeats, with a column for each data set."""
    return [
        {"Model": make_text_cell(MODELS[model].label, model)}
        | {dataset.name: _make_range_cell(dataset.get(model)) for dataset in datasets}
        for model in list_models(datasets)
    ]


def make_control_rows(datasets: Sequence[DatasetResults], alpha: float) -> list[Row]:
    """Return the F1 of the genetic search minus that of each control, and the fraction of equal predictions."""
    controls = {"uniform": "mkl_uniform", "random": "mkl_random"}
    statistics = {
        f"F1 of search − {name}": make_f1_difference("mkl_genetic", model) for name, model in controls.items()
    }
    rows = [dict(row) for row in make_estimate_rows(datasets, statistics, alpha)]
    for name, model in controls.items():
        agreements = [
            np.mean(dataset[model]["y_pred"] == dataset["mkl_genetic"]["y_pred"]) if model in dataset else np.nan
            for dataset in datasets
        ]
        if not np.isnan(agreements).all():
            for row, agreement in zip(rows, [*agreements, np.nanmean(agreements)], strict=False):
                row[f"Same prediction as {name}"] = make_number_cell(float(agreement), ".1%")
    return list(rows)


def make_sobel_rows(
    dataset: DatasetResults, datasets: Sequence[DatasetResults], reference: PublishedResults
) -> list[Row]:
    """Return each model's F1 on `dataset` and, if `datasets` has them, on the same images without the Sobel view.

    The thesis's scores stand beside them without a mark of agreement, because `dataset` may be a substitute.
    """
    same_files = (other for other in datasets if other.metadata.files == dataset.metadata.files)
    pixels_only = [other for other in same_files if not other.metadata.views][:1]
    rows = []
    for model, row in zip(list_models([*pixels_only, dataset]), make_repeat_rows([*pixels_only, dataset]), strict=True):
        if (SOBEL_DATASET, model) in reference:
            scores = {name: reference.get((name, model), {}).get("f1", "nan") for name in ("volcanoes", SOBEL_DATASET)}
            rows.append({**row, **{f"Thesis, {name}": make_number_cell(float(f1)) for name, f1 in scores.items()}})
    return list(rows)
