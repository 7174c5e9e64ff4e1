"""The command lines whose results are frozen, and how to run them in a folder of the logs."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

from services.process import wait_for
from typer.testing import CliRunner
from watch.conftest import Watch

from streamtally.cli import app

FROZEN = Path(__file__).with_name("0.1.0")
FOLDER = "/logs"  # In a frozen store, this stands for the folder of the logs.

RECALL = "--alert recall<0.75"
JOIN = "predictions.csv --truth-from truth.csv --id id"
REFERENCE = "--reference reference.tally"
# The release skipped a row with a bad score. Now that is done only if the column is named.
DIRTY = "dirty.csv --score score"
MARGINS = "margins.csv --true label --score margin --scale real"

REPORTS = {
    "binary": "binary.csv",
    "labels-only": "labels-only.csv",
    "scores-only": "scores-only.csv",
    "threshold": "binary.csv --threshold 0.75",
    "real-scale": f"{MARGINS} --threshold -1",
    "weights": "binary.csv --weight w",
    "digits": "digits.csv",
    "digits-pos-label": "digits.csv --pos-label 2",
    "animals-beta": "animals.csv --beta 0.5 --weight w --by site",
    "mixed-labels": "mixed.csv",
    "spam-macro": "spam.csv",
    "spam-pos-label": "spam.csv --pos-label spam",
    "spam-threshold": "spam.csv --pos-label spam --threshold 0.3",
    "by-one": "binary.csv --by site --beta 2",
    "by-two": "labels-only.csv --by site --by version",
    "last": "binary.csv --last 100 --by site",
    "sliding": "labels-only.csv --time ts --sliding 3m",
    "sliding-groups": "binary.csv --time ts --sliding 2m --by site --weight w",
    "tumbling": "binary.csv --time ts --tumbling 1h --by site",
    "tumbling-macro": "animals.csv --time ts --tumbling 2h",
    "half-life": "binary.csv --time ts --half-life 30m --weight w --by version",
    "skipped": f"{DIRTY} --weight w --time ts --half-life 1h --by site",
    "keep-na": "dirty.csv --keep-na --score=",
    "alerts": f"binary.csv --time ts {RECALL} --alert precision<0.2 --alert f1<70%",
    "alerts-groups": f"labels-only.csv --by site --weight w {RECALL} --false-alarm-rate 1e-3",
    "alerts-macro": "animals.csv --alert recall<0.75 --alert accuracy<0.75",
    "alerts-no-data": f"spam.csv --score= --pos-label fraud {RECALL}",
    "join": JOIN,
    "join-wait": f"{JOIN} --time ts --wait 20m --by site --weight w {RECALL}",
    "join-unlabelled": f"{JOIN} --time ts --wait 20m --unlabelled-as 0 --tumbling 2h",
    "estimate": f"predictions.csv {REFERENCE} --by site --time ts --tumbling 2h",
    "join-estimate": f"{JOIN} --time ts --wait 20m {REFERENCE}",
}

# `report --save` on the first half of the log.
SAVED = {
    "scores-groups": "binary.csv --weight w --by site --by version",
    "text": "animals.csv --time ts --tumbling 1h",
    "threshold": "spam.csv --pos-label spam --threshold 0.3 --time ts --half-life 1h",
    "real-scale": f"{MARGINS} --threshold -1 --time ts --sliding 2m",
    "last": "labels-only.csv --time ts --last 40",
    "skipped": f"{DIRTY} --weight w",
    "alerts": f"labels-only.csv --time ts {RECALL}",
    "join": f"{JOIN} --time ts --wait 20m --unlabelled-as 0 {REFERENCE}",
}

# `watch --state --until-end` on the first half of the log.
STORES = {
    "file": f"{DIRTY} --weight w --time ts --tumbling 90m --by site {RECALL}",
    "file-text": "animals.csv --last 50",
    "file-scores": "scores-only.csv --threshold 0.75 --time ts --half-life 1h",
    "join": f"{JOIN} --time ts --wait 1h --by site",
}

# `watch` on a topic that holds the first half of labels-only.csv.
TOPIC = f"--time ts --tumbling 1h --by site {RECALL}"
TOPIC_NAME, PARTITIONS = "released", 4

# `watch` on two topics that hold the first halves of the join's logs.
JOINED_TOPICS = {"predictions.csv": "released-predictions", "truth.csv": "released-truth"}
TOPIC_JOIN = "--id id --time ts --wait 1h --by site --weight w --unlabelled-as 0"

# `watch --serve`. A time window would move to now, and a short wait would end as the files idle.
SERVED = {
    "alerts-groups": f"{DIRTY} --weight w --by site {RECALL} --alert specificity<0.99",
    "macro-last": "animals.csv --last 100",
    "join-estimate": f"{JOIN} --time ts --wait 1d --by site {REFERENCE}",
}


def run(*words):
    """The result of a command that succeeds, or ends with status 1 for a fired alert."""
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code in (0, 1), result.output
    return result


def report(*words):
    return json.loads(run("report", *words, "--format", "json").stdout)


def watch_to_end(*words):
    return json.loads(run("watch", *words, "--until-end", "--format", "json").stdout)


def rules(line):
    """The `--alert` options of a command line, which a saved file does not stand in for."""
    words = line.split()
    return [f"--alert={words[at + 1]}" for at, word in enumerate(words) if word == "--alert"]


def served(line):
    """The /metrics of a `watch` that has read all of its files."""
    words = [*line.split(), "--serve", "127.0.0.1:0", "--no-data-after", "1h"]
    watch = Watch(Path("watch"), words)
    try:
        watch.until(caught_up=True, lag=0)
        wait_for(lambda: "\nstreamtally_caught_up 1" in watch.get("/metrics"), "the metrics")
        return watch.get("/metrics")
    finally:
        watch.kill()


def produce(kafka, rows):
    """Writes rows unevenly to the topic, and leaves its last partition empty."""
    for partition in range(PARTITIONS - 1):
        own = [row for row in rows if row["version"] - (row["site"] == "north") == partition]
        kafka.produce(TOPIC_NAME, [json.dumps(row).encode() for row in own], partition)


def join_topics(kafka, rows, state):
    """Adds `rows(log)` to each of the two topics, of two partitions, and joins them to the end."""
    for log, topic in JOINED_TOPICS.items():
        for partition in (0, 1):
            own = [row for row in rows(log) if str(row["id"]).encode()[-1] % 2 == partition]
            kafka.produce(topic, [json.dumps(row).encode() for row in own], partition)
    predictions, truth = map(kafka.url, JOINED_TOPICS.values())
    return watch_to_end(predictions, "--truth-from", truth, *TOPIC_JOIN.split(), "--state", state)


def dump(path):
    with closing(sqlite3.connect(path)) as database:
        return "\n".join(database.iterdump()).replace(str(Path.cwd()), FOLDER) + "\n"


def restore(name, topic_id=None):
    """Makes `state.db` of a frozen store, as if it had counted this folder's logs or that topic."""
    script = (FROZEN / "stores" / f"{name}.sql").read_text("utf-8")
    with closing(sqlite3.connect("state.db")) as database, database:
        database.executescript(script.replace(FOLDER, str(Path.cwd())))
        if topic_id is not None:
            database.execute("UPDATE streamtally_checkpoints SET topic_id = ?", [topic_id])
    return "state.db"


def record_score(state):
    """Makes a restored store say `--score score`, with which the release counted the same."""
    with closing(sqlite3.connect(state)) as database, database:
        database.execute(
            "UPDATE streamtally_checkpoints SET options = json_set(options, '$.--score', 'score')"
        )


def frozen(name):
    text = (FROZEN / name).read_text("utf-8")
    return json.loads(text) if name.endswith(".json") else text
