"""Verifying a file's content against its fingerprint in the catalog.

The readers are imported on first use, so that a search which finds no file starts quickly.
"""

import gzip
import hashlib
from collections.abc import Callable
from functools import partial
from typing import IO, Any, NamedTuple

from mklstudy.datasets.catalog import SourceFile
from mklstudy.datasets.fetching.search import Candidate
from mklstudy.datasets.readers.parsing import READ_ERRORS


class Mismatch(NamedTuple):
    """How a file differs from the required one. `fingerprint` is its actual one, or None if it is unreadable."""

    description: str
    fingerprint: str | None = None


def _read_lines(stream: IO[bytes]) -> list[str]:
    return stream.read().decode("utf-8-sig").splitlines()


def _format_shape(stream: IO[bytes]) -> str:
    widths = [line.count(b",") + 1 for line in stream if line.strip()]
    min_width, max_width = min(widths, default=0), max(widths, default=0)
    return f"{len(widths)} x {min_width}" + (f" to {max_width}" if max_width > min_width else "")


def _format_volcano_count(stream: IO[bytes]) -> str:
    from mklstudy.datasets.readers.images import parse_volcano_labels

    is_volcano = parse_volcano_labels(_read_lines(stream))
    return f"{is_volcano.sum()} of {len(is_volcano)}"


def _format_sequence_count(stream: IO[bytes]) -> str:
    from mklstudy.datasets.readers.sequences import parse_how

    return str(len(list(parse_how(_read_lines(stream)))))


def _hash_keel_rows(stream: IO[bytes]) -> str:
    """Hash the parsed values and labels in order, because copies differ in their header and number format."""
    from mklstudy.datasets.readers.mixed import parse_keel

    dataset = parse_keel(_read_lines(stream))
    return hashlib.sha256(dataset.values.astype("<f8").tobytes() + dataset.labels.astype("<i8").tobytes()).hexdigest()


FINGERPRINT_FUNCTIONS: dict[str, Callable[[Any], str]] = {
    "sha256": lambda stream: hashlib.file_digest(stream, "sha256").hexdigest(),
    "md5": lambda stream: hashlib.file_digest(stream, partial(hashlib.md5, usedforsecurity=False)).hexdigest(),
    "decompressed sha256": lambda stream: hashlib.file_digest(gzip.open(stream), "sha256").hexdigest(),  # noqa: SIM115
    "sha256 of rows": _hash_keel_rows,
    "shape": _format_shape,
    "volcano count": _format_volcano_count,
    "sequence count": _format_sequence_count,
}


def find_mismatch(file: SourceFile, candidate: Candidate) -> Mismatch | None:
    """Return how the content of `candidate` differs from `file.expected`, or None if it matches."""
    expectation = f"should have the {file.method} {file.expected}"
    try:
        with candidate.open() as stream:
            actual = FINGERPRINT_FUNCTIONS[file.method](stream)
    except READ_ERRORS as error:
        return Mismatch(f"{expectation}, but cannot be read ({error})")
    return None if actual == file.expected else Mismatch(f"{expectation}, but has {actual}", actual)
