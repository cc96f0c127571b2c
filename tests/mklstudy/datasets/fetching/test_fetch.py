import base64
import errno
import gzip
import hashlib
import io
import json
import lzma
import os
import shutil
import socket
import struct
import subprocess
import sys
import threading
import time
import zipfile
from dataclasses import replace
from email.utils import formatdate
from pathlib import Path
from types import SimpleNamespace

import pytest

from mklstudy.datasets.catalog import CATALOG, DatasetSource, SourceFile
from mklstudy.datasets.fetching import download, transfer
from mklstudy.datasets.fetching.fetch import FetchCache, fetch_files
from mklstudy.errors import InputError

FILES = {"toy.data": b"1 2 3\n" * 100, "toy.labels": b"1\n" * 100}
VOLCANOES = {
    "Volcanoes_Train/train_images.csv": b"0,1,2,3\n4,5,6,7\n8,9,10,11\n",
    "Volcanoes_Train/train_labels.csv": b"Volcano?,Type\r\n1,3\r\n0,nan\r\n0,nan\r\n",
}
OTHER_VOLCANOES = {"a/train_images.csv": b"0,1,2,3\n", "a/train_labels.csv": b"Volcano?\n1\n"}
ARABIDOPSIS = b"4 name\nCATG\n.iEE\n" * 523
KAGGLE_PATH = "/v1/datasets.DatasetApiService/DownloadDataset"


def compute_sha256(content):
    return hashlib.sha256(content).hexdigest()


def make_zip(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def write_files(directory, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content)
    return directory


def read_contents(status):
    return {file["name"]: Path(file["path"]).read_bytes() for file in status["files"]}


def serve_directory(server, directory, files=FILES):
    server.routes |= {f"/{directory}/{name}": content for name, content in files.items()}
    return f"{server.url}/{directory}/"


def register_source(monkeypatch, *files, **options):
    source = DatasetSource(reader="gisette", files=files, shape=(100, 3), **options)
    monkeypatch.setitem(CATALOG, "toy", source)


@pytest.fixture(autouse=True)
def small_catalog(monkeypatch):
    register_source(monkeypatch, *(SourceFile(name, compute_sha256(content)) for name, content in FILES.items()))
    images, labels = CATALOG["volcanoes"].files
    files = (replace(images, expected="3 x 4"), replace(labels, expected="1 of 3"))
    monkeypatch.setitem(CATALOG, "volcanoes", replace(CATALOG["volcanoes"], files=files))


@pytest.fixture(autouse=True)
def sleep_calls(monkeypatch):
    """Record the duration of each sleep between retries, without sleeping."""
    seconds = []
    monkeypatch.setattr(transfer, "time", SimpleNamespace(sleep=seconds.append))
    return seconds


@pytest.fixture
def short_timeout(monkeypatch):
    monkeypatch.setattr(transfer, "READ_TIMEOUT_SECONDS", 0.12)
    monkeypatch.setattr(transfer, "CONNECT_TIMEOUT_SECONDS", 1.0)


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def run_fetch(output_directory):
    """Fetch only from the given URLs, or offline if there are none."""

    def run(*urls, name="toy", data_dirs=(), cache=None):
        options = {"data_dirs": data_dirs, "offline": not urls, "urls": urls or None, "cache": cache}
        return fetch_files(name, output_directory, **options)

    return run


@pytest.fixture
def kaggle(server, monkeypatch, tmp_path):
    """The loopback server as a mock of Kaggle's API, for a user without credentials."""
    for variable in [name for name in os.environ if name.startswith(("KAGGLE", "COLAB", "TBE_"))]:
        monkeypatch.delenv(variable)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("KAGGLE_CONFIG_DIR", str(tmp_path))
    monkeypatch.setattr("mklstudy.datasets.fetching.download.KAGGLE_API_URL", server.url + KAGGLE_PATH)
    return server


def test_fetch_extracts_zip_members_and_reuses_stored_files(server, run_fetch, output_directory):
    server.routes["/toy.zip"] = make_zip({f"TOY/{name}": content for name, content in FILES.items()})
    status = run_fetch(f"{server.url}/toy.zip")
    files = [
        {"name": name, "path": str(output_directory / name), "sha256": compute_sha256(FILES[name])} for name in FILES
    ]
    assert json.loads(json.dumps(status)) == {
        "state": "ready",
        "origin": f"{server.url}/toy.zip",
        "files": files,
    }
    assert read_contents(status) == FILES
    assert run_fetch(f"{server.url}/toy.zip") == status
    assert server.requested == ["/toy.zip"]


def test_fetch_tries_next_url_after_404(server, run_fetch):
    status = run_fetch(f"{server.url}/gone.zip", mirror_url := serve_directory(server, "mirror"))
    assert (status["origin"], read_contents(status)) == (mirror_url, FILES)
    assert server.requested == ["/gone.zip", "/mirror/toy.data", "/mirror/toy.labels"]


def test_fetch_resumes_with_missing_files_after_404(server, run_fetch):
    url = serve_directory(server, "a", {"toy.data": FILES["toy.data"]})
    assert run_fetch(url) == {
        "state": "missing",
        "reason": f"The download failed: 127.0.0.1:{server.server_port} responded with HTTP 404.",
        "wanted": ["toy.labels"],
        "addresses": [url],
    }
    assert read_contents(run_fetch(serve_directory(server, "a"))) == FILES
    assert server.requested.count("/a/toy.data") == 1


def test_fetch_reports_refused_connection(server, run_fetch):
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))
        assert run_fetch(f"http://127.0.0.1:{closed_socket.getsockname()[1]}/")["reason"].endswith(
            "could not be reached."
        )


def test_download_retries_slow_response_with_longer_timeout(server, run_fetch, monkeypatch):
    monkeypatch.setattr(transfer, "READ_TIMEOUT_SECONDS", 0.25)
    server.faults["/a/toy.data"] = [0.45] * 3
    assert read_contents(run_fetch(serve_directory(server, "a"))) == FILES
    assert server.requested.count("/a/toy.data") > 1


def test_cache_skips_host_that_never_responded(server, run_fetch, short_timeout):
    server.faults["/a/toy.data"] = ["stall"] * 3
    cache, url = FetchCache(), serve_directory(server, "a")
    for _ in range(2):
        assert run_fetch(url, cache=cache)["reason"].endswith("timed out.")
        assert server.requested == ["/a/toy.data"] * 3
    assert read_contents(run_fetch(url)) == FILES


def test_cache_keeps_host_that_has_responded(server, run_fetch):
    server.faults["/a/toy.labels"] = ["drop"] * 3
    cache, url = FetchCache(), serve_directory(server, "a")
    assert [run_fetch(url, cache=cache)["state"] for _ in range(2)] == ["missing", "ready"]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (b"Accept the terms\r\n\x1b first.", ' ("Accept the terms first.")'),
        (b'{"code": 403, "message": "Quota exceeded"}', ' ("Quota exceeded")'),
        (b'{"error": {"message": "Quota exceeded"}}', ' ("Quota exceeded")'),
        (b"<html><style>p {}</style><h1>Blocked</h1><p>Ask R&amp;D</p>", ' ("Blocked Ask R&D")'),
        (b"word " * 1000, f' ("{"word " * 59}…")'),
        (b"403: Forbidden", ""),
        (b"\x89PNG\0\0", ""),
    ],
    ids=["text", "json", "nested json", "html", "long", "status only", "binary"],
)
def test_download_reports_explanation_of_refusal(server, run_fetch, body, expected):
    server.faults["/a/toy.data"] = [(403, {}, body)]
    assert run_fetch(serve_directory(server, "a"))["reason"].endswith(f"responded with HTTP 403{expected}.")


@pytest.mark.parametrize("prefix", ["Sample%20Data/v%231/", ""], ids=["upstream layout", "flat mirror"])
def test_fetch_downloads_nested_and_compressed_files_unchanged(server, run_fetch, monkeypatch, prefix):
    files = {"data.zip": make_zip(FILES), "table.RData": gzip.compress(b"RDX3"), "table.gz": gzip.compress(b"1,2")}
    register_source(
        monkeypatch, *(SourceFile(f"Sample Data/v#1/{name}", compute_sha256(files[name])) for name in files)
    )
    url = serve_directory(server, "owner/repository/commit", {prefix + name: files[name] for name in files})
    assert read_contents(run_fetch(url)) == files


@pytest.mark.parametrize("layout", ["clone/data/{}", "{}", "1/2/3/4/5/6/7/8/{}"])
def test_fetch_distinguishes_datasets_with_same_file_names(tmp_path, monkeypatch, caplog, layout):
    cache, contents = FetchCache(), {"first": b"1", "second": b"2", "absent": b"3"}
    for name, content in contents.items():
        files = (SourceFile(f"data/{name}/metadata.tsv", compute_sha256(content)),)
        monkeypatch.setitem(CATALOG, name, DatasetSource(reader="gisette", files=files, shape=(1, 1)))
    paths = {f"{layout.format(name)}/metadata.tsv": contents[name] for name in ("first", "second")}
    options = {"data_dirs": [write_files(tmp_path / "user", paths)], "offline": True, "cache": cache}
    for name in ("first", "second"):
        assert read_contents(fetch_files(name, tmp_path / name, **options)) == {"metadata.tsv": contents[name]}
    assert fetch_files("absent", tmp_path / "absent", **options)["reason"] == "It has no download URL."
    assert not caplog.records


def test_download_tries_three_times_after_body_timeout(server, run_fetch, short_timeout):
    server.faults["/a/toy.data"] = ["freeze"] * 4
    assert run_fetch(serve_directory(server, "a"))["reason"].endswith("timed out during the transfer.")
    assert len(server.requested) == 3
    assert read_contents(run_fetch(serve_directory(server, "a"))) == FILES


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize(
    ("header", "expected_seconds"), [("7", 7), ("0", 0.5), ("soon", 0.5), (formatdate(0, usegmt=True), 0.5)]
)
def test_download_waits_for_retry_after(server, run_fetch, sleep_calls, status, header, expected_seconds):
    server.faults["/a/toy.data"] = [(status, {"Retry-After": header})]
    assert read_contents(run_fetch(serve_directory(server, "a"))) == FILES
    assert sleep_calls == [expected_seconds]


def test_download_accepts_retry_after_date(server, run_fetch, sleep_calls):
    server.faults["/a/toy.data"] = [(429, {"Retry-After": formatdate(time.time() + 50, usegmt=True)})]
    assert read_contents(run_fetch(serve_directory(server, "a"))) == FILES
    assert sleep_calls == [pytest.approx(45, abs=5)]


def test_download_aborts_on_long_retry_after(server, run_fetch, sleep_calls):
    server.faults["/a/toy.data"] = [(429, {"Retry-After": "3600"})]
    assert run_fetch(serve_directory(server, "a"))["reason"].endswith("HTTP 429 and a Retry-After of over 60 s.")
    assert (sleep_calls, server.requested) == ([], ["/a/toy.data"])


def test_download_uses_proxy_from_environment(server, run_fetch, monkeypatch):
    monkeypatch.setenv("http_proxy", server.url)
    url = f"http://localhost:{server.server_port}/a/"
    server.routes |= {url + name: content for name, content in FILES.items()}  # A proxy receives absolute URLs.
    assert read_contents(run_fetch(url)) == FILES


def test_download_reports_unreachable_proxy(server, run_fetch, monkeypatch):
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{closed_socket.getsockname()[1]}")
        assert run_fetch(f"http://localhost:{server.server_port}/")["reason"].endswith("through the proxy.")


def test_download_raises_on_missing_ca_bundle(server, run_fetch, monkeypatch, tmp_path):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "absent.pem"))
    with pytest.raises(InputError, match=r"absent\.pem\. Check REQUESTS_CA_BUNDLE"):
        run_fetch(f"https://127.0.0.1:{server.server_port}/")


def test_download_times_out_on_dns_lookup(server, run_fetch, short_timeout, monkeypatch):
    release_lookup = threading.Event()
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: release_lookup.wait(20) and [])
    assert run_fetch(serve_directory(server, "a"))["reason"].endswith("timed out.")
    release_lookup.set()


def test_download_retries_transient_failures(server, run_fetch, sleep_calls):
    server.faults = {"/a/toy.data": ["cut", 503], "/a/toy.labels": ["drop"]}
    assert read_contents(run_fetch(serve_directory(server, "a"))) == FILES
    assert sleep_calls == [0.5, 2, 0.5]


def test_truncated_download_leaves_no_file(server, run_fetch, output_directory):
    server.faults["/a/toy.data"] = ["cut"] * 9
    assert run_fetch(serve_directory(server, "a"))["reason"].endswith("closed the connection early.")
    assert len(server.requested) == 3
    assert not list(output_directory.rglob("toy*"))


def test_fetch_raises_on_wrong_checksum_unless_later_url_matches(server, run_fetch, output_directory):
    wrong_url = serve_directory(server, "wrong", FILES | {"toy.labels": b"x"})
    with pytest.raises(InputError, match=f"toy.labels.*{compute_sha256(FILES['toy.labels'])}.*{compute_sha256(b'x')}"):
        run_fetch(wrong_url, f"{server.url}/gone.zip")
    assert not (output_directory / "toy.labels").exists()
    status = run_fetch(wrong_url, correct_url := serve_directory(server, "right"))
    assert (status["origin"], read_contents(status)) == (f"{wrong_url} and {correct_url}", FILES)


@pytest.mark.parametrize("page", [b"<html>Sign in</html>", b"\xef\xbb\xbf\r\n<!DOCTYPE html><p>Gesperrt f\xfcr Sie"])
@pytest.mark.parametrize(("path", "name"), [("/toy.zip", "toy.zip"), ("/", "toy.data")])
def test_fetch_skips_and_reports_html_response(server, run_fetch, page, path, name):
    server.routes[f"/{name}"] = page
    assert f"{server.server_port} sent a web page instead of {name}" in run_fetch(server.url + path)["reason"]
    assert read_contents(run_fetch(server.url + path, serve_directory(server, "mirror"))) == FILES


def test_fetch_raises_on_archive_without_required_files(server, run_fetch):
    server.routes["/toy.zip"] = make_zip({"readme": b""})
    with pytest.raises(InputError, match="not an archive that contains it"):
        run_fetch(f"{server.url}/toy.zip")


def test_fetch_writes_no_zip_member_outside_output_directory(server, run_fetch, output_directory, tmp_path):
    members = {"../../../toy.data": FILES["toy.data"], f"{tmp_path}/toy.labels": FILES["toy.labels"]}
    server.routes["/toy.zip"] = make_zip(members | {"../stray": b""})
    assert read_contents(run_fetch(f"{server.url}/toy.zip")) == FILES
    assert list(tmp_path.iterdir()) == [output_directory]
    assert not list(output_directory.rglob("stray"))


def test_kaggle_downloads_full_archive(kaggle, run_fetch, output_directory, tmp_path):
    kaggle.routes[KAGGLE_PATH] = make_zip(VOLCANOES | {"../../../stray": b""})
    kaggle.faults[KAGGLE_PATH] = ["cut"]
    status = run_fetch("kaggle:someone/venus", name="volcanoes")
    assert status["origin"] == "kaggle:someone/venus"
    assert list(read_contents(status).values()) == list(VOLCANOES.values())
    assert not list(tmp_path.rglob("stray"))


@pytest.mark.parametrize("served_name", ["toy.npz", "toy.npz.zip"])
def test_kaggle_downloads_single_file_raw_or_zipped(kaggle, run_fetch, monkeypatch, served_name):
    arrays = make_zip({"arr_0.npy": b"pixels"})
    register_source(monkeypatch, SourceFile("toy.npz", hashlib.md5(arrays).hexdigest(), "md5"), kaggle_by_file=True)
    kaggle.routes = {KAGGLE_PATH: f"/{served_name}?key=1", "/toy.npz?key=1": arrays}
    kaggle.routes["/toy.npz.zip?key=1"] = make_zip({"toy.npz": arrays})
    assert read_contents(run_fetch("kaggle:someone/toy")) == {"toy.npz": arrays}


def test_kaggle_request_matches_official_client(kaggle, run_fetch, monkeypatch):
    from kagglesdk import KaggleClient
    from kagglesdk.datasets.types.dataset_api_service import ApiDownloadDatasetRequest

    monkeypatch.setenv("KAGGLE_API_TOKEN", "made-up")
    monkeypatch.setattr("kagglesdk.kaggle_http_client.get_endpoint", lambda _: kaggle.url)
    register_source(monkeypatch, SourceFile("toy.npz", compute_sha256(b"pixels")), kaggle_by_file=True)
    kaggle.routes[KAGGLE_PATH] = b"pixels"
    request = ApiDownloadDatasetRequest()
    request.owner_slug, request.dataset_slug, request.file_name = "someone", "toy", "toy.npz"
    with KaggleClient() as client:
        client.datasets.dataset_api_client.download_dataset(request).close()
    run_fetch("kaggle:someone/toy")
    expected, actual = ((headers["Authorization"], json.loads(body)) for headers, body in kaggle.received)
    assert actual == expected


@pytest.mark.parametrize("status", [401, 403])
@pytest.mark.parametrize(
    ("file", "content", "header"),
    [
        (".kaggle/access_token", b"stale\n", "Bearer stale"),
        ("kaggle.json", b'{"username": "me", "key": "stale"}', f"Basic {base64.b64encode(b'me:stale').decode()}"),
    ],
)
def test_kaggle_retries_anonymously_after_rejected_credentials(
    kaggle, run_fetch, tmp_path, status, file, content, header
):
    write_files(tmp_path, {file: content})
    kaggle.routes[KAGGLE_PATH], kaggle.faults[KAGGLE_PATH] = make_zip(FILES), [status]
    assert read_contents(run_fetch("kaggle:someone/toy")) == FILES
    assert [headers["Authorization"] for headers, _ in kaggle.received] == [header, None]


def test_kaggle_ignores_malformed_credentials(kaggle, run_fetch, tmp_path):
    write_files(tmp_path, {"kaggle.json": b"{"})
    kaggle.routes[KAGGLE_PATH] = make_zip(FILES)
    assert read_contents(run_fetch("kaggle:someone/toy")) == FILES


def test_kaggle_token_is_dropped_on_redirect_to_other_host(kaggle, run_fetch, monkeypatch):
    monkeypatch.setenv("KAGGLE_API_TOKEN", "made-up")
    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")
    kaggle.routes = {KAGGLE_PATH: f"http://localhost:{kaggle.server_port}/all.zip", "/all.zip": make_zip(FILES)}
    assert read_contents(run_fetch("kaggle:someone/toy")) == FILES
    assert [headers["Authorization"] for headers, _ in kaggle.received] == ["Bearer made-up", None]


@pytest.mark.parametrize(("fault", "cause"), [("stall", "timed out"), (403, "responded with HTTP 403")])
def test_fetch_reports_unreachable_kaggle(kaggle, run_fetch, short_timeout, fault, cause):
    kaggle.routes[KAGGLE_PATH], kaggle.faults[KAGGLE_PATH] = make_zip(FILES), [fault] * 3
    assert run_fetch("kaggle:someone/toy")["reason"] == f"The download failed: Kaggle {cause}."


def test_fetch_prefers_data_dirs_and_copies_files(server, run_fetch, tmp_path):
    files = {"a/b/TOY.Data": FILES["toy.data"], "all.ZIP": make_zip(FILES), "a/broken.zip": b"PK"}
    data_dir = write_files(tmp_path / "user", files)
    (data_dir / "a" / "loop").symlink_to(data_dir)
    status = run_fetch(serve_directory(server, "a"), data_dirs=[data_dir])
    assert {name: (data_dir / name).read_bytes() for name in files} == files
    shutil.rmtree(data_dir)
    assert (status["origin"], read_contents(status), server.requested) == (str(data_dir), FILES, [])


def test_fetch_skips_file_with_same_name_and_other_content(server, run_fetch, tmp_path, caplog):
    data_dir = write_files(tmp_path / "other", dict.fromkeys(FILES, b"something else"))
    reason = run_fetch(f"{server.url}/gone.zip", data_dirs=[data_dir])["reason"]
    assert reason.endswith("HTTP 404. Skipped because the content differs: other/toy.data, other/toy.labels.")
    assert (
        f"should have the sha256 {compute_sha256(FILES['toy.data'])}, but has {compute_sha256(b'something else')}"
        in caplog.text
    )
    assert read_contents(run_fetch(serve_directory(server, "a"), data_dirs=[data_dir])) == FILES


def test_fetch_rejects_mnist_as_fashion(run_fetch, tmp_path):
    names = [
        f"{directory}/{file.name}" for directory in ("MNIST/raw", "kmnist/raw") for file in CATALOG["fashion"].files
    ]
    data_dir = write_files(tmp_path / "public", dict.fromkeys(names, gzip.compress(b"digits")))
    status = run_fetch(name="fashion", data_dirs=[data_dir])
    assert (status["state"], len(status["wanted"])) == ("missing", 4)
    assert status["reason"].endswith("public/MNIST/raw/train-labels-idx1-ubyte.gz, 4 more.")
    assert str(tmp_path) not in status["reason"]


def test_fetch_skips_archive_with_other_content(run_fetch, tmp_path):
    data_dir = write_files(tmp_path / "user", {"recut.zip": make_zip(OTHER_VOLCANOES)})
    status = run_fetch(name="volcanoes", data_dirs=[data_dir])
    assert status["reason"] == "Downloads are off (offline: true). Skipped because the content differs: recut.zip."
    assert status["wanted"] == ["train_images.csv", "train_labels.csv"]
    write_files(data_dir, {"z/archive.zip": make_zip(VOLCANOES)})
    assert list(read_contents(run_fetch(name="volcanoes", data_dirs=[data_dir])).values()) == list(VOLCANOES.values())


def test_fetch_raises_on_wrong_archive_with_upstream_name(run_fetch, tmp_path):
    data_dir = write_files(tmp_path / "user", {"volcanoesvenus.zip": make_zip(OTHER_VOLCANOES)})
    with pytest.raises(InputError, match="should have the shape 3 x 4, but has 1 x 4"):
        run_fetch(name="volcanoes", data_dirs=[data_dir])


@pytest.mark.parametrize("level", [0, 9])
def test_fetch_verifies_gzip_by_decompressed_content(run_fetch, tmp_path, monkeypatch, level):
    register_source(monkeypatch, SourceFile("toy.gz", compute_sha256(b"pixels"), "decompressed sha256"))
    compressed_files = {"toy.gz": gzip.compress(b"pixels", level)}
    assert read_contents(run_fetch(data_dirs=[write_files(tmp_path / "user", compressed_files)])) == compressed_files


def test_fetch_replaces_corrupt_stored_file(server, run_fetch, output_directory):
    write_files(output_directory, FILES | {"toy.data": b"1 2"})
    assert read_contents(run_fetch(serve_directory(server, "a"))) == FILES
    assert server.requested == ["/a/toy.data"]


@pytest.mark.parametrize(("name", "page"), [("arabidopsis", "datasets/NetStart"), ("pima", "keel/datasets.php")])
def test_fetch_reports_homepage_of_dataset_without_url(output_directory, name, page):
    assert fetch_files(name, output_directory, data_dirs=[], offline=False)["reason"].endswith(f"{page}.")


@pytest.mark.parametrize("compress", [bytes, gzip.compress, lzma.compress])
@pytest.mark.parametrize("name", ["arabidopsis.txt", "Arabidopsis.txt.gz", "arabidopsis.txt.xz", "all.zip"])
def test_fetch_stores_arabidopsis_decompressed(run_fetch, tmp_path, name, compress):
    content = make_zip({"arabidopsis.txt.gz": compress(ARABIDOPSIS)}) if name == "all.zip" else compress(ARABIDOPSIS)
    data_dir = write_files(tmp_path / "user", {name: content})
    assert read_contents(run_fetch(name="arabidopsis", data_dirs=[data_dir])) == {"arabidopsis.txt": ARABIDOPSIS}


def test_fetch_decompresses_gzipped_download(server, run_fetch):
    url = serve_directory(server, "a", {"arabidopsis.txt": gzip.compress(ARABIDOPSIS)})
    assert read_contents(run_fetch(url, name="arabidopsis")) == {"arabidopsis.txt": ARABIDOPSIS}


def test_fetch_skips_truncated_gzip(run_fetch, tmp_path):
    data_dir = write_files(tmp_path / "user", {"arabidopsis.txt.gz": gzip.compress(ARABIDOPSIS)[:-20]})
    assert run_fetch(name="arabidopsis", data_dirs=[data_dir])["reason"].endswith("differs: user/arabidopsis.txt.gz.")


@pytest.mark.parametrize(
    ("text", "state"),
    [
        (b"1,0.5,p\n2,3,n\n", "ready"),
        (
            b"@relation pima\r\n@attribute Preg real [0.0, 17.0]\r\n@attribute Age real [21.0, 81.0]\r\n"
            b"@attribute Class {n, p}\r\n@inputs Preg, Age\r\n@outputs Class\r\n@data\r\n1.0, 0.50, p\r\n2.0, 3.0, n",
            "ready",
        ),
        (b"2,3,n\n1,0.5,p\n", "missing"),
        (b"1,0.5,n\n2,3,p\n", "missing"),
        (b"1 0.5 1\n2 3 0\n", "missing"),
    ],
)
def test_fetch_verifies_pima_by_ordered_rows(run_fetch, tmp_path, monkeypatch, text, state):
    register_source(
        monkeypatch,
        replace(CATALOG["pima"].files[0], expected=compute_sha256(struct.pack("<4d2q", 1, 0.5, 2, 3, 1, 0))),
    )
    assert (
        run_fetch(data_dirs=[write_files(tmp_path / "user", {"pima.zip": make_zip({"pima.dat": text})})])["state"]
        == state
    )


def test_fetch_skips_outdated_hiragana_on_kaggle(kaggle, run_fetch, output_directory):
    kaggle.routes[KAGGLE_PATH] = make_zip({"arr_0.npy": b"earlier"})
    official_url, kaggle_url = CATALOG["hiragana"].urls
    assert official_url.startswith("https://")
    assert run_fetch(kaggle_url, name="hiragana")["reason"].endswith(
        f"{kaggle_url} has another edition of k49-train-imgs.npz."
    )
    assert not list(output_directory.rglob("*.npz"))


def test_offline_fetch_sends_no_request(server, output_directory):
    status = fetch_files("toy", output_directory, data_dirs=[], offline=True, urls=[serve_directory(server, "a")])
    assert (status["state"], server.requested) == ("missing", [])


@pytest.mark.slow
def test_killed_fetch_leaves_only_temporary_files_that_next_run_removes(server, run_fetch, output_directory):
    url = serve_directory(server, "a", {"pendigits.tra": bytes(1 << 20)})
    server.faults["/a/pendigits.tra"] = ["freeze"]
    script = (
        "import pathlib, sys; from mklstudy.datasets.fetching.fetch import fetch_files;"
        "fetch_files('pendigits', pathlib.Path(sys.argv[1]), data_dirs=[], offline=False, urls=sys.argv[2:])"
    )
    with subprocess.Popen([sys.executable, "-c", script, output_directory, url]) as child:
        while child.poll() is None and not any(path.stat().st_size for path in output_directory.rglob("*.tra")):
            time.sleep(0.02)
        child.kill()
    assert list(output_directory.rglob("*.tra")) and not list(output_directory.glob("*.tra"))
    assert run_fetch(name="pendigits")["state"] == "missing"
    assert not list(output_directory.rglob("*.tra"))


@pytest.mark.parametrize("writer", ["tqdm.tqdm.update", "shutil.copyfileobj"])
def test_fetch_raises_on_full_disk(server, run_fetch, monkeypatch, writer):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(writer, raise_disk_full)
    with pytest.raises(InputError, match="No space left on device"):
        run_fetch(serve_directory(server, "a"))


def test_fetch_rejects_invalid_arguments(server, run_fetch, tmp_path):
    with pytest.raises(InputError, match="nowhere, which does not exist"):
        run_fetch(data_dirs=[tmp_path / "nowhere"])
    with pytest.raises(InputError, match="Invalid source"):
        run_fetch(f"{server.url}/no-slash")
    with pytest.raises(InputError, match="Did you mean 'gisette'"):
        run_fetch(name="gisete")
    with pytest.raises(InputError, match="bundled"):
        run_fetch(name="heart")


def test_catalog_urls_are_valid():
    for source in CATALOG.values():
        for url in source.urls:
            download.check_url(url)
