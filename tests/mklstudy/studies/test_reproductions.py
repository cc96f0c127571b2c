"""The two papers' protocols, against their published figures and against pandas and scikit-learn."""

import zipfile
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pytest
from scipy.signal import convolve2d
from sklearn.datasets import make_circles
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.svm import SVC

from mklstudy.datasets.dataset import Dataset
from mklstudy.datasets.readers.images import parse_volcano_labels
from mklstudy.datasets.readers.matrices import read_gisette, read_pendigits
from mklstudy.datasets.selection import select_thesis
from mklstudy.datasets.sobel import add_sobel
from mklstudy.errors import InputError
from mklstudy.report.published import read_published_results
from mklstudy.studies.localized.protocol import make_kernels
from mklstudy.studies.localized.toy import fit_toy_models, sample_toy_data
from mklstudy.studies.thesis.protocol import encode_features, sample_kernels
from mklstudy.tasks.base import NotApplicableError
from multikernel.forest import ForestClassifier

PUBLISHED = read_published_results("mklstudy.studies.thesis")


def make_dataset(values, labels, **fields):
    return Dataset(values, [f"c{index}" for index in range(values.shape[1])], labels, ["0", "1"], **fields)


@cache
def read_upstream_dataset(name, directory):
    if name == "pendigits":
        return read_pendigits([directory / "pendigits.tra", directory / "pendigits.tes"])
    with zipfile.ZipFile(directory / "gisette.zip") as archive, TemporaryDirectory() as output_directory:
        members = ("GISETTE/gisette_train.data", "GISETTE/gisette_train.labels")
        return read_gisette([Path(archive.extract(member, output_directory)) for member in members])


@pytest.mark.parametrize("model", ["knn", "naive_bayes", "svm", "neural_network"])
@pytest.mark.parametrize(
    "name",
    [
        *("heart", "adult", "mushrooms", "pendigits"),
        pytest.param("gisette", marks=[pytest.mark.slow, pytest.mark.xdist_group("gisette")]),
    ],
)
def test_thesis_protocol_reproduces_published_scores(name, model, bundled, run_protocol, request):
    if name in ("pendigits", "gisette"):
        dataset = read_upstream_dataset(name, request.getfixturevalue("real_data") / "upstream")
    else:
        dataset = bundled(name)
    result = run_protocol("thesis", select_thesis(dataset), model, repeats=1)
    for metric in ("accuracy", "f1", "precision", "recall", "balanced_accuracy"):
        assert result.compute_mean(metric) == pytest.approx(float(PUBLISHED[name, model][metric]), abs=0.0005 + 1e-9)
    assert (
        result.compute_mean("n_tuning_fits") == {"knn": 35, "naive_bayes": 50, "svm": 400, "neural_network": 0}[model]
    )


@pytest.mark.parametrize(
    ("name", "counts", "n_features"),
    [("heart", [164, 139], 18), ("adult", [318, 318], 90), ("mushrooms", [628, 572], 94)],
)
def test_thesis_preparation_gives_expected_sizes(name, counts, n_features, bundled):
    selected = select_thesis(bundled(name))
    assert (np.bincount(selected.labels).tolist(), encode_features(selected).shape[1]) == (counts, n_features)


def test_select_thesis_reproduces_class_counts_of_real_labels(real_data):
    directory = real_data / "labels"
    with (directory / "train_labels.csv").open() as lines:
        cases = [
            (np.loadtxt(directory / "gisette_train.labels") > 0, [616, 584]),
            (np.load(directory / "k49-train-labels.npz")["arr_0"] >= 25, [702, 498]),
            (parse_volcano_labels(lines), [180, 180]),
        ]
    for labels, counts in cases:
        dataset = make_dataset(np.arange(len(labels))[:, None], labels.astype(int))
        assert np.bincount(select_thesis(dataset).labels).tolist() == counts


def test_select_thesis_matches_pandas():
    rng = np.random.default_rng(0)
    values, labels = rng.choice([0.0, -0.0, 1, 2, 3, 4, np.nan], (3000, 4)), rng.integers(2, size=3000)
    expected = pd.DataFrame(values).assign(label=labels).sample(1200, random_state=0).drop_duplicates().dropna()
    selected = select_thesis(make_dataset(values, labels))
    np.testing.assert_array_equal(np.column_stack([selected.values, selected.labels]), expected)


def test_select_thesis_rejects_multiclass_data(bundled):
    with pytest.raises(InputError, match="two classes, not 10"):
        select_thesis(bundled("mfeat"))


def test_add_sobel_does_not_overflow_uint8():
    images = np.random.default_rng(0).integers(256, size=(3, 6, 5), dtype=np.uint8)
    derived = add_sobel(make_dataset(images.reshape(3, 30), np.array([0, 1, 0]), image_shape=(6, 5)))
    sobel_filter = np.outer([1, 2, 1], [1, 0, -1])
    for image, row in zip(images.astype(float), derived.values, strict=True):
        gradients = [convolve2d(image, kernel, "same", boundary="symm") for kernel in (sobel_filter, sobel_filter.T)]
        np.testing.assert_allclose(row[derived.views["sobel"]], np.hypot(*gradients).ravel())
        np.testing.assert_array_equal(row[derived.views["pixels"]], image.ravel())


def test_random_forest_tuning_matches_grid_search(bundled, run_protocol):
    heart, trees = select_thesis(bundled("heart")), [1, 4, 15, 30]
    X, X_test, y, _ = train_test_split(
        encode_features(heart), heart.labels, test_size=0.2, stratify=heart.labels, random_state=0
    )
    search = GridSearchCV(ForestClassifier(random_state=0), {"n_estimators": trees}, scoring="f1").fit(X, y)
    (split,) = run_protocol(
        "thesis", heart, "random_forest", threads=2, repeats=1, random_forest={"trees": trees}
    ).splits
    assert (split.best_params["trees"], split.inner_score) == (search.best_params_["n_estimators"], search.best_score_)
    np.testing.assert_array_equal(split.y_pred, search.predict(X_test))


@pytest.mark.slow
@pytest.mark.parametrize(
    "model", ["mkl_genetic", "mkl_genetic_normalized", "mkl_genetic_square", "mkl_genetic_by_type"]
)
def test_genetic_mkl_matches_libsvm_on_combined_kernel(model, bundled, run_protocol):
    heart = select_thesis(bundled("heart"))
    split = run_protocol("thesis", heart, model, repeats=2, **{model: {"generations": 5}}).splits[1]
    assert (len(split.history), split.n_tuning_fits, split.n_train) == (5, 40, 242)
    X, test = encode_features(heart), split.test_indices
    train = np.setdiff1d(np.arange(len(X)), test)
    features_by_view = {"numeric": X[:, :11], "categorical": X[:, 11:]} if model.endswith("by_type") else {None: X}
    specs, combined = sample_kernels(40 // len(features_by_view), 14, list(features_by_view), seed=1), 0
    for weight, spec in zip(split.weights[0], specs, strict=True):
        features = features_by_view[spec.view]
        if spec.kind == "rbf":
            kernel = rbf_kernel(features, gamma=spec.options["gamma"])
        else:
            kernel = (features @ features.T) ** spec.options.get("degree", 1)
        combined += weight * kernel / (1 if model == "mkl_genetic" else kernel.diagonal()[train].mean())
    combined **= 2 if model == "mkl_genetic_square" else 1
    svc = SVC(kernel="precomputed", C=split.best_params["C"], tol=1e-5)
    svc.fit(combined[np.ix_(train, train)], heart.labels[train])
    np.testing.assert_allclose(split.y_score, svc.decision_function(combined[np.ix_(test, train)]), atol=0.02)


def test_kernels_by_type_require_both_column_types(bundled, run_protocol):
    with pytest.raises(NotApplicableError, match="both numeric and categorical"):
        run_protocol("thesis", select_thesis(bundled("mushrooms")), "mkl_genetic_by_type")


def test_thesis_repeats_equal_single_runs_with_consecutive_seeds(bundled, run_protocol):
    heart = select_thesis(bundled("heart"))
    splits = run_protocol("thesis", heart, "mkl_random").splits
    assert [split.name for split in splits] == ["test", "repeat 2", "repeat 3", "repeat 4", "repeat 5"]
    assert len({frozenset(split.test_indices) for split in splits}) == 5
    for seed in (0, 3):
        (expected,) = run_protocol("thesis", heart, "mkl_random", repeats=1, seed=seed).splits
        np.testing.assert_array_equal(splits[seed].y_score, expected.y_score)


def test_gaussian_width_is_mean_nearest_neighbor_distance():
    (kernel,) = make_kernels(["G"], np.array([[0.0], [1.0], [4.0], [4.0]]))
    assert kernel.options["gamma"] == pytest.approx(1 / 0.5**2)


def test_lmkl_outperforms_linear_svm_on_circles(run_protocol):
    circles = make_dataset(*make_circles(450, noise=0.15, factor=0.4, random_state=0))
    gated, linear = (run_protocol("localized", circles, model) for model in ("lmkl_lll", "svm_l"))
    assert len(gated.splits) == 10 and len({split.best_params["C"] for split in gated.splits}) == 1
    assert gated.compute_mean("accuracy") > 0.73 > 0.62 > linear.compute_mean("accuracy")
    assert gated.compute_mean("support_fraction") < linear.compute_mean("support_fraction") - 0.15


def test_lmkl_outperforms_linear_svm_on_toy_data():
    rng = np.random.default_rng(1)
    models, test_data = fit_toy_models(*sample_toy_data(600, rng), [1, 10], 0), sample_toy_data(4000, rng)
    assert models["LMKL L+L+L"].score(*test_data) > models["SVM L"].score(*test_data) + 0.02
    assert len(models["LMKL L+L+L"].support_) < len(models["SVM L"].support_)
