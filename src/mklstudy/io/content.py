"""Open the decompressed content of a file. Oversized content is rejected before it is loaded into memory."""

import zipfile
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO

import numpy as np

from mklstudy.compression import open_decompressed
from mklstudy.errors import InputError
from mklstudy.io import limits
from mklstudy.io.statistical import find_statistical_format

ZIP_MAGIC, XLS_MAGIC, PARQUET_MAGIC = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1"
CHUNK_BYTES = 1 << 23
SAMPLE_BYTES = 1 << 26  # From this many bytes on, the totals of a file are extrapolated from the part that was read.
MAX_BYTES_IN_MEMORY = 1 << 28  # Larger content is buffered in a temporary file.


@contextmanager
def open_content(path: Path) -> Iterator[IO[bytes]]:
    """Yield the seekable content of a file, or of the only member of a zip archive that is not a workbook."""
    with ExitStack() as stack:
        content: IO[bytes] = stack.enter_context(path.open("rb"))
        limits.check_file_size(n_bytes := path.stat().st_size, limits.MAX_BYTES)
        if not content.seekable() or _is_compressed(path):
            content = stack.enter_context(_decompress(content, n_bytes))
        elif not _is_binary_format(peek_bytes(content)):
            deque(_iter_checked_chunks(path.open("rb"), n_bytes), maxlen=0)
        if peek_bytes(content).startswith(ZIP_MAGIC):
            archive = stack.enter_context(zipfile.ZipFile(content))
            if not {"[Content_Types].xml", "mimetype"}.intersection(archive.namelist()):
                member = _find_only_member(archive)
                content = stack.enter_context(_decompress(archive.open(member), member.file_size))
        yield content


def peek_bytes(stream: IO[bytes]) -> bytes:
    """Return the first bytes of `stream`, which identify its format, and rewind it."""
    stream.seek(0)
    head = stream.read(64)
    stream.seek(0)
    return head


def _is_compressed(path: Path) -> bool:
    with path.open("rb") as file, open_decompressed(path) as stream:
        return stream.read(64) != file.read(64)


def _is_binary_format(head: bytes) -> bool:
    return head.startswith((ZIP_MAGIC, XLS_MAGIC, PARQUET_MAGIC)) or find_statistical_format(head) is not None


def _find_only_member(archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    members = [info for info in archive.infolist() if not (info.is_dir() or info.filename.startswith("__MACOSX"))]
    if len(members) != 1 or members[0].flag_bits & 1:
        raise InputError("A zip archive must contain one file, with no password; extract it and pass the table.")
    limits.check_file_size(members[0].file_size, limits.MAX_BYTES)
    return members[0]


@contextmanager
def _decompress(source: IO[bytes], source_size: int) -> Iterator[IO[bytes]]:
    with SpooledTemporaryFile(MAX_BYTES_IN_MEMORY) as content:
        for chunk in _iter_checked_chunks(source, source_size):
            content.write(chunk)
        yield content


def _iter_checked_chunks(source: IO[bytes], source_size: int) -> Iterator[bytes]:
    """Yield the decompressed `source` and close it. Raise InputError as soon as it is known to exceed a limit."""
    with open_decompressed(source) as stream:
        chunk, n_bytes, counts = stream.read(CHUNK_BYTES), 0, np.zeros(2)
        separators = () if _is_binary_format(chunk) else _select_separators(chunk)
        while chunk:
            n_bytes, scale = n_bytes + len(chunk), 1.0
            if n_bytes >= SAMPLE_BYTES and source_size:
                limits.check_compression_ratio(n_bytes / source.tell())
                scale = source_size / source.tell()
            limits.check_file_size(int(scale * n_bytes), limits.MAX_BYTES)
            if separators:
                counts += [np.count_nonzero(np.frombuffer(chunk, np.uint8) == byte) for byte in separators]
                n_lines = max(counts[0], 1)
                limits.check_shape(int(scale * n_lines), int(counts[1] // n_lines) + 1)
                limits.check_line_length(int(n_bytes / n_lines))
            yield chunk
            chunk = stream.read(CHUNK_BYTES)


def _select_separators(chunk: bytes) -> tuple[int, int]:
    """Return the bytes of the line terminator and of the most frequent delimiter in a text file."""
    sample = chunk[-(1 << 16) :]
    delimiter = max(b",;\t|", key=sample.count)
    return ord("\n" if b"\n" in chunk or b"\r" not in chunk else "\r"), delimiter if delimiter in sample else ord(" ")
