from inspect import signature

import numpy as np
import pytest

from mklstudy.datasets.dataset import Dataset
from mklstudy.report.fragment import Fragment
from mklstudy.report.results import StudyResults
from mklstudy.results import read_result, write_result
from mklstudy.studies.ablation.protocol import STEP_PARAMETERS, add_noise_views, mask_random_views
from mklstudy.studies.ablation.section import build_section
from multikernel import AutoMKLClassifier
from tests.mklstudy.studies.factories import write_dataset_results


@pytest.fixture
def dataset():
    labels = np.arange(100) % 2
    values = np.random.default_rng(0).normal(size=(100, 6)) + 2 * labels[:, None]
    return Dataset(values, list("abcdef"), labels, ["0", "1"], views={"x": [0, 1], "y": [2, 3], "z": [4, 5]})


@pytest.mark.parametrize(("fraction", "expected"), [(0.2, 0.2), (0.5, 0.5), (0.9, 2 / 3)])
def test_mask_random_views_masks_entire_views_but_keeps_one_per_row(dataset, fraction, expected):
    missing_mask = np.isnan(mask_random_views(dataset, fraction, 0).values).reshape(100, 3, 2)
    assert (missing_mask[:, :, 0] == missing_mask[:, :, 1]).all() and not missing_mask.all(axis=(1, 2)).any()
    assert missing_mask.mean() == pytest.approx(expected)


def test_add_noise_views_gives_nested_columns(dataset):
    one_view, three_views = (add_noise_views(dataset, n_views, 4, 0) for n_views in (1, 3))
    np.testing.assert_array_equal(three_views.values[:, :10], one_view.values)
    assert (
        sorted(np.concatenate(list(three_views.views.values()))) == list(range(18)) and len(three_views.columns) == 18
    )


@pytest.mark.slow
def test_ablation_uses_same_folds_for_all_conditions(dataset, run_protocol):
    assert set(STEP_PARAMETERS) < set(signature(AutoMKLClassifier).parameters)
    splits = run_protocol("ablation", dataset, "mkl_auto", folds=2, noise_views=[1], missing_shares=[0.3]).splits
    first_folds = [split for split in splits if split.name.endswith("/1.1")]
    assert [split.condition for split in first_folds] == ["whole", *["steps"] * 4, "noise", "missing"]
    assert all(np.array_equal(split.test_indices, splits[0].test_indices) for split in first_folds)
    assert [len(split.best_params) for split in first_folds[:5]] == [0, 4, 3, 2, 1]


def test_ablation_section_states_its_row_limit_and_names_the_subsampled_datasets(tmp_path):
    entries = [write_dataset_results(tmp_path, name, {}, n_samples=600) for name in ("cells", "ibd")]
    write_result(tmp_path / "cells.json", read_result(tmp_path / "cells.json") | {"rows_read": 2019})
    html = build_section(Fragment(), StudyResults(entries, macro=True), {"rows": 600, "folds": 5})
    assert "at most 600 rows, which makes a sample of cells." in html
