import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold

from multikernel import LocalizedMKLClassifier, LocalizedMKLOneClass, MKLClassifier, MKLRegressor
from multikernel.kernels import RBF, Linear, Polynomial
from multikernel.weighting import Alignment, EasyMKL, Genetic, LpNorm, Uniform

X = np.random.default_rng(0).normal(size=(40, 3))
y = np.arange(40) % 2
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])
PRECOMPUTED = (X @ X.T)[..., None]


@pytest.mark.parametrize(
    ("model", "fit_arguments", "message"),
    [
        (MKLClassifier(), {"X": np.where(X > 2, np.nan, X)}, "NaN"),
        (MKLClassifier(), {"X": FRAME.assign(b=np.nan)}, "'b' contains NaN"),
        (MKLClassifier(), {"X": FRAME.assign(c=np.inf)}, "'c' contains infinity"),
        (MKLClassifier(), {"X": FRAME.assign(b="text")}, "'b' is not numeric"),
        (MKLClassifier(), {"y": np.ones(40)}, "one class"),
        (MKLClassifier(), {"sample_weight": y}, "Class 0 has a total weight of 0"),
        (MKLClassifier(), {"sample_weight": -y}, "negative"),
        (MKLClassifier(), {"groups": y[:5]}, "groups has shape"),
        (MKLClassifier([]), {}, "kernels must be"),
        (MKLClassifier("rbf"), {}, "kernels must be"),
        (MKLClassifier([RBF]), {}, "kernels must be"),
        (MKLClassifier([Linear(columns=[])]), {}, "view is empty"),
        (MKLClassifier([Linear(columns="d")]), {"X": FRAME}, "Unknown column 'd'"),
        (MKLClassifier([Linear(columns="a")]), {}, "no column names"),
        (MKLClassifier([RBF(-1)]), {}, "gamma"),
        (MKLClassifier([Polynomial(1.5)]), {}, "degree"),
        (MKLClassifier([Linear(), Polynomial(400, gamma=9.0)]), {}, "Kernel 1 overflows"),
        (MKLClassifier(), {"X": X * 1e200}, "overflow"),
        (MKLClassifier([Polynomial(3, coef0=-2.0)]), {}, "not positive semi-definite"),
        (MKLClassifier([lambda A, B: np.tanh(A @ B.T)]), {}, "not positive semi-definite"),
        (MKLClassifier([lambda A, B: 1.0]), {}, "one value for each pair"),
        (MKLClassifier("precomputed"), {"X": -PRECOMPUTED}, "not positive semi-definite"),
        (MKLClassifier("precomputed"), {"X": np.triu(X @ X.T)}, "not symmetric"),
        (MKLClassifier("precomputed", normalize="cosine"), {"X": PRECOMPUTED}, "cosine"),
        (MKLClassifier("precomputed"), {"X": PRECOMPUTED[:, :30]}, "square"),
        (LocalizedMKLClassifier("precomputed"), {"X": PRECOMPUTED}, "gate requires the features"),
        (MKLClassifier(C=[1, 2]), {"y": np.arange(40) < 3}, "Class True has 3 row.*5 folds"),
        (MKLClassifier(C=[1, 2], cv=2), {"groups": y}, "too few rows or groups"),
        (MKLClassifier(C=[1, 2], cv=KFold(3)), {"groups": np.arange(40) % 7}, "splits a group"),
        (MKLClassifier(C=[1, 2], scoring="neg_log_loss"), {}, "needs probabilities.*CalibratedClassifierCV"),
        (MKLClassifier(C=[1, 2], scoring="f1"), {"y": np.array(["no", "yes"])[y]}, "pos_label='yes'"),
        (MKLClassifier(class_weight={0: -1}), {}, "class_weight must"),
        (MKLClassifier(cache_size=0), {}, "cache_size == 0.0, must be >= 0.001"),
        (MKLClassifier(weight_rows=0.5), {}, "weight_rows must"),
        (LocalizedMKLOneClass([Linear(), RBF()], normalize="variance"), {}, "normalize='mean_diagonal'"),
        (MKLClassifier(C=0), {}, "C == 0.0, must be > 0"),
        (MKLClassifier(C=np.nan), {}, "C must be a finite number"),
        (MKLClassifier(tol="small"), {}, "tol must be a finite number"),
        (MKLClassifier(C=[]), {}, "C must"),
        (MKLClassifier(weighting=[1, 2]), {}, "5 kernels"),
        (MKLClassifier(weighting=[1, -1, 0, 0, 0]), {}, "non-negative"),
        (MKLClassifier(weighting="uniform"), {}, "weighting must be"),
        (MKLClassifier(weighting=LpNorm(0.5)), {}, "p == 0.5, must be >= 1"),
        (MKLClassifier(weighting=EasyMKL(0)), {}, "lam == 0.0, must be > 0"),
        (MKLClassifier(weighting=LpNorm(), combination="square"), {}, "not LpNorm"),
        (MKLClassifier(normalize="trace"), {}, "normalize must"),
        (MKLClassifier(rank=0), {}, "rank == 0, must be >= 2"),
        (MKLRegressor(weighting=EasyMKL()), {}, "classification only"),
        (LocalizedMKLClassifier(gating="tree"), {}, "gating"),
    ],
)
@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_fit_error_names_invalid_input(model, fit_arguments, message):
    with pytest.raises(ValueError, match=message):
        model.fit(**{"X": X, "y": y, **fit_arguments})


@pytest.mark.parametrize("rank", [None, 10])
@pytest.mark.parametrize("weighting", [Uniform(), LpNorm(1), LpNorm(2), Alignment(), EasyMKL(), Genetic(4, 2)])
@pytest.mark.parametrize("value", [0.0, 0.1])
def test_constant_features_predict_majority_class(weighting, rank, value):
    X_constant = np.full((40, 2), value)
    assert MKLClassifier(weighting=weighting, rank=rank).fit(X_constant, np.arange(40) < 30).predict(X_constant).all()


def test_predict_rejects_sample_that_overflows():
    with pytest.raises(ValueError, match="overflow on row 1"):
        MKLClassifier().fit(X, y).predict([[0, 0, 0], [1e200, 0, 0]])


def test_failed_refit_leaves_estimator_unfitted():
    model = MKLClassifier().fit(X, y)
    with pytest.raises(ValueError, match="one class"):
        model.fit(X[:, :2], np.ones(40))
    with pytest.raises(NotFittedError):
        model.predict(X[:, :2])


@pytest.mark.parametrize(
    ("y", "groups", "message"),
    [
        (["a", None, "b", "a"], None, "y contains NaN or None, first in row 1"),
        ([0, 1, 0, 1], ["p", "q", None, "q"], "groups contains NaN or None, first in row 2"),
        ([0, 1, 0, 1], "site", "not a column name"),
    ],
)
def test_fit_error_names_invalid_target_or_groups(y, groups, message):
    with pytest.raises(ValueError, match=message):
        MKLClassifier().fit(np.eye(4), y, groups=groups)
