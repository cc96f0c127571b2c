"""Writes the models in format_2/, and their outputs.

It uses the API of release 0.2.0, and needs commit 863bb0d on PYTHONPATH.
"""

import json
from pathlib import Path

from mklstudy.datasets.user.read import read_table

from mklstudy.config.schema import load_config
from mklstudy.evaluation.splits import find_units
from mklstudy.models.registry import MODELS
from mklstudy.saved import SavedModel
from mklstudy.saved.fingerprints import Fingerprints
from mklstudy.studies.comparison.protocol import Protocol

TABLE_DIRECTORY, OUTPUT_DIRECTORY = Path(__file__).with_name("format_1"), Path(__file__).with_name("format_2")
SMALL = {
    "stacking": {"trees": 2, "C": [1]},
    "best_view": {"trees": 2},
    "neural_network": {"units": 4},
    "gradient_boosting": {"rounds": 5},
}
MODELS_BY_TARGET = {
    "stage": ["mkl_auto", "mkl_lp", "elastic_net", "stacking", "best_view", "gradient_boosting", "neural_network"],
    "gene_1": ["mkl_auto", "svm", "ridge", "knn"],
}


def save_model(name, target, path):
    dataset = read_table(TABLE_DIRECTORY / "trial.csv", target=target, views={"clinic": ["age", "site"]})
    config, cv_groups = load_config({"comparison": SMALL}), find_units(dataset)
    protocol = Protocol(**config.settings["comparison"].for_protocol(True))
    fitted = protocol.learn_from(dataset, cv_groups, None, MODELS[name].fit, config.models_of("comparison")[name])
    fingerprints = Fingerprints.of(dataset, cv_groups)
    model = SavedModel(name, fitted.choice.settings, dataset.schema, fitted.predictor, fingerprints=fingerprints)
    model.save(path)
    return model


def main():
    OUTPUT_DIRECTORY.mkdir(exist_ok=True)
    outputs = {}
    for target, names in MODELS_BY_TARGET.items():
        for name in names:
            model = save_model(name, target, path := OUTPUT_DIRECTORY / f"{name}_{target}.zip")
            methods = ["predict", "predict_proba" if model.classes else "predict_interval"]
            outputs[path.name] = {
                method: getattr(model, method)(TABLE_DIRECTORY / "new.csv").tolist() for method in methods
            }
    (OUTPUT_DIRECTORY / "outputs.json").write_text(json.dumps(outputs) + "\n")


if __name__ == "__main__":
    main()
