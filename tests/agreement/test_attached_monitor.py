"""`kafka.attach` with a Monitor as the pattern gives the report of the same rows in a frame."""

import json
from contextlib import closing

import pytest
from confluent_kafka import Consumer
from monitor.logs import assert_equal, simulated
from released.cases import report
from released.compare import without
from services.process import wait_for

from streamtally import Monitor
from streamtally.kafka import attach


def decode(messages):
    return [json.loads(message.value()) for message in messages]


@pytest.mark.filterwarnings("ignore:Skipping")
@pytest.mark.parametrize("decoder", [None, decode], ids=["JSON", "own decoder"])
def test_an_attached_monitor_equals_a_single_pass(kafka, tmp_path, decoder):
    log, topic = simulated(400).rename(columns={"y_true": "label"}), kafka.create_topic(2)
    messages = [json.dumps(row).encode() for row in log.fillna("").to_dict("records")]
    kafka.produce(topic, [*messages[::2], b"null"], 0)
    kafka.produce(topic, messages[1::2], 1)
    state, config = tmp_path / "state.db", kafka.config(group_id=topic)
    pattern = Monitor(true="label", by="site", time="ts", tumbling="1h", state=state)

    with (
        pattern,
        closing(Consumer(config)) as consumer,
        attach(consumer, pattern, config, decode=decoder) as counter,
    ):
        counter.subscribe([topic])

        def done():
            counter.update_many(consumer.consume(100, 0.05))
            return counter.tally().report().events >= len(log) and counter.skipped

        wait_for(done, "the messages", pause=0)

    whole = pattern.clone()
    whole.update_many(log)
    expected = without(whole.report().to_dict(), "too_old", "skipped")
    for found in (counter.tally().report().to_dict(), report(state)):
        assert sum(found["skipped"].values()) == 1
        assert_equal(without(found, "too_old", "skipped"), expected)
