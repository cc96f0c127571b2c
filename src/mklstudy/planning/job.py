"""One job of the workflow, and the hash that names its output."""

import hashlib
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

from mklstudy.code_hash import hash_code
from mklstudy.planning.resources import CostEstimate

_UPSTREAM_RULES = ("search", "download", "prepare", "derive", "verify_reference", "compile")


@dataclass(frozen=True, eq=False)
class Job:
    """One execution of a rule, which calls the step of the same name.

    Attributes:
        key: The wildcard value that identifies the job; usually a hash that is part of `output`.
        title: The job's name in messages.
        arguments: The keyword arguments of the step's `run`, except `output` and `threads`.
        dependencies: The jobs whose outputs it reads.
    """

    rule: str
    key: str
    title: str
    output: str
    arguments: dict[str, Any] = field(default_factory=dict)
    dependencies: list["Job"] = field(default_factory=list)
    estimate: CostEstimate = field(default_factory=CostEstimate)

    @property
    def priority(self) -> int:
        """Highest for the jobs that the fits depend on, and otherwise the estimated seconds."""
        return round(self.estimate.seconds) + (10**6 if self.rule in _UPSTREAM_RULES else 0)

    @property
    def log(self) -> str:
        return str("results/logs" / PurePosixPath(self.output).relative_to("results").with_suffix(".log"))

    @property
    def last_output(self) -> str:
        """The file that the job writes last: `output`, or the metadata file of a data set."""
        return self.output.replace(".npz", ".json")


def make_job(
    rule: str,
    title: str,
    path: str,
    arguments: dict[str, Any],
    dependencies: list[Job],
    estimate: CostEstimate,
    *,
    functions: Iterable[str] = (),
    extra_hash: Any = None,
) -> Job:
    """Return a job whose output is results/`path`, with the job's key inserted before the suffix.

    The key is a hash of `path`, `arguments`, `extra_hash`, and the code of the step and of `functions`, which are
    the "module:function" paths that the step imports at run time.
    """
    key = make_key(path, arguments, hash_code(f"mklstudy.steps.{rule}", *functions), extra_hash)
    stem, suffix = path.rsplit(".", 1)
    return Job(rule, key, title, f"results/{stem}.{key}.{suffix}", arguments, dependencies, estimate)


def make_key(*values: Any) -> str:
    """Return a short hash of JSON-serializable values."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:12]


def slugify(name: str) -> str:
    """Return a path-safe form of `name` that is distinct for distinct names."""
    if re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,59}", name):
        return name
    return f"{re.sub('[^a-z0-9]+', '_', name.lower()).strip('_')[:40] or 'table'}-{make_key(name)[:6]}"
