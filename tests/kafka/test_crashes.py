"""Consumers that are killed or frozen while events flow. `make test-kills` runs the long form."""

import os
import random
import signal
import time

import pytest
from services.process import wait_for

from .actors import PROTOCOLS, Stream, as_options, both_stores, freeze, stored, stored_events

KILLS = int(os.environ.get("KILLS", "2"))


def wait_for_work(stream, state, watchers):
    """Returns once each watcher holds partitions, and the checkpoints have moved since."""

    def alive():
        return all(watcher.alive() for watcher in watchers)

    # The group alone cannot tell: it lists a killed member until its session ends.
    wait_for(lambda: alive() and all(w.has_joined() for w in watchers), "the start", pause=0.25)
    wait_for(lambda: alive() and stream.shared_by(len(watchers)), "the rebalance", pause=0.25)
    before = stored_events(state)
    wait_for(lambda: alive() and stored_events(state) > before, "a checkpoint", pause=0.25)


def wait_for_all(stream, state, watchers):
    wait_for(
        lambda: all(w.alive() for w in watchers) and stored_events(state) >= stream.total,
        lambda: f"{stream.total} events; the store has {stored_events(state)}",
        pause=0.25,
    )


@both_stores
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_killed_consumers_count_each_event_once(kafka, watch, state, protocol, request):
    stream, options = Stream(kafka, partitions=4), as_options(PROTOCOLS[protocol])
    chance = random.Random(request.node.name)
    watchers = [watch(stream, *options) for _ in range(2)]
    with stream.flowing():
        for kill in range(KILLS):
            # Every other kill hits a working consumer. The rest fall in starts and rebalances.
            if kill % 2 == 0:
                wait_for_work(stream, state, watchers)
            time.sleep(chance.uniform(0, 4 if kill % 2 else 1))
            victim = watchers.pop(chance.randrange(2))
            victim.alive()
            victim.kill()
            watchers.append(watch(stream, *options))
        wait_for_work(stream, state, watchers)
    wait_for_all(stream, state, watchers)
    for watcher in watchers:
        stream.check(watcher.stop())
    stream.check(stored(state))
    print(f"{KILLS} kills, {stream.total} events")


@pytest.mark.parametrize(
    ("protocol", "state"),
    [("eager", "sqlite"), ("cooperative", "postgres"), ("consumer", "sqlite")],
    indirect=["state"],
)
def test_a_consumer_frozen_past_its_session_changes_nothing(stream, watch, state, protocol):
    frozen, heir = (watch(stream, *as_options(PROTOCOLS[protocol])) for _ in range(2))
    with stream.flowing():
        wait_for_work(stream, state, [frozen, heir])
        wait_for(lambda: freeze(frozen, state), "a moment between two writes")
        wait_for_work(stream, state, [heir])
    wait_for_all(stream, state, [heir])
    # With the heir gone, nobody would mend a checkpoint that the stale owner set back.
    stream.check(heir.stop())

    def rejoined():
        stream.check(stored(state))
        return frozen.alive() and stream.shared_by(1)

    frozen.process.send_signal(signal.SIGCONT)
    wait_for(rejoined, "the frozen consumer to rejoin")
    stream.send(50)
    wait_for_all(stream, state, [frozen])
    stream.check(frozen.stop())
    stream.check(stored(state))


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM], ids=lambda how: how.name)
def test_a_signal_checkpoints_and_leaves_the_group(stream, watch, state, how):
    # With so long a session, the member is gone only if it said goodbye.
    watcher = watch(stream, "-X", "session.timeout.ms=300000")
    stream.send(100)
    watcher.until(lambda line: line["events"] == stream.total)
    stream.check(watcher.stop(how))
    stream.check(stored(state))
    wait_for(lambda: not stream.members(), "the group to be empty")
