"""What is particular to Dask."""

import os
import runpy
import signal
import sys

import pandas as pd
import pytest

from streamtally import Confusion, Grouped, InputError, Monitor, Scores, Sliding

from .common import ROOT, assert_same_counts, documented, single_pass


@pytest.mark.parametrize("name", ["simulated", "census"])
def test_a_worker_killed_mid_run_changes_no_count(client, request, tmp_path, name):
    import dask.dataframe as dd

    from streamtally.dask import aggregate

    log, reads, killed = request.getfixturevalue(name), tmp_path / "reads", tmp_path / "killed"

    def read(part):
        with reads.open("a") as file:
            file.write(f"{os.getpid()}\n")
        # By its fifth partition, a worker holds tallies that nobody has merged yet.
        if reads.read_text().split().count(str(os.getpid())) == 5:
            try:
                with killed.open("x") as file:
                    file.write(str(os.getpid()))
            except FileExistsError:
                return part
            os.kill(os.getpid(), signal.SIGKILL)
        return part

    client.wait_for_workers(2, timeout=120)
    workers = set(client.run(os.getpid).values())
    frame = dd.from_pandas(log, npartitions=40)
    pattern = Grouped(Confusion(Sliding("30d", "1d")), "year")
    got = aggregate(frame.map_partitions(read, meta=frame._meta), pattern, t="ts")

    assert len(workers - {os.getpid()}) == 2
    assert int(killed.read_text()) in workers
    assert len(reads.read_text().split()) > 40
    assert_same_counts(got, single_pass(pattern, log, t="ts"))


@pytest.mark.parametrize("scheduler", ["threads", "synchronous"])
def test_no_cluster_is_needed(client, simulated, scheduler):
    import dask
    import dask.dataframe as dd

    from streamtally.dask import aggregate

    frame = dd.from_pandas(simulated, npartitions=20)
    with dask.config.set(scheduler=scheduler):
        got = aggregate(frame[frame.year > 2016], Scores())
    assert_same_counts(got, single_pass(Scores(), simulated[simulated.year > 2016], "score"))


def test_object_columns_that_dask_makes_text_give_no_wrong_number(client):
    import dask
    import dask.dataframe as dd

    from streamtally.dask import aggregate

    log = pd.DataFrame({"y_true": [0, 1, 1], "y_pred": [False, True, True]}, dtype=object)
    frame = dd.from_pandas(log, npartitions=2)
    with pytest.raises(InputError, match=r"would count as two.*convert-string"):
        aggregate(frame, Confusion())
    with pytest.warns(UserWarning, match="not taken as positive"):
        assert aggregate(frame, Confusion(), y_pred="y_true").accuracy() == 1
    assert aggregate(frame, Monitor()).report().overall.accuracy == 1
    with dask.config.set({"dataframe.convert-string": False}):
        assert aggregate(dd.from_pandas(log, npartitions=2), Confusion()).accuracy() == 1


def test_the_documented_code(client, simulated, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    simulated.rename(columns={"sex": "model"}).to_parquet("predictions.parquet")
    exec(documented("Dask"), names := {})
    assert names["models"].total == len(simulated)


def test_the_example(client, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["example", client.scheduler.address])
    runpy.run_path(str(ROOT / "examples/dask_frame.py"), run_name="__main__")
    assert "1,000,000 predictions" in capsys.readouterr().out
