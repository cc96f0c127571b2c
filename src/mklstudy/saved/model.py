"""The best model of a comparison, with everything that it needs to predict new samples."""

import json
import warnings
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mklstudy.errors import InputError
from mklstudy.files import atomic_write
from mklstudy.models.predictor import Predictor
from mklstudy.results import FORMAT_VERSION
from mklstudy.saved.coefficients import Coefficients
from mklstudy.saved.description import COEFFICIENTS_MEMBER, HEADER_MEMBER
from mklstudy.saved.fingerprints import STORED_KEYS, Fingerprints
from mklstudy.saved.versions import make_version_error, pickle_with_versions
from mklstudy.tasks import get_task
from mklstudy.tasks.base import Task
from mklstudy.tasks.calibration import Prediction
from mklstudy.user_data.new_samples import NewSamples, read_new_samples

PICKLE_MEMBER = "fitted.pickle"


@dataclass(frozen=True)
class SavedModel:
    """A fitted model. In its methods, `source` is a file or a DataFrame, and `options` go to `read_new_samples`.

    Attributes:
        model: Its name in the config.
        settings: The selected hyperparameters.
        schema: The target, the options with which the training table was read, and its column statistics.
        predictor: Predicts from encoded values.
        calibrated: False for a model of format 1, which has no probabilities.
        fingerprints: The hashes of the training samples; None for a model of format 1.
        version_mismatch: A sentence on the libraries whose installed versions differ from those that saved it, or "".
        coefficients: Those of a linear model, by column name; otherwise None.
        held_out_scores: The cross-validated scores of the training table; None if saved before version 0.3.0.
    """

    model: str
    settings: dict[str, Any]
    schema: dict[str, Any]
    predictor: Predictor
    calibrated: bool = True
    fingerprints: Fingerprints | None = None
    version_mismatch: str = ""
    coefficients: Coefficients | None = None
    held_out_scores: list[list[Any]] | None = None

    @property
    def target(self) -> str | None:
        """The name of the target column; None for a model of format 1."""
        return self.schema["target"]

    @property
    def classes(self) -> list[str]:
        """The class names, in the order of the probabilities; empty for the other tasks."""
        return self.schema["classes"]

    @property
    def task(self) -> Task:
        return get_task(self.classes, self.schema.get("task_params"))

    @property
    def columns(self) -> list[str]:
        """The names of the input columns."""
        return self.schema["columns"]

    @property
    def categories(self) -> dict[str, list[str]]:
        """The levels of each categorical column."""
        return self.schema["categories"]

    def read_samples(self, source: Any, **options: Any) -> NewSamples:
        """Read and encode `source` like the training table."""
        samples = read_new_samples(source, self.schema, **options)
        if self.version_mismatch:
            for messages in (samples.messages, samples.page_messages):
                messages.append(f"{self.version_mismatch} Its predictions may differ under other versions.")
        return samples

    def predict_values(self, values: np.ndarray) -> Prediction:
        """Predict from encoded `values`, of shape (n_samples, n_columns)."""
        try:
            prediction = self.predictor.predict(values)
        except Exception as error:  # An object of another library version can fail in any way.
            if not self.version_mismatch:
                raise
            raise make_version_error(self.version_mismatch, error) from error
        return prediction if self.calibrated else prediction._replace(probabilities=None)

    def predict(self, source: Any, **options: Any) -> np.ndarray:
        """Return each sample's class name, value or risk; "" or NaN if all its features are missing."""
        prediction, empty_mask = self._read_and_predict(source, options)
        return np.where(empty_mask, self.task.missing_prediction, self.task.decode(prediction.y_pred))

    def predict_proba(self, source: Any, **options: Any) -> np.ndarray:
        """Return calibrated probabilities, (n_samples, n_classes); NaN if all of a sample's features are missing."""
        if not self.calibrated:
            raise InputError("A model of format 1 has no probabilities. Run the comparison again.")
        self._check_method("predict_proba", "probabilities")
        (_, probabilities, _), empty_mask = self._read_and_predict(source, options)
        assert probabilities is not None
        return np.where(empty_mask[:, None], np.nan, probabilities)

    def predict_interval(self, source: Any, **options: Any) -> np.ndarray:
        """Return 90% prediction intervals, (n_samples, 2); NaN if all of a sample's features are missing."""
        self._check_method("predict_interval", "intervals")
        (_, _, bounds), empty_mask = self._read_and_predict(source, options)
        assert bounds is not None
        return np.where(empty_mask[:, None], np.nan, bounds)

    def predict_survival(self, source: Any, **options: Any) -> np.ndarray:
        """Return the survival probabilities at `task.horizon`; NaN if all of a sample's features are missing."""
        self._check_method("predict_survival", "survival probabilities")
        (_, probabilities, _), empty_mask = self._read_and_predict(source, options)
        assert probabilities is not None
        return np.where(empty_mask, np.nan, probabilities[:, -1])

    def _check_method(self, name: str, result_noun: str) -> None:
        expected = self.task.select(
            classification="predict_proba", regression="predict_interval", survival="predict_survival"
        )
        if name != expected:
            raise InputError(f"A {self.task.name} model has no {result_noun}. Use {expected}.")

    def _read_and_predict(self, source: Any, options: dict[str, Any]) -> tuple[Prediction, np.ndarray]:
        samples = self.read_samples(source, **options)
        for message in samples.messages:
            warnings.warn(message, stacklevel=3)
        return self.predict_values(samples.values), samples.empty_mask

    def save(self, path: Path) -> None:
        """Write a zip file with a JSON header and a pickle, which refers to no class of mklstudy."""
        fields = ("model", "settings", "target", "schema", "held_out_scores")
        metadata = {name: getattr(self, name) for name in fields}
        intervals = self.predictor.missing_view_intervals
        fitted = {
            "scaler": self.predictor.scaler,
            "members": [tuple(learner) for learner in self.predictor.base_learners],
            "rule": vars(self.predictor.calibrator),
            "missing_view_intervals": intervals and vars(intervals),
            "fingerprints": self.fingerprints and dict(zip(STORED_KEYS, vars(self.fingerprints).values(), strict=True)),
        }
        pickled, versions = pickle_with_versions(fitted)
        header = {"format": FORMAT_VERSION, "scikit-learn": versions.pop("sklearn")}
        header |= {"versions": versions, "about": metadata}
        # Floating-point data barely compresses, and deflating it takes half a minute per gigabyte, so test 1 MB first.
        probe = memoryview(pickled)[len(pickled) // 2 :][:1_000_000]
        is_compressible = len(zlib.compress(probe, 1)) < 0.8 * len(probe)
        with (
            atomic_write(path) as temporary_path,
            zipfile.ZipFile(temporary_path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        ):
            archive.writestr(HEADER_MEMBER, json.dumps(header))
            if self.coefficients is not None:
                archive.writestr(COEFFICIENTS_MEMBER, self.coefficients.model_dump_json(exclude_defaults=True))
            archive.writestr(PICKLE_MEMBER, pickled, zipfile.ZIP_DEFLATED if is_compressible else zipfile.ZIP_STORED)
