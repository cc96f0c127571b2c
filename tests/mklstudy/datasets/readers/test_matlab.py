import struct
import zlib

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import savemat

from mklstudy.datasets.catalog import CATALOG, read_dataset
from mklstudy.datasets.fetching.fetch import fetch_files
from mklstudy.datasets.readers import matlab
from mklstudy.datasets.readers.matlab import read_matlab
from mklstudy.errors import InputError

A = np.arange(8.0).reshape(4, 2)
B = np.arange(12.0).reshape(4, 3) / 10
SQUARE = np.arange(16.0).reshape(4, 4)
Y = np.array([3, 1, 2, 1])
ONE_HOT = np.eye(3)[Y - 1]
VIEWS = {
    "webkb": {"anchor": 1840, "page": 3000},
    "citeseer": {"links": 3312, "words": 3703},
    "cora": {"links": 2708, "words": 1433},
    "movies": {"keywords": 1878, "actors": 1398},
    "bbcsport": {"segment_1": 3183, "segment_2": 3203},
    "reuters": {f"language_{number}": 2000 for number in range(1, 6)},
    "pie": {"intensity": 484, "lbp": 256, "gabor": 279},
}


def make_cell_array(*items):
    array = np.empty(len(items), object)
    for index, item in enumerate(items):
        array[index] = item
    return array


def read_builtin(name, paths):
    return read_dataset(name, paths)


@pytest.fixture
def save_mat(tmp_path):
    def write_file(compressed=True, **variables):
        savemat(tmp_path / "user.mat", variables, do_compression=compressed)
        return [tmp_path / "user.mat"]

    return write_file


@pytest.mark.parametrize("seed", range(40))
def test_read_matlab_is_invariant_to_storage_layout(save_mat, seed):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.arange(9) % 3)
    views = [
        rng.normal(size=(9, n_features)) * rng.integers(2, size=(9, n_features))
        for n_features in rng.choice([1, 4, 12], 3)
    ]
    stored = [view.T if rng.integers(2) else view for view in views]
    stored = make_cell_array(*(sparse.csc_array(view) if rng.integers(2) else view for view in stored))
    variables = {
        str(rng.choice(matlab.VIEW_VARIABLES)): stored.reshape(rng.permutation([1, 3])),
        str(rng.choice(matlab.LABEL_VARIABLES)).upper(): (labels + seed % 2).reshape(rng.permutation([1, 9])),
    }
    dataset = read_matlab(save_mat(compressed=seed % 3 > 0, notes="ignored", **variables))
    assert list(dataset.views) == ["view_1", "view_2", "view_3"]
    for view, indices in zip(views, dataset.views.values(), strict=True):
        np.testing.assert_array_equal(dataset.values[:, indices], view)
    assert (dataset.labels.tolist(), len(set(dataset.columns))) == (labels.tolist(), dataset.values.shape[1])


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        ({"y": Y}, "1 2 3"),
        ({"y": Y - 1.0}, "0 1 2"),
        ({"y": Y * 9 - 10}, "-1 8 17"),
        ({"Y": ONE_HOT}, "1 2 3"),
        ({"Y": 2 * ONE_HOT.T - 1}, "1 2 3"),
        ({"Y": sparse.csc_array(ONE_HOT > 0)}, "1 2 3"),
        ({"true_label": make_cell_array(Y, Y[:, None])}, "1 2 3"),
        ({"truelabel": make_cell_array(Y)}, "1 2 3"),
        ({"labels": make_cell_array(*Y)}, "1 2 3"),
        ({"labels": make_cell_array("owl", "bee", "moth", "bee")}, "bee moth owl"),
        ({"labels": np.array(["owl", "bee", "moth", "bee"])}, "bee moth owl"),
        ({"gt": Y, "Y": ONE_HOT}, "1 2 3"),
    ],
)
def test_read_matlab_parses_each_label_format(save_mat, labels, classes):
    dataset = read_matlab(save_mat(X=make_cell_array(A, B), **labels))
    assert (dataset.labels.tolist(), dataset.classes) == ([2, 0, 1, 0], classes.split())


def test_square_view_is_oriented_like_other_views(save_mat):
    for views in (
        make_cell_array(SQUARE, A),
        make_cell_array(SQUARE.T, A.T),
        make_cell_array(sparse.csc_array(SQUARE.T), A.T),
    ):
        np.testing.assert_array_equal(read_matlab(save_mat(X=views, y=Y)).values, np.hstack([SQUARE, A]))


@pytest.mark.parametrize("to_matrix", [np.array, sparse.csc_array])
def test_symmetric_view_needs_no_orientation(save_mat, to_matrix):
    np.testing.assert_array_equal(
        read_matlab(save_mat(X=make_cell_array(to_matrix(SQUARE + SQUARE.T)), y=Y)).values, SQUARE + SQUARE.T
    )


@pytest.mark.parametrize("to_matrix", [np.array, sparse.csc_array])
@pytest.mark.parametrize(
    ("value", "dtype"),
    [(255, "u1"), (256, "i2"), (-1, "i2"), (40000, "f4"), (0.5, "f4"), (np.nan, "f4"), (0.1, "f8"), (1e300, "f8")],
)
def test_read_matlab_uses_smallest_exact_dtype(save_mat, to_matrix, value, dtype):
    view = np.where(A == 3, value, A)
    values = read_matlab(save_mat(X=make_cell_array(A > 2, to_matrix(view)), y=Y)).values
    np.testing.assert_array_equal(values, np.hstack([A > 2, view]).astype(dtype), strict=True)


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"X1": A, "X2": B, "y": Y}, "no variable for the views, named one of X, .*; it contains X1, X2, y"),
        ({"X": make_cell_array(A), "kind": Y}, "no variable for the labels"),
        ({"X": A, "y": Y}, "X is not a cell array"),
        ({"data": {"X": make_cell_array(A)}, "y": Y}, "data is not a cell array"),
        ({"X": make_cell_array(A), "fea": make_cell_array(B), "y": Y}, "X and fea could each be the views"),
        ({"X": make_cell_array(), "y": Y}, "should be one row or column of views"),
        ({"X": make_cell_array(A, A, B, B).reshape(2, 2), "y": Y}, "X is a 2 × 2 cell array"),
        ({"X": make_cell_array(A, B[:3]), "y": Y}, "X{2} is 3 × 3, but there are 4 labels"),
        ({"X": make_cell_array(SQUARE), "y": Y}, "X{1} is 4 × 4, so it is ambiguous whether"),
        ({"X": make_cell_array(A, B.T, sparse.csc_array(SQUARE)), "y": Y}, "X{3} is 4 × 4, so it is ambiguous whether"),
        ({"X": make_cell_array(A, "text"), "y": Y}, "X{2} is not a two-dimensional matrix of real numbers"),
        ({"X": make_cell_array(A * 1j), "y": Y}, "X{1} is not a two-dimensional matrix"),
        ({"X": make_cell_array(np.ones((4, 2, 2))), "y": Y}, "X{1} is not a two-dimensional matrix"),
        ({"X": make_cell_array(A, np.ones((4, 0))), "y": Y}, "X{2} is empty"),
        ({"X": make_cell_array(A + np.inf), "y": Y}, "X{1} contains an infinite value"),
        ({"X": make_cell_array(A), "y": Y, "gt": Y[::-1]}, "y and gt could each be the labels"),
        ({"X": make_cell_array(A), "y": make_cell_array(Y, Y[::-1])}, "y{1} and y{2} could each be the labels"),
        ({"X": make_cell_array(A), "y": Y / 2}, "y contains the label 0.5"),
        ({"X": make_cell_array(A), "y": [1, 2, np.nan, 1]}, "y contains the label nan"),
        ({"X": make_cell_array(A), "y": make_cell_array("a", "b", "", "a")}, "y has no label for sample 3"),
        ({"X": make_cell_array(A), "y": make_cell_array("a", "b", np.nan, "a")}, "y mixes text with other labels"),
        ({"X": make_cell_array(A), "y": np.ones(4)}, "y contains only one class"),
        ({"X": make_cell_array(A), "y": np.tri(4, 3)}, "y is 4 × 3, but neither a vector"),
        ({"X": make_cell_array(A), "y": [[1, 5], [2, 1], [1, 7], [3, 1]]}, "y is 4 × 2, but neither a vector"),
        ({"X": make_cell_array(sparse.csc_array((10**9, 4))), "y": Y}, "1,000,000,000 columns, over the limit"),
        (
            {"X": make_cell_array(sparse.csc_array((400_000, 1000))), "y": np.arange(1000) % 2},
            "400,000 columns, over the limit",
        ),
    ],
)
def test_read_matlab_rejects_invalid_or_ambiguous_variables(save_mat, variables, message):
    with pytest.raises(InputError, match="user.mat: .*" + message.replace("{", r"\{")):
        read_matlab(save_mat(**variables))


def make_header(version):
    return b"MATLAB MAT-file".ljust(124) + struct.pack("<H", version) + b"IM"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (make_header(0x0200).ljust(512, b"\0") + b"\x89HDF\r\n\x1a\n", r"MATLAB 7\.3 \(HDF5\) file.*'-v7'"),
        (b"# Created by Octave 9.2.0\n# name: X\n# type: cell\n" * 9, "not a MATLAB file.*'-v7'"),
        (b"", "not a MATLAB file"),
        (make_header(0x0100), "no variable for the views.*it contains none"),
        (make_header(0x0100) + bytes(64), "corrupt"),
    ],
    ids=["7.3", "Octave text", "empty", "no variables", "zeros"],
)
def test_read_matlab_names_unsupported_format(tmp_path, content, message):
    (tmp_path / "user.mat").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_matlab([tmp_path / "user.mat"])


def test_read_matlab_checks_size_before_decompressing(tmp_path):
    compressed = zlib.compress(struct.pack("<II", 14, 3_000_000_000))
    (tmp_path / "user.mat").write_bytes(make_header(0x0100) + struct.pack("<II", 15, len(compressed)) + compressed)
    with pytest.raises(InputError, match="take 3,000 MB, over the limit of 2,000 MB"):
        read_matlab([tmp_path / "user.mat"])


@pytest.mark.parametrize("compressed", [False, True])
def test_read_matlab_rejects_truncated_file(save_mat, compressed):
    (path,) = save_mat(compressed, X=make_cell_array(A, sparse.csc_array(B)), y=Y)
    content = path.read_bytes()
    for length in range(0, len(content) - 8, 5):
        path.write_bytes(content[:length])
        with pytest.raises(InputError, match=r"user\.mat"):
            read_matlab([path])


def test_read_matlab_rejects_sparse_index_out_of_bounds(save_mat):
    view = sparse.csc_array(A)
    view.indices[-1] = 99
    with pytest.raises(InputError, match=r"X\{1\} is a corrupt sparse matrix"):
        read_matlab(save_mat(X=make_cell_array(view), y=Y))


def test_builtin_readers_name_views_and_drop_extra_views(save_mat):
    paths = save_mat(X=make_cell_array(A, B, SQUARE), y=[1, 2, 2, 2])
    assert read_builtin("cora", paths).views == {"links": [0, 1], "words": [2, 3, 4]}
    webkb = read_builtin("webkb", paths)
    assert (webkb.classes, webkb.labels.tolist()) == (["other", "course"], [1, 0, 0, 0])
    with pytest.raises(InputError, match="X contains 3 views instead of 5"):
        read_builtin("reuters", paths)


@pytest.mark.slow
@pytest.mark.parametrize("name", VIEWS)
def test_upstream_files_match_catalog(real_data, tmp_path, name):
    status = fetch_files(name, tmp_path, data_dirs=[real_data / "upstream"], offline=True)
    dataset, source = read_builtin(name, [tmp_path / status["files"][0]["name"]]), CATALOG[name]
    assert (dataset.values.shape, len(dataset.classes), len(dataset.views)) == (
        source.shape,
        source.n_classes,
        source.n_views,
    )
    assert {view: len(indices) for view, indices in dataset.views.items()} == VIEWS[name]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "classes"), [("webkb", [2, 1]), ("citeseer", [1, 2, 3, 4, 5, 6])])
def test_upstream_files_match_independent_conversion(real_data, name, classes):
    dataset = read_builtin(name, [real_data / "upstream" / CATALOG[name].files[0].name])
    row_indices = np.arange(0, len(dataset.labels), 10)
    path = real_data / "multiview" / f"{name}.csv.xz"  # It has seven significant digits.
    converted = pd.read_csv(path, skiprows=lambda line: line > 0 and line % 10 != 1)
    np.testing.assert_allclose(dataset.values[row_indices], converted.drop(columns=["label", "fold"]), rtol=1e-6)
    assert np.take(classes, dataset.labels[row_indices]).tolist() == converted["label"].tolist()
