"""The oracle is `files.read` on the whole file."""

import gzip
import os
import shutil
import sys

import msgspec
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sources.gather import blocks_of, gather

from streamtally import InputError
from streamtally.events.fields import Fields
from streamtally.events.limits import MAX_RECORD_BYTES
from streamtally.sources import files
from streamtally.sources.follow import Follower

from .variants import VARIANTS

HEADER = "y_true,y_pred\n"


@pytest.fixture
def log(tmp_path):
    path = tmp_path / "log.csv"
    path.touch()
    return path


def append(path, content):
    with open(path, "ab") as file:
        file.write(content.encode() if isinstance(content, str) else content)


def rows(first, stop):
    return "".join(f"{i},0\n" for i in range(first, stop))


def batches(follower):
    found = []
    for _ in range(10_000):
        before = follower.offset
        if (batch := follower.read(0)) is not None:
            found.append(batch)
        assert follower.offset >= before
        if follower.caught_up:
            return found
    raise AssertionError("It never caught up.")


def drain(follower):
    return gather(batches(follower))


def stored(follower):
    return msgspec.msgpack.decode(msgspec.msgpack.encode(follower.position))


def position_at_end(path, **options):
    with Follower(path, Fields(), **options) as follower:
        drain(follower)
        return stored(follower)


def same(got, path, fields=None):
    expected = gather(files.read(path, fields or Fields()))
    assert expected.pairs
    assert vars(gather(got)) == vars(expected)


@pytest.mark.parametrize("name", VARIANTS)
@pytest.mark.parametrize("restart", [False, True])
def test_a_file_written_a_few_bytes_at_a_time_reads_as_the_whole(log, name, restart):
    content, got = VARIANTS[name], []
    follower = Follower(log, Fields())
    for start in range(0, len(content), 3):
        append(log, content[start : start + 3])
        got += batches(follower)
        if restart:
            follower.close()
            follower = Follower(log, Fields(), position=stored(follower))
    follower.close()
    with Follower(log, Fields(), position=stored(follower), until_end=True) as last:
        same(got + batches(last), log)
        assert (last.finished, last.offset, last.lag) == (True, len(content), 0)


@settings(suppress_health_check=list(HealthCheck), max_examples=60)
@given(st.sampled_from(sorted(VARIANTS)), st.integers(5, 200))
def test_a_restart_after_any_batch_of_a_backlog_changes_nothing(log, name, size):
    log.write_bytes(VARIANTS[name])
    got, position, finished = [], None, False
    with blocks_of(size):
        while not finished:
            with Follower(log, Fields(), position=position, until_end=True) as follower:
                got.append(follower.read(60))
                position, finished = stored(follower), follower.finished
    same([batch for batch in got if batch is not None], log)


def test_rows_come_as_soon_as_their_line_is_whole(log):
    with Follower(log, Fields()) as follower:
        assert follower.read(0.01) is None
        append(log, HEADER)
        assert drain(follower).pairs == []
        append(log, "1,0\n1,1")
        assert drain(follower).pairs == [(1, 0)]
        assert (follower.lag, follower.finished) == (3, False)
        append(log, "2\n")
        assert drain(follower).pairs == [(1, 12)]
        assert (follower.lag, follower.warnings) == (0, [])


def test_a_backlog_comes_in_large_batches(log):
    append(log, HEADER + "1,0\n" * 600_000)
    with Follower(log, Fields()) as follower:
        first = follower.read(60)
        assert follower.lag > 0 and not follower.caught_up
        sizes = [len(first), *map(len, batches(follower))]
    assert (sum(sizes), len(sizes)) == (600_000, 3)


def test_what_the_first_rows_showed_holds_after_a_restart(log):
    fields = Fields(time="t")
    append(log, "y_true,y_pred,t\n1,1,01/31/2020\n")
    with Follower(log, fields) as follower:
        got = batches(follower)
    append(log, "1,0,02/03/2020\n")
    with Follower(log, fields, position=stored(follower)) as follower:
        same(got + batches(follower), log, fields)


def test_an_ambiguous_date_stops_the_run_and_is_not_consumed(log):
    append(log, "y_true,y_pred,t\n1,1,02/03/2020\n")
    with Follower(log, Fields(time="t")) as follower:
        with pytest.raises(InputError, match="`date_order`"):
            drain(follower)
        assert follower.offset == 0


@pytest.mark.parametrize("before", ["", HEADER, HEADER + "1,0\n", '{"y_true":1,"y_pred":0}\n'])
def test_an_endless_line_is_skipped_once_across_a_restart(log, before):
    append(log, before + "x" * (MAX_RECORD_BYTES + 3_000_000))
    with Follower(log, Fields()) as follower:
        got = batches(follower)
        assert follower.lag == 0
    append(log, "xx\n" + ('{"y_true":2,"y_pred":2}\n' if "{" in before else HEADER + "2,2\n"))
    with Follower(log, Fields(), position=stored(follower)) as follower:
        got = gather(got + batches(follower))
    assert (got.skipped, got.pairs) == ({"too_large": 1}, [(1, 0)] * ("1" in before) + [(2, 2)])


def test_a_stray_quote_does_not_hold_up_a_live_file(log):
    append(log, HEADER + '0,0\n"1,1\n' + rows(1, 30))
    with Follower(log, Fields()) as follower:
        got = drain(follower)
    assert (got.true, got.skipped) == (list(range(30)), {"malformed_row": 1})


def test_the_rest_of_a_line_that_was_counted_is_not_a_row(log):
    append(log, HEADER + "1,1\n1")
    position = position_at_end(log, until_end=True)
    append(log, "0,0\n2,2\n")
    with Follower(log, Fields(), position=position) as follower:
        got = drain(follower)
        assert (got.pairs, got.rows, got.skipped) == ([(2, 2)], [4], {})
        assert "line 3 was read before it was whole" in follower.warnings[0]


def test_a_renamed_file_is_finished_first(log):
    append(log, HEADER + rows(0, 2))
    with Follower(log, Fields()) as follower:
        assert drain(follower).true == [0, 1]
        old = log.rename(f"{log}.1")
        append(old, rows(2, 3))
        assert drain(follower).true == [2]
        log.touch()
        assert drain(follower).true == []
        append(old, "3,0")
        append(log, "y_pred;y_true\n0;4\n")
        assert drain(follower).true == [3, 4]
        assert follower.offset == old.stat().st_size + log.stat().st_size
        assert follower.warnings == []


@pytest.mark.parametrize("restart", [False, True])
def test_a_second_writer_may_go_on_in_the_renamed_file(log, restart):
    append(log, HEADER + rows(0, 2))
    follower = Follower(log, Fields())
    old = log.rename(f"{log}.1")
    append(log, HEADER + rows(2, 4))
    assert drain(follower).true == [0, 1, 2, 3]
    for first in 4, 904:
        append(old, rows(first, first + 900))
        if restart:
            follower.close()
            follower = Follower(log, Fields(), position=stored(follower))
        assert drain(follower).true == list(range(first, first + 900))
    with follower:
        old.rename(f"{log}.2")
        log.rename(old)
        append(log, HEADER + "7,7\n")
        assert (drain(follower).true, follower.warnings) == ([7], [])


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("how", ["rename", "copy", "truncate"])
def test_the_last_header_serves_a_new_file_that_has_none(log, how, restart):
    append(log, "y_pred;y_true\n0;1\n")
    follower = Follower(log, Fields())
    drain(follower)
    rotate(how, log)
    log.write_text("")
    for true in 2, 3, 4:
        append(log, f"0;{true}\n")
        if restart:
            follower.close()
            follower = Follower(log, Fields(), position=stored(follower))
        got = drain(follower)
        assert (got.pairs, got.rows) == ([(true, 0)], [true - 1])
        assert true > 2 or "the last one serves" in follower.warnings[-1]
    follower.close()


def rotate(how, log):
    if how == "rename":
        log.rename(f"{log}.1")
    elif how == "copy":
        shutil.copy(log, f"{log}.1")
    elif how == "delete":
        log.unlink()


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("new_rows", [1, 50])
@pytest.mark.parametrize("how", ["rename", "copy", "truncate", "delete"])
def test_a_rotation_loses_no_row_or_says_so(log, how, new_rows, restart):
    append(log, HEADER + rows(0, 5))
    follower = Follower(log, Fields())
    assert drain(follower).true == list(range(5))
    if restart:
        follower.close()
    append(log, rows(5, 7))
    rotate(how, log)
    log.write_text(HEADER + rows(7, 7 + new_rows))
    if restart:
        follower = Follower(log, Fields(), position=stored(follower))
    with follower:
        lost = how == "truncate" or (how == "delete" and restart)
        assert drain(follower).true == list(range(7 if lost else 5, 7 + new_rows))
        assert ["missed" in warning for warning in follower.warnings] == [True] * lost


def test_a_second_rotation_while_stopped_is_reported(log):
    append(log, HEADER + rows(0, 2))
    os.utime(log, (1, 1))
    position = position_at_end(log)
    log.rename(f"{log}.2")
    append(f"{log}.1", HEADER + rows(2, 4))
    append(log, HEADER + rows(4, 6))
    with Follower(log, Fields(), position=position) as follower:
        assert drain(follower).true == [4, 5]
        assert "log.csv.1 may have been missed" in follower.warnings[0]


def test_an_earlier_rotation_that_starts_alike_is_not_counted_again(log):
    append(f"{log}.1", HEADER + rows(0, 9))
    os.utime(f"{log}.1", (1, 1))
    append(log, HEADER + rows(0, 1))
    position = position_at_end(log)
    log.write_text(HEADER + "7,7\n")
    with Follower(log, Fields(), position=position) as follower:
        assert drain(follower).pairs == [(7, 7)]


@pytest.mark.parametrize("restart", [False, True])
def test_a_longer_copy_put_in_its_place_is_not_counted_twice(log, restart):
    append(log, HEADER + rows(0, 500))
    follower = Follower(log, Fields())
    drain(follower)
    append(log.with_name("new"), HEADER + rows(0, 502))
    log.with_name("new").replace(log)
    if restart:
        follower.close()
        follower = Follower(log, Fields(), position=stored(follower))
    with follower:
        assert (drain(follower).true, follower.warnings) == ([500, 501], [])


def test_a_writer_may_keep_its_offset_through_a_truncation(log):
    line = b'{"y_true": %d, "y_pred": 0}\n'
    with open(log, "wb", buffering=0) as writer, Follower(log, Fields()) as follower:
        writer.write(line % 1)
        assert drain(follower).true == [1]
        os.truncate(log, 0)
        writer.write(line % 2)
        got = drain(follower)
    assert (got.true, got.skipped) == ([2], {})


def test_standard_input(monkeypatch):
    reading, writing = os.pipe()
    with open(reading) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        with Follower("-", Fields()) as follower:
            assert follower.read(0.01) is None
            os.write(writing, b"y_true,y_pred\n1,0\n1,")
            assert drain(follower).pairs == [(1, 0)]
            assert (follower.position, follower.lag, follower.finished) == (None, None, False)
            os.write(writing, b"1")
            os.close(writing)
            assert drain(follower).pairs == [(1, 1)]
            assert follower.finished


def test_a_named_pipe_does_not_wait_for_its_writer(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    with Follower(path, Fields()) as follower:
        assert follower.read(0.01) is None and not follower.finished
        append(path, HEADER + "1,0\n")
        assert drain(follower).pairs == [(1, 0)]


@pytest.mark.parametrize(
    "content", [gzip.compress(HEADER.encode()), b"PAR1\x15\x04", b"PK\x03\x04\x14\x00"]
)
def test_formats_that_cannot_grow_point_to_report(log, content):
    append(log, content)
    with Follower(log, Fields()) as follower, pytest.raises(InputError, match="streamtally report"):
        drain(follower)


@pytest.mark.parametrize(
    ("head", "line"), [("label,guess\n", "1,0\n"), ("", '{"label": 1, "guess": 0}\n')]
)
def test_missing_columns_are_named_at_once_and_stop_the_run_once_certain(log, head, line):
    append(log, head + line)
    with Follower(log, Fields()) as follower:
        drain(follower)
        assert "`true='label'` `pred='guess'`" in follower.warnings[0]
        append(log, line * 101)
        with pytest.raises(InputError, match="`true='label'` `pred='guess'`"):
            drain(follower)


@pytest.mark.parametrize("content", ["", "\n\n", HEADER, HEADER.strip(), "[]", "[\n]\n"])
def test_a_log_without_rows_ends_quietly(log, content):
    append(log, content)
    with Follower(log, Fields(), until_end=True) as follower:
        assert (batches(follower), follower.finished, follower.warnings) == ([], True, [])


def test_a_wrong_path_or_position_is_an_input_error(log):
    with pytest.raises(InputError, match="does not exist"):
        Follower(log.with_name("absent"), Fields())
    with pytest.raises(InputError, match="is a folder"):
        Follower(log.parent, Fields())
    with pytest.raises(InputError, match="damaged"):
        Follower(log, Fields(), position={"offset": "x"})
