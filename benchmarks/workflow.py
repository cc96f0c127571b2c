"""Time the workflow and the command line, starting from an empty directory and without downloads.

python -m benchmarks.workflow [NAME ...]
"""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import psutil
import pyarrow.csv
from sklearn.datasets import make_classification

from benchmarks.measure import Measurement, describe_machine
from mklstudy.datasets.catalog import CATALOG, get_bundled_paths, read_dataset
from mklstudy.paths import SOURCE_ROOT

COMPARE_TABLE = ("compare", "table.csv", "--target", "label")


def time_command(case: str, max_seconds: float | None, directory: Path, *args: Any) -> Measurement:
    """Run `mklstudy` in `directory`, sampling the memory of its largest process and of all its processes."""
    start, max_rss, max_total_pss = time.perf_counter(), 0, 0
    with (directory / "output.log").open("w") as log:
        command = [sys.executable, "-m", "mklstudy", *map(str, args)]
        process = psutil.Popen(command, cwd=directory, stdout=log, stderr=log)
        while process.poll() is None:
            with suppress(psutil.TimeoutExpired):
                process.wait(1)  # Sampling more often would take CPU time from the run.
            with suppress(psutil.Error):
                # Forked processes share pages, which the proportional set size (PSS) counts only once.
                infos = [member.memory_full_info() for member in [process, *process.children(recursive=True)]]
                max_rss = max(max_rss, *(info.rss for info in infos))
                max_total_pss = max(max_total_pss, sum(info.pss for info in infos))
    seconds = time.perf_counter() - start
    if process.returncode:
        raise subprocess.SubprocessError((directory / "output.log").read_text()[-2000:])
    value = f"{seconds:.2f} s; {max_rss / 1e9:.2f} GB per job, {max_total_pss / 1e9:.2f} GB in total"
    if max_seconds is None:
        return Measurement(case, value)
    return Measurement(case, value, f"{max_seconds:g} s", seconds <= max_seconds)


def time_run(case: str, max_seconds: float, directory: Path, config: dict[str, Any], *configfiles: str) -> Measurement:
    """Time an offline `mklstudy run`, in which `config` overrides `configfiles`."""
    (directory / "settings.json").write_text(json.dumps({"offline": True} | config))
    return time_command(case, max_seconds, directory, "run", "--configfile", *configfiles, "settings.json")


def load_bundled_frame(name: str) -> pd.DataFrame:
    """Return a bundled data set with its categories and labels as strings."""
    dataset = read_dataset(name, get_bundled_paths(name))
    frame = pd.DataFrame(dataset.values, columns=dataset.columns)
    for column, levels in dataset.categories.items():
        frame[column] = np.array(levels)[frame[column].astype(int)]
    return frame.assign(label=np.array(dataset.classes)[dataset.labels])


def make_omics_frame(n_samples: int, view_sizes: dict[str, int]) -> pd.DataFrame:
    """Return views of noise, each with ten features that weakly separate the two classes."""
    rng, labels = np.random.default_rng(0), np.arange(n_samples) % 2
    frames = []
    for view, n_features in view_sizes.items():
        values = rng.standard_normal((n_samples, n_features), np.float32)
        values[:, :10] += 0.5 * labels[:, None]
        frames.append(pd.DataFrame(values).add_prefix(f"{view}_"))
    return pd.concat([*frames, pd.Series(labels, name="label")], axis=1)


def bench_start(directory: Path, options: argparse.Namespace) -> Iterator[Measurement]:
    yield time_command("mklstudy --help", None, directory, "--help")


def bench_quick(directory: Path, options: argparse.Namespace) -> Iterator[Measurement]:
    yield time_run("config/quick.yaml", 30, directory, {}, "config/quick.yaml")


def bench_default(directory: Path, options: argparse.Namespace) -> Iterator[Measurement]:
    yield time_run("every study, bundled data", 480, directory, {})
    yield time_run("rerun, searching for missing data sets", 8, directory, {})
    bundled_config = {"datasets": [name for name, source in CATALOG.items() if source.bundled]}
    time_run("", 5, directory, bundled_config)
    yield time_run("rerun, with nothing to do", 5, directory, bundled_config)


def bench_reference(directory: Path, options: argparse.Namespace) -> Iterator[Measurement]:
    config = {
        "studies": ["comparison"],
        "datasets": ["multiview"],
        "custom_models": {"mine": {"estimator": "sklearn.linear_model:RidgeClassifier"}},
        "comparison": {"focus": "mine", "reference_scores": True},
    }
    yield time_run("one new method against the reference scores", 30, directory, config)


def bench_localized(directory: Path, options: argparse.Namespace) -> Iterator[Measurement]:
    yield time_run("study localized, bundled data", 120, directory, {"studies": ["localized"]})


def bench_thesis(directory: Path, options: argparse.Namespace) -> Iterator[Measurement]:
    config = {"studies": ["thesis"], "data_dirs": [str(path.absolute()) for path in options.data_dir]}
    configfiles = [str(options.configfile.absolute())] if options.configfile else []
    yield time_run("study thesis", 360, directory, config, *configfiles)
    scores = pd.read_csv(directory / "reports/tables/scores.csv")
    yield Measurement("its data sets", ", ".join(scores["dataset"].unique()))


def bench_nutrimouse(directory: Path, options: argparse.Namespace) -> Iterator[Measurement]:
    frame = pd.read_csv(SOURCE_ROOT / "mklstudy/datasets/bundled/nutrimouse.csv")
    frame.to_excel(directory / "mice.xlsx", index=False)
    view_args = ["--view", "genes=gene_*", "--view", "lipids=lipid_*"]
    for target, ignored in (("genotype", "diet"), ("diet", "genotype")):
        args = ["mice.xlsx", "--target", target, "--ignore", ignored, "--out", target, *view_args]
        yield time_command(f"compare, nutrimouse's {target}", 60, directory, "compare", *args)


def bench_thousand(directory: Path, options: argparse.Namespace) -> Iterator[Measurement]:
    load_bundled_frame("adult").sample(1000, random_state=0).to_csv(directory / "table.csv", index=False)
    yield time_command("compare, 1000 rows of adult", 90, directory, *COMPARE_TABLE)


def bench_ten_thousand(directory: Path, options: argparse.Namespace) -> Iterator[Measurement]:
    X, y = make_classification(10_000, 100, n_informative=20, n_classes=5, random_state=0)
    pd.DataFrame(X).add_prefix("x").assign(label=y).to_csv(directory / "table.csv", index=False)
    yield time_command("compare, 10,000 × 100, five classes", None, directory, *COMPARE_TABLE)


def bench_three_views(directory: Path, options: argparse.Namespace) -> Iterator[Measurement]:
    make_omics_frame(350, dict.fromkeys("abc", 200)).to_csv(directory / "table.csv", index=False)
    view_args = [f"--view={view}={view}_*" for view in "abc"]
    yield time_command("compare, 350 rows and three views", 30, directory, *COMPARE_TABLE, *view_args)


def bench_array(directory: Path, options: argparse.Namespace) -> Iterator[Measurement]:
    frame, sample_ids = make_omics_frame(300, {"cg": 450_000}), [f"S{index}" for index in range(300)]
    pd.DataFrame({"sample": sample_ids, "label": frame.pop("label")}).to_csv(directory / "clinic.csv", index=False)
    columns = {"probe": frame.columns.to_numpy()} | dict(zip(sample_ids, frame.to_numpy().round(4), strict=True))
    pyarrow.csv.write_csv(pyarrow.table(columns), directory / "array.csv")
    del frame, columns
    args = ["clinic.csv", "--target=label", "--id=sample", "--view-file=array=array.csv"]
    yield time_command("compare, 300 × 450,000", 600, directory, "compare", *args, "--models=mkl_auto,elastic_net")


def bench_adult(directory: Path, options: argparse.Namespace) -> Iterator[Measurement]:
    load_bundled_frame("adult").to_csv(directory / "table.csv", index=False)
    yield time_command("compare, adult's 32,561 rows", 600, directory, *COMPARE_TABLE)
    args = ["table-mklstudy/reports/models/table.zip", "table.csv", "--out", "classes.csv"]
    yield time_command("predict, the same rows", None, directory, "predict", *args)


BENCHMARKS = {
    "start": bench_start,
    "quick": bench_quick,
    "default": bench_default,
    "reference": bench_reference,
    "localized": bench_localized,
    "thesis": bench_thesis,
    "nutrimouse": bench_nutrimouse,
    "thousand": bench_thousand,
    "ten_thousand": bench_ten_thousand,
    "three_views": bench_three_views,
    "array": bench_array,
    "adult": bench_adult,
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.workflow", description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(BENCHMARKS)}; by default all")
    parser.add_argument("--data-dir", type=Path, action="append", default=[], help="for the study thesis")
    parser.add_argument("--configfile", type=Path, help="for the study thesis, to add custom data sets")
    parser.add_argument("--keep", type=Path, help="a new directory in which to keep the runs for inspection")
    options = parser.parse_args()
    if unknown_names := set(options.names) - set(BENCHMARKS):
        parser.error(f"unknown benchmark {unknown_names.pop()!r}")
    print(f"{describe_machine()}\nTimes are wall seconds on all cores.")
    for name in options.names or BENCHMARKS:
        with nullcontext(options.keep / name) if options.keep else TemporaryDirectory() as directory:
            Path(directory).mkdir(parents=True, exist_ok=True)
            for measurement in BENCHMARKS[name](Path(directory), options):
                print(measurement, flush=True)


if __name__ == "__main__":
    main()
