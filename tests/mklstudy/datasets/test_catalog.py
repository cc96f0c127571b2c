import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mklstudy.datasets.catalog import CATALOG, SUITES, get_bundled_paths, load_manifest, read_dataset
from mklstudy.datasets.fetching.fetch import fetch_files
from mklstudy.datasets.selection import select_stratified
from mklstudy.evaluation.splits import compute_cv_groups
from mklstudy.studies.comparison.protocol import NestedCV

DOCUMENTATION = (Path(__file__).parents[3] / "docs/data.md").read_text("utf-8")
CONVERTED_DATASETS = ["ibd", "crc", "adenoma", "htad", "ads"]
ENTRY = """
[toy]
reader = "porpoise"
shape = [3, 2]
repository = "owner/name"
commit = "abc"
files = [{ path = "a b/c.zip", sha256 = "00" }, { path = "d.csv", method = "md5", expected = "11" }]
"""


def load_text(directory, text):
    (directory / "manifest.toml").write_text(text, "utf-8")
    return load_manifest(directory / "manifest.toml")


def test_load_manifest_pins_url_and_keeps_upstream_paths(tmp_path):
    source = load_text(tmp_path, ENTRY)["toy"]
    assert source.urls == ("https://raw.githubusercontent.com/owner/name/abc/",)
    files = [(file.path, file.name, file.expected, file.method) for file in source.files]
    assert files == [("a b/c.zip", "c.zip", "00", "sha256"), ("d.csv", "d.csv", "11", "md5")]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("porpoise", "dolphin", "reader='dolphin' is not one of"),
        ("shape", "role = 'test'\nshape", "role='test' is not one of development, held-out"),
        ("shape", "size", "size"),
        ('commit = "abc"', "", "repository and commit"),
        ("d.csv", "e/c.zip", "same base name"),
        (', sha256 = "00"', "", "needs sha256"),
    ],
)
def test_load_manifest_names_invalid_entry(tmp_path, old, new, message):
    with pytest.raises(ValueError, match=rf"Invalid entry \[toy\].*{message}"):
        load_text(tmp_path, ENTRY.replace(old, new))


def test_documented_manifest_entry_equals_catalog(tmp_path):
    [(name, source)] = load_text(tmp_path, re.search(r"```toml\n(.*?)```", DOCUMENTATION, re.DOTALL)[1]).items()
    assert source == CATALOG[name]


def test_manifest_entries_are_complete_and_consistent():
    for name, source in CATALOG.items():
        assert source.description.endswith(".") and source.credit and source.terms, name
        assert not source.views or sum(source.views.values()) == source.shape[1], name
        is_survival = source.task == "survival"
        assert is_survival == (source.suite == "survival") == bool(source.n_events) == (not source.n_classes), name
        assert source.non_commercial == ("commerc" in source.terms), name
        assert not (source.non_commercial and source.bundled), name
        assert f"| `{name}` |" in DOCUMENTATION


def test_suites_separate_development_from_held_out_datasets():
    roles = {suite: [CATALOG[name].role for name in names if name in CATALOG] for suite, names in SUITES.items()}
    assert set(roles["tables"] + roles["multiview"]) == {"development"}
    assert roles["held_out"] == ["held-out"] * 21
    assert sorted(roles["survival"]) == ["development"] * 6 + ["held-out"] * 8
    assert "volcanoes2" in SUITES["tables"]


def test_held_out_and_survival_suites_share_one_column_limit():
    names = SUITES["held_out"] + SUITES["survival"]
    assert {CATALOG[name].reader_options["max_view_columns"] for name in names} == {1000}


def test_catalog_lists_every_bundled_file():
    directory = get_bundled_paths("heart")[0].parent
    bundled = [name for name, source in CATALOG.items() if source.bundled]
    assert set(directory.glob("*.xz")) == {path for name in bundled for path in get_bundled_paths(name)}
    assert [name for name in bundled if name not in (directory / "README.md").read_text("utf-8")] == []


def test_catalog_does_not_import_numpy():
    script = "import sys, mklstudy.datasets.catalog; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.fixture
def read_upstream(real_data, tmp_path):
    """Return a function that reads a built-in dataset from its real files, and skips the test without them."""

    def read(name):
        status = fetch_files(name, tmp_path, data_dirs=[real_data], offline=True)
        if status["state"] == "missing":
            pytest.skip(f"MKLSTUDY_TEST_DATA lacks the files of {name}.")
        return read_dataset(name, [Path(file["path"]) for file in status["files"]])

    return read


@pytest.mark.slow
@pytest.mark.parametrize("name", CONVERTED_DATASETS + SUITES["held_out"] + SUITES["survival"])
def test_upstream_dataset_matches_manifest_and_can_be_split(read_upstream, name):
    dataset, source = read_upstream(name), CATALOG[name]
    assert (dataset.values.shape, dataset.task.name) == (source.shape, source.task)
    assert {view: len(indices) for view, indices in dataset.views.items()} == source.views
    assert len(dataset.classes) == source.n_classes
    assert source.n_events is None or dataset.labels[:, 0].sum() == source.n_events
    assert (None if dataset.groups is None else len(set(dataset.groups))) == source.n_groups
    sample = select_stratified(dataset, rows=1200)
    splits = NestedCV(folds=5, seed=0).make_outer_splits(sample, compute_cv_groups(sample))
    assert len(splits) == min(5, source.n_groups or 5)


@pytest.mark.parametrize("name", CONVERTED_DATASETS)
def test_upstream_dataset_equals_independent_conversion(real_data, read_upstream, name):
    if not (path := real_data / "multiview" / f"{name}.csv.xz").exists():
        pytest.skip(f"MKLSTUDY_TEST_DATA lacks {path.name}.")
    dataset, expected = read_upstream(name), pd.read_csv(path)
    features = expected.filter(like=".")
    np.testing.assert_allclose(dataset.values, features, rtol=1e-12)
    assert np.take(dataset.classes, dataset.labels).tolist() == expected["label"].tolist()
    assert name == "ads" or dataset.columns == features.columns.tolist()
    assert "group" not in expected or dataset.groups.tolist() == expected["group"].tolist()
