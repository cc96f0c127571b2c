"""The command of every job: `python -m mklstudy.steps RULE --ARGUMENT VALUE …`.

If a fork server is running, this process is only its client, so it keeps its imports to a minimum.
"""

import json
import os
import socket
import sys

from mklstudy.steps import SOCKET_DIRECTORY_VARIABLE, SOCKET_NAMES, TERMINATED_VARIABLE, WARM_UP_FUNCTION


def _submit_to_fork_server(argv: list[str]) -> int:
    """Run a step in a fork with this process's stdout and stderr. Return its exit status, or 1 if it is killed."""
    uses_numba = argv[:1] in (["compile"], ["explain"]) or WARM_UP_FUNCTION in argv
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(f"{os.environ[SOCKET_DIRECTORY_VARIABLE]}/{SOCKET_NAMES[uses_numba]}")
            socket.send_fds(connection, [b"\0"], [1, 2])
            connection.sendall(json.dumps(argv).encode() + b"\n")
            return (connection.recv(1) or b"\1")[0]
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    if TERMINATED_VARIABLE in os.environ:
        sys.exit("Failed: the run was terminated before this job started")
    # A download needs none of the libraries that the server imports, so it does not wait for the server.
    if SOCKET_DIRECTORY_VARIABLE in os.environ and sys.argv[1:2] not in (["search"], ["download"]):
        sys.exit(_submit_to_fork_server(sys.argv[1:]))
    from mklstudy.steps._process import limit_library_threads, run_step

    limit_library_threads()
    os._exit(run_step(sys.argv[1:]))  # Finalizing the interpreter would take tenths of a second.
