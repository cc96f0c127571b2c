"""Reading times and events, and the question about a follow-up time without --event."""

import numpy as np
import pandas as pd
import pytest

from mklstudy.errors import InputError
from mklstudy.user_data.new_samples import read_new_samples
from mklstudy.user_data.reader import read_table

N_SAMPLES = 120
RNG = np.random.default_rng(0)
EVENT_TIME, AGE = RNG.exponential(30, N_SAMPLES).round(1), RNG.normal(60, 10, N_SAMPLES).round(2)
END_TIME = RNG.uniform(30, 60, N_SAMPLES).round(1)
EVENT, TIME = (EVENT_TIME <= END_TIME).astype(int), np.minimum(EVENT_TIME, END_TIME)


@pytest.fixture
def read(tmp_path):
    def read_columns(columns, **options):
        pd.DataFrame({"age": AGE} | columns).to_csv(tmp_path / "table.csv", index=False)
        return read_table(tmp_path / "table.csv", **options)

    return read_columns


@pytest.mark.parametrize(
    "levels",
    [
        ("0", "1"),
        ("1", "2"),
        ("0.0", "1.0"),
        ("FALSE", "TRUE"),
        ("N", "Y"),
        ("Alive", "Dead"),
        ("0:LIVING", "1:DECEASED"),
        ("1=alive", "0=dead"),
        ("0:DiseaseFree", "1:Recurred/Progressed"),
        ("0:ALIVE OR DEAD TUMOR FREE", "1:DEAD WITH TUMOR"),
        ("No relapse", "Relapse"),
        ("none", "relapse"),
        ("alive without disease", "dead of disease"),
        ("censored", "not censored"),
    ],
)
def test_event_codings_are_recognized(read, levels):
    dataset = read({"months": TIME, "status": np.array(levels)[EVENT]}, target="months", event="status")
    np.testing.assert_array_equal(dataset.labels, np.column_stack([EVENT, TIME]))
    assert dataset.columns == ["age"]
    assert f"months = {dataset.task.horizon:g} by default" in " ".join(dataset.notes["said"])


@pytest.mark.parametrize(
    ("name", "levels"), [("censored", ("1", "0")), ("alive", ("yes", "no")), ("status", ("A", "B")), ("s", ("2", "3"))]
)
def test_unclear_event_coding_needs_positive(read, name, levels):
    columns = {"months": TIME, name: np.array(levels)[EVENT]}
    with pytest.raises(InputError, match=r"Which value .* --positive="):
        read(columns, target="months", event=name)
    np.testing.assert_array_equal(read(columns, target="months", event=name, positive=levels[1]).labels[:, 0], EVENT)


@pytest.mark.parametrize("levels", [("0", "1", "2"), ("alive", "dead of disease", "dead of other causes")])
def test_third_event_kind_needs_positive(read, levels):
    columns = {"months": TIME, "status": np.array(levels)[np.where(np.arange(N_SAMPLES) < 9, 2, EVENT)]}
    with pytest.raises(InputError, match=r"has 3 values.*competing risks are not modelled"):
        read(columns, target="months", event="status")
    dataset = read(columns, target="months", event="status", positive=",".join(levels[1:]))
    assert dataset.labels[:, 0].sum() == 9 + EVENT[9:].sum()


def test_rows_without_time_or_status_are_skipped(read):
    status = ["Unknown", "", "Lost to follow-up", *np.array(["Alive", "Dead"])[EVENT[3:]]]
    dataset = read({"months": [*TIME[:-1], None], "status": status}, target="months", event="status", horizon=12)
    np.testing.assert_array_equal(dataset.labels[:, 0], [0, *EVENT[3:-1]])
    assert dataset.task.horizon == 12


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"months": [*TIME[:-1], -2]}, {}, "line 121: '-2.0' is a negative time"),
        ({"status": np.arange(N_SAMPLES) < 4}, {}, "too few events: 'status' has 4"),
        ({}, {"horizon": 365}, "--horizon 365 must be"),
        ({}, {"horizon": 12, "event": None}, "--horizon needs --event"),
        ({}, {"task": "regression"}, "cannot be combined"),
        ({}, {"event": "months"}, "both the target and the event"),
        ({}, {"target": "status", "event": "months"}, "--event takes the status"),
    ],
)
def test_invalid_survival_target_is_rejected(read, columns, options, message):
    with pytest.raises(InputError, match=message):
        read({"months": TIME, "status": EVENT} | columns, **{"target": "months", "event": "status"} | options)


@pytest.mark.parametrize(
    ("time_name", "status_name", "time", "event"),
    [
        ("OS_MONTHS", "OS_STATUS", np.random.default_rng(1).permutation(TIME), EVENT),
        ("futime", "fustat", TIME, EVENT + 1),
        ("days_to_last_followup", "outcome", TIME, EVENT),
        ("Zeit", "v", TIME, np.array(["alive", "dead"])[EVENT]),
        ("a", "b", np.minimum(EVENT_TIME, 36), EVENT_TIME < 36),
    ],
)
def test_follow_up_pair_is_questioned_for_either_target(read, time_name, status_name, time, event):
    columns = {time_name: time, status_name: event}
    for target, other in [(time_name, status_name), (status_name, time_name)]:
        with pytest.raises(InputError, match=f"--target {time_name} --event {status_name};.* --ignore {other}"):
            read(columns, target=target)
        assert read(columns, target=target, ignore=[other]).columns == ["age"]


@pytest.mark.parametrize(
    ("columns", "target"),
    [
        ({"marker": TIME, "disease": EVENT}, "disease"),
        ({"age_years": 90 - TIME, "dead": EVENT}, "dead"),
        ({"smoking_years": 60 - TIME, "dead": EVENT}, "dead"),
        ({"days": np.random.default_rng(1).permutation(TIME), "smoking_status": EVENT}, "days"),
    ],
)
def test_ordinary_predictors_are_not_questioned(read, columns, target):
    assert len(read(columns, target=target).columns) == 2


def test_other_endpoints_get_a_leakage_warning(read):
    columns = {"months": TIME, "status": EVENT, "DFS_STATUS": EVENT[::-1], "x": np.where(EVENT, TIME, np.nan)}
    warnings = read(columns, target="months", event="status").notes["warnings"]
    assert any("another outcome are features: 'x', 'DFS_STATUS'." in warning for warning in warnings)


def test_new_target_keeps_training_coding_and_checks_time_unit(read):
    schema = read({"months": TIME, "censored": 1 - EVENT}, target="months", event="censored", positive="0").schema
    cohort = pd.DataFrame({"age": AGE, "months": TIME, "censored": [None, *(1 - EVENT[1:])], "died": EVENT})
    labels = read_new_samples(cohort, schema, labelled=True).labels
    np.testing.assert_array_equal(labels, np.column_stack([[np.nan, *EVENT[1:]], TIME]))
    np.testing.assert_array_equal(read_new_samples(cohort, schema, labelled=True, event="died").labels[:, 0], EVENT)
    with pytest.raises(InputError, match="median event time"):
        read_new_samples(cohort.assign(months=TIME * 30), schema, labelled=True)
