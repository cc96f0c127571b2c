"""Reading wide tables."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.csv

from benchmarks.inputs import Inputs
from benchmarks.measure import Measurement, call_in_new_process, measure_cpu_time, measure_usage
from mklstudy.user_data.new_samples import read_new_samples
from mklstudy.user_data.reader import read_table

N_SAMPLES, N_GENES, N_PROBES = 300, 20_000, 450_000
MAX_SLOWDOWN = 3  # Relative to pyarrow.


def _write_table(path: Path, values: np.ndarray, number_format: str) -> Path:
    n_samples, n_features = values.shape
    with path.open("w") as file:
        print("y", *(f"gene_{index}" for index in range(n_features)), sep=",", file=file)
        np.savetxt(file, np.c_[np.arange(n_samples) % 2, values], ["%d", *[number_format] * n_features], ",")
    return path


def bench_wide_table(inputs: Inputs) -> Iterator[Measurement]:
    """A CSV file of 20,000 columns, against pyarrow.csv.read_csv, which only parses."""
    rng = np.random.default_rng(0)
    tables = {
        "4 decimals": (rng.normal(size=(N_SAMPLES, N_GENES)), "%.4f"),
        "17 digits": (rng.normal(size=(N_SAMPLES, N_GENES)), "%.17g"),
        "counts": (rng.poisson(rng.lognormal(3, 2, N_GENES), (N_SAMPLES, N_GENES)), "%d"),
    }
    for name, (values, number_format) in tables.items():
        path = _write_table(inputs.temp_dir / "wide.csv", values, number_format)
        seconds, dataset = measure_cpu_time(partial(read_table, path, target="y"))
        read_options = pyarrow.csv.ReadOptions(use_threads=False)
        baseline_seconds = measure_cpu_time(partial(pyarrow.csv.read_csv, path, read_options))[0]
        slowdown = seconds / baseline_seconds
        value = f"{seconds:.3g} s against {baseline_seconds:.3g} s: {slowdown:.2g} times as long"
        yield Measurement(f"{N_SAMPLES} rows, {name}", value, f"{MAX_SLOWDOWN} times", slowdown <= MAX_SLOWDOWN)
        path = _write_table(inputs.temp_dir / "new.csv", values[:1], number_format)
        seconds = measure_cpu_time(partial(read_new_samples, path, dataset.schema))[0]
        yield Measurement(f"one new row, {name}", f"{seconds:.2g} s", "1 s", seconds <= 1)


def bench_methylation_array(inputs: Inputs) -> Iterator[Measurement]:
    """A view file of 450,000 probes, with the samples as columns, joined to a clinical table."""
    rng, sample_ids = np.random.default_rng(0), [f"S{index}" for index in range(N_SAMPLES)]
    table_path, array_path = inputs.temp_dir / "clinic.csv", inputs.temp_dir / "beta.tsv"
    table_path.write_text("sample,y\n" + "".join(f"{name},{index % 2}\n" for index, name in enumerate(sample_ids)))
    # The lines are reused, since formatting every number would take far longer than reading it.
    lines = ["\t".join(f"{value:.4f}" for value in row) for row in rng.random((1000, N_SAMPLES))]
    with array_path.open("w") as file:
        print("probe", *rng.permutation(sample_ids), sep="\t", file=file)
        file.writelines(f"cg{probe:08}\t{lines[probe % len(lines)]}\n" for probe in range(N_PROBES))
    seconds, peak_gb = call_in_new_process(_measure_array_read, table_path, array_path)
    case = f"{N_SAMPLES} samples, {array_path.stat().st_size / 1e9:.2g} GB"
    yield Measurement(case, f"{seconds:.3g} s and {peak_gb:.2g} GB")


def _measure_array_read(table_path: Path, array_path: Path) -> tuple[float, float]:
    usage = measure_usage(partial(read_table, table_path, target="y", id="sample", view_files={"beta": array_path}))
    assert usage.result.values.shape == (N_SAMPLES, N_PROBES)
    return usage.cpu_seconds, usage.peak_gb
