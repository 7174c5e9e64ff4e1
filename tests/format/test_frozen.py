"""Files of every released version open whole, and docs/format.md is enough to read one."""

import struct
import zlib
from pathlib import Path

import msgspec
import numpy as np
import pytest

import streamtally
from streamtally import ClassScores, Confusion, Grouped, MultiLabel, codec
from streamtally.tallies import bins

from .samples import NAMES, feed, sample

FROZEN = sorted(Path(__file__).parent.glob("version-*.tally"))


def readings(tally):
    if isinstance(tally, Grouped):
        return [
            tally.keys(),
            [readings(part) for _, part in tally.items()],
            readings(tally.overflow),
        ]
    if isinstance(tally, Confusion):
        own = [tally.labels, tally.pos_label, tally.matrix(), tally.interval("accuracy")]
    elif isinstance(tally, MultiLabel):
        own = [tally.labels, tally.f1(average=None), tally.f1(average="samples")]
    elif isinstance(tally, ClassScores):
        own = [tally.labels, [readings(tally[label]) for label in tally.labels]]
    else:
        own = [tally.roc_curve(), tally.scale == "probability" and tally.log_loss()]
    history = [(start, part.total) for start, part in tally.history()]
    return [type(tally), tally.window, tally.total, tally.too_old, history, *own]


def assert_alike(found, wanted):
    if isinstance(wanted, list | tuple):
        for pair in zip(found, wanted, strict=True):
            assert_alike(*pair)
    elif isinstance(wanted, float | np.ndarray):
        np.testing.assert_allclose(found, wanted, rtol=1e-12)
    else:
        assert (type(found), found) == (type(wanted), wanted)


def test_the_current_version_is_frozen():
    assert FROZEN[-1].name == f"version-{codec.frame.VERSION}.tally"


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("path", FROZEN, ids=lambda path: path.stem)
def test_a_frozen_tally_opens_and_goes_on(path, name):
    old, new = streamtally.load(path, part=name), sample(name)
    assert old.total > 0
    assert_alike(readings(old), readings(new))
    assert_alike(readings(feed(name, old, 24, 29)), readings(feed(name, new, 24, 29)))


def test_a_reader_written_from_the_docs():
    data = FROZEN[0].read_bytes()
    magic, version, length = struct.unpack_from("<8sIQ", data)
    assert (magic, version, len(data)) == (b"\x89TALLY\r\n", 1, 24 + length)
    assert zlib.crc32(data[:-4]) == int.from_bytes(data[-4:], "little")
    saved = {tally["name"]: tally for tally in msgspec.msgpack.decode(data[20:-4])["tallies"]}

    tally = saved["text-decay"]
    [(_, clock, mark, _, records)] = tally["stores"]
    factor = 2 ** (mark - clock / tally["window"]["shape"]["half_life"])
    cells = {
        (tally["labels"][key >> 32], tally["labels"][key & 0xFFFFFFFF]): w * factor
        for _, key, _, w, _ in struct.iter_unpack("<qqqdd", records)
    }
    cm = sample("text-decay")
    matrix = [[cells.get((y, p), 0) for p in cm.labels] for y in cm.labels]
    np.testing.assert_allclose(matrix, cm.matrix(), rtol=1e-6)


def test_the_bin_schemes_are_as_documented():
    small = [f"{d}e{power}" for power in range(-11, -3) for d in range(100, 1000)]
    middle = [k / 1000 for k in range(100, 901)]
    near_one = [round(1 - float(text), 11) for text in reversed(small)]
    assert bins.edges("probability").tolist() == [0, *map(float, small), *middle, *near_one, 1]
    real = bins.edges("real")
    assert (len(real), real[1], real[54_002], real[54_003]) == (108_004, -1e30, 0, 1e-30)
    assert (np.diff(real) > 0).all()
    assert all(float(f"{edge:.3g}") == edge for edge in real)
