"""The files in `reports/`. A manifest of their hashes distinguishes them from the user's own files."""

import hashlib
import io
import json
import shutil
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from mklstudy.errors import InputError
from mklstudy.files import atomic_write, compute_sha256
from mklstudy.results import is_complete_file, read_result, write_result

REPORT_DIRECTORY = Path("reports")
_MANIFEST_PATH = REPORT_DIRECTORY / ".mklstudy.json"
_LEGACY_MANIFEST_PATH = Path("results", "written.json")  # It has no hashes, and omits the models of earlier reports.

Manifest = dict[str, list[str]]  # From a path relative to `reports/` to the SHA-256 hashes that its file may have.


def read_manifest() -> Manifest:
    """Return the files that earlier runs wrote."""
    if is_complete_file(_MANIFEST_PATH):
        return read_result(_MANIFEST_PATH)["hashes"]
    with suppress(OSError, ValueError, KeyError, TypeError):  # The file may be absent, or another program's.
        names = read_result(_LEGACY_MANIFEST_PATH)["names"] + list_report_files("models/*.zip")
        return {name: [sha256] if (sha256 := _hash_file(name)) else [] for name in names}
    return {}


def list_report_files(pattern: str) -> list[str]:
    """Return the paths that match the glob `pattern`, relative to `reports/`."""
    return sorted(path.relative_to(REPORT_DIRECTORY).as_posix() for path in REPORT_DIRECTORY.glob(pattern))


def check_paths_absent(paths: Iterable[Path]) -> None:
    """Raise InputError if one of `paths`, which no earlier run wrote, exists."""
    for path in paths:
        if path.exists() or path.is_symlink():
            raise InputError(
                f"{path.absolute()} is not an output of an earlier mklstudy run, and could be overwritten. "
                "Move it, or choose another directory with --out (for Snakemake, --directory)."
            )


def back_up_modified_files(manifest: Manifest) -> dict[Path, Path]:
    """Copy each file that has changed since a run wrote it, and return the backup's path by the file's path."""
    modified = (name for name, hashes in manifest.items() if _hash_file(name) not in (None, *hashes))
    return {REPORT_DIRECTORY / name: _back_up_file(name) for name in modified}


def write_report_files(files: dict[str, bytes]) -> None:
    """Write `files`, and delete the stale tables and figures of the previous report. Models are never deleted."""
    previous = read_manifest()
    check_paths_absent(REPORT_DIRECTORY / name for name in files if name not in previous)
    back_up_modified_files(previous)
    models = [name for name in previous if name.startswith("models/")]
    for name in models:
        # Back up a model if its target differs from the new model's, or was not recorded.
        is_replaced = name in files and is_complete_file(REPORT_DIRECTORY / name)
        if is_replaced and _read_target((REPORT_DIRECTORY / name).read_bytes()) != _read_target(files[name]):
            _back_up_file(name)
    for name in previous.keys() - {*files, *models}:
        (REPORT_DIRECTORY / name).unlink(missing_ok=True)
    manifest = {name: previous[name] for name in models}
    for name, content in files.items():  # If this job is killed, a file may still have its current hash.
        manifest[name] = list(filter(None, [hashlib.sha256(content).hexdigest(), _hash_file(name)]))
    is_migration = bool(previous) and not _MANIFEST_PATH.exists()
    write_result(_MANIFEST_PATH, {"hashes": manifest})
    if is_migration:
        _LEGACY_MANIFEST_PATH.unlink()
    for name, content in files.items():
        with atomic_write(REPORT_DIRECTORY / name) as temporary_path:
            temporary_path.write_bytes(content)


def _hash_file(name: str) -> str | None:
    path = REPORT_DIRECTORY / name
    return compute_sha256(path) if path.is_file() else None


def _back_up_file(name: str) -> Path:
    path = REPORT_DIRECTORY / name
    backup_path = path.with_suffix(f".{compute_sha256(path)[:8]}{path.suffix}")
    with atomic_write(backup_path) as temporary_path:
        shutil.copyfile(path, temporary_path)
    return backup_path


def _read_target(model: bytes) -> str | None:
    with suppress(FileNotFoundError, KeyError):
        return json.loads(zipfile.Path(io.BytesIO(model), "model.json").read_bytes())["about"]["target"]
    return None
