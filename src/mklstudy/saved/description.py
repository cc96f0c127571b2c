"""What a saved model is, which is read from its file without unpickling it."""

import zipfile
from pathlib import Path
from typing import Any, NamedTuple

from mklstudy.results import read_json_member
from mklstudy.saved.coefficients import Coefficients

HEADER_MEMBER, COEFFICIENTS_MEMBER = "model.json", "coefficients.json"


class ModelDescription(NamedTuple):
    """A saved model.

    Attributes:
        model: Its name in the config.
        settings: The hyperparameters that tuning on all samples selected, which can differ from every fold's.
        coefficients: None unless the model is linear and was saved by version 0.3.0 or later.
    """

    model: str
    settings: dict[str, Any]
    coefficients: Coefficients | None


def read_description(path: Path | str) -> ModelDescription:
    """Return the description of the saved model at `path`."""
    metadata = read_json_member(path, HEADER_MEMBER)["about"]
    return ModelDescription(metadata["model"], metadata["settings"], read_coefficients(path))


def read_coefficients(path: Path | str) -> Coefficients | None:
    """Return the coefficients in the saved model at `path`, if it has any."""
    with zipfile.ZipFile(path) as archive:
        if COEFFICIENTS_MEMBER not in archive.namelist():
            return None
        return Coefficients.model_validate_json(archive.read(COEFFICIENTS_MEMBER))
