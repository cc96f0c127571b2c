"""The test split, 5×2 cross-validation and kernels of Gönen and Alpaydın's slides."""

import numpy as np
from sklearn.metrics import pairwise_distances_chunked
from sklearn.model_selection import RepeatedStratifiedKFold, train_test_split

from mklstudy.datasets.dataset import Dataset
from mklstudy.evaluation.encoding import TableEncoder
from mklstudy.evaluation.records import SplitRecord
from mklstudy.models.training import FitFunction, KernelSpec, TrainingData, TuningSetup
from mklstudy.studies.recording import make_split_record, predict_raw, record_timing
from mklstudy.studies.settings import SettingsDict


def run(
    dataset: Dataset, fit: FitFunction, settings: SettingsDict, threads: int, *, C: list[float], seed: int
) -> list[SplitRecord]:
    """Select the C with the best mean validation accuracy, and test its ten models. Times cover all values of `C`."""
    values, y = dataset.values, dataset.labels
    development, test = train_test_split(np.arange(len(y)), test_size=1 / 3, stratify=y, random_state=seed)
    splits = RepeatedStratifiedKFold(n_splits=2, n_repeats=5, random_state=seed).split(development, y[development])
    split_fits, accuracies = [], []
    for index, split in enumerate(splits):
        train, validation = (development[indices] for indices in split)
        encoder = TableEncoder.from_dataset(dataset).fit(values[train])
        setup = TuningSetup(TrainingData(encoder.transform(values[train]), y[train], dataset.task, seed=seed + index))
        X_validation = encoder.transform(values[validation])
        with record_timing() as timing:
            fit_settings = settings | {"kernels": make_kernels(settings["kernels"], setup.data.X)}
            models = [fit(setup, **fit_settings, C=[value]) for value in C]
            accuracies.append([np.mean(model.estimator.predict(X_validation) == y[validation]) for model in models])
        split_fits.append((f"{index // 2 + 1}.{index % 2 + 1}", encoder, len(train), models, timing))

    best_index, records = int(np.mean(accuracies, axis=0).argmax()), []
    for (name, encoder, n_train, models, timing), scores in zip(split_fits, accuracies, strict=True):
        fields = predict_raw(models[best_index], encoder.transform(values[test]))
        fields |= {"test_indices": test, "y_true": y[test], "inner_score": scores[best_index], "n_tuning_fits": len(C)}
        records.append(make_split_record(name, models[best_index], timing, n_train=n_train, **fields))
    return records


def make_kernels(letters: list[str], X: np.ndarray) -> list[KernelSpec]:
    """Return the kernel of each letter: L = x·z, P = (x·z + 1)² or G = exp(−‖x − z‖² / s²).

    The width s is the mean nearest-neighbor distance in `X`, of shape (n_samples, n_features).
    """
    kernels = {
        "L": KernelSpec("linear", "L"),
        "P": KernelSpec("polynomial", "P", {"degree": 2, "gamma": 1.0, "coef0": 1.0}),
    }
    if "G" in letters:
        # A sample's smallest distance is the zero to itself, so the second smallest is to its nearest neighbor.
        chunks = pairwise_distances_chunked(X, reduce_func=lambda block, _: np.partition(block, 1)[:, 1])
        width = float(np.concatenate(list(chunks)).mean())
        kernels["G"] = KernelSpec("rbf", "G", {"gamma": (width or 1.0) ** -2})
    return [kernels[letter] for letter in letters]
