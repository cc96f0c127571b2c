"""Write the reference scores of a finished run: `python -m mklstudy.reference DIRECTORY`."""

import argparse
import sys
from contextlib import chdir
from functools import reduce
from pathlib import Path
from typing import Any

import yaml

from mklstudy.config.schema import load_config, merge_configs
from mklstudy.datasets.storage import load_dataset
from mklstudy.errors import InputError
from mklstudy.evaluation.fold_scores import FoldScores
from mklstudy.evaluation.records import FitRecord
from mklstudy.planning.plan import Plan
from mklstudy.planning.reference import STUDY, get_reference_options
from mklstudy.reference.fingerprints import compute_fingerprints
from mklstudy.reference.records import SHIPPED_PATH, ReferenceScores, pack_result
from mklstudy.results import is_complete_file


def collect_scores(user_config: dict[str, Any]) -> ReferenceScores:
    """Return the scores of the built-in models on the built-in data sets, from the run in the working directory.

    Raises:
        InputError: A fit that `user_config` and the current code request has no result.
    """
    overrides = {"studies": [STUDY], STUDY: {"reference_scores": False}}
    config = load_config(merge_configs(user_config, overrides))
    model_settings: dict[str, dict[str, Any]] = {}
    processors, fingerprints, results = set(), {}, {}
    for experiment in Plan(config).experiments:
        jobs = {model: job for model, job in experiment.fits.items() if model not in config.custom_models}
        if experiment.custom or not jobs:
            continue
        for job in jobs.values():
            if not is_complete_file(Path(job.output)):
                raise InputError(f"{job.title} has no result for this config and code: {Path(job.output).absolute()}.")
        records = {model: FitRecord.read(job.output) for model, job in jobs.items()}
        if not (splits := next((record.splits for record in records.values() if record.splits), None)):
            continue
        dataset, name = load_dataset(experiment.data_job.output), experiment.dataset
        fingerprints[name] = compute_fingerprints(dataset, {split.name: split.test_indices for split in splits})
        results[name] = {
            model: pack_result(record, [FoldScores.from_split(s, dataset.task, macro=True) for s in record.splits])
            for model, record in records.items()
        }
        model_settings |= {model: record.settings for model, record in records.items()}
        processors |= {record.processor for record in records.values()}
    if not results:
        raise InputError(f"{Path.cwd()} has no result of the comparison on a built-in data set.")
    processor = " and ".join(sorted(processors))
    return ReferenceScores(processor, get_reference_options(config), model_settings, fingerprints, results)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m mklstudy.reference", description="Write a run's reference scores.")
    parser.add_argument("directory", type=Path, help="the run's working directory, which contains results/")
    parser.add_argument("--configfile", type=Path, nargs="+", default=[], help="the run's config files")
    parser.add_argument("--output", type=Path, default=SHIPPED_PATH, help="by default, the file in the package")
    arguments = parser.parse_args(argv)
    try:
        configs = [yaml.safe_load(path.read_bytes()) or {} for path in arguments.configfile]
        with chdir(arguments.directory):
            scores = collect_scores(reduce(merge_configs, configs, {}))
        scores.write(arguments.output)
    except (InputError, OSError, yaml.YAMLError) as error:
        sys.exit(str(error))
    print(f"Wrote {len(scores.model_settings)} models on {len(scores.results)} data sets to {arguments.output}.")


if __name__ == "__main__":
    main()
