"""The versions of the libraries whose objects a saved model contains."""

import io
import pickle
import sys
from contextlib import suppress
from importlib import import_module
from inspect import Parameter, signature
from typing import Any

from mklstudy.errors import InputError

_DISTRIBUTION_NAMES = {"sklearn": "scikit-learn"}


class _ModuleRecordingPickler(pickle.Pickler):
    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self.modules = {"numpy", "scipy", "sklearn"}

    def reducer_override(self, value: Any) -> Any:
        self.modules.add(type(value).__module__.partition(".")[0])
        return NotImplemented


def pickle_with_versions(value: Any) -> tuple[bytes, dict[str, str]]:
    """Return the pickle of `value`, and the version of each third-party top-level module that it refers to."""
    pickler = _ModuleRecordingPickler(stream := io.BytesIO())
    pickler.dump(value)
    modules = sorted(pickler.modules - sys.stdlib_module_names - {"multikernel"})  # It migrates its own formats.
    return stream.getvalue(), {module: version for module in modules if (version := _get_installed_version(module))}


def _get_installed_version(module: str) -> str | None:
    with suppress(ImportError, AttributeError):
        return str(import_module(module).__version__)
    return None


def describe_version_mismatch(saved_versions: dict[str, str]) -> str:
    """Return a sentence with both versions of each module whose installed version differs; "" if there is none."""
    phrases = [
        f"{_DISTRIBUTION_NAMES.get(module, module)} {saved} (installed: {installed or 'none'})"
        for module, saved in saved_versions.items()
        if (installed := _get_installed_version(module)) != saved
    ]
    return f"The model was saved with {', '.join(phrases)}." if phrases else ""


def make_version_error(mismatch: str, error: Exception) -> InputError:
    """Return the error for a model that raised `error` under the versions that `mismatch` describes."""
    return InputError(
        f"{mismatch} It fails here with {type(error).__name__}: {error}. "
        "Install the versions that saved it, or run the comparison again."
    )


def set_missing_parameters(estimator: Any) -> None:
    """Give `estimator` the default of each constructor parameter that the version which saved it did not have."""
    for name, parameter in signature(type(estimator)).parameters.items():
        if parameter.default is not Parameter.empty and not hasattr(estimator, name):
            setattr(estimator, name, parameter.default)
