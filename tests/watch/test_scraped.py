"""A real Prometheus scrapes two consumers of a real broker, and runs the manual's queries."""

import re
from pathlib import Path

import pytest
from kafka.actors import PROTOCOLS, Stream, as_options, stored, stored_events
from services.process import wait_for

MANUAL = (Path(__file__).parents[2] / "docs" / "prometheus.md").read_text("utf-8")
ONE_CLASS, MACRO, SKIPPING = re.findall(r"```promql\n(.*?)```", MANUAL, re.DOTALL)


def test_the_documented_queries_give_the_f1_of_report(kafka, prometheus, watch, tmp_path):
    stream, state = Stream(kafka, partitions=4), tmp_path / "state.db"
    options = [kafka.url(stream.topic), "--state", state, "--group", stream.group, "--serve", 0]
    options += as_options(PROTOCOLS["cooperative"])
    first, second = watch(*options), watch(*options)
    prometheus.scrape(first.address, second.address)

    def ask(query):
        query = query.replace('"predictions"', f'"{stream.topic}"').replace('"1"', '"cat"')
        return [value for _, value in prometheus.query(query)]

    def check(consumers):
        wait_for(lambda: stream.shared_by(consumers), "the group to settle")
        stream.send(100)
        wait_for(lambda: stored_events(state) == stream.total, "the checkpoints")
        stream.check(report := stored(state), skipped={"malformed_json": 1})
        events = 'streamtally_events_total{topic="predictions"}'
        wait_for(
            lambda: (
                ask(f"sum({events})")
                == ask(f"sum(max by (partition) ({events}))")
                == [stream.total]
                and len(ask(f"sum by (instance) ({events})")) == consumers
            ),
            "a scrape of every event",
        )
        overall = report["overall"]
        assert ask(MACRO) == [pytest.approx(overall["f1"], rel=1e-12)]
        assert ask(ONE_CLASS) == [pytest.approx(overall["classes"][1]["f1"], rel=1e-12)]
        plain_sum = ask('sum(streamtally_tp{topic="predictions", class="cat"})')
        assert plain_sum == [stream.counts["cat", "cat"]]
        return overall["f1"]

    kafka.produce(stream.topic, [b"{"], 0)
    check(consumers=2)
    for consumer in (first, second):
        checked = prometheus.check_metrics(consumer.get("/metrics"))
        assert (checked.returncode, checked.stderr) == (0, "")

    second.kill()
    f1 = check(consumers=1)
    assert len(ask(SKIPPING)) == 1

    # The worst moment of a rebalance, drawn out: the dead consumer's last samples still count.
    def lingering(query):
        return re.sub(r"streamtally_\w+\{.*?\}", r"last_over_time(\g<0>[10m])", query)

    assert ask(lingering('sum(streamtally_events_total{topic="predictions"})'))[0] > stream.total
    assert ask(lingering(MACRO)) == [pytest.approx(f1, rel=1e-12)]


def test_under_last_no_partition_gives_counts_to_be_summed(kafka, watch, tmp_path):
    stream = Stream(kafka, partitions=2)
    stream.send(200)
    options = ["--state", tmp_path / "state.db", "--group", stream.group, "--last", 100]
    process = watch(kafka.url(stream.topic), *options, "--serve", 0)
    process.until(events=400)
    text = process.get("/metrics")
    assert "streamtally_f1{" in text and "streamtally_events_total{" in text
    assert "streamtally_tp" not in text and "streamtally_weight" not in text
