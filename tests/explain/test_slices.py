"""Bad slices, against recounts and planted faults."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

from streamtally import InputError, Monitor
from streamtally.events import grid
from streamtally.trackers.slices.bad import _tail

from . import logs
from .logs import PAIR, SIZES, TRIPLE, inside


def planted(*keys, size=20_000, rate=0.4, seed=0):
    def errors(rows):
        return np.where(np.any([inside(rows, key) for key in keys], axis=0), rate, 0.1)

    return logs.log(np.random.default_rng(seed), size, errors)


def explained(rows, columns=tuple(SIZES), **settings):
    monitor = Monitor(explain=columns, **settings)
    monitor.update_many(rows)
    return monitor.report()


@pytest.mark.parametrize(("key", "rate"), [(PAIR, 0.15), (TRIPLE, 0.2)])
def test_a_small_slice_comes_first(key, rate):
    assert [logs.slices(seed, key, rate)[0].key for seed in range(4)] == [key] * 4


def test_with_no_bad_slice_hardly_any_is_named():
    assert sum(bool(logs.slices(seed, size=5000)) for seed in range(40)) <= 2


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("metric", ["f1", "precision", "recall", "accuracy"])
def test_a_slices_figures_are_those_of_its_rows(metric, weighted):
    rows = planted(logs.WORSE, rate=0.5)
    rows["w"] = np.random.default_rng(1).integers(1, 4, len(rows)) if weighted else 1
    [found] = explained(rows, metric=metric, weight="w" if weighted else None).slices
    own, rest = rows[inside(rows, logs.WORSE)], rows[~inside(rows, logs.WORSE)]
    score = getattr(metrics, f"{metric}_score")
    assert (found.key, found.total) == (logs.WORSE, own.w.sum())
    expected = [score(part.y_true, part.y_pred, sample_weight=part.w) for part in (own, rest)]
    assert [found.value, found.rest] == pytest.approx(expected)


@given(st.integers(0, 3000), st.integers(1, 400), st.integers(1, 50_000), st.integers(0, 2000))
def test_the_tail_is_fishers(hits, misses, other_hits, other_misses):
    if misses * other_hits > hits * other_misses:
        exact = stats.fisher_exact([[misses, hits], [other_misses, other_hits]], "greater").pvalue
        assert _tail(hits, misses, other_hits, other_misses) == pytest.approx(exact, 1e-6, 1e-200)


@pytest.mark.parametrize("state", [None, "s.db"], ids=["log", "store"])
def test_two_faults_are_named_and_nothing_restates_them(state, tmp_path):
    keys = {"b": 1, "g": 3}, {"c": 0, "f": 2}
    rows = planted(*keys).assign(twin=lambda rows: rows.g * 10 + rows.a)
    with Monitor(explain=[*SIZES, "twin"], state=state and tmp_path / state) as monitor:
        monitor.update_many(rows)
        assert sorted(str(found.key) for found in monitor.report().slices) == list(map(str, keys))


def test_a_range_of_numbers_is_found_from_text_and_from_floats(tmp_path, report):
    rng = np.random.default_rng(0)
    rows = logs.log(rng, 20_000, lambda rows: np.where(rows.amount.between(50, 100), 0.3, 0.1))
    rows.to_csv(tmp_path / "log.csv", index=False)
    found = explained(rows.astype({"amount": "float32"}), ["a", "amount"]).to_dict()["slices"]
    low, high = map(float, found[0]["key"]["amount"].strip("[)").split(","))
    assert (found[0]["key"].keys(), 45 <= low <= 55, 85 <= high <= 150) == ({"amount"}, True, True)
    for more in ([], ["--examples", "1"]):
        assert report("log.csv", "--explain", "amount", "--explain", "a", *more)["slices"] == found


@given(st.floats(-1e12, 1e12).filter(lambda x: abs(x) > 1e-12))
def test_the_grid_keeps_two_digits_and_its_own_points(number):
    [point] = grid.floor(np.array([number]))
    assert -1e-4 * abs(number) <= number - point <= 0.1 * abs(number) + 1e-12
    assert grid.floor(np.array([point])) == point == float(f"{point:.2g}")


def test_rare_values_are_pooled_and_a_column_of_ids_is_dropped():
    rows = planted({"g": 3}).assign(user=lambda rows: [f"u{n}" for n in rows.index])
    rows["shop"] = np.where(rows.g == 3, "s" + (rows.index % 500).astype(str), "big")
    found = explained(rows, ["shop", "user"])
    assert [each.key for each in found.slices] == [{"shop": "(rare values)"}]
    assert [warning.kind for warning in found.warnings] == ["explain:user"]


def test_shards_with_other_values_merge_to_the_whole():
    rows = planted(PAIR, rate=0.6).sort_values("amount")
    rows["number"] = np.arange(len(rows)) // 15  # Past the limit on exact numbers only together.
    columns, shards = ["g", "h", "amount", "number"], []
    for at in range(4):
        shards.append(Monitor(explain=columns))
        shards[-1].update_many(rows[at * 5000 : (at + 1) * 5000])
    whole = explained(rows, columns).slices
    assert whole[0].key == PAIR
    assert sum(pickle.loads(pickle.dumps(shards[::-1]))).report().slices == whole


def test_slices_follow_the_window_and_say_what_a_late_column_covers(tmp_path):
    old, new = planted({"a": 0}).assign(ts=0), planted({"b": 2}).assign(ts=7200)
    [found] = explained(pd.concat([old, new]), sliding="1h", time="ts").slices
    assert found.key == {"b": 2}
    for rows, columns in (old, []), (new, ["b"]):
        with Monitor(state=tmp_path / "s.db", explain=columns) as monitor:
            monitor.update_many(rows)
    assert monitor.report().slices == (found,)
    assert "cover 20,000 events, and the figures 40,000" in monitor.report().warnings[-1]
    with pytest.raises(InputError, match="`explain` cannot follow `last`"):
        Monitor(explain="a", last=10)


def test_a_store_has_the_same_slices_whether_a_batch_spans_hours_or_days(tmp_path):
    rows, found = logs.two_days(0, worse=0.4, size=5000), []
    rows.loc[len(rows) // 2 :: 2, "ts"] += pd.Timedelta("3h")
    for name, batches in ("days", [rows]), ("hours", [rows[:5000], rows[5000:]]):
        with Monitor(time="ts", explain=["c", "d", "h"], state=tmp_path / name) as monitor:
            for batch in batches:
                monitor.update_many(batch)
            reports = monitor.report(), monitor.report(since="2026-01-02T14:00")
            found.append([[own.to_dict() for own in report.slices] for report in reports])
    assert found[0] == found[1] and all(found[0])


def test_a_join_explains_by_the_predictions_columns(tmp_path, report, run):
    rows = planted(PAIR, rate=0.6).rename_axis("id").reset_index()
    rows.drop(columns="y_true").to_csv(tmp_path / "said.csv", index=False)
    rows[["id", "y_true"]][::-1].to_csv(tmp_path / "truth.csv", index=False)
    rows.to_csv(tmp_path / "both.csv", index=False)
    words = ["--explain", "g", "--explain", "h", "--examples", "3", "--id", "id"]
    joined, plain = (
        report("said.csv", "--truth-from", "truth.csv", *words),
        report("both.csv", *words),
    )
    assert plain["slices"][0]["key"] == PAIR
    assert (joined["slices"], joined["examples"]) == (plain["slices"], plain["examples"])


def test_a_notice_names_the_slice(webhook):
    with Monitor(explain=["g", "h"], alert="recall<0.89", notify=webhook.url) as monitor:
        monitor.update_many(planted({"g": 3}, rate=0.7))
        [notice] = webhook.wait(1)
    assert notice["slices"][0]["key"] == {"g": 3}
    assert "It is worse in g=3: recall 0." in notice["summary"]


def test_a_column_that_no_event_has_is_not_called_healthy():
    found = explained(planted().assign(devce=None), ["g", "devce"])
    assert "No slice of g is worse" in str(found)
    assert ["'devce' is missing from every event" in text for text in found.warnings] == [True]


def test_odd_text_stays_text_in_the_table_and_the_frames():
    rows = planted({"g": 3}).assign(total=lambda rows: np.where(rows.g == 3, "[red]\x1b[2J", "x"))
    found = explained(rows, ["total"], examples=20)
    assert "\x1b" not in str(found)
    assert r"F1 is worse in total='[red]\x1b[2J'" in str(found)
    assert found.to_frame("slices").by_total.tolist() == ["[red]\x1b[2J"]
    assert len(found.to_frame("examples")) == 40


def test_a_word_such_as_na_is_a_value_as_in_a_group():
    rows = planted({"a": 1})
    rows["country"] = np.where(rows.a == 1, "NA", np.where(rows.b == 1, None, "DE"))
    rows["price"] = np.where(rows.a == 1, "NA", np.where(rows.b == 1, "", rows.amount.astype(str)))
    for column in ("country", "price"):
        monitor = Monitor(explain=column)
        monitor.update_many(rows)
        worst = monitor.report().slices[0]
        assert (worst.key, worst.total) == ({column: "NA"}, rows.a.sum())
