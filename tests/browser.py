"""Fixtures that open a report in headless Chromium."""

import base64
import os
import shutil
from contextlib import contextmanager

import pytest

_OFFLINE_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


@pytest.fixture(scope="session")
def open_page():
    """Return a context manager that opens an HTML file, and asserts that it made no request and logged no error."""
    browser = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if browser is None and not os.getenv("CI"):
        pytest.skip("Chromium is not installed.")
    from playwright.sync_api import sync_playwright

    @contextmanager
    def open_checked_page(path, **options):
        with sync_playwright() as driver:
            page = driver.chromium.launch(executable_path=browser, args=_OFFLINE_FLAGS).new_page(**options)
            requests, errors = [], []
            page.on("request", lambda request: requests.append(request.url))
            page.on("console", lambda message: errors.append(message.text))
            page.on("pageerror", lambda error: errors.append(error.message))
            page.goto(path.as_uri())
            yield page
            assert {url for url in requests if not url.startswith("data:")} == {path.as_uri()}
            assert errors == []

    return open_checked_page


def _check_files(page, directory):
    """Assert that each file that a caption names exists, and that each figure's and table's links contain its files."""
    assert [
        name for name in page.locator("figcaption .file").all_text_contents() if not (directory / name).is_file()
    ] == []
    assert page.locator("figure:not(:has(a[download]))").count() == 0
    for name, url in page.eval_on_selector_all("a[download]", "links => links.map(link => [link.download, link.href])"):
        path = directory / ("figures" if name.endswith(".svg") else "tables") / name
        assert base64.b64decode(url.partition(";base64,")[2]) == path.read_bytes(), name


@pytest.fixture(scope="session")
def browse(open_page):
    """Return a function that checks a report's invariants and returns its text, with all <details> expanded."""

    def read_report_text(path):
        with open_page(path) as page:
            assert page.locator("script").count() == 1 and page.locator("main script").count() == 0
            page.evaluate("document.querySelectorAll('main details').forEach(details => details.open = true)")
            page.evaluate("Promise.all([...document.images].map(image => (image.loading = 'eager', image.decode())))")
            anchors = "[...document.querySelectorAll('a:not([download])')]"
            assert page.evaluate(f"{anchors}.filter(a => !document.getElementById(a.hash.slice(1))).map(String)") == []
            _check_files(page, path.parent)
            for width in (390, 1280):
                page.set_viewport_size({"width": width, "height": 800})
                assert page.evaluate("document.documentElement.scrollWidth") <= width
            return page.inner_text("main")

    return read_report_text
