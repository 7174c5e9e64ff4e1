"""Each limit of docs/limits.md, in a capped child process."""

import gzip
import struct
import zipfile
from pathlib import Path

import openpyxl
import pytest

from streamtally import codec

HEAD, ROW = b"y_true,y_pred\n", b"1,1\n"
RECORD = b'{"y_true": 1, "y_pred": 1}\n'


def write(data):
    Path("log").write_bytes(data)
    return "log"


def two_gigabytes(start, filler):
    """A small gzip file that holds far more than the child may."""
    return write(gzip.compress(start) + gzip.compress(filler * 2**23) * 256)


@pytest.mark.parametrize(
    ("start", "filler", "message"),
    [
        (HEAD + ROW, b"x", "16 MiB"),
        (RECORD + b'{"y_true": "', b"x", "16 MiB"),
        (b"[" + RECORD + b', {"y_true": "', b"x", "16 MiB"),
        (b"", b" ", "blank bytes"),
        (b"y_true,y_pred", b",", "100,000 columns"),
        (codec.MAGIC + struct.pack("<IQ", 1, 2**31), b"\0", "past the limit"),
        (codec.MAGIC + struct.pack("<IQ", 1, 100), b"\0", "should have"),
    ],
    ids=["csv line", "json line", "json record", "blanks", "columns", "tally", "tally's tail"],
)
def test_endless_input_is_refused_early(capped, start, filler, message):
    assert message in capped.error(two_gigabytes(start, filler), command="report")


def test_watch_skips_a_long_line(capped):
    log = write(HEAD + ROW * 5 + b"x" * (40 << 20) + b"\n" + ROW)
    report, _ = capped.report(log, "--until-end", command="watch")
    assert (report["events"], report["skipped"]) == (6, {"too_large": 1})


def test_long_values_deep_nesting_and_far_times_are_skipped(capped):
    line = b'{"y_true": "%b", "y_pred": 1, "g": "%b", "ts": "%b-01-01", "more": %b}\n'
    rows = [
        (b"x" * 4096, b"g" * 4096, b"2261", b"[" * 500 + b"]" * 500),
        (b"x" * 4097, b"g", b"2024", b"0"),
        (b"x", b"g" * 4097, b"2024", b"0"),
        (b"x", b"g", b"2024", b"[" * 10**6 + b"]" * 10**6),
        (b"x", b"g", b"2263", b"0"),
        (b"x", b"g", b"1676", b"0"),
    ]
    log = write(b"".join(line % row for row in rows))
    report, _ = capped.report(log, "--by", "g", "--time", "ts")
    assert (report["events"], report["skipped"]) == (1, {"too_large": 3, "bad_time": 2})


def test_lines_above_the_header(capped):
    assert capped.report(write(b"a title\n" * 100 + HEAD + ROW))[0]["events"] == 1
    assert "no column 'y_true'" in capped.error(write(b"a title\n" * 101 + HEAD + ROW))


def test_layers_of_compression(capped):
    data = HEAD + ROW
    for _ in range(4):
        data = gzip.compress(data, mtime=0)
    assert "is not text" in capped.error(write(data))


def test_the_texts_of_a_workbook(capped):
    openpyxl.Workbook().save("log.xlsx")
    with zipfile.ZipFile("log.xlsx", "a", zipfile.ZIP_DEFLATED, compresslevel=1) as book:
        book.writestr("xl/sharedStrings.xml", b" " * (65 << 20))
    assert "64 MiB" in capped.error("log.xlsx")


def test_classes(capped):
    log = write(HEAD + b"".join(b"c%d,c0\n" % (i // 3) for i in range(30_003)))
    assert "over 10,000 classes" in capped.error(log)


def test_groups(capped):
    log = write(b"y_true,y_pred,g\n" + b"".join(b"1,1,g%d\n" % (i // 3) for i in range(60_000)))
    done = capped.run("report", log, "--by", "g")
    assert done.returncode == 0
    assert "60,000" in done.stdout
    assert "The groups are partial: past 10,000" in done.stderr


@pytest.fixture(scope="module")
def ids(tmp_path_factory):
    path = tmp_path_factory.mktemp("ids") / "ids.csv"
    rows = (f"u{i},{i % 2},{i % 3 % 2},0.{i % 997},{1_700_000_000 + i}\n" for i in range(500_000))
    path.write_text("id,y_true,y_pred,score,ts\n" + "".join(rows))
    yield path
    path.unlink()


@pytest.mark.parametrize(
    "options",
    [
        "report --true id",
        "report --pred id --last 100",
        "report --true id --sliding 1m",
        "report --true id --half-life 1s --pos-label u1",
        "report --true id --threshold 0.5 --pos-label u1",
        "report --by id",
        "report --by id --last 100 --alert recall<0.5",
        "report --by id --tumbling 1s --score=",
        "watch --by id --sliding 1m",
        "watch --true id --tumbling 1m",
    ],
)
def test_a_column_of_ids(capped, ids, options):
    command, *words = options.split()
    message = capped.error(ids, "--time", "ts", *words, command=command)
    assert words[0] in message
    assert "look like ids" in message


LIBRARY = """
import numpy as np
from streamtally import *
from streamtally.events.fields import Fields
from streamtally.sources.messages import JsonDecoder

def refused(call, words):
    try:
        call()
    except Error as error:
        assert words in str(error), error
    else:
        raise AssertionError(f"nothing was raised about {words}")

many = np.arange(1_000_000)
"""


@pytest.mark.parametrize(
    "script",
    [
        """
refused(lambda: Confusion().update_many(many, many), "max_classes")
refused(lambda: Confusion(max_classes=2**20 + 1), "max_classes")
refused(lambda: Confusion().update("x" * 4097, "x"), "4,096")
refused(lambda: Confusion().update(2**64, 1), "64 bits")
""",
        """
refused(lambda: Grouped(Confusion(), "g", max_groups=10**7 + 1), "max_groups")
groups = Grouped(Scores(), "g")
groups.update_many({"g": many[:200_000]}, many[:200_000] % 2, many[:200_000] / 1e6)
assert (len(groups.keys()), groups.overflow.total) == (10_000, 190_000)
""",
        """
refused(lambda: Sliding(1_000_001, 1), "1,000,000")
refused(lambda: Tumbling(1, keep=1_000_001), "keep")
refused(lambda: Last(10**9 + 1), "n=")
refused(lambda: Decay("7000w"), "126 years")
refused(lambda: Confusion(Sliding("1h")).update(1, 1, t=4e9), "max_future")
for window in Sliding(1_000_000, 1), Last(10**9):
    tally = Confusion(window)
    tally.update_many(many % 2, many % 3, t=1e9 + many)
    assert from_bytes(tally.to_bytes()).total == 1_000_000
""",
        """
with open("large", "wb") as file:
    file.write(Confusion().to_bytes()[:12] + (2**30).to_bytes(8, "little"))
    file.truncate(2**30 + 24)
refused(lambda: load("large"), "past the limit")
# Wide windows must cost nothing until they fill, or a small file would decode to a large tally.
for window in Sliding(1_000_000, 1), Last(10**9):
    groups = Grouped(Confusion(window), "g")
    groups.update_many({"g": many[:20_000] // 2}, many[:20_000] // 2, many[:20_000] // 2,
                       t=1e9 + many[:20_000] % 2 * 999_000)
    assert from_bytes(groups.to_bytes()).total == 20_000
""",
        """
message = b'{"y_true": 1, "y_pred": 1, "more": "%b"}'
batch = JsonDecoder(Fields()).decode([message % (b"x" * (size << 20)) for size in (15, 16)])
assert (len(batch), batch.skipped.counts) == (1, {"too_large": 1})
""",
    ],
    ids=["labels", "groups", "windows", "saved", "message"],
)
def test_the_library(capped, script):
    done = capped.python(LIBRARY + script)
    assert done.returncode == 0, done.stderr
