"""`challenger` and `champion`, on logs, joins, monitors and stores."""

import copy
import json
import pickle

import numpy as np
import pytest
from kafka.actors import PROTOCOLS, Stream, as_options
from monitor.logs import assert_equal
from prometheus_client import CollectorRegistry
from services.process import wait_for

from streamtally import InputError, Monitor, Paired
from streamtally.prometheus import Collector
from streamtally.trackers.comparison import cells, tracker

from . import models
from .models import START, assert_recounts

LOG = models.log()
LONG = models.by_model(LOG)
COLUMN = {"challenger": "new"}
MODELS = {"model": "model", "id": "id", "champion": "a", "challenger": "b"}
BOTH_WAYS = pytest.mark.parametrize(
    ("rows", "settings"), [(LOG, COLUMN), (LONG, MODELS)], ids=["column", "models"]
)


def fed(rows, **settings):
    monitor = Monitor(**settings)
    monitor.update_many(rows)
    return monitor


def compared(monitor, **question):
    return monitor.report(**question).to_dict()["comparison"]


def kinds(monitor, **question):
    return {w.kind for w in monitor.report(**question).warnings if w.kind.startswith("challenger")}


def flags(settings):
    return [word for name, value in settings.items() for word in (f"--{name}", value)]


@BOTH_WAYS
@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_a_log_gives_what_the_tally_does(report, rows, settings, suffix):
    writers = {"csv": rows.to_csv, "parquet": rows.to_parquet}
    if suffix in writers:
        writers[suffix](f"log.{suffix}", index=False)
    else:
        rows.to_json("log.jsonl", orient="records", lines=True)
    found = report(f"log.{suffix}", *flags(settings), "--weight", "w")["comparison"]
    assert_recounts(found, LOG, LOG.w)
    ab = Paired()
    ab.update_many(LOG.y_true, LOG.y_pred, LOG.new, LOG.w)
    assert (found["f1"]["diff"], found["f1"]["low"], found["f1"]["high"]) == pytest.approx(
        ab.difference()
    )
    assert (found["metric"], found["verdict"]) == ("f1", "better")


def test_every_output_tells_it(run):
    LOG.to_csv("log.csv", index=False)
    text = " ".join(
        run("report", "log.csv", "--challenger", "new", "--metric", "recall").stdout.split()
    )
    one, other = (models.scored("recall", LOG.y_true, p) for p in (LOG.y_pred, LOG.new))
    assert f"'new' is better than the champion. Recall is {other:.4f} against {one:.4f}" in text
    assert f"recall {one:.4f} {other:.4f} {other - one:+.4f}" in text
    registry = CollectorRegistry()
    registry.register(Collector(fed(LOG, **COLUMN)))
    values = [
        registry.get_sample_value(f"streamtally_comparison_{n}") for n in ("recall_diff", "verdict")
    ]
    assert values == pytest.approx([other - one, 1])
    assert compared(fed(LOG)) is None


@pytest.mark.parametrize(
    ("settings", "first", "second"),
    [({}, 0.5, 0.5), ({"threshold": 0.4}, 0.4, 0.4), ({"challenger_threshold": 0.6}, 0.5, 0.6)],
)
def test_scores_are_cut_at_their_thresholds(settings, first, second):
    rows = LOG.assign(y_true=np.where(LOG.y_true, "spam", "ham")).drop(columns="y_pred")
    monitor = fed(rows, score="score_a", challenger="score_b", pos_label="spam", **settings)
    said = {"y_pred": 1 * (LOG.score_a >= first), "new": 1 * (LOG.score_b >= second)}
    assert_recounts(compared(monitor), LOG.assign(**said))


def test_several_classes_are_averaged():
    names = np.array(["cat", "dog", "emu"])
    rows = LOG.assign(**{n: names[LOG[n] + LOG.id % 2] for n in ("y_true", "y_pred", "new")})
    assert_recounts(compared(fed(rows, **COLUMN)), rows, average="macro")


def test_a_row_without_the_challenger_still_counts_for_the_champion():
    events = LOG[:400].to_dict("records")
    for event in events[:100]:
        del event["new"]
    monitor = Monitor(**COLUMN)
    for event in events:
        monitor.update(event)
        if event["id"] == 5:
            assert compared(monitor)["events"] == 0
    assert monitor.report().events == 400
    assert_recounts(compared(monitor), LOG[100:400])
    assert kinds(monitor) == {"challenger_covers"}
    odd = LOG.assign(score_b=LOG.score_b.where(LOG.id >= 10, 7)).drop(columns="y_pred")
    assert_recounts(compared(fed(odd, score="score_a", challenger="score_b")), LOG[10:])


def test_predictions_in_other_words_get_no_verdict():
    monitor = fed(LOG.assign(new=np.where(LOG.new, "spam", "ham")), **COLUMN)
    assert compared(monitor) is None and kinds(monitor) == {"challenger_labels"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"champion": "a"}, "needs a .?challenger"),
        ({"challenger": "b", "champion": "a"}, "Name the columns of"),
        ({"challenger": "b", "model": "model", "id": "id"}, "name the .?champion"),
        (MODELS | {"challenger": "a"}, "the same model"),
        (MODELS | {"challenger_threshold": 0.3}, "serves both"),
        ({"challenger": "nwe"}, "Try .?challenger='new'"),
        ({"challenger": "score_b"}, "column has scores"),
        ({"challenger": "score_b", "challenger_threshold": 0.3}, "from its scores too"),
    ],
)
def test_settings_that_cannot_work_are_refused(tmp_path, settings, message):
    LOG[:50].to_csv(tmp_path / "log.csv", index=False)
    with pytest.raises(InputError, match=message):
        Monitor(**settings).read(tmp_path / "log.csv")


@pytest.mark.parametrize("window", ["sliding", "tumbling", "last", "half_life"])
def test_it_covers_the_events_of_the_headline(window):
    size = 900 if window == "last" else "12h"
    monitor = fed(LOG, time="ts", **COLUMN, **{window: size})
    found, overall = compared(monitor), monitor.report().overall
    assert found["f1"]["champion"] == pytest.approx(overall.f1)
    other = fed(LOG, time="ts", pred="new", **{window: size}).report().overall
    assert found["f1"]["challenger"] == pytest.approx(other.f1)
    in_turn = LONG.sort_values("ts", kind="stable")
    assert_equal(compared(fed(in_turn, time="ts", **MODELS, **{window: size})), found)


def test_rows_pair_however_they_are_split_and_merged():
    settings = MODELS | {"time": "ts", "by": "site", "weight": "w"}
    a, b, c = (pickle.loads(pickle.dumps(fed(LONG[i::3], **settings))) for i in range(3))
    stepwise = Monitor(**settings)
    for start in range(0, len(LONG), 700):
        stepwise.update_many(LONG[start : start + 700])
        stepwise = copy.deepcopy(stepwise)
    late = LOG[(LOG.ts >= START + 86_400) & (LOG.site == "north")]
    for whole in ((a + b) + c, c + (b + a), stepwise):
        assert_recounts(compared(whole), LOG, LOG.w)
        assert_recounts(compared(whole, since="2026-01-02", where={"site": "north"}), late, late.w)


def test_saved_reports_pair_their_rows(run, report):
    for name, rows in LONG.groupby("model"):
        rows.to_csv(f"{name}.csv", index=False)
        run("report", f"{name}.csv", *flags(MODELS), "--save", f"{name}.tally")
    assert_recounts(report("a.tally", "b.tally")["comparison"], LOG)


def test_only_rows_of_one_id_and_truth_are_a_pair():
    rows = [
        (1, "a", 1, 1), (1, "c", 1, 1), (1, "b", 1, 0), (1, "b", 1, 1),
        (2, "a", 1, 1), (2, "b", 0, 1),
        (None, "a", 1, 1), (None, "b", 1, 1),
    ]  # fmt: skip
    events = [dict(zip(("id", "model", "y_true", "y_pred"), row, strict=True)) for row in rows]
    monitor = fed(events, **MODELS)
    found = compared(monitor)
    assert (monitor.report().events, found["events"], found["recall"]["diff"]) == (8, 1, -1)
    assert kinds(fed(events, **MODELS | {"challenger": "z"})) == {"challenger_no_pairs"}


def test_limits_are_told(monkeypatch):
    monkeypatch.setattr(tracker, "MOST_WAITING", 1000)
    monkeypatch.setattr(cells, "MAX_GROUPS", 1)
    monitor = Monitor(**MODELS, by="site")
    for _, rows in LONG.sort_values("id").groupby("model"):
        monitor.update_many(rows)
    assert_recounts(compared(monitor), LOG[-1000:])
    assert kinds(monitor) == {"challenger_dropped"}
    monitor = copy.deepcopy(pickle.loads(pickle.dumps(monitor)))
    assert compared(monitor, where={"site": "north"}) is None
    assert "challenger_where" in kinds(monitor, where={"site": "north"})


@pytest.mark.parametrize("window", [{}, {"last": 10_000}])
def test_repeats_of_one_unit_are_no_evidence(window):
    few = LOG[:400].assign(new=np.random.default_rng(1).permutation(LOG.new[:400]))
    few["new"] = np.where(few.id % 3 == 0, few.new, LOG.new[:400])
    rows = few.loc[few.index.repeat(25)]
    widths = [
        (found := compared(fed(own, **COLUMN, **window, **more))["f1"])["high"] - found["low"]
        for own, more in ((few, {}), (rows, {"unit": "id"}), (rows, {}))
    ]
    assert widths[2] < widths[0] / 3 and 0.8 < widths[1] / widths[0] < 1.6


@BOTH_WAYS
def test_a_join_compares_the_labelled_events(report, rows, settings):
    rows.drop(columns="y_true").to_csv("said.csv", index=False)
    LOG[::2][["id", "y_true"]].to_csv("truth.csv", index=False)
    found = report("said.csv", "--truth-from", "truth.csv", *flags(settings | {"id": "id"}))
    assert_recounts(found["comparison"], LOG[::2])


@BOTH_WAYS
def test_a_running_join_does_too(run, rows, settings):
    rows.sort_values("ts").drop(columns="y_true").to_csv("said.csv", index=False)
    LOG[::2][["id", "y_true", "ts"]].to_csv("truth.csv", index=False)
    join = {"truth-from": "truth.csv", "id": "id", "time": "ts", "wait": "1h", "format": "json"}
    lines = run("watch", "said.csv", "--until-end", *flags(settings | join)).stdout.splitlines()
    assert_recounts(json.loads(lines[-1])["comparison"], LOG[::2])


def test_a_new_window_starts_the_view_again(tmp_path):
    own = {"state": tmp_path / "s.db", "time": "ts", "accept_changes": True, **COLUMN}
    for rows, window in ((LOG[:3900], "1h"), (LOG[3900:], "1d")):
        with Monitor(**own, sliding=window) as monitor:
            monitor.update_many(rows)
    assert_recounts(compared(Monitor().read(tmp_path / "s.db")), LOG[3900:])


@BOTH_WAYS
def test_a_store_answers_as_the_log(report, rows, settings):
    settings = settings | {"time": "ts", "by": "site"}
    for half in (rows[::2], rows[1::2]):
        with Monitor(state="s.db", **settings) as monitor:
            monitor.update_many(half)
    rows.to_csv("log.csv", index=False)
    assert_recounts(report("s.db")["comparison"], LOG)
    assert_recounts(report("s.db", "--where", "site=north")["comparison"], LOG[LOG.site == "north"])
    late = LOG[LOG.ts >= START + 9 * 3600]
    for source in (["s.db"], ["log.csv", *flags(settings)]):
        assert_recounts(report(*source, "--since", "2026-01-01T09:00")["comparison"], late)
    stored = Monitor().read("s.db")
    assert kinds(stored, since="2026-01-01T09:00") == set()
    assert kinds(stored, since="2026-01-01T09:30") == {"challenger_hours"}


def test_a_challenger_may_be_added_and_changed_while_a_store_goes_on(tmp_path):
    rows = LOG.assign(old=1 - LOG.new)
    for third, challenger in enumerate((None, "old", "new")):
        with Monitor(state=tmp_path / "s.db", time="ts", challenger=challenger) as monitor:
            monitor.update_many(rows[third::3])
    stored = Monitor().read(tmp_path / "s.db")
    for question in ({}, {"since": "2026-01-01"}):
        assert_recounts(compared(stored, **question), LOG[2::3])
        assert kinds(stored, **question) == {"challenger_changed"}


def test_a_topic_of_two_consumers_answers_as_the_log(kafka, watch, report, tmp_path):
    rows = LONG[["id", "model", "y_true", "y_pred", "ts"]]
    stream = Stream(kafka, partitions=2)
    own = ["--state", tmp_path / "s.db", "--group", stream.group, *as_options(PROTOCOLS["eager"])]
    both = [watch(kafka.url(stream.topic), *flags(MODELS), "--time", "ts", *own) for _ in range(2)]
    wait_for(lambda: stream.shared_by(2), "both consumers to hold a partition")
    # The rows of the first 500 ids are in different partitions.
    partitions = (rows.id + (rows.id < 500) * (rows.model == "b")) % 2
    for partition, part in rows.groupby(partitions):
        kafka.produce(stream.topic, list(map(json.dumps, part.to_dict("records"))), partition)
    for process in both:
        process.until(events=len(rows))
    for process in both:
        process.stop()
    kafka.delete_topic(stream.topic)
    assert_recounts(report("s.db")["comparison"], LOG)
    assert_recounts(report("s.db", "--since", "2026-01-01")["comparison"], LOG[500:])
    assert kinds(Monitor().read("s.db"), since="2026-01-01") == {"challenger_unstored"}
