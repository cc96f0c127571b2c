"""Locate the catalog with the value labels of a SAS data set. The workflow tracks it as an input file."""

from pathlib import Path

CATALOG_SUFFIX = ".sas7bcat"


def find_sas_catalog(path: Path) -> Path | None:
    """Return NAME.sas7bcat or formats.sas7bcat in the directory of `path`, if that is a file NAME.sas7bdat."""
    name, extension, _ = path.name.partition(".sas7bdat")
    candidates = [path.with_name(stem + CATALOG_SUFFIX) for stem in (name, "formats")] if extension else []
    return next(filter(Path.is_file, candidates), None)
