"""The paths of the source code and of the workflow's files, in a checkout or in an installed package."""

import os
from pathlib import Path

SOURCE_ROOT = Path(__file__).parents[1]
_PACKAGED_ROOT = SOURCE_ROOT / "mklstudy" / "pipeline"
WORKFLOW_ROOT = _PACKAGED_ROOT if _PACKAGED_ROOT.exists() else SOURCE_ROOT.parent  # The Snakefile's directory.
DEFAULT_CONFIG_PATH = WORKFLOW_ROOT / "config" / "config.yaml"
DEVIATIONS_PATH = WORKFLOW_ROOT / "docs" / "deviations.md"

INVOCATION_DIRECTORY_VARIABLE = "MKLSTUDY_INVOCATION_DIRECTORY"


def get_working_directories() -> list[Path]:
    """Return the working directory and, if `--directory` or `--out` changed it, the one in which the run started."""
    return list(dict.fromkeys([Path.cwd(), Path(os.getenv(INVOCATION_DIRECTORY_VARIABLE, "")).absolute()]))
