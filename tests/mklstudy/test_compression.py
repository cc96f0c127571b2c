"""Decompression depends on the content of a file and not on its name."""

import bz2
import gzip
import io
import lzma

import pyarrow as pa
import pytest

from mklstudy.compression import DECOMPRESSION_ERRORS, open_decompressed

CONTENT = "".join(f"{index},{index**2}\n" for index in range(1000)).encode()
COMPRESSED = {
    **{module.__name__: module.compress(CONTENT) for module in (gzip, bz2, lzma)},
    "zstd": pa.compress(CONTENT, "zstd", asbytes=True),
}


@pytest.mark.parametrize("file_name", ["table.csv", "table.csv.gz"])
@pytest.mark.parametrize("data", [CONTENT, *COMPRESSED.values()], ids=["uncompressed", *COMPRESSED])
def test_open_decompressed_ignores_extension(tmp_path, data, file_name):
    path = tmp_path / file_name
    path.write_bytes(data)
    for source in (path, path.open("rb"), io.BytesIO(data)):
        with open_decompressed(source) as stream:
            assert stream.read() == CONTENT


@pytest.mark.parametrize("data", COMPRESSED.values(), ids=COMPRESSED)
def test_open_decompressed_raises_listed_error_for_corrupt_data(data):
    for corrupt_data in (data[:-20], data[:10] + b"\xff" * 100 + data[110:]):
        with pytest.raises(DECOMPRESSION_ERRORS), open_decompressed(io.BytesIO(corrupt_data)) as stream:
            stream.read()
