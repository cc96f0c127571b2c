"""The reference scores in memory, and their file.

The file has one JSON object per line: a header with the run's settings, then for each data set a line with its
fingerprints, followed by one line per model with a list of per-fold values under each key.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from mklstudy.errors import InputError
from mklstudy.evaluation.fold_scores import FoldScores
from mklstudy.evaluation.records import FitRecord, Record
from mklstudy.files import atomic_write
from mklstudy.results import FORMAT_VERSION

SHIPPED_PATH = Path(__file__).with_name("scores.jsonl")

_JSON = dict[str, Any]


class ReferenceResult(Record):
    """One model on one data set. `record` has the fit's settings and processor, and no splits."""

    record: FitRecord
    folds: list[FoldScores]


class DatasetReference(Record):
    """The reference results on one data set, by model name."""

    results: dict[str, ReferenceResult]


@dataclass(frozen=True)
class ReferenceScores:
    """The content of a reference file.

    Attributes:
        processor: The name of the processor on which the times were measured.
        options: The settings of the comparison that select the rows, and those of its protocol.
        model_settings: The settings of each model.
        fingerprints: For each data set, the result of `fingerprints.compute_fingerprints`.
        results: For each data set and model, the result of `pack_result`.
    """

    processor: str
    options: _JSON
    model_settings: dict[str, _JSON]
    fingerprints: dict[str, dict[str, str]]
    results: dict[str, dict[str, _JSON]]

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read a file that `write` wrote, or raise InputError."""
        try:
            header, *lines = map(json.loads, path.read_text(encoding="utf-8").splitlines())
            format_version = header["format"]
            scores = cls(header["processor"], header["options"], header["model_settings"], {}, {})
            for line in lines:
                if "model" in line:
                    scores.results[line["dataset"]][line["model"]] = line["result"]
                else:
                    scores.fingerprints[line["dataset"]], scores.results[line["dataset"]] = line["fingerprints"], {}
        except OSError as error:
            raise InputError(f"Cannot read the reference scores {path}: {error.strerror}.") from None
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{path} is not a file of reference scores, or it is damaged.") from None
        if format_version > FORMAT_VERSION:
            raise InputError(f"{path} has format {format_version}, which needs a newer mklstudy.")
        return scores

    def write(self, path: Path) -> None:
        lines = (json.dumps(line, separators=(",", ":")) + "\n" for line in self._iter_lines())
        with atomic_write(path) as temporary_path:
            temporary_path.write_text("".join(lines), encoding="utf-8")

    def _iter_lines(self) -> Iterator[_JSON]:
        settings = {"processor": self.processor, "options": self.options, "model_settings": self.model_settings}
        yield {"format": FORMAT_VERSION} | settings
        for dataset, results in self.results.items():
            yield {"dataset": dataset, "fingerprints": self.fingerprints[dataset]}
            yield from ({"dataset": dataset, "model": model, "result": result} for model, result in results.items())

    def unpack_result(self, dataset: str, model: str) -> ReferenceResult:
        """Invert `pack_result`."""
        packed = self.results[dataset][model]
        shared: _JSON = {"options": self.options, "settings": self.model_settings[model], "processor": self.processor}
        folds = zip(_to_rows(packed.get("folds", {})), _to_rows(packed.get("metrics", {})), strict=True)
        return ReferenceResult(
            record=FitRecord(splits=[], **shared, **packed.get("reasons", {})),
            folds=[FoldScores(**fold, metrics=metrics) for fold, metrics in folds],
        )


def pack_result(record: FitRecord, folds: list[FoldScores]) -> _JSON:
    """Return the scores of `folds` by column, or the reason why `record` has none. Only the times are rounded."""
    if not folds:
        return {"reasons": record.model_dump(include={"skip_reason", "not_applicable"}, exclude_none=True)}
    columns = _to_columns([fold.model_dump(exclude={"metrics"}) for fold in folds])
    columns |= {key: [float(f"{seconds:.3g}") for seconds in columns[key]] for key in ("cpu_seconds", "wall_seconds")}
    present = {key: values for key, values in columns.items() if any(value is not None for value in values)}
    return {"folds": present, "metrics": _to_columns([fold.metrics for fold in folds])}


def _to_columns(rows: list[_JSON]) -> dict[str, list[Any]]:
    return {key: [row.get(key) for row in rows] for key in dict.fromkeys(key for row in rows for key in row)}


def _to_rows(columns: dict[str, list[Any]]) -> list[_JSON]:
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
