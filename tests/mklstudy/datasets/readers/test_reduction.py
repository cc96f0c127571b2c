from dataclasses import replace

import numpy as np

from mklstudy.datasets.dataset import Dataset
from mklstudy.datasets.readers.reduction import add_reduction_options, limit_view_columns, subsample_strata


def make_dataset(views, **columns):
    values = np.column_stack(list(columns.values())).astype(float)
    return Dataset(values, list(columns), np.arange(len(values)) % 2, ["a", "b"], views=views)


def test_limit_view_columns_ranks_by_variance_and_drops_constants():
    dataset = make_dataset(
        {"signed": [0, 1, 2], "counts": [3, 4, 5], "constant": [6, 7]},
        medium=[-2, 2, -2, 2],
        low=[-1, 1, -1, 1],
        high=[900, 910, 900, 910],
        large_mean=[900, 990, 900, 990],  # The highest variance of its view, but the lowest after log(1 + x).
        small_mean=[0, 3, 0, 3],
        indicator=[0, 1, 0, 1],
        same=[0.1, 0.1, np.nan, 0.1],
        empty=[np.nan] * 4,
    )
    limited = limit_view_columns(replace(dataset, categories={"indicator": ["n", "y"], "same": ["x"]}), 2)
    assert limited.columns == ["medium", "high", "small_mean", "indicator"]
    assert (limited.views, limited.categories) == ({"signed": [0, 1], "counts": [2, 3]}, {"indicator": ["n", "y"]})
    np.testing.assert_array_equal(limited.values, dataset.values[:, [0, 2, 4, 5]])


def test_limit_view_columns_imputes_means_and_breaks_ties_by_order():
    columns = {"sparse": [-3, 3, *[np.nan] * 4], "first": [-2, 2] * 3, "second": [2, -2] * 3}
    assert limit_view_columns(make_dataset({"view": [0, 1, 2]}, **columns), 1).columns == ["first"]


def test_subsample_strata_rounds_each_class_down_and_keeps_order():
    dataset = replace(make_dataset({}, row=range(100)), labels=np.repeat([0, 1], [75, 25]))
    sample = subsample_strata(dataset, 50)
    assert np.bincount(sample.labels).tolist() == [37, 12]
    assert (np.diff(sample.values[:, 0]) > 0).all()
    np.testing.assert_array_equal(sample.labels, sample.values[:, 0] >= 75)


def test_reduction_options_apply_only_when_given():
    dataset = make_dataset({"view": [0, 1]}, x=[2 / 3, 1 / 3, 2 / 3], constant=[1, 1, 1])
    read = add_reduction_options(lambda paths: dataset)
    assert read([]) is dataset
    reduced = read([], drop_duplicates=True, max_view_columns=5, significant_digits=3)
    assert reduced.values.tolist() == [[0.667], [0.333]]
