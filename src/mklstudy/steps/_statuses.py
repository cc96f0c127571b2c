"""The status file of each download, which rules `search` and `download` write."""

from pathlib import Path
from typing import Any

from mklstudy.results import is_complete_file, read_result


def get_status_path(source: str) -> Path:
    return Path("results", "data", source, "status.json")


def read_status(source: str) -> dict[str, Any]:
    """Return the result of `fetch_files` for `source`. Empty if none is stored."""
    path = get_status_path(source)
    return read_result(path) if is_complete_file(path) else {}


def read_download_hashes(source: str) -> dict[Path, str]:
    """Return the SHA-256 of each downloaded file. Empty if `source` is missing or has no status."""
    directory = get_status_path(source).parent
    return {directory / file["name"]: file["sha256"] for file in read_status(source).get("files", [])}


def is_download_ready(source: str) -> bool:
    """Return whether the status of `source` lists its files, and they still exist."""
    paths = read_download_hashes(source)
    return bool(paths) and all(path.exists() for path in paths)
