"""The served page, on a phone, on paper and at a desk. The logs are simulated."""

import os
import re
import time
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime
from urllib.parse import parse_qs, urlsplit

import pandas as pd
import pytest
from playwright.sync_api import expect
from sklearn.metrics import f1_score

from streamtally import Monitor
from streamtally.outputs import server
from streamtally.outputs.served import Served
from streamtally.report import Status

from .reading import cards, facts, layouts, rows_of, texts, traces
from .test_file import simulated, with_fault

LOG = with_fault(simulated(6000, 6 * 3600))


@pytest.fixture
def serve():
    """Serves monitors from this process, and gives the address."""
    with ExitStack() as stack:

        def serve(*monitors):
            listener = stack.enter_context(server.listen("0"))
            stack.enter_context(server.serving(listener, lambda: monitors))
            return f"{server.url_of(listener)}/"

        yield serve


def served(name, log, **settings):
    monitor = Monitor(time="ts", **settings)
    monitor.update_many(log)
    report = monitor.report()._replace(status=Status(taken_at=time.time(), caught_up=True, lag=0))
    return Served(name, lambda: report, ask=monitor._answer_reader)


def f1_of(rows):
    return f"{f1_score(rows.y_true, rows.y_pred):.4f}"


def forgive(visit, words):
    assert any(words in fault for fault in visit.faults)
    visit.faults[:] = [fault for fault in visit.faults if words not in fault]


def test_the_first_screen_has_the_worst_first(visit, serve):
    falling = LOG[LOG.ts < "2024-03-01 03:00"]
    failed = Served("c <b>", lambda: None, failure=lambda: "/srv/logs/a.csv does not exist.")
    stalled = replace(served("d", LOG[:100]), step_age=lambda: 4.0)
    fine = served("a", LOG, alert="recall<0.1")
    page = visit(serve(fine, served("b", falling, by="site", alert="recall<0.7"), failed, stalled))
    expect(page.locator("#monitors path")).to_have_count(3)
    for _ in layouts(page):
        assert texts(page, "#monitors .badge") == ["Firing", "Failed", "Stalled", "OK"]
        assert texts(page, "#monitors .who b") == ["b", "c <b>", "d", "a"]
        assert texts(page, "#monitors .figure b")[::3] == [f1_of(falling), f1_of(LOG)]
        assert str(LOG.ts.max()) in texts(page, "#monitors .last")[-1]
    assert texts(page, "#monitors .who small")[:2] == [
        "recall<0.7 for site=south",
        "a.csv does not exist.",
    ]
    page.get_by_role("link", name="c <b>").click()
    expect(page.locator("#problem")).to_contain_text("has failed")
    assert page.inner_text("h1") == "c <b>"
    page.get_by_role("link", name="All monitors").click()
    page.get_by_role("link", name="Stalled").click()
    expect(page.locator("#problem")).to_contain_text("has stopped counting")


def test_the_address_holds_the_view(visit, serve):
    url = serve(served("a", LOG, by="site", sliding="1h"), served("b", LOG[:10]))
    page = visit(f"{url}?monitor=a&since=2024-03-01T02:00:00Z&where=site%3Dsouth")
    headline, south = page.locator(".card.f b"), LOG[LOG.site == "south"]
    expect(page.locator("#trend .main-svg").first).to_be_visible()
    for _ in layouts(page):
        assert headline.inner_text() == f1_of(south[south.ts >= "2024-03-01 02:00"])
        assert "site is 'south'" in page.inner_text("#scope")
        assert traces(page)["F1"]["x"][0] == "2024-03-01T02:00:00.000"

    page.get_by_role("button", name="1h", exact=True).click()
    page.select_option("#baseline", "1h")
    expect(page.locator("#scope")).to_contain_text("in the baseline of")
    expect(page.locator("#trend .legendtext", has_text=re.compile("^baseline F1$"))).to_be_visible()
    earlier = traces(page)["baseline F1"]
    at = earlier["x"].index("2024-03-01T05:30:00.000")
    assert f"{earlier['y'][at]:.4f}" == f1_of(south[south.ts.dt.floor("min") == "2024-03-01 04:30"])

    page.select_option("#baseline", "")
    page.get_by_role("button", name="Remove the filter").click()
    page.get_by_role("button", name="All", exact=True).click()
    expect(headline).to_have_text(f1_of(LOG))
    expect(page.locator("#trend-note")).to_contain_text("5 minutes")
    page.locator("#trend").scroll_into_view_if_needed()
    box = page.locator("#trend .nsewdrag").first.bounding_box()
    page.mouse.move(box["x"] + 0.3 * box["width"], box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + 0.55 * box["width"], box["y"] + 50, steps=3)
    page.mouse.up()
    page.wait_for_url(re.compile("until="))
    asked = parse_qs(urlsplit(page.url).query)
    since, until = (pd.Timestamp(asked[end][0]).tz_localize(None) for end in ("since", "until"))
    assert (since.hour, until.hour) == (1, 3)
    dragged = LOG[(since <= LOG.ts) & (LOG.ts < until)]
    expect(headline).to_have_text(f1_of(dragged))

    page.locator("#groups").get_by_role("button", name="south").click()
    first = south[south.ts.dt.floor("min") == since]
    assert f"{traces(page, 'part-trend')['F1']['y'][0]:.4f}" == f1_of(first)
    page.click("#part-only")
    expect(headline).to_have_text(f1_of(dragged[dragged.site == "south"]))
    page.go_back()
    expect(headline).to_have_text(f1_of(dragged))

    page.goto(f"{url}?monitor=a&since=yesterday")
    expect(page.locator("#refusal")).to_contain_text("cannot be 'yesterday'")
    assert page.is_hidden("#headline")
    page.get_by_role("button", name="Now").click()
    expect(headline).to_have_text(f1_of(LOG[LOG.ts >= "2024-03-01 05:00"]))
    forgive(visit, "400")


def test_a_monitor_that_hangs_is_told_of_within_five_seconds(visit, serve):
    page, held = visit(serve(served("", LOG[:10])), clock=True), []
    page.clock.pause_at(time.time() + 600)
    page.route("**/page.json*", lambda route: held.append(route))
    passed = 0
    while not page.is_visible("#problem") and passed < 5000:
        page.clock.run_for(250)
        passed += 250
    assert "does not answer" in page.inner_text("#problem") and passed < 5000
    held[0].continue_()
    expect(page.locator("#problem")).to_be_hidden()


def test_a_restart_keeps_the_chart_and_silence_keeps_the_alert(visit, watch, tmp_path):
    log, path = LOG[LOG.ts < "2024-03-01 03:00"], tmp_path / "log.csv"
    log[:-1].to_csv(path, index=False)
    options = [path, "--time", "ts", "--by", "site", "--alert", "recall<0.7", "--serve", 0]
    options += ["--state", tmp_path / "state.db", "--no-data-after", "1s"]
    first = watch(*options)
    first.until(events=len(log) - 1)
    first.stop()
    second = watch(*options)
    second.until(caught_up=True)
    log[-1:].to_csv(path, index=False, header=False, mode="a")
    second.until(events=len(log))
    written = datetime.fromtimestamp(os.path.getmtime(path), UTC)
    path.unlink()
    page = visit(f"http://{second.address}/")
    expect(page.locator("#facts")).to_contain_text("no events since")
    expect(page.locator("#trend-note")).to_contain_text("5 minutes")
    for _ in layouts(page):
        assert len(traces(page)["F1"]["x"]) == 36
        minutes = (f"{written + pd.Timedelta(seconds=late):%H:%M}" for late in (0, 59))
        assert facts(page)["Input"][-5:] in minutes
        assert (page.inner_text("#state"), texts(page, ".rule")) == (
            "Firing",
            ["recall<0.7 · firing"],
        )
        assert rows_of(page, "#alerts")[0][3] == "still open"


def test_times_behind_the_clock_and_the_terminals_warnings(visit, watch, tmp_path):
    behind = pd.Timestamp.now("UTC").tz_localize(None).floor("s") - pd.Timedelta(hours=5)
    log, path = LOG[:300].assign(ts=behind), tmp_path / "log.csv"
    log.assign(y_true=log.y_true.mask(log.id == 0)).to_csv(path, index=False)
    monitor = watch(path, "--time", "ts", "--sliding", "10m", "--alert", "f1<0.1", "--serve", 0)
    monitor.until(caught_up=True, events=299)
    log[:20].to_csv(path, index=False)  # The source warns that the file was cut short.
    monitor.until(events=319)
    page = visit(f"http://{monitor.address}/")
    told = re.findall(r"warning: (.*)", monitor.stderr)
    assert len(told) >= 2
    for text in told:
        expect(page.locator("#cautions")).to_contain_text(text.replace(f"{tmp_path}/", ""))
    for _ in layouts(page):
        assert f"{behind} (UTC), 5 hours behind the clock" in page.inner_text("#cautions")
        assert "--zone" in page.inner_text("#cautions") and cards(page) == {}
        assert (page.inner_text("#state"), texts(page, ".rule")) == (
            "No data",
            ["f1<0.1 · no data"],
        )
        assert {"Lag": "0 bytes", "Skipped rows": "1"}.items() <= facts(page).items()


def test_the_last_final_figure_of_a_join_comes_from_its_history(run, write, visit, serve):
    log = LOG[::3]
    labels = log[log.ts < "2024-03-01 05:30"][["id", "y_true", "ts"]]
    options = ["--truth-from", write("labels.csv", labels), "--id", "id", "--time", "ts"]
    options += ["--wait", "2h", "--state", "join.db", "--until-end"]
    run("watch", write(frame=log.drop(columns="y_true")), *options)
    stored = Monitor().read("join.db")
    report = stored.report()
    page = visit(serve(Served("", lambda: report, ask=stored._answer_reader)))
    expect(page.locator("#incomplete")).to_contain_text("last final figures are of 5 minutes")
    start = pd.Timestamp(re.search(r"from (.*)\.$", page.inner_text("#incomplete"))[1])
    assert start.hour == 3
    final = f1_of(log[log.ts.dt.floor("5min") == start])
    assert cards(page)["F1"][1:] == ["incomplete", f"last final: {final}"]
