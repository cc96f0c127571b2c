"""Fits without tuning on nested subsets of the rows and of the columns, all evaluated on the same test rows."""

import numpy as np

from mklstudy.datasets.dataset import Dataset
from mklstudy.datasets.selection import make_stratified_permutation
from mklstudy.evaluation.encoding import TableEncoder
from mklstudy.evaluation.records import SplitRecord
from mklstudy.evaluation.splits import compute_cv_groups, make_folds
from mklstudy.models.training import FitFunction, TrainingData, TuningSetup
from mklstudy.studies.kernel_specs import resolve_kernel_names
from mklstudy.studies.recording import SizeLimitExceededError, make_split_record, predict_raw, record_timing
from mklstudy.studies.settings import SettingsDict


def run(
    dataset: Dataset,
    fit: FitFunction,
    settings: SettingsDict,
    threads: int,
    *,
    row_steps: list[int],
    feature_steps: list[int],
    rows_for_features: int,
    repeats: int,
    seed: int,
) -> list[SplitRecord]:
    """Fit on each of `row_steps` rows with all columns, and on `rows_for_features` rows with each of `feature_steps`.

    Each repeat tests on a different fifth of the rows. Steps are clipped to the size of the dataset.
    """
    settings, rng = dict(settings), np.random.default_rng(seed)
    max_rows, rank = settings.pop("max_rows", None), settings.pop("rank", None)
    values, y, n_columns = dataset.values, dataset.labels, len(dataset.columns)
    splits = make_folds(y, compute_cv_groups(dataset, near_duplicates=False), 5, rng)[:repeats]
    n_available = min(len(train) for train, _ in splits)
    steps = [("rows", n_train, n_columns) for n_train in _clip_steps(row_steps, n_available)]
    steps += [("features", min(rows_for_features, n_available), step) for step in _clip_steps(feature_steps, n_columns)]
    steps = [(axis, n_train, n_features) for axis, n_train, n_features in steps if n_train <= (max_rows or n_train)]
    if not steps:
        raise SizeLimitExceededError(f"every step has more rows than its max_rows of {max_rows:,}")
    is_categorical = np.array([name in dataset.categories for name in dataset.columns])
    records = []
    for repeat, (train, test) in enumerate(splits, start=1):
        row_order, column_order = train[make_stratified_permutation(y[train], rng)], rng.permutation(n_columns)
        for axis, n_train, n_features in steps:
            row_indices, column_indices = row_order[:n_train], np.sort(column_order[:n_features])
            encoder = TableEncoder(np.flatnonzero(is_categorical[column_indices]).tolist())
            X_train = encoder.fit_transform(values[np.ix_(row_indices, column_indices)])
            X_test = encoder.transform(values[np.ix_(test, column_indices)])
            with record_timing() as timing:
                data = TrainingData(X_train, y[row_indices], dataset.task, seed=seed)
                model = fit(TuningSetup(data, ranks=[rank] if rank else []), **resolve_kernel_names(settings, ()))
            step = n_train if axis == "rows" else n_features
            fields = {"axis": axis, "step": step, "n_train": n_train, "test_indices": test, "y_true": y[test]}
            name = f"{axis}={step}/{repeat}"
            records.append(make_split_record(name, model, timing, **fields, **predict_raw(model, X_test)))
    return records


def _clip_steps(steps: list[int], maximum: int) -> list[int]:
    return sorted({min(step, maximum) for step in steps})
