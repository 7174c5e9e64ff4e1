"""`watch` on standard input and on files."""

import gzip
import json
import signal

import pytest
from command.conftest import Command
from kafka.actors import stored_events
from services.process import wait_for

from .test_follower import HEADER, append, rows
from .variants import VARIANTS

run = Command()


def until_end(*arguments, **options):
    result = run("watch", *arguments, "--until-end", "--format", "json", **options)
    return json.loads(result.stdout)


@pytest.mark.parametrize("name", VARIANTS)
def test_until_end_prints_what_report_prints(tmp_path, name):
    (path := tmp_path / "log").write_bytes(VARIANTS[name])
    expected = run.json(path)
    assert expected["events"]
    assert until_end(path) == until_end("-", stdin=VARIANTS[name]) == expected


def test_a_real_log(tmp_path, real_logs):
    packed = real_logs / "cifar100.csv.gz"
    (path := tmp_path / "log").write_bytes(gzip.decompress(packed.read_bytes()))
    assert until_end(path) == run.json(packed)
    assert "streamtally report" in run.error("watch", packed)


def test_standard_input_is_shown_as_it_comes_and_reported_at_its_end(watch):
    process = watch("-", "--serve", 0)
    assert process.until(events=0)["overall"]["f1"] is None
    process.process.stdin.write(b"y_true,y_pred\n1,1\n1,0\nx\n0,")
    assert process.until(events=2)["skipped"] == {"malformed_row": 1}
    assert 'streamtally_recall{average="binary"} 0.5\n' in process.get("/metrics")
    assert json.loads(process.get("/health"))["events"] == 2
    process.process.stdin.write(b"0")
    process.process.stdin.close()
    assert process.report()["overall"]["matrix"] == [[1, 0], [1, 1]]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_file_is_counted_once_through_a_stop_and_rotations(watch, tmp_path, how):
    log, state = tmp_path / "log.csv", tmp_path / "state.db"
    append(log, HEADER + rows(0, 3))
    process = watch(log, "--state", state)
    process.until(events=3)
    wait_for(lambda: stored_events(state) == 3, "a checkpoint")
    log.rename(f"{log}.1")
    append(f"{log}.1", rows(3, 5))
    append(log, HEADER + rows(5, 8) + "8,")
    process.until(events=8, lag=2)
    if how == signal.SIGKILL:
        process.kill()
        append(log, "0\n" + rows(9, 12))
    else:
        assert process.stop(how)["events"] == run.json(state)["events"] == 8
        append(log, "0\n")
        append(tmp_path / "new", HEADER + rows(9, 12))
        log.rename(f"{log}.2")
        (tmp_path / "new").rename(log)
    report = until_end(log, "--state", state)
    assert [row["support"] for row in report["overall"]["classes"]] == [1] * 12
    assert (report["events"], report["skipped"]) == (12, {})
    assert until_end(log, "--state", state) == report


def test_until_end_prints_only_the_report(watch):
    process = watch("-", "--until-end", "--format", "json", "--serve", 0)
    process.process.stdin.write(b"y_true,y_pred\n1,1\n")
    wait_for(lambda: json.loads(process.get("/health"))["events"], "an interval to pass")
    process.process.stdin.close()
    assert process.report()["events"] == 1
    assert len(process.lines()) == 1


def test_a_quiet_file_reads_as_no_data(watch, tmp_path):
    append(log := tmp_path / "log.csv", "y_true,y_pred,t\n1,1,2020-01-01\n")
    overall = watch(log, "--time", "t", "--sliding", "1h").until(events=1, caught_up=True)[
        "overall"
    ]
    assert (overall["total"], overall["f1"]) == (0, None)


def test_rows_that_may_have_been_missed_are_warned_of(tmp_path):
    log, state = tmp_path / "log.csv", tmp_path / "state.db"
    log.write_text(HEADER + rows(0, 3))
    until_end(log, "--state", state)
    log.write_text(HEADER + rows(3, 5))
    result = run("watch", log, "--state", state, "--until-end", "--format", "json")
    assert json.loads(result.stdout)["events"] == 5
    assert "missed" in result.stderr


def test_wrong_calls(tmp_path):
    append(log := tmp_path / "log.csv", "label,y_pred\n1,1\n")
    assert "--true label" in run.error("watch", log, "--until-end")
    assert "does not exist" in run.error("watch", tmp_path / "absent")
    assert "not an address" in run.error("watch", log, "--serve", "http")


def test_other_classes_stop_a_stream_of_scores_only_at_its_start(watch):
    process = watch("-")
    process.process.stdin.write(b"y_true,score\n" + b"cat,0.9\n1,0.9\n" * 100)
    assert process.process.wait(60) == 2
    assert "--pos-label" in process.stderr

    process = watch("-")
    process.process.stdin.write(b"y_true,score\n1,0.9\n-1,0.5\n")
    process.until(events=2)
    process.process.stdin.write(b"0,0.9\n1,0.9\n" * 100)
    process.until(events=102, skipped={"bad_true": 100})
    process.stop()
    assert "--pos-label" in process.stderr
