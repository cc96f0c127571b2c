"""Opening files and validating their content, with errors that name the file."""

import csv
import io
import warnings
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence, Sized
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO

import numpy as np

from mklstudy.compression import DECOMPRESSION_ERRORS, open_decompressed
from mklstudy.errors import InputError

# zipfile raises RuntimeError for encrypted members and unsupported compression methods.
READ_ERRORS = (*DECOMPRESSION_ERRORS, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error, csv.Error)


def check_paths(paths: Sequence[Path], *roles: str) -> Sequence[Path]:
    """Return `paths` after checking that there is one for each of `roles`."""
    if len(paths) != len(roles):
        expected = f"{len(roles)} {'file' if len(roles) == 1 else 'files'} ({', '.join(roles)})"
        raise InputError(f"Expected {expected}, but got {', '.join(map(str, paths)) or 'none'}.")
    return paths


@contextmanager
def wrap_read_errors(file: Path | str) -> Iterator[None]:
    """Convert a read or parse error in the block into an `InputError` that names `file`."""
    try:
        yield
    except READ_ERRORS as error:
        cause = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
        raise InputError(f"Cannot read {file}: {cause.rstrip('.')}.") from error


@contextmanager
def open_binary(path: Path, member: str | None = None, *, decompress: bool = True) -> Iterator[IO[bytes]]:
    """Open the file `path`, or `member` of that zip archive.

    Compression is detected from the content, because browsers may decompress a file and keep its name.
    """
    with zipfile.ZipFile(path) if member else nullcontext() as archive:
        if archive and member not in archive.namelist():
            raise ValueError("the archive has no such file")
        with (
            archive.open(member) if archive and member else path.open("rb") as raw_stream,
            open_decompressed(raw_stream) if decompress else nullcontext(raw_stream) as stream,
        ):
            yield stream


@contextmanager
def open_text(path: Path, member: str | None = None) -> Iterator[IO[str]]:
    """Open an optionally compressed text file, or `member` of a zip archive, and name it in the block's errors."""
    with wrap_read_errors(f"{member} in {path}" if member else path), open_binary(path, member) as stream:
        yield io.TextIOWrapper(stream, encoding="utf-8-sig")


def parse_matrix(
    lines: Iterable[str], dtype: type, *, delimiter: str | None = None, n_columns: int | None = None
) -> np.ndarray:
    """Parse `lines` directly into a `dtype` array of shape (n_rows, n_columns)."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        # Older NumPy versions only warn when a value overflows an integer dtype.
        warnings.simplefilter("error", DeprecationWarning)
        try:
            matrix: np.ndarray = np.loadtxt(lines, dtype, delimiter=delimiter, comments=None, ndmin=2)
        except ValueError as error:
            raise ValueError(str(error).partition("; use `usecols`")[0]) from error
    if not matrix.size:
        raise ValueError("it contains no rows")
    if n_columns is not None and matrix.shape[1] != n_columns:
        raise ValueError(f"it has {matrix.shape[1]} columns instead of {n_columns}")
    return matrix


def check_labels(labels: np.ndarray, allowed: Sequence[int | str]) -> np.ndarray:
    """Return `labels` after checking that each is in `allowed`."""
    if (invalid := labels[~np.isin(labels, allowed)]).size:
        raise ValueError(f"the label {invalid[0]} is not one of {', '.join(map(str, allowed))}")
    return labels


def check_row_counts(file: Path | str, array: Sized, other_file: Path | str, other_array: Sized) -> None:
    if len(array) != len(other_array):
        raise InputError(f"{file} has {len(array)} rows, but {other_file} has {len(other_array)}.")


def make_numbered_names(prefix: str, n_names: int) -> list[str]:
    return [f"{prefix}_{number}" for number in range(1, n_names + 1)]
