import errno
import fcntl
from pathlib import Path

import pytest

from mklstudy.cli import main
from mklstudy.errors import InputError
from mklstudy.planning.workdir import lock_workdir, remove_temporary_files


@pytest.mark.parametrize("error_number", [None, errno.ENOLCK, errno.EOPNOTSUPP])
def test_lock_workdir_is_exclusive_with_and_without_flock(error_number, tmp_path, monkeypatch):
    def raise_unsupported(*_):
        raise OSError(error_number, "flock is not supported")

    monkeypatch.chdir(tmp_path)
    if error_number:
        monkeypatch.setattr(fcntl, "flock", raise_unsupported)
    lock = lock_workdir()
    with pytest.raises(InputError, match="Another run"):
        lock_workdir()
    lock.release()
    lock_workdir().release()


@pytest.fixture
def compare_arguments(tmp_path, monkeypatch):
    """The arguments of `mklstudy compare --out .`, whose Snakemake is replaced by exit status 7."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("mklstudy.cli.compare._run_snakemake", lambda *_: 7)
    write_file("table.csv", "x,y\n" + "".join(f"{i * 37 % 101 / 7},{'ab'[i % 2]}\n" for i in range(60)))
    return ["compare", "table.csv", "--target", "y", "--models", "tree", "--out", "."]


def write_file(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


@pytest.mark.parametrize(
    "name",
    [
        "reports/report.html",
        "reports/tables/versions.csv",
        "reports/figures/rule_graph.svg",
        "reports/models/table.zip",
        "results/compare.json",
        "results/report.json",
        "results/logs/report.log",
    ],
)
def test_compare_rejects_unrelated_file_at_output_path(name, compare_arguments, capsys):
    write_file(name, "{}\n")
    assert main(compare_arguments) == 1
    assert f"{name} is not an output" in capsys.readouterr().err and Path(name).read_text() == "{}\n"


def test_compare_accepts_other_files_and_its_own_results(compare_arguments):
    for name in ("reports/notes.html", "results/counts.json", "results/written.json"):
        write_file(name, "{}\n")
    assert main(compare_arguments) == main(compare_arguments) == 7


def test_compare_rejects_second_compare_before_first_starts_jobs(compare_arguments, monkeypatch, capsys):
    def run_second_compare(*_):
        before = Path("results/compare.json").read_text()
        assert main(["compare", "other/table.csv", *compare_arguments[2:]]) == 1
        assert Path("results/compare.json").read_text() == before
        return 7

    write_file("other/table.csv", Path("table.csv").read_text().replace("x,y", "z,y"))
    monkeypatch.setattr("mklstudy.cli.compare._run_snakemake", run_second_compare)
    assert main(compare_arguments) == 7 and "Another run" in capsys.readouterr().err


def test_remove_temporary_files_keeps_unrelated_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in (".knn.0123456789ab.42.part.json", ".draft.part.txt"):
        write_file(f"results/{name}", "")
    remove_temporary_files()
    assert [path.name for path in Path("results").iterdir()] == [".draft.part.txt"]
