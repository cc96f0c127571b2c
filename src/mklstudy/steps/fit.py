"""Evaluate one model on one data set with one study's protocol."""

from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from mklstudy.datasets.storage import load_dataset
from mklstudy.evaluation.records import FitRecord
from mklstudy.hardware import get_processor_name
from mklstudy.models.definition import MissingDependencyError, preload_model
from mklstudy.studies.recording import SizeLimitExceededError
from mklstudy.tasks.base import NotApplicableError


def load(*, protocol: str, model: str, warm_up: list[str], **_: Any) -> None:
    """Import the job's code and call its `warm_up` functions, so that the recorded times exclude both."""
    resolve_name(protocol)
    resolve_name(model)
    for function in warm_up:
        resolve_name(function)()


def run(
    *,
    data: Path,
    protocol: str,
    options: dict[str, Any],
    model: str,
    settings: dict[str, Any],
    warm_up: list[str],
    threads: int = 1,
    output: Path,
) -> None:
    """`protocol` and `model` name functions, as "module:function"; `options` and `settings` are their arguments."""
    fields: dict[str, Any] = {"splits": []}
    fit = resolve_name(model)
    try:
        preload_model(fit, settings)
        fields["splits"] = resolve_name(protocol)(load_dataset(data), fit, settings, threads, **options)
    except (SizeLimitExceededError, MissingDependencyError) as error:
        fields["skip_reason"] = str(error)
    except NotApplicableError as error:
        fields["not_applicable"] = str(error)
    FitRecord(options=options, settings=settings, processor=get_processor_name(), threads=threads, **fields).write(
        output
    )
