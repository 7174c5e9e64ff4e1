import itertools
import json
import re

import pytest
from command.conftest import log, run, write  # noqa: F401
from services.fixtures import started
from services.process import PATIENCE, program
from watch.conftest import watch  # noqa: F401


@pytest.fixture(scope="module")
def browser():
    path = started(program, "chromium", "chromium")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=1000 * PATIENCE)
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        yield playwright.chromium.launch(executable_path=path, args=quiet)


@pytest.fixture
def visit(browser):
    """Opens a page. An error in it, or a request for anything but its own data, fails the test."""
    pages, faults = [], []

    def visit(url, width=1200, clock=False, **options):
        page = browser.new_page(viewport={"width": width, "height": 800}, **options)
        page.set_default_timeout(1000 * PATIENCE)
        base = re.split("[?#]", url)[0]
        own = (base, f"{base}page.json", f"{base}trend.json")
        page.on("request", lambda r: re.split("[?#]", r.url)[0] in own or faults.append(r.url))
        page.on("console", lambda message: message.type != "error" or faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error.message))
        pages.append(page)
        if clock:
            page.clock.install()
        page.goto(url)
        return page

    visit.faults = faults
    yield visit
    for page in pages:
        page.close()
    assert faults == []


@pytest.fixture
def report(run, visit, tmp_path):  # noqa: F811
    """Opens the file that `report --format html` writes."""
    names = (tmp_path / f"report-{number}.html" for number in itertools.count())

    def report(*arguments, status=0, **options):
        path = next(names)
        path.write_bytes(run("report", *arguments, "--format", "html", status=status).stdout_bytes)
        return visit(path.as_uri(), **options)

    return report


@pytest.fixture
def content(run):  # noqa: F811
    """The data that such a file holds, read without a browser."""

    def content(*arguments):
        text = run("report", *arguments, "--format", "html").stdout
        return json.loads(text.partition('type="application/json">')[2].partition("</script>")[0])

    return content
