"""Fixtures shared by the test directories."""

import os
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from mklstudy.steps._process import limit_library_threads
from tests.browser import browse, open_page  # noqa: F401

limit_library_threads()  # Tests run in parallel, like workflow jobs.


class LoopbackServer(ThreadingHTTPServer):
    """Serves `routes`, a dict from URL path to bytes, and responds with 404 to any other path.

    A route whose value is a string redirects to that URL. `faults[path]` lists the faults to inject into successive
    requests for that path: an HTTP status, a tuple (status, headers[, body]), a float (delay in seconds),
    "stall" (never respond), "drop" (close the connection), "cut" (send half of the body, then close) or "freeze"
    (send half of the body, then stall).
    `requested` records the path of each request, and `received` records its headers and body.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.routes = {}
        self.faults = {}
        self.requested = []
        self.received = []
        self.closing = threading.Event()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.received.append((self.headers, self.rfile.read(int(self.headers.get("Content-Length", 0)))))
        self.server.requested.append(self.path)
        faults = self.server.faults.get(self.path)
        fault = faults.pop(0) if faults else None
        route = self.server.routes.get(self.path)
        # A client that timed out has already closed the connection.
        with suppress(ConnectionError):
            if isinstance(fault, float):
                self.server.closing.wait(fault)
                fault = None
            if isinstance(fault, tuple):
                self._send_headers(*fault[:2])
                self.wfile.write(b"".join(fault[2:]))
            elif isinstance(fault, int) or route is None:
                self._send_headers(fault if isinstance(fault, int) else 404, {})
            elif isinstance(route, str):
                self._send_headers(302, {"Location": route})
            elif fault not in ("stall", "drop"):
                self._send_headers(200, {"Content-Length": len(route)})
                self.wfile.write(route if fault is None else route[: len(route) // 2])
        if fault in ("stall", "freeze"):
            self.server.closing.wait()

    do_POST = do_GET

    def _send_headers(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    """A `LoopbackServer` on a free port, bypassing any configured proxy."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with LoopbackServer() as loopback_server:
        threading.Thread(target=loopback_server.serve_forever, args=(0.01,), daemon=True).start()
        yield loopback_server
        loopback_server.closing.set()
        loopback_server.shutdown()


@pytest.fixture(autouse=True)
def _block_external_hosts(monkeypatch):
    """Fail any test that resolves a host other than localhost."""
    getaddrinfo = socket.getaddrinfo

    def resolve_loopback_only(host, *arguments, **options):
        if host not in ("127.0.0.1", "localhost"):
            pytest.fail(f"The test tried to reach {host}.")
        return getaddrinfo(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_loopback_only)


@pytest.fixture
def real_data():
    """The directory of upstream files that cannot be committed; see docs/architecture.md."""
    if not os.getenv("MKLSTUDY_TEST_DATA"):
        pytest.skip("MKLSTUDY_TEST_DATA is not set.")
    return Path(os.environ["MKLSTUDY_TEST_DATA"])
