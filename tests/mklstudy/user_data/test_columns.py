"""Type inference for the feature, target and groups columns."""

import numpy as np
import pandas as pd
import pytest

from mklstudy.errors import InputError
from mklstudy.user_data.new_samples import read_new_samples
from mklstudy.user_data.reader import read_table

N_ROWS = 60
NOISE = np.random.default_rng(0).normal(size=N_ROWS)
PERMUTATION = np.random.default_rng(1).permutation(N_ROWS)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["$1,200.50", "$3", "($4.00)"], [1200.5, 3, -4]),
        (["12%", "7,5 %", "0"], [0.12, 0.075, 0]),
        (["−2", "+1e3", "1'234'567"], [-2, 1000, 1234567]),
        (["1,234", "5", "unknown"], [1234, 5, np.nan]),
    ],
)
def test_read_table_parses_formatted_numbers(read_columns, cells, expected):
    np.testing.assert_array_equal(read_columns({"x": cells}).values[:3, 1], expected)


@pytest.mark.parametrize(("cell", "separator"), [("1,234", ","), ("1,234", ";"), ("1.234", ";")])
def test_ambiguous_separator_requires_decimal_option(read_columns, cell, separator):
    columns = {"noise": None, "x": ["5", cell]}
    with pytest.raises(InputError, match=f"'x', line 3: '{cell}'.*--decimal"):
        read_columns(columns, separator)
    assert read_columns(columns, separator, decimal=cell[1]).values[1, 0] == 1.234
    assert read_columns(columns, separator, decimal=",."[cell[1] == ","]).values[1, 0] == 1234


@pytest.mark.parametrize("cell", ["1O", "<x", "2,5", "inf", "1e999", "5%", "2020-03-01"])
@pytest.mark.parametrize("other_cells", [[0.5, 1.5], NOISE.round(2)], ids=["coarse", "fine"])
def test_invalid_cell_in_numeric_column_is_reported(read_columns, cell, other_cells):
    cells = list(map(str, np.resize(other_cells, N_ROWS)))
    cells[7] = cell
    with pytest.raises(InputError, match=f"'x', line 9: '{cell}'"):
        read_columns({"x": cells})
    assert read_columns({"x": cells}, ignore=["x"]).columns == ["noise"]
    assert "x" in read_columns({"x": cells}, categorical=["x"]).categories


@pytest.mark.parametrize(
    ("cells", "levels"),
    [
        (["None", "mild", "severe", "NA"], ["mild", "None", "severe"]),
        (["NA", "EU", "AS", ""], ["AS", "EU", "NA"]),
        (["Y", "yes", "yes", "no", "unknown"], ["no", "yes"]),
        (["+", "-", "?"], ["+", "-"]),
        (["AA", "Aa", "aa"], ["AA", "Aa", "aa"]),
        (["2", "4", "more"], ["2", "4", "more"]),
        (["<40", "40-60", ">60"], ["40-60", "<40", ">60"]),
        (["<50", ">=50"], ["<50", ">=50"]),
        (["1", "2", ">2"], ["1", "2", ">2"]),
        (["1:10", "1:40", "1:80"], ["1:10", "1:40", "1:80"]),
        (["0/0", "0/1", "./."], ["0/0", "0/1"]),
        (["AABB", "aabb", "AaBb"], ["AABB", "AaBb", "aabb"]),
        (["A/a", "A/A", "a/a"], ["A/A", "A/a", "a/a"]),
        (["aB", "Ab", "ab"], ["Ab", "aB", "ab"]),
        (["q", "Q", "r"], ["Q", "q", "r"]),
        (["M", "M", "m", "F", "F", "f"], ["F", "M"]),
        (["Left", "Left", "LEFT", "right", "[Unknown]"], ["Left", "right"]),
        (["null", "wt"], ["null", "wt"]),
    ],
)
def test_levels_merge_spellings_and_exclude_missing_tokens(read_columns, cells, levels):
    assert read_columns({"x": cells}).categories == {"x": levels}


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("x", [f"P{row}" for row in PERMUTATION], "identifier"),
        ("x", np.arange(N_ROWS) + 1, "identifier"),
        ("PatientID", PERMUTATION * 7, "identifier"),
        ("x", 2_000_000_001 + PERMUTATION * 73_939_133, "identifier"),
        ("Phone", PERMUTATION * 7, "identifier"),
        ("Unnamed: 0", PERMUTATION, "identifier"),
        ("x", [f"she felt well on day {row} of the trial" for row in range(40)], "free text"),
        ("x", ["01/02/2024", "03/04/2024", "05/06/2024"], "dates"),
        ("x", ["1:40", "9:15", "12:30"], "dates"),
        ("visit_date", [43835, 43900, 43950], "dates"),
        ("x", [3], "constant"),
        ("x", ["same", "Same"], "constant"),
        ("x", ["", "NA"], "empty"),
    ],
)
def test_unusable_columns_are_excluded(read_columns, name, cells, reason):
    dataset = read_columns({name: cells})
    assert dataset.columns == ["noise"]
    assert dataset.notes["columns"][2]["detail"].startswith(reason)


@pytest.mark.parametrize("name", ["income", "body_mass_index", "copy_number", "lipid", "ID2", "NO"])
def test_unique_measurements_are_kept(read_columns, name):
    dataset = read_columns({name: np.sort(PERMUTATION) * 3 + 20, "year": np.arange(N_ROWS) + 1960})
    assert dataset.columns == ["noise", name, "year"]


def test_views_prefer_exact_names_to_patterns(read_columns):
    columns = dict.fromkeys(("g[1]", "g1", "Gene_a", "gene_b"), NOISE)
    dataset = read_columns(columns, views={"one": ["g[1]"], "genes": ["gene_*"]}, ignore=[" G1"])
    assert dataset.columns == ["noise", "g[1]", "Gene_a", "gene_b"]
    assert dataset.views == {"one": [1], "genes": [2, 3], "remaining": [0]}


@pytest.mark.parametrize(
    ("cells", "positive", "classes"),
    [
        (["yes", "yes", "no"], None, ["no", "yes"]),
        (["1", "1.0", "0"], None, ["0", "1"]),
        (["ill", "well", "well"], None, ["well", "ill"]),
        (["ill", "well", "well"], "WELL", ["ill", "well"]),
        (["None", "mild", "severe"], None, ["mild", "None", "severe"]),
        (["yes", "no", "None"], None, ["no", "yes"]),
        (["1", "0", "NA"], None, ["0", "1"]),
        (["+", "-", "++"], None, ["+", "++", "-"]),
        (["tumor", "tumor", "normal"], None, ["normal", "tumor"]),
        (["T-ALL", "T-ALL", "Healthy donor"], None, ["Healthy donor", "T-ALL"]),
        (["Tumour", "Tumour", "non-tumour"], None, ["non-tumour", "Tumour"]),
        (["1:Recurred", "1:Recurred", "0:Free"], None, ["0:Free", "1:Recurred"]),
    ],
)
def test_positive_class_is_second(read_columns, cells, positive, classes):
    dataset = read_columns({"y": cells}, positive=positive)
    assert dataset.classes == classes
    assert dataset.classes[dataset.labels[0]] == cells[0]


def test_rows_without_group_are_skipped(read_columns):
    dataset = read_columns({"subject": ["", *"abcdefghijklmn"]}, groups="subject")
    assert dataset.columns == ["noise"]
    assert dataset.groups.tolist() == list(range(14)) * 4
    assert dataset.notes["rows_left_out"] == [{"reason": "no groups value", "count": 4, "lines": [2, 17, 32, 47]}]


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"y": PERMUTATION % 10 + 1}, {}, "from 1 to 10. If they name classes, add --task classification"),
        ({"y": NOISE}, {"task": "classification"}, "a class too small"),
        ({"y": [*NOISE[1:], ">100"]}, {}, "line 61: '>100' is not a number"),
        ({"y": ["a", "b"]}, {"task": "regression"}, "'a' is not a number"),
        ({"y": [3]}, {"task": "regression"}, "is 3 in every row"),
        ({"y": [0, 1]}, {"task": "regression", "positive": "1"}, "cannot be combined with"),
        ({"y": ["ill", "Ill"]}, {}, "single class"),
        ({"y": [""]}, {}, "no values"),
        ({"y": ["a"] * 14 + ["b"]}, {}, "line 16: 'b' is a class too small"),
        ({"y": list("abc")}, {"positive": "a"}, "needs two classes"),
        ({"y": ["ill", "well"]}, {"positive": "wel"}, "Did you mean 'well'"),
        ({}, {"ignore": ["nois_*"]}, "Did you mean 'noise'"),
        ({}, {"ignore": ["*"]}, "No usable column"),
        ({}, {"groups": "y"}, "both the target and the groups"),
        ({"x": [1]}, {"views": {"flat": ["x"]}}, "View 'flat' is empty"),
        ({"x": ["$5", "€5"]}, {}, "one currency"),
    ],
)
def test_invalid_target_or_options_raise_input_error(read_columns, columns, options, message):
    with pytest.raises(InputError, match=message):
        read_columns(columns, **options)


@pytest.mark.parametrize(
    "cells", [["dead", "alive"], np.resize([0, 100], N_ROWS) + NOISE, ["", "2.5", "", "3.5"], [1, 2, 3, 4]]
)
def test_leaking_column_is_kept_with_warning(read_columns, cells):
    dataset = read_columns({"leak": cells})
    assert dataset.columns == ["noise", "leak"]
    [warning] = dataset.notes["warnings"]
    assert "'leak' alone predicts" in warning


@pytest.mark.parametrize(("n_rows", "n_repeats"), [(100, 1), (12, 5)])
def test_duplicated_noise_rows_are_kept_without_warning(tmp_path, n_rows, n_repeats):
    noise = np.random.default_rng(0).normal(size=(n_rows, 1000)).round(2)
    frame = pd.DataFrame(noise).add_prefix("x").assign(y=[0, 1] * (n_rows // 2))
    pd.concat([frame] * n_repeats).to_csv(tmp_path / "wide.csv", index=False)
    dataset = read_table(tmp_path / "wide.csv", target="y")
    np.testing.assert_array_equal(dataset.values, np.tile(noise, (n_repeats, 1)))
    assert dataset.notes["warnings"] == []


@pytest.mark.parametrize(
    ("token", "other_cells"),
    [
        ("NA", ["EMEA", "APAC"]),
        ("-", ["p", "q"]),
        ("null", ["wt", "het"]),
        ("None", ["1", "2"]),
        ("missing", ["u", "v"]),
    ],
)
def test_class_named_like_missing_token_requires_option(read_columns, token, other_cells):
    columns = {"y": [token, *other_cells]}
    with pytest.raises(InputError, match=f"'{token}' in 20 rows.*--missing={token}.*--categorical y"):
        read_columns(columns)
    assert sorted(read_columns(columns, categorical=["y"]).classes) == sorted([token, *other_cells])
    dataset = read_columns(columns, missing=[token])
    assert (len(dataset.labels), sorted(dataset.classes)) == (40, sorted(other_cells))
    assert f"Left out 20 rows (line 2, 5, 8, 11, 14, ...): no target value ('{token}')." in dataset.notes["said"]


@pytest.mark.parametrize(("token", "n_rows"), [("[Not Applicable]", 10), ("NA", 2)])
def test_rows_without_target_are_counted(read_columns, token, n_rows):
    dataset = read_columns({"y": [token] * n_rows + ["ill", "well"] * 30})
    assert len(dataset.labels) == N_ROWS - n_rows
    [message] = dataset.notes["said"]
    assert f"{n_rows} rows" in message and token in message


def test_classes_differing_in_case_require_categorical_option(read_columns):
    with pytest.raises(InputError, match="'K', 'k' differ in letter case"):
        read_columns({"y": list("kKm")})
    assert read_columns({"y": list("kKm")}, categorical=["y"]).classes == ["K", "k", "m"]


def test_all_invalid_columns_are_reported_together(read_columns):
    columns = {name: [f"{name}?", *NOISE[1:]] for name in ("u", "v", "w")}
    with pytest.raises(InputError, match=r"'u', line 2.*'v', line 2.*'w', line 2"):
        read_columns(columns)
    assert np.isnan(read_columns(columns, missing=["U?", "v?", "w?"]).values[0, 1:]).all()


@pytest.mark.parametrize("placeholder", [999, 99, -9, -9999])
def test_placeholder_warns_until_listed_as_missing(read_columns, placeholder):
    columns = {"days": [1.0, placeholder, 4.0, 2.0, 30.0]}
    [message] = read_columns(columns).notes["said"]
    assert "'days'" in message and f"--missing={placeholder}" in message
    dataset = read_columns(columns, missing=[str(placeholder)])
    np.testing.assert_array_equal(dataset.values[:3, 1], [1, np.nan, 4])
    assert dataset.notes["warnings"] == []


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["<5", "7.5", "12"], [2.5, 7.5, 12]),
        (["<14"] * 9 + ["32.4"], [7] * 9 + [32.4]),
        (["< 0,5", "≤1", "2,5"], [0.25, 0.5, 2.5]),
        (["<LOD", "BLQ", "4", "9"], [2, 2, 4, 9]),
        ([">90", *"123456"], [90, 1, 2, 3, 4, 5, 6]),
    ],
)
def test_censored_cells_are_numbers_in_training_and_prediction(read_columns, cells, expected):
    dataset = read_columns({"x": cells})
    assert dataset.values[: len(cells), 1].tolist() == expected
    assert any("detection limit" in line and repr(cells[0]) in line for line in dataset.notes["said"])
    samples = read_new_samples(pd.DataFrame({"noise": [0], "x": cells[:1]}), dataset.schema)
    assert samples.values[0, 1] == expected[0]
    assert "detection limit" in samples.messages[0]


@pytest.mark.parametrize("code", ["-9", "9", "99"])
def test_placeholder_class_requires_option(read_columns, code):
    columns = {"y": ["1", "2", code]}
    with pytest.raises(InputError, match=f"--missing={code} .*--categorical y"):
        read_columns(columns)
    assert sorted(read_columns(columns, missing=[code]).classes) == ["1", "2"]
    assert code in read_columns(columns, categorical=["y"]).classes


def test_subtype_column_is_leak_and_not_subject(read_columns):
    subtypes = [name for index in range(6) for name in (f"type {index}", "normal")]
    [warning] = read_columns({"histology": subtypes}).notes["warnings"]
    assert "'histology' alone predicts" in warning


def test_outlier_row_and_serial_dates_warn(read_columns):
    values = np.random.default_rng(2).normal(size=(4, N_ROWS))
    values[:, 6] = 5432
    [outlier_message] = read_columns({f"x{index}": column for index, column in enumerate(values)}).notes["said"]
    assert "1 row (line 8)" in outlier_message
    [date_message] = read_columns({"seen": 44_000 + 3 * PERMUTATION}).notes["said"]
    assert "dates: 'seen'" in date_message
