"""What a user's estimator receives, and the validation of its entry in `custom_models`."""

import sys

import numpy as np
import pytest

from mklstudy.config.schema import load_config
from mklstudy.datasets.dataset import Dataset
from mklstudy.errors import InputError
from mklstudy.models import custom
from mklstudy.planning.plan import Plan
from mklstudy.studies.comparison import protocol
from mklstudy.tasks.survival import Survival

MODULE_SOURCE = """
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.dummy import DummyClassifier

CALLS, NOT_CALLABLE = [], 3


class Recorder(ClassifierMixin, BaseEstimator):
    def __init__(self, views, categorical=None, power=1):
        self.views, self.categorical, self.power = views, categorical, power

    def fit(self, X, y, groups=None):
        CALLS.append({"X": X.copy(), "views": self.views, "categorical": self.categorical, "groups": groups})
        self.classes_, self.n_columns_ = np.unique(y), X.shape[1]

    def predict(self, X):
        assert X.shape[1] == self.n_columns_
        return np.zeros(len(X), int)


class Risk:
    def fit(self, X, y):
        self.slope = np.sign(np.corrcoef(X[y["event"], 0], -y["time"][y["event"]])[0, 1])

    def predict(self, X):
        return self.slope * X[:, 0]


class NoPredict:
    def fit(self, X, y): ...


def make_dummy(strategy):
    return DummyClassifier(strategy=strategy)
"""
N_SAMPLES = 60


@pytest.fixture(autouse=True)
def user_module(tmp_path, monkeypatch):
    """The module `user_methods`, which is a file in the working directory."""
    (tmp_path / "user_methods.py").write_text(MODULE_SOURCE)
    (tmp_path / "broken_methods.py").write_text("import absent_package\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    custom.import_estimator("user_methods:Recorder")
    yield sys.modules["user_methods"]
    del sys.modules["user_methods"]


def evaluate(dataset, estimator="user_methods:Recorder", **entry):
    config = load_config({"custom_models": {"mine": {"estimator": estimator, **entry}}})
    return protocol.run(dataset, custom.fit, config.get_model_settings("comparison")["mine"], 1, folds=3, seed=0)


def make_table():
    """Column 0 is the subject, column 1 a category with three levels, and column 3 has a missing value."""
    subjects, rng = np.arange(N_SAMPLES) // 2, np.random.default_rng(0)
    values = np.column_stack([subjects, np.arange(N_SAMPLES) % 3, rng.normal(100, 9, (N_SAMPLES, 2))])
    values[::7, 3] = np.nan
    layout = {"categories": {"site": ["a", "b", "c"]}, "views": {"lab": [2, 3], "clinic": [0, 1]}}
    return Dataset(values, ["subject", "site", "u", "v"], subjects % 2, ["no", "yes"], groups=subjects, **layout)


def test_custom_views_index_the_encoded_features(user_module):
    evaluate(make_table())
    for call in user_module.CALLS:
        X, views = call["X"], call["views"]
        assert sorted(views["lab"] + views["clinic"]) == list(range(X.shape[1])) and np.isfinite(X).all()
        assert sorted(len(np.unique(X[:, index])) == 2 for index in views["clinic"]) == [False, True, True, True]
        assert len(views["lab"]) == 2 and call["categorical"] is None


def test_custom_preprocess_false_passes_raw_columns_and_their_groups(user_module):
    dataset = make_table()
    splits = evaluate(dataset, preprocess=False)
    np.testing.assert_array_equal(user_module.CALLS[-1]["X"], np.delete(dataset.values, splits[-1].test_indices, 0))
    for call in user_module.CALLS:
        assert (call["views"], call["categorical"]) == (dataset.views, [1])
        subjects, groups = call["X"][:, 0], call["groups"]
        np.testing.assert_array_equal(groups[:, None] == groups, subjects[:, None] == subjects)


def test_custom_raw_pairwise_view_has_only_training_columns(user_module):
    points, ids = np.random.default_rng(0).normal(size=(N_SAMPLES, 5)), [f"s{index}" for index in range(N_SAMPLES)]
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    layout = {"views": {"d": list(range(N_SAMPLES))}, "pairwise": {"d": "distance"}, "ids": np.array(ids, object)}
    evaluate(Dataset(distances, ids, np.arange(N_SAMPLES) % 2, ["no", "yes"], **layout), preprocess=False)
    for call in user_module.CALLS:
        matrix = call["X"][:, call["views"]["d"]]
        assert matrix.shape == call["X"].shape == (len(matrix), len(matrix)) and not np.diag(matrix).any()


def test_custom_table_without_views_has_one_view_of_floats(user_module):
    pixels = np.random.default_rng(0).integers(256, size=(N_SAMPLES, 3)).astype(np.uint8)
    evaluate(Dataset(pixels, list("abc"), np.arange(N_SAMPLES) % 2, ["no", "yes"]), preprocess=False)
    call = user_module.CALLS[-1]
    assert (call["views"], call["groups"], call["X"].dtype) == ({"all": [0, 1, 2]}, None, np.float64)


def test_custom_survival_model_is_scored_by_its_risk():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(N_SAMPLES, 2))
    labels = np.column_stack([rng.random(N_SAMPLES) < 0.8, np.exp(-values[:, 0])])
    dataset = Dataset(values, ["risk", "noise"], labels, [], task_params=Survival.from_target(labels).params)
    for split in evaluate(dataset, "user_methods:Risk", task="survival"):
        np.testing.assert_array_equal(np.argsort(split.y_pred), np.argsort(-split.y_true[:, 1]))


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"estimator": "absent:Model"}, "'absent' is neither installed nor a Python file in"),
        ({"estimator": "broken_methods:Model"}, "No module named 'absent_package'"),
        ({"estimator": "user_methods:Recorde"}, r"no attribute 'Recorde' \(.*user_methods.py"),
        ({"estimator": "user_methods.py"}, "expected module:Class"),
        ({"estimator": "user_methods.py:Recorder"}, "expected module:Class"),
        ({"estimator": "user_methods:NOT_CALLABLE"}, "must be a class or a function"),
        ({"estimator": "user_methods:NoPredict"}, "no method `predict`"),
        ({"estimator": "user_methods:make_dummy"}, "requires the parameter 'strategy'"),
        ({"estimator": "user_methods:Recorder", "grid": {"powr": [1]}}, "Did you mean 'power'"),
        ({"estimator": "user_methods:Recorder", "grid": {"views": [None]}}, "cannot set `views`"),
        ({"estimator": "user_methods:Recorder", "family": "kernel"}, "family: input should be 'none', 'mkl'"),
    ],
)
def test_custom_entry_error_names_its_cause(entry, message):
    with pytest.raises(InputError, match=f"at custom_models.mine.*{message}"):
        load_config({"custom_models": {"mine": entry}})


def test_custom_model_without_a_known_task_is_refused_on_survival():
    with pytest.raises(InputError, match=r"set custom_models\.mine\.task"):
        load_config({"datasets": ["survival"], "custom_models": {"mine": {"estimator": "user_methods:Risk"}}})


def test_custom_family_and_focus_change_only_report_jobs():
    def get_keys(focus=None, **entry):
        config = {"datasets": ["heart"], "studies": ["comparison"], "models": ["mine"], "comparison": {"focus": focus}}
        config["custom_models"] = {"mine": {"estimator": "user_methods:Recorder", **entry}}
        return {job.rule: job.key for job in Plan(load_config(config)).jobs.values()}

    default = get_keys()
    for keys in (get_keys(family="mkl"), get_keys(focus="mine")):
        assert {rule for rule in keys if keys[rule] != default[rule]} == {"plot", "summarise"}
    assert get_keys(preprocess=False)["fit"] != default["fit"]
