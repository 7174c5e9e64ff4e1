"""Both forms of the page, in Chromium."""

import json

import numpy as np
import pytest
from command.test_typed_report import filled, report_of
from playwright.sync_api import expect

from streamtally import Confusion, Scores, Tumbling
from streamtally.outputs.page import to_html

from .reading import fits, rows_of, texts

ODD = [
    "<img src=x onerror=alert(1)>",
    "</script><b>x</b>",
    "<!--<script>",
    "a \"b\" 'c'",
    "%{x}",
    "&amp;",
    "$x^2$",
    "@scripts",
    "two\nlines",
    "\x1b[31mred",
    "a\u202eb",
]
SHOWN = [*ODD[:-3], r"two\nlines", r"\u001b[31mred", r"a\u202eb"]


def assert_reads(page, cm, beta):
    shown = list(map(float, texts(page, "#at-precision, #at-recall, #at-fbeta")))
    assert shown == pytest.approx([cm.precision(), cm.recall(), cm.fbeta(beta)], abs=5.001e-5)


def threshold_of(page):
    return float(page.text_content("#threshold-value"))


def test_the_slider_and_beta_read_what_scores_at_gives(report, write, log):
    page = report(write(frame=log), "--weight", "w", "--by", "site")
    scores, cm = Scores(), Confusion()
    scores.update_many(log.y_true, log.score, log.w)
    cm.update_many(log.y_true, log.y_pred, log.w)
    assert texts(page, ".card b")[:3] == [
        f"{x:.4f}" for x in (cm.f1(), cm.precision(), cm.recall())
    ]
    assert page.locator("#scores .js-plotly-plot:visible").count() == 4
    assert_reads(page, scores.at(0.5), 1)
    for threshold, beta in [(0, 1), (0.3, 2), (0.457, 0.5), (0.7, 0)]:
        page.fill("#threshold", str(threshold))
        page.fill("#beta", str(beta))
        assert_reads(page, scores.at(threshold), beta)
    page.press("#slider", "ArrowRight")
    assert threshold_of(page) == 0.701
    assert_reads(page, scores.at(0.701), 0)
    page.fill("#beta", "2")
    page.click("#best")
    assert threshold_of(page) == scores.best_threshold(2)
    page.fill("#beta", "-1")
    assert page.text_content("#at-fbeta") == "n/a"


def test_real_scores_start_at_the_given_threshold(report, write, log):
    log["score"] = 9 * log.score - 4
    page = report(write(frame=log), "--scale", "real", "--threshold", "-0.25")
    scores = Scores(scale="real")
    scores.update_many(log.y_true, log.score)
    assert threshold_of(page) == -0.25
    assert_reads(page, scores.at(-0.25), 1)
    page.locator("#slider").click(position={"x": 700, "y": 8})
    assert threshold_of(page) > 0
    assert_reads(page, scores.at(threshold_of(page)), 1)
    assert page.is_hidden("#calibration")


def test_the_live_page_follows_the_stream(visit, watch, log):
    monitor = watch("-", "--serve", "0", "--alert", "recall<0.6")
    page = visit(f"http://{monitor.address}/")
    expect(page.locator("#empty")).to_contain_text("Waiting for the first event")
    scores = Scores()

    def send(rows):
        monitor.process.stdin.write(rows.to_json(orient="records", lines=True).encode())
        scores.update_many(rows.y_true, rows.score)
        expect(page.locator("#facts dd").first).to_have_text(f"{scores.total:,.0f}")

    send(log)
    assert page.is_hidden("#empty") and page.is_visible("#trend")
    assert page.inner_text("#trend-title") == "In order of arrival"
    assert texts(page, ".rule") == ["recall<0.6 · ok"]
    page.fill("#threshold", "0.6")
    page.fill("#beta", "2")
    assert_reads(page, scores.at(0.6), 2)

    send(log.assign(y_pred=0, score=log.score / 2))
    assert_reads(page, scores.at(0.6), 2)
    recall = log.y_pred[log.y_true == 1].mean() / 2
    assert page.text_content(".card.recall b") == f"{recall:.4f}"
    assert texts(page, ".rule") == ["recall<0.6 · firing"]
    assert page.title().startswith("Firing")
    expect(page.get_by_role("alert").first).to_have_text("Firing: recall<0.6.")
    page.reload()
    assert (page.input_value("#threshold"), page.input_value("#beta")) == ("0.6", "2")
    assert_reads(page, scores.at(0.6), 2)

    assert visit.faults == []
    monitor.stop()
    expect(page.locator("#problem")).to_contain_text("does not answer")
    assert page.text_content(".card.recall b") == f"{recall:.4f}"
    page.close()
    visit.faults[:] = [fault for fault in visit.faults if "net::ERR_" not in fault]


def test_odd_labels_and_groups_stay_text(report, tmp_path):
    rows = [{"y_true": a, "y_pred": b, "<i>": a} for a in ODD for b in ODD * 10]
    (tmp_path / "odd.jsonl").write_text("\n".join([*map(json.dumps, rows), "<b>skipped"]))
    options = ["--model", "<i>", "--alert", "accuracy<0.9", "--title", f"{ODD[1]} @data"]
    page = report("odd.jsonl", *options, status=1, width=375)
    for table in ("#classes", "#groups", "#alerts"):
        page.click(f"{table} .more button")
    for table in ("#classes", "#groups"):
        assert sorted(texts(page, f"{table} td.name")) == sorted(SHOWN)
    assert sorted(texts(page, "#matrix th[scope=row]")) == sorted(SHOWN)
    assert "</script><b>x</b>" in page.text_content("#alerts")
    assert "<b>skipped" in page.text_content("#cautions")
    assert page.title() == f"Firing · {ODD[1]} @data" and fits(page)
    # The chart's library reads markup of its own.
    assert {f"new model {text}" for text in SHOWN[2:]} <= set(texts(page, "#trend .legendtext"))
    page.get_by_role("button", name=ODD[0]).first.click()
    assert page.inner_text("#part-title") == f"<i>={ODD[0]}"
    assert page.locator("body :is(img, i, b:not(.card > b)), main script").count() == 0


def test_a_thousand_classes_on_a_narrow_dark_screen(report, write):
    y_true = np.arange(30_000) % 1000
    y_pred = np.where(y_true == 777, 5, y_true)
    log = write(y_true=y_true, y_pred=y_pred, ts=1_700_000_000 + np.arange(30_000))
    page = report(log, "--time", "ts", width=375, color_scheme="dark")
    assert texts(page, "#classes td.name")[:2] == ["777", "5"]
    assert rows_of(page, "#mistakes") == [["777", "5", "30", "100.0%"]]
    assert page.inner_text("#classes .more") == "Show all 1,000"
    assert fits(page)
    ground = page.locator("#trend svg").first
    expect(ground).to_have_css("background-color", "rgb(24, 28, 35)")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    expect(ground).to_have_css("background-color", "rgb(255, 255, 255)")


def test_a_report_of_nothing_says_so(report, write):
    page = report(write(y_true=[], y_pred=[]))
    assert page.is_visible("#empty")
    assert page.locator(".card, .chart:visible").count() == 0


@pytest.mark.parametrize(
    ("task", "shown", "absent"),
    [("multilabel", "exact match", "95%"), ("class_scores", "macro ROC AUC", "F1")],
)
def test_tallies_without_a_matrix(visit, tmp_path, task, shown, absent):
    path = tmp_path / "page.html"
    path.write_bytes(to_html(report_of(filled(task, Tumbling("1h")))))
    text = visit(path.as_uri()).inner_text("#monitor")
    assert shown in text and "Groups" in text and "Over time" in text
    assert absent not in text and "Confusion matrix" not in text
