"""The jobs that provide a data set to a study: search, download, prepare and derive."""

import os
from functools import cache
from pathlib import Path
from typing import Any

from mklstudy.config.schema import Config
from mklstudy.datasets.catalog import CATALOG, READERS, get_bundled_paths
from mklstudy.evaluation.records import DatasetMetadata
from mklstudy.files import compute_sha256
from mklstudy.paths import INVOCATION_DIRECTORY_VARIABLE
from mklstudy.planning.job import Job, make_job, make_key, slugify
from mklstudy.planning.resources import CostEstimate, DatasetSize
from mklstudy.registry import DERIVATIONS, DERIVED_DATASETS, ROW_SELECTIONS
from mklstudy.results import is_complete_file
from mklstudy.steps._statuses import get_status_path, read_download_hashes

_CUSTOM_READER = "mklstudy.user_data.custom_dataset:read_custom_dataset"
_BYTES_PER_CELL, _ASSUMED_N_COLUMNS = 4, 20


def resolve_config_path(path: str) -> Path:
    """Resolve `path` against the working directory or, if it exists only there, the invocation directory."""
    preferred = Path(path).expanduser()
    fallback = Path(os.getenv(INVOCATION_DIRECTORY_VARIABLE, ""), preferred)
    return fallback if fallback.exists() and not preferred.exists() else preferred


def get_download_source(dataset: str) -> str | None:
    """Return the name of the download that `dataset` requires, if any."""
    name = _get_base_dataset(dataset)
    return name if name in CATALOG and not CATALOG[name].bundled else None


def _get_base_dataset(dataset: str) -> str:
    return DERIVED_DATASETS.get(dataset, (dataset,))[0]


def make_search_job(config: Config, sources: list[str]) -> Job:
    """Return the job that records each of `sources` as ready or missing."""
    key, arguments = make_key(sources), _get_fetch_arguments(config) | {"names": sources}
    output = f"results/data/search.{key}.json"
    return Job("search", key, "Searching for the data sets", output, arguments, estimate=CostEstimate(3600, 1500))


def make_download_job(config: Config, source: str) -> Job:
    """Return the job that fetches `source` alone. It runs only if it is forced, or if the search met an error."""
    arguments, output = _get_fetch_arguments(config) | {"source": source}, str(get_status_path(source))
    return Job("download", source, f"Fetching {source}", output, arguments, estimate=CostEstimate(600))


def _get_fetch_arguments(config: Config) -> dict[str, Any]:
    data_dirs = [str(resolve_config_path(path)) for path in config.data_dirs]
    return config.model_dump(include={"offline", "require_all_data", "sources"}) | {"data_dirs": data_dirs}


def make_data_job(config: Config, study: str, dataset: str) -> Job | None:
    """Return the job whose output the fits of `study` read, or None if `dataset` is not downloaded."""
    custom = config.custom_datasets.get(dataset)
    base, derivation = (dataset, custom.derive) if custom else DERIVED_DATASETS.get(dataset, (dataset, None))
    job = _make_prepare_job(config, base, *config.settings[study].get_row_selection(dataset, custom is not None))
    if job is None or derivation is None:
        return job
    function, path = DERIVATIONS[derivation], f"derived/{slugify(dataset)}.npz"
    arguments, estimate = {"function": function, "data": job.output}, CostEstimate(3, 2 * job.estimate.mem_mb)
    return make_job("derive", f"Deriving {dataset}", path, arguments, [job], estimate, functions=[function])


def _make_prepare_job(config: Config, dataset: str, selection: str, selection_options: dict[str, Any]) -> Job | None:
    downloads, hashes = [], {}
    reader_options = CATALOG[dataset].reader_options if dataset in CATALOG else {}
    if custom := config.custom_datasets.get(dataset):
        reader = READERS[custom.reader] if custom.reader else _CUSTOM_READER
        reader_options, files = custom.get_reader_options(), list(map(resolve_config_path, custom.get_input_paths()))
    elif CATALOG[dataset].bundled:
        reader, files = READERS[CATALOG[dataset].reader], get_bundled_paths(dataset)
    else:
        downloads = [make_download_job(config, dataset)]
        if not (hashes := read_download_hashes(dataset)):
            return None
        reader, files = READERS[CATALOG[dataset].reader], list(hashes)
    functions = {"reader": reader, "selection": ROW_SELECTIONS[selection]}
    options = {"reader_options": reader_options, "selection_options": selection_options}
    arguments = {**functions, **options, "hashes": [hashes.get(file) or _hash_input_file(file) for file in files]}
    n_cells, path = _estimate_n_cells(dataset, files), f"prepared/{slugify(dataset)}.npz"
    estimate = CostEstimate(1 + n_cells / 5e6, 500 + n_cells * (80 if reader == _CUSTOM_READER else 8) / 1e6)
    job = make_job("prepare", f"Reading {dataset}", path, arguments, downloads, estimate, functions=functions.values())
    job.arguments["files"] = [str(file.absolute()) for file in files]  # Not in the key: moving a file reruns nothing.
    return job


def _hash_input_file(path: Path) -> str:
    """Return the file's SHA-256, or a placeholder if it is unreadable, so that only the job that reads it fails."""
    try:
        status = path.stat()
        return _compute_cached_sha256(path.absolute(), status.st_mtime_ns, status.st_size)
    except OSError:
        return "unreadable"


@cache
def _compute_cached_sha256(path: Path, *cache_keys: int) -> str:
    return compute_sha256(path)


def _estimate_n_cells(dataset: str, files: list[Path]) -> int:
    if dataset in CATALOG:
        return CATALOG[dataset].shape[0] * CATALOG[dataset].shape[1]
    return sum(file.stat().st_size for file in files if file.is_file()) // _BYTES_PER_CELL


def estimate_size(data_job: Job, dataset: str) -> DatasetSize:
    """Return the size of `data_job`'s output: from the catalog, from its metadata, or estimated from its files."""
    if data_job.rule == "derive":
        size = estimate_size(data_job.dependencies[0], _get_base_dataset(dataset))
        return size._replace(n_features=2 * size.n_features)
    if dataset in CATALOG:
        size = DatasetSize(*CATALOG[dataset].shape, CATALOG[dataset].n_classes, CATALOG[dataset].n_views)
    elif is_complete_file(Path(data_job.last_output)):
        metadata = DatasetMetadata.read(data_job.last_output)
        size = DatasetSize(metadata.n_samples, metadata.n_columns, metadata.task.n_classes, len(metadata.views) or 1)
    else:
        n_cells = _estimate_n_cells(dataset, list(map(Path, data_job.arguments["files"])))
        size = DatasetSize(n_cells // _ASSUMED_N_COLUMNS, _ASSUMED_N_COLUMNS)
    max_samples = data_job.arguments["selection_options"].get("rows", size.n_samples)
    return size._replace(n_samples=min(size.n_samples, max_samples))
