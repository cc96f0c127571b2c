import numpy as np

from mklstudy.datasets.dataset import Dataset
from mklstudy.datasets.storage import load_dataset, save_dataset


def test_save_dataset_keeps_covariates_and_the_sites_of_a_subset(tmp_path):
    values, labels, sites = np.arange(8.0).reshape(4, 2), np.array([0, 1, 0, 1]), np.array([0, 0, 1, 2])
    dataset = Dataset(values, ["age", "x"], labels, ["a", "b"], covariates=[0], sites=sites, site_names=["A", "B", "C"])
    save_dataset(dataset.take(np.array([3, 0])), tmp_path / "data.npz", {})
    loaded = load_dataset(tmp_path / "data.npz")
    assert (loaded.covariates, loaded.sites.tolist(), loaded.site_names) == ([0], [2, 0], ["A", "B", "C"])
    assert loaded.groups is None
