"""Stored results: one line of JSON with a format version."""

import json
import os
import zipfile
from pathlib import Path
from typing import Any

from mklstudy.errors import InputError
from mklstudy.files import atomic_write

FORMAT_VERSION = 3


def write_result(path: Path, content: dict[str, Any]) -> None:
    """Write `content` as JSON. NumPy arrays and scalars are converted to lists and numbers."""
    text = json.dumps({"format": FORMAT_VERSION} | content, separators=(",", ":"), default=lambda array: array.tolist())
    with atomic_write(path) as temporary_path:
        temporary_path.write_text(text + "\n")


def read_result(path: Path | str) -> dict[str, Any]:
    """Read a file that `write_result` wrote."""
    return _check_format(json.loads(Path(path).read_text()), path)


def read_json_member(path: Path | str, name: str) -> dict[str, Any]:
    """Read the JSON member `name` of a result that is a zip file."""
    with zipfile.ZipFile(path) as archive:
        return _check_format(json.loads(archive.read(name)), path)


def _check_format(content: dict[str, Any], path: Path | str) -> dict[str, Any]:
    if content["format"] > FORMAT_VERSION:
        raise InputError(f"{path} has format {content['format']}, which needs a newer mklstudy.")
    return content


def is_complete_file(path: Path) -> bool:
    """Return whether a result exists and is not truncated. A complete JSON result ends in its only newline."""
    if path.suffix != ".json":
        return zipfile.is_zipfile(path)
    try:
        with path.open("rb") as stream:
            stream.seek(-2, os.SEEK_END)
            return stream.read() == b"}\n"
    except OSError:
        return False
