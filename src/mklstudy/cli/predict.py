"""`mklstudy predict`: writes a saved model's predictions for new samples, with their probabilities or intervals."""

import sys
from pathlib import Path
from typing import Any

from mklstudy.analysis.prediction_table import format_prediction_rows, make_id_column
from mklstudy.errors import InputError
from mklstudy.files import atomic_write
from mklstudy.saved import load_model
from mklstudy.spreadsheet import format_csv, format_xlsx


def predict(model: Path, file: Path, out: Path | None, **options: Any) -> int:
    """Write one row per row of `file` to `out` or stdout, and messages to stderr. `options` go to the reader."""
    if out is not None and out.exists():
        raise InputError(f"{out} exists already. Choose a new file with --out.")
    saved = load_model(model)
    samples = saved.read_samples(file, **options)
    has_values = ~samples.empty_mask
    if not has_values.any():
        raise InputError(f"No row of {file.name} has a value in any column that the model uses.")
    for message in samples.messages:
        print(message, file=sys.stderr)
    prediction = saved.predict_values(samples.values[has_values])
    rows = format_prediction_rows(prediction, saved.task, has_values, make_id_column(samples.id_column, samples.ids))
    content = format_xlsx(rows) if out and out.suffix.lower() == ".xlsx" else format_csv(rows).encode()
    if out is None:
        sys.stdout.buffer.write(content)
    else:
        with atomic_write(out, overwrite=False) as temporary_path:
            temporary_path.write_bytes(content)
    return 0
