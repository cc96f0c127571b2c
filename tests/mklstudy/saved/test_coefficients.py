"""The description and the coefficients of a saved model, and its predictions from counts of any depth."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

from mklstudy.datasets.storage import save_dataset
from mklstudy.saved import load_model
from mklstudy.saved.description import read_description
from mklstudy.steps import fit, refit
from mklstudy.user_data.reader import read_table

N_SAMPLES = 150
MODELS = {
    "classification": ("mklstudy.models.baselines.linear:fit_logistic", {"C": [0.01, 0.1]}),
    "regression": ("mklstudy.models.baselines.linear:fit_ridge", {"C": [0.1, 1]}),
    "survival": ("mklstudy.models.baselines.cox:fit_cox", {"penalty": [0.01, 0.1]}),
}


def save_model(directory, frame, risk, task, **options):
    """Run the steps from the table to the saved model, with a target that increases or worsens with `risk`."""
    if task == "survival":
        pytest.importorskip("sksurv")
        frame, options["event"] = frame.assign(died=(np.arange(len(frame)) % 5 > 0).astype(int)), "died"
    targets = {"classification": np.where(risk > 0, "yes", "no"), "regression": risk, "survival": np.exp(-risk)}
    frame.assign(y=targets[task]).to_csv(directory / "table.csv", index=False)
    data, result, (function, settings) = directory / "data.npz", directory / "fit.json", MODELS[task]
    save_dataset(read_table(directory / "table.csv", target="y", **options), data, {})
    protocol, cv = "mklstudy.studies.comparison.protocol:run", {"folds": 2, "seed": 0}
    fit.run(data=data, protocol=protocol, options=cv, model=function, settings=settings, warm_up=[], output=result)
    refit.run(data=data, fits={"model": [function, str(result)]}, output=directory / "model.zip")
    return directory / "model.zip"


def predict_linear(path, frame, task):
    model = load_model(path)
    prediction = model.predict_values(model.read_samples(frame).values)
    return logit(prediction.probabilities[:, 1]) if task == "classification" else prediction.y_pred


def make_clinic():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"age": rng.uniform(40, 80, N_SAMPLES), "marker": rng.normal(size=N_SAMPLES)})
    frame["stage"] = rng.choice(["I", "II"], N_SAMPLES, p=[0.6, 0.4])
    return frame, 0.05 * (frame["age"] - 60) - 0.6 * (frame["stage"] == "II") + rng.normal(size=N_SAMPLES)


@pytest.mark.slow
@pytest.mark.parametrize("task", MODELS)
def test_coefficients_match_differences_between_predictions(tmp_path, task):
    path = save_model(tmp_path, *make_clinic(), task, covariates=["age"])
    description = read_description(path)
    terms = {term.column: term for term in description.coefficients.terms}
    new = pd.DataFrame({"age": [45, 75, 45], "marker": 0.0, "stage": ["I", "I", "II"]})
    baseline, older, later_stage = predict_linear(path, new, task)
    assert terms["age"].per_unit == pytest.approx((older - baseline) / 30, rel=0.06) and terms["age"].per_unit > 0
    assert terms["stage"].per_unit == pytest.approx(later_stage - baseline, rel=0.06)
    assert (terms["stage"].level, terms["stage"].reference_level) == ("II", "I")
    assert description.settings == load_model(path).settings and description.settings.keys() == MODELS[task][1].keys()


@pytest.mark.slow
@pytest.mark.parametrize("task", MODELS)
def test_saved_model_predicts_the_same_at_any_depth(tmp_path, task):
    rng, is_deep = np.random.default_rng(0), np.arange(N_SAMPLES) % 2
    expression = rng.lognormal(4, 1.5, 100) * rng.gamma(5, 0.2, (N_SAMPLES, 100))

    def sequence(depths):
        return pd.DataFrame(rng.poisson(expression * np.reshape(depths, (-1, 1)))).add_prefix("gene")

    risk = 2 * is_deep - 1 + rng.normal(size=N_SAMPLES)
    differences = {}
    for view_type in ({}, {"table": "numeric"}):
        path = save_model(tmp_path, sequence(1 + 2 * is_deep), risk, task, view_types=view_type)
        deep, shallow = (predict_linear(path, sequence(depth), task) for depth in (3, 1))
        differences[bool(view_type)] = np.mean(deep - shallow)
    assert abs(differences[False]) < 0.1 * differences[True]
