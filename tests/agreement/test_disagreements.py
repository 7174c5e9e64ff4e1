"""Cases in which the library, a saved tally, `report` and `watch` have disagreed."""

import json
import uuid
from pathlib import Path

import pytest
from command.conftest import run  # noqa: F401

import streamtally
from streamtally import ClassScores, Confusion, Grouped, Join, MultiLabel, Scores

START = 1_700_006_400


@pytest.fixture
def command(run):  # noqa: F811
    """The command, in an empty current folder."""
    return run


def write(name, *lines):
    Path(name).write_text("".join(f"{line}\n" for line in lines), "utf-8")
    return name


def test_an_alert_fires_on_saved_scores_with_a_text_label(command):
    scores, tally = [0.9] * 20 + [0.1] * 180, Scores(pos_label="spam")
    tally.update_many(["spam"] * 200, scores)
    tally.save("spam.tally")
    log = write("spam.csv", "y_true,score", *(f"spam,{score}" for score in scores))
    for source in ([log, "--pos-label", "spam"], ["spam.tally"]):
        result = command("report", *source, "--alert", "recall<0.8", "--format", "json", status=1)
        report = json.loads(result.stdout)
        assert report["overall"]["recall"] == pytest.approx(0.1)
        assert [rule["state"] for rule in report["rules"]] == ["firing"]


def test_group_keys_mean_the_same_in_the_library_and_the_command(command):
    grouped = Grouped(Confusion(), by="g")
    for key in (True, 1.5, 1.5):
        grouped.update(key, 1, 1)
    grouped.save("library.tally")
    log = write("log.csv", "g,y_true,y_pred", "True,1,1", *["1.5,1,1"] * 3)
    command("report", log, "--by", "g", "--save", "command.tally")
    command("merge", "library.tally", "command.tally", "-o", "merged.tally")
    assert sorted(group["total"] for group in command.json("merged.tally")["groups"]) == [2, 5]


def test_the_coverage_of_a_grouped_join_has_its_groups():
    with Join(Grouped(Confusion(), by="site"), wait="1h") as join:
        join.add_predictions([1, 2, 3], [1, 0, 1], t=START, keys=["a", "a", "b"])
        join.add_label(1, 1, t=START + 60)
        groups = join.coverage()["groups"]
    found = {g["key"]["site"]: (g["predictions"], g["labelled"], g["coverage"]) for g in groups}
    assert found == {"a": (2, 1, 0.5), "b": (1, 0, 0)}


@pytest.mark.parametrize(
    "ids",
    [(7.0, 7), ("7", 7.0), (uuid.UUID(int=7),) * 2, (uuid.UUID(int=7), str(uuid.UUID(int=7)))],
    ids=["float and integer", "text and float", "UUIDs", "UUID and text"],
)
def test_a_join_takes_the_ids_that_the_command_takes(command, ids):
    predictions = write("predictions.csv", "id,y_pred", f"{ids[0]},1")
    labels = write("labels.csv", "id,y_true", f"{ids[1]},1")
    assert command.json(predictions, "--truth-from", labels, "--id", "id")["events"] == 1
    with Join(Confusion(), wait="1h") as join:
        join.add_prediction(ids[0], 1, t=START)
        join.add_label(ids[1], 1, t=START)
        assert (join.coverage()["labelled"], join.tally().total) == (1, 1)


def test_a_saved_store_has_the_all_time_counts_of_every_partition(command, kafka):
    topic = kafka.create_topic(2)
    for partition in (0, 1):
        kafka.produce(topic, [b'{"y_true": 1, "y_pred": 1}'] * 2, partition)
    options = ["--tumbling", "1d", "--alert", "recall<0.5", "--group", topic, "--until-end"]
    command("watch", kafka.url(topic), "--state", "state.db", *options)
    command("report", "state.db", "--save", "merged.tally")
    assert streamtally.load("merged.tally", "all_time").total == 4


def test_a_changed_threshold_is_named(command):
    watch = ["watch", write("s.csv", "y_true,score", "1,0.4"), "--state", "s.db", "--until-end"]
    command(*watch)
    error = command.error(*watch, "--threshold", "0.3")
    assert "--threshold" in error
    assert "--pred" not in error


def test_the_advice_on_a_changed_join_works(command):
    predictions = write("predictions.csv", "id,y_pred,ts", f"a,1,{START}")
    labels = write("labels.csv", "id,y_true,ts", f"a,1,{START + 60}")
    watch = ["watch", predictions, "--truth-from", labels, "--id", "id", "--time", "ts"]
    watch += ["--until-end", "--format", "json"]
    command(*watch, "--wait", "1h", "--state", "join.db")
    error = command.error(*watch, "--wait", "2h", "--state", "join.db")
    assert "--group" not in error
    assert "--state" in error
    result = command(*watch, "--wait", "2h", "--state", "other.db")
    assert json.loads(result.stdout)["join"]["labelled"] == 1


@pytest.mark.parametrize(
    ("pattern", "event"),
    [(MultiLabel(), ({"a", "b"}, {"a"})), (ClassScores(["a", "b"]), ("a", [0.8, 0.2]))],
    ids=["MultiLabel", "ClassScores"],
)
def test_report_and_merge_read_every_kind_of_saved_tally(command, pattern, event):
    tally = pattern.clone()
    for _ in range(3):
        tally.update(*event)
    tally.save("one.tally")
    tally.save("two.tally")
    assert command.json("one.tally")["overall"]["total"] == 3
    command("merge", "one.tally", "two.tally", "-o", "merged.tally")
    assert command.json("merged.tally")["overall"]["total"] == 6
