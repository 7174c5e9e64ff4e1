"""Damaged bytes raise FormatError, also when their checksum has been made to fit."""

import os
import struct
import warnings
import zlib

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streamtally
from streamtally import FormatError, InputError, codec

from .samples import NAMES, feed, sample
from .test_frozen import readings

SAVED = {name: sample(name).to_bytes() for name in NAMES}


def framed(body, version=1, length=None):
    head = struct.pack("<8sIQ", codec.MAGIC, version, len(body) if length is None else length)
    return head + body + struct.pack("<I", zlib.crc32(head + body))


def opens_or_is_refused(name, data):
    """Whatever opens must also be safe to read, to go on with, and to merge."""
    try:
        tally = streamtally.from_bytes(data)
    except FormatError:
        return
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        readings(tally)
        for step in (lambda: feed(name, tally, 24, 27), lambda: tally.merge(sample(name))):
            try:
                step()
            except streamtally.Error:
                continue
        assert streamtally.from_bytes(tally.snapshot().to_bytes()).window is None


def test_every_cut_and_every_altered_byte_is_refused():
    data = SAVED["text-sliding"]
    for at in range(len(data)):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :]):
            with pytest.raises(FormatError):
                streamtally.from_bytes(damaged)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"y_true,y_pred\n", "not a saved tally"),
        ("a.tally", "load"),
        (SAVED["text-all"] + b"\n", "should have"),
        (framed(b"", version=2), "Upgrade"),
        (framed(b"", length=2**40), "limit"),
        (framed(b"\x82\xa7tallies\xdd\xff\xff\xff\xff"), "damaged"),
        (framed(b"\x82\xa7tallies\x90\xa5notes\x81\xa1a" + b"\x91" * 10**5), "damaged"),
    ],
    ids=["csv", "path", "longer", "newer", "huge", "huge array", "deep"],
)
def test_the_message_names_the_cause(data, message):
    with pytest.raises(FormatError, match=message):
        streamtally.from_bytes(data)


@settings(max_examples=settings().max_examples * 20)
@given(
    st.sampled_from(NAMES), st.lists(st.tuples(st.integers(0), st.binary(max_size=8)), max_size=3)
)
def test_altered_bodies_give_only_our_errors(name, changes):
    body = bytearray(SAVED[name][20:-4])
    for at, new in changes:
        body[at % len(body) : at % len(body) + len(new)] = new
    opens_or_is_refused(name, framed(bytes(body)))


def leaves(node):
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(value, dict | list):
            yield from leaves(value)


ODD = [None, 0, 1, -1, 2**62, -(2**63), 2**64 - 1, 0.5, float("nan"), "", "real", [], {}, b"", [1]]


@settings(max_examples=settings().max_examples * 20)
@given(st.sampled_from(NAMES), st.integers(0), st.sampled_from(ODD))
def test_odd_fields_give_only_our_errors(name, place, value):
    body = msgspec.msgpack.decode(SAVED[name][20:-4])
    places = list(leaves(body))
    node, key = places[place % len(places)]
    node[key] = value
    opens_or_is_refused(name, framed(msgspec.msgpack.encode(body)))


@pytest.mark.parametrize("weight", [5e-324, 1e-300, 1e-181])
def test_a_weight_too_small_for_its_squares_gives_an_interval(weight):
    tally = streamtally.Confusion()
    tally.update_many([0, 0, 1], [0, 1, 0], w=[3.5, 1.0, 2.0])
    body, hit = tally.to_bytes()[20:-4], struct.pack("<d", 3.5)
    assert body.count(hit) == 1
    damaged = streamtally.from_bytes(framed(body.replace(hit, struct.pack("<d", weight))))
    low, high = damaged.interval("accuracy")
    assert 0 <= low <= damaged.accuracy() < high <= 1


def test_an_unknown_part_lists_the_known_ones():
    with pytest.raises(InputError, match="tally"):
        streamtally.from_bytes(SAVED["text-all"], part="scores")


def test_a_failed_save_leaves_the_old_file_and_no_other(tmp_path, monkeypatch):
    path = tmp_path / "a.tally"
    sample("text-all").save(path)

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"a\.tally"):
        sample("scores-all").save(path)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], SAVED["text-all"])
