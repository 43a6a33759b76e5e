import io
import re
import shutil
import unicodedata

import pytest
from playwright.sync_api import sync_playwright
from pypdf import PdfReader

FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
]
# Text that leaves its figure or runs into other text, in any SVG on the page.
COLLISIONS = """() => [...document.images].filter(image => image.src.includes("svg+xml"))
  .flatMap(image => {
    const source = decodeURIComponent(image.src.slice(image.src.indexOf(",") + 1));
    const svg = new DOMParser().parseFromString(source, "image/svg+xml").documentElement;
    document.body.append(svg);
    const frame = svg.getBoundingClientRect();
    const texts = [...svg.querySelectorAll("text")].filter(text => text.textContent.trim())
      .map(text => [text.textContent, text.getBoundingClientRect()]);
    svg.remove();
    const slack = 2;
    return texts.flatMap(([text, a], index) => [
      ...(a.left < frame.left - slack || a.right > frame.right + slack ||
          a.top < frame.top - slack || a.bottom > frame.bottom + slack ? [[image.alt, text]] : []),
      ...texts.slice(0, index).filter(([, b]) =>
        Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1 &&
        Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 2 * slack
      ).map(([other]) => [image.alt, text, other]),
    ]);
  })"""
TOO_WIDE = """() => [document.documentElement, ...document.querySelectorAll(".table")]
  .filter(box => box.scrollWidth > box.clientWidth + 1).map(box => box.textContent.slice(0, 80))"""


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture
def open_page(browser, tmp_path_factory):
    """Open a lone copy of a page on a laptop that is offline, and check what every page owes."""
    context = browser.new_context(viewport={"width": 1280, "height": 800}, offline=True)
    faults, requests = [], []

    def open_(path, width=1280):
        copy = tmp_path_factory.mktemp("alone") / "page.html"
        shutil.copy(path, copy)
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: faults.append(dialog.message) or dialog.dismiss())
        page.on("request", lambda request: requests.append(request.url))
        page.goto(copy.as_uri())
        page.wait_for_function(
            "() => !document.querySelector(':is(.parcels, .curves):not([data-ready])')"
        )
        assert [url for url in requests if not url.startswith("data:")] == [copy.as_uri()]
        requests.clear()
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        assert widths and all(widths)
        assert page.evaluate(COLLISIONS) == []
        assert page.evaluate(TOO_WIDE) == []
        return page

    yield open_
    context.close()
    assert faults == []
    assert requests == []


@pytest.fixture
def cells():
    """The text of a table's visible rows, by heading."""

    def read(page, selector):
        return page.locator(selector).evaluate(
            """table => [...table.tBodies[0].rows].filter(row => !row.hidden).map(row =>
                 Object.fromEntries([...row.cells].map((cell, column) =>
                   [table.tHead.rows[0].cells[column].textContent, cell.textContent.trim()])))"""
        )

    return read


@pytest.fixture
def assert_prints_whole():
    """Every row of every table must be in the PDF with all its cells, and no figure may be cut."""

    def check(page):
        rows = page.evaluate(
            """[...document.querySelectorAll("tbody tr")]
            .map(row => [...row.cells].map(cell => cell.textContent))"""
        )
        pages = PdfReader(io.BytesIO(page.pdf(format="A4"))).pages
        printed = re.sub(
            r"\s", "", unicodedata.normalize("NFKC", "".join(one.extract_text() for one in pages))
        )
        assert len(rows) > 100
        assert [row for row in rows if re.sub(r"\s", "", "".join(row)) not in printed] == []
        page.emulate_media(media="print")
        page.set_viewport_size({"width": 703, "height": 1032})  # A4 within its margins
        page.evaluate(
            "document.querySelectorAll('details').forEach(section => section.open = true)"
        )
        assert page.evaluate(TOO_WIDE) == []
        assert page.evaluate("Math.max(...[...document.images].map(image => image.height))") < 1032

    return check
