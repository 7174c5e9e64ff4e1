"""`caught_up`, `lag` and the ages are true for the whole topic."""

import os
import signal
import time

from services.process import wait_for

from .actors import Stream, freeze, stored_events

BACKLOG = int(os.environ.get("BACKLOG", "20000"))


def test_a_topic_that_never_rests_is_caught_up(kafka, watch):
    stream = Stream(kafka)
    # With this, no fetch is ever empty. The client takes the protocol's name in any case.
    watcher = watch(stream, "-X", "fetch.wait.max.ms=5000", "-X", "group.protocol=CONSUMER")
    with stream.flowing(burst=2):
        first = watcher.until(lambda line: line["events"] and line["caught_up"])
        watcher.until(lambda line: line["events"] > first["events"] + 20 and line["caught_up"])
    watcher.until(lambda line: (line["events"], line["lag"]) == (stream.total, 0))
    stream.check(watcher.stop())


def test_a_consumer_is_not_caught_up_while_another_is_behind(stream, watch, state):
    options = ["-X", "session.timeout.ms=200000", "-X", "heartbeat.interval.ms=200", "--serve", 0]
    slow, quick = (watch(stream, *options) for _ in range(2))
    wait_for(lambda: stream.shared_by(2), "both consumers to hold a partition")
    stream.send(10)
    for watcher in (slow, quick):
        watcher.until(lambda line: line["events"] == 20 and line["caught_up"])
    wait_for(lambda: freeze(slow, state), "a moment between two writes")
    stream.send(BACKLOG)

    line = quick.until(lambda line: (line["events"], line["lag"]) == (20 + BACKLOG, BACKLOG))
    behind_since, start = time.time(), len(quick.lines())
    assert not line["caught_up"]
    wait_for(lambda: stored_events(state) == 20 + BACKLOG, "its own checkpoint")
    quick.until(lambda _: time.time() > behind_since + 1.5)
    asked_at, metrics = time.time(), quick.metrics()
    assert metrics["caught_up"] == 0
    assert metrics["checkpoint_age_seconds"] >= asked_at - behind_since
    assert not any(line["caught_up"] for line in quick.lines()[start:])

    slow.process.send_signal(signal.SIGCONT)
    stream.check(quick.until(lambda line: line["caught_up"] and line["lag"] == 0))


def test_the_metrics_of_many_groups_tell_of_an_outage_and_of_their_true_age(kafka, watch):
    stream = Stream(kafka)
    stream.send_rows(0, [{"y_true": 1, "y_pred": 1, "site": n // 2} for n in range(20_000)])
    watcher = watch(stream, "--by", "site", "--serve", 0, "--format", "csv")
    wait_for(lambda: watcher.metrics().get("caught_up"), "the end of the topic")
    before = watcher.metrics()
    assert before["source_up"] == 1
    assert before["dropped_series"] > 10_000

    with kafka.frozen():
        frozen_at = time.time()
        wait_for(lambda: '"problem": null' not in watcher.get("/health"), "the problem")
        asked_at, metrics = time.time(), watcher.metrics()
    assert (metrics["source_up"], metrics["caught_up"]) == (0, 0)
    # A checkpoint that the broker had confirmed may have been under way.
    assert metrics["checkpoint_age_seconds"] > (asked_at - frozen_at) / 2
    wait_for(lambda: watcher.metrics()["source_up"], "the end of the outage")
