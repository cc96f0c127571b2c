"""The experiments beyond the thesis: the genetic search on normalised kernels, and its future work."""

from collections.abc import Sequence

import numpy as np

from mklstudy.report.claims import ClaimOutcome, classify_interval, format_points
from mklstudy.report.published import PublishedResults
from mklstudy.report.results import DatasetResults
from mklstudy.report.tables import EMPTY_CELL, Cell, Row, format_duration, format_number, make_number_cell
from mklstudy.studies.thesis import contrasts
from mklstudy.studies.thesis.contrasts import Statistic, estimate_mean, make_f1_difference, make_fitness_gain

_ORIGINAL, _NORMALIZED = "mkl_genetic", "mkl_genetic_normalized"
_NOT_RUN = "Not run"


def make_estimate_cell(datasets: Sequence[DatasetResults], statistic: Statistic, alpha: float) -> Cell:
    """Return the mean of `statistic` over `datasets` in points, with its interval if there are several repeats."""
    if not (datasets := contrasts.select_applicable(datasets, statistic)):
        return EMPTY_CELL
    if not (test := estimate_mean(datasets, statistic)):
        return make_number_cell(np.array([statistic(dataset) for dataset in datasets]).mean(), "+.1f", 100)
    values = 100 * np.array([test.difference, *test.compute_interval(alpha)])
    difference, low, high = (format_number(value, "+.1f") for value in values)
    return Cell(difference, dict(zip(("", " low", " high"), values.tolist(), strict=True)), f"({low} to {high})")


def make_estimate_rows(datasets: Sequence[DatasetResults], statistics: dict[str, Statistic], alpha: float) -> list[Row]:
    """Return a row for each data set and one for their mean, with a column for each of `statistics` that applies."""
    columns = {name: value for name, value in statistics.items() if contrasts.select_applicable(datasets, value)}
    groups = [(dataset.name, [dataset]) for dataset in datasets]
    groups += [("Mean", list(datasets))] if len(datasets) > 1 else []
    return [
        {"Data set": name} | {column: make_estimate_cell(group, value, alpha) for column, value in columns.items()}
        for name, group in groups
        if columns
    ]


def make_normalization_rows(datasets: Sequence[DatasetResults], alpha: float) -> list[Row]:
    """Return the rows that compare the search on the thesis's kernels with that on normalised ones."""
    statistics = {
        "Fitness gain, unnormalised": make_fitness_gain(_ORIGINAL),
        "Fitness gain, normalised": make_fitness_gain(_NORMALIZED),
        "F1 of search − random, normalised": make_f1_difference(_NORMALIZED, "mkl_random_normalized"),
        "F1 of normalised − unnormalised": make_f1_difference(_NORMALIZED, _ORIGINAL),
    }
    return make_estimate_rows([dataset for dataset in datasets if _NORMALIZED in dataset], statistics, alpha)


def explain_flat_search(datasets: Sequence[DatasetResults], alpha: float, margin: float) -> str:
    """Say whether the lack of normalisation explains the flat fitness curves. Empty without both searches."""
    gain, normalized_gain = make_fitness_gain(_ORIGINAL), make_fitness_gain(_NORMALIZED)
    gain_difference = contrasts.subtract_statistics(normalized_gain, gain)
    datasets = contrasts.select_applicable(datasets, gain_difference)
    original, normalized, difference = (estimate_mean(datasets, s) for s in (gain, normalized_gain, gain_difference))
    if not (original and normalized and difference):
        return ""
    if classify_interval(normalized.compute_interval(alpha), upper=margin) == ClaimOutcome.HELD:
        answer = f"No: with normalised kernels, fitness still gains less than {100 * margin:g} points."
    elif classify_interval(difference.compute_interval(alpha), 0) == ClaimOutcome.HELD:
        answer = "At least in part: fitness gains significantly more with normalised kernels."
    else:
        answer = "That is not shown: the intervals are too wide to decide."
    text = (
        f"{answer} On {contrasts.describe_datasets(datasets)}, fitness changes by {format_points(original, alpha)} "
        f"without normalisation, and by {format_points(normalized, alpha)} with it."
    )
    if test := estimate_mean(datasets, make_f1_difference(_NORMALIZED, _ORIGINAL)):
        text += f" Normalisation changes the test F1 by {format_points(test, alpha)}."
    if test := estimate_mean(datasets, make_f1_difference(_NORMALIZED, "mkl_random_normalized")):
        text += f" On normalised kernels, the search's F1 minus that of random weights is {format_points(test, alpha)}."
    return text


def make_future_work_rows(datasets: Sequence[DatasetResults], reference: PublishedResults, alpha: float) -> list[Row]:
    """Return a row for each of the eight items of the thesis's section 6.1."""

    def describe_difference(model: str, baseline: str) -> str:
        statistic = make_f1_difference(model, baseline)
        if not (applicable := contrasts.select_applicable(datasets, statistic)):
            return _NOT_RUN
        cell = make_estimate_cell(applicable, statistic, alpha)
        return f"{cell.text} points of F1 {cell.annotation}".strip() + f" on {contrasts.describe_datasets(applicable)}"

    searched = [dataset for dataset in datasets if _ORIGINAL in dataset]
    items = (
        ("Numbers of rows and features", "Time of one search", _describe_time_range(searched), "scaling"),
        (
            "Groups of variables by type",
            "Separate kernels for numeric and categorical columns, against shared ones",
            describe_difference("mkl_genetic_by_type", _NORMALIZED),
            "",
        ),
        (
            "Multimodal data",
            "Separate kernels for pixels and Sobel edges, against shared ones",
            describe_difference("mkl20_20", _ORIGINAL),
            "comparison",
        ),
        ("More than two classes", "Nothing: this protocol is binary", "Not in this study", "comparison"),
        ("Faster code", "Time of the searches on the thesis's split", _describe_speedup(searched, reference), ""),
        ("Parallel execution", "The longest search; fits run as parallel jobs", _describe_max_time(searched), ""),
        (
            "Other ways to choose weights",
            "Equal weights, against the search",
            describe_difference("mkl_uniform", _ORIGINAL),
            "comparison",
        ),
        (
            "Non-linear combinations",
            "The square of the weighted sum, against the sum",
            describe_difference("mkl_genetic_square", _NORMALIZED),
            "",
        ),
    )
    return [
        {"Open question": question, "Result": result, "Measured here": measure, "More in study": study}
        for question, measure, result, study in items
    ]


def _describe_time_range(datasets: Sequence[DatasetResults]) -> str:
    def describe_time(dataset: DatasetResults) -> str:
        result = dataset[_ORIGINAL]
        shape = f"{dataset.metadata.n_samples:,} × {result.splits[0].n_features:,}"
        return f"{format_duration(result.compute_mean('cpu_seconds'))} on {dataset.name} ({shape})"

    by_time = sorted(datasets, key=lambda dataset: dataset[_ORIGINAL].compute_mean("cpu_seconds"))
    return " to ".join(map(describe_time, by_time[:1] + by_time[1:][-1:])) or _NOT_RUN


def _describe_speedup(datasets: Sequence[DatasetResults], reference: PublishedResults) -> str:
    datasets = [dataset for dataset in datasets if (dataset.name, _ORIGINAL) in reference]
    if not datasets:
        return _NOT_RUN
    seconds = sum(dataset[_ORIGINAL].splits[0].wall_seconds for dataset in datasets)
    published_seconds = sum(float(reference[dataset.name, _ORIGINAL]["seconds"]) for dataset in datasets)
    scope = contrasts.describe_datasets(datasets)
    return f"{format_duration(seconds)} on {scope}, against the thesis's {format_duration(published_seconds)}"


def _describe_max_time(datasets: Sequence[DatasetResults]) -> str:
    if not datasets:
        return _NOT_RUN
    max_seconds = max(dataset[_ORIGINAL]["cpu_seconds"].max() for dataset in datasets)
    return f"One search takes at most {format_duration(max_seconds)} of CPU time"
