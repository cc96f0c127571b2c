"""Detect the encoding of a text file."""

import codecs
import re
from collections.abc import Sequence

import chardet

from mklstudy.errors import InputError

UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be", "ascii")
# The most common Windows code pages. A table has little text, and without this restriction "µg" is detected as Big5.
CODE_PAGES = ("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp932", "cp949", "gb18030")
BINARY_FILE_MESSAGE = (
    "The file is not CSV, TSV, ARFF, Excel, Parquet, SPSS, Stata or SAS: it contains non-text bytes such as NUL. "
    "Save it as CSV in UTF-8, or specify its encoding with --encoding."
)


def detect_encoding(data: bytes, code_pages: Sequence[str]) -> str:
    """Return the most likely encoding of `data` among the Unicode encodings and `code_pages`."""
    guess = chardet.detect(data, max_bytes=len(data), include_encodings=[*UNICODE, *code_pages], no_match_encoding=None)
    if guess["encoding"] is None:
        raise InputError(BINARY_FILE_MESSAGE)
    return codecs.lookup(guess["encoding"]).name


def format_encoding_warning(data: bytes, encoding: str) -> str:
    """Return a warning that shows the first non-ASCII cell, so that the user can verify a detected code page."""
    match = re.search(rb"[\x80-\xff]", data)
    offset = match.start() if match else 0
    start = max(data.rfind(delimiter, 0, offset) for delimiter in b'\r\n,;\t"') + 1
    cell = re.split(r'[\r\n,;\t"]', data[start : offset + 40].decode(encoding, "ignore"))[0]
    return (
        f"The file is not Unicode, and was read as {encoding}, in which it contains {cell[-60:]!r}; "
        "if that is garbled, specify the encoding with --encoding, such as cp1252, cp1250 or shift_jis."
    )
