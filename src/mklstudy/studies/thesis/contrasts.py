"""Estimates from the repeats of the protocol, with intervals that allow for their overlapping training sets."""

from collections.abc import Callable, Sequence

import numpy as np

from mklstudy.evaluation.statistics import CorrectedTTest
from mklstudy.models.registry import MODELS
from mklstudy.report.results import DatasetResults, list_models

MIN_GENERATIONS = 4

# Returns one value for each repeat on a data set, or None if the data set lacks a required result.
Statistic = Callable[[DatasetResults], np.ndarray | None]


def select_applicable(datasets: Sequence[DatasetResults], statistic: Statistic) -> list[DatasetResults]:
    """Return those of `datasets` on which `statistic` is defined."""
    return [dataset for dataset in datasets if statistic(dataset) is not None]


def estimate_mean(datasets: Sequence[DatasetResults], statistic: Statistic) -> CorrectedTTest | None:
    """Return the test of the mean of `statistic` over `datasets`; None without a data set or a second repeat.

    The mean is taken within each repeat, so the interval also allows for data sets that share their samples. It
    describes these data sets, not a population of data sets.
    """
    datasets = select_applicable(datasets, statistic)
    if not datasets or len(datasets[0].first_result.splits) < 2:
        return None
    splits = [dataset.first_result.splits[0] for dataset in datasets]
    n_test, n_train = sum(len(split.y_true) for split in splits), sum(split.n_train for split in splits)
    values = np.array([statistic(dataset) for dataset in datasets])
    return CorrectedTTest(values.mean(axis=0), n_test / n_train, n_test + n_train)


def subtract_statistics(first: Statistic, second: Statistic) -> Statistic:
    """Return the statistic `first` − `second`."""

    def compute_difference(dataset: DatasetResults) -> np.ndarray | None:
        first_values, second_values = first(dataset), second(dataset)
        return None if first_values is None or second_values is None else first_values - second_values

    return compute_difference


def make_f1_difference(model: str, baseline: str) -> Statistic:
    """Return the statistic: the test F1 of `model` minus that of `baseline`."""
    return lambda dataset: dataset[model]["f1"] - dataset[baseline]["f1"] if {model, baseline} <= set(dataset) else None


def make_fitness_gain(model: str) -> Statistic:
    """Return the statistic: the mean best fitness in the last quarter of a genetic search minus that in the first."""

    def compute_gains(dataset: DatasetResults) -> np.ndarray | None:
        if model not in dataset or min(len(split.history) for split in dataset[model].splits) < MIN_GENERATIONS:
            return None
        quarters_by_repeat = (np.array_split(split.history, 4) for split in dataset[model].splits)
        return np.array([quarters[-1].mean() - quarters[0].mean() for quarters in quarters_by_repeat])

    return compute_gains


def list_baselines(datasets: Sequence[DatasetResults]) -> list[str]:
    """Return the models of `datasets` that are not MKL."""
    return [model for model in list_models(datasets) if not MODELS[model].is_mkl]


def describe_datasets(datasets: Sequence[DatasetResults]) -> str:
    """Return the name of a single data set, and otherwise their number."""
    return datasets[0].name if len(datasets) == 1 else f"{len(datasets)} data sets"
