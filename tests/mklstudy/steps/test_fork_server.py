"""The fork servers, and jobs after SIGTERM."""

import os
import signal
import subprocess
import sys
import threading

import pytest

from mklstudy.planning.snakemake_adapter import _install_sigterm_handler
from mklstudy.steps import TERMINATED_VARIABLE, WARM_UP_FUNCTION
from mklstudy.steps._fork_server import run_fork_server
from mklstudy.steps._process import format_arguments, launch_step

EMPTY_BATCH = {"data": "data.npz", "fits": [], "output": "batch.json"}
SLOW_COMPILER_SOURCE = """
import pathlib, time

def warm_up():
    pathlib.Path("compiling").write_text("started")
    time.sleep(60)
    pathlib.Path("compiled").touch()
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="The fork server runs only on Linux.")
def test_fork_server_runs_other_jobs_during_compilation(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    (tmp_path / "slow_compiler.py").write_text(SLOW_COMPILER_SOURCE)
    os.mkfifo(tmp_path / "compiling")
    fit = {"data": "data.npz", "protocol": "os:getpid", "model": "os:getpid", "options": {}, "settings": {}}
    fit |= {"warm_up": ["slow_compiler:warm_up", WARM_UP_FUNCTION], "output": "fit.json"}
    with run_fork_server():
        client = subprocess.Popen([sys.executable, "-m", "mklstudy.steps", "fit", *format_arguments(fit)])
        assert (tmp_path / "compiling").read_text() == "started"
        assert launch_step("fit_batch", EMPTY_BATCH, "batch.log")
    assert client.wait(20) == 1 and not (tmp_path / "compiled").exists()


def test_sigterm_handler_does_not_deadlock_and_stops_later_jobs(tmp_path, monkeypatch):
    lock, is_handled = threading.Lock(), threading.Event()

    def handle_like_snakemake(*_):
        if lock.acquire(timeout=5):
            is_handled.set()

    monkeypatch.chdir(tmp_path)
    original_handler = signal.signal(signal.SIGTERM, handle_like_snakemake)
    try:
        _install_sigterm_handler()
        with lock:
            signal.raise_signal(signal.SIGTERM)
        assert is_handled.wait(5) and not launch_step("fit_batch", EMPTY_BATCH, "batch.log")
    finally:
        signal.signal(signal.SIGTERM, original_handler)
        os.environ.pop(TERMINATED_VARIABLE, None)
