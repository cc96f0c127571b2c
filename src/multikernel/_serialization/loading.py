"""Loading of pickle and joblib files written by this release or an earlier one."""

import pickle
from collections.abc import Mapping
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import IO, Any

from joblib import numpy_pickle, numpy_pickle_utils

from multikernel._serialization.migration import MOVED_CLASSES, REMOVED_CLASSES, LegacyObject


def load(file: str | PathLike[str] | IO[bytes], *, classes: Mapping[tuple[str, str], type] | None = None) -> Any:
    """Load a `pickle` or `joblib` file that may contain estimators of this release or an earlier one.

    Unpickling can execute arbitrary code: load only files that you trust.

    Parameters
    ----------
    file : path or binary file object
        The file to load.
    classes : dict, optional
        For your own classes that have moved, maps the stored (module, name) to the class to use.
    """
    content = Path(file).read_bytes() if isinstance(file, str | PathLike) else file.read()
    # joblib has no public API for remapping classes, so this uses its decompressor and unpickler directly.
    with numpy_pickle_utils._validate_fileobject_and_memmap(BytesIO(content), "") as (stream, _):
        try:
            return _Unpickler(stream, classes or {}).load()
        except (pickle.UnpicklingError, EOFError, LookupError) as error:
            raise pickle.UnpicklingError(f"{file} is not a pickle, or it is corrupted.") from error


class _Unpickler(numpy_pickle.NumpyUnpickler):
    """Reads both standard and joblib pickles, and resolves the class names of earlier releases."""

    def __init__(self, stream: IO[bytes], classes: Mapping[tuple[str, str], type]) -> None:
        super().__init__("", stream, ensure_native_byte_order=True)
        self.classes = dict.fromkeys(REMOVED_CLASSES, LegacyObject) | dict(classes)

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) in self.classes:
            return self.classes[module, name]
        return super().find_class(MOVED_CLASSES.get((module, name), module), name)
