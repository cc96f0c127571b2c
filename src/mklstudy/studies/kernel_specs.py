"""Parsing of the config's kernel names, such as "rbf 0.5". multikernel estimates their scales from the training set."""

from collections.abc import Iterable, Sequence
from typing import Any

from mklstudy.models.training import KernelSpec


def resolve_kernel_names(settings: dict[str, Any], views: Iterable[str]) -> dict[str, Any]:
    """Replace the names in `settings["kernels"]` by `KernelSpec`s, for each of `views` if `settings["per_view"]`."""
    if "kernels" not in settings:
        return settings
    resolved = {key: value for key, value in settings.items() if key != "per_view"}
    kernel_views: Sequence[str | None] = (list(views) if settings.get("per_view") else []) or [None]
    return resolved | {"kernels": [_parse_kernel(name, view) for view in kernel_views for name in settings["kernels"]]}


def _parse_kernel(name: str, view: str | None) -> KernelSpec:
    kind, _, parameter = name.partition(" ")
    if kind == "polynomial":
        return KernelSpec("polynomial", name, {"degree": int(parameter)}, view)
    if kind == "rbf":
        return KernelSpec("rbf", name, {"width": float(parameter)}, view)
    return KernelSpec("linear", name, {}, view)
