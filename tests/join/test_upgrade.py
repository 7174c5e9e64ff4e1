"""The rows that release 0.1.0 left pending in a join of two topics still join."""

import sqlite3
from contextlib import closing

import pandas as pd
import pytest
from confluent_kafka import TopicCollection
from released import cases, logs
from services.process import PATIENCE

from .oracle import cells, cells_by, merged, some


def test_a_join_of_two_topics_goes_on(kafka, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    state, released = cases.restore("topic-join"), cases.frozen("stores/topic-join.json")
    with closing(sqlite3.connect(state)) as database, database:
        for topic in cases.JOINED_TOPICS.values():
            kafka.create_topic(2, topic)
            found = kafka.admin.describe_topics(TopicCollection([topic]))[topic].result(PATIENCE)
            update = (
                "UPDATE streamtally_checkpoints SET topic_id = ? WHERE topic = ? AND topic_id > ''"
            )
            database.execute(update, [str(found.topic_id), topic])

    # The checkpoints cover the first halves. Were they read again, these rows would be skipped.
    before = cases.join_topics(
        kafka, lambda log: [{"id": row["id"]} for row in logs.first_half(log)], state
    )
    assert some(before["join"], ["pending", "labels"]) == some(
        released["join"], ["pending", "labels"]
    )
    found = cases.join_topics(kafka, logs.second_half, state)

    both = [pd.DataFrame(logs.LOGS[log]).rename(columns={"ts": "t"}) for log in cases.JOINED_TOPICS]
    events, counts, every = merged(*both, wait=3600, unlabelled_as=0)
    assert (found["skipped"], found["gaps"]) == ({}, 0)
    assert some(found["join"], counts) == counts
    sites = {site: pytest.approx(dict(cells(own, True))) for site, own in events.groupby("site")}
    assert cells_by(found, "site") == sites
    early, late = (
        {row["id"] for row in rows}
        for rows in (logs.first_half("predictions.csv"), logs.second_half("truth.csv"))
    )
    assert every.timely[every.id.isin(early & late)].sum() > 10
