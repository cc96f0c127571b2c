"""The held-out predictions of a comparison's cross-validation. The saved model stores their scores."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mklstudy.analysis.intervals import Interval, Jackknife
from mklstudy.evaluation.records import FitRecord, SplitRecord
from mklstudy.models.registry import MODELS
from mklstudy.tasks.base import Task
from mklstudy.tasks.findings.predictions import Predictions, ScoreKey, concatenate_folds, make_predictions


class SelectedPredictions:
    """A cross-validation in which each split is predicted by the model with the best inner score in that split.

    Attributes:
        models: The name of the selected model of each split.
        splits: The selected model's record of each split.
        repeats: The pooled predictions of each repeat.
    """

    def __init__(self, records: Mapping[str, FitRecord], task: Task) -> None:
        names = [name for name in dict.fromkeys([*MODELS, *records]) if name in records]  # The first wins a tie.
        inner_scores = np.array([[split.inner_score for split in records[name].splits] for name in names], float)
        self.models = [names[index] for index in inner_scores.argmax(axis=0)]
        self.splits = [records[model].splits[index] for index, model in enumerate(self.models)]
        self.repeats = pool_repeats(self.splits, task)

    def get_split_indices(self) -> np.ndarray:
        """Return the index in `splits` of each sample's test fold, with shape (n_repeats, n_samples)."""
        split_indices = np.zeros((len(self.repeats), len(self.repeats[0].indices)), int)
        for index, split in enumerate(self.splits):
            split_indices[split.repeat - 1, split.test_indices] = index
        return split_indices


def pool_repeats(splits: Sequence[SplitRecord], task: Task) -> list[Predictions]:
    """Return the pooled predictions of each repeat of a cross-validation."""
    folds_by_repeat = defaultdict(list)
    for split in splits:
        prediction = task.deserialize_prediction(split.y_pred, split.y_score, split.half_width)
        folds_by_repeat[split.repeat].append(make_predictions(task, split.test_indices, split.y_true, *prediction))
    return [concatenate_folds(folds) for folds in folds_by_repeat.values()]


def serialize_held_out_scores(records: Mapping[str, FitRecord], task: Task, cv_groups: np.ndarray) -> list[list[Any]]:
    """Return the scores that the findings report, as JSON rows of the key, the estimate and its 95% bounds."""
    scores = Jackknife(cv_groups).estimate_scores(SelectedPredictions(records, task).repeats)
    return [[key, *(None if np.isnan(value) else float(value) for value in scores[key])] for key in scores]


def deserialize_scores(rows: list[list[Any]]) -> dict[ScoreKey, Interval]:
    """Invert `serialize_held_out_scores`."""
    return {key if isinstance(key, str) else (key[0], key[1]): Interval(*np.array(row, float)) for key, *row in rows}
