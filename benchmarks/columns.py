"""Count how many of ten informative columns among 5000 are in the report's top ten, and in a t-test's.

python benchmarks/columns.py [N_DATASETS]
"""

import sys

import numpy as np
from scipy import stats

from mklstudy.analysis.explanation import explain_dataset
from mklstudy.datasets.dataset import Dataset

N_SAMPLES, N_FEATURES, N_INFORMATIVE = 200, 5000, 10
CORRELATIONS = (0.0, 0.3, 0.37, 0.45)


def count_recovered(rng, is_regression, correlation):
    """Simulate one data set.

    Returns:
        The number of informative columns in the report's top ten, the number in the t-test's top ten, and
        whether any uninformative column is reported as stable.
    """
    y = rng.normal(size=N_SAMPLES) if is_regression else np.arange(N_SAMPLES) % 2
    X = rng.normal(size=(N_SAMPLES, N_FEATURES))
    informative = rng.choice(N_FEATURES, N_INFORMATIVE * (correlation > 0), replace=False)
    X[:, informative] += stats.zscore(y)[:, None] * correlation / np.sqrt(1 - correlation**2)
    dataset = Dataset(X, [f"x{index}" for index in range(N_FEATURES)], y, [] if is_regression else ["no", "yes"])
    statistics = explain_dataset(dataset, folds=5, seed=0, alpha=0.05).columns.statistics
    ranking, t_test_ranking = np.array(statistics.column_index), np.argsort(-np.abs(stats.zscore(y) @ stats.zscore(X)))
    counts = [np.isin(order[:N_INFORMATIVE], informative).sum() for order in (ranking, t_test_ranking)]
    return *counts, not np.isin(ranking[statistics.is_stable], informative).all()


if __name__ == "__main__":
    n_datasets, rng = int(sys.argv[1]) if sys.argv[1:] else 20, np.random.default_rng(0)
    for is_regression in (False, True):
        for correlation in CORRELATIONS:
            results = [count_recovered(rng, is_regression, correlation) for _ in range(n_datasets)]
            n_recovered, n_t_test, has_false_positive = np.transpose(results)
            print(
                f"{'Regression' if is_regression else 'Two classes'}, correlation {correlation}: "
                f"{n_recovered.mean():.2f} recovered, {n_t_test.mean():.2f} by the t-test; "
                f"a noise column was stable in {has_false_positive.sum()} of {n_datasets} data sets"
            )
