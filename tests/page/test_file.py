"""The page as one file, on a phone, on paper and at a desk. The logs are simulated."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import confusion_matrix, f1_score, fbeta_score, recall_score

from streamtally import Confusion

from .reading import cards, facts, layouts, rows_of, texts, traces

START = pd.Timestamp("2024-03-01")


def simulated(size, seconds):
    rng = np.random.default_rng(0)
    y_true = rng.integers(0, 2, size)
    return pd.DataFrame(
        {
            "y_true": y_true,
            "y_pred": np.where(rng.random(size) < 0.92, y_true, 1 - y_true),
            "ts": START + pd.to_timedelta(np.arange(size) * seconds // size, "s"),
            "site": rng.choice(["north", "south"], size),
            "device": rng.choice(["ios", "web"], size),
            "id": np.arange(size),
        }
    )


def with_fault(log):
    """From the second hour to the third, a new model misses most positives on ios in the south."""
    hour = (log.ts - START).dt.total_seconds() // 3600
    broken = (hour == 2) & (log.site == "south") & (log.device == "ios") & (log.id % 10 > 0)
    return log.assign(y_pred=log.y_pred.mask(broken, 0), model=np.where(hour >= 2, "v2", "v1"))


def test_a_tumbling_report_says_what_it_covers(report, write):
    log = simulated(6000, 1461 * 86_400).assign(ts=lambda own: own.ts - pd.Timedelta(days=1461))
    log.loc[5950:, "ts"] = log.ts.max()
    log = log.assign(score=0.1 + 0.8 * log.y_pred).drop(columns="y_pred")
    options = ["--time", "ts", "--tumbling", "1d", "--threshold", 0.4, "--title", "Four years"]
    before = datetime.now(UTC).replace(microsecond=0, tzinfo=None)
    page, said = report(write(frame=log), *options), log.score >= 0.4
    last = log.ts.dt.date == log.ts.max().date()
    for _ in layouts(page):
        assert "latest period only: from 2024-02-29" in page.inner_text("#scope")
        shown = cards(page)
        assert shown["F1"][0] == f"{f1_score(log.y_true[last], said[last]):.4f}"
        assert shown["all-time F1"] == [f"{f1_score(log.y_true, said):.4f}", "of all 6,000 events"]
    assert page.title() == page.inner_text("h1") == "Four years"
    source, made = page.inner_text("#source").removesuffix(" (UTC)").split(" · Made ")
    assert source == "log.csv" and datetime.fromisoformat(made) >= before
    known = {"First event": str(log.ts.min()), "Last event": str(log.ts.max()), "Threshold": "0.4"}
    assert known.items() <= facts(page).items()
    # The window has dropped a year, which the chart has not.
    assert traces(page)["F1"]["x"][0] <= log.ts.min().isoformat()
    assert "not drawn" not in page.inner_text("#trend-note").lower()


def test_a_sorted_log_without_times_has_no_chart_over_time(report, write):
    page = report(write(frame=simulated(2000, 1).sort_values("y_true")))
    for _ in layouts(page):
        assert "Over time" not in page.inner_text("body") and page.is_hidden("#trend")
    page.click("#in-order")
    assert traces(page)["F1"]["x"][-1] == 2000
    assert "no times" in page.inner_text("#trend-note")


def test_an_incident_its_marks_and_its_parts(run, report, write):
    log = with_fault(simulated(12_000, 6 * 3600))
    options = [write(frame=log), "--time", "ts", "--sliding", "6h", "--by", "site", "--model"]
    options += ["model", "--explain", "site", "--explain", "device", "--examples", 20, "--id", "id"]
    options += ["--alert", "recall<0.7", "--zone", "Asia/Kolkata", "--beta", 2]
    page = report(*options, status=1, timezone_id="America/New_York")
    log = log[log.ts >= log.ts.max().floor("6min") - pd.Timedelta(minutes=354)]
    south = log[(log.site == "south") & (log.model == "v2")]
    for _ in layouts(page):
        ((_, group, fired, resolved, _),) = rows_of(page, "#alerts")
        assert group == "site=south, model=v2"
        assert "2024-03-01 02:00" < fired < "2024-03-01 03:00" < resolved
        drawn = traces(page)
        assert drawn["group alert"]["x"][0].startswith(fired.replace(" ", "T"))
        assert drawn["group resolved"]["x"][0].startswith(resolved.replace(" ", "T"))
        assert drawn["new model v2"]["x"] == ["2024-03-01T02:00:00.000"]
        assert "02:00" in texts(page, "#trend .xtick text")
        assert page.inner_text("#explanation").startswith(
            "F1 is worse in device=ios and site=south"
        )

    # Bars, intervals and the chart are of F2.
    f2, worst = fbeta_score(south.y_true, south.y_pred, beta=2), rows_of(page, "#groups")[0]
    assert texts(page, "#groups th")[2:4] == ["F2", "95% interval"] and worst[2] == f"{f2:.4f}"
    bar = page.locator("#groups td.bar").first
    assert bar.evaluate("cell => +cell.style.getPropertyValue('--share')") == pytest.approx(f2)
    low, high = map(float, worst[3].split(" to "))
    assert low < f2 < high < f1_score(south.y_true, south.y_pred)
    positive = next(row for row in rows_of(page, "#classes") if row[0] == "1")
    assert (
        positive[1] == cards(page)["F2"][0] == f"{fbeta_score(log.y_true, log.y_pred, beta=2):.4f}"
    )
    assert "interval of F2" in page.inner_text("#trend-note")

    ios = log[(log.site == "south") & (log.device == "ios")]
    for table, rows in {"#groups": south, "#slices": ios}.items():
        page.locator(f"{table} tbody tr").first.click()
        cells = confusion_matrix(rows.y_true, rows.y_pred)
        assert sorted(rows_of(page, "#part-confusions")) == [
            [str(y), str(p), f"{cells[y, p]:,}"] for y in (0, 1) for p in (0, 1)
        ]
        recall = traces(page, "part-trend")["recall"]
        first = rows[rows.ts.dt.floor("5min") == "2024-03-01 02:10"]
        at = recall["x"].index("2024-03-01T02:10:00.000")
        assert recall["y"][at] == pytest.approx(recall_score(first.y_true, first.y_pred), abs=1e-5)
        ids = {int(row[-2]) for row in rows_of(page, "#part-examples")}
        assert ids and ids <= set(rows.id[rows.y_true != rows.y_pred])
        page.keyboard.press("Escape")
        assert page.is_hidden("#part")


def test_an_open_period_is_incomplete_beside_the_last_final_one(report, write):
    log = simulated(4000, 4 * 3600)
    labels = log.assign(ts=log.ts + pd.to_timedelta(np.where(log.y_pred, 1, 3500), "s"))
    labels = labels[labels.ts < log.ts.max()].sort_values("ts")[["id", "y_true", "ts"]]
    options = ["--truth-from", write("labels.csv", labels), "--id", "id", "--time", "ts"]
    page = report(write(frame=log.drop(columns="y_true")), *options, "--wait=1h", "--tumbling=1h")
    final = log[log.ts.dt.hour == 1]
    for _ in layouts(page):
        value, *notes = cards(page)["recall"]
        assert float(value) > 0.99
        assert notes == [
            "incomplete",
            f"last final: {recall_score(final.y_true, final.y_pred):.4f}",
        ]
        assert "1 hour from 2024-03-01 01:00" in page.inner_text("#incomplete")
        assert facts(page)["Labels still to come"] == f"{len(log) - len(labels):,}"


def test_any_of_a_hundred_classes_is_found_and_all_are_printed(report, write):
    rng, size = np.random.default_rng(0), 75_800
    y_true = np.arange(size) % 100
    y_pred = np.where(
        rng.random(size) < y_true / 300, (y_true + rng.geometric(0.4, size)) % 100, y_true
    )
    model = np.array([f"fraud-detector-gradient-boosted-2024-03-0{n}" for n in (1, 2)])
    columns = {"model": model[np.arange(size) // 100 % 2], "ts": 1_700_000_000 + np.arange(size)}
    page = report(write(y_true=y_true, y_pred=y_pred, **columns), "--by", "model", "--time", "ts")
    for layout in layouts(page):
        classes = rows_of(page, "#classes")
        assert len(classes) == {"print": 100, "desktop": 10, "phone": 5}[layout]
        assert {row[4] for row in classes} == {"758"}
        assert sorted(page.locator("#groups td.name").all_inner_texts()) == list(model)
    cells = confusion_matrix(y_true, y_pred) * (1 - np.eye(100, dtype=int))
    largest = [int(row[2]) for row in rows_of(page, "#mistakes")]
    assert largest == sorted(cells.ravel())[::-1][:10]

    for direction in ("0", "99"):
        page.locator("#classes").get_by_role("button", name="label").click()
        assert rows_of(page, "#classes")[0][0] == direction
    page.fill("#classes input", "7")
    page.locator("#classes td button").first.click()
    page.reload()  # The address has all of those choices.
    assert (page.inner_text("#part-title"), page.input_value("#classes input")) == ("class 7", "7")
    own = rows_of(page, "#part-confusions")
    assert all(cells[int(y), int(p)] == int(events) for y, p, events in own)
    assert [int(row[2]) for row in own if row[0] == "7"][:3] == sorted(cells[7])[::-1][:3]
    assert np.mean(traces(page, "part-trend")["recall"]["y"]) == pytest.approx(
        1 - 7 / 300, abs=0.02
    )


def test_a_target_is_met_exactly_and_the_cost_is_drawn(report, write):
    # From 0.6, precision is 0.94995, which would read 0.9500.
    counts = {(1, 0.9): 9000, (0, 0.9): 100, (1, 0.6): 10_000, (0, 0.6): 901, (1, 0.2): 500}
    counts[0, 0.2] = 4000
    y_true, score = np.repeat(list(counts), list(counts.values()), axis=0).T
    log = write(y_true=y_true.astype(int), score=score)
    page = report(log, "--cost-fp", 20, "--cost-fn", 1, "--require", "f1>=0.99", status=1)
    assert page.inner_text("#at-precision") == "0.9500"
    page.fill("#target", "0.95")
    for _ in layouts(page):
        cm = Confusion()
        cm.update_many(y_true.astype(int), score >= float(page.inner_text("#threshold-value")))
        assert cm.precision() >= 0.95 and page.inner_text("#threshold-value") == "0.601"
        assert page.inner_text("#cost").startswith("The errors cost 20,520")
        assert min(traces(page, "cost-curve")["cost"]["y"]) == 20 * 100 + 10_500
        assert "f1>=0.99 FAILS" in page.inner_text("#requirements")
        assert page.inner_text("#state") == "Fails"
    page.fill("#target", "0.999")
    assert "No threshold reaches" in page.inner_text("#aim-note")
    page.select_option("#aim", "recall")
    assert [page.inner_text(id) for id in ("#threshold-value", "#at-recall")] == ["0.2", "1.0000"]
    page.click("#cheapest")
    assert page.inner_text("#at-cost") == "12,500"


def test_without_javascript_the_headline_shows(report, write):
    log = simulated(500, 500).assign(y_true=lambda own: own.y_true.mask(own.id == 3))
    page = report(write(frame=log), "--title", "<i>Plain", java_script_enabled=False, width=360)
    log = log.dropna()
    assert cards(page)["F1"][0] == f"{f1_score(log.y_true, log.y_pred):.4f}"
    assert page.inner_text("h1") == "<i>Plain" and "Skipped 1 row" in page.inner_text("body")


def test_a_store_is_drawn_from_its_history(run, report, write):
    log = simulated(3000, 6 * 3600)
    options = ["--time", "ts", "--by", "site", "--last", 100, "--state", "state.db", "--until-end"]
    run("watch", write(frame=log), *options)
    page = report("state.db")
    assert cards(page)["all-time F1"][0] == f"{f1_score(log.y_true, log.y_pred):.4f}"
    assert len(traces(page)["F1"]["x"]) == 72
    page.locator("#groups").get_by_role("button", name="north").click()
    first = log[(log.site == "north") & (log.ts < "2024-03-01 00:05")]
    expected = recall_score(first.y_true, first.y_pred)
    assert traces(page, "part-trend")["recall"]["y"][0] == pytest.approx(expected, abs=1e-5)
