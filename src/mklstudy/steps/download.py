"""Find or download a data set's files, or record why they are missing."""

import time
from pathlib import Path

from mklstudy.datasets.fetching.fetch import fetch_files
from mklstudy.errors import InputError
from mklstudy.results import write_result


def run(
    *,
    source: str,
    data_dirs: list[Path],
    offline: bool,
    sources: dict[str, list[str]],
    require_all_data: bool,
    output: Path,
) -> None:
    """Fetch the catalog entry `source`, and write its status to `output`. The other parameters are config keys."""
    status = fetch_files(source, output.parent, data_dirs=data_dirs, offline=offline, urls=sources.get(source))
    if require_all_data and status["state"] == "missing":
        files = " and ".join(status["wanted"])
        raise InputError(f"require_all_data is set, and {source} is missing. {status['reason']} It needs {files}.")
    # Snakemake reruns the jobs downstream of a forced checkpoint only if its output has changed.
    write_result(output, status | {"checked": time.time()})
