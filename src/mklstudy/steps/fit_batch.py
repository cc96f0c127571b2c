"""Run several short fits in one cluster job."""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from mklstudy.errors import InputError
from mklstudy.results import is_complete_file, write_result
from mklstudy.steps._process import launch_step


def run(*, data: Path, fits: list[dict[str, Any]], threads: int = 1, output: Path) -> None:
    """Run those of `fits` that have no up-to-date result. Each item has the `arguments` and `log` of step `fit`."""
    pending = [fit for fit in fits if not _is_up_to_date(Path(fit["arguments"]["output"]), data)]
    with ThreadPoolExecutor(threads) as pool:
        n_failed = list(pool.map(lambda fit: launch_step("fit", **fit), pending)).count(False)
    if n_failed:
        raise InputError(f"{n_failed} of the batch's {len(fits)} fits failed; the other results are kept.")
    write_result(output, {"threads": threads, "finished": time.time()})


def _is_up_to_date(result: Path, data: Path) -> bool:
    return is_complete_file(result) and result.stat().st_mtime >= data.stat().st_mtime
