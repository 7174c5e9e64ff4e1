"""Feeds that misbehave, on the real broker: heartbeats, unusable labels, stalls and freezes."""

import contextlib
import json
import os
import signal
import threading
import time
from itertools import islice

import pytest
from prometheus_client import CollectorRegistry
from services.process import PATIENCE

from streamtally import Monitor, load
from streamtally.prometheus import Collector

from .oracle import START, cells_by, some
from .test_files import watched
from .test_traps import said

WAIT = 600
SETTINGS = {"id": "id", "time": "t", "wait": WAIT, "unlabelled_as": 0}


class Feeds:
    """A topic of predictions and one of labels."""

    def __init__(self, kafka, state, label_partitions=1):
        self._kafka, self._producer = kafka, kafka.producer()
        self.topics = kafka.create_topic(1), kafka.create_topic(label_partitions)
        self.source, labels = map(kafka.url, self.topics)
        self.settings = {"truth_from": labels, "state": state, **SETTINGS}
        self.options = [self.source, "-X", "fetch.wait.max.ms=20"]
        self.options += [f"--{n.replace('_', '-')}={value}" for n, value in self.settings.items()]

    def send(self, side, rows, partition=0):
        for row in rows:
            self._producer.produce(self.topics[side], json.dumps(row).encode(), partition=partition)
        assert self._producer.flush(PATIENCE) == 0

    def predict(self, ids, seconds, y_pred=1, **more):
        self.send(0, ({"id": id_, "t": START + seconds, "y_pred": y_pred, **more} for id_ in ids))

    def label(self, ids, seconds, partition=0, column="y_true"):
        self.send(1, ({"id": id_, "t": START + seconds, column: 1} for id_ in ids), partition)

    @contextlib.contextmanager
    def heartbeats(self, *partitions):
        """So many that a partition is hardly ever at its end."""
        producer, done = self._kafka.producer(linger_ms=0), threading.Event()

        def beat():
            while not done.wait(0.002):
                for partition in partitions:
                    producer.produce(self.topics[1], b'{"alive": true}', partition=partition)
                producer.poll(0)

        thread = threading.Thread(target=beat)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()


def first(reports, condition):
    return next(filter(condition, islice(reports, int(PATIENCE))))


@pytest.mark.filterwarnings("ignore:The topic so far")  # if a heartbeat is read first
@pytest.mark.usefixtures("soon_idle")
def test_partitions_that_get_only_heartbeats_hold_nothing_back(kafka, tmp_path):
    feeds = Feeds(kafka, tmp_path / "join.db", label_partitions=3)
    feeds.predict(range(100), 0)
    feeds.label(range(51), 10)
    feeds.label([51], 10, partition=1)  # and never another
    with feeds.heartbeats(1, 2), Monitor(**feeds.settings) as monitor:
        reports = monitor.watch(feeds.source)
        assert first(reports, lambda report: report.events == 52).overall.precision == 1
        # More than one read takes, and far ahead of the partition's one label.
        feeds.predict(range(100, 25_100), 3 * WAIT, y_pred=0)
        found = first(reports, lambda r: r.join.expired and r.join.predictions == 25_100)
    assert (found.overall.precision, found.join.expired, found.join.overdue) == (0.52, 48, 0)


def test_labels_that_all_lack_their_column_are_an_error(kafka, run):
    feeds = Feeds(kafka, "join.db")
    feeds.predict(range(20), 0)
    feeds.predict([20], 3 * WAIT)
    feeds.label(range(20), 10, column="fraud")
    for _ in range(2):
        message = " ".join(run.error("watch", *feeds.options, "--until-end").split())
        assert "No row of the labels can be used (20 skipped)" in message
        assert "'y_true'" in message
    assert (run.json("join.db")["events"], run.json("join.db")["join"]["expired"]) == (0, 0)
    assert "No row of the labels can be used" in said(run("report", "join.db"))


@pytest.mark.parametrize("call", [["report"], ["watch", "--until-end"]])
def test_a_file_of_labels_that_are_all_skipped_is_an_error(run, put, call):
    t = [START, START + 3 * WAIT]
    put({"id": [1, 2], "y_pred": 1, "t": t}, {"id": [1, 2], "y_true": None, "t": t})
    options = [f"--{name.replace('_', '-')}={value}" for name, value in SETTINGS.items()]
    assert "can be used" in run.error(*call, "p.csv", "--truth-from", "l.csv", *options)


def test_two_models_on_a_topic_both_count_or_are_warned_of(kafka, run):
    feeds = Feeds(kafka, "join.db")
    feeds.predict(range(5), 0, model="a")
    feeds.predict(range(5), 0, model="b")
    feeds.label(range(5), 10)
    result = run("watch", *feeds.options, "--until-end", "--by", "model")
    assert "name their column with --model" in said(result)
    found = watched(run, *feeds.options, "--model", "model", "--state", "other.db")
    assert cells_by(found, "model") == {model: {(1, 1): 5} for model in "ab"}


@pytest.mark.usefixtures("soon_idle")
def test_a_stall_of_the_labels_is_told_wherever_the_figures_show(kafka, run, watch, tmp_path):
    feeds, words = Feeds(kafka, tmp_path / "join.db"), "as when a feed stalls"
    feeds.predict(range(10), 0)
    feeds.label([0], 10)
    feeds.predict([10], 2 * WAIT)
    with Monitor(**feeds.settings) as monitor:
        reports = monitor.watch(feeds.source)
        assert not any(words in text for text in first(reports, lambda r: r.join.expired).warnings)
        feeds.label(range(1, 6), 20)
        report = first(reports, lambda report: report.join.labels == 6)
        (registry := CollectorRegistry()).register(Collector(monitor))
        assert registry.get_sample_value("streamtally_join_overdue") == 5
        monitor.save("join.tally")
    assert report.overall.precision == 0.1  # where 0.6 is true
    for shown in (report, load("join.tally").report()):
        assert any(words in text for text in shown.warnings)
        assert words in shown.to_html()
        assert words in shown._repr_html_()
    for path in ("join.db", "join.tally"):
        assert run.json(path)["join"]["overdue"] == 5
        for form in ("table", "json", "csv"):
            assert words in said(run("report", path, "--format", form))
        assert words in run("report", path, "--format", "html").stdout
    assert words in said(run("report", "join.db", "--every", "1h"))
    assert run.json("join.db", "--every", "1h")["join"]["overdue"] == 5

    restarted = watch(*feeds.options, "--serve", 0)
    assert restarted.until(caught_up=True)["join"]["overdue"] == 5
    assert "\nstreamtally_join_overdue 5" in restarted.get("/metrics")
    assert words in restarted.get("/page.json")
    restarted.stop()
    assert words in " ".join(restarted.stderr.split())


@pytest.mark.usefixtures("soon_idle")
def test_a_frozen_join_does_not_take_its_own_silence_for_the_labels(kafka, launch, tmp_path):
    feeds = Feeds(kafka, tmp_path / "join.db")
    feeds.predict(range(10), 0)
    feeds.label([0], 10)
    watcher = launch(*feeds.options, "--interval", 0.2, "--format", "json")
    watcher.until(lambda line: line["events"] == 1)
    watcher.process.send_signal(signal.SIGSTOP)
    os.waitpid(watcher.process.pid, os.WUNTRACED)
    feeds.predict([10], 3 * WAIT)
    feeds.send(1, [{}] * 21_000)  # so that the labels take several reads
    feeds.label(range(1, 6), 20)
    time.sleep(1.5)
    watcher.process.send_signal(signal.SIGCONT)
    found = watcher.until(lambda line: line["join"]["expired"] and line["join"]["labels"] == 6)
    assert some(found["join"], ["expired", "overdue"]) == {"expired": 4, "overdue": 0}
    assert found["overall"]["precision"] == 0.6
