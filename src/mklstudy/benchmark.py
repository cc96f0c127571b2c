"""The benchmark's data sets and splits, for use outside the workflow. `mklstudy.datasets` exports these names."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pandas as pd
from filelock import FileLock

from mklstudy.config.schema import load_config
from mklstudy.datasets.catalog import CATALOG, SUITES, get_bundled_paths, read_dataset
from mklstudy.datasets.dataset import Dataset
from mklstudy.datasets.fetching.fetch import fetch_files
from mklstudy.errors import InputError, format_suggestion
from mklstudy.evaluation.splits import Split, compute_cv_groups
from mklstudy.registry import DERIVATIONS, DERIVED_DATASETS, ROW_SELECTIONS
from mklstudy.studies.comparison.protocol import NestedCV

StrPath = str | os.PathLike[str]


@dataclass(frozen=True, repr=False, eq=False)
class BenchmarkData:
    """A built-in data set, with the outer splits on which the benchmark scores every model.

    Attributes:
        name: The data set's name.
        task: "classification" or "survival".
        X: Unscaled features of shape (n_samples, n_features). A column is float64 or categorical; NaN is missing.
        y: Shape (n_samples,). Class names or, for survival, a structured array with the fields `event` and `time`.
        classes: The class names; of two, the second is the positive class. Empty for survival.
        views: The column names of each view. A table without views has the single view "all".
        groups: Each sample's subject as an integer, of shape (n_samples,); None if the source has no groups.
        cv_groups: The groups that no split separates, of shape (n_samples,): `groups`, merged with duplicate and
            near-duplicate rows. Use them for inner cross-validation.
        splits: The train indices and the test indices of each outer fold; valid as scikit-learn's `cv`.
        description: What is predicted from what.
        credit: The creators, and the source of this edition.
        terms: The licence or terms of use.
        caveat: What a reader of the scores must know, or an empty string.
    """

    name: str
    task: str
    X: pd.DataFrame
    y: np.ndarray
    classes: list[str]
    views: dict[str, list[str]]
    groups: np.ndarray | None
    cv_groups: np.ndarray
    splits: list[Split]
    description: str
    credit: str
    terms: str
    caveat: str

    @property
    def view_indices(self) -> dict[str, list[int]]:
        """The column indices of each view, as the workflow passes them to an estimator."""
        return {view: self.X.columns.get_indexer(names).tolist() for view, names in self.views.items()}

    def __repr__(self) -> str:
        widths = ", ".join(f"{view} ({len(names):,})" for view, names in self.views.items())
        summary = f"{self.name}: {self.task}, {len(self.X):,} samples, {len(self.splits)} splits"
        lines = (summary, self.description, f"Views: {widths}", f"Credit: {self.credit}", f"Terms: {self.terms}")
        return "\n".join(filter(None, (*lines, self.caveat)))


def fetch_dataset(
    name: str,
    *,
    data_dirs: StrPath | Iterable[StrPath] | None = None,
    cache_dir: StrPath | None = None,
    offline: bool = False,
    sources: str | Iterable[str] | None = None,
    all_rows: bool = False,
) -> BenchmarkData:
    """Return a built-in data set, with the rows and outer splits that the comparison uses under the default config.

    Args:
        name: The data set's name. `mklstudy.datasets.catalog.SUITES` lists the names of each suite.
        data_dirs: Directories that are searched for the upstream files, at any depth, before any download.
        cache_dir: Where the verified files are stored. By default `mklstudy/data` under `$XDG_CACHE_HOME` or
            `~/.cache`. The workflow's `results/data` has the same layout.
        offline: Whether to try no download.
        sources: URLs that replace the data set's own, as in the config key of this name.
        all_rows: Whether to return every row instead of the benchmark's sample. The splits are then made by the
            same rule, but their scores are not comparable with the benchmark's if it uses fewer rows.

    Raises:
        InputError: `name` is unknown, or the files are missing or wrong. It is a subclass of ValueError.
    """
    if name in SUITES:
        raise InputError(f"{name!r} is a suite, and `name` must be one of its data sets: {', '.join(SUITES[name])}.")
    if name not in CATALOG and name not in DERIVED_DATASETS:
        raise InputError(f"Unknown data set {name!r}. {format_suggestion(name, [*CATALOG, *DERIVED_DATASETS])}")
    base, derivation = DERIVED_DATASETS.get(name, (name, None))
    source, settings = CATALOG[base], load_config({}).settings["comparison"]
    paths = get_bundled_paths(base) if source.bundled else _fetch_paths(base, data_dirs, cache_dir, offline, sources)
    dataset = read_dataset(base, paths)
    if not all_rows:
        selection, options = settings.get_row_selection(name, custom=False)
        dataset = resolve_name(ROW_SELECTIONS[selection])(dataset, **options)
    if derivation:
        dataset = resolve_name(DERIVATIONS[derivation])(dataset)
    task, cv_groups = dataset.task, compute_cv_groups(dataset)
    splits = NestedCV(**settings.get_protocol_options(custom=False)).make_outer_splits(dataset, cv_groups)
    convert_target = task.select(classification=task.decode, survival=task.to_estimator_target)
    views = {view: [dataset.columns[index] for index in indices] for view, indices in dataset.views.items()}
    return BenchmarkData(
        name=name,
        task=task.name,
        X=_make_frame(dataset),
        y=np.asarray(convert_target(dataset.labels)),
        classes=dataset.classes,
        views=views or {"all": dataset.columns},
        groups=dataset.groups,
        cv_groups=cv_groups,
        splits=list(splits.values()),
        description=source.description,
        credit=source.credit,
        terms=source.terms,
        caveat=source.caveat,
    )


def _fetch_paths(
    name: str,
    data_dirs: StrPath | Iterable[StrPath] | None,
    cache_dir: StrPath | None,
    offline: bool,
    sources: str | Iterable[str] | None,
) -> list[Path]:
    """Return the paths of the verified files of `name` in `cache_dir`, after fetching those that it lacks."""
    cache_root = Path(cache_dir or Path(os.getenv("XDG_CACHE_HOME") or "~/.cache", "mklstudy", "data")).expanduser()
    data_dirs = [data_dirs] if isinstance(data_dirs, str | os.PathLike) else data_dirs or []
    search_roots = [Path(path).expanduser() for path in data_dirs]
    urls = None if sources is None else [sources] if isinstance(sources, str) else list(sources)
    try:
        cache_root.mkdir(parents=True, exist_ok=True)
        with FileLock(cache_root / f".{name}.lock"):  # Parallel jobs may request the same data set.
            status = fetch_files(name, cache_root / name, data_dirs=search_roots, offline=offline, urls=urls)
    except OSError as error:
        raise InputError(f"Cannot write to cache_dir={str(cache_root)!r}: {error.strerror or error}.") from error
    if status["state"] == "missing":
        locations = f" from {' or '.join(status['addresses'])}" if status["addresses"] else ""
        required = ", ".join(file.path for file in CATALOG[name].files if file.name in status["wanted"])
        raise InputError(
            f"Data set {name!r} is not available. {status['reason']} "
            f"Copy {required}{locations} to a directory, and pass that in `data_dirs`."
        )
    return [Path(file["path"]) for file in status["files"]]


def _make_frame(dataset: Dataset) -> pd.DataFrame:
    frame = pd.DataFrame(dataset.values.astype(np.float64), columns=dataset.columns)
    for name, levels in dataset.categories.items():
        frame[name] = pd.Categorical.from_codes(frame[name].fillna(-1).astype(int), levels)
    return frame
