"""The output of `mklstudy predict`, for a stub model with known predictions."""

import csv
import io
from functools import partial
from types import SimpleNamespace

import numpy as np
import openpyxl
import pytest

from mklstudy.cli import main
from mklstudy.tasks.calibration import Prediction
from mklstudy.user_data.new_samples import read_new_samples
from mklstudy.user_data.reader import read_table


@pytest.fixture
def model(tmp_path, monkeypatch):
    """A model for which x is the probability of the class +ve."""
    monkeypatch.chdir(tmp_path)
    rows = "".join(f"p{row},{row / 10},{'+ve' if row % 2 else '=ve'}\n" for row in range(10))
    (tmp_path / "train.csv").write_text("who,x,y\n" + rows)
    dataset = read_table(tmp_path / "train.csv", target="y", id="who", positive="+ve")
    saved = SimpleNamespace(
        task=dataset.task,
        read_samples=partial(read_new_samples, schema=dataset.schema),
        predict_values=lambda values: Prediction((values[:, 0] > 0.5).astype(int), np.c_[1 - values, values]),
    )
    monkeypatch.setattr("mklstudy.cli.predict.load_model", lambda path: saved)
    (tmp_path / "new.csv").write_text("x,who\n0.75,007\n,b\n0.25,c\n")
    return saved


def read_output(capsys):
    out, err = capsys.readouterr()
    return list(csv.reader(io.StringIO(out))), err


def test_predict_keeps_row_order_and_sends_messages_to_stderr(model, capsys):
    assert main(["predict", "model.zip", "new.csv"]) == 0
    table, err = read_output(capsys)
    assert table == [
        ["row", "prediction", "who", "probability_=ve", "probability_+ve"],
        ["1", "+ve", "007", "0.25", "0.75"],
        ["2", "", "b", "", ""],
        ["3", "'=ve", "c", "0.75", "0.25"],
    ]
    assert "No values in 1 row" in err


def test_predict_writes_exact_xlsx_and_does_not_overwrite(model, capsys):
    command = ["predict", "model.zip", "new.csv", "--out", "risks.xlsx"]
    assert main(command) == 0
    assert list(openpyxl.load_workbook("risks.xlsx").active.values)[1:] == [
        (1, "+ve", "007", 0.25, 0.75),
        (2, None, "b", None, None),
        (3, "=ve", "c", 0.75, 0.25),
    ]
    assert main(command) == 1
    assert "exists already" in capsys.readouterr().err


def test_predict_without_identifiers_or_probabilities(model, tmp_path, capsys):
    model.predict_values = lambda values: Prediction(np.ones(len(values), int))
    (tmp_path / "new.csv").write_text("x\n0.5\n")
    assert main(["predict", "model.zip", "new.csv"]) == 0
    assert read_output(capsys)[0] == [["row", "prediction"], ["1", "+ve"]]


def test_predict_passes_flags_to_reader(model, tmp_path, capsys):
    (tmp_path / "new.csv").write_text("x\n75\nlost\n")
    command = ["predict", "model.zip", "new.csv", "--missing", "gone,lost"]
    assert main(command) == 1
    assert "--allow-unfamiliar" in capsys.readouterr().err
    assert main([*command, "--allow-unfamiliar"]) == 0
    assert [row[1] for row in read_output(capsys)[0]] == ["prediction", "+ve", ""]
    assert main([*command, "--view-file", "rna.csv"]) == 1
    assert "NAME=FILE" in capsys.readouterr().err
