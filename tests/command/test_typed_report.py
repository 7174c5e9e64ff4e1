"""The Report itself, and every output of it, against scikit-learn."""

import csv
import io
import json
import math
import pickle
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import FrozenInstanceError

import numpy as np
import pytest
from rich.console import Console
from sklearn import metrics

from streamtally import ClassScores, Confusion, Error, Grouped, Monitor, MultiLabel, Tumbling
from streamtally.cli.flags import as_flags
from streamtally.outputs import exports, notebook, page, prometheus
from streamtally.outputs.frames import to_frame
from streamtally.outputs.terminal import TerminalReport
from streamtally.report import Deferred, LazySequence, Report
from streamtally.trackers.sections import counts
from streamtally.trackers.sections.parts import Parts

RNG = np.random.default_rng(0)
TRUE, PRED, SITE = RNG.integers(0, 3, (3, 300))
SETS = RNG.integers(0, 2, (2, 300, 3))
SCORES = RNG.random((300, 3)).round(2)
TASKS = {
    "single_label": (Confusion, TRUE, PRED),
    "multilabel": (MultiLabel, *SETS),
    "class_scores": (lambda window: ClassScores([2, 0, 1], window), TRUE, SCORES[:, [2, 0, 1]]),
}


def report_of(tally, **fields):
    report = Report(events=round(tally.total), **fields)
    return report._replace(**counts.fields(report, Parts.of(tally)))


def filled(task, window=None):
    make, *columns = TASKS[task]
    tally = Grouped(make(window), "site")
    tally.update_many({"site": SITE}, *columns, t=window and 1_700_000_000 + 60 * np.arange(300))
    return tally


def written(write, report):
    write(report, out := io.StringIO())
    return out.getvalue()


def table(report):
    console = Console(width=120, file=io.StringIO())
    console.print(TerminalReport(report))
    return console.file.getvalue()


def outputs(report):
    exported = [written(write, report) for write in (exports.write_json, exports.write_csv)]
    drawn = (table, page.data, prometheus.render, notebook.to_html)
    return [*exported, *(draw(report) for draw in drawn)]


def test_the_types_need_no_numpy():
    script = "import sys, streamtally.outputs.exports; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)


def test_a_deferred_field_is_worked_out_once_and_only_when_read():
    calls = []
    report = Report(events=Deferred(lambda: calls.append(time.sleep(0.05)) or 7))
    twin = report._replace(gaps=1)
    assert not calls
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda own: own.events, [report, twin] * 2)) == [7] * 4
    assert len(calls) == 1
    with pytest.raises(FrozenInstanceError):
        report.events = 8


def test_the_table_pays_for_twenty_groups_and_no_chart():
    group, read = report_of(filled("single_label")).groups[0], []
    unread = dict.fromkeys(("_charts", "_trend", "_measures", "_partitions"), Deferred(pytest.fail))
    table(Report(groups=LazySequence(lambda at: read.append(at) or group, range(99)), **unread))
    assert read == list(range(20))


@pytest.mark.parametrize("task", TASKS)
def test_a_pickled_report_gives_the_same_outputs(task):
    report = report_of(filled(task, Tumbling("1h")), beta=2, _extra={"mine": {"n": [1]}})
    twin = pickle.loads(pickle.dumps(report))
    assert twin == report and outputs(twin) == outputs(report)
    assert written(exports.write_json, report) == json.dumps(report.to_dict()) + "\n"
    assert report.to_dict()["mine"] == {"n": [1]}


@pytest.mark.parametrize("task", TASKS)
def test_an_empty_report_has_every_output(task):
    for report in (Report(), report_of(TASKS[task][0](None))):
        assert "no data" in outputs(report)[2] and not report.warnings
        assert report.metrics()["total"] == 0 and math.isnan(report.metrics()["f1"])
        assert all(to_frame(report, what).empty for what in ("groups", "classes", "history"))


def test_label_sets():
    report = report_of(filled("multilabel"))
    for figures, rows in [
        (report.overall, ...),
        *((g, g.key["site"] == SITE) for g in report.groups),
    ]:
        sets = SETS[0][rows], SETS[1][rows]
        assert figures.f1 == pytest.approx(metrics.f1_score(*sets, average="macro"))
        assert figures.accuracy == pytest.approx(metrics.accuracy_score(*sets))
        assert figures.hamming_loss == pytest.approx(metrics.hamming_loss(*sets))
        assert [row.support for row in figures.classes] == sets[0].sum(axis=0).tolist()
    assert (report.pos_label, report.overall.matrix, report.warnings) == (None, None, ())
    assert "exact match" in table(report) and "interval" not in table(report)


def test_class_scores():
    report = report_of(filled("class_scores"))
    each = [metrics.roc_auc_score(label == TRUE, SCORES[:, label]) for label in range(3)]
    assert [row.roc_auc for row in report.overall.classes] == pytest.approx(each)
    assert [row.support for row in report.overall.classes] == np.bincount(TRUE).tolist()
    assert report.metrics()["roc_auc"] == pytest.approx(np.mean(each))
    assert sorted(report.groups, key=lambda group: group.roc_auc) == report.groups
    assert (report.overall.f1, report.overall.accuracy, report.warnings) == (None, None, ())
    assert "worst ROC AUC first" in table(report) and "F1" not in table(report)


@pytest.mark.parametrize(
    ("what", "scope"), [("groups", "group"), ("classes", "class"), ("history", "period")]
)
def test_frames_and_metrics_equal_the_csv(what, scope):
    report = report_of(filled("single_label", Tumbling("1h")))
    rows = list(csv.DictReader(io.StringIO(written(exports.write_csv, report))))
    frame = to_frame(report, what)
    assert set(frame) <= set(rows[0])
    assert frame["f1"].tolist() == [float(row["f1"]) for row in rows if row["scope"] == scope]
    flat = report.metrics()
    assert flat == {"events": report.events} | {n: float(rows[0][n]) for n in list(flat)[1:]}


def test_a_frame_that_cannot_be_made_says_why(monkeypatch):
    with pytest.raises(Error, match="'groups', 'classes', 'history'"):
        to_frame(Report(), "rows")
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ImportError, match="needs pandas"):
        to_frame(Report(), "groups")


def test_a_notebook_shows_users_text_as_text():
    tally = Grouped(Confusion(), "<i>")
    tally.update("<i>", "<i>", "<I>")
    html = notebook.to_html(report_of(tally))
    assert "&lt;i&gt;" in html and "<i>" not in html.lower()


def test_every_output_has_the_same_positive_label():
    tally = Confusion(Tumbling("1h"))
    tally.update_many([2, 0, 1], [2, 0, 1], t=[1_700_000_000, 1_700_010_000, 1_700_010_000])
    report = report_of(tally)
    assert report.pos_label is None and b'average="binary"' not in prometheus.render(report)


def test_settings_are_spelled_as_flags():
    text = "`pos_label`, `pos_label=1`, `score=''`, `format='csv'`, `strict=True`, '`mine`'"
    assert (
        as_flags(text) == "--pos-label, --pos-label 1, --score '', --format csv, --strict, '`mine`'"
    )


@pytest.mark.parametrize("label", ["a", "caf\xe9", "\x7f", "\x1b[2J", "\U0001f600"])
def test_json_is_printable_ascii_with_every_digit(label):
    monitor, out = Monitor(weight="w", by="y_true"), io.StringIO()
    monitor.update_many({"y_true": [label, "b"], "y_pred": [label, "b"], "w": [1e-7 / 3, 1e22]})
    exports.write_json(report := monitor.report(), out)
    text = out.getvalue().removesuffix("\n")
    assert text.isascii() and text.isprintable()
    assert json.loads(text) == report.to_dict()
