"""What happens to a topic and its broker between and during runs."""

import time

from confluent_kafka import Consumer, TopicPartition
from services.process import PATIENCE, wait_for

from .actors import PROTOCOLS, Stream, as_options, both_stores, report_at_end, stored, stored_events


def counted(stream):
    return lambda line: line["events"] >= stream.total


def test_a_second_run_goes_on_from_the_default_store(stream, launch, tmp_path):
    for _ in range(2):
        stream.send(200)
        watcher = launch(stream.kafka.url(stream.topic), "--until-end", "--format", "json")
        stream.check(watcher.report())
        assert len(watcher.lines()) == 1
    state = tmp_path / "xdg" / "streamtally" / "state.db"
    stream.check(stored(state, "--group", "streamtally", "--topic", stream.topic))


def test_group_offsets_show_lag_but_never_decide_what_is_read(kafka, stream, watch):
    stream.send(100)
    other = Consumer(kafka.config(group_id=stream.group))
    other.commit(offsets=[TopicPartition(stream.topic, 0, 70)], asynchronous=False)
    stream.check(watch(stream, "--until-end").report())
    committed = other.committed([TopicPartition(stream.topic, n) for n in (0, 1)], PATIENCE)
    other.close()
    assert [partition.offset for partition in committed] == [100, 100]


def test_until_end_waits_for_the_partitions_of_other_consumers(kafka, watch):
    stream = Stream(kafka, partitions=4)
    stream.send(5000)
    for watcher in [watch(stream, "--until-end", *as_options(PROTOCOLS["eager"])) for _ in "ab"]:
        stream.check(watcher.report())


def test_until_end_passes_empty_partitions(stream, watch):
    assert watch(stream, "--until-end").report()["events"] == 0
    stream.send(100, partition=1)
    stream.check(watch(stream, "--until-end").report())


def test_a_broker_restart_is_waited_out(kafka, stream, watch, state):
    watcher = watch(stream, *as_options(PROTOCOLS["eager"]))
    with stream.flowing():
        watcher.until(lambda line: line["events"])
        kafka.stop()
        try:
            assert not watcher.until(lambda line: line["problem"])["caught_up"]
        finally:
            kafka.start()
    stream.send(100)
    watcher.until(lambda line: counted(stream)(line) and line["caught_up"] and not line["problem"])
    stream.check(watcher.stop())
    stream.check(stored(state))


def test_only_committed_transactions_count(kafka, stream, watch):
    producer = kafka.producer(transactional_id=stream.topic)
    producer.init_transactions(PATIENCE)

    def begin(expected):
        producer.begin_transaction()
        for i, value in enumerate(stream.events(100, expected)):
            producer.produce(stream.topic, value, partition=i % 2)
        assert producer.flush(PATIENCE) == 0

    # The log ends in aborted records and a marker, which no message ever reaches.
    for commit in (True, False, True, False):
        begin(expected=commit)
        (producer.commit_transaction if commit else producer.abort_transaction)(PATIENCE)
    stream.check(watch(stream, "--until-end").report())

    begin(expected=False)
    stream.check(watch(stream, "--until-end").report())  # An open one does not hold it up.
    producer.abort_transaction(PATIENCE)

    watcher = watch(stream)
    begin(expected=True)
    producer.commit_transaction(PATIENCE)
    watcher.until(lambda line: counted(stream)(line) and line["caught_up"] and line["lag"] == 0)
    stream.check(watcher.stop())


def test_added_partitions_are_read_from_their_start(kafka, stream, watch):
    stream.send(100)
    watcher = watch(stream, *as_options(PROTOCOLS["cooperative"]))
    watcher.until(counted(stream))
    kafka.add_partitions(stream.topic, 4)
    stream.partitions = 4
    stream.send(100)
    watcher.until(counted(stream))
    stream.check(watcher.stop())


def test_records_deleted_before_they_were_read_are_a_gap(kafka, stream, watch, state):
    stream.send(100)
    stream.check(watch(stream, "--until-end").report())
    stream.send(30, partition=0, expected=False)
    stream.send(50, partition=0)
    stream.send(7, partition=1, expected=False)  # Nothing follows this gap.
    kafka.delete_records(stream.topic, 0, before=130)
    kafka.delete_records(stream.topic, 1, before=107)
    for _ in range(2):
        watcher = watch(stream, "--until-end")
        stream.check(watcher.report(), gaps=37)
        assert "37" in watcher.stderr
    stream.check(stored(state), gaps=37)


def test_records_deleted_before_the_first_run_or_after_reading_are_no_gap(kafka, stream, watch):
    stream.send(40, partition=0, expected=False)
    stream.send(100)
    kafka.delete_records(stream.topic, 0, before=40)
    stream.check(watch(stream, "--until-end").report())
    kafka.delete_records(stream.topic, 0, before=140)
    stream.send(10)
    stream.check(watch(stream, "--until-end").report())


@both_stores
def test_a_recreated_topic_is_refused(kafka, stream, watch, state):
    stream.send(100)
    stream.check(watch(stream, "--until-end").report())
    kafka.delete_topic(stream.topic)
    # It is longer than the old one, so the offsets alone look right.
    Stream(kafka, 2, name=stream.topic).send(300)
    error = watch(stream, "--until-end").error()
    assert stream.topic in error
    assert "--group" in error
    stream.check(stored(state))


def test_a_topic_recreated_under_a_running_consumer_stops_it(kafka, stream, watch, state):
    stream.send(100)
    watcher = watch(stream, *as_options(PROTOCOLS["eager"]))
    wait_for(lambda: watcher.alive() and stored_events(state) == stream.total, "a checkpoint")
    kafka.delete_topic(stream.topic)
    Stream(kafka, 2, name=stream.topic).send(300)
    assert stream.topic in watcher.error()
    stream.check(stored(state))


def test_changed_options_are_refused(stream, watch, state):
    stream.send(100)
    stream.check(watch(stream, "--until-end", "--sliding", "2h").report())
    stream.send(10, expected=False)
    changes = {
        "--pred": ["--sliding", "2h", "--pred", "guess"],
        "window": ["--sliding", "1h"],
        "--by": ["--sliding", "2h", "--by", "guess"],
    }
    for word, options in changes.items():
        assert word in watch(stream, "--until-end", *options).error()
    stream.check(stored(state))
    # Another group starts afresh, and the store then holds both.
    fresh = watch(stream, "--until-end", "--pred", "guess", "--group", f"{stream.group}-2").report()
    assert (fresh["events"], fresh["overall"]["accuracy"]) == (220, 1)
    stream.check(stored(state, "--group", stream.group))
    assert stored(state) is None


def test_an_accepted_change_goes_on_from_every_partitions_offset(stream, state):
    for options in (["--threshold", "0.5"], ["--threshold", "0.3", "--accept-changes"]):
        for partition in range(2):
            stream.send_rows(partition, [{"y_true": 1, "score": 0.4}] * 10)
        report = report_at_end(stream, state, *options)
    for each in (report, stored(state), stored(state, "--every", "year")):
        assert (each["events"], each["overall"]["recall"]) == (40, 0.5)
        assert [change["setting"] for change in each["changes"]] == ["threshold"]


def test_a_quiet_topic_reads_no_data_and_still_takes_a_backlog(stream, watch, state):
    then = int(time.time() * 1000) - 7_200_000
    stream.send(100, timestamp=then)
    watcher = watch(stream, "--sliding", "1h")
    line = watcher.until(lambda line: counted(stream)(line) and line["caught_up"])
    assert (line["overall"]["total"], line["overall"]["f1"]) == (0, None)
    # Had the checkpoints been moved to now, these would be too old.
    stream.send(100, timestamp=then + 1000)
    watcher.until(counted(stream))
    assert watcher.stop()["too_old"] == 0
    stream.check(stored(state))


def test_a_window_empties_once_the_topic_goes_quiet(stream, watch):
    watcher = watch(stream, "--sliding", "3s")
    with stream.flowing():
        watcher.until(lambda line: line["overall"]["total"])
    line = watcher.until(lambda line: counted(stream)(line) and not line["overall"]["total"])
    assert (line["events"], line["overall"]["f1"]) == (stream.total, None)
