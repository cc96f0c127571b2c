"""Downloads from the three kinds of URL: a zip archive, a web directory and a Kaggle dataset.

kagglehub is used only to find the credentials. Its `dataset_download` has no timeout, and cannot retry without
credentials.
"""

import re
from collections.abc import Iterator, Sequence
from http import HTTPStatus
from pathlib import Path
from urllib.parse import quote, urlsplit

from requests import PreparedRequest
from requests.auth import AuthBase, HTTPBasicAuth

from mklstudy.datasets.catalog import SourceFile
from mklstudy.datasets.fetching.transfer import DownloadError, HostRegistry, download_file
from mklstudy.errors import InputError

KAGGLE_API_URL = "https://api.kaggle.com/v1/datasets.DatasetApiService/DownloadDataset"

_URL_PATTERN = re.compile(r"kaggle:[\w.-]+/[\w.-]+|https?://[\w\[][^\s/]*/(\S*(/|\.zip))?", re.IGNORECASE)


def check_url(url: str) -> None:
    if not _URL_PATTERN.fullmatch(url):
        raise InputError(f"Invalid source {url!r}: expected a URL that ends in .zip or /, or kaggle:owner/slug.")


def download_files(
    url: str, files: Sequence[SourceFile], directory: Path, hosts: HostRegistry, *, kaggle_by_file: bool
) -> Iterator[Path]:
    """Download `files` into `directory`, and yield each unverified file or archive as it completes.

    Raises:
        DownloadError: `url` did not provide one of the files.
    """
    directory.mkdir(exist_ok=True)
    scheme, _, handle = url.partition(":")
    if scheme.lower() == "kaggle":
        for name in [file.name for file in files] if kaggle_by_file else [None]:
            yield _download_from_kaggle(handle, name, directory, hosts)
    elif url.endswith("/"):
        for file in files:
            yield _download_from_directory(url, file, directory, hosts)
    else:
        yield _download_url(url, directory / Path(urlsplit(url).path).name, hosts)


def _download_url(url: str, path: Path, hosts: HostRegistry) -> Path:
    download_file(path, url.split("/")[2].rpartition("@")[2], hosts, method="GET", url=url)
    return path


def _download_from_directory(url: str, file: SourceFile, directory: Path, hosts: HostRegistry) -> Path:
    """Download `file` from its upstream path under `url` or, for a mirror without subdirectories, by its name."""
    try:
        return _download_url(url + quote(file.path), directory / file.name, hosts)
    except DownloadError as error:
        if error.status != HTTPStatus.NOT_FOUND or file.path == file.name:
            raise
    return _download_url(url + quote(file.name), directory / file.name, hosts)


def _download_from_kaggle(handle: str, name: str | None, directory: Path, hosts: HostRegistry) -> Path:
    """Download the file `name` of the dataset "owner/slug", or a zip archive of all files if `name` is None."""
    owner, slug = handle.split("/")
    body = {"ownerSlug": owner, "datasetSlug": slug} | ({"fileName": name} if name else {})
    path, auth = directory / (name or f"{slug}.zip"), _get_kaggle_auth()
    try:
        final_url = download_file(path, "Kaggle", hosts, method="POST", url=KAGGLE_API_URL, json=body, auth=auth)
    except DownloadError as error:
        if auth is None or error.status not in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            raise
        # Kaggle rejects an expired token even for a public dataset.
        final_url = download_file(path, "Kaggle", hosts, method="POST", url=KAGGLE_API_URL, json=body)
    if name and urlsplit(final_url).path.endswith(".zip"):  # Kaggle zips large files.
        return path.rename(directory / f"{name}.zip")
    return path


def _get_kaggle_auth() -> AuthBase | None:
    from kagglehub.config import get_kaggle_credentials  # Slow to import, and rarely needed.

    try:
        credentials = get_kaggle_credentials()
    except (OSError, ValueError):  # kaggle.json is unreadable, but public datasets need no credentials.
        return None
    if credentials and credentials.api_key:
        return _BearerAuth(credentials.api_key)
    if credentials and credentials.username and credentials.key:
        return HTTPBasicAuth(credentials.username, credentials.key)
    return None


class _BearerAuth(AuthBase):
    def __init__(self, token: str) -> None:
        self.token = token.strip()

    def __call__(self, request: PreparedRequest) -> PreparedRequest:
        request.headers["Authorization"] = f"Bearer {self.token}"
        return request
