"""After any fault, the next run gives the scores of the reference run and repeats no finished fit."""

import os
import re
import shutil
import signal
import time

import pytest

pytestmark = [pytest.mark.workflow, pytest.mark.xdist_group("failure_recovery")]
CONFIG = {"studies": ["thesis"], "datasets": ["heart"], "models": ["tree", "knn"]}
ALL_FITS = {"heart/tree", "heart/knn"}


@pytest.fixture(scope="module")
def reference_run(tmp_path_factory, make_runner):
    runner = make_runner(tmp_path_factory.mktemp("reference"), CONFIG)
    assert runner.run() == ALL_FITS
    return runner


@pytest.fixture
def runner(reference_run, tmp_path):
    return reference_run.copy(tmp_path / "copy")


def find_result(runner, pattern):
    (path,) = runner.path.glob(f"results/{pattern}")
    return path


def wait_until(condition, process):
    deadline = time.monotonic() + 120
    while not condition():
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.01)


def test_truncated_files_are_rebuilt(runner, reference_run):
    patterns = ["fits/*/*/knn.*", "sections/*.zip", "../reports/report.html"]
    for path in (find_result(runner, pattern) for pattern in patterns):
        os.truncate(path, path.stat().st_size // 2)
    assert runner.run() == {"heart/knn"}
    assert runner.read_scores() == reference_run.read_scores() and runner.report.endswith("</html>")


def test_run_resumes_after_signals_during_download_fit_and_summary(runner, reference_run, server):
    server.routes, server.faults = {"/pendigits.tra": b"1" * 1000}, {"/pendigits.tra": ["freeze"] * 2}
    download = {"datasets": ["heart", "pendigits"], "offline": False, "sources": {"pendigits": [f"{server.url}/"]}}
    logs, finished_fit = runner.path / "results/logs", find_result(runner, "fits/*/*/tree.*")
    mtime = runner.get_fit_mtimes()[finished_fit]
    for name in ("fits/*/*/knn.*", "sections/*.zip"):
        find_result(runner, name).unlink()
    for overrides, has_started, signal_number in [
        (download, lambda: server.requested, signal.SIGKILL),
        ({}, lambda: list(logs.glob("fits/*/*/knn.*")), signal.SIGINT),
        ({}, lambda: list(logs.glob("sections/*")), signal.SIGKILL),
    ]:
        shutil.rmtree(logs, ignore_errors=True)
        process = runner.start(cores=1, **overrides)
        wait_until(has_started, process)
        os.killpg(process.pid, signal_number)
        process.communicate(timeout=60)
        assert process.returncode != 0
    assert not (runner.path / "results/data/pendigits/pendigits.tra").exists()
    assert runner.run() == set() and runner.get_fit_mtimes()[finished_fit] == mtime
    assert runner.read_scores() == reference_run.read_scores() and 'id="partial"' not in runner.report


def test_concurrent_run_in_same_directory_is_rejected(runner, reference_run):
    find_result(runner, "fits/*/*/knn.*").unlink()
    shutil.rmtree(runner.path / "results/logs")
    first_run = runner.start()
    wait_until(lambda: list(runner.path.glob("results/logs/fits/*/*/knn.*")), first_run)
    first_run.send_signal(signal.SIGSTOP)
    try:
        runner.run("--dry-run")
        runner.run(status=1)
    finally:
        first_run.send_signal(signal.SIGCONT)
    assert "Another run is working in" in runner.stdout and "Traceback" not in runner.stdout
    first_run.communicate(timeout=120)
    assert first_run.returncode == 0 and runner.read_scores() == reference_run.read_scores()


@pytest.mark.skipif(not shutil.which("prlimit"), reason="Requires prlimit.")
def test_failed_write_leaves_no_partial_file_or_stale_report(runner, reference_run):
    for name in ("sections/*.zip", "report.json"):
        find_result(runner, name).unlink()
    runner.run(status=1, prefix=["prlimit", "--fsize=30000"])
    assert "File too large" in runner.stdout[-800:]
    assert not list(runner.path.rglob("*.part.*")) and not list(runner.path.glob("results/sections/*"))
    assert not (runner.path / "reports/report.html").exists() or 'id="partial"' in runner.report
    assert runner.run() == set() and runner.read_scores() == reference_run.read_scores()


def test_failed_job_does_not_stop_other_jobs_and_is_retried(runner, reference_run):
    find_result(runner, "fits/*/*/knn.*").unlink()
    table = runner.path / "late.csv"
    custom_datasets = {"late": {"path": str(table), "target": "y", "studies": ["thesis"]}}
    overrides = {"datasets": ["heart", "late"], "models": ["knn"], "custom_datasets": custom_datasets}
    assert runner.run(status=1, **overrides) == {"heart/knn"}
    assert "The report failed" not in runner.stdout and len(runner.stdout.splitlines()) < 60
    assert "Reading late failed" in runner.stdout[-900:] and "late.csv" in runner.stdout[-900:]
    assert 'id="partial"' in runner.report and "late.csv" in runner.report
    assert runner.read_scores() == [row for row in reference_run.read_scores() if row["model"] == "knn"]

    table.write_text("x,z,y\n" + "".join(f"{i * 37 % 101 / 7},{i % 9},{'ab'[i % 2]}\n" for i in range(60)))
    assert runner.run(**overrides) == {"late/knn"}
    assert 'id="partial"' not in runner.report


@pytest.mark.parametrize("fork_server", [True, False])
def test_native_crash_and_stderr_reach_the_log(runner, fork_server):
    hook = runner.path / "sitecustomize.py"
    hook.write_text(
        "import os, sys\n"
        "def crash(event, arguments):\n"
        "    if event == 'open' and '/.knn.' in str(arguments[0]):\n"
        "        os.write(2, b'native error\\n')\n"
        "        os.abort()\n"
        "sys.addaudithook(crash)\n"
    )
    runner.environment = {"PYTHONPATH": str(runner.path)}
    runner.run("--until", "fit", status=1, models=["knn"], thesis={"knn": {"k": [3]}}, fork_server=fork_server)
    (log,) = re.findall(r"knn on heart \(thesis\) failed: Fatal Python error: Aborted \(log: (.*)\)", runner.stdout)
    text = (runner.path / log).read_text()
    assert "native error" in text and ("_run_fork" in text) == fork_server
