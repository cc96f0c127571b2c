"""Read SPSS, Stata and SAS files with pyreadstat, and apply their value labels."""

import io
import re
from collections.abc import Collection
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from mklstudy.errors import InputError
from mklstudy.io.cells import casefold_name
from mklstudy.io.limits import check_shape
from mklstudy.io.sas_catalog import find_sas_catalog
from mklstudy.messages import format_examples

if TYPE_CHECKING:
    import pandas as pd

# The magic bytes of each format, and its function in pyreadstat.
_FORMATS = {
    "SPSS": (rb"\$FL[23]@", "read_sav"),
    "Stata": (rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01", "read_dta"),
    "SAS": (rb"\0{12}\xc2\xea\x81\x60", "read_sas7bdat"),
    "SAS transport": (rb"HEADER RECORD\*{7}LIB", "read_xport"),
}


def find_statistical_format(head: bytes) -> str | None:
    """Return the name of the format of a file that starts with `head`, or None if it is none of these."""
    return next((name for name, (magic, _) in _FORMATS.items() if re.match(magic, head)), None)


def read_statistical_file(
    stream: IO[bytes], path: Path, format_name: str, encoding: str | None, known_levels: Collection[str] | None
) -> tuple["pd.DataFrame", frozenset[str], tuple[str, ...]]:
    """Return the data, the names of the columns whose codes were replaced by value labels, and warnings.

    In training, a column gets its labels if all its values have one: a measurement often has a few labelled codes. For
    new samples, it gets them if any is among `known_levels`, the model's levels and classes, whichever values occur.
    """
    import pyreadstat  # Imported lazily, because it imports pandas.

    read = getattr(pyreadstat, _FORMATS[format_name][1])
    try:
        metadata = read(stream, metadataonly=True, encoding=encoding)[1]
        row_bytes = sum(metadata.variable_storage_width.values())  # A transport file does not state its row count.
        n_rows = metadata.number_rows or stream.seek(0, io.SEEK_END) // max(row_bytes, 1)
        check_shape(n_rows, metadata.number_columns)
        stream.seek(0)
        frame, metadata = read(stream, encoding=encoding)
        value_labels: dict[str, dict[Any, str]] = metadata.variable_value_labels
        if catalog_path := find_sas_catalog(path):
            catalog = pyreadstat.read_sas7bcat(catalog_path, encoding=encoding)[1].value_labels
            value_labels = {name: catalog[key] for name, key in metadata.variable_to_label.items() if key in catalog}
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise InputError(f"Cannot read {path.name!r} as {format_name}: {error}.") from None

    labelled_names, unapplied_labels = set(), []
    level_keys = set(map(casefold_name, known_levels or ()))
    for name, labels in value_labels.items():
        codes = set(frame[name].dropna()) - {""}
        is_known = any(casefold_name(label) in level_keys for label in labels.values())
        if codes <= labels.keys() if known_levels is None else is_known:
            frame[name] = frame[name].astype(object).map(lambda code, labels=labels: labels.get(code, code))
            labelled_names.add(name)
        else:
            unapplied_labels += [f"{name}: {code} = {label}" for code, label in labels.items() if code in codes]
    warning = (
        f"Columns with value labels for only some values were read as codes: {format_examples(unapplied_labels)}. "
        "List the codes of missing values in --missing, and columns of categories in --categorical."
    )
    return frame, frozenset(labelled_names), (warning,) if unapplied_labels and known_levels is None else ()
