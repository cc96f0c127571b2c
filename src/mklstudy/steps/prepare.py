"""Read a data set, and select a study's samples."""

from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from mklstudy.datasets.storage import save_dataset
from mklstudy.errors import InputError
from mklstudy.files import compute_sha256


def run(
    *,
    files: list[Path],
    hashes: list[str],
    reader: str,
    reader_options: dict[str, Any],
    selection: str,
    selection_options: dict[str, Any],
    output: Path,
) -> None:
    """Read `files`, and store the selected samples.

    `reader` and `selection` are "module:function" paths. `hashes` has the SHA-256 of each file at planning time.
    """
    dataset = resolve_name(reader)(files, **reader_options)
    for file, expected_hash in zip(files, hashes, strict=True):
        if compute_sha256(file) != expected_hash:
            raise InputError(f"{file} has changed since this run started. Run the command again.")
    sources = [{"name": file.name, "sha256": sha256} for file, sha256 in zip(files, hashes, strict=True)]
    provenance = {"rows_read": len(dataset.labels), "files": sources, "notes": dataset.notes}
    save_dataset(resolve_name(selection)(dataset, **selection_options), output, provenance)
