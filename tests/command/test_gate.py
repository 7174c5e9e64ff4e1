"""`--require`, on simulated logs, against scikit-learn."""

import json
import pickle
import threading
from contextlib import contextmanager

import pandas as pd
import pytest
from sklearn import metrics

from streamtally import InputError, Monitor
from streamtally.cli import live


def gate(run, *arguments, status):
    result = run(*arguments, "--format", "json", status=status)
    return json.loads(result.stdout)["requirements"]


def f1(rows):
    return metrics.f1_score(rows.y_true, rows.y_pred)


@pytest.mark.parametrize("command", [["report"], ["watch", "--until-end"]])
def test_the_status_is_1_unless_each_holds(run, write, log, command):
    call = [*command, write(frame=log), "--require", "F1 >= 70%"]
    good = {"rule": "f1>=0.7", "value": pytest.approx(f1(log)), "met": True}
    assert gate(run, *call, status=0) == [good]
    auc = pytest.approx(metrics.roc_auc_score(log.y_true, log.score))
    bad = {"rule": "roc_auc>0.99", "value": auc, "met": False}
    assert gate(run, *call, "--require", "roc_auc>0.99", status=1) == [good, bad]


@pytest.mark.parametrize("command", [["report"], ["watch", "--until-end"]])
def test_an_empty_log_meets_nothing(run, write, command):
    rules = ["f1>=0", "total<=5", "events>=0", "skipped_share<=1"]
    call = [*command, write(y_true=[], y_pred=[]), *(f"--require={rule}" for rule in rules)]
    assert gate(run, *call, status=1) == [{"rule": r, "value": None, "met": False} for r in rules]


@pytest.mark.parametrize("rule", ["precision>=0", "precision<=1", "roc_auc>=0", "fbeta>=0"])
def test_an_undefined_figure_fails(run, write, rule):
    path = write(y_true=[1, 0, 1], y_pred=[0, 0, 0])
    assert "FAILS: it is undefined" in run("report", path, "--require", rule, status=1).stdout


def test_every_number_in_the_csv_can_be_required(run, write, log):
    call = ["report", write(frame=log), "--beta=2", "--cost-fp=3"]
    names, cells = (line.split(",") for line in run(*call, "--format=csv").stdout.split("\n")[:2])
    row = dict(zip(names, cells, strict=True))
    for name in ("scope", "label", "start", "average", "cheapest_threshold", "cheapest_cost"):
        del row[name]
    found = gate(run, *call, *(f"--require={name}>={x}" for name, x in row.items()), status=0)
    assert [each["value"] for each in found] == list(map(float, row.values()))


def test_rounding_does_not_decide():
    monitor = Monitor(weight="w", require=["total<=0.3", "total>0.3", "total>=0.3000001"])
    monitor.update_many({"y_true": [1, 1], "y_pred": [1, 1], "w": [0.1, 0.2]})
    assert [each.met for each in monitor.report().requirements] == [True, False, False]


def test_a_rule_on_groups_takes_the_worst(run, write, log):
    each = {site: f1(rows) for site, rows in log.groupby("site")}
    low, high = min(each.values()), max(each.values())
    call = ["report", write(frame=log), "--by=site", f"--require=group_f1>={f1(log)}"]
    found = gate(run, *call, "--require=group_f1<=1", status=1)
    assert [(r["value"], r["met"]) for r in found] == [(low, False), (high, True)]
    assert f"for site={min(each, key=each.get)!r}" in run(*call, status=1).stdout


def test_one_undefined_group_fails(run, write):
    path = write(y_true=[1, 0], y_pred=[1, 0], site=["a", "b"])
    shown = run("report", path, "--by=site", "--require=group_recall>=0.5", status=1).stdout
    assert "it is undefined, for site='b'" in shown


@pytest.mark.parametrize("stored", [False, True])
def test_a_range_and_its_baseline(run, write, log, stored):
    source = [write(frame=log), "--time=ts"]
    if stored:
        run("watch", *source, "--state=s.db", "--until-end")
        source = ["s.db"]
    call = ["report", *source, f"--since={log.ts[300]}", "--baseline=5h"]
    now, then = log[300:], log[:300]
    recalls = [metrics.recall_score(rows.y_true, rows.y_pred) for rows in (now, then)]
    rules = ["f1>=0.5", "f1_diff>=-0.5", "recall_diff>=-0.5", "f1_diff_low>0"]
    found = gate(run, *call, *(f"--require={rule}" for rule in rules), status=1)
    expected = [f1(now), f1(now) - f1(then), recalls[0] - recalls[1]]
    change = run.json(*call[1:])["change"]
    assert [each["value"] for each in found] == pytest.approx([*expected, change["low"]])
    assert [each["met"] for each in found] == [True, True, True, False]
    run("report", *source, "--since=2001", "--until=2002", "--require=f1>=0", status=1)


def test_plain_names_are_the_champions_and_differences_the_challengers(run, write, log):
    log = log.assign(new=log.y_true.where(log.index % 20 > 0, log.y_pred), id=log.index)
    new = log.assign(y_pred=log.new)
    rows = pd.concat([log.assign(model="old"), new.assign(model="new")]).sort_values("id")
    rules = ["f1>=0.5", "group_f1<=1", "cost<=1000", "f1_diff>0", "f1_diff_low>0"]
    asked = ["--cost-fp=1", *(f"--require={rule}" for rule in rules)]

    columns = [write(frame=log), "--by=site", "--challenger=new"]
    models = [write("rows.csv", rows), "--by=site", "--model=model", "--id=id", "--time=ts"]
    models += ["--champion=old", "--challenger=new"]
    run("watch", *models, "--state=s.db", "--until-end")
    since = f"--since={log.ts[300]}"
    for source in columns, models, [*models, since], ["s.db"], ["s.db", since]:
        start = 300 if since in source else 0
        old, report = log[start:], run.json(*source, *asked)
        best = max(f1(own) for _, own in old.groupby("site"))
        low = report["comparison"]["f1"]["low"]
        expected = [f1(old), best, (old.y_true != old.y_pred).sum(), f1(new[start:]) - f1(old), low]
        assert [each["value"] for each in report["requirements"]] == pytest.approx(expected)
    assert "Leave out one" in run.error("report", *columns, "--baseline=log.csv", *asked)


def test_a_challenger_that_predicts_few_events_passes_only_where_a_rule_allows_it(run, write):
    columns = [write(y_true=[1] * 4, y_pred=[0, 1, 1, 1], new=[1, "", "", ""]), "--challenger=new"]
    rows = {"y_true": [1] * 5, "y_pred": [0, 1, 1, 1, 1], "id": [0, 1, 2, 3, 0], "v": list("aaaab")}
    models = [write("rows.csv", pd.DataFrame(rows)), "--model=v", "--id=id"]
    for source in columns, [*models, "--champion=a", "--challenger=b"]:
        call = ["report", *source, "--require=f1_diff>=0"]
        assert "predicted only 25% of" in " ".join(run(*call, status=1).stdout.split())
        run(*call, "--require=compared_share>=0.25")
        run(*call, "--require=compared_share>0.25", status=1)


def test_a_cost_that_leaves_out_errors_does_not_pass(run, write):
    path = write(y_true=[1, 1, 0], y_pred=[0, 1, 0], amount=["", 5, 5])
    run("report", path, "--cost-fp=1", "--require=cost<=1")
    run("report", path, "--cost-fp=1", "--require=cost<=1", "--pos-label=yes", status=1)
    call = ["report", path, "--cost-fn=amount", "--require=cost<=1"]
    assert "without a cost" in " ".join(run(*call, status=1).stdout.split())
    run(*call, "--require=skipped_share<=0.5")


@pytest.mark.parametrize(
    ("rule", "mend"),
    [
        ("f1", "in quotes"),  # what a shell leaves of an unquoted rule
        ("f1=0.5", "then >="),
        ("rocauc>=0.5", "Try roc_auc"),
        ("f1>=85", "85% as 0.85"),
        ("group_f1>=0.5", "--by"),
        ("f1_diff>=0", "--baseline"),
        ("cost<=5", "--cost-fp"),
        ("compared_share>=0.5", "--challenger"),
    ],
)
def test_a_rule_that_cannot_work_is_an_error(run, write, log, rule, mend):
    assert mend in run.error("report", write(frame=log), "--require", rule)


def test_a_failure_is_told_in_every_format(run, write, log):
    call, said = ["report", write(frame=log), "--require=f1>0.99"], "f1>0.99 FAILS"
    assert said in run(*call, status=1).stdout
    assert said in run(*call, "--format=html", status=1).stdout
    assert said in run(*call, "--format=csv", status=1).stderr


def test_a_watch_that_is_stopped_early_does_not_pass(run, write, log, monkeypatch):
    @contextmanager
    def stopped():
        stop = threading.Event()
        stop.set()
        yield stop

    call = ["watch", write(frame=log), "--state=s.db", "--until-end", "--require=f1>=0.5"]
    run(*call)
    monkeypatch.setattr(live, "stop_on_signals", stopped)
    result = run(*call, status=1)
    assert "is met" in result.stdout and "stopped before the end" in result.stderr


@pytest.mark.parametrize(("rule", "status"), [("f1>=0.5", 0), ("f1>=0.99", 1)])
def test_a_file_of_monitors_is_a_gate_too(run, write, log, tmp_path, rule, status):
    settings = f'state = "s.db"\n[monitors.a]\nsource = "{write(frame=log)}"\nrequire = "{rule}"\n'
    (tmp_path / "monitors.toml").write_text(settings)
    run("run", "monitors.toml", "--until-end", status=status)


def test_a_monitor_keeps_its_rules_and_takes_others(log):
    monitor = Monitor(require="f1>=0.7")
    assert not monitor.report().passed
    monitor.update_many(log)
    assert pickle.loads(pickle.dumps(monitor)).report().requirements[0].met
    assert not monitor.report(require="f1_low>=0.9").passed
    with pytest.raises(InputError, match="names no figure"):
        Monitor(require="f2>=0.7")


def test_an_alert_points_to_the_gate_where_it_misleads(run, write):
    alert, hint = "--alert=recall<0.7", "--require 'recall>=0.7'"
    dead = write("dead.csv", y_true=[1, 0, 1], y_pred=[0, 0, 0])
    assert hint in run("report", dead, alert).stderr
    run("report", dead, "--require=recall>=0.7", status=1)

    ordered = write("sorted.csv", y_true=[1] * 1000, y_pred=[0] * 100 + [1] * 900)
    assert hint in run("report", ordered, alert, status=1).stderr
    run("report", ordered, "--require=recall>=0.7")

    for said, status in (1, 0), (0, 1):
        plain = write(y_true=[1] * 500, y_pred=[said] * 500)
        assert "--require" not in run("report", plain, alert, status=status).stderr
