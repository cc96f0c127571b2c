"""Readers of grayscale images, stored as one uint8 row per image."""

import csv
import math
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath

import numpy as np

from mklstudy.datasets.dataset import Dataset
from mklstudy.datasets.readers.parsing import (
    check_labels,
    check_paths,
    check_row_counts,
    open_binary,
    open_text,
    parse_matrix,
    wrap_read_errors,
)
from mklstudy.errors import InputError

_UPPER_BODY_LABELS = (0, 2, 3, 4, 6)  # T-shirt, pullover, dress, coat and shirt.
_IDX_UNSIGNED_BYTE = 0x08
_VOLCANO_COLUMN = "Volcano?"


def read_fashion(paths: Sequence[Path]) -> Dataset:
    """Read Fashion-MNIST's four gzipped IDX files, training rows first. Class 1 is not upper-body."""
    check_paths(paths, "training images", "training labels", "test images", "test labels")
    train_images, train_labels = _read_idx_pair(paths[0], paths[1])
    test_images, test_labels = _read_idx_pair(paths[2], paths[3])
    if train_images.shape[1:] != test_images.shape[1:]:
        raise InputError(f"{paths[0]} and {paths[2]} contain images of different sizes.")
    is_positive = ~np.isin(np.concatenate([train_labels, test_labels]), _UPPER_BODY_LABELS)
    return _make_dataset(np.concatenate([train_images, test_images]), is_positive, ["upper body", "not upper body"])


def read_hiragana(paths: Sequence[Path]) -> Dataset:
    """Read Kuzushiji's two `.npz` files. Class 1 is the upper half of the classes present, rounded down."""
    images_path, labels_path = check_paths(paths, "images", "labels")
    images = _read_npz(images_path, ndim=3)
    if images.dtype != np.uint8:
        raise InputError(f"{images_path} contains {images.dtype} pixels instead of uint8.")
    characters = _read_npz(labels_path, ndim=1)
    check_row_counts(images_path, images, labels_path, characters)
    lower_half, upper_half = np.array_split(np.unique(characters), 2)
    if not len(upper_half):
        raise InputError(f"{labels_path} contains fewer than two classes.")
    classes = [f"characters {half[0]}-{half[-1]}" for half in (lower_half, upper_half)]
    return _make_dataset(images, characters >= upper_half[0], classes)


def read_volcanoes(paths: Sequence[Path]) -> Dataset:
    """Read Kaggle's training images and labels, from two files or one zip archive. Class 1 is a volcano."""
    is_archive = len(paths) == 1 and paths[0].suffix.lower() == ".zip"
    images_path, labels_path = (
        [*paths] * 2 if is_archive else check_paths(paths, "images", "labels; or one zip of both")
    )
    labels_member = _find_member(labels_path, "train_labels.csv") if is_archive else None
    images_member = _find_member(images_path, "train_images.csv") if is_archive else None
    with open_text(labels_path, labels_member) as text:
        is_volcano = parse_volcano_labels(text)
    with open_text(images_path, images_member) as text:
        pixels = parse_matrix(text, np.uint8, delimiter=",")
        side = math.isqrt(pixels.shape[1])
        if side * side != pixels.shape[1]:
            raise ValueError(f"its rows of {pixels.shape[1]} pixels are not square images")
    check_row_counts(images_member or images_path, pixels, labels_member or labels_path, is_volcano)
    return _make_dataset(pixels.reshape(-1, side, side), is_volcano, ["no volcano", "volcano"])


def parse_volcano_labels(lines: Iterable[str]) -> np.ndarray:
    """Return, for each row below the header, whether the image shows a volcano."""
    reader = csv.DictReader(lines, restval="")
    if _VOLCANO_COLUMN not in (reader.fieldnames or ()):
        raise ValueError(f"its header has no column {_VOLCANO_COLUMN!r}")
    return check_labels(np.array([int(row[_VOLCANO_COLUMN]) for row in reader]), [0, 1]) == 1


def _make_dataset(images: np.ndarray, is_positive: np.ndarray, classes: list[str]) -> Dataset:
    n_images, height, width = images.shape
    columns = [f"pixel_{row}_{column}" for row in range(height) for column in range(width)]
    values = images.reshape(n_images, height * width)
    return Dataset(values, columns, is_positive.astype(int), classes, image_shape=(height, width))


def _read_idx_pair(images_path: Path, labels_path: Path) -> tuple[np.ndarray, np.ndarray]:
    with wrap_read_errors(images_path):
        images = _read_idx(images_path, ndim=3)
    with wrap_read_errors(labels_path):
        labels = check_labels(_read_idx(labels_path, ndim=1), range(10))
    check_row_counts(images_path, images, labels_path, labels)
    return images, labels


def _read_idx(path: Path, ndim: int) -> np.ndarray:
    with open_binary(path) as stream:
        content = stream.read()
    offset = 4 + 4 * ndim
    if len(content) < offset or content[:4] != bytes([0, 0, _IDX_UNSIGNED_BYTE, ndim]):
        raise ValueError(f"it is not a {ndim}-dimensional IDX file of bytes")
    shape = np.frombuffer(content[4:offset], ">u4").tolist()
    if len(content) - offset != math.prod(shape):
        raise ValueError(f"it contains {len(content) - offset} values, but its header declares {math.prod(shape)}")
    return np.frombuffer(content, np.uint8, offset=offset).reshape(shape)


def _read_npz(path: Path, ndim: int) -> np.ndarray:
    with wrap_read_errors(path), path.open("rb") as stream:
        array = np.lib.npyio.NpzFile(stream, allow_pickle=False).get("arr_0")
        if not isinstance(array, np.ndarray) or array.ndim != ndim:
            raise ValueError(f"it has no {ndim}-dimensional array named arr_0")
    return array


def _find_member(path: Path, name: str) -> str:
    with wrap_read_errors(f"{name} in {path}"), zipfile.ZipFile(path) as archive:
        members = [member for member in archive.namelist() if PurePosixPath(member).name.lower() == name]
        if len(members) != 1:
            raise ValueError(f"the archive contains {len(members)} files of that name")
    return members[0]
