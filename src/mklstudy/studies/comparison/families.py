"""The model families that the contrasts compare, and the selection of a model to represent each."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from mklstudy.models.registry import MODELS
from mklstudy.report.results import DatasetResults, ModelResult


class ModelFamily(NamedTuple):
    """A set of models.

    Attributes:
        label_template: The family's name in a sentence, with a placeholder for the task's `model_noun`.
        contains: The membership test, given a model name.
    """

    label_template: str
    contains: Callable[[str], bool]

    def list_members(self, models: Iterable[str]) -> list[str]:
        """Return the names in `models` that belong to the family."""
        return list(filter(self.contains, models))

    def select_representatives(self, dataset: DatasetResults) -> list[str]:
        """Return the member with the best inner score in each outer fold. Test scores are not used."""
        members = self.list_members(dataset)
        return [members[index] for index in np.argmax([dataset[model]["inner_score"] for model in members], axis=0)]

    def collect_scores(self, dataset: DatasetResults, column: str) -> np.ndarray:
        """Return the score `column` of each outer fold's representative, with shape (n_splits,)."""
        representatives = self.select_representatives(dataset)
        return np.array([dataset[model][column][fold] for fold, model in enumerate(representatives)])

    def compute_mean(self, datasets: Iterable[DatasetResults], column: str) -> float:
        """Return the representatives' mean of the score `column`, with equal weight on each of `datasets`."""
        fold_scores = (self.collect_scores(dataset, column) for dataset in datasets)
        return float(np.mean([np.nan if np.isnan(scores).all() else np.nanmean(scores) for scores in fold_scores]))


AUTO_MKL = "mkl_auto"
ALL_MODELS = ModelFamily("all models", lambda model: True)
LEARNED_MKL = ModelFamily("learned MKL", lambda model: MODELS[model].family == "learned")
NON_MKL = ModelFamily("the best other {model_noun}", lambda model: MODELS[model].family == "other")
SINGLE_KERNEL = ModelFamily("a tuned single kernel", lambda model: model == "svm")
UNIFORM_MKL = ModelFamily("the average of its kernels", lambda model: model == "mkl_uniform")
SINGLE_VIEW = ModelFamily("the best single view", lambda model: MODELS[model].family == "single view")
BASELINES = (NON_MKL, SINGLE_KERNEL, UNIFORM_MKL, SINGLE_VIEW)


def make_single_model_family(name: str) -> ModelFamily:
    """Return the family whose only member is the model `name`."""
    return ModelFamily(name, lambda model: model == name)


def select_best_models(dataset: DatasetResults, *families: ModelFamily) -> list[ModelResult]:
    """Return each family's member with the best mean inner score, or the first model if no family has a result.

    Only models with stored predictions are considered, so the list is empty if all results are reference scores.
    """
    fitted = [model for model, result in dataset.items() if result.splits]
    member_lists = filter(None, (family.list_members(fitted) for family in families))
    names = [max(members, key=lambda model: dataset[model].compute_mean("inner_score")) for members in member_lists]
    return [dataset[name] for name in dict.fromkeys(names or fitted[:1])]
