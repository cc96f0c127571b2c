"""Parsing of regression targets, and inference of the task."""

import numpy as np
import pytest

from mklstudy.errors import InputError
from mklstudy.evaluation.splits import select_all
from mklstudy.user_data.reader import read_table

VALUES = np.random.default_rng(3).normal(50, 10, 60).round(3)


def test_regression_target_skips_only_missing_rows(read_columns):
    dataset = read_columns({"y": ["NA"] * 6 + [""] + [str(value) for value in VALUES[7:]]})
    assert dataset.classes == [] and dataset.labels.tolist() == VALUES[7:].tolist()
    assert "Left out 7 rows" in dataset.notes["said"][0]


def test_regression_target_uses_decimal_separator_of_features(read_columns):
    cells = [f"{value:.3f}".replace(".", ",") for value in VALUES]
    dataset = read_columns({"noise": ["1,5", "2,25", "0,75"], "y": cells}, separator=";")
    assert dataset.labels.tolist() == VALUES.tolist()


@pytest.mark.parametrize(
    ("n_values", "options", "n_classes"),
    [(3, {}, 3), (5, {}, 5), (3, {"task": "regression"}, 0), (10, {"task": "regression"}, 0), (30, {}, 0)]
    + [(10, options, 10) for options in ({"task": "classification"}, {"categorical": ["y"]})],
)
def test_integer_target_task_inference(read_columns, n_values, options, n_classes):
    assert len(read_columns({"y": np.arange(n_values)}, **options).classes) == n_classes


def test_quality_checks_apply_to_regression_target(read_columns):
    assert "add --missing=999" in read_columns({"y": [*VALUES[1:], 999]}).notes["warnings"][0]
    assert "'copy' alone predicts" in read_columns({"y": VALUES, "copy": 2 * VALUES}).notes["warnings"][0]
    with pytest.raises(InputError, match="looks like a subject"):
        read_columns({"y": np.repeat(VALUES[:15], 4), "cage": np.repeat([f"c{index}" for index in range(15)], 4)})


def test_three_groups_suffice_if_each_has_every_class(read_columns):
    dataset = read_columns({"site": ["north", "south", "west"]}, groups="site")
    assert select_all(dataset, folds=5).group_names == ["north", "south", "west"]
    with pytest.raises(InputError, match="too small to split"):
        select_all(read_columns({"site": list("abcdefgh")}, groups="site"), folds=5)


def test_target_allows_at_most_200_classes(tmp_path):
    def read_classes(n_classes):
        (tmp_path / "t.csv").write_text(
            "x,y\n" + "".join(f"{row}.5,c{row % n_classes}\n" for row in range(5 * n_classes))
        )
        return read_table(tmp_path / "t.csv", target="y")

    assert len(read_classes(200).classes) == 200
    with pytest.raises(InputError, match="201 classes, which exceeds the limit of 200"):
        read_classes(201)
