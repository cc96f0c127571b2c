"""`scipy.io.loadmat`, preceded by checks of the file's version and decompressed size."""

import struct
import zlib
from pathlib import Path
from typing import IO, Any

from scipy.io.matlab import MatReadError, loadmat

MAX_DECOMPRESSED_BYTES = 2_000_000_000

_HEADER_BYTES, _TAG_BYTES = 128, 8
_MI_COMPRESSED = 15  # The data type in the tag of a compressed element.
# The last four bytes of the header are the format version and the endian indicator.
_BYTE_ORDERS = {b"\x00\x01IM": "<", b"\x01\x00MI": ">"}
_VERSION_7_3 = (b"\x00\x02IM", b"\x02\x00MI")


def load_variables(path: Path) -> dict[str, Any]:
    """Return the variables of a MAT file of version 5 to 7.2, by name.

    Raises:
        ValueError: The file has another format, is too large or is corrupt.
    """
    with path.open("rb") as stream:
        version = stream.read(_HEADER_BYTES)[_HEADER_BYTES - 4 :]
        if version not in _BYTE_ORDERS:
            kind = (
                "an unsupported MATLAB 7.3 (HDF5) file"
                if version in _VERSION_7_3
                else "not a MATLAB file of version 5 to 7"
            )
            raise ValueError(f"it is {kind}; load it in MATLAB or Octave, and run save('data.mat', 'X', 'y', '-v7')")
        try:
            if (n_bytes := _sum_variable_sizes(stream, _BYTE_ORDERS[version])) <= MAX_DECOMPRESSED_BYTES:
                return {name: value for name, value in loadmat(stream, spmatrix=False).items() if name[:2] != "__"}
        except (MatReadError, OSError, ValueError, TypeError, IndexError, struct.error, zlib.error) as error:
            raise ValueError(f"it is corrupt or truncated ({error})") from error
    raise ValueError(
        f"its variables take {n_bytes / 1e6:,.0f} MB, over the limit of {MAX_DECOMPRESSED_BYTES / 1e6:,.0f} MB; "
        "save only the views and the labels, or fewer rows"
    )


def _sum_variable_sizes(stream: IO[bytes], byte_order: str) -> int:
    """Sum the sizes declared in the variables' tags, without decompressing their data."""
    total_bytes = 0
    while tag := stream.read(_TAG_BYTES):
        data_type, n_bytes = struct.unpack(f"{byte_order}II", tag)
        next_offset = stream.tell() + n_bytes
        if data_type == _MI_COMPRESSED:
            inner_tag = zlib.decompressobj().decompress(stream.read(min(n_bytes, 4096)), _TAG_BYTES)
            n_bytes = struct.unpack(f"{byte_order}II", inner_tag)[1]
        elif not n_bytes:
            raise ValueError("a variable has size 0")
        total_bytes += n_bytes
        stream.seek(next_offset)
    return total_bytes
