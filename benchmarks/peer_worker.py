"""Fit a peer library on saved Gram matrices. Run in its environment as `python peer_worker.py METHOD DIR C`."""

import importlib
import json
import sys
import time
import types
from importlib.metadata import version
from pathlib import Path

import numpy as np
from sklearn.svm import SVC


def load_easymkl(C):
    import torch
    from MKLpy.algorithms import EasyMKL

    torch.set_num_threads(1)

    def fit_weights(grams, y):
        model = EasyMKL(SVC(C=C), lam=0.1, solver="libsvm", multiclass_strategy="ovo")
        solution = model.fit(list(torch.from_numpy(grams)), torch.from_numpy(y)).solution
        pairs = solution.values() if isinstance(solution, dict) else [solution]
        return [pair.weights.tolist() for pair in pairs]

    return fit_weights, f"MKLpy {version('MKLpy')}"


def load_alignment(C):
    import mklaren

    # mklaren/mkl/__init__.py is Python 2 code, so it is replaced with an empty module.
    package = sys.modules["mklaren.mkl"] = types.ModuleType("mklaren.mkl")
    package.__path__ = [str(Path(mklaren.__file__).with_name("mkl"))]
    alignf = importlib.import_module("mklaren.mkl.alignf")
    # At cvxopt's default tolerances, the weights of nearly equal kernels are accurate only to about 1e-3.
    alignf.options.update(abstol=1e-10, reltol=1e-10)

    def fit_weights(grams, y):
        model = alignf.Alignf(typ="convex")
        model.fit(list(grams), 2.0 * y - 1)
        SVC(kernel="precomputed", C=C).fit(model.Kappa, y)
        return [model.mu.tolist()]

    return fit_weights, f"mklaren {version('mklaren')}"


def main(method, directory, C):
    fit_weights, name = {"easymkl": load_easymkl, "alignment": load_alignment}[method](float(C))
    grams, y = np.load(Path(directory, "grams.npy")), np.load(Path(directory, "y.npy"))
    times = []
    while len(times) < 5 and sum(times) < 2:
        start = time.process_time()
        weights = fit_weights(grams, y)
        times.append(time.process_time() - start)
    print(json.dumps({"name": name, "seconds": min(times), "weights": weights}))


if __name__ == "__main__":
    main(*sys.argv[1:])
