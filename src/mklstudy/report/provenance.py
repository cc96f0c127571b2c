"""The provenance of a report: its data, code, packages, hardware and config."""

import hashlib
import os
import platform
import re
import shutil
import subprocess
from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import psutil
import yaml
from markupsafe import Markup

from mklstudy import __version__
from mklstudy.code_hash import PACKAGES
from mklstudy.datasets.catalog import CATALOG
from mklstudy.paths import DEVIATIONS_PATH, SOURCE_ROOT, WORKFLOW_ROOT
from mklstudy.registry import DERIVED_DATASETS
from mklstudy.report.fragment import Fragment
from mklstudy.report.published import select_deviations
from mklstudy.report.tables import Cell
from mklstudy.results import FORMAT_VERSION, read_result

_DEPENDENCIES = (
    "snakemake", "numpy", "scipy", "scikit-learn", "imbalanced-learn", "lightgbm", "numba", "pandas", "matplotlib",
)  # fmt: skip
_ABSOLUTE_DIRECTORY = re.compile(r"""(?<![^\s'"(=])/(?:[^\s/]+/)+""")
_URL_USERINFO_AND_QUERY = re.compile(r"(?<=://)[^/\s]*@|\?\S*")


def redact_urls(text: str) -> str:
    """Remove the user information and the query, which may hold passwords or tokens, from the URLs in `text`."""
    return _URL_USERINFO_AND_QUERY.sub("", text)


def redact_message(text: str) -> str:
    """Apply `redact_urls` to an error message, and shorten its absolute paths to their last component."""
    return _ABSOLUTE_DIRECTORY.sub("…/", redact_urls(text))


def _shorten_paths(value: Any) -> Any:
    """Shorten each absolute path in the JSON data `value` to its last component."""
    if isinstance(value, dict):
        return {key: _shorten_paths(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_shorten_paths, value))
    return f"…/{Path(value).name}" if isinstance(value, str) and Path(value).is_absolute() else value


def add_data_table(fragment: Fragment, metadata_paths: Mapping[str, str], origins: Mapping[str, str]) -> Markup:
    """Add a table of every data file with its hash, origin and citation.

    `metadata_paths` is keyed by dataset name. `origins` has the URL or directory of each downloaded source.
    """
    rows = []
    for name, path in metadata_paths.items():
        source = DERIVED_DATASETS.get(name, (name,))[0]
        origin = origins.get(source, "bundled" if source in CATALOG else "your file")
        origin = "data_dirs" if Path(origin).is_absolute() else redact_urls(origin)
        citation = CATALOG[source].citation if source in CATALOG else ""
        for index, file in enumerate(read_result(path)["files"] if Path(path).exists() else []):
            digest = Cell(file["sha256"], {"": file["sha256"]}, css_class="hash")
            row = {"Data set": name, "File": file["name"], "SHA-256": digest, "From": origin}
            rows.append(row | {"Credit": "" if index else citation})
    return fragment.add_table("data_files", "Every data file that this run read.", rows)


def add_deviation_tables(fragment: Fragment, sections: Mapping[str, Fragment]) -> dict[str, Markup]:
    """Add the rows of docs/deviations.md that apply to the scores of `sections`, and return the HTML by study."""
    tables = {}
    for section in DEVIATIONS_PATH.read_text(encoding="utf-8").split("\n## ")[1:]:
        heading, *lines = section.replace("`", "").splitlines()
        study = heading.removeprefix("Study ")
        cells = [[cell.strip() for cell in line.strip("|").split("|")] for line in lines if line.startswith("| ")]
        if study in sections:
            names = {score[key] for score in sections[study].scores for key in ("dataset", "model")}
            rows = select_deviations((dict(zip(cells[0], row, strict=True)) for row in cells[1:]), names)
            tables[study] = fragment.add_table(f"{study}_deviations", f"{heading}.", rows)
    return tables


def add_version_table(fragment: Fragment, processors: Collection[str]) -> Markup:
    """Add a table of the code and package versions and the hardware."""
    modules = sorted(file for package in PACKAGES for file in (SOURCE_ROOT / package).rglob("*.py"))
    code_hash = hashlib.sha256(b"".join(module.read_bytes() for module in modules)).hexdigest()[:12]
    versions = {
        "Rendered": f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        "mklstudy": f"{__version__}, {_describe_commit()}code hash {code_hash}, result format {FORMAT_VERSION}",
        "Python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        **{package: _get_package_version(package) for package in _DEPENDENCIES},
        "Processors of the fits": "; ".join(sorted(processors)),
        "This machine": f"{os.cpu_count()} cores, {psutil.virtual_memory().total / 2**30:.0f} GiB of memory",
    }
    rows = [{"What": component, "Version": text} for component, text in versions.items()]
    return fragment.add_table("versions", "The code, packages and hardware.", rows)


def _get_package_version(package: str) -> str:
    try:
        return version(package)
    except PackageNotFoundError:  # A job's conda environment may not include Snakemake.
        return "not in this environment"


def _describe_commit() -> str:
    """Return "commit NAME, " in a git checkout, otherwise an empty string."""
    if not ((WORKFLOW_ROOT / ".git").exists() and shutil.which("git")):
        return ""
    command = ["git", "-C", str(WORKFLOW_ROOT), "describe", "--always", "--dirty"]
    commit = subprocess.run(command, capture_output=True, text=True).stdout.strip()
    return f"commit {commit}, " if commit else ""


def format_config(config: dict[str, Any]) -> str:
    """Return `config` as YAML. Reports get shared, so it has no absolute path, and no credentials in source URLs."""
    sources = {name: [redact_urls(url) for url in urls] for name, urls in config["sources"].items()}
    redacted = _shorten_paths(config | {"sources": sources})
    return yaml.safe_dump(redacted, sort_keys=False, default_flow_style=None, allow_unicode=True, width=100)
