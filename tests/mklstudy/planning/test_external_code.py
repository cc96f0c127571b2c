from importlib import invalidate_caches

import pytest

from mklstudy.planning import external_code


@pytest.fixture
def hash_model(tmp_path, monkeypatch):
    """Write the given modules to a directory on `sys.path`, and hash `own_model:Model`."""

    def write_and_hash(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text)
        invalidate_caches()
        external_code._inspect_package.cache_clear()
        return external_code.hash_external_code.__wrapped__("own_model:Model")

    monkeypatch.syspath_prepend(tmp_path)
    return write_and_hash


@pytest.mark.parametrize(
    "statement",
    [
        "import own_package.inner",
        "from own_package import inner",
        "def fit():\n    from own_package.inner import value",
        "import importlib\ninner = importlib.import_module('own_package.inner')",
    ],
)
def test_hash_external_code_follows_transitive_imports(hash_model, statement):
    files = {
        "own_model.py": f"raise RuntimeError\n{statement}",
        "own_package/inner.py": "import absent_module, own_model\nfrom own_constants import value",
        "own_constants.py": "value = 1",
    }
    before = hash_model(files)
    assert hash_model({"own_constants.py": "value = 1  # One.", "own_unused.py": "value = 3"}) == before
    assert before != hash_model({"own_constants.py": "value = 2"}) != hash_model({"own_constants.py": "value = ("})


def test_hash_external_code_includes_versions_of_imported_libraries(hash_model, monkeypatch):
    before = hash_model({"own_model.py": "import numpy"})
    monkeypatch.setattr(external_code, "_identify_distribution", lambda name: f"{name}==999")
    assert hash_model({}) != before
