import errno
from types import SimpleNamespace

import pytest

from multikernel import _compile_cache

SOURCES = {
    "__init__": "from multikernel import caller, other",
    "caller": "import numpy as np\nfrom multikernel.inner.callee import function",
    "inner/callee": "from multikernel import constants",
    "constants": "SIZE = 1",
    "other": "",
}


def compute_tag(root, edited=None):
    for name, text in SOURCES.items():
        path = root / "multikernel" / f"{name}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text + "\nEDITED = 1" if name == edited else text)
    return _compile_cache.compute_cache_tag(root / "multikernel/caller.py", root)


@pytest.mark.parametrize("edited", ["caller", "inner/callee", "constants", "other"])
def test_cache_tag_depends_only_on_imported_sources(edited, tmp_path):
    assert (compute_tag(tmp_path / "a") == compute_tag(tmp_path / "b", edited)) == (edited == "other")


def test_cache_tag_depends_on_cpu(tmp_path, monkeypatch):
    original_tag = compute_tag(tmp_path / "a")
    monkeypatch.setattr(_compile_cache, "_get_cpu_id", lambda: "another")
    assert compute_tag(tmp_path / "b") != original_tag


def make_dispatcher(cache_directory, save_overload):
    cache = SimpleNamespace(cache_path=cache_directory, save_overload=save_overload)
    return _compile_cache.lock_cache_writes(SimpleNamespace(_cache=cache))


def test_cache_entry_is_written_if_locking_is_unsupported(tmp_path, monkeypatch):
    def raise_no_locks(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", raise_no_locks)
    entries = {}
    make_dispatcher(tmp_path, entries.__setitem__)._cache.save_overload("signature", "code")
    assert entries == {"signature": "code"}


def test_cache_write_error_is_ignored(tmp_path):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    make_dispatcher(tmp_path, raise_disk_full)._cache.save_overload("signature", "code")


def test_cache_miss_is_logged_once(caplog):
    _compile_cache._log_compilation.cache_clear()
    dispatcher = SimpleNamespace(_cache=SimpleNamespace(load_overload={"cached": "code"}.get))
    load_overload = _compile_cache.announce_cache_misses(dispatcher)._cache.load_overload
    assert load_overload("cached", None) == "code" and not caplog.records
    assert load_overload("new", None) is None and load_overload("other", None) is None
    assert ["compiling" in record.message for record in caplog.records] == [True]
