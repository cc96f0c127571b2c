"""Run the comparison on pure noise, where no model should beat chance and no difference should be significant.

python -m benchmarks.noise DIR
"""

import argparse
import io
import json
import subprocess
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from mklstudy.cli.run import build_snakemake_command
from mklstudy.datasets.dataset import Dataset
from mklstudy.evaluation.records import FitRecord
from mklstudy.report.fragment import Fragment

KINDS = ("plain", "repeated", "subjects", "replicates")


def make_noise_dataset(
    kind: str, seed: int, n_subjects: int = 100, n_features: int = 2000, n_replicates: int = 5
) -> Dataset:
    """Return noise features with random labels.

    Each subject has one sample if `kind` is "plain", `n_replicates` identical samples if it is "repeated", and
    `n_replicates` nearly identical samples otherwise: with a group label for "subjects", without for "replicates".
    """
    rng = np.random.default_rng([seed, KINDS.index(kind)])
    values, labels = rng.normal(size=(n_subjects, n_features)), rng.permutation(n_subjects) % 2
    subjects = np.repeat(np.arange(n_subjects), 1 if kind == "plain" else n_replicates)
    jitter = rng.normal(0, 0.05, (len(subjects), n_features)) if kind in ("subjects", "replicates") else 0.0
    columns, groups = [f"x{index}" for index in range(n_features)], subjects if kind == "subjects" else None
    return Dataset(values[subjects] + jitter, columns, labels[subjects], ["no", "yes"], groups=groups)


def write_datasets(directory: Path, kinds: list[str], n_seeds: int) -> dict[str, dict[str, str]]:
    """Write a Parquet file for each kind and seed, and return the config's `custom_datasets`."""
    custom_datasets = {}
    for kind in kinds:
        for seed in range(n_seeds):
            dataset, name = make_noise_dataset(kind, seed), f"{kind}_{seed}"
            columns = dict(zip(dataset.columns, dataset.values.T, strict=True)) | {"label": dataset.labels}
            custom_datasets[name] = {"path": f"{name}.parquet", "target": "label"}
            if dataset.groups is not None:
                columns["subject"], custom_datasets[name]["groups"] = dataset.groups, "subject"
            pd.DataFrame(columns).to_parquet(directory / f"{name}.parquet")
    return custom_datasets


def read_inner_scores(directory: Path, datasets: Iterable[str]) -> pd.DataFrame:
    """Return the inner score of each outer split, from the newest fit of each model on each of `datasets`."""
    rows = []
    for name in datasets:
        paths = sorted(directory.glob(f"results/fits/comparison/{name}/*.json"), key=lambda path: path.stat().st_mtime)
        for model, path in {path.name.partition(".")[0]: path for path in paths}.items():
            rows += [(name.partition("_")[0], model, split.inner_score) for split in FitRecord.read(path).splits]
    return pd.DataFrame(rows, columns=["kind", "model", "inner_score"])


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.noise", description=__doc__.splitlines()[0])
    parser.add_argument("directory", type=Path)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--repeats", type=int, default=3, help="the maximum number of CV repeats, as in `compare`")
    options, snakemake_args = parser.parse_known_args()
    directory = options.directory
    directory.mkdir(parents=True, exist_ok=True)
    datasets = write_datasets(directory, options.kinds, options.seeds)
    config = {"studies": ["comparison"], "datasets": list(datasets), "offline": True, "custom_datasets": datasets}
    config["comparison"] = {"small_table_repeats": options.repeats}
    (directory / "noise.json").write_text(json.dumps(config))
    command = build_snakemake_command(["--until", "summarise", "--configfile", "noise.json", *snakemake_args])
    subprocess.run(command, cwd=directory, check=True)

    newest_path = max(directory.glob("results/sections/*.zip"), key=lambda path: path.stat().st_mtime)
    section = Fragment.load(str(newest_path))
    scores = pd.DataFrame(section.scores)
    scores["kind"] = scores["dataset"].str.partition("_")[0]
    print("Mean balanced accuracy; the target is 0.5 ± 0.05.")
    print(scores.pivot_table("balanced_accuracy", "model", "kind").round(3))
    print("Mean inner score, which selects the saved model; the target is that of chance.")
    print(read_inner_scores(directory, datasets).pivot_table("inner_score", "model", "kind").round(3))
    tables = [pd.read_csv(io.BytesIO(section.files[name])) for name in section.files if name.endswith(".csv")]
    contrasts = pd.concat(table for table in tables if {"Against", "Verdict"} <= set(table))
    if len(datasets) == 1:  # The table of the overall verdict is then that of the data set.
        contrasts["Data set"] = next(iter(datasets))
    significant_datasets = set(contrasts.loc[contrasts["Verdict"].isin(["better", "worse"]), "Data set"].dropna())
    for kind in options.kinds:
        n_significant = sum(name.startswith(kind) for name in significant_datasets)
        print(
            f"{kind}: {n_significant} of {options.seeds} seeds have a significant difference; the target is at most 1."
        )


if __name__ == "__main__":
    main()
