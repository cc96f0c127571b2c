"""Find or download the files of every data set that is not ready, in one process, and record which are missing."""

import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from mklstudy.datasets.fetching.fetch import FetchCache, fetch_files
from mklstudy.errors import InputError
from mklstudy.results import write_result
from mklstudy.steps._statuses import get_status_path, is_download_ready

_N_THREADS = 8


def run(
    *,
    names: list[str],
    data_dirs: list[Path],
    offline: bool,
    sources: dict[str, list[str]],
    require_all_data: bool,
    output: Path,
) -> None:
    """Write the status of each of `names`, and those that are missing to `output`. The rest are config keys.

    A data set whose fetch raises an error gets no status. Rule `download` then runs for it, and fails on its own.
    """
    errors: list[str] = []
    fetch = partial(fetch_files, data_dirs=data_dirs, offline=offline, cache=FetchCache())

    def update_status(name: str) -> dict[str, Any]:
        path = get_status_path(name)
        try:
            status = fetch(name, path.parent, urls=sources.get(name))
        except Exception as error:
            traceback.print_exc()
            errors.append(str(error))
            path.unlink(missing_ok=True)
            return {"state": "failed"}
        write_result(path, status)
        return status

    pending = [name for name in names if not is_download_ready(name)]
    with ThreadPoolExecutor(_N_THREADS) as pool:
        statuses = dict(zip(pending, pool.map(update_status, pending), strict=True))
    for message, count in Counter(errors).items():
        if count > 1:  # Its cause is not one data set, but for example a wrong entry of `data_dirs`.
            raise InputError(message)
    missing = {name: status for name, status in statuses.items() if status["state"] == "missing"}
    if require_all_data and missing:
        (name, status), *others = missing.items()
        suffix = f" So are {len(others)} more; see results/data/*/status.json." if others else ""
        files = " and ".join(status["wanted"])
        raise InputError(
            f"require_all_data is set, and {name} is missing. {status['reason']} It needs {files}.{suffix}"
        )
    write_result(output, {"missing": missing})
