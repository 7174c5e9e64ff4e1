"""Coverage and the estimate, as Chromium shows them."""

import pytest
from page.conftest import browser, report, visit  # noqa: F401

from .oracle import WAIT, merged, simulate

HOSTILE = "<img src=x>"


def rows(page, table):
    assert page.is_visible(table)
    return [row.split("\t") for row in page.locator(f"{table} tr").all_inner_texts()]


@pytest.fixture
def reference(run, write, log):
    run("report", write("log.csv", log), "--save", "reference.tally")
    return ["--reference", "reference.tally"]


def test_a_join_shows_coverage_and_the_estimate_beside_the_realised(run, write, report, reference):  # noqa: F811
    predictions, labels = simulate(4, 500)
    predictions["site"] = predictions.site.replace("a", HOSTILE)
    options = [write("p.csv", predictions), "--truth-from", write("l.csv", labels), "--id", "id"]
    options += ["--time", "t", "--wait", WAIT, "--tumbling", "5m", "--by", "site", *reference]
    page, found = report(*options), run.json(*options)
    _, counts, every = merged(predictions, labels)

    said = dict(each.split("\n") for each in page.locator("#join div").all_inner_texts())
    assert said["all-time coverage"] == f"{counts['coverage']:.1%}"
    assert [said[name] for name in ("pending", "expired", "conflicting labels")] == [
        str(counts[name]) for name in ("pending", "expired", "conflicts")
    ]
    periods = [own for _, own in every.groupby(every.t // 300)][::-1]
    assert {row[0]: row[-1] for row in rows(page, "#class-coverage")[1:]} == {
        str(label): f"{own.timely.mean():.1%}" for label, own in periods[0].groupby("y_pred")
    }
    assert [row[1:4] for row in rows(page, "#label-periods")[1:]] == [
        [state, str(len(own)), f"{own.timely.mean():.1%}"]
        for state, own in zip(["open", "closed"], periods, strict=True)
    ]
    assert "Shaded periods are open" in page.inner_text("#trend-note")
    assert {row[0] for row in rows(page, "#label-groups")[1:]} == {HOSTILE, "b"}
    heading, *_, f1 = rows(page, "#estimated")
    assert heading[1:3] == ["realised", "estimated"]
    assert f1[1:3] == [f"{found[part]['f1']:.4f}" for part in ("overall", "estimate")]


def test_with_no_label_the_estimate_stands_alone_and_is_marked(run, write, report, reference, log):  # noqa: F811
    options = [write("today.csv", log.drop(columns="y_true")), *reference]
    page, found = report(*options), run.json(*options)["estimate"]
    cards = page.locator("#headline .card").all_inner_texts()
    assert [card.split("\n")[:2] for card in cards] == [
        [f"estimated {name}", f"{found[name.lower()]:.4f}"]
        for name in ("precision", "recall", "F1")
    ]
    assert [row[1] for row in rows(page, "#estimated")] == ["realised", "n/a", "n/a", "n/a"]
    assert not page.is_visible("#empty")
    assert not page.is_visible("#labels")
    assert not report("log.csv").is_visible("#estimated")
