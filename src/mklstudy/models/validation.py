"""The candidates' outputs on validation samples, the selection among them, and the inner score of that selection.

The best candidate's validation score is optimistically biased. Selecting on the other folds does not remove the bias:
their models were trained on the scored fold, so they share its chance associations. The inner score therefore selects
on nested splits, which use the scored fold neither for training nor for validation. That bias falls with the
number of samples, so large training sets select on the other folds.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from mklstudy.evaluation.splits import Split, make_folds
from mklstudy.models.training import TrainingData, TuningSetup
from mklstudy.tasks.calibration import Calibrator

# Takes training data and validation features, and returns each candidate's outputs.
OutputFunction = Callable[[TrainingData, np.ndarray], Sequence[np.ndarray]]
CandidateGroups = Sequence[Sequence[int]]  # The best candidate of each group becomes a base learner.

# Above this size, selecting among 20 independent candidates on pure noise inflates the AUROC by under 0.02.
_MAX_NESTED_SAMPLES = 450


def needs_nested_splits(setup: TuningSetup) -> bool:
    """Return whether the inner score selects on nested splits, rather than on the other folds or half of a holdout."""
    groups = setup.data.groups
    n_units = len(setup.data.y) if groups is None else len(np.unique(groups))
    return setup.holdout is None and n_units <= _MAX_NESTED_SAMPLES


@dataclass(frozen=True)
class Validation:
    """The candidates' outputs on the validation samples of `splits`, concatenated in split order.

    Attributes:
        outputs: Shape (n_candidates, n_validation, n_outputs).
        is_calibrated: Whether the outputs are calibrated already, so that only the decision rule is fitted.
    """

    setup: TuningSetup
    splits: Sequence[Split]
    outputs: np.ndarray
    is_calibrated: bool = False

    @classmethod
    def compute(
        cls, setup: TuningSetup, compute_outputs: OutputFunction, splits: Sequence[Split], is_calibrated: bool = False
    ) -> Self:
        """Fit the candidates on each split."""

        def validate_split(train: np.ndarray, validation: np.ndarray) -> np.ndarray:
            subset = setup.data.take(train)
            return np.array(compute_outputs(subset, subset.transform(setup.data.values[validation])))

        return cls(setup, splits, np.concatenate([validate_split(*split) for split in splits], axis=1), is_calibrated)

    @property
    def sample_indices(self) -> np.ndarray:
        """The index in `setup.data` of each validation sample."""
        return np.concatenate([validation for _, validation in self.splits])

    @property
    def y(self) -> np.ndarray:
        return self.setup.data.y[self.sample_indices]

    @property
    def fold_masks(self) -> np.ndarray:
        """The samples of each split, as a mask of shape (n_splits, n_validation)."""
        return np.repeat(np.eye(len(self.splits), dtype=bool), [len(split[1]) for split in self.splits], axis=1)

    def fit_calibrator(self, outputs: np.ndarray, mask: np.ndarray | slice = slice(None)) -> Calibrator:
        """Fit a calibrator to the samples in `mask` of `outputs`, of shape (n_learners, n_validation, n_outputs)."""
        task = self.setup.data.task
        if not self.setup.calibrate:
            return task.calibrator_class.make_identity(outputs.shape[2])
        return task.fit_calibrator(outputs[:, mask], self.y[mask], self.setup.metric, is_calibrated=self.is_calibrated)

    def compute_mean_score(self, index: int, metric: str) -> float:
        """Return the mean score over the folds of candidate `index`, calibrated on all of them."""
        outputs, y, task = self.outputs[[index]], self.y, self.setup.data.task
        calibrator = self.fit_calibrator(outputs)
        scores = [task.compute_score(metric, y[mask], calibrator.predict(outputs[:, mask])) for mask in self.fold_masks]
        return float(np.mean(scores))

    def select_best(self, indices: Sequence[int], metric: str) -> int:
        """Return the first of the candidates `indices` with the best mean score."""
        return indices[0] if len(indices) == 1 else max(indices, key=lambda i: self.compute_mean_score(i, metric))

    def compute_inner_score(self, groups: CandidateGroups, compute_nested_outputs: OutputFunction) -> float:
        """Return the mean score over the folds, each with the candidates and stacking weights selected without it."""
        task, y, fold_masks, nested = self.setup.data.task, self.y, self.fold_masks, None
        if len(fold_masks) == 1:  # The models of a holdout split are trained on neither half of its validation set.
            halves = _split_in_half(self.setup.data, self.sample_indices)
            fold_masks = np.array([np.isin(self.sample_indices, validation) for _, validation in halves] or fold_masks)
        elif len(self.outputs) > 1 and needs_nested_splits(self.setup):
            nested_splits = _make_nested_splits(self.setup.data, self.splits)
            nested = self.compute(self.setup, compute_nested_outputs, nested_splits) if nested_splits else None
        scores = []
        for mask in fold_masks:
            other_mask = ~mask if len(fold_masks) > 1 else mask
            nested_masks = nested._find_independent_samples(self.sample_indices[mask]) if nested else []
            source, masks = (nested, nested_masks) if nested and nested_masks else (self, [other_mask])
            indices, weights = source._select_learners(groups, masks)
            outputs = np.tensordot(weights, self.outputs[indices], 1)[None]
            prediction = self.fit_calibrator(outputs, other_mask).predict(outputs[:, mask])
            scores.append(task.compute_score(self.setup.metric, y[mask], prediction))
        return float(np.mean(scores))

    def _find_independent_samples(self, excluded: np.ndarray) -> list[np.ndarray]:
        """Return the validation samples not in `excluded`, as a mask for each split that trains on none of them."""
        is_allowed = ~np.isin(self.sample_indices, excluded)
        pairs = zip(self.splits, self.fold_masks, strict=True)
        return [mask & is_allowed for (train, _), mask in pairs if not np.isin(train, excluded).any()]

    def _select_learners(self, groups: CandidateGroups, masks: list[np.ndarray]) -> tuple[list[int], np.ndarray]:
        """Return the best candidate of each group on the samples in `masks`, and their stacking weights."""
        task, y = self.setup.data.task, self.y

        def compute_score(index: int) -> float:
            return sum(task.score_outputs(y[mask], self.outputs[index, mask]) for mask in masks)

        indices = [max(group, key=compute_score) for group in groups]
        if len(indices) == 1:
            return indices, np.ones(1)
        return indices, self.fit_calibrator(self.outputs[indices], np.logical_or.reduce(masks)).weights


def _split_in_half(data: TrainingData, indices: np.ndarray) -> list[Split]:
    """Return two stratified folds of the samples `indices`, or none if they form a single group."""
    groups = indices if data.groups is None else data.groups[indices]
    strata, rng = data.task.get_strata(data.y[indices]), np.random.default_rng(data.seed)
    folds = make_folds(strata, groups, 2, rng, require_all_strata=False)
    return [(indices[train], indices[validation]) for train, validation in folds if len(train)]


def _make_nested_splits(data: TrainingData, folds: Sequence[Split]) -> list[Split]:
    """Return splits within the training sets of `folds`, except those that cannot be trained on.

    Each holds out two consecutive folds, so that one fit serves both. With only two folds, each training set is halved.
    """
    if len(folds) == 2:
        splits = [split for train, _ in folds for split in _split_in_half(data, train)]
    else:
        splits = [
            (np.setdiff1d(train, previous), np.concatenate([previous, validation]))
            for (train, validation), (_, previous) in zip(folds, [folds[-1], *folds[:-1]], strict=True)
        ]
    return [split for split in splits if data.task.can_fit(data.y[split[0]])]
