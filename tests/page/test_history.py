"""The page of a range of time, in a browser."""

import pytest
from history.recount import append, between, simulated, watch
from sklearn.metrics import recall_score

LOG = simulated(900, days=20).sort_values("ts").drop(columns="y_pred")


def test_the_scope_and_a_change_of_threshold_are_shown(run, report):
    append("log.csv", LOG[:600])
    watch(run, "log.csv", "state.db", "--zone", "Asia/Kolkata")
    append("log.csv", LOG[600:])
    watch(run, "log.csv", "state.db", "--zone=Asia/Kolkata", "--threshold=0.3", "--accept-changes")
    page = report("state.db", "--since", "2025-10-20", "--every", "day", "--baseline", "20d")
    scope = page.inner_text("#scope")
    assert "Range: from 2025-10-20 up to 2025-11-03 (Asia/Kolkata)." in scope
    assert "in the baseline of" in scope
    assert "threshold changed" in page.text_content("#trend")
    assert "hollow" not in page.inner_text("#trend-note")
    earlier = report("state.db", "--until", "2025-10-24T12:00", "--every", "day")
    assert "A hollow point" in earlier.inner_text("#trend-note")
    assert "threshold changed" not in earlier.text_content("#trend")


def test_the_slider_stops_only_where_a_history_knows_what_is_flagged(run, write, report):
    watch(run, write(frame=LOG), "state.db", "--by", "site")
    page = report("state.db", "--since", "2025-10-20", "--where", "site=a")
    rows, shown = between(LOG[LOG.site == "a"], "2025-10-20T00:00Z", None), []
    page.focus("#slider")
    for _ in range(3):
        page.keyboard.press("ArrowLeft")
        shown.append(threshold := float(page.inner_text("#threshold-value")))
        expected = recall_score(rows.y_true, rows.score >= threshold)
        assert float(page.inner_text("#at-recall")) == pytest.approx(expected, abs=1e-4)
    assert shown == [0.45, 0.4, 0.35]
