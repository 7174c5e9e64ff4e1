"""Reads a page as its users see it."""

from playwright.sync_api import expect

# Text that does not fit its box, or a table that has to be scrolled sideways.
_CUT_OFF = """() => [...document.querySelectorAll("td, th, dd, .card b, .scroll, h1")]
    .filter((each) => each.offsetParent && each.scrollWidth > each.clientWidth + 1)
    .map((each) => each.textContent)"""


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def rows_of(page, table):
    read = "rows => rows.map((row) => [...row.cells].map((cell) => cell.textContent))"
    return page.locator(f"{table} tbody tr:visible").evaluate_all(read)


def facts(page, place="#facts"):
    return dict(zip(texts(page, f"{place} dt"), texts(page, f"{place} dd"), strict=True))


def cards(page):
    """By name, each card's figure and its notes."""
    lines = (text.split("\n") for text in page.locator(".card:visible").all_inner_texts())
    return {name: rest for name, *rest in lines}


def traces(page, chart="trend"):
    expect(page.locator(f"#{chart} .main-svg").first).to_be_visible()
    read = "chart => Object.fromEntries(chart.data.map(({ name, x, y }) => [name, { x, y }]))"
    return page.locator(f"#{chart}").evaluate(read)


def fits(page):
    fitting = page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    return fitting and page.evaluate(_CUT_OFF) == []


def layouts(page):
    """Lays the page out for a phone, for paper and for a desk in turn. Nothing may be cut off."""
    for name, width in {"phone": 360, "print": 718, "desktop": 1200}.items():
        page.emulate_media(media="print" if name == "print" else "screen")
        page.set_viewport_size({"width": width, "height": 800})
        page.wait_for_function("() => drawnWidth === innerWidth")
        assert page.evaluate(_CUT_OFF) == [], name
        assert fits(page), name
        yield name
