import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC

from multikernel import MKLClassifier
from multikernel._svm import training
from multikernel.kernels import RBF, Linear, kernel_bank
from multikernel.weighting import Alignment, BestSingle, EasyMKL, LpNorm, Uniform

X, y = make_classification(160, 7, n_informative=5, n_classes=5, weights=[0.45, 0.25, 0.15, 0.1], random_state=0)
SAMPLE_WEIGHT = np.random.default_rng(0).integers(4, size=len(y))
KERNELS = [*kernel_bank([[0, 1, 2], [3, 4, 5], 6], [Linear(), RBF()]), Linear(columns=6)]


@pytest.mark.parametrize("normalize", ["variance", "cosine"])
@pytest.mark.parametrize("weighting", [Uniform(), Alignment(), EasyMKL(), LpNorm(1), LpNorm(1.3), LpNorm()], ids=repr)
def test_batched_class_pairs_match_individual_solves(weighting, normalize, monkeypatch):
    model = MKLClassifier(KERNELS, weighting, normalize=normalize, tol=1e-9)
    # Some class pairs exceed these limits, and the others fill two batches.
    monkeypatch.setattr(training, "_MAX_BATCHED_SAMPLES", 60)
    monkeypatch.setattr(training, "_MAX_BATCH_ENTRIES", 50_000)
    batched = clone(model).fit(X, y, SAMPLE_WEIGHT)
    monkeypatch.setattr(training, "_MAX_BATCHED_SAMPLES", 0)
    unbatched = model.fit(X, y, SAMPLE_WEIGHT)
    np.testing.assert_allclose(batched.weights_, unbatched.weights_, atol=1e-5)
    np.testing.assert_allclose(batched.expansion_(X), unbatched.expansion_(X), atol=1e-4)
    np.testing.assert_allclose(np.concatenate(batched.history_), np.concatenate(unbatched.history_), rtol=1e-5)


def test_validation_path_with_many_small_classes_matches_libsvm():
    labels, gammas, Cs = np.arange(160) % 23, [0.02, 0.3], [0.3, 30]
    model = MKLClassifier([RBF(gamma) for gamma in gammas], BestSingle(), C=Cs, normalize=None, tol=1e-7)
    expected = [
        [SVC(gamma=gamma, C=C, tol=1e-7).fit(X, labels).decision_function(X[:9]) for C in Cs] for gamma in gammas
    ]
    np.testing.assert_allclose(model.validation_path(X, labels, X[:9]), expected, atol=1e-3)


def test_solve_batch_warns_at_max_iter():
    with pytest.warns(ConvergenceWarning, match="after 3 iterations"):
        MKLClassifier(max_iter=3).fit(X, y)
