"""Each relative link in the documentation resolves to an existing file and heading."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def read_without_code_blocks(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.M | re.S)


def find_anchors(page):
    headings = re.findall(r"^#+ (.+)", read_without_code_blocks(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def is_valid_link(page, link):
    name, _, anchor = link.partition("#")
    target = page.parent / (name or page.name)
    return target.exists() and (not anchor or anchor in find_anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    links = re.findall(r"\]\((?!https?://)([^)]+)\)", read_without_code_blocks(page))
    assert [link for link in links if not is_valid_link(page, link)] == []


def test_readme_links_to_every_page():
    assert [
        page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in read_without_code_blocks(PAGES[0])
    ] == []
