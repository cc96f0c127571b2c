"""Imports run one way: a layer imports only itself and the layers before it."""

import ast
from graphlib import TopologicalSorter

import pytest

from mklstudy.paths import SOURCE_ROOT

LAYERS = {
    "multikernel": [
        "_validation _serialization _compile_cache _jit _threads memory",
        "kernels _kernels",
        "_preprocessing duplicates survival",
        "_svm gating weighting",
        "_gp _forest",
        "_estimators forest preparation",
        "plots",
    ],
    "mklstudy": [
        "errors fields files hardware imports paths parallel registry results",
        "code_hash compression messages spreadsheet",
        "io",
        "tasks",
        "datasets",
        "quality_checks",
        "user_data",
        "evaluation",
        "reference",
        "models",
        "saved",
        "report",
        "studies tasks.panels tasks.survival_plots",
        "analysis tasks.findings",
        "config",
        "benchmark",
        "steps",
        "planning",
        "cli reference.__main__",
        "__main__",
    ],
}


def get_module_name(path):
    return ".".join(path.relative_to(SOURCE_ROOT).with_suffix("").parts).removesuffix(".__init__")


PATHS = {get_module_name(path): path for package in LAYERS for path in (SOURCE_ROOT / package).rglob("*.py")}


def find_imports(module):
    imports = set()
    for node in ast.walk(ast.parse(PATHS[module].read_bytes())):
        if isinstance(node, ast.Import):
            imports |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{module} has a relative import."
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            imports |= {name if name in PATHS else node.module for name in names}
    return imports


IMPORTS = {module: find_imports(module) for module in PATHS}


def get_layer_index(module):
    """Return the index of the layer that lists the longest prefix of `module`."""
    package, *parts = module.split(".")
    index_by_prefix = {prefix: index for index, layer in enumerate(LAYERS[package]) for prefix in layer.split()}
    return index_by_prefix.get(".".join(parts[:2]), index_by_prefix[parts[0]])


@pytest.mark.parametrize("package", LAYERS)
def test_imports_follow_layer_order(package):
    modules = {module for module in PATHS if module.startswith(f"{package}.")}
    edges = [(module, imported) for module in modules for imported in IMPORTS[module] & modules]
    assert [edge for edge in edges if get_layer_index(edge[1]) > get_layer_index(edge[0])] == []


def test_imports_have_no_cycle():
    graph = {module: IMPORTS[module] & set(PATHS) for module in PATHS}
    assert len(list(TopologicalSorter(graph).static_order())) == len(PATHS)


def test_library_is_independent_and_study_uses_only_its_public_modules():
    for module, imports in IMPORTS.items():
        forbidden = ("mklstudy", "snakemake") if module.startswith("multikernel") else ("multikernel._",)
        assert not [name for name in imports if name.startswith((*forbidden, "unittest"))], module
