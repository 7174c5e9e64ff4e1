"""Alerts and notices in a consumer loop of the user's own, on the real broker."""

import time

import pytest
from kafka.actors import PROTOCOLS, QUICK, Loop, run

from streamtally import Monitor
from streamtally._errors import OutageError

from .keyed import FALLEN, HEALTHY, Keyed
from .streams import RULE


@pytest.fixture
def stream(kafka):
    return Keyed(kafka)


@pytest.fixture
def attached(stream, tmp_path):
    made = []

    def attached(reads=False, **settings):
        state, client = tmp_path / "s.db", PROTOCOLS["eager"] | QUICK
        made.append(Loop(stream, Monitor(**settings), state, client))
        if not reads:
            made[-1].consumer.unsubscribe()
        return made[-1]

    yield attached
    for loop in made:
        loop.close()


def backlog(stream, *recalls, ago=1000):
    for second, each in enumerate(recalls):
        stream.write(each, 400, at=int(time.time()) - ago + second)
    stream.flush()


def events(loop):
    return loop.counter.tally().report().events


def statuses(webhook):
    return [notice["status"] for notice in webhook.taken]


@pytest.mark.filterwarnings("ignore:The brokers are down")
def test_only_what_outlasts_the_backlog_is_told_and_an_outage_ends_nothing(
    stream, attached, webhook, monkeypatch
):
    backlog(stream, *[FALLEN] * 2, *[HEALTHY] * 4, *[FALLEN] * 2)
    sender, reader = attached(alert=RULE, notify=webhook.url), attached(reads=True, alert=RULE)
    # The sender holds no partition, so it has no backlog of its own.
    run(
        [reader] * 5,
        lambda: reader.counter.checkpoint() or sender.counter.checkpoint() or webhook.taken,
    )
    first, second = sender.counter.tally().report().alerts
    assert first.resolved_event < second.event
    sender.counter.close()
    assert [notice["value"] for notice in webhook.taken] == [second.value]

    def fail(*_):
        raise OutageError("The brokers are down.")

    again = attached(alert=RULE, notify=webhook.url).counter
    monkeypatch.setattr(again._offsets, "checkpoint", fail)
    run([], lambda: again.update_many([]) or again.problem)
    again.close()
    assert statuses(webhook) == ["firing"]


def test_while_consumers_differ_in_their_rules_the_notices_follow_the_saved_ones(
    stream, attached, webhook
):
    backlog(stream, FALLEN, FALLEN)
    old = attached(reads=True, alert="recall<0.1")
    run([old], lambda: old.counter.checkpoint() or events(old) == stream.sent)
    new = attached(alert=RULE, notify=webhook.url).counter
    for _ in range(3):
        stream.write(FALLEN, 400)
        stream.flush()
        run([old], lambda: old.counter.checkpoint() or events(old) == stream.sent)
        with new._lock:  # As its loop would, but at once, and with the lease held elsewhere.
            old.counter._checkpoint(2.0)
            new._checkpoint(2.0)
    assert webhook.taken == []
    new.checkpoint()
    old.counter.close()
    run([], lambda: new.checkpoint() or webhook.taken)
    new.close()
    assert statuses(webhook) == ["firing"]


def test_a_silent_topic_has_no_data(stream, attached):
    def state(loop):
        return loop.counter.tally().report().rules[0].state

    backlog(stream, HEALTHY)
    reader = attached(reads=True, alert=RULE, no_data_after="1s")
    run([reader], lambda: events(reader) == stream.sent)
    reader.counter.checkpoint()
    assert state(attached(alert=RULE)) == "ok"  # It allows a minute of silence.
    run([reader], lambda: state(reader) == "no_data")
