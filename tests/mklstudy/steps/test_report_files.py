from pathlib import Path

import pytest

from mklstudy.errors import InputError
from mklstudy.files import atomic_write
from mklstudy.results import write_result
from mklstudy.steps._report_files import write_report_files


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read_contents():
    return sorted(path.read_bytes() for path in Path("reports").rglob("[!.]*.*"))


def test_write_report_files_replaces_own_files_and_keeps_models():
    write_report_files({"report.html": b"old", "tables/stale.csv": b"stale", "models/a.zip": b"old model"})
    write_report_files({"report.html": b"new"})
    assert read_contents() == [b"new", b"old model"]
    write_report_files({"models/a.zip": b"new model"})
    assert read_contents() == [b"new model"]


def test_write_report_files_rejects_unrelated_file():
    write_report_files({"report.html": b"old"})
    Path("reports/other.csv").write_bytes(b"unrelated")
    with pytest.raises(InputError, match=r"other\.csv is not an output"):
        write_report_files({"report.html": b"new", "other.csv": b"table"})
    assert read_contents() == [b"old", b"unrelated"]


def test_write_report_files_backs_up_modified_files():
    write_report_files({"report.html": b"old", "stale.csv": b"stale"})
    Path("reports/report.html").write_bytes(b"edited report")
    Path("reports/stale.csv").write_bytes(b"edited table")
    write_report_files({"report.html": b"new"})
    assert read_contents() == [b"edited report", b"edited table", b"new"]


def test_write_report_files_migrates_legacy_manifest():
    write_result(Path("results/written.json"), {"names": ["report.html"]})
    Path("reports").mkdir()
    Path("reports/report.html").write_bytes(b"old")
    write_report_files({"report.html": b"new"})
    assert read_contents() == [b"new"] and not Path("results/written.json").exists()


def test_atomic_write_without_overwrite_keeps_concurrently_created_file():
    with pytest.raises(FileExistsError), atomic_write(Path("reports/a.csv"), overwrite=False) as temporary_path:
        temporary_path.write_bytes(b"second")
        Path("reports/a.csv").write_bytes(b"first")
    assert read_contents() == [b"first"]
