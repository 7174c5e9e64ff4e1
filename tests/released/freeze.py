"""Writes the frozen files. Run it against the release being frozen, never against later code:

    git worktree add ../released COMMIT     # and build its core in place
    PYTHONPATH=../released/src:tests python -m released.freeze

The folder 0.1.0 is from commit fd73ba9. A test that fails is mended in the code, not by freezing
again. All the data are simulated. It starts a Kafka broker on 127.0.0.1.
"""

import contextlib
import json
import os
import pickle
import shutil
import tempfile
from pathlib import Path

from services.kafka import Kafka

import streamtally

from . import cases, logs, objects
from .cases import FROZEN, run


def keep(name, content):
    if name.endswith(".json"):
        content = json.dumps(content, ensure_ascii=False, separators=(",", ":")) + "\n"
    elif name.endswith(".prom"):
        lines = content.splitlines(keepends=True)
        content = "".join(x for x in lines if not (x.startswith("# HELP") or "_age_seconds" in x))
    data = content.encode() if isinstance(content, str) else content
    for form in (os.getcwd().encode(), os.getcwd().encode().hex().upper().encode()):
        assert form not in data, f"{name} holds a local path"
    (FROZEN / name).parent.mkdir(parents=True, exist_ok=True)
    (FROZEN / name).write_bytes(data)


def outputs():
    logs.write()
    run("report", "binary.csv", "--save", "reference.tally")
    keep("saved/reference.tally", Path("reference.tally").read_bytes())
    statuses = {}
    for name, line in cases.REPORTS.items():
        keep(f"reports/{name}.json", cases.report(*line.split()))
        result = run("report", *line.split(), "--format", "csv")
        keep(f"reports/{name}.csv", result.stdout)
        statuses[name] = result.exit_code
    keep("reports/statuses.json", statuses)
    for name, line in cases.SERVED.items():
        keep(f"metrics/watch-{name}.prom", cases.served(line))


def saved_files():
    for name, line in cases.SAVED.items():
        logs.write(logs.first_half)
        run("report", *line.split(), "--save", "old.tally")
        keep(f"saved/{name}.tally", Path("old.tally").read_bytes())
        keep(f"saved/{name}.json", cases.report("old.tally", *cases.rules(line)))


def keep_store(name, path, line):
    keep(f"stores/{name}.sql", cases.dump(path))
    keep(f"stores/{name}.json", cases.report(path, *cases.rules(line)))


def stores():
    logs.write(logs.first_half)
    for name, line in cases.STORES.items():
        cases.watch_to_end(*line.split(), "--state", f"{name}.db")
        keep_store(name, f"{name}.db", line)
    with objects.open_join("library.db") as join:
        objects.start_join(join)
        keep("stores/join-library.json", objects.read_join(join))
    keep("stores/join-library.sql", cases.dump("library.db"))


def topic_store():
    Path("kafka").mkdir()
    kafka = Kafka(Path("kafka").resolve())
    try:
        topic = kafka.create_topic(cases.PARTITIONS, cases.TOPIC_NAME)
        rows = logs.first_half("labels-only.csv")
        # Two runs, so that the fault is tested apart from the good rows before it, and fires.
        for part in (rows[: logs.FAULT.start], rows[logs.FAULT.start :]):
            cases.produce(kafka, part)
            cases.watch_to_end(kafka.url(topic), *cases.TOPIC.split(), "--state", "topic.db")
    finally:
        kafka.kill()
    keep_store("topic", "topic.db", cases.TOPIC)


def topic_join_store():
    Path("kafka-join").mkdir()
    kafka = Kafka(Path("kafka-join").resolve())
    try:
        for topic in cases.JOINED_TOPICS.values():
            kafka.create_topic(2, topic)
        cases.join_topics(kafka, logs.first_half, "topic-join.db")
    finally:
        kafka.kill()
    keep_store("topic-join", "topic-join.db", cases.TOPIC_JOIN)


def library():
    for name, text in objects.scrapes().items():
        keep(f"metrics/collector-{name}.prom", text)
    made = objects.to_pickle()
    for name, each in made.items():
        keep(f"pickles/{name}.pickle", pickle.dumps(each))
    keep("pickles/readings.json", objects.readings(made))


def main():
    source = Path(streamtally.__file__).resolve().parents[1]
    if source.is_relative_to(FROZEN.resolve().parents[2]):
        raise SystemExit("This would freeze the working tree. Put the release on PYTHONPATH.")
    os.environ["PYTHONPATH"] = str(source)  # for `watch`, which starts in another folder
    shutil.rmtree(FROZEN, ignore_errors=True)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for step in (outputs, saved_files, stores, topic_store, topic_join_store, library):
            step()


if __name__ == "__main__":
    main()
