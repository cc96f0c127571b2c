"""A hash of a custom model's code and of all that it imports, computed without importing it."""

import ast
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.metadata import distribution, packages_distributions
from importlib.util import find_spec
from pathlib import Path

from mklstudy.code_hash import hash_syntax_tree
from mklstudy.files import compute_sha256
from mklstudy.planning.job import make_key

_get_distributions_by_package = cache(packages_distributions)


@cache
def hash_external_code(object_path: str) -> list[str]:
    """Identify the top-level package or module of a "module:name" path, and its transitive imports."""
    identifiers: dict[str, list[str]] = {}
    pending = [object_path.partition(":")[0]]
    while pending:
        package = pending.pop().partition(".")[0]
        if package and package not in identifiers and package not in sys.stdlib_module_names:
            identifiers[package], imports = _inspect_package(package)
            pending += imports
    return sorted(f"{package}={make_key(values)}" for package, values in identifiers.items() if values)


@cache
def _inspect_package(package: str) -> tuple[list[str], list[str]]:
    """Return the versions of an installed package, or else the hashes of its source files and their imports."""
    try:
        spec = find_spec(package)
    except ValueError:  # A module without `__spec__`, such as `__main__`.
        spec = None
    if spec is None:
        return [], []
    roots = [Path(root) for root in spec.submodule_search_locations or [spec.origin or ""]]
    if all({"site-packages", "dist-packages"} & set(root.parts) for root in roots) and (
        names := _get_distributions_by_package().get(package)
    ):
        return sorted(map(_identify_distribution, names)), []
    paths = [path for root in roots for path in (root.rglob("*.py") if spec.submodule_search_locations else [root])]
    modules = [_inspect_file(path) for path in sorted(paths) if path.is_file()]
    return [digest for digest, _ in modules], [name for _, imports in modules for name in imports]


def _identify_distribution(name: str) -> str:
    """Return the version. A reinstallation from a directory or URL may keep it, so its files' hashes are added."""
    installed = distribution(name)
    record = installed.read_text("RECORD") if installed.read_text("direct_url.json") else None
    return f"{name}=={installed.version} {record or ''}"


def _inspect_file(path: Path) -> tuple[str, list[str]]:
    """Return the hash of a module and its absolute imports. Relative imports stay within the hashed package."""
    with suppress(SyntaxError, ValueError):  # An extension module, or invalid code that only its job should report.
        tree = ast.parse(path.read_bytes())
        return hash_syntax_tree(tree), list(_find_absolute_imports(tree))
    return compute_sha256(path), []


def _find_absolute_imports(tree: ast.Module) -> Iterator[str]:
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=aliases):
                yield from (alias.name for alias in aliases)
            case ast.ImportFrom(module=str(name), level=0):
                yield name
            case ast.Call(
                func=ast.Name(id=function) | ast.Attribute(attr=function), args=[ast.Constant(str(name)), *_]
            ):
                if function in ("import_module", "__import__"):
                    yield name
