"""Finding files by name in directories and zip archives."""

import os
import zipfile
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import IO

from mklstudy.datasets.catalog import SourceFile
from mklstudy.datasets.readers.parsing import READ_ERRORS, open_binary

_COMPRESSED_SUFFIXES = (".gz", ".xz")


@dataclass(frozen=True)
class Candidate:
    """A file whose name matches that of a required file.

    Attributes:
        name: The required name. The actual name may differ in case and have `.gz` or `.xz` appended.
        path: The file, or the zip archive that contains it.
        member: The file's path within that archive.
        decompress: Whether `open` returns the decompressed content.
    """

    name: str
    path: Path
    member: str | None = None
    decompress: bool = False

    def open(self) -> AbstractContextManager[IO[bytes]]:
        return open_binary(self.path, self.member, decompress=self.decompress)

    def __str__(self) -> str:
        return f"{self.member} in {self.path}" if self.member else str(self.path)


class FileIndex:
    """The files at or under `root`, at any depth, by lowercase name. Zip archives are listed on first use."""

    def __init__(self, root: Path) -> None:
        self._paths: dict[str, list[Path]] = defaultdict(list)
        for path in [root] if root.is_file() else _walk_files(root):
            self._paths[path.name.lower()].append(path)

    @cached_property
    def _members(self) -> dict[str, list[tuple[Path, str]]]:
        members = defaultdict(list)
        for path in (path for name, paths in self._paths.items() if name.endswith(".zip") for path in paths):
            with suppress(*READ_ERRORS), zipfile.ZipFile(path) as archive:
                for member in archive.infolist():
                    if not member.is_dir():
                        members[PurePosixPath(member.filename).name.lower()].append((path, member.filename))
        return members

    def find_candidates(self, files: Collection[SourceFile]) -> Iterator[Candidate]:
        """Yield the candidates for `files`: first the plain files, and then the members of archives."""
        variants = [(file, suffix) for file in files for suffix in ("", *_COMPRESSED_SUFFIXES)]
        for file, suffix in variants:
            paths = self._paths.get(file.name.lower() + suffix, [])
            # Datasets share names such as metadata.tsv. In a clone, the upstream path identifies the correct file.
            for path in sorted(paths, key=lambda path: not path.as_posix().endswith(file.path + suffix)):
                yield Candidate(file.name, path, decompress=bool(suffix))
        for file, suffix in variants:
            for path, member in self._members.get(file.name.lower() + suffix, []):
                yield Candidate(file.name, path, member, decompress=bool(suffix))


def _walk_files(root: Path) -> Iterator[Path]:
    """Yield the files under `root` breadth-first, skipping hidden and inaccessible entries."""
    visited, queue = {root.resolve()}, [root]
    for directory in queue:
        entries = []
        with suppress(OSError), os.scandir(directory) as iterator:
            entries = sorted((entry for entry in iterator if entry.name[0] != "."), key=lambda entry: entry.name)
        for entry in entries:
            with suppress(OSError):
                if entry.is_file():
                    yield Path(entry)
                elif entry.is_dir() and (target := Path(entry).resolve()) not in visited:
                    visited.add(target)  # Symbolic links are followed: clusters use them for shared data.
                    queue.append(Path(entry))
