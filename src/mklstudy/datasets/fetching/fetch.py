"""Collecting a dataset's files in one directory, from the user's `data_dirs` or from its URLs."""

import json
import logging
import shutil
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from mklstudy.datasets.catalog import CATALOG, DatasetSource
from mklstudy.datasets.fetching.download import check_url, download_files
from mklstudy.datasets.fetching.search import Candidate, FileIndex
from mklstudy.datasets.fetching.transfer import DownloadError, HostRegistry
from mklstudy.datasets.fetching.verify import Mismatch, find_mismatch
from mklstudy.errors import InputError, format_suggestion
from mklstudy.files import compute_sha256

# Stored next to the files, so that a later run reports the same provenance.
_ORIGINS_FILENAME = "origins.json"
_MAX_LISTED_FILES = 4

_logger = logging.getLogger(__name__)


class FetchCache:
    """The state that several calls of `fetch_files` share, from any thread: directory listings and failed hosts."""

    def __init__(self) -> None:
        self.hosts = HostRegistry()
        self._indexes: dict[Path, FileIndex] = {}
        self._lock = threading.Lock()

    def get_index(self, directory: Path) -> FileIndex:
        with self._lock:
            if directory not in self._indexes:
                self._indexes[directory] = FileIndex(directory)
            return self._indexes[directory]


def fetch_files(
    name: str,
    directory: Path,
    *,
    data_dirs: Sequence[Path],
    offline: bool,
    urls: Sequence[str] | None = None,
    cache: FetchCache | None = None,
) -> dict[str, Any]:
    """Store the verified files of the non-bundled dataset `name` in `directory`.

    Files already in `directory` take precedence, then those in `data_dirs`, then each URL unless `offline`.
    `urls` replaces the catalog's. A file in `data_dirs` with a required name but other content is skipped.
    With one `cache` for several datasets, each directory is listed once and each unreachable host is tried once.

    Returns:
        The content of `status.json`: `{"state": "ready", "origin", "files": [{"name", "path", "sha256"}]}` with the
        files in the reader's order, or `{"state": "missing", "reason", "wanted", "addresses"}`.

    Raises:
        InputError: An argument is invalid, `directory` is not writable, or a download or an archive with the
            upstream name contains a wrong file and no other location has the correct one.
    """
    if name not in CATALOG:
        raise InputError(f"Unknown dataset {name!r}. {format_suggestion(name, CATALOG)}")
    if CATALOG[name].bundled:
        raise InputError(f"Dataset {name!r} is bundled, so there is nothing to fetch.")
    for data_dir in data_dirs:
        if not data_dir.exists():
            raise InputError(f"data_dirs names {data_dir}, which does not exist.")
    urls = list(CATALOG[name].urls if urls is None else urls)
    for url in urls:
        check_url(url)
    try:
        collector = _FileCollector(CATALOG[name], directory.absolute(), cache or FetchCache())
        collector.collect_files(data_dirs, [] if offline else urls)
        return collector.get_missing_status(urls, offline) if collector.missing else collector.get_ready_status()
    except OSError as error:
        raise InputError(f"Cannot store {name} in {directory}: {error.strerror or error}.") from error


class _FileCollector:
    """Copies verified files into a dataset's directory, and records why each location failed.

    Attributes:
        missing: The files that are still required, by name.
        origins: The data directory or URL that each stored file came from, by name.
        errors: By file name, a mismatch that is raised unless another location has the correct file.
        skipped: The files in `data_dirs` with a required name but unknown content, each with its data directory.
        download_failures: The message of each `DownloadError`.
    """

    def __init__(self, source: DatasetSource, directory: Path, cache: FetchCache) -> None:
        self.source, self.directory, self.cache = source, directory, cache
        self.temporary_directory = directory / ".partial"
        self.missing = {
            file.name: file for file in source.files if find_mismatch(file, Candidate(file.name, directory / file.name))
        }
        self.origins: dict[str, str] = {}
        with suppress(FileNotFoundError, json.JSONDecodeError):
            self.origins = json.loads((directory / _ORIGINS_FILENAME).read_text())
        self.errors: dict[str, str] = {}
        self.skipped: list[tuple[Candidate, Path, Mismatch]] = []
        self.download_failures: list[str] = []

    def collect_files(self, data_dirs: Sequence[Path], urls: Sequence[str]) -> None:
        shutil.rmtree(self.temporary_directory, ignore_errors=True)  # A killed run does not remove it.
        self.temporary_directory.mkdir(parents=True)
        try:
            for data_dir in data_dirs:
                if self.missing:
                    self._search_directory(data_dir.absolute())
            for candidate, _, mismatch in self.skipped:
                if candidate.name in self.missing:
                    _logger.warning("Skipped %s: as %s it %s.", candidate, candidate.name, mismatch.description)
            for url in urls:
                if self.missing:
                    self._download_url(url)
        finally:
            shutil.rmtree(self.temporary_directory, ignore_errors=True)
        for name in self.missing:
            if name in self.errors:
                raise InputError(f"Wrong {name}: {self.errors[name]}.")

    def get_ready_status(self) -> dict[str, Any]:
        paths = [self.directory / file.name for file in self.source.files]
        origins = dict.fromkeys(self.origins.get(path.name, str(self.directory)) for path in paths)
        files = [{"name": path.name, "path": str(path), "sha256": compute_sha256(path)} for path in paths]
        return {"state": "ready", "origin": " and ".join(origins), "files": files}

    def get_missing_status(self, urls: list[str], offline: bool) -> dict[str, Any]:
        if not urls:
            reason = "It has no download URL" + (
                f"; get it from {self.source.homepage}" if self.source.homepage else ""
            )
        elif offline:
            reason = "Downloads are off (offline: true)"
        else:
            reason = f"The download failed: {'; '.join(dict.fromkeys(self.download_failures))}"
        # The report shows no directory above data_dir.
        relative_paths = (
            candidate.path.name if candidate.member else str(candidate.path.relative_to(data_dir.parent))
            for candidate, data_dir, _ in self.skipped
            if candidate.name in self.missing
        )
        if skipped := sorted(set(relative_paths)):
            if len(skipped) > _MAX_LISTED_FILES:
                skipped[_MAX_LISTED_FILES:] = [f"{len(skipped) - _MAX_LISTED_FILES} more"]
            reason += f". Skipped because the content differs: {', '.join(skipped)}"
        return {"state": "missing", "reason": f"{reason}.", "wanted": list(self.missing), "addresses": urls}

    def _search_directory(self, data_dir: Path) -> None:
        upstream_stems = {unquote(url).rpartition("/")[2].lower().removesuffix(".zip") for url in self.source.urls}
        known_fingerprints = {file.expected for source in CATALOG.values() for file in source.files if file.expected}
        for candidate in self.cache.get_index(data_dir).find_candidates(list(self.missing.values())):
            if candidate.path.resolve().parent == self.directory.resolve():
                continue
            mismatch = self._store_if_valid(candidate, str(data_dir))
            if mismatch and candidate.member and candidate.path.stem.lower() in upstream_stems:
                self.errors.setdefault(candidate.name, f"{candidate} {mismatch.description}")
            elif mismatch and mismatch.fingerprint not in known_fingerprints:  # Not a file of another dataset.
                self.skipped.append((candidate, data_dir, mismatch))
            if not self.missing:
                return

    def _download_url(self, url: str) -> None:
        directory, files = self.temporary_directory / "download", list(self.missing.values())
        paths = download_files(url, files, directory, self.cache.hosts, kaggle_by_file=self.source.kaggle_by_file)
        try:
            for path in paths:
                for candidate in FileIndex(path).find_candidates(files):
                    if mismatch := self._store_if_valid(candidate, url):
                        if url in self.source.outdated_urls:
                            raise DownloadError(f"{url} has another edition of {candidate.name}")
                        self.errors[candidate.name] = f"the copy from {url} {mismatch.description}"
        except DownloadError as error:
            self.download_failures.append(str(error))
            return
        for name in self.missing:
            self.errors.setdefault(name, f"the response from {url} is not an archive that contains it")

    def _store_if_valid(self, candidate: Candidate, origin: str) -> Mismatch | None:
        """Store `candidate` if it is a missing file. If only its name matches, return how its content differs."""
        if candidate.name not in self.missing:
            return None
        if mismatch := find_mismatch(self.missing[candidate.name], candidate):
            # Servers and browsers add or remove compression without renaming the file.
            candidate = replace(candidate, decompress=not candidate.decompress)
            if find_mismatch(self.missing[candidate.name], candidate):
                return mismatch
        with candidate.open() as stream, (self.temporary_directory / candidate.name).open("wb") as copy:
            shutil.copyfileobj(stream, copy)
        self.origins[candidate.name] = origin
        (self.temporary_directory / _ORIGINS_FILENAME).write_text(json.dumps(self.origins, indent=1))
        for name in (_ORIGINS_FILENAME, candidate.name):
            (self.temporary_directory / name).replace(self.directory / name)
        del self.missing[candidate.name]
        return None
