"""A server that imports the libraries once and runs each job in a fork. The imports take longer than most fits.

The process that Snakemake starts for a job sends its arguments, stdout and stderr to the server, and waits for the
fork's exit status. The server exits when Snakemake does, and a fork exits when its client does.

A server accepts no job while it loads one, which takes a minute if numba's cache is empty. The jobs that use numba
therefore have a second server, so that only they wait for the compiler.
"""

import gc
import json
import os
import select
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import NoReturn

import psutil

from mklstudy.parallel import exit_process_after
from mklstudy.steps import SOCKET_DIRECTORY_VARIABLE, SOCKET_NAMES
from mklstudy.steps._process import build_python_path, limit_library_threads, load_step, run_step


@contextmanager
def run_fork_server() -> Iterator[None]:
    """Run the servers for the jobs that this process launches within the block."""
    # Only its owner can enter the directory, and thus connect. The length of a socket's path is limited.
    with TemporaryDirectory(prefix="mklstudy-", dir=None if len(gettempdir()) < 70 else "/tmp") as directory:
        with ExitStack() as listeners:
            descriptors = [listeners.enter_context(_listen(Path(directory, name))).fileno() for name in SOCKET_NAMES]
            command = [sys.executable, "-P", "-m", __name__, *map(str, descriptors)]
            environment = os.environ | {"PYTHONPATH": build_python_path()}
            process = subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=descriptors, env=environment)
        os.environ[SOCKET_DIRECTORY_VARIABLE] = directory
        with process:
            try:
                yield
            finally:
                del os.environ[SOCKET_DIRECTORY_VARIABLE]
                for child in psutil.Process(process.pid).children():  # The second server may be compiling.
                    with suppress(psutil.NoSuchProcess):
                        child.kill()
                process.kill()


def _listen(path: Path) -> socket.socket:
    return socket.create_server(str(path), family=socket.AF_UNIX, backlog=socket.SOMAXCONN)


def _serve_connections(listener: socket.socket) -> None:
    """Fork for each connection until stdin is closed."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while listener in select.select([listener, sys.stdin], [], [])[0]:
        connection, _ = listener.accept()
        descriptors = socket.recv_fds(connection, 1, 2)[1]
        with connection, connection.makefile() as request, suppress(ValueError):  # The client may have been killed.
            argv = json.loads(request.readline())
            with suppress(Exception, SystemExit):  # The fork raises the same error again, and logs it.
                load_step(argv)
            if os.fork() == 0:
                listener.close()
                _run_fork(connection, descriptors, argv)
        for descriptor in descriptors:
            os.close(descriptor)


def _run_fork(connection: socket.socket, descriptors: list[int], argv: list[str]) -> NoReturn:
    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        os.dup2(descriptors[0], 1)
        os.dup2(descriptors[1], 2)
        exit_process_after(lambda: connection.recv(1))
        connection.sendall(bytes([run_step(argv)]))
    finally:
        os._exit(0)


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        limit_library_threads()
        gc.disable()
        import_module("sklearn.ensemble")
        default_listener, numba_listener = (socket.socket(fileno=int(argument)) for argument in sys.argv[1:])
        is_numba_server = os.fork() == 0
        (default_listener if is_numba_server else numba_listener).close()
        _serve_connections(numba_listener if is_numba_server else default_listener)
