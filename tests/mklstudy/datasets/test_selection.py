import numpy as np

from mklstudy.datasets.dataset import Dataset
from mklstudy.datasets.selection import select_stratified
from mklstudy.tasks.survival import Survival

ROW_NUMBERS = np.arange(2000.0)


def test_select_stratified_keeps_event_fraction_and_aligns_times():
    y = np.column_stack([ROW_NUMBERS % 10 == 0, ROW_NUMBERS + 1])
    dataset = Dataset(ROW_NUMBERS[:, None], ["x"], y, [], task_params=Survival.from_target(y).params)
    sample = select_stratified(dataset, rows=1200)
    assert (sample.labels.shape, sample.labels[:, 0].sum()) == ((1200, 2), 120)
    np.testing.assert_array_equal(sample.labels[:, 1], sample.values[:, 0] + 1)


def test_select_stratified_balances_100_classes_and_aligns_groups():
    labels, groups = np.arange(2000) // 20, np.arange(2000) // 4
    dataset = Dataset(ROW_NUMBERS[:, None], ["x"], labels, list(map(str, range(100))), groups=groups)
    sample = select_stratified(dataset, rows=1200)
    assert np.bincount(sample.labels).tolist() == [12] * 100
    np.testing.assert_array_equal(sample.groups, sample.values[:, 0] // 4)
