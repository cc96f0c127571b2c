"""Browser tests of the page's table of contents, collapsible panels, tables and downloads."""

import pytest

from mklstudy.report.figures import create_figure, export_figure
from mklstudy.report.fragment import Fragment
from mklstudy.report.page import build_standalone_report, render_page
from mklstudy.report.tables import make_number_cell

pytestmark = pytest.mark.xdist_group("page")

ORIGINAL_ORDER = ["b10", "b2", "a", "c"]


@pytest.fixture(scope="module")
def report_path(tmp_path_factory):
    fragment = Fragment(summary_html="<p>The answer.</p>")
    values = [9, None, 1000, -2]
    table = fragment.add_table(
        "t",
        "Scores.",
        [{"Name": name, "Score": make_number_cell(value)} for name, value in zip(ORIGINAL_ORDER, values, strict=True)],
    )
    filler = "<p>Text.</p>" * 60
    fragment.html = (
        f"<h2>First</h2><details id='panel'><summary>Panel</summary>{table}</details>{filler}"
        f"<h2>First</h2><details><summary>Other</summary><h3>a &lt;b&gt;</h3>{filler}</details>{filler}"
    )
    files = build_standalone_report("<i>Title", fragment)
    assert set(files) == {"report.html", "tables/t.csv", "tables/t.tex"}
    path = tmp_path_factory.mktemp("page") / "report.html"
    path.write_bytes(files["report.html"])
    return path


def get_row_names(page):
    return page.locator("td:first-child").all_inner_texts()


def is_at_viewport_top(locator):
    return 0 <= locator.bounding_box()["y"] < 100


@pytest.mark.slow
@pytest.mark.parametrize("width", [400, 1280])
def test_page_supports_mouse_and_keyboard(report_path, open_page, width):
    with open_page(report_path, viewport={"width": width, "height": 700}) as page:
        assert page.title() == "<i>Title" and not page.locator("table").is_visible()
        assert page.locator("nav a").all_text_contents() == ["The answer", "First", "First", "a <b>"]

        def press_keys(*keys):
            for key in keys:
                page.keyboard.press(key)

        page.click("#panel summary")
        for order in (["c", "b10", "a", "b2"], ["a", "b10", "c", "b2"], ORIGINAL_ORDER):
            page.click("th:nth-child(2) button")
            assert get_row_names(page) == order
        press_keys("Shift+Tab", "Enter")
        assert get_row_names(page) == ["a", "b2", "b10", "c"] and page.get_attribute("th", "aria-sort") == "ascending"
        press_keys(*["Shift+Tab"] * 4, "Space")  # Past the scroll container and the two download links.
        assert not page.locator("table").is_visible()

        if width == 400:
            page.click("nav summary")
        page.click("nav li li a")
        assert is_at_viewport_top(page.locator("h3")) and is_at_viewport_top(page.locator("nav summary"))
        assert page.locator("nav li li a").is_visible() == (width > 400)
        page.focus("nav summary")
        press_keys(*["Enter"] * (width == 400), "Tab", "Tab", "Enter")
        assert page.url.endswith("#on-first") and page.locator("h2").first.bounding_box()["y"] > 0


@pytest.mark.slow
@pytest.mark.parametrize("width", [390, 1280])
def test_panel_is_in_contents_and_its_files_download(tmp_path, open_page, width):
    fragment, figure = Fragment(), create_figure(1)
    figure.subplots().plot([0, 1])
    row = {"Name": "é_" + "x" * 120} | {f"Model {index}": make_number_cell(index) for index in range(30)}
    content = fragment.add_table("t", "Scores.", [row, row], max_rows=1) + fragment.add_figure(
        "f", "A line.", export_figure(figure)
    )
    fragment.html = f"<h2>Study</h2><h3>Suite</h3><details><summary><h4>iris</h4></summary>{content}</details>"
    files = build_standalone_report("Title", fragment)
    (tmp_path / "report.html").write_bytes(files["report.html"])  # Without the files beside it.
    with open_page(tmp_path / "report.html", viewport={"width": width, "height": 700}) as page:
        if width == 390:
            page.click("#contents > summary")
        assert not page.locator("nav li li li a").is_visible()
        page.click("nav li li summary")
        page.click("nav li li li a")
        for label, name in {"CSV": "tables/t.csv", "LaTeX": "tables/t.tex", "SVG": "figures/f.svg"}.items():
            with page.expect_download() as event:
                page.get_by_role("link", name=label).click()
            assert (
                name.endswith(f"/{event.value.suggested_filename}") and event.value.path().read_bytes() == files[name]
            )

        first_cell, container = page.locator("td").first, page.locator(".table .scroll")
        initial_box = first_cell.bounding_box()
        assert container.evaluate("element => (element.scrollLeft = 9999, element.scrollLeft)") > 500
        assert first_cell.bounding_box() == pytest.approx(initial_box, abs=1) and initial_box["width"] < width / 2
        assert first_cell.evaluate("cell => cell.scrollWidth <= cell.clientWidth")
        assert first_cell.text_content() == row["Name"] and first_cell.locator("wbr").count() == 1


def test_page_defers_images_only_if_there_are_many():
    fragment = Fragment()
    html = str(fragment.add_figure("f", "A figure.", {"svg": b'<svg width="300pt" height="150pt"></svg>'}))
    assert 'width="400" height="200"' in html  # The space is reserved, so a link's target does not move.
    assert [render_page("Title", html * count).count(b'<img loading="lazy"') for count in (60, 200)] == [0, 140]


@pytest.mark.slow
def test_page_navigates_and_prints_without_javascript(report_path, open_page):
    with open_page(report_path, java_script_enabled=False) as page:
        page.click("nav li:nth-child(3) > a")
        assert is_at_viewport_top(page.locator("h2").last)
        collapsed_height = page.locator("#panel").bounding_box()["height"]
        page.emulate_media(media="print")
        assert (
            page.locator("#panel").bounding_box()["height"] > collapsed_height + 50
            and not page.locator("nav").is_visible()
        )
        page.emulate_media(media="screen")
        page.click("#panel summary")
        assert get_row_names(page) == ORIGINAL_ORDER
