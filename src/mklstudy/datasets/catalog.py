"""Catalog of the built-in datasets, loaded from `manifest.toml`.

Snakemake imports this module while it parses the workflow, so it uses only the standard library.
"""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Literal, get_args

from mklstudy.registry import DERIVED_DATASETS

if TYPE_CHECKING:
    from mklstudy.datasets.dataset import Dataset

MANIFEST_PATH = Path(__file__).with_name("manifest.toml")

_GITHUB_URL = "https://raw.githubusercontent.com/{repository}/{commit}/"
_READER_NAMES_BY_MODULE = {
    "mixed": ("heart", "adult", "mushrooms", "keel"),
    "matrices": ("german", "pendigits", "gisette", "mfeat"),
    "images": ("fashion", "hiragana", "volcanoes"),
    "sequences": ("how",),
    "multiview_csv": ("multiview_csv",),
    "matlab": ("matlab", "matlab_files", "webkb", "citations", "movies", "bbcsport", "reuters", "pie"),
    "microbiome": ("microbiome",),
    "single_table": ("radmlbench", "porpoise", "htad", "adbench"),
    "view_files": ("surgical_infection", "scgem", "twitch"),
    "r_files": ("franzosa", "qmdiab", "cll", "aml"),
    "hancock": ("hancock_recurrence", "hancock_survival"),
}
# Maps each reader name to its "module:function".
READERS = {
    name: f"mklstudy.datasets.readers.{module}:read_{name}"
    for module, names in _READER_NAMES_BY_MODULE.items()
    for name in names
}

Suite = Literal["tables", "multiview", "held_out", "survival"]
Role = Literal["development", "held-out"]
TaskName = Literal["classification", "survival"]


@dataclass(frozen=True)
class SourceFile:
    """One file of a dataset, with the fingerprint that identifies its content.

    Attributes:
        path: Upstream path, relative to a URL that ends in `/`. It is not percent-encoded.
        expected: Fingerprint of the correct file: a checksum, or counts if no checksum is published.
            None for a bundled file.
        method: How the fingerprint is computed; a key of `fetching.verify.FINGERPRINT_FUNCTIONS`.
    """

    path: str
    expected: str | None = None
    method: str = "sha256"

    @property
    def name(self) -> str:
        """The base name of `path`, which is unique within a dataset."""
        return PurePosixPath(self.path).name


@dataclass(frozen=True, kw_only=True)
class DatasetSource:
    """Manifest entry of a built-in dataset.

    Attributes:
        reader: A key of `READERS`.
        files: The files, in the order that the reader expects.
        shape: (n_samples, n_features) of the reader's output, before sampling and encoding.
        reader_options: The reader's keyword arguments, as JSON data.
        n_classes: Number of classes; 0 for survival.
        n_events: Number of observed events, for survival.
        n_groups: Number of groups of samples that are never split across folds, if there are groups.
        views: Number of columns of each view; empty if the table is a single view.
        description: One sentence on what is predicted from what.
        credit: The creators, and the source of this edition.
        terms: The licence or terms of use.
        non_commercial: Whether `terms` exclude commercial use.
        caveat: What a reader of the scores must know, in full sentences.
        deviation: How the reader's output differs from the upstream files, in full sentences.
        suite: The suite that contains it; None if only a reproduction uses it.
        role: Whether the estimators were designed on it, or it was held out until they were final.
        task: The kind of target.
        bundled: Whether the files ship with the package.
        urls: Download locations, tried in order: a URL that ends in `.zip` or `/`, or `kaggle:owner/slug`.
        kaggle_by_file: Request each file from Kaggle by name, because the full archive has much unrelated data.
        outdated_urls: URLs that may serve an earlier edition. A mismatch there is skipped instead of raised.
        homepage: Page for a manual download if there is no URL. Such a dataset runs only if the config names it.
    """

    reader: str
    files: tuple[SourceFile, ...]
    shape: tuple[int, int]
    reader_options: dict[str, Any] = field(default_factory=dict)
    n_classes: int = 0
    n_events: int | None = None
    n_groups: int | None = None
    views: dict[str, int] = field(default_factory=dict)
    description: str = ""
    credit: str = ""
    terms: str = ""
    non_commercial: bool = False
    caveat: str = ""
    deviation: str = ""
    suite: Suite | None = None
    role: Role = "development"
    task: TaskName = "classification"
    bundled: bool = False
    urls: tuple[str, ...] = ()
    kaggle_by_file: bool = False
    outdated_urls: tuple[str, ...] = ()
    homepage: str | None = None

    def __post_init__(self) -> None:
        choices = {"reader": READERS, "suite": (*get_args(Suite), None), "role": get_args(Role)}
        for key, allowed in (choices | {"task": get_args(TaskName)}).items():
            if getattr(self, key) not in allowed:
                raise ValueError(f"{key}={getattr(self, key)!r} is not one of {', '.join(filter(None, allowed))}")
        if len({file.name for file in self.files}) < len(self.files):
            raise ValueError("two of its files have the same base name")

    @property
    def n_views(self) -> int:
        return len(self.views) or 1

    @property
    def citation(self) -> str:
        """One-line attribution, including the terms."""
        return f"{self.credit}; {self.terms}"


def load_manifest(path: Path) -> dict[str, DatasetSource]:
    """Return the entries of the manifest at `path`, by name. Raises ValueError for an invalid entry."""
    sources = {}
    for name, entry in tomllib.loads(path.read_text("utf-8")).items():
        try:
            sources[name] = _parse_entry(**entry)
        except (TypeError, ValueError) as error:
            raise ValueError(f"Invalid entry [{name}] in {path}: {error}") from error
    return sources


def _parse_entry(
    files: list[dict[str, str]], repository: str | None = None, commit: str | None = None, **entry: Any
) -> DatasetSource:
    if (repository is None) != (commit is None):
        raise ValueError("repository and commit must be given together")
    if repository:
        entry["urls"] = [_GITHUB_URL.format(repository=repository, commit=commit), *entry.get("urls", ())]
    fields: dict[str, Any] = {key: tuple(value) if isinstance(value, list) else value for key, value in entry.items()}
    source = DatasetSource(files=tuple(_parse_file(**file) for file in files), **fields)
    if not source.bundled and not all(file.expected for file in source.files):
        raise ValueError("each file that is not bundled needs sha256, or method and expected")
    return source


def _parse_file(path: str, sha256: str | None = None, **fingerprint: str) -> SourceFile:
    return SourceFile(path, sha256, **fingerprint) if sha256 else SourceFile(path, **fingerprint)


def _list_suite(suite: str) -> list[str]:
    """Return the datasets of `suite` in manifest order, each followed by those derived from it."""
    names = []
    for name, source in CATALOG.items():
        if source.suite == suite:
            names += [name, *(derived for derived, (base, _) in DERIVED_DATASETS.items() if base == name)]
    return names


CATALOG = load_manifest(MANIFEST_PATH)
SUITES: dict[str, list[str]] = {suite: _list_suite(suite) for suite in get_args(Suite)}


def get_bundled_paths(name: str) -> list[Path]:
    """Return the file paths of a bundled dataset, in the order that its reader expects."""
    if not CATALOG[name].bundled:
        raise ValueError(f"Dataset {name!r} is not bundled; use fetch_files.")
    return [Path(__file__).with_name("bundled") / file.name for file in CATALOG[name].files]


def read_dataset(name: str, paths: Sequence[Path]) -> "Dataset":
    """Return all samples of the built-in dataset `name`. `paths` are in the order of its `files`."""
    return resolve_name(READERS[CATALOG[name].reader])(paths, **CATALOG[name].reader_options)
