"""The feature encoding, test splits, tuning and kernels of the thesis."""

from dataclasses import replace

import numpy as np
from sklearn.model_selection import StratifiedKFold, train_test_split
from sklearn.preprocessing import MinMaxScaler

from mklstudy.datasets.dataset import Dataset
from mklstudy.evaluation.records import SplitRecord
from mklstudy.evaluation.splits import Split
from mklstudy.models.row_space import RowSpace, is_wide
from mklstudy.models.training import FitFunction, KernelSpec, TrainingData, TuningSetup
from mklstudy.studies.recording import make_split_record, predict_raw, record_timing
from mklstudy.studies.settings import SettingsDict
from mklstudy.tasks.base import NotApplicableError


def run(
    dataset: Dataset,
    fit: FitFunction,
    settings: SettingsDict,
    threads: int,
    *,
    test_share: float,
    folds: int,
    repeats: int,
    seed: int,
) -> list[SplitRecord]:
    """Tune by the F1 score on the training rows and evaluate on the test rows, for each of `repeats` splits.

    The first split is that of the thesis, and is named "test". Each further one, "repeat 2" and so on, increments the
    seeds of the split, the kernels and the model. All use the same rows of `dataset`.
    """
    X, y, settings = encode_features(dataset), dataset.labels, dict(settings)
    use_halves, normalize = settings.pop("halves", False), settings.pop("normalize", None)
    views = _select_views(dataset, X.shape[1], settings.pop("per_view", False), settings.pop("per_type", False))
    n_features, gamma_divisor = X.shape[1], len(dataset.columns) + 1
    records = []
    for offset in range(repeats):
        split_seed, params = seed + offset, dict(settings)
        if params.get("seed") is not None:
            params["seed"] += offset
        if params.get("kernels") == "grid":
            params["kernels"] = make_kernel_grid(gamma_divisor, 1 / n_features)
        elif "kernels" in params:
            params["kernels"] = sample_kernels(params["kernels"], gamma_divisor, [*views] or [None], split_seed)
        train, test = train_test_split(np.arange(len(y)), test_size=test_share, stratify=y, random_state=split_seed)
        weight_indices, inner_splits = _make_inner_splits(y[train], folds, use_halves, split_seed)
        with record_timing() as timing:
            # The SVM's grid needs only inner products. The row space preserves them, so each fold has fewer columns.
            features = RowSpace(X).coordinates if settings.get("kernels") == "grid" and not views and is_wide(X) else X
            data = TrainingData(features[train], y[train], dataset.task, views, seed=split_seed, threads=threads)
            setup = TuningSetup(
                data, inner_splits, metric="f1", normalize=normalize, weight_search_indices=weight_indices
            )
            model = fit(setup, **params)
            fields = predict_raw(model, features[test])
        fields |= {"n_train": len(train), "n_features": n_features, "test_indices": test, "y_true": y[test]}
        records.append(make_split_record(f"repeat {offset + 1}" if offset else "test", model, timing, **fields))
    return records


def _select_views(dataset: Dataset, n_features: int, per_view: bool, per_type: bool) -> dict[str, list[int]]:
    """Return the feature indices of each view that gets separate kernels; empty if each kernel uses all features."""
    if per_type:
        n_numeric = len(dataset.columns) - len(dataset.categories)
        if not 0 < n_numeric < n_features:
            raise NotApplicableError("per_type=true requires both numeric and categorical columns")
        return {"numeric": list(range(n_numeric)), "categorical": list(range(n_numeric, n_features))}
    # One-hot encoding reorders the columns, so the views are valid only without categorical columns, as in images.
    return dataset.views if per_view and not dataset.categories else {}


def _make_inner_splits(
    y: np.ndarray, n_folds: int, use_halves: bool, seed: int
) -> tuple[np.ndarray | None, list[Split]]:
    """Return the indices of the half of `y` that searches the kernel weights, and the folds of the remaining rows."""
    weight_indices, indices = None, np.arange(len(y))
    if use_halves:
        weight_indices, indices = train_test_split(indices, test_size=0.5, stratify=y, random_state=seed)
    splits = StratifiedKFold(n_folds).split(indices, y[indices])
    return weight_indices, [(indices[train], indices[validation]) for train, validation in splits]


def encode_features(dataset: Dataset) -> np.ndarray:
    """Return the numeric columns followed by n_levels − 1 indicators per categorical column, all scaled to [0, 1].

    As in the thesis, the scaler is fitted on all rows, including the test rows.
    """
    categories = dataset.categories
    n_levels = {index: len(categories[name]) for index, name in enumerate(dataset.columns) if name in categories}
    indicators = [dataset.values[:, [index]] == np.arange(1, count) for index, count in n_levels.items()]
    features = np.hstack([np.delete(dataset.values, list(n_levels), axis=1), *indicators], dtype=np.float64)
    return np.ascontiguousarray(MinMaxScaler().fit_transform(features))


def make_kernel_grid(gamma_divisor: int, scale: float) -> list[KernelSpec]:
    """Return x·z, RBF kernels with γ = i / `gamma_divisor` for i = 1..6, and (`scale` x·z)^d for d = 1..3."""
    return [
        KernelSpec("linear", "linear"),
        *(KernelSpec("rbf", f"RBF {step}/w", {"gamma": step / gamma_divisor}) for step in range(1, 7)),
        *(KernelSpec("polynomial", f"degree {d}", {"degree": d, "gamma": scale, "coef0": 0.0}) for d in (1, 2, 3)),
    ]


def sample_kernels(n_kernels: int, gamma_divisor: int, views: list[str | None], seed: int) -> list[KernelSpec]:
    """Sample `n_kernels` kernels per view from the grid: first the kernel type, then its parameter, both uniformly."""
    rng, grid = np.random.default_rng([seed, 1]), make_kernel_grid(gamma_divisor, 1.0)
    specs_by_type = [[spec for spec in grid if spec.kind == kind] for kind in ("linear", "rbf", "polynomial")]
    specs_by_type[2][0] = grid[0]  # The unscaled polynomial kernel of degree one is the linear kernel.
    kernels = []
    for view in views:
        for _ in range(n_kernels):
            specs = specs_by_type[rng.integers(len(specs_by_type))]
            kernels.append(replace(specs[rng.integers(len(specs))], view=view))
    return kernels
