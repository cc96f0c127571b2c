"""New samples are encoded exactly like the training samples."""

import numpy as np
import pandas as pd
import pytest

from mklstudy.errors import InputError
from mklstudy.io.schema import make_legacy_schema
from mklstudy.user_data.new_samples import read_new_samples
from mklstudy.user_data.reader import read_table

COLUMNS = ["dose", "pain", "zip"]
CATEGORIES = {"pain": ["mild", "None"], "zip": ["01234", "99999"]}
LEGACY_SCHEMA = make_legacy_schema(COLUMNS, CATEGORIES)


def test_training_table_reproduces_training_values(tmp_path):
    frame = pd.DataFrame(
        {"dose": [1.234, None, 3] * 4, "smokes": [True, False] * 6, "pain": ["None", "mild", None] * 4}
    ).assign(y=["a"] * 6 + ["b"] * 6)
    frame.to_csv(tmp_path / "table.csv", index=False)
    frame.to_excel(tmp_path / "table.xlsx", index=False)
    frame.to_parquet(tmp_path / "table.parquet")
    dataset = read_table(tmp_path / "table.csv", target="y")
    for source in (frame, frame.astype(object), frame.convert_dtypes(), *tmp_path.iterdir()):
        np.testing.assert_array_equal(read_new_samples(source, dataset.schema).values, dataset.values)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("note;ZIP;Pain ;dose\nx;1234; NONE;2,5\n", [[2.5, 1, 0]]),
        ("dose,pain,zip\n1.234,unseen,99999\n\n7,,\n", [[1.234, np.nan, 1], [7, np.nan, np.nan]]),
    ],
)
def test_columns_match_in_any_order_and_spelling(tmp_path, content, expected):
    (tmp_path / "new.csv").write_text(content)
    np.testing.assert_array_equal(
        read_new_samples(tmp_path / "new.csv", LEGACY_SCHEMA, allow_unfamiliar=True).values, expected
    )


def test_missing_column_is_reported():
    with pytest.raises(InputError, match="'pain'"):
        read_new_samples(pd.DataFrame({"dose": [1], "zip": [1234]}), LEGACY_SCHEMA)


def test_invalid_number_is_reported():
    with pytest.raises(InputError, match="'dose', line 1: '1O'"):
        read_new_samples(pd.DataFrame({"dose": ["1O"]}), make_legacy_schema(["dose"], {}))


def test_missing_value_is_distinct_from_level_none():
    frame = pd.DataFrame({"pain": [None, "None", pd.NA]}, dtype=object)
    np.testing.assert_array_equal(
        read_new_samples(frame, make_legacy_schema(["pain"], CATEGORIES)).values[:, 0], [np.nan, 1, np.nan]
    )


def read_content(tmp_path, content, schema, **options):
    (tmp_path / "new.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    return read_new_samples(tmp_path / "new.csv", schema, **options)


def test_unseen_levels_are_counted_or_rejected(read_columns, tmp_path):
    schema = read_columns({"noise": None, "site": ["north", "south", "east"]}).schema
    samples = read_content(tmp_path, "site\nNorth\nwest\neast\nNA\n", schema)
    np.testing.assert_array_equal(samples.values[:, 0], [1, np.nan, 0, np.nan])
    assert "1 value unseen in training: 'west'" in samples.messages[0]
    with pytest.raises(InputError, match=r"'site' has 2 values unseen.*'N', 'S'.*--allow-unfamiliar"):
        read_content(tmp_path, "site\nN\nS\neast\n", schema)


def test_case_sensitive_levels_stay_distinct(read_columns, tmp_path):
    schema = read_columns({"noise": None, "g": ["AABB", "aabb", "AaBb"]}).schema
    np.testing.assert_array_equal(read_content(tmp_path, "g\naabb\nAABB\nAAbb\n", schema).values[:, 0], [2, 0, np.nan])


@pytest.mark.parametrize(
    ("training_cells", "new_cells"),
    [
        (["10%", "55%", "97%"], ["12", "85"]),
        ([10, 55, 97], ["12%"]),
        ([10, 55, 97], [0.12, 0.85] * 5),
        ([155, 170, 195], [1.7]),
    ],
)
def test_different_units_require_allow_unfamiliar(read_columns, training_cells, new_cells):
    schema, frame = read_columns({"noise": None, "x": training_cells}).schema, pd.DataFrame({"x": new_cells})
    with pytest.raises(InputError, match=r"Column 'x'.*--allow-unfamiliar"):
        read_new_samples(frame, schema)
    assert "Column 'x'" in read_new_samples(frame, schema, allow_unfamiliar=True).messages[0]


def test_rescaled_view_is_rejected_within_training_range(read_columns):
    counts = np.random.default_rng(0).lognormal(6, 2, size=(80, 200))
    frame = pd.DataFrame(counts).add_prefix("g")
    schema = read_columns({"noise": None, **frame[:60]}, views={"rna": ["g*"]}).schema
    for samples in (frame[60:], *(frame[row : row + 1] for row in range(60, 65))):
        read_new_samples(samples, schema)
    with pytest.raises(InputError, match="View 'rna' is on another scale"):
        read_new_samples(np.log2(frame[60:61]), schema)
    with pytest.raises(InputError, match="Column 'g7'"):
        read_new_samples(frame[60:].assign(g7=1e9), schema)


def test_single_out_of_range_value_is_only_counted(read_columns):
    samples = read_new_samples(pd.DataFrame({"noise": [0.5, 9999, -1]}), read_columns({}).schema)
    assert samples.messages == ["Far outside the training range: 1 value, in 'noise'."]


def test_schema_restores_read_options(read_columns, tmp_path):
    schema = read_columns({"noise": None, "x": ["8.654", "1.200", "-9"]}, ";", decimal=",", missing=["-9"]).schema
    np.testing.assert_array_equal(read_content(tmp_path, "x,z\n8.654,1\n-9,1\n", schema).values[:, 0], [8654, np.nan])
    assert read_content(tmp_path, "x\n1500.5\n", schema).values[0, 0] == 1500.5

    (tmp_path / "old.csv").write_bytes(("x,y\n" + "陽性,a\n陰性,b\n" * 5).encode("shift_jis"))
    schema = read_table(tmp_path / "old.csv", target="y", encoding="shift_jis").schema
    for encoding in ("shift_jis", "utf-8"):
        assert read_content(tmp_path, "x\n陽性\n".encode(encoding), schema).values.tolist() == [[1]]


@pytest.mark.parametrize(
    ("content", "empty_mask"),
    [
        ("noise,z\n1,2\n,\n0.5,4\n,\n", [0, 1, 0, 1]),
        ("noise,z\nmg/l,kg\n1,2\n,7\n0.5,4\n", [0, 1, 0]),
        ("noise\n1\n\n0.5\n\n", [0, 1, 0]),
    ],
)
def test_empty_rows_keep_their_indices(read_columns, tmp_path, content, empty_mask):
    samples = read_content(tmp_path, content, read_columns({}).schema)
    assert samples.empty_mask.tolist() == empty_mask
    assert samples.values[~samples.empty_mask, 0].tolist() == [1, 0.5]


def test_target_is_encoded_as_in_training(read_columns):
    schema = read_columns({"y": ["ill", "well", "well"]}).schema
    frame = pd.DataFrame({"noise": [0, 1, 0], "y": ["Well", "ill", "NA"]})
    assert read_new_samples(frame, schema).labels is None
    assert read_new_samples(frame, schema, labelled=True).labels.tolist() == [0, 1, -1]
    with pytest.raises(InputError, match="'dead' is not one of the model's classes"):
        read_new_samples(frame.assign(y="dead"), schema, labelled=True)


def test_all_missing_column_is_reported(read_columns):
    samples = read_new_samples(pd.DataFrame({"noise": [0.5, -1], "x": None}), read_columns({"x": [1, 2, 4]}).schema)
    assert samples.messages == ["No row has a value in 'x', so the model predicts without them."]
