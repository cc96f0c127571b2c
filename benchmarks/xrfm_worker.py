"""Fit xRFM, bagged over three folds. Run in the peers' environment as `python xrfm_worker.py FILE ...`."""

import json
import sys
import time
from importlib.metadata import version

import numpy as np
import torch
from sklearn.model_selection import StratifiedKFold
from xrfm import xRFM


def fit_and_predict(path):
    """Return the CPU seconds of the fits, and the mean test probabilities."""
    arrays = np.load(path)
    X, y, seconds, probabilities = arrays["X_train"], arrays["y_train"], 0.0, []
    for train, validation in StratifiedKFold(3, shuffle=True, random_state=0).split(X, y):
        start = time.process_time()
        model = xRFM(device="cpu", verbose=False, random_state=0)
        model.fit(X[train], y[train], X[validation], y[validation])
        seconds += time.process_time() - start
        probabilities.append(model.predict_proba(arrays["X_test"]))
    return seconds, np.mean(probabilities, axis=0, dtype=float).tolist()


def main(*paths):
    torch.set_num_threads(1)
    fit_and_predict(paths[0])  # Excludes the lazy imports from the timing.
    seconds, probabilities = zip(*map(fit_and_predict, paths), strict=True)
    print(json.dumps({"name": f"xRFM {version('xrfm')}", "seconds": sum(seconds), "probabilities": probabilities}))


if __name__ == "__main__":
    main(*sys.argv[1:])
