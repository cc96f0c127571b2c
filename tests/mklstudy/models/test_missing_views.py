"""Prediction intervals depend on the views that a sample lacks, and automatic MKL is calibrated once."""

from dataclasses import replace

import numpy as np
import pytest

from mklstudy.datasets.dataset import Dataset
from mklstudy.models.registry import MODELS
from mklstudy.saved import SavedModel, load_model
from mklstudy.studies.comparison.protocol import NestedCV

SETTINGS = {"ridge": {"C": [1]}, "knn": {"k": [5]}, "stacking": {"C": [1], "trees": 5}, "mkl_auto": {}}


def make_dataset(n_views, n_samples, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_samples, n_views))
    y = 100 + 10 * (3 * X[:, 0] + X[:, 1] + 0.3 * rng.normal(size=n_samples))
    views = {f"view{index}": [index] for index in range(n_views)}
    return Dataset(X, list(views), y, [], views=views)


def fit_and_reload(name, dataset, tmp_path):
    tuned = NestedCV(5, 0).fit_model(dataset, np.arange(len(dataset.labels)), None, MODELS[name].fit, SETTINGS[name])
    SavedModel(name, {}, {"target": "y", "classes": dataset.classes}, tuned.predictor).save(tmp_path / "model.zip")
    return load_model(tmp_path / "model.zip"), tuned


@pytest.mark.parametrize(("name", "n_views"), [("ridge", 3), ("knn", 3), ("stacking", 3), ("ridge", 10)])
def test_intervals_cover_samples_that_lack_views_present_in_training(name, n_views, tmp_path):
    model, _ = fit_and_reload(name, make_dataset(n_views, 400, 0), tmp_path)
    test = make_dataset(n_views, 1000, 1)
    for missing_views in ([], [0], [1], [2], [0, 1], [1, 2]):
        values = test.values.copy()
        values[:, missing_views] = np.nan
        low, high = model.predict_values(values).bounds.T
        assert 0.85 < np.mean((low <= test.labels) & (test.labels <= high)) < 0.97


def test_saved_auto_mkl_keeps_its_own_intervals(tmp_path):
    dataset, values = make_dataset(3, 60, 0), 2 * make_dataset(3, 9, 1).values
    model, tuned = fit_and_reload("mkl_auto", dataset, tmp_path)
    expected = dataset.labels.mean() + dataset.labels.std() * tuned.estimator.predict_interval(values)
    np.testing.assert_allclose(model.predict_values(values).bounds, expected)


def test_saved_auto_mkl_keeps_its_own_probabilities(tmp_path):
    dataset, values = make_dataset(3, 60, 0), make_dataset(3, 9, 1).values
    dataset = replace(dataset, labels=(dataset.labels > 110).astype(int), classes=["low", "high"])
    model, tuned = fit_and_reload("mkl_auto", dataset, tmp_path)
    np.testing.assert_allclose(model.predict_values(values).probabilities, tuned.estimator.predict_proba(values), 1e-5)
