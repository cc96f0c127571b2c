"""--covariates, --site, and the question about a date or a batch that predicts the target."""

import numpy as np
import pandas as pd
import pytest

from mklstudy.errors import InputError
from mklstudy.user_data.new_samples import read_new_samples
from mklstudy.user_data.reader import read_table
from mklstudy.user_data.summary import InputSummary

N_SAMPLES = 120
BATCHES = np.arange(N_SAMPLES) // 30
DATES = np.array(["2021-01-15", "2021-02-15", "2021-03-15", "2021-04-15"])[BATCHES]
TASKS = ["classification", "regression", "survival"]


@pytest.fixture
def read_cohort(tmp_path):
    """Return a function that reads a table with `columns`, whose target depends on the (n_samples,) `effect`."""

    def read_cohort(columns, task="classification", effect=0, seed=0, **options):
        rng = np.random.default_rng(seed)
        frame = pd.DataFrame(rng.normal(size=(N_SAMPLES, 3)), columns=["age", "m1", "m2"]).assign(**columns)
        risk = effect + rng.normal(size=N_SAMPLES)
        frame["y"] = np.where(risk > np.median(risk), "case", "control") if task == "classification" else np.exp(-risk)
        if task == "survival":
            censoring = rng.exponential(2 * frame["y"].median(), N_SAMPLES)
            frame["died"], frame["y"] = (frame["y"] < censoring).astype(int), np.minimum(frame["y"], censoring)
            options["event"] = "died"
        frame.assign(sample=[f"S{index}" for index in range(N_SAMPLES)]).to_csv(tmp_path / "table.csv", index=False)
        return read_table(tmp_path / "table.csv", target="y", id="sample", **options)

    return read_cohort


def get_view_names(dataset):
    return {name: [dataset.columns[index] for index in view] for name, view in dataset.views.items()}


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(("name", "cells"), [("run_date", DATES), ("Centre", np.array(list("ABCD"))[BATCHES])])
def test_confounding_is_refused_until_a_flag_explains_it(read_cohort, task, name, cells):
    arguments = {name: cells}, task, 1.5 * (BATCHES % 2)
    with pytest.raises(InputError, match=f"--site {name} .*--ignore {name}"):
        read_cohort(*arguments)
    dataset = read_cohort(*arguments, site=name)
    assert dataset.sites.tolist() == BATCHES.tolist() and name not in dataset.columns
    assert name not in read_cohort(*arguments, ignore=[name]).columns
    assert name in read_cohort(*arguments, categorical=[name]).columns
    assert get_view_names(read_cohort(*arguments, covariates=[name]))["covariates"] == [name]
    assert "first" in read_cohort(*arguments, views={"first": [name, "age"]}).views


@pytest.mark.parametrize(
    "columns",
    [
        {"plate": BATCHES + 1},
        {"g": [f"batch_{batch}" for batch in BATCHES]},
        {"scan date": 44_000 + 3 * np.arange(N_SAMPLES)},
        {"scan_date": [int(date.replace("-", "")) for date in DATES]},
    ],
)
def test_confounding_is_found_in_codes_and_drifting_dates(read_cohort, columns):
    with pytest.raises(InputError, match="--site"):
        read_cohort(columns, effect=0.7 * BATCHES)


@pytest.mark.parametrize("name", ["stage", "tumor_site", "days_in_hospital"])
def test_confounding_spares_ordinary_predictors(read_cohort, name):
    assert name in read_cohort({name: np.array(["I", "II", "III", "IV"])[BATCHES]}, effect=BATCHES).columns


@pytest.mark.slow
@pytest.mark.parametrize("task", TASKS)
def test_confounding_spares_unrelated_dates(read_cohort, task):
    for seed in range(5):
        days = pd.to_timedelta(np.random.default_rng(seed + 100).integers(700, size=N_SAMPLES), "D")
        read_cohort({"visit": pd.Timestamp("2020-01-01") + days, "site": BATCHES}, task, seed=seed)


def test_confounding_is_tested_within_sites_unless_the_column_is_a_feature(read_cohort):
    read_cohort({"centre": BATCHES, "run_date": DATES}, effect=BATCHES, site="centre")
    with pytest.raises(InputError, match="--ignore hospital"):
        read_cohort({"centre": BATCHES, "hospital": BATCHES + 5}, effect=BATCHES, site="centre")


@pytest.mark.parametrize(
    ("step_days", "date_format", "period", "first_site"),
    [(1, "%d/%m/%Y", "week", "2021-W01"), (3, "%m/%d/%Y %H:%M", "month", "2021-01"), (12, "%F", "quarter", "2021-Q1")],
)
def test_site_groups_dates_by_the_shortest_period(read_cohort, step_days, date_format, period, first_site):
    dates = pd.date_range("2021-01-04", periods=N_SAMPLES, freq=f"{step_days}D")
    dataset = read_cohort({"when": dates.strftime(date_format)}, site="when")
    assert (InputSummary.from_notes(dataset.notes).site.period, dataset.site_names[0]) == (period, first_site)
    assert dataset.sites.tolist() == pd.factorize(dates.to_period(period[0].upper()))[0].tolist()


def test_site_keeps_samples_without_a_site(read_cohort):
    dataset = read_cohort({"site": np.array(["A", "B", "A", ""])[BATCHES]}, site="site")
    assert InputSummary.from_notes(dataset.notes).site.sample_counts == {"A": 60, "B": 30, "(missing)": 30}
    assert "missing for 30 samples" in dataset.notes["warnings"][0]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"site": "constant"}, "single site"),
        ({"site": "m1"}, "120 different values in 120 rows"),
        ({"site": "y"}, "both the site and the target"),
        ({"site": "sample"}, "both the site and the id"),
        ({"site": "g", "groups": "g"}, "both the site and the groups"),
        ({"site": "g", "covariates": ["g"]}, "both a covariate and the site"),
        ({"covariates": ["y"]}, "both a covariate and the target"),
        ({"covariates": ["constant"]}, "left out: constant"),
        ({"covariates": ["agee"]}, "Did you mean 'age'"),
        ({"covariates": ["*"]}, "no view is left"),
        ({"covariates": ["age"], "views": {"covariates": ["m1"]}}, "reserved"),
    ],
)
def test_read_table_refuses_unusable_site_or_covariates(read_cohort, options, expected):
    with pytest.raises(InputError, match=expected):
        read_cohort({"constant": "A", "g": BATCHES}, **options)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"covariates": ["age"]}, {"covariates": ["age"], "table": ["m1", "m2"]}),
        ({"covariates": ["m1"], "views": {"m": ["m*"]}}, {"m": ["m2"], "covariates": ["m1"], "clinical": ["age"]}),
        ({"views": {"clinical": ["m*"]}}, {"clinical": ["m1", "m2"], "remaining": ["age"]}),
    ],
)
def test_views_exclude_covariates_and_name_the_remainder(read_cohort, options, expected):
    dataset = read_cohort({}, **options)
    assert get_view_names(dataset) == expected and dataset.covariates == dataset.views.get("covariates", [])


def test_new_samples_need_covariates_but_no_site(read_cohort, tmp_path):
    lab = pd.DataFrame({"sample": [f"S{index}" for index in range(N_SAMPLES)], "bmi": np.linspace(18, 35, N_SAMPLES)})
    lab.assign(crp=np.cos(lab["bmi"])).to_csv(tmp_path / "lab.csv", index=False)
    view_files = {"lab": tmp_path / "lab.csv"}
    dataset = read_cohort({"site": BATCHES}, site="site", covariates=["age", "bmi"], view_files=view_files)
    new = pd.read_csv(tmp_path / "table.csv").drop(columns="site")
    np.testing.assert_allclose(read_new_samples(new, dataset.schema, view_files=view_files).values, dataset.values)
    np.testing.assert_allclose(read_new_samples(new.merge(lab), dataset.schema).values[:, :4], dataset.values[:, :4])
    with pytest.raises(InputError, match=r"'bmi' \(a covariate"):
        read_new_samples(new, dataset.schema)
    with pytest.raises(InputError, match=r"'age' \(a covariate"):
        read_new_samples(new.drop(columns="age"), dataset.schema, view_files=view_files, absent_features="missing")
