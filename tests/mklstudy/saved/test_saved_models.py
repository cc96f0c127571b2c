"""Saved models: those of releases 0.1.0 and 0.2.0 in format_1/ and format_2/, and newly saved ones."""

import io
import json
import pickle
import zipfile
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier

from mklstudy.cli import main
from mklstudy.config.schema import load_config
from mklstudy.errors import InputError
from mklstudy.evaluation.splits import compute_cv_groups
from mklstudy.models.registry import MODELS
from mklstudy.saved import SavedModel, load_model
from mklstudy.saved.fingerprints import Fingerprints
from mklstudy.studies.comparison.protocol import NestedCV
from mklstudy.user_data.reader import read_table

FORMAT_1 = Path(__file__).with_name("format_1")
PREDICTED = pd.read_csv(FORMAT_1 / "predicted.csv")
FORMAT_2 = FORMAT_1.with_name("format_2")
OUTPUTS = json.loads((FORMAT_2 / "outputs.json").read_text())


@pytest.mark.parametrize("family", PREDICTED.columns)
def test_format_1_predictions_are_unchanged(family):
    assert load_model(FORMAT_1 / f"{family}.zip").predict(FORMAT_1 / "new.csv").tolist() == PREDICTED[family].tolist()


def test_format_1_evaluation_omits_probabilities(tmp_path, capsys):
    command = ["evaluate", str(FORMAT_1 / "svm.zip"), str(FORMAT_1 / "new.csv"), "--out", str(tmp_path)]
    assert main(command) == 1 and "--target" in capsys.readouterr().err
    assert main([*command, "--target", "stage"]) == 0 and "no record of its training samples" in capsys.readouterr().out
    scores = pd.read_csv(tmp_path / "scores.csv").iloc[0]
    assert scores["accuracy"] == pytest.approx((PREDICTED["svm"] == pd.read_csv(FORMAT_1 / "new.csv")["stage"]).mean())
    assert scores[["auroc", "brier"]].isna().all()


@pytest.mark.parametrize("name", OUTPUTS)
def test_format_2_predictions_are_unchanged(name):
    model = load_model(FORMAT_2 / name)
    for method, expected in OUTPUTS[name].items():
        assert getattr(model, method)(FORMAT_1 / "new.csv") == pytest.approx(np.array(expected), abs=1e-4)


def test_format_2_fingerprints_detect_training_samples(tmp_path, capsys):
    command = ["evaluate", str(FORMAT_2 / "ridge_gene_1.zip"), str(FORMAT_1 / "trial.csv"), "--out", str(tmp_path)]
    assert main(command) == 1 and "train" in capsys.readouterr().err


class RecordingUnpickler(pickle.Unpickler):
    def find_class(self, module, name):
        self.class_names.add(f"{module}.{name}")
        return super().find_class(module, name)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mkl_auto", "mkl_easy", "lmkl", "svm", "elastic_net", "stacking", "neural_network"])
def test_saved_pickle_references_only_public_classes(name, tmp_path):
    dataset = read_table(FORMAT_1 / "trial.csv", target="stage", views={"genes": ["gene_*"]})
    overrides = {"stacking": {"trees": 3, "C": [1]}, "lmkl": {"max_steps": 1}, "neural_network": {"epochs": 2}}
    config, cv_groups = load_config({"comparison": overrides}), compute_cv_groups(dataset)
    protocol = NestedCV(**config.settings["comparison"].get_protocol_options(True))
    tuned = protocol.fit_model(
        dataset, cv_groups, None, MODELS[name].fit, config.get_model_settings("comparison")[name]
    )
    model = SavedModel(
        name, {}, dataset.schema, tuned.predictor, fingerprints=Fingerprints.from_dataset(dataset, cv_groups)
    )
    model.save(tmp_path / "model.zip")

    unpickler = RecordingUnpickler(io.BytesIO(zipfile.Path(tmp_path / "model.zip", "fitted.pickle").read_bytes()))
    unpickler.class_names = set()
    unpickler.load()
    assert [class_name for class_name in unpickler.class_names if class_name.startswith("mklstudy")] == []
    assert [
        class_name
        for class_name in unpickler.class_names
        if class_name.startswith("multikernel") and "._" in class_name
    ] == []
    reloaded = load_model(tmp_path / "model.zip").predict_proba(FORMAT_1 / "new.csv")
    assert reloaded == pytest.approx(model.predict_proba(FORMAT_1 / "new.csv"))


def test_load_model_rejects_damaged_file(tmp_path):
    content = bytearray((FORMAT_1 / "svm.zip").read_bytes())
    start = content.index(b"fitted.pickle") + len("fitted.pickle")
    content[start : start + 8] = b"\xff" * 8
    (tmp_path / "model.zip").write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        load_model(tmp_path / "model.zip")


@pytest.mark.parametrize("module", ["sklearn", "lightgbm"])
def test_model_of_other_library_version_predicts_or_names_both_versions(module, tmp_path, monkeypatch):
    dataset, library = read_table(FORMAT_1 / "trial.csv", target="stage"), import_module(module)
    settings = {"learning_rate": [0.1], "max_leaf_nodes": [3], "rounds": 2}
    fit = MODELS["gradient_boosting"].fit
    predictor = NestedCV(5, 0).fit_model(dataset, compute_cv_groups(dataset), None, fit, settings).predictor
    with monkeypatch.context() as patch:
        patch.setattr(library, "__version__", "0.1.2")
        SavedModel("gradient_boosting", {}, dataset.schema, predictor).save(tmp_path / "model.zip")
    versions = rf"0\.1\.2 \(installed: {library.__version__}\)"
    with pytest.warns(UserWarning, match=versions):
        load_model(tmp_path / "model.zip").predict(FORMAT_1 / "new.csv")
    monkeypatch.setattr(LGBMClassifier, "predict_proba", lambda self, X: self.removed_attribute)
    with pytest.raises(InputError, match=versions):
        load_model(tmp_path / "model.zip").predict_values(dataset.values)
    monkeypatch.setattr(LGBMClassifier, "__setstate__", lambda self, state: state["removed_key"])
    with pytest.raises(InputError, match=versions):
        load_model(tmp_path / "model.zip")
