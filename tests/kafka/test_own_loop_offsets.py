"""Under `attach`, each offset is counted, skipped, known to hold no record, or a reported gap."""

import signal
import sqlite3
from contextlib import closing, contextmanager

import pytest
from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, Consumer, TopicPartition
from services.process import PATIENCE, wait_for

from streamtally import InputError

from .actors import LABELS, Stream, run, stored, stored_events, total


@pytest.fixture
def stream(kafka):
    return Stream(kafka)


def read_all(stream, reader):
    run([reader], lambda: total(reader) >= stream.total)
    assert reader.counter.tally().matrix(LABELS).tolist() == stream.matrix
    return reader


@pytest.mark.parametrize("reset", ["latest", "error"])
def test_a_committed_offset_below_the_log_does_not_send_it_to_the_end(
    kafka, stream, loop, state, reset
):
    settings = {"enable.auto.commit": False, "auto.offset.reset": reset}
    stream.send(100)
    read_all(stream, loop(settings=settings)).close()
    other = Consumer(kafka.config(group_id=stream.group))
    other.commit(offsets=[TopicPartition(stream.topic, 0, 10)], asynchronous=False)
    other.close()
    kafka.delete_records(stream.topic, 0, before=50)
    stream.send(101)
    read_all(stream, loop(settings=settings)).close()
    assert stream.total == 201
    stream.check(stored(state))


@contextmanager
def ctrl_c_after(seconds):
    """By SIGALRM, since a shell's background job ignores SIGINT."""
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


@pytest.mark.parametrize("more", [0, 1])
def test_messages_that_ctrl_c_drops_inside_consume_are_read_again(stream, loop, more):
    stream.send(10)
    reader = read_all(stream, loop())
    stream.send(100)
    place = TopicPartition(stream.topic, 0)
    wait_for(lambda: reader.consumer.get_watermark_offsets(place, cached=True)[1] == 110, "a fetch")
    with pytest.raises(KeyboardInterrupt), ctrl_c_after(0.5):
        for _ in range(PATIENCE):
            reader.consumer.consume(10_000, 1)
    assert reader.consumer.position([place])[0].offset == 110
    stream.send(more)
    assert read_all(stream, reader).counter.gaps == 0
    assert total(reader) == 110 + more


def test_messages_that_the_loop_always_leaves_out_are_a_gap(stream, loop):
    stream.send(10)
    stream.send(5, expected=False)
    stream.send(10)
    reader = loop()

    def filtering():
        messages = reader.consumer.consume(100, 0.02)
        reader.counter.update_many([m for m in messages if not 10 <= m.offset() < 15])
        return total(reader) >= stream.total

    with pytest.warns(UserWarning, match="Gap: 5 messages .* never passed"):
        wait_for(filtering, "the events", pause=0)
    assert read_all(stream, reader).counter.gaps == 5


def test_a_deleted_topic_does_not_stop_the_checkpoints_of_another(kafka, stream, loop, state):
    doomed = Stream(kafka, name=f"a-{stream.topic}")
    doomed.send(10)
    reader = loop(also=[doomed.topic])
    run([reader], lambda: total(reader) == 10)
    kafka.delete_topic(doomed.topic)
    stream.send(100)

    def saved():
        return (stored(state, "--topic", stream.topic) or {}).get("events") == 100

    with pytest.warns(UserWarning, match=f"no topic '{doomed.topic}'"):
        run([reader], saved)
    stream.check(stored(state, "--topic", stream.topic))
    assert (total(reader), reader.counter.problem) == (110, None)


def lose_thirty_unread(stream, reader):
    reader.consumer.pause(partitions := reader.consumer.assignment())
    stream.send(30, expected=False)
    stream.send(50)
    stream.kafka.delete_records(stream.topic, 0, before=130)
    reader.consumer.resume(partitions)


def test_a_reset_policy_of_error_raises_and_the_next_run_reports_the_gap(stream, loop, state):
    settings = {"auto.offset.reset": "error"}
    stream.send(100)
    lose_thirty_unread(stream, reader := read_all(stream, loop(settings=settings)))
    with pytest.raises(InputError, match=r"auto\.offset\.reset=error"):
        run([reader], lambda: False)
    with pytest.raises(InputError, match=r"auto\.offset\.reset=error"):
        reader.step()  # A loop that swallows the error once must not stall in silence.
    with pytest.warns(UserWarning, match="Gap: 30"):
        reader.close()
        read_all(stream, reader := loop(settings=settings)).close()
    stream.check(stored(state), gaps=30)


@pytest.mark.parametrize("ending", ["close", "crash"])
def test_an_aborted_transaction_at_the_end_is_no_gap_once_trimmed(
    kafka, stream, loop, state, ending
):
    producer = kafka.producer(transactional_id=stream.topic)
    producer.init_transactions(PATIENCE)
    for size, commit in ((100, True), (50, False)):
        producer.begin_transaction()
        for value in stream.events(size, expected=commit):
            producer.produce(stream.topic, value)
        assert producer.flush(PATIENCE) == 0
        (producer.commit_transaction if commit else producer.abort_transaction)(PATIENCE)
    reader, place = loop(), TopicPartition(stream.topic, 0)
    run([reader], lambda: stored_events(state) == 100)
    run([reader], lambda: reader.consumer.position([place])[0].offset == 152)
    if ending == "close":
        reader.close()
    else:
        run([reader], lambda: saved_offset(state) == 152)
        reader.consumer.close()
    kafka.delete_records(stream.topic, 0, before=152)
    stream.send(10)
    read_all(stream, loop()).close()
    stream.check(stored(state), gaps=0)


def saved_offset(state):
    with closing(sqlite3.connect(state)) as database:
        return database.execute("SELECT next_offset FROM streamtally_checkpoints").fetchone()[0]


def starting_at(offset):
    def on_assign(consumer, partitions):
        for partition in partitions:
            partition.offset = offset
        consumer.assign(partitions)

    return on_assign


def test_on_assign_may_go_back_to_the_beginning_but_not_ahead(stream, loop, state):
    for _ in range(2):
        stream.send(100)
        read_all(stream, loop(on_assign=starting_at(OFFSET_BEGINNING))).close()
    stream.check(stored(state))
    with pytest.raises(InputError, match="past its checkpoint"):
        run([loop(on_assign=starting_at(OFFSET_END))], lambda: False)
