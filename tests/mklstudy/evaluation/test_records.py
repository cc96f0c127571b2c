import json

from mklstudy.evaluation.records import FitRecord
from mklstudy.results import FORMAT_VERSION

STORED_SPLIT = {
    "split": "2.1",
    "train_rows": 8,
    "features": None,
    "chosen": {"C": 1.0},
    "inner_score": None,
    "tuning_fits": 0,
    "cpu_seconds": 0.5,
    "wall_seconds": 0.75,
    "warnings": [],
    "rows": [3, 5],
    "truth": [0, 1],
    "predicted": [1, 1],
    "scores": [0.625, 0.875],
    "weights": [[0.25, 0.75]],
    "history": [],
    "level": 2,
}


def test_fit_record_round_trip_preserves_json_keys(tmp_path):
    stored, path = {"format": 2, "left_out": "too slow", "splits": [STORED_SPLIT]}, tmp_path / "fit.json"
    path.write_text(json.dumps(stored))
    record = FitRecord.read(path)
    assert (record.skip_reason, record.splits[0].repeat, record.splits[0].y_true.tolist()) == ("too slow", 2, [0, 1])
    record.write(path)
    assert json.loads(path.read_text()) == stored | {"format": FORMAT_VERSION}
