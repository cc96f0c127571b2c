"""EasyMKL and Alignment against the peer libraries that implement them."""

import json
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.baselines import compute_grams
from benchmarks.inputs import BASELINE_NORMALIZATION, C, Inputs, UnavailableError, make_ten_kernels
from benchmarks.measure import Measurement, compare_costs, measure_cpu_time
from multikernel import MKLClassifier
from multikernel.weighting import Alignment, EasyMKL

_METHODS = {"easymkl": EasyMKL(0.1), "alignment": Alignment()}
_SINGLE_THREAD_ENV = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")


def find_peer_python(inputs: Inputs) -> Path:
    """Return the interpreter of the peers' environment."""
    python = inputs.peers_env / "bin" / "python"
    if not python.exists():
        raise UnavailableError(f"{python} does not exist; run benchmarks/make-peers.sh")
    return python


def run_peer_script(python: Path, script_name: str, *args: Any) -> dict[str, Any]:
    """Run a script of this package on one thread, and parse the last line of its output as JSON."""
    command = [python, "-P", Path(__file__).with_name(script_name), *map(str, args)]
    process = subprocess.run(command, env=os.environ | _SINGLE_THREAD_ENV, capture_output=True, text=True)
    if process.returncode:
        raise RuntimeError(f"{script_name} failed:\n{process.stderr}")
    return json.loads(process.stdout.splitlines()[-1])


def _compare_with_peer(inputs: Inputs, method: str, name: str, n_samples: int, target: float) -> Iterator[Measurement]:
    python = find_peer_python(inputs)
    X, y = inputs.load_subsample(name, n_samples)
    kernels = make_ten_kernels(X)
    model = MKLClassifier(kernels, _METHODS[method], C=C, **BASELINE_NORMALIZATION)
    seconds, _ = measure_cpu_time(lambda: model.fit(X, y), 2.0)
    gram_seconds, grams = measure_cpu_time(lambda: compute_grams(kernels, X))
    np.save(inputs.temp_dir / "grams.npy", grams)
    np.save(inputs.temp_dir / "y.npy", y)
    peer = run_peer_script(python, "peer_worker.py", method, inputs.temp_dir, C)
    yield compare_costs(f"{name}, {n_samples} rows, {peer['name']}", seconds, gram_seconds + peer["seconds"], target)
    difference = np.abs(model.weights_ - np.array(peer["weights"])).max()
    yield Measurement("  largest difference in a weight", f"{difference:.1e}", "1e-3", bool(difference <= 1e-3))


def bench_easymkl(inputs: Inputs) -> Iterator[Measurement]:
    """Ten kernels, against NumPy Gram matrices and MKLpy's EasyMKL(solver="libsvm", learner=SVC())."""
    for name, n_samples in [("spambase", 960), ("spambase", 3200), ("mfeat", 200), ("mfeat", 2000)]:
        yield from _compare_with_peer(inputs, "easymkl", name, n_samples, 4)


def bench_alignment(inputs: Inputs) -> Iterator[Measurement]:
    """Ten kernels, against NumPy Gram matrices, mklaren's Alignf(typ="convex") and SVC."""
    for n_samples in (300, 960):
        yield from _compare_with_peer(inputs, "alignment", "spambase", n_samples, 20)
