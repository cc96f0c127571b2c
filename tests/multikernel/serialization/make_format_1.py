"""Writes the files in format_1/. It needs the release that stored that format, commit 77be794, on PYTHONPATH.

Each file contains a fitted estimator, test samples, the name of their container type, and the methods' outputs.
"""

import pickle
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from multikernel import LocalizedMKLClassifier, LocalizedMKLOneClass, LocalizedMKLRegressor, MKLClassifier, MKLRegressor
from multikernel.gating import KernelGate, Sigmoid, Softmax
from multikernel.kernels import RBF, Custom, Linear, Polynomial, kernel_bank
from multikernel.weighting import Alignment, BestSingle, EasyMKL, Genetic, LpNorm, Uniform

CONTAINERS = {"array": np.asarray, "sparse": sparse.csr_array, "frame": lambda X: pd.DataFrame(X, columns=list("abcd"))}


def make_cases():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(36, 4))
    target = X[:30, 0] + X[:30, 1] * X[:30, 2]
    y_binary, y_multiclass = target > 0, np.array(["low", "middle", "high"])[target.argsort().argsort() // 10]
    X_wide = rng.random((36, 120)) * (rng.random((36, 120)) < 0.04)
    precomputed = np.dstack([X @ X[:30].T, rbf_kernel(X, X[:30])])
    views = kernel_bank([[2, 0], 1, [1, 2]], [Linear(), RBF()])
    local_kernels = [Linear(columns=[0, 1]), RBF(columns=[1, 2])]
    return {
        "default": (MKLClassifier(), X, y_binary, "array"),
        "lpnorm_three_classes": (MKLClassifier(views, LpNorm(1), C=[1, 10], cv=3), X, y_multiclass, "array"),
        "genetic": (MKLClassifier(views, Genetic(4, 2, random_state=0)), X, y_multiclass, "array"),
        "low_rank": (MKLClassifier(None, Alignment(), rank=8, random_state=0), X, y_multiclass, "array"),
        "precomputed": (MKLClassifier("precomputed", EasyMKL()), precomputed, y_multiclass, "array"),
        "cosine": (MKLClassifier(None, Uniform(), normalize="cosine"), X, y_multiclass, "array"),
        "square": (MKLClassifier(views, Genetic(4, 2, random_state=0), combination="square"), X, y_multiclass, "array"),
        "sparse": (MKLClassifier([Linear(), RBF(columns=slice(40)), RBF(columns=3)]), X_wide, y_multiclass, "sparse"),
        "frame": (
            MKLClassifier([RBF(columns=["d", "a"]), Polynomial(3, columns="b")], BestSingle()),
            X,
            y_binary,
            "frame",
        ),
        "custom": (MKLClassifier([Custom(laplacian_kernel), Linear()], [1, 2]), X, y_binary, "array"),
        "far_from_origin": (MKLClassifier([RBF(), Linear(columns=[0, 1])]), X + 1e3, y_binary, "array"),
        "regressor": (MKLRegressor(None, LpNorm()), X, target, "array"),
        "no_support_vectors": (MKLRegressor(epsilon=99), X, target, "array"),
        "softmax": (
            LocalizedMKLClassifier(local_kernels, Softmax(columns=3), random_state=0),
            X,
            y_multiclass,
            "array",
        ),
        "sigmoid": (LocalizedMKLRegressor(local_kernels, Sigmoid(), random_state=0), X, target, "array"),
        "kernel_gate": (
            LocalizedMKLClassifier(local_kernels, KernelGate(landmarks=6), random_state=0),
            X,
            y_binary,
            "frame",
        ),
        "one_class": (LocalizedMKLOneClass(random_state=0), X, None, "array"),
        "pipeline": (make_pipeline(StandardScaler(), MKLClassifier(None, Alignment())), X, y_multiclass, "array"),
    }


def main():
    output_directory = Path(__file__).parent / "format_1"
    for name, (model, X, y, container) in make_cases().items():
        model.fit(CONTAINERS[container](X[:30]), y)
        methods = [method for method in ("predict", "decision_function", "gate") if hasattr(model, method)]
        content = (
            model,
            X[30:],
            container,
            {method: getattr(model, method)(CONTAINERS[container](X[30:])) for method in methods},
        )
        (output_directory / f"{name}.pickle").write_bytes(pickle.dumps(content))
        if name == "pipeline":
            joblib.dump(content, output_directory / "pipeline.joblib")
        if name == "softmax":
            joblib.dump(content, output_directory / "compressed.joblib", compress=3)
    (output_directory / "unfitted.pkl").write_bytes(pickle.dumps(MKLClassifier([RBF(width=2)], LpNorm(3), C=5)))


if __name__ == "__main__":
    main()
