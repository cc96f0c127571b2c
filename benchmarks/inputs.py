"""The data sets, and the ten kernels that most benchmarks use."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import make_classification, make_friedman1
from sklearn.preprocessing import scale

from mklstudy.datasets.catalog import CATALOG, get_bundled_paths, read_dataset
from mklstudy.datasets.dataset import Dataset
from mklstudy.datasets.fetching.fetch import fetch_files
from multikernel.kernels import RBF, Kernel, Linear, Polynomial

C = 10.0
BASELINE_NORMALIZATION: dict[str, Any] = {"normalize": "mean_diagonal"}  # The scaling that the baselines apply.


class UnavailableError(Exception):
    """A data set or a peer library is not available on this machine."""


@dataclass(frozen=True)
class Inputs:
    """The command-line options, and access to the data sets."""

    data_dirs: list[Path]
    peers_env: Path
    temp_dir: Path
    all_generations: bool

    def find_files(self, name: str) -> list[Path]:
        """Return the source files of the data set `name`, without downloading."""
        if CATALOG[name].bundled:
            return get_bundled_paths(name)
        status = fetch_files(name, self.temp_dir / name, data_dirs=self.data_dirs, offline=True)
        if status["state"] != "ready":
            raise UnavailableError(f"no --data-dir contains {', '.join(status['wanted'])}")
        return [Path(file["path"]) for file in status["files"]]

    def load_dataset(self, name: str) -> Dataset:
        return read_dataset(name, self.find_files(name))

    def load_subsample(self, name: str, n_samples: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the standardized features and the labels of `n_samples` random samples."""
        dataset = self.load_dataset(name)
        dataset = dataset.take(np.random.default_rng(0).permutation(len(dataset.labels))[:n_samples])
        return scale(dataset.values.astype(float)), dataset.labels


def make_clusters(n_samples: int) -> tuple[np.ndarray, np.ndarray]:
    """Return two classes of four clusters each, with 30 standardized features and 5% random labels."""
    X, y = make_classification(n_samples, 30, n_informative=10, n_clusters_per_class=4, flip_y=0.05, random_state=0)
    return scale(X), y


def make_friedman(n_samples: int) -> tuple[np.ndarray, np.ndarray]:
    """Return Friedman's first regression problem with ten features, standardized."""
    X, y = make_friedman1(n_samples, noise=1.0, random_state=0)
    return scale(X), scale(y)


def make_ten_kernels(X: np.ndarray) -> list[Kernel]:
    """Return a linear, a quadratic, a cubic and seven RBF kernels, with all parameters explicit."""
    gamma = 1 / X[:2000].var(axis=0).sum()
    polynomials = [Polynomial(degree, gamma=gamma, coef0=1.0) for degree in (2, 3)]
    return [Linear(), *polynomials, *(RBF(gamma * 2.0**exponent) for exponent in range(-3, 4))]
