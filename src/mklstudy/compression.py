"""Read files that may be compressed with gzip, bzip2, xz or zstd."""

import io
import lzma
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import xopen

# Raised by corrupt or truncated data. xopen inflates gzip with ISA-L on the platforms that have it.
DECOMPRESSION_ERRORS = (OSError, EOFError, lzma.LZMAError, xopen.zstd.ZstdError, (xopen.isal_zlib or zlib).error)


class _UnnamedReader(io.BufferedReader):
    """A stream without a name. Given a name, xopen would trust its extension over the magic bytes."""

    name = None


@contextmanager
def open_decompressed(source: Path | IO[bytes]) -> Iterator[IO[bytes]]:
    """Yield the content of `source`, decompressed according to its magic bytes. A given stream is closed on exit."""
    with (
        source.open("rb") if isinstance(source, Path) else source as file,
        xopen.xopen(_UnnamedReader(file), "rb", threads=0) as stream,  # type: ignore[arg-type, call-overload]
    ):
        yield stream
