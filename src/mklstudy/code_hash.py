"""A hash of the code that a job runs, which ignores comments, docstrings and formatting."""

import ast
import hashlib
import json
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, packages_distributions, version
from importlib.util import cache_from_source, resolve_name
from pathlib import Path
from typing import NamedTuple

from mklstudy.files import atomic_write
from mklstudy.paths import SOURCE_ROOT

PACKAGES = ("mklstudy", "multikernel")

# The libraries that cannot change a result. The version of any other library is part of the hash.
_UNHASHED = {"filelock", "joblib", "psutil", "pydantic", "requests", "threadpoolctl", "tqdm", "xopen", "yaml"}
# The distributions that an import depends on, unless that is only the distribution of the same name.
_DISTRIBUTIONS = {
    "arff": ("liac-arff",),
    "scipy": ("numpy", "scipy"),
    "sklearn": ("numpy", "scipy", "scikit-learn"),
    "sksurv": ("scikit-survival",),
    "imblearn": ("numpy", "scipy", "scikit-learn", "imbalanced-learn"),
}


class _ParsedModule(NamedTuple):
    digest: str
    imports: list[tuple[str, str | None]]  # (module, imported name), including the imports inside functions.


@cache
def hash_code(*functions: str) -> str:
    """Hash the modules of these "module:function" paths, their transitive imports, and the libraries' versions."""
    modules = {module: _parse_module(module) for module in find_module_dependencies(*functions)}
    packages = {source.partition(".")[0] for parsed in modules.values() for source, _ in parsed.imports}
    libraries = packages - {*PACKAGES, *_UNHASHED, *sys.stdlib_module_names}
    entries = {_format_version(name) for library in libraries for name in _DISTRIBUTIONS.get(library, (library,))}
    entries |= {f"{module}={parsed.digest}" for module, parsed in modules.items()}
    return hashlib.sha256(" ".join(sorted(entries)).encode()).hexdigest()


@cache
def find_module_dependencies(*functions: str) -> frozenset[str]:
    """Return the project's modules that these "module:function" paths depend on, transitively."""
    visited, pending = set(), [function.partition(":")[0] for function in functions]
    while pending:
        if (module := pending.pop()) not in visited:
            visited.add(module)
            pending += [_find_defining_module(source, name) for source, name in _get_project_imports(module)]
    return frozenset(visited)


def _get_project_imports(module: str) -> list[tuple[str, str | None]]:
    return [(source, name) for source, name in _parse_module(module).imports if source.partition(".")[0] in PACKAGES]


@cache
def _format_version(distribution: str) -> str:
    try:
        return f"{distribution}=={version(distribution)}"
    except PackageNotFoundError:  # An optional library, or one whose distribution has another name.
        return f"{distribution}=={[version(name) for name in packages_distributions().get(distribution, [])]}"


@cache
def _find_defining_module(module: str, name: str | None) -> str:
    """Follow a package's re-export of `name`, so that the package's other exports stay out of the hash."""
    if name is None or _get_source_path(module).name != "__init__.py":
        return module
    if _get_source_path(f"{module}.{name}").exists():
        return f"{module}.{name}"
    sources = [source for source, imported in _get_project_imports(module) if imported == name]
    return _find_defining_module(sources[0], name) if sources else module


@cache
def _get_source_path(module: str) -> Path:
    path = SOURCE_ROOT.joinpath(*module.split("."))
    return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")


@cache
def _parse_module(module: str) -> _ParsedModule:
    """Return the result of `_parse_source`, cached beside the bytecode under a hash of the source and of this file."""
    path = _get_source_path(module)
    source, cache_path = path.read_bytes(), Path(cache_from_source(str(path))).with_suffix(".json")
    key = hashlib.sha256(Path(__file__).read_bytes() + module.encode() + source).hexdigest()
    with suppress(OSError, ValueError, KeyError):
        return _ParsedModule(*json.loads(cache_path.read_bytes())[key])
    parsed = _parse_source(source, path)
    with suppress(OSError), atomic_write(cache_path) as temporary_path:
        temporary_path.write_text(json.dumps({key: parsed}))
    return parsed


def _parse_source(code: bytes, path: Path) -> _ParsedModule:
    tree, package = ast.parse(code, path), ".".join(path.parent.relative_to(SOURCE_ROOT).parts)
    tree.body = [node for node in tree.body if not _is_models_declaration(node)]
    imports: list[tuple[str, str | None]] = []
    for node in _walk_statements(tree):
        if isinstance(node, ast.Import):
            imports += [(alias.name, None) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            imports += [(source, alias.name) for alias in node.names]
    return _ParsedModule(hash_syntax_tree(tree), imports)


def hash_syntax_tree(tree: ast.Module) -> str:
    """Remove the docstrings from `tree`, and return its hash."""
    for node in _walk_statements(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node) is not None:
            del node.body[0]
    return hashlib.sha256(ast.dump(tree).encode()).hexdigest()


def _is_models_declaration(node: ast.AST) -> bool:
    """Return True for a model module's `MODELS = …`, whose labels, colours and cost estimates affect no result."""
    return isinstance(node, ast.Assign) and getattr(node.targets[0], "id", None) == "MODELS"


def _walk_statements(node: ast.AST) -> Iterator[ast.AST]:
    """Like `ast.walk`, but faster because it skips expressions."""
    yield node
    for field in ("body", "orelse", "finalbody", "handlers", "cases"):
        for child in getattr(node, field, ()):
            yield from _walk_statements(child)
