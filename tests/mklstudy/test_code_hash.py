import pytest

from mklstudy import code_hash


@pytest.fixture
def hash_package(tmp_path, monkeypatch):
    """Hash a small package after writing the given files into it."""

    def clear_caches():
        for function in vars(code_hash).values():
            getattr(function, "cache_clear", lambda: None)()

    def write_and_hash(**files):
        (tmp_path / "mklstudy/inner").mkdir(parents=True, exist_ok=True)
        for name, text in ({"__init__": "", "inner__DIR__init__": ""} | files).items():
            (tmp_path / "mklstudy" / f"{name.replace('__DIR', '/')}.py").write_text(text)
        clear_caches()
        return code_hash.hash_code("mklstudy.inner.job")

    monkeypatch.setattr(code_hash, "SOURCE_ROOT", tmp_path)
    yield write_and_hash
    clear_caches()


@pytest.mark.parametrize(
    "statement",
    ["from ..helper import x", "from .. import helper", "import mklstudy.helper", "def f():\n from ..helper import x"],
)
def test_hash_follows_every_form_of_import(hash_package, statement):
    job = {"inner__DIRjob": statement}
    assert (
        hash_package(**job, helper="x = 1")
        != hash_package(**job, helper="x = 2")
        == hash_package(**job, helper="x = (2)  # Two.")
    )


def test_hash_ignores_models_declaration(hash_package):
    assert hash_package(inner__DIRjob="MODELS = {'a': 'A'}") == hash_package(inner__DIRjob="MODELS = {'a': 'B'}")


@pytest.mark.parametrize(("library", "is_hashed"), [("pyarrow.csv", True), ("lightgbm", True), ("tqdm", False)])
def test_hash_includes_versions_of_libraries_that_affect_results(hash_package, monkeypatch, library, is_hashed):
    before = hash_package(inner__DIRjob=f"import {library}")
    monkeypatch.setattr(code_hash, "version", lambda name: "999")
    assert (hash_package(inner__DIRjob=f"import {library}") != before) == is_hashed


def test_hash_ignores_corrupt_cache(hash_package, tmp_path):
    expected = hash_package(inner__DIRjob="x = 1")
    (cache_path,) = tmp_path.rglob("job.*.json")
    cache_path.write_text("{")
    assert hash_package(inner__DIRjob="x = 1") == expected
