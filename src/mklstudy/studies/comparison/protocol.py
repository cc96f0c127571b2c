"""Nested stratified cross-validation. Preprocessing, tuning and calibration use only the outer training set."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from mklstudy.datasets.dataset import Dataset, restrict_pairwise_views
from mklstudy.evaluation import splits
from mklstudy.evaluation.records import SplitRecord
from mklstudy.evaluation.splits import Split
from mklstudy.models.definition import get_supported_tasks
from mklstudy.models.missing_views import find_missing_views, list_patterns
from mklstudy.models.training import FitFunction, TrainingData, TunedModel, TuningSetup
from mklstudy.parallel import map_in_processes
from mklstudy.studies.comparison import count_repeats
from mklstudy.studies.kernel_specs import resolve_kernel_names
from mklstudy.studies.recording import SizeLimitExceededError, make_split_record, record_timing
from mklstudy.tasks.base import Task
from multikernel.preparation import ViewScaler

_MAX_LOW_RANK_CELLS = 400_000_000
_PROTOCOL_KEYS = ("max_rows", "max_classes", "max_views", "parameters")  # Not passed to the model's `fit`.


@dataclass(frozen=True)
class NestedCV:
    """The fields are the config keys of the same names. The defaults apply when another study reuses this class."""

    folds: int
    seed: int
    repeats: int = 1
    small_table_repeats: int = 1
    inner_folds: int = 3
    tuning_rows: int = 2000
    exact_rows: float = math.inf
    rank: Sequence[int] = ()
    undersample: bool = False
    metric: str = "f1_macro"

    def evaluate_model(
        self, dataset: Dataset, cv_groups: np.ndarray, fit: FitFunction, settings: dict[str, Any], threads: int
    ) -> list[SplitRecord]:
        """Fit and test one model on every outer split, in `threads` processes."""
        outer_splits = self.make_outer_splits(dataset, cv_groups)

        def evaluate_split(name: str) -> SplitRecord:
            train, test = outer_splits[name]
            with record_timing() as timing:
                tuned = self.fit_model(dataset, cv_groups, train, fit, settings)
                prediction = tuned.predictor.predict(dataset.values[test])
            fields = dataset.task.serialize_prediction(prediction) | {"y_true": dataset.labels[test]}
            return make_split_record(name, tuned, timing, n_train=len(train), test_indices=test, **fields)

        return map_in_processes(evaluate_split, list(outer_splits), threads)

    def make_outer_splits(self, dataset: Dataset, cv_groups: np.ndarray) -> dict[str, Split]:
        """Return the splits by name, "repeat.fold". They are the same for every model."""
        n_splits, rng = splits.resolve_n_splits(dataset, cv_groups, self.folds), np.random.default_rng(self.seed)
        n_repeats = count_repeats(len(cv_groups), self.repeats, self.small_table_repeats)
        return {
            f"{repeat + 1}.{fold + 1}": split
            # With one fold per group, all repeats would be identical.
            for repeat in range(n_repeats if n_splits < len(set(cv_groups)) else 1)
            for fold, split in enumerate(_make_folds(dataset.task, dataset.labels, cv_groups, n_splits, rng))
        }

    def select_ranks(self, dataset: Dataset) -> list[int]:
        """Return the candidate ranks of the SVMs, or an empty list if they are exact.

        `dataset` is the whole table, so that the saved model is of the same kind as the models that were scored.
        """
        class_sizes = np.array(dataset.task.count_classes(dataset.labels)) * (1 - 1 / self.folds)
        if np.sort(class_sizes)[-2:].sum() <= self.exact_rows and class_sizes.sum() <= 2 * self.exact_rows:
            return []
        return [rank for rank in self.rank if rank * len(dataset.labels) <= _MAX_LOW_RANK_CELLS] or [self.rank[0]]

    def fit_model(
        self, dataset: Dataset, cv_groups: np.ndarray, train: Any, fit: FitFunction, settings: dict[str, Any]
    ) -> TunedModel:
        """Tune, calibrate and fit a model on the samples with the indices `train`, or on all if it is None."""
        task, ranks = dataset.task, self.select_ranks(dataset)
        patterns = _list_missing_view_patterns(dataset, is_final=train is None)
        if train is not None:
            dataset, cv_groups = dataset.take(train), cv_groups[train]
        y, mean, scale = task.standardize_target(dataset.labels)
        # Scores on a small subsample would rank the models as on a small table, and would miscalibrate them.
        needs_holdout = len(y) > 2 * self.tuning_rows or bool(ranks)
        holdout = self._make_inner_splits(dataset, cv_groups, len(y))[0] if needs_holdout else None
        setup = TuningSetup(
            self._make_training_data(dataset, cv_groups, y),
            self._make_inner_splits(dataset, cv_groups, self.tuning_rows, holdout),
            holdout=holdout,
            metric=task.get_tuning_metric(self.metric),
            calibrate=True,
            target_scaling=(mean, scale),
            user_grid=settings.get("parameters", {}),
            weight_sample_size=2 * self.tuning_rows,
            ranks=ranks,
            normalize="variance",
            missing_view_patterns=patterns,
        )
        if self.undersample and task.supports_undersampling:
            setup = self._undersample(setup)
        model_settings = {key: value for key, value in settings.items() if key not in _PROTOCOL_KEYS}
        return fit(setup, **resolve_kernel_names(model_settings, dataset.views))

    def _make_training_data(self, dataset: Dataset, cv_groups: np.ndarray, y: np.ndarray) -> TrainingData:
        return TrainingData(
            dataset.values,
            y,
            dataset.task,
            restrict_pairwise_views(dataset.views, dataset.get_sample_columns()),
            categorical=[index for index, name in enumerate(dataset.columns) if name in dataset.categories],
            groups=cv_groups if len(np.unique(cv_groups)) < len(cv_groups) else None,
            make_scaler=partial(ViewScaler, balance=True),
            sample_columns=dataset.get_sample_columns(),
            seed=self.seed,
            covariates=dataset.covariates,
        )

    def _make_inner_splits(
        self, dataset: Dataset, cv_groups: np.ndarray, n_samples: int, holdout: Split | None = None
    ) -> list[Split]:
        """Return train/validation splits of a stratified subsample of about `n_samples` samples.

        The subsample excludes the validation set of `holdout`, which scores the selection, unless a class is too rare.
        """
        task, y = dataset.task, dataset.labels
        splits.check_class_groups(task, y, cv_groups, 2)
        sample = np.arange(len(y))
        if holdout and splits.count_class_groups(task, y[holdout[0]], cv_groups[holdout[0]]).min() >= self.inner_folds:
            sample = holdout[0]
        strata, min_groups = task.get_strata(y)[sample], 3 * self.inner_folds
        sample = sample[splits.subsample_stratified(strata, cv_groups[sample], n_samples, min_groups, self.seed)]
        n_splits = min(self.inner_folds, splits.count_class_groups(task, y[sample], cv_groups[sample]).min())
        folds = _make_folds(task, y[sample], cv_groups[sample], n_splits, np.random.default_rng(self.seed))
        return [(sample[train], sample[validation]) for train, validation in folds]

    def _undersample(self, setup: TuningSetup) -> TuningSetup:
        """Undersample each training set to its smallest class. Validation sets keep their class proportions."""
        from imblearn.under_sampling import RandomUnderSampler  # Slow to import.

        def balance_classes(indices: np.ndarray) -> np.ndarray:
            sampler = RandomUnderSampler(random_state=self.seed)
            return np.sort(sampler.fit_resample(indices[:, None], setup.data.y[indices])[0][:, 0])

        return replace(
            setup,
            folds=[(balance_classes(train), validation) for train, validation in setup.folds],
            holdout=setup.holdout and (balance_classes(setup.holdout[0]), setup.holdout[1]),
            refit_indices=balance_classes(np.arange(len(setup.data.y))),
        )


def _list_missing_view_patterns(dataset: Dataset, *, is_final: bool) -> np.ndarray | None:
    """Return the sets of missing views that a model can meet: any if it is saved, and else those in `dataset`."""
    if len(dataset.views) < 2:
        return None
    observed = find_missing_views(dataset.values, dataset.views.values())
    return list_patterns(observed, include_unobserved=is_final) if is_final or observed.any() else None


def _make_folds(task: Task, y: np.ndarray, groups: np.ndarray, n_splits: int, rng: np.random.Generator) -> list[Split]:
    return splits.make_folds(task.get_strata(y), groups, n_splits, rng, require_all_strata=task.requires_all_strata)


def run(
    dataset: Dataset, fit: FitFunction, settings: dict[str, Any], threads: int, **options: Any
) -> list[SplitRecord]:
    """Evaluate one model, or raise `SizeLimitExceededError`. `options` are the fields of `NestedCV`."""
    dataset.task.require(*get_supported_tasks(fit))
    sizes = {"rows": len(dataset.labels), "classes": len(dataset.classes), "views": len(dataset.views)}
    for dimension, size in sizes.items():
        if size > (limit := settings.get(f"max_{dimension}") or size):
            raise SizeLimitExceededError(f"too slow for {size:,} {dimension} (its max_{dimension} is {limit:,})")
    return NestedCV(**options).evaluate_model(dataset, splits.compute_cv_groups(dataset), fit, settings, threads)
