import gzip
import zipfile
from pkgutil import resolve_name

import numpy as np
import pytest

from mklstudy.datasets.catalog import CATALOG, READERS, get_bundled_paths, read_dataset
from mklstudy.errors import InputError

CLASS_COUNTS = {
    "heart": {"healthy": 164, "disease": 139},
    "adult": {">50K": 7841, "<=50K": 24720},
    "mushrooms": {"edible": 4208, "poisonous": 3916},
    "german": {"good": 700, "bad": 300},
    "banana": {"-1.0": 2924, "1.0": 2376},
    "heart_statlog": {"1": 150, "2": 120},
    "ionosphere": {"b": 126, "g": 225},
    "liver": {"1": 145, "2": 200},
    "ringnorm": {"0": 3664, "1": 3736},
    "sonar": {"M": 111, "R": 97},
    "spambase": {"0": 2785, "1": 1812},
    "wdbc": {"B": 357, "M": 212},
    "mfeat": dict.fromkeys("0123456789", 200),
    "alzheimer_csf": {"Control": 242, "Impaired": 91},
    "parkinson_speech": {"control": 64, "PD": 188},
    "cells": {"WS": 719, "PS": 1300},
    "hepatic": {"mild": 145, "none": 106, "severe": 30},
    "stroke": {"no": 62, "yes": 64},
}
IMAGES = np.arange(255, 195, -1, dtype=np.uint8).reshape(10, 2, 3)
VOLCANO_IMAGES = "0,1,2,255\n4,5,6,7\n"
VOLCANO_LABELS = "Volcano?,Type,Radius,Number Volcanoes\r\n1,3,17.46,1\r\n0,nan,nan,nan\r\n"


def run_reader(reader, paths):
    return resolve_name(READERS[reader])(paths)


def read_bundled(name):
    return read_dataset(name, get_bundled_paths(name))


def encode_idx(array):
    return gzip.compress(bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes())


@pytest.fixture
def write_files(tmp_path):
    """Write each text, bytes or array to a separate file: file0, file1 and so on."""

    def write(*contents):
        paths = [tmp_path / f"file{number}" for number in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            with path.open("wb") as stream:
                if isinstance(content, np.ndarray):
                    np.savez_compressed(stream, content)
                else:
                    stream.write(content.encode() if isinstance(content, str) else content)
        return paths

    return write


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name, source in CATALOG.items() if source.bundled])
def test_bundled_dataset_has_expected_shape_and_class_counts(name):
    dataset = read_bundled(name)
    assert dataset.values.shape == CATALOG[name].shape
    assert len(set(dataset.columns)) == CATALOG[name].shape[1]
    assert np.isfinite(dataset.values).all()
    assert len(dataset.classes) == CATALOG[name].n_classes
    assert {view: len(indices) for view, indices in dataset.views.items()} == CATALOG[name].views
    counts = np.bincount(dataset.labels)
    if name == "flavia":
        assert (counts.min(), counts.max(), counts[dataset.classes.index("peach")]) == (50, 77, 54)
    else:
        assert list(zip(dataset.classes, counts, strict=True)) == [*CLASS_COUNTS[name].items()]


def test_multiview_csv_uses_only_view_columns_as_features(write_files):
    text = (
        'label,group,cohort,split,a.x,"b.1,2-diol",a.y.z\r\nother,q,USA,Test,1,2,3\r\n\r\ncancer,p,NLD,Train,4,,6\r\n'
    )
    dataset = run_reader("multiview_csv", write_files(text))
    np.testing.assert_array_equal(dataset.values, np.float32([[1, 2, 3], [4, np.nan, 6]]), strict=True)
    assert (dataset.columns, dataset.views) == (["a.x", "b.1,2-diol", "a.y.z"], {"a": [0, 2], "b": [1]})
    assert (dataset.classes, dataset.labels.tolist(), dataset.groups.tolist()) == (["other", "cancer"], [0, 1], [1, 0])


def test_heart_keeps_question_mark_as_level():
    heart = read_bundled("heart")
    assert heart.categories == {"ca": ["0.0", "1.0", "2.0", "3.0", "?"], "thal": ["3.0", "6.0", "7.0", "?"]}
    assert heart.values[1].tolist() == [67, 1, 4, 160, 286, 0, 2, 108, 1, 1.5, 2, 3, 0]


@pytest.mark.slow
def test_adult_and_mushrooms_encode_categories():
    adult, mushrooms = read_bundled("adult"), read_bundled("mushrooms")
    assert adult.categories["workclass"][:2] == ["?", "Federal-gov"]
    assert adult.values[0].tolist() == [39, 7, 77516, 9, 13, 4, 1, 1, 4, 1, 2174, 0, 40, 39]
    first_row = zip(mushrooms.categories.values(), mushrooms.values[0], strict=True)
    assert "".join(levels[int(code)] for levels, code in first_row) == "xsntpfcnkeesswwpwopksu"


def test_mfeat_has_six_views():
    mfeat = read_bundled("mfeat")
    widths = {view: len(indices) for view, indices in mfeat.views.items()}
    assert widths == {"fou": 76, "fac": 216, "kar": 64, "pix": 240, "zer": 47, "mor": 6}
    assert mfeat.values[0, mfeat.views["mor"]].tolist() == [1, 0, 0, 133.15, 1.3117, 1620.2]


def test_keel_reads_optional_header(write_files):
    header = "@attribute 'a b' real [0, 9]\n@attribute c{u,v}\n@attribute y {n,p}\n@outputs y\n@data\n"
    dataset = run_reader("keel", write_files(header + "1.5, v, p\n?, u, n\n"))
    np.testing.assert_array_equal(dataset.values, [[1.5, 1], [np.nan, 0]])
    assert (dataset.columns, dataset.categories, dataset.labels.tolist()) == (
        ["a b", "c"],
        {"c": ["u", "v"]},
        [1, 0],
    )
    assert run_reader("keel", write_files("1,2,a\n3,4,b")).columns == ["x_1", "x_2"]


def test_pendigits_splits_digits_at_four(write_files):
    digits = run_reader("pendigits", write_files(" 47," * 16 + " 3\n", "100," * 16 + " 4\n"))
    assert (digits.values.tolist(), digits.labels.tolist()) == ([[47] * 16, [100] * 16], [0, 1])


def test_gisette_is_read_as_int16(write_files):
    gisette = run_reader("gisette", write_files("0 999 5 \n7 0 0 \n", "1\n-1\n"))
    assert (gisette.values.tolist(), gisette.labels.tolist()) == ([[0, 999, 5], [7, 0, 0]], [1, 0])
    assert gisette.values.dtype == np.int16


def test_fashion_concatenates_training_and_test_rows(write_files):
    garments = np.arange(10, dtype=np.uint8)
    fashion = run_reader(
        "fashion",
        write_files(encode_idx(IMAGES[:7]), encode_idx(garments[:7]), encode_idx(IMAGES[7:]), encode_idx(garments[7:])),
    )
    np.testing.assert_array_equal(fashion.values, IMAGES.reshape(10, 6), strict=True)
    assert (fashion.labels.tolist(), fashion.image_shape) == ([0, 1, 0, 0, 0, 1, 0, 1, 1, 1], (2, 3))


@pytest.mark.parametrize(("n_classes", "first_positive"), [(49, 25), (10, 5)])
def test_hiragana_labels_upper_half_of_classes_positive(write_files, n_classes, first_positive):
    images = np.resize(IMAGES, (n_classes, 2, 3))
    hiragana = run_reader("hiragana", write_files(images, np.arange(n_classes)))
    np.testing.assert_array_equal(hiragana.values, images.reshape(n_classes, 6), strict=True)
    assert np.flatnonzero(hiragana.labels).tolist() == list(range(first_positive, n_classes))


def test_volcanoes_reads_two_files_or_one_zip(write_files, tmp_path):
    path = tmp_path / "venus.zip"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("Volcanoes_Train/train_images.csv", VOLCANO_IMAGES)
    with pytest.raises(InputError, match=r"train_labels.csv in .*venus.zip: the archive contains 0 files"):
        run_reader("volcanoes", [path])
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("Volcanoes_Train/train_labels.csv", VOLCANO_LABELS)
    for volcanoes in (
        run_reader("volcanoes", [path]),
        run_reader("volcanoes", write_files(VOLCANO_IMAGES, VOLCANO_LABELS)),
    ):
        np.testing.assert_array_equal(volcanoes.values, np.uint8([[0, 1, 2, 255], [4, 5, 6, 7]]), strict=True)
        assert (volcanoes.labels.tolist(), volcanoes.image_shape) == ([1, 0], (2, 2))


def test_how_encodes_bases_around_each_atg(write_files):
    sites = run_reader("how", write_files("  12 name\nCXATGGAT  8\nGTTC\n..iEEEEE  8\nEEEE\n  3 other\nATG\n...\n"))
    assert (sites.values.shape, sites.values.dtype, sites.labels.tolist()) == ((3, 1000), np.uint8, [1, 0, 0])
    assert (sites.values.reshape(3, 200, 5).sum(axis=2) == 1).all()
    known_bases = [[sites.columns[index] for index in np.flatnonzero(row) if index % 5 != 4] for row in sites.values]
    assert known_bases[0] == ["-2_C", "+1_G", "+2_A", "+3_T", "+4_G", "+5_T", "+6_T", "+7_C"]
    assert known_bases[2] == []


@pytest.mark.parametrize(
    ("reader", "contents", "message"),
    [
        ("heart", ["1,2\n"], "file0: line 1 has 2 columns instead of 14"),
        ("heart", ["old" + ",1" * 13], "file0: in column age"),
        ("heart", [b"\xff\xfe\x00"], "file0: 'utf-8' codec"),
        ("adult", ["1," * 14 + "rich"], "file0: the label rich is not one of"),
        ("mushrooms", [""], "file0: it contains no rows"),
        ("keel", ["@attribute a real\n@attribute b real\n@outputs a\n1,2"], "file0: its output must be"),
        ("keel", ["1;2;a"], "file0: it has one column"),
        ("german", ["1 2 3"], "file0: it has 3 columns instead of 25"),
        ("gisette", ["", "1"], "file0: it contains no rows"),
        ("gisette", ["1 2\n3\n", "1\n1\n"], "file0: the number of columns changed"),
        ("gisette", ["1 2\n", "0\n"], "file1: the label 0 is not one of -1, 1"),
        ("gisette", ["1 2\n", "1\n-1\n"], "file0 has 1 rows, but .*file1 has 2"),
        ("mfeat", ["a,y\n1,0"] * 5 + ["a,y\n1,1"], "file5 give different labels"),
        ("fashion", [encode_idx(IMAGES)[:-9]] * 4, "file0: Compressed file ended"),
        ("fashion", [encode_idx(IMAGES)] * 4, "file1: it is not a 1-dimensional IDX file"),
        ("hiragana", [IMAGES, np.arange(9)], "file0 has 10 rows, but .*file1 has 9"),
        ("hiragana", [IMAGES, np.array([None])], "file1: Object arrays cannot be loaded"),
        ("hiragana", [IMAGES / 2, np.arange(10)], "file0 contains float64 pixels"),
        ("hiragana", ["text", "text"], "file0: File is not a zip file"),
        ("volcanoes", ["0,1,2,256\n", VOLCANO_LABELS], "file0: could not convert string '256'"),
        ("volcanoes", ["0,1,2\n", VOLCANO_LABELS], "file0: its rows of 3 pixels are not square"),
        ("volcanoes", ["0,1,2,3\n", VOLCANO_LABELS], "file0 has 1 rows, but .*file1 has 2"),
        ("volcanoes", [VOLCANO_IMAGES, "1\n0\n"], "file1: its header has no column"),
        ("multiview_csv", [""], "file0: its header should start with `label`"),
        ("multiview_csv", ["label,a.x\n"], "file0: it contains no rows"),
        ("multiview_csv", ["label,fold,a.x\nu,1,2\n"], "file0: its column 'fold' is not named VIEW.COLUMN"),
        ("multiview_csv", ["label,a.x,a.x\nu,1,2\n"], "file0: it has 2 columns named 'a.x'"),
        ("multiview_csv", ["label,a.x\nu,1\nv,1,2\n"], "file0: row 2 has 3 columns instead of 2"),
        ("multiview_csv", ["label,a.x\nu,high\n"], "file0: in row 1, could not convert .*'high'"),
        ("multiview_csv", ["label,a.x\nu,inf\n"], "file0: row 1 contains an infinite value"),
        ("multiview_csv", ["label,a.x\n,1\n"], "file0: a row has no label"),
        ("how", [">fasta\nATG\n"], "file0: line 1 should start with the length"),
        ("how", ["4 name\nCATG\n.i\n"], "file0: the sequence at line 1 should have 4 bases"),
    ],
)
def test_reader_error_names_file_and_cause(write_files, reader, contents, message):
    with pytest.raises(InputError, match=message):
        run_reader(reader, write_files(*contents))


@pytest.mark.parametrize("reader", READERS)
def test_reader_rejects_wrong_path_count(reader):
    with pytest.raises(InputError, match=r"Expected \d file"):
        run_reader(reader, [])


def test_reader_error_names_missing_file(tmp_path):
    with pytest.raises(InputError, match="absent: No such file"):
        run_reader("heart", [tmp_path / "absent"])
