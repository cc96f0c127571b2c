"""A single HTTP download, with a timeout and with retries after transient failures.

`urllib3.Retry` cannot replace the retry loop: it does not cover a failure in a streamed response body.
"""

import html
import json
import multiprocessing
import re
import textwrap
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any

import requests
from tqdm import tqdm
from urllib3.exceptions import InvalidHeader, ProtocolError, ReadTimeoutError
from urllib3.util import Retry

from mklstudy.errors import InputError

CONNECT_TIMEOUT_SECONDS = 3.1
READ_TIMEOUT_SECONDS = 8.0  # Of the first attempt. Each retry doubles it.
RETRY_BACKOFF_SECONDS = (0.5, 2.0)
MAX_RETRY_AFTER_SECONDS = 60.0

_CHUNK_BYTES = 1 << 16
_MAX_EXPLANATION_LENGTH = 300
_MARKUP = re.compile(r"<(script|style)\b.*?(</\1>|$)|<[^>]*>", re.IGNORECASE | re.DOTALL)


class DownloadError(Exception):
    """A URL did not provide the file. The message is a clause such as "example.org timed out".

    Attributes:
        status: The HTTP status code, if that was the failure.
        retry_after: The minimum number of seconds before a retry, or None if the failure is permanent.
    """

    def __init__(self, message: str, *, status: int | None = None, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.status, self.retry_after = status, retry_after


class _NoResponseError(DownloadError):
    """The server sent no response headers."""


class _ConnectError(_NoResponseError):
    """No connection to the server was established."""


@dataclass
class HostRegistry:
    """The hosts that earlier downloads contacted. Threads may share it.

    Attributes:
        responsive: The hosts that have sent a response.
        failures: The last error of each host that has failed to respond.
    """

    responsive: set[str] = field(default_factory=set)
    failures: dict[str, str] = field(default_factory=dict)


def download_file(path: Path, host: str, hosts: HostRegistry, **request: Any) -> str:
    """Write the response to `requests.request(**request)` to `path`, and return its URL after redirects.

    A failure to connect is retried only if `host` has responded before; otherwise the machine is probably offline.
    A host that has failed and has never responded is not contacted again.

    Raises:
        DownloadError: The last attempt failed. The message refers to the server as `host`.
    """
    if host in hosts.failures and host not in hosts.responsive:
        raise DownloadError(hosts.failures[host])
    read_timeout = READ_TIMEOUT_SECONDS
    try:
        for backoff in RETRY_BACKOFF_SECONDS:
            try:
                return _download_once(path, host, hosts, request, read_timeout)
            except DownloadError as error:
                if error.retry_after is None or (isinstance(error, _ConnectError) and host not in hosts.responsive):
                    raise
                time.sleep(max(backoff, error.retry_after))
                read_timeout *= 2
        return _download_once(path, host, hosts, request, read_timeout)
    except _NoResponseError as error:
        hosts.failures[host] = str(error)
        raise


def _download_once(path: Path, host: str, hosts: HostRegistry, request: dict[str, Any], read_timeout: float) -> str:
    with _send_request(host, request, read_timeout) as response:
        hosts.responsive.add(host)
        if not response.ok:
            raise _make_status_error(response, host)
        _write_body(response, path, host)
    # No data file starts with a tag. The Content-Type header is too often wrong to rely on.
    with path.open(encoding="utf-8-sig", errors="replace") as text:
        if text.read(4096).lstrip().startswith("<"):
            raise DownloadError(f"{host} sent a web page instead of {path.name}, as a proxy or a login portal does")
    return response.url


def _send_request(host: str, request: dict[str, Any], read_timeout: float) -> requests.Response:
    arguments = request | {"stream": True, "timeout": (CONNECT_TIMEOUT_SECONDS, read_timeout)}
    try:
        # The timeout of requests excludes the DNS lookup and restarts for each IP address, so a thread enforces
        # the total. Unlike an executor's, this pool's threads are daemons, which do not block the process's exit.
        with ThreadPool(1) as pool:
            return pool.apply_async(requests.request, kwds=arguments).get(CONNECT_TIMEOUT_SECONDS + read_timeout)
    except requests.ReadTimeout as error:
        raise _NoResponseError(f"{host} timed out", retry_after=0) from error
    except (requests.ConnectTimeout, multiprocessing.TimeoutError) as error:
        raise _ConnectError(f"{host} timed out", retry_after=0) from error
    except requests.exceptions.SSLError as error:
        raise _ConnectError(f"{host} offered no trusted TLS connection (see REQUESTS_CA_BUNDLE)") from error
    except requests.exceptions.ProxyError as error:
        refusal = re.search(r"Tunnel connection failed: ([^'\"]+)", str(error))  # Only the message has the status.
        message = f"{host} could not be reached through the proxy"
        raise _ConnectError(message + (f" (HTTP {refusal[1]})" if refusal else ""), retry_after=0) from error
    except requests.RequestException as error:
        if any(isinstance(cause, ProtocolError) for cause in error.args):
            raise _NoResponseError(f"{host} closed the connection early", retry_after=0) from error
        raise _ConnectError(f"{host} could not be reached", retry_after=0) from error
    except OSError as error:  # requests raises OSError itself if the CA bundle does not exist.
        raise InputError(f"{error}. Check REQUESTS_CA_BUNDLE and CURL_CA_BUNDLE.") from error


def _make_status_error(response: requests.Response, host: str) -> DownloadError:
    status, retry_after = response.status_code, 0.0
    message = f"{host} responded with HTTP {status}"
    if explanation := _read_explanation(response):
        message += f' ("{explanation}")'
    if status < HTTPStatus.INTERNAL_SERVER_ERROR and status != HTTPStatus.TOO_MANY_REQUESTS:
        return DownloadError(message, status=status)
    with suppress(InvalidHeader):
        retry_after = Retry().parse_retry_after(response.headers.get("Retry-After", "0"))
    if retry_after > MAX_RETRY_AFTER_SECONDS:
        return DownloadError(f"{message} and a Retry-After of over {MAX_RETRY_AFTER_SECONDS:g} s", status=status)
    return DownloadError(message, status=status, retry_after=retry_after)


def _read_explanation(response: requests.Response) -> str:
    """Return the body of an error response as one line of plain text; empty if it only repeats the status."""
    text = ""
    with suppress(requests.RequestException):
        text = next(response.iter_content(_CHUNK_BYTES), b"").decode("utf-8-sig", errors="replace").strip()
    if "\0" in text:
        return ""
    if text.startswith("<"):
        text = html.unescape(_MARKUP.sub(" ", text))
    with suppress(ValueError, TypeError, KeyError, AttributeError):
        body = json.loads(text)
        text = str(body.get("message") or body["error"]["message"])
    text = "".join(character if character.isprintable() else " " for character in text)
    if text.lower().strip(f"{response.status_code}:. ") == response.reason.lower():
        return ""
    return textwrap.shorten(text, _MAX_EXPLANATION_LENGTH, placeholder=" …")


def _write_body(response: requests.Response, path: Path, host: str) -> None:
    progress = tqdm(desc=path.name, total=response.raw.length_remaining, unit="B", unit_scale=True, disable=None)
    try:
        with progress, path.open("wb") as file:
            for chunk in response.iter_content(_CHUNK_BYTES):
                progress.update(file.write(chunk))
    except requests.RequestException as error:
        timed_out = any(isinstance(cause, ReadTimeoutError) for cause in error.args)
        failure = "timed out during the transfer" if timed_out else "closed the connection early"
        raise DownloadError(f"{host} {failure}", retry_after=0) from error
