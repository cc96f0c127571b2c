"""Writes the files in format_2/. It needs release 0.2.0, commit 863bb0d, on PYTHONPATH.

Each file contains a fitted estimator, test samples, the name of their container type, and the methods' outputs.
"""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel

from multikernel import (
    AutoMKLClassifier,
    AutoMKLRegressor,
    LocalizedMKLClassifier,
    LocalizedMKLOneClass,
    LocalizedMKLRegressor,
    MKLClassifier,
    MKLRegressor,
)
from multikernel.gating import KernelGate, Sigmoid
from multikernel.kernels import RBF, ChiSquare, Custom, Distance, Laplacian, Precomputed, Spectrum, Tanimoto
from multikernel.preparation import ViewScaler
from multikernel.weighting import Alignment, EasyMKL, Genetic, LpNorm

CONTAINERS = {"array": np.asarray, "sparse": sparse.csr_array, "columns": pd.DataFrame}
METHODS = ("predict", "predict_proba", "predict_interval", "decision_function", "gate", "kernel_matrix", "transform")
N_TEST_SAMPLES = 6


def make_cases():
    rng = np.random.default_rng(0)
    X = rng.random((36, 3))
    target = X[:30, 0] + X[:30, 1] * X[:30, 2]
    y_multiclass = np.array(["low", "middle", "high"])[target.argsort().argsort() // 10]
    counts = rng.poisson(0.08, (36, 40)) + 0.0
    counts[:30, 0] = y_multiclass == "low"
    X_wide = rng.normal(size=(36, 260))
    X_wide[:30, 0] += 9 * (y_multiclass == "low")
    X_large = rng.normal(size=(110, 2))
    texts = ["".join(rng.choice(list("ACGT"), 12)) for _ in X]
    clean = pd.DataFrame(X, columns=list("abc")).assign(dna=texts, id=range(36))
    raw = clean.assign(site=rng.choice(["north", "south"], 36), b=clean["b"].where(clean.index % 8 > 0))
    views = {"clinic": ["a", "site"], "assay": "b"}
    object_kernels = [Spectrum(2, columns="dna"), Precomputed(rbf_kernel(X), columns="id"), Custom(laplacian_kernel)]
    numeric_kernels = [
        RBF(),
        Laplacian(),
        ChiSquare(),
        Tanimoto(),
        Distance("mahalanobis"),
        Distance("chebyshev", repair="clip"),
    ]
    return {
        "auto": (
            AutoMKLClassifier(views, kernels=[*object_kernels[:2], RBF(columns="c")]),
            raw,
            y_multiclass,
            "columns",
        ),
        "auto_regressor": (AutoMKLRegressor(views), raw, target, "columns"),
        "auto_rare_counts": (AutoMKLClassifier(), counts, y_multiclass, "sparse"),
        "auto_strong_columns": (AutoMKLClassifier(), X_wide[:, :100], y_multiclass, "array"),
        "auto_single_precision": (AutoMKLClassifier(), X_large, X_large[:-N_TEST_SAMPLES].sum(axis=1) > 0, "array"),
        "view_scaler": (ViewScaler(views, balance=True), raw, None, "columns"),
        "every_kernel": (MKLClassifier([*numeric_kernels, *object_kernels], LpNorm()), clean, y_multiclass, "columns"),
        "wide": (MKLClassifier([RBF()], C=0.1), X_wide, y_multiclass == "low", "array"),
        "sparse": (
            MKLClassifier(None, Genetic(4, 2, random_state=0), combination="square"),
            counts,
            y_multiclass,
            "sparse",
        ),
        "low_rank": (
            MKLClassifier(None, Alignment(), rank=2, C=0.01, random_state=0),
            X_large,
            X_large[:104, 0] > 0,
            "array",
        ),
        "stack": (MKLClassifier("precomputed", EasyMKL()), np.dstack([X @ X[:30].T] * 2), y_multiclass, "array"),
        "regressor": (MKLRegressor(normalize="cosine"), X, 100 * target, "array"),
        "kernel_gate": (
            LocalizedMKLClassifier(None, KernelGate(landmarks=6), random_state=0),
            X,
            y_multiclass,
            "array",
        ),
        "sigmoid": (LocalizedMKLRegressor(None, Sigmoid(), random_state=0), X, target, "array"),
        "one_class": (LocalizedMKLOneClass(random_state=0), X, None, "array"),
    }


def main():
    output_directory = Path(__file__).parent / "format_2"
    output_directory.mkdir(exist_ok=True)
    for name, (model, X, y, container) in make_cases().items():
        model.fit(CONTAINERS[container](X[:-N_TEST_SAMPLES]), y)
        X_test = X[-N_TEST_SAMPLES:].to_dict("list") if container == "columns" else X[-N_TEST_SAMPLES:]
        outputs = {
            method: getattr(model, method)(CONTAINERS[container](X_test))
            for method in METHODS
            if hasattr(model, method)
        }
        (output_directory / f"{name}.pickle").write_bytes(pickle.dumps((model, X_test, container, outputs)))


if __name__ == "__main__":
    main()
