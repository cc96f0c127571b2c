"""A step as a process: its command line, its exit status, and the error message at the end of its log."""

import argparse
import faulthandler
import inspect
import json
import os
import subprocess
import sys
import traceback
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from types import ModuleType, UnionType
from typing import Any, get_args, get_origin

from mklstudy.errors import InputError
from mklstudy.imports import suspend_gc
from mklstudy.paths import SOURCE_ROOT

FAILURE_PREFIX = "Failed: "


def limit_library_threads() -> None:
    """Limit the numeric libraries to one thread, before their import. BLAS results depend on the thread count."""
    libraries = ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMBA", "NUMEXPR")
    os.environ.update({f"{library}_NUM_THREADS": "1" for library in libraries}, VECLIB_MAXIMUM_THREADS="1")


def format_arguments(arguments: Mapping[str, Any]) -> list[str]:
    """Return the flags that `load_step` parses. A list becomes one word per item; anything but a string is JSON."""
    words = []
    for name, value in arguments.items():
        words.append(f"--{name.replace('_', '-')}")
        for item in value if isinstance(value, list) else [value]:
            words.append(item if isinstance(item, str) else json.dumps(item, separators=(",", ":")))
    return words


def load_step(argv: Sequence[str]) -> tuple[ModuleType, dict[str, Any]]:
    """Import the step `argv[0]`, parse the other arguments by the annotations of its `run`, and call its `load`."""
    step = import_module(f"mklstudy.steps.{argv[0]}")
    parser = argparse.ArgumentParser(f"python -m mklstudy.steps {argv[0]}", description=step.__doc__)
    for name, parameter in inspect.signature(step.run).parameters.items():
        is_optional = isinstance(parameter.annotation, UnionType)
        value_type = get_args(parameter.annotation)[0] if is_optional else parameter.annotation
        is_list = get_origin(value_type) is list
        item_type = get_args(value_type)[0] if is_list else value_type
        parser.add_argument(
            f"--{name.replace('_', '-')}",
            type=item_type if item_type in (str, Path) else json.loads,
            nargs="*" if is_list else None,
            required=parameter.default is parameter.empty,
            default=parameter.default,
        )
    arguments = vars(parser.parse_args(argv[1:]))
    if hasattr(step, "load"):
        step.load(**arguments)
    return step, arguments


def run_step(argv: Sequence[str]) -> int:
    """Run a step in this process, and return its exit status."""
    faulthandler.enable()
    status = 1
    try:
        with suspend_gc():
            step, arguments = load_step(argv)
        step.run(**arguments)
        status = 0
    except KeyboardInterrupt:
        status = 130
    except Exception as error:
        cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        with suppress(OSError):
            print(traceback.format_exc() + FAILURE_PREFIX + " ".join(cause.split()), file=sys.stderr)
    with suppress(OSError):
        sys.stdout.flush()
        sys.stderr.flush()
    return status


def launch_step(rule: str, arguments: Mapping[str, Any], log: str) -> bool:
    """Run a step in a subprocess whose stdout and stderr go to `log`. Return True if it succeeds."""
    command = [sys.executable, "-P", "-m", "mklstudy.steps", rule, *format_arguments(arguments)]
    Path(log).parent.mkdir(parents=True, exist_ok=True)
    with Path(log).open("wb") as stream:
        environment = os.environ | {"PYTHONPATH": build_python_path()}
        return subprocess.run(command, stdout=stream, stderr=stream, env=environment).returncode == 0


def build_python_path() -> str:
    """Return the PYTHONPATH with which a job imports this copy of the code."""
    entries = [str(SOURCE_ROOT), *os.getenv("PYTHONPATH", "").split(os.pathsep)]
    return os.pathsep.join(dict.fromkeys(filter(None, entries)))
