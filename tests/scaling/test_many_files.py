"""`report` shares many files among processes, and prints what one process would."""

import json
import multiprocessing
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from services.process import wait_for
from typer.testing import CliRunner

from streamtally import Error, load
from streamtally.cli import app
from streamtally.monitor import workers


@pytest.fixture
def report(monkeypatch, tmp_path):
    """Runs the command on the folder with one core and with two, and compares the outcomes."""
    monkeypatch.setattr(workers, "WORTHWHILE_BYTES", 0)
    counted, calls = workers.counted, []
    monkeypatch.setattr(workers, "counted", lambda *given: calls.append(1) or counted(*given))

    def report(*options, shared=True):
        outcomes = []
        for cores in (1, 2):
            monkeypatch.setattr(workers, "cores", lambda cores=cores: cores)
            words = ["report", str(tmp_path), "--format", "json", *options]
            result = CliRunner().invoke(app, words, catch_exceptions=False)
            if result.exit_code:
                outcomes.append((result.exit_code, result.stderr))
            else:
                outcomes.append(json.loads(result.stdout, parse_float=lambda x: f"{float(x):.9g}"))
        assert len(calls) == shared
        assert outcomes[0] == outcomes[1]
        return outcomes[1]

    return report


@pytest.fixture
def files(simulated, tmp_path):
    for number in range(6):
        simulated[number * 500 :][:500].to_csv(tmp_path / f"{number}.csv", index=False)
    return tmp_path


def test_groups_periods_scores_and_skipped_rows(report, files, simulated):
    simulated[:500].assign(y_true=[None, *[1] * 499]).to_parquet(files / "6.parquet")
    simulated[:0].to_csv(files / "7.csv", index=False)
    result = report("--by", "sex", "--time", "ts", "--tumbling", "7d")
    assert (result["events"], sum(result["skipped"].values())) == (3499, 1)
    assert result["groups"] and result["history"] and result["overall"]["roc_auc"]


def test_text_labels_in_a_late_file(report, files):
    (files / "6.csv").write_text("y_true,y_pred\n" + "cat,1\n" * 9000)
    assert report()["overall"]["labels"] == ["0", "1", "cat"]


def test_the_last_rows_are_counted_in_turn(report, files):
    assert report("--last", "700", shared=False)["overall"]["total"] == "700"


def test_a_bad_file_is_named(report, files):
    (files / "3.csv").write_text("a,b\n1,1\n")
    status, message = report()
    assert status == 2
    assert "3.csv" in message


def test_files_that_do_not_go_together(report, files):
    (files / "6.csv").write_text("y_true,score\n" + "1,0.9\n" * 9000)
    assert "6.csv: Some inputs have predictions" in report()[1]


def test_groups_past_the_limit_stay_whole(monkeypatch, tmp_path):
    monkeypatch.setattr(workers, "WORTHWHILE_BYTES", 0)
    monkeypatch.setattr(workers, "cores", lambda: 2)
    for number, keys in enumerate([np.arange(10_050), np.arange(10_050)[::-1]]):
        rows = "".join(f"1,1,{key}\n" for key in keys)
        (tmp_path / f"{number}.csv").write_text("y_true,y_pred,k\n" + rows)
    saved = str(tmp_path / "_all.tally")
    assert (
        CliRunner().invoke(app, ["report", str(tmp_path), "--by=k", "--save", saved]).exit_code == 0
    )
    groups = load(saved, "groups")
    assert (groups[0].total, groups[9999].total, groups.overflow.total) == (2, 2, 100)


def test_what_is_not_shared(monkeypatch, files):
    paths = sorted(map(str, files.iterdir()))
    monkeypatch.setattr(workers, "cores", lambda: 2)
    assert workers.shares(paths) == [paths]
    monkeypatch.setattr(workers, "WORTHWHILE_BYTES", 0)
    runs = workers.shares(paths)
    assert len(runs) > 1
    assert [path for run in runs for path in run] == paths
    with open(paths[0]) as file:
        for own in ("-", f"/dev/fd/{file.fileno()}"):  # A worker could not open these.
            assert workers.shares([*paths, own]) == [[*paths, own]]


def test_a_dead_worker_is_an_error_and_other_children_live_on():
    other = multiprocessing.get_context("spawn").Process(target=time.sleep, args=[120])
    other.start()
    try:
        with pytest.raises(Error, match="worker process died"):
            list(workers.counted(os._exit, [1, 1]))
        other.join(0.3)
        assert other.is_alive()
    finally:
        other.kill()
        other.join()


def test_the_command_can_end_while_workers_send_large_results():
    script = "from streamtally.monitor import workers as w; r = w.counted(bytes, [1] + [10**8] * 9)"
    subprocess.run([sys.executable, "-c", f"{script}; next(r); r.close()"], check=True, timeout=60)


def test_workers_end_with_a_command_that_is_killed(tmp_path):
    task = f"import time; open({str(tmp_path / 'started')!r}, 'w').close(); time.sleep(100)"
    script = f"from streamtally.monitor import workers; list(workers.counted(exec, [{task!r}]))"
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as command:
        try:
            wait_for((tmp_path / "started").exists, "a worker")
        finally:
            command.send_signal(signal.SIGKILL)
        # The pipe closes only once the worker, which shares it, has ended.
        assert command.communicate(timeout=60)[0] == b""


def test_scores_that_go_unused_cost_no_row_in_any_worker(report, tmp_path):
    for number, label in enumerate([2, 1, 1, 1]):
        (tmp_path / f"{number}.csv").write_text(f"y_true,y_pred,score\n{label},1,1.5\n0,0,0.5\n")
    assert report()["events"] == 8
