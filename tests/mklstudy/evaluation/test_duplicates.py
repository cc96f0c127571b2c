from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mklstudy.datasets.dataset import Dataset
from mklstudy.evaluation.duplicates import label_duplicates
from mklstudy.evaluation.splits import compute_cv_groups
from mklstudy.quality_checks.near_duplicates import describe_near_duplicates


def label_rows(values, labels):
    return label_duplicates(Dataset(values.astype(float), list(map(str, range(values.shape[1]))), labels, ["0", "1"]))


def make_low_cardinality_tables():
    rng = np.random.default_rng(0)
    level = rng.integers(12, size=400)
    yield level[:, None], level % 2
    yield np.eye(12)[level], level % 2
    yield np.column_stack([level, 3 * level, level**2]), level % 2
    yield rng.integers(3, size=(400, 3)), rng.integers(2, size=400)
    correlated = rng.integers(2, size=(600, 1)) ^ (rng.random((600, 30)) < 0.02)
    yield correlated, correlated[:, 0] ^ (rng.random(600) < 0.2)


@pytest.mark.parametrize(("values", "labels"), list(make_low_cardinality_tables()))
def test_label_duplicates_separates_rows_equal_by_chance(values, labels):
    assert len(np.unique(label_rows(values, labels))) == len(labels)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(0, 10**6), st.sampled_from([(3, 1000), (40, 2), (15, 3), (500, 2)]), st.integers(2, 12))
def test_label_duplicates_groups_high_cardinality_duplicates(seed, shape, max_duplicates):
    rng, (n_columns, n_levels) = np.random.default_rng(seed), shape
    sample_indices = np.repeat(np.arange(60), rng.integers(1, max_duplicates + 1, size=60))
    values, labels = rng.integers(n_levels, size=(60, n_columns)), rng.integers(2, size=60)
    duplicate_labels = label_rows(values[sample_indices], labels[sample_indices])
    assert len(set(zip(sample_indices, duplicate_labels, strict=True))) == 60


def test_label_duplicates_treats_nan_and_signed_zero_as_equal():
    values = np.random.default_rng(0).normal(size=(50, 4))
    values[:2] = [[np.nan, 0.0, 1, 2], [-np.nan, -0.0, 1, 2]]
    duplicate_labels = label_rows(values, np.zeros(50, int))
    assert duplicate_labels[0] == duplicate_labels[1] and len(set(duplicate_labels)) == 49


def make_replicated_dataset(counts, **fields):
    rng, subjects = np.random.default_rng(0), np.repeat(np.arange(len(counts)), counts)
    values = rng.normal(size=(len(counts), 20))[subjects] + rng.normal(0, 0.1, (len(subjects), 20))
    return Dataset(values, list(map(str, range(20))), subjects % 2, ["0", "1"], **fields), subjects


def test_compute_cv_groups_keeps_near_duplicates_together():
    dataset, subjects = make_replicated_dataset([3] * 30)
    np.testing.assert_array_equal(compute_cv_groups(dataset), subjects)
    assert describe_near_duplicates(dataset)[0].startswith("90 rows form 30 sets of near-duplicates")
    assert len(set(compute_cv_groups(dataset, near_duplicates=False))) == 90
    assert len(set(compute_cv_groups(replace(dataset, schema={"independent": True})))) == 90


def test_compute_cv_groups_merges_near_duplicates_with_groups():
    dataset, subjects = make_replicated_dataset([3] * 30, groups=np.arange(90) // 2)
    np.testing.assert_array_equal(compute_cv_groups(dataset), subjects // 2)
    assert describe_near_duplicates(replace(dataset, groups=subjects)) == []


def test_compute_cv_groups_keeps_sites_apart_despite_one_similar_pair():
    dataset, _ = make_replicated_dataset([2] + [1] * 88, groups=np.arange(90) % 3)
    assert len(set(compute_cv_groups(dataset))) == 3
