"""Run benchmarks of the library, and print each measurement next to its target."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from threadpoolctl import threadpool_limits

from benchmarks import auto, estimators, growth, iterative, kernels, peers, reading, scale, solver, thesis
from benchmarks.inputs import Inputs, UnavailableError
from benchmarks.measure import describe_machine

BENCHMARKS = {
    "genetic": thesis.bench_genetic_search,
    "svm_search": thesis.bench_svm_search,
    "solve": solver.bench_single_solve,
    "lmkl": iterative.bench_localized_classifier,
    "lpnorm": iterative.bench_lpnorm,
    "uniform": scale.bench_uniform,
    "easymkl": peers.bench_easymkl,
    "alignment": peers.bench_alignment,
    "multiclass": scale.bench_multiclass,
    "tasks": estimators.bench_ten_kernels,
    "localized_tasks": iterative.bench_localized_tasks,
    "one_kernel": estimators.bench_one_kernel,
    "large": scale.bench_large_exact,
    "low_rank": scale.bench_low_rank,
    "rank_classes": scale.bench_low_rank_many_classes,
    "many_views": scale.bench_many_views,
    "many_classes": scale.bench_many_classes,
    "cached": scale.bench_decomposition,
    "ten_times": growth.bench_tenfold_growth,
    "kernel_matrices": kernels.bench_kernel_matrices,
    "variance": kernels.bench_variance_normalization,
    "auto_scores": auto.bench_scores,
    "auto_stacking": auto.bench_stacking,
    "auto_xrfm": auto.bench_xrfm,
    "auto_regression": auto.bench_regression,
    "auto_survival": auto.bench_survival,
    "first_fit": auto.bench_first_fit,
    "auto_robustness": auto.bench_robustness,
    "auto_sizes": auto.bench_sizes,
    "auto_fashion": auto.bench_fashion,
    "auto_many_rows": auto.bench_many_samples,
    "wide_table": reading.bench_wide_table,
    "array": reading.bench_methylation_array,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(BENCHMARKS)}; by default all")
    parser.add_argument(
        "--data-dir", type=Path, action="append", default=[], help="a directory with data that is not bundled"
    )
    parser.add_argument(
        "--peers", type=Path, default=Path(".venv-peers"), help="the virtual environment created by make-peers.sh"
    )
    parser.add_argument("--full", action="store_true", help="run the genetic baseline for all generations")
    arguments = parser.parse_args()
    for name in arguments.names:
        if name not in BENCHMARKS:
            parser.error(f"unknown benchmark {name!r}; choose from {', '.join(BENCHMARKS)}")
    for directory in arguments.data_dir:
        if not directory.exists():
            parser.error(f"--data-dir {directory} does not exist")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    print(describe_machine())
    print("Times are CPU seconds on one core, from raw features, unless stated otherwise.")
    n_missed = 0
    with TemporaryDirectory() as temp_dir, threadpool_limits(1):
        inputs = Inputs(arguments.data_dir, arguments.peers, Path(temp_dir), arguments.full)
        for name in arguments.names or BENCHMARKS:
            print(f"\n{name}: {BENCHMARKS[name].__doc__}", flush=True)
            try:
                for measurement in BENCHMARKS[name](inputs):
                    print(measurement, flush=True)
                    n_missed += measurement.meets_target is False
            except UnavailableError as error:
                print(f"  skipped: {error}")
    print(f"\nTargets missed: {n_missed}")


if __name__ == "__main__":
    main()
