"""Loading of saved models of the current and earlier formats."""

import io
import warnings
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

from sklearn.exceptions import InconsistentVersionWarning

from mklstudy.errors import InputError
from mklstudy.evaluation.encoding import TableEncoder
from mklstudy.io.schema import make_legacy_schema
from mklstudy.models.custom import add_working_directories_to_path
from mklstudy.models.missing_views import MissingViewIntervals
from mklstudy.models.predictor import BaseLearner, Predictor
from mklstudy.results import read_json_member
from mklstudy.saved.description import HEADER_MEMBER, read_coefficients
from mklstudy.saved.fingerprints import STORED_KEYS, Fingerprints
from mklstudy.saved.model import PICKLE_MEMBER, SavedModel
from mklstudy.saved.versions import describe_version_mismatch, make_version_error, set_missing_parameters
from mklstudy.tasks import get_task
from multikernel import load


def load_model(path: Path | str) -> SavedModel:
    """Load a saved model. It contains a pickle, which can execute code: load only files that you trust."""
    try:
        header = read_json_member(path, HEADER_MEMBER)
        with zipfile.ZipFile(path) as archive:
            pickled = archive.read(PICKLE_MEMBER)
        coefficients = read_coefficients(path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (zipfile.BadZipFile, zlib.error, KeyError) as error:
        raise InputError(f"{path} is not a model that mklstudy has saved, or it is damaged.") from error
    mismatch = describe_version_mismatch({"sklearn": header["scikit-learn"]} | header.get("versions", {}))
    try:
        with warnings.catch_warnings(action="ignore", category=InconsistentVersionWarning):  # `mismatch` reports it.
            fitted = _unpickle(pickled)
    except Exception as error:  # Unpickling runs the code of other libraries, which can fail in any way.
        if mismatch:
            raise make_version_error(mismatch, error) from error
        raise InputError(f"{path} cannot be loaded: {error}") from error
    metadata = header["about"]
    model = _convert_format_1(metadata, *fitted) if header["format"] == 1 else _build_model(metadata, fitted)
    for learner in model.predictor.base_learners if mismatch else ():
        set_missing_parameters(learner.estimator)
    scores = metadata.get("held_out_scores")
    return replace(model, version_mismatch=mismatch, coefficients=coefficients, held_out_scores=scores)


def _unpickle(pickled: bytes) -> Any:
    classes = {("mklstudy.encoding", "Encoder"): TableEncoder}
    try:
        return load(io.BytesIO(pickled), classes=classes)
    except ModuleNotFoundError:  # The class of a custom model may be in a file in the working directory.
        add_working_directories_to_path()
        return load(io.BytesIO(pickled), classes=classes)


def _build_model(metadata: dict[str, Any], fitted: dict[str, Any]) -> SavedModel:
    schema = metadata["schema"]
    calibrator = get_task(schema["classes"], schema.get("task_params")).calibrator_class(**fitted["rule"])
    learners, intervals = [BaseLearner(*fields) for fields in fitted["members"]], fitted.get("missing_view_intervals")
    predictor = Predictor(fitted["scaler"], learners, calibrator, intervals and MissingViewIntervals(**intervals))
    hashes = fitted.get("fingerprints")
    fingerprints = Fingerprints(*(hashes[key] for key in STORED_KEYS if key in hashes)) if hashes else None
    return SavedModel(metadata["model"], metadata["settings"], schema, predictor, fingerprints=fingerprints)


def _convert_format_1(metadata: dict[str, Any], encoder: TableEncoder, estimator: Any) -> SavedModel:
    task = get_task(metadata["classes"])
    predictor = Predictor(encoder, [BaseLearner(estimator)], task.calibrator_class.make_identity(task.n_outputs))
    schema = make_legacy_schema(metadata["columns"], metadata["categories"], metadata["classes"])
    return SavedModel(metadata["model"], metadata["settings"], schema, predictor, calibrated=False)
