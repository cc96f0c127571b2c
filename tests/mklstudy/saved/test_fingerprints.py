"""Fingerprints detect training samples without false positives."""

import numpy as np
import pytest

from mklstudy.datasets.dataset import Dataset
from mklstudy.errors import InputError
from mklstudy.saved.fingerprints import Fingerprints
from mklstudy.user_data.new_samples import NewSamples

GENERATORS = {
    "low cardinality": lambda rng, n_samples: rng.integers(3, size=(n_samples, 4)).astype(float),
    "questionnaire": lambda rng, n_samples: rng.integers(4, size=(n_samples, 7)).astype(float),
    "sparse counts": lambda rng, n_samples: 1.0 * (rng.random((n_samples, 500)) < 0.008),
    "continuous": lambda rng, n_samples: rng.normal(size=(n_samples, 6)).round(2),
}


def check_unseen(X_train, X_new, *, ids=None, new_ids=None, groups=(), new_groups=None, names_reused=False):
    columns = [f"x{index}" for index in range(X_train.shape[1])]
    dataset = Dataset(X_train, columns, np.zeros(len(X_train)), [], ids=ids, group_names=list(groups))
    samples = NewSamples(X_new, np.zeros(len(X_new), bool), new_ids, "id", [], groups=new_groups)
    Fingerprints.from_dataset(dataset, np.arange(len(X_train))).check_unseen(
        samples, ~samples.empty_mask, names_reused=names_reused
    )


@pytest.mark.parametrize("kind", GENERATORS)
def test_check_unseen_accepts_chance_matches_and_rejects_training_table(kind):
    rng = np.random.default_rng(0)
    X_train, X_new = GENERATORS[kind](rng, 300), GENERATORS[kind](rng, 3000)
    check_unseen(X_train, X_new)
    with pytest.raises(InputError, match="trained on 300 of these"):
        check_unseen(X_train, X_train[::-1])


def test_check_unseen_detects_one_row_in_single_precision():
    rng = np.random.default_rng(0)
    X_train, X_new = GENERATORS["continuous"](rng, 40), GENERATORS["continuous"](rng, 10)
    X_train[5, :2] = 0.0, np.nan
    X_new[7] = X_train[5].astype(np.float32) * [-1, -1, 1, 1, 1, 1]
    with pytest.raises(InputError, match=r"trained on 1 of these.*row 8\."):
        check_unseen(X_train, X_new)


def test_check_unseen_detects_low_cardinality_rows_by_identifier():
    rng, ids = np.random.default_rng(0), np.array([str(number) for number in range(100)], object)
    X_train = GENERATORS["low cardinality"](rng, 100)
    check_unseen(X_train, GENERATORS["low cardinality"](rng, 50), ids=ids, new_ids=ids[:50], names_reused=True)
    with pytest.raises(InputError, match="trained on 50 of these"):
        check_unseen(X_train, X_train[:50], ids=ids, new_ids=ids[:50], names_reused=True)


def test_check_unseen_rejects_shared_group():
    rng = np.random.default_rng(0)
    X_train, X_new = GENERATORS["continuous"](rng, 40), GENERATORS["continuous"](rng, 3)
    with pytest.raises(InputError, match=r"shares 1 group with this one: 'p\.07'.*--new-samples"):
        check_unseen(X_train, X_new, groups=["P-7", "P-8"], new_groups=np.array(["p.07", "P-9", ""], object))


@pytest.mark.slow
@pytest.mark.parametrize("n_columns", [20, 3000])
@pytest.mark.parametrize("perturb", [lambda X, rng: X.round(1), lambda X, rng: X + rng.normal(0, 0.05, X.shape)])
def test_check_unseen_rejects_perturbed_training_rows(n_columns, perturb):
    rng = np.random.default_rng(0)
    X_train, X_new = rng.normal(size=(2, 100, n_columns))
    X_train[rng.random(X_train.shape) < 0.05] = np.nan
    check_unseen(X_train, X_new)
    with pytest.raises(InputError, match="near-duplicates"):
        check_unseen(X_train, perturb(X_train, rng), names_reused=True)
    X_new[:20] = perturb(X_train[:20], rng)
    with pytest.raises(InputError, match=r"near-duplicates.*--new-samples"):
        check_unseen(X_train, X_new)
    check_unseen(X_train, X_new, names_reused=True)
