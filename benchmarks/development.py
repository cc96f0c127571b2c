"""The development sets of the automatic estimators, and cross-validation on their stored folds.

A set is a file NAME.npz in a --data-dir, or in its subdirectory `regression` or `survival`. It has arrays `view_NAME`,
the target `y` or `time` and `event`, and optionally `group` and `folds`, of shape (n_repeats, n_samples).
"""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml
from sklearn.metrics import f1_score, log_loss
from sklearn.model_selection import GroupKFold

from benchmarks.inputs import Inputs, UnavailableError
from mklstudy.datasets.dataset import Dataset
from mklstudy.models.registry import MODELS
from mklstudy.paths import DEFAULT_CONFIG_PATH
from mklstudy.studies.comparison.protocol import NestedCV
from multikernel import AutoMKLClassifier, AutoMKLRegressor
from multikernel.survival import make_survival_target


class DevelopmentSet(NamedTuple):
    name: str
    X: np.ndarray
    y: np.ndarray
    views: dict[str, list[int]]
    groups: np.ndarray | None
    folds: np.ndarray

    def iter_splits(self) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Yield the repeat, the training indices and the test indices of each split."""
        for repeat, folds in enumerate(self.folds):
            for fold in np.unique(folds):
                yield repeat, np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)

    def fit(self, estimator_class: type, train: np.ndarray) -> Any:
        groups = None if self.groups is None else self.groups[train]
        return estimator_class(self.views).fit(self.X[train], self.y[train], groups=groups)


def _read_development_set(path: Path, is_classification: bool) -> DevelopmentSet:
    arrays = dict(np.load(path))
    blocks = {name.removeprefix("view_"): values for name, values in arrays.items() if name.startswith("view_")}
    stops = np.cumsum([values.shape[1] for values in blocks.values()])
    views = {name: list(range(stop - blocks[name].shape[1], stop)) for name, stop in zip(blocks, stops, strict=True)}
    X, groups = np.hstack(list(blocks.values()), dtype=float), arrays.get("group")
    y = make_survival_target(arrays["event"], arrays["time"]) if "time" in arrays else arrays["y"]
    if "folds" not in arrays:
        arrays["folds"] = np.empty((1, len(y)), int)
        splitter = GroupKFold(5, shuffle=True, random_state=0)
        for fold, (_, test) in enumerate(splitter.split(X, groups=np.arange(len(y)) if groups is None else groups)):
            arrays["folds"][0, test] = fold
    y = np.unique(y, return_inverse=True)[1] if is_classification else y
    return DevelopmentSet(path.stem, X, y, views, groups, arrays["folds"])


def load_development_sets(inputs: Inputs, subdirectory: str = "") -> list[DevelopmentSet]:
    """Return the classification sets, or those in `subdirectory`, and load the compiled code."""
    paths = sorted(path for directory in inputs.data_dirs for path in (directory / subdirectory).glob("*.npz"))
    if not paths:
        raise UnavailableError(f"no --data-dir contains development sets as {Path(subdirectory, 'NAME.npz')}")
    warm_up()
    return [_read_development_set(path, not subdirectory) for path in paths]


def warm_up() -> None:
    """Load the compiled code for both precisions, and for dense and sparse views."""
    rng = np.random.default_rng(0)
    X = np.hstack([rng.normal(size=(120, 4)), rng.poisson(0.02, (120, 40))])
    for estimator_class in (AutoMKLClassifier, AutoMKLRegressor):
        estimator_class([slice(4), slice(4, None)]).fit(X, np.arange(120) % 2).predict(X)


def fit_study_stacking(dataset: DevelopmentSet, train: np.ndarray, classes: list[str]) -> Any:
    """Return the predictor of the comparison's `stacking`, tuned as the default config says."""
    settings = yaml.safe_load(DEFAULT_CONFIG_PATH.read_text())["comparison"]["stacking"]
    columns = [str(index) for index in range(dataset.X.shape[1])]
    table = Dataset(values=dataset.X, labels=dataset.y, classes=classes, columns=columns, views=dataset.views)
    groups = np.arange(len(dataset.y)) if dataset.groups is None else np.unique(dataset.groups, return_inverse=True)[1]
    return NestedCV(folds=5, seed=0).fit_model(table, groups, train, MODELS["stacking"].fit, settings).predictor


def score_probabilities(y: np.ndarray, probabilities: np.ndarray) -> tuple[float, float]:
    """Return the macro F1 of the largest p / √prior, and the skill 1 − log loss / entropy of the prior, in percent."""
    priors = np.maximum(np.bincount(y, minlength=probabilities.shape[1]) / len(y), 1e-9)
    f1 = f1_score(y, (probabilities / np.sqrt(priors)).argmax(axis=1), average="macro")
    loss = log_loss(y, probabilities, labels=range(len(priors)))
    return 100 * f1, 100 * (1 + loss / (priors @ np.log(priors)))


def cross_validate_classifier(dataset: DevelopmentSet) -> np.ndarray:
    """Return the macro F1 and the skill of AutoMKLClassifier's pooled test predictions, averaged over the repeats."""
    probabilities = np.zeros((*dataset.folds.shape, dataset.y.max() + 1))
    for repeat, train, test in dataset.iter_splits():
        model = dataset.fit(AutoMKLClassifier, train)
        probabilities[repeat][np.ix_(test, model.classes_)] = model.predict_proba(dataset.X[test])
    return np.mean([score_probabilities(dataset.y, pooled) for pooled in probabilities], axis=0)


def time_first_splits(datasets: list[DevelopmentSet], fit: Callable[[DevelopmentSet, np.ndarray], Any]) -> float:
    """Return the CPU seconds of `fit(dataset, train)` on the first split of each data set."""
    start = time.process_time()
    for dataset in datasets:
        fit(dataset, next(dataset.iter_splits())[1])
    return time.process_time() - start
