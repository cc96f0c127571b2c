import copy
import inspect
import io
import pickle
import pickletools
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel

import multikernel
from multikernel import LocalizedMKLClassifier, MKLClassifier, MKLRegressor, gating, kernels, load, weighting
from multikernel._serialization import state
from multikernel._serialization.registry import KIND
from multikernel.gating import KernelGate
from multikernel.kernels import RBF, ChiSquare, Custom, Distance, Laplacian, Precomputed, Spectrum, Tanimoto
from multikernel.weighting import LpNorm

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")

FORMAT_1_DIRECTORY = Path(__file__).parent / "format_1"
FORMAT_1_FILES = sorted([*FORMAT_1_DIRECTORY.glob("*.pickle"), *FORMAT_1_DIRECTORY.glob("*.joblib")])
FORMAT_2_FILES = sorted(FORMAT_1_DIRECTORY.with_name("format_2").iterdir())
CONTAINERS = {"array": np.asarray, "sparse": sparse.csr_array, "columns": pd.DataFrame}
CONTAINERS["frame"] = lambda X: pd.DataFrame(X, columns=list("abcd"))
PUBLIC_CLASSES = {(module.__name__, name) for module in (multikernel, weighting) for name in module.__all__}
PUBLIC_CLASSES |= {("multikernel.gating", name) for name in ("Softmax", "Sigmoid", "KernelGate")}
PUBLIC_CLASSES |= {
    ("multikernel.kernels", name)
    for name, item in vars(kernels).items()
    if inspect.isclass(item) and issubclass(item, kernels.Kernel)
}

RNG = np.random.default_rng(0)
X, y = RNG.random((30, 3)), np.arange(30) % 3
FRAME = pd.DataFrame(X, columns=list("abc")).assign(
    dna=["".join(RNG.choice(list("ACGT"), 12)) for _ in range(30)], id=range(30)
)
ALL_KERNELS = [
    RBF(),
    Laplacian(),
    ChiSquare(),
    Tanimoto(),
    Distance("mahalanobis"),
    Distance("chebyshev", repair="clip"),
    Custom(laplacian_kernel),
    Spectrum(2, columns="dna"),
    Precomputed(rbf_kernel(X), columns="id"),
]


def find_multikernel_classes(content):
    """Return the (module, name) of each of this library's classes that a pickle references."""
    class_names = set()

    class RecordingUnpickler(pickle.Unpickler):
        def find_class(self, module, name):
            class_names.add((module, name))
            return super().find_class(module, name)

    RecordingUnpickler(io.BytesIO(content)).load()
    strings = [argument for _, argument, _ in pickletools.genops(content) if isinstance(argument, str)]
    assert not [text for text in strings if text.startswith("multikernel._")]
    return {(module, name) for module, name in class_names if module.startswith("multikernel")}


def find_stored_names(value):
    """Return the (kind, key) of each entry of the dicts in a serialized value."""
    if isinstance(value, dict):
        return {(value.get(KIND), key) for key in value} | find_stored_names(list(value.values()))
    return set().union(*map(find_stored_names, value)) if isinstance(value, list | tuple) else set()


def assert_same_outputs(model, X_test, outputs, atol=1e-12):
    for method, expected in outputs.items():
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(getattr(model, method)(X_test), expected, rtol=1e-10, atol=atol)
        else:
            np.testing.assert_array_equal(getattr(model, method)(X_test), expected)


@pytest.mark.parametrize("path", FORMAT_1_FILES, ids=lambda path: path.name)
def test_format_1_reproduces_outputs_and_is_repickled_with_public_names(path):
    model, X_test, container, outputs = load(path)
    assert_same_outputs(model, CONTAINERS[container](X_test), outputs)
    content = pickle.dumps(model)
    assert set() < find_multikernel_classes(content) <= PUBLIC_CLASSES
    assert_same_outputs(pickle.loads(content), CONTAINERS[container](X_test), outputs)


@pytest.mark.parametrize("path", FORMAT_2_FILES, ids=lambda path: path.name)
def test_format_2_reproduces_outputs_with_standard_pickle(path):
    model, X_test, container, outputs = pickle.loads(path.read_bytes())
    # Sums in float32 differ between processors.
    assert_same_outputs(
        model, CONTAINERS[container](X_test), outputs, 1e-4 if path.stem.startswith(("auto", "wide")) else 1e-8
    )


@pytest.mark.parametrize("path", [p for p in FORMAT_2_FILES if p.stem.startswith("auto")], ids=lambda path: path.name)
def test_migrated_automatic_model_reproduces_outputs_after_pickling(path):
    model, X_test, container, outputs = pickle.loads(pickle.dumps(pickle.loads(path.read_bytes())))
    assert_same_outputs(model, CONTAINERS[container](X_test), outputs, 1e-4)


@pytest.mark.parametrize(
    "path", [p for p in FORMAT_2_FILES if not p.stem.startswith("auto")], ids=lambda path: path.name
)
def test_format_2_is_written_with_its_original_names(path, monkeypatch):
    original_states = []
    with monkeypatch.context() as patch:
        patch.setattr(state.SerializableMixin, "__setstate__", lambda _, original: original_states.append(original))
        pickle.loads(path.read_bytes())
    attributes = pickle.loads(path.read_bytes())[0].__getstate__()["attributes"]
    assert find_stored_names(attributes) == find_stored_names(original_states[-1]["attributes"])


def test_format_1_preserves_parameters_and_attributes():
    unfitted = clone(load(FORMAT_1_DIRECTORY / "unfitted.pkl"))
    assert (unfitted.C, unfitted.normalize, unfitted.weighting.p) == (5, "mean_diagonal", 3)
    assert unfitted.fit(X, y).kernels_[0].width == 2
    assert load(FORMAT_1_DIRECTORY / "regressor.pickle")[0].normalize_y is False
    model, X_test, *_ = load(str(FORMAT_1_DIRECTORY / "lpnorm_three_classes.pickle"))
    np.testing.assert_allclose(sum(model.view_weights_.values()), model.trace_shares_.sum(axis=1))
    with pytest.raises(ValueError, match="against=X_train"):
        model.kernel_matrix(X_test)
    assert model.kernel_matrix(X_test, against=X_test[:2]).shape == (6, 2)


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (MKLClassifier(ALL_KERNELS, LpNorm()), FRAME),
        (MKLRegressor(ALL_KERNELS, normalize="cosine"), FRAME),
        (MKLClassifier(normalize="mean_diagonal", rank=10), sparse.random_array((30, 99), density=0.04, rng=0).tocsr()),
        (MKLClassifier("precomputed"), np.dstack([X @ X.T, rbf_kernel(X)])),
        (LocalizedMKLClassifier(ALL_KERNELS[-3:], KernelGate(Laplacian()), gate_tol=0.1), FRAME),
        (LocalizedMKLClassifier(gating=gating.Sigmoid(), gate_tol=0.1), X),
    ],
)
def test_pickle_joblib_and_copy_preserve_outputs(model, data, tmp_path):
    model.fit(data, y)
    methods = [name for name in ("predict", "decision_function", "gate", "kernel_matrix") if hasattr(model, name)]
    outputs, content = {name: getattr(model, name)(data) for name in methods}, pickle.dumps(model)
    assert find_multikernel_classes(content) <= PUBLIC_CLASSES
    joblib.dump(model, path := tmp_path / "model.joblib")
    deep_copy = copy.deepcopy(pickle.loads(content))
    for restored in [deep_copy, load(io.BytesIO(content)), joblib.load(path), load(path), copy.copy(model)]:
        assert_same_outputs(restored, data, outputs)


def test_pickle_excludes_unused_columns_and_later_array_changes():
    X_train = np.column_stack([X, np.full(30, 1234.5678)])
    model = MKLClassifier([RBF(columns=slice(3))]).fit(X_train, y)
    expected = model.kernel_matrix(X_train)
    X_train[:, 0] = 0.0
    content = pickle.dumps(model)
    assert X_train[0, 3].tobytes() not in content
    np.testing.assert_allclose(pickle.loads(content).kernel_matrix(np.column_stack([X, y])), expected)


def test_unpickling_rejects_later_format(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(state, "FORMAT_VERSION", state.FORMAT_VERSION + 1)
        content = pickle.dumps(MKLClassifier())
    with pytest.raises(ValueError, match=r"later release.*upgrade"):
        pickle.loads(content)


def test_load_remaps_classes():
    assert load(io.BytesIO(b"cold_module\nEncoder\n."), classes={("old_module", "Encoder"): Path}) is Path


@pytest.mark.parametrize(
    "content", [b"", b"a,b\n1,2\n", b"PK\x03\x04", pickle.dumps(MKLClassifier().fit(X, y))[:-200]], ids=len
)
def test_load_rejects_invalid_file(content):
    with pytest.raises(pickle.UnpicklingError, match="not a pickle, or it is corrupted"):
        load(io.BytesIO(content))
