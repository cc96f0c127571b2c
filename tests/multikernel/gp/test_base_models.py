"""The distances and the held-out outputs of the base models, against SciPy and explicit refits."""

import numpy as np
import pytest
from scipy import sparse, stats
from scipy.spatial.distance import cdist
from sklearn.metrics import roc_auc_score

from multikernel import AutoMKLClassifier, AutoMKLRegressor
from multikernel._gp import pipeline
from multikernel._gp.distances import Distance
from multikernel._gp.feature_maps import RankTransform, Unscaler
from multikernel._gp.kernel_matrix import KernelMatrix
from multikernel._gp.progress import ParallelContext
from multikernel._gp.sample_distances import SampleDistances
from multikernel._gp.view_transform import ViewValues
from multikernel._preprocessing.transformers import ViewTransformer


@pytest.mark.parametrize("metric", ["sqeuclidean", "cityblock"])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_sample_distances_match_scipy_with_unit_mean(container, metric):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(30, 300)) * (rng.random((30, 300)) < 0.04)
    view = ViewValues(container(values), np.ones(30, bool))
    expected = cdist(values, values, metric)
    actual = SampleDistances.from_view("", Distance(0, metric), view, "float64").values
    np.testing.assert_allclose(actual, expected / expected.mean(), atol=1e-12)


def test_rank_transform_approximates_ranks_with_ties():
    rng = np.random.default_rng(0)
    values = np.column_stack([rng.lognormal(size=500), rng.poisson(1, 500), rng.random(500) < 0.3])
    ranks = RankTransform.fit(values).transform(values) / 16
    np.testing.assert_allclose(ranks, stats.rankdata(values, axis=0) / 500 - 0.5, atol=0.05)


@pytest.mark.parametrize("is_skewed", [False, True])
def test_unscaler_restores_input_distances(is_skewed):
    X = np.random.default_rng(0).normal(size=(200, 6))
    X = np.exp(0.7 * X) * np.arange(1, 7) if is_skewed else X * np.arange(1, 7) + 100
    transformer = ViewTransformer.fit(X, np.arange(6), {})
    values = transformer.transform(X, "float64")
    restored = Unscaler.fit(values, transformer.scalers[0].params).transform(values)
    expected = np.sqrt(X - X.min(axis=0)) if is_skewed else X
    actual, expected = (cdist(array, array) for array in (restored, expected))
    np.testing.assert_allclose(actual / actual.mean(), expected / expected.mean(), atol=1e-3)


@pytest.mark.parametrize("grouping", ["none", "random effect", "pooled"])
@pytest.mark.parametrize("estimator", [AutoMKLClassifier, AutoMKLRegressor])
def test_held_out_outputs_of_every_base_model_match_refitting(estimator, grouping, monkeypatch):
    rng = np.random.default_rng(0)
    units = np.arange(48) if grouping == "none" else np.arange(48) // 4
    y = np.arange(48) // (4 if grouping == "pooled" else 1) % 3
    X = rng.normal(size=(48, 8)) + y[:, None]
    X[::5, 4:] = np.nan
    calls, fit_base_models = [], pipeline._fit_base_models

    def record_call(views, covariates, fitter, *arguments):
        calls.append((fitter, fit_base_models(views, covariates, fitter, *arguments)))
        return calls[-1][1]

    monkeypatch.setattr(pipeline, "_fit_base_models", record_call)
    views = estimator([slice(4), slice(4, 8)]).fit(X, y, groups=units)._model.training_views
    fitter, (_, models) = calls[-1]
    observations = fitter.observations
    assert observations.is_pooled == (grouping == "pooled")
    assert {model.kind for model in models} >= {"joint", "whitened", "view", "linear", "sparse"}
    for model in models:
        for fold, process in enumerate(model.processes):
            matrix = KernelMatrix(process.kernel, views, views, views, (48, 48), "float64")
            K = matrix.compute_training_block(48, ParallelContext())
            K += model.noise.group_variance * np.equal.outer(units, units)
            K += np.diag(model.noise.variance / observations.effective_weights)
            for unit in np.unique(units[(fitter.folds == fold) | (len(model.processes) == 1)])[:3]:
                test, train = units == unit, units != unit
                # Kriging with an unknown mean: the last unknown is the intercept.
                system = np.pad(K[np.ix_(train, train)], (0, 1), constant_values=1.0)
                system[-1, -1] = 0.0
                solution = np.linalg.solve(system, np.pad(observations.targets[train], [(0, 1), (0, 0)]))
                expected = model.gain * (K[np.ix_(test, train)] @ solution[:-1] + solution[-1])
                np.testing.assert_allclose(model.held_out[test], expected, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(("n_features", "group_size"), [(6, 1), (400, 1), (100, 3)])
def test_held_out_auroc_is_chance_on_noise_labels(n_features, group_size):
    scores, groups = [], np.arange(90) // group_size
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(90, n_features))[groups] + 0.5 * rng.normal(size=(90, n_features))
        y = rng.permutation(np.arange(90 // group_size) % 2)[groups]
        model = AutoMKLClassifier([slice(n_features // 2), slice(n_features // 2, None)]).fit(X, y, groups=groups)
        scores.append(roc_auc_score(y, model.held_out_[:, 1]))
    assert np.mean(scores) == pytest.approx(0.5, abs=2.5 * stats.sem(scores))
