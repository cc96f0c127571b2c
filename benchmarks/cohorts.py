"""Count the findings on views that depend only on the covariates or the site, and on views with a real signal.

python -m benchmarks.cohorts [N_DATASETS] [N_COLUMN_DATASETS]
"""

import sys
from collections import Counter
from itertools import product

import numpy as np

from mklstudy.analysis.adjustment import append_site_covariate
from mklstudy.analysis.records import GainVerdict
from mklstudy.analysis.stability import compute_associations
from mklstudy.analysis.view_ablation import CrossValidator
from tests.cohorts import DESIGNS, TASKS, simulate_cohort


def count_findings(design, task, signal, n_datasets, n_column_datasets):
    """Return the number of data sets with a gain, of `n_datasets`, and with a stable column, of `n_column_datasets`."""
    counts = Counter()
    for seed in range(max(n_datasets, n_column_datasets)):
        rng = np.random.default_rng([seed, DESIGNS.index(design), TASKS.index(task)])
        dataset = append_site_covariate(simulate_cohort(rng, design, task, signal=signal))
        all_samples = np.ones(len(dataset.labels), bool)
        cv_groups = np.arange(len(all_samples)) if dataset.groups is None else dataset.groups
        validator = CrossValidator(dataset, cv_groups, 5, seed)
        if seed < n_datasets:
            counts[validator.estimate_gain(list(dataset.views), all_samples, 0.05).verdict] += 1
        if seed < n_column_datasets:
            associations = compute_associations(dataset, cv_groups, validator.make_splits(all_samples), seed)
            counts["stable"] += int(associations.is_stable.any())
    return counts


if __name__ == "__main__":
    n_datasets = int(sys.argv[1]) if sys.argv[1:] else 20
    n_column_datasets = int(sys.argv[2]) if sys.argv[2:] else 10 * n_datasets
    for signal, design, task in product((0.0, 1.5), DESIGNS, TASKS):
        sizes = [-(-size // 4) if signal else size for size in (n_datasets, n_column_datasets)]
        counts = count_findings(design, task, signal, *sizes)
        print(
            f"signal {signal}, {design}, {task}: gain in {counts[GainVerdict.IMPROVES]} of {sizes[0]} "
            f"({counts[GainVerdict.UNCONFIRMED]} more unconfirmed), stable column in {counts['stable']} of {sizes[1]}",
            flush=True,
        )
