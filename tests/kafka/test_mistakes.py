"""A wrong option or a stray message must be loud, and must leave a way forward."""

import json

from services.process import wait_for

from .actors import PROTOCOLS, as_options


def send(stream, *rows):
    stream.kafka.produce(stream.topic, [json.dumps(row).encode() for row in rows], 0)


def test_a_mistyped_group_field_is_named(stream, watch):
    send(stream, {"y_true": 1, "y_pred": 1, "country": "DE"})
    watcher = watch(stream, "--until-end", "--by", "contry")
    watcher.report()
    assert "Try --by country" in " ".join(watcher.stderr.split())


def test_an_option_that_counted_nothing_can_be_mended(stream, watch):
    send(stream, {"y_true": 1, "y_pred": 1, "weight": 2})
    assert "missing_weight" in watch(stream, "--until-end", "--weight", "wt").error()
    assert watch(stream, "--until-end", "--weight", "weight").report()["overall"]["total"] == 2
    assert "--weight" in watch(stream, "--until-end").error()


def test_a_stray_label_beside_scores_does_not_stop_the_topic(stream, watch):
    good = [{"y_true": n % 2, "score": n % 2} for n in range(20)]
    send(stream, {"y_true": "unknown", "score": 0.5}, *good)
    assert watch(stream, "--until-end").report()["skipped"] == {"bad_true": 1}
    send(stream, {"y_true": -1, "score": 0.5})
    found = watch(stream, "--until-end").report()
    assert (found["overall"]["matrix"], found["skipped"]) == ([[10, 0], [0, 10]], {"bad_true": 2})


def test_a_member_with_another_store_is_noticed(stream, launch, tmp_path):
    usual = [stream.kafka.url(stream.topic), "--group", stream.group, "--interval", 0.2]
    usual += as_options(PROTOCOLS["eager"])
    both = [launch(*usual, "--state", tmp_path / f"{name}.db") for name in "ab"]
    wait_for(lambda: stream.shared_by(2), "both consumers to hold a partition")
    stream.send(100)
    for watcher in both:
        wait_for(lambda own=watcher: "are partial" in own.stderr, "the warning")
        assert watcher.until(lambda line: not line["caught_up"])["events"] == 100
