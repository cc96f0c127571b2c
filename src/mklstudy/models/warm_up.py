"""Compilation of multikernel's numba functions before any fit is timed."""

from functools import cache
from itertools import product

import numpy as np

from multikernel import AutoMKLClassifier, LocalizedMKLClassifier, MKLClassifier
from multikernel.forest import ForestRegressor
from multikernel.weighting import Alignment, LpNorm


@cache
def warm_up() -> None:
    """Run small fits that compile the numba functions, or load them from the cache."""
    values = np.random.default_rng(0).normal(size=(24, 260))
    values[:, 3] = np.arange(24) % 5 == 0
    for X, y in product((values[:, :4].copy(), values.astype(np.float32)), (np.arange(24) % 2, np.arange(24) % 3)):
        for model in (
            MKLClassifier(cache_size=0.001),
            MKLClassifier(weighting=Alignment()),
            MKLClassifier(weighting=LpNorm()),
            LocalizedMKLClassifier(gate_tol=1.0, random_state=0),
            AutoMKLClassifier({"numeric": [0, 1, 2], "counts": [3], "all": slice(None)}),
        ):
            model.fit(X, y).predict(X)
    ForestRegressor(1).fit(values, values[:, 0]).predict(values)  # All forests share their compiled code.
    X = values.reshape(-1, 40)  # With this many samples, automatic MKL uses single precision.
    AutoMKLClassifier().fit(X, X[:, 0] > 0).predict(X)
