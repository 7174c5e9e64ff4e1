"""The verdict on a topic depends neither on its consumers nor on how far behind they are."""

import json
import time

import pytest
from kafka.actors import stored
from services.process import wait_for

from streamtally.monitor import topic_alerts
from streamtally.monitor.frontier import Frontier
from streamtally.sources.source import Cursor, Fingerprint

from .keyed import FALLEN, HEALTHY, Keyed
from .streams import RULE


def test_live_and_on_a_backlog_any_number_of_consumers_agree(kafka, watch, webhook, tmp_path):
    stream = Keyed(kafka)
    stream.group = f"{stream.topic}-live"

    def start(count, group, *more):
        options = stream.options(tmp_path / f"{group}.db", group)
        return [watch(*options, *more) for _ in range(count)]

    consumers = start(3, "live", "--notify", webhook.url)
    wait_for(lambda: stream.shared_by(3), "each consumer to hold a partition")
    stream.flow(HEALTHY, 6)
    fall = time.time()
    stream.flow(FALLEN, 4)
    [notice] = webhook.wait(1)
    firing = {"rule": RULE, "state": "firing", "fired": 1, "false_alarm_rate": 1e-5}
    shown = [process.until(events=stream.sent, rules=[firing])["alerts"] for process in consumers]
    [alert] = shown[0]
    assert shown == [[alert]] * 3
    assert alert["time"] == notice["time"] >= time.strftime("%FT%TZ", time.gmtime(fall))
    assert alert["resolved_event"] is None
    for process in consumers:
        process.stop()
    assert len(webhook.taken) == 1

    for count in (1, 2):
        behind = start(count, count)
        for process in behind:
            assert process.until(events=stream.sent, rules=[firing])["alerts"] == [alert]
        for process in behind:
            process.stop()


@pytest.mark.parametrize("store", ["sqlite", "postgres"])
def test_a_long_backlog_is_tested_in_order_of_time(
    kafka, run, tmp_path, store, request, monkeypatch
):
    monkeypatch.setattr(topic_alerts, "_MOST_BYTES", 1)
    stream, start = Keyed(kafka), int(time.time()) - 1000
    for second in range(300):
        stream.write(FALLEN if 100 <= second < 110 else HEALTHY, 200, at=start + second)
    stream.flush()
    state = (
        tmp_path / "s.db" if store == "sqlite" else request.getfixturevalue("postgres").database()
    )
    result = run("watch", *stream.options(state, "one"), "--until-end", "--format", "json")
    [alert] = json.loads(result.stdout)["alerts"]
    assert (
        100 * 200 < alert["event"] <= 103 * 200 < 110 * 200 < alert["resolved_event"] <= 112 * 200
    )
    assert alert["time"] == time.strftime("%FT%TZ", time.gmtime(start + alert["event"] // 200 - 1))
    assert stored(state)["alerts"] == [alert]


def test_the_frontier_waits_for_the_slowest_partition_that_is_not_idle(monkeypatch):
    def at(offset, second):
        return Cursor(offset, last=Fingerprint(offset - 1, 0, second * 1000 + 999))

    now, frontier = [0.0], Frontier()
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    cursors = {("t", 0): at(5, 100), ("t", 1): at(5, 200)}
    ends = {("t", 0): 5, ("t", 1): 9, ("t", 2): 0}
    assert frontier.second(cursors, ends, ending=False) == 100
    assert frontier.second(cursors, ends, ending=True) == 200
    assert frontier.second(cursors, ends | {("t", 3): 1}, ending=True) is None
    now[0] = 6
    assert frontier.second(cursors, ends, ending=False) == 200
    frontier.forget()
    assert frontier.second(cursors, ends, ending=False) == 100

    # After a long lull, one partition's share of a burst is checkpointed before the other's.
    now[0], ends = 1000, {("t", 0): 50, ("t", 1): 50}
    frontier.note(cursors := cursors | {("t", 1): at(50, 900)})
    assert frontier.second(cursors, ends, ending=False) == 100
    now[0] += 121
    frontier.note(cursors := cursors | {("t", 1): at(60, 950)})
    assert frontier.second(cursors, ends | {("t", 1): 60}, ending=False) == 950
