import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from streamtally._errors import InputError
from streamtally.events.fields import Fields
from streamtally.events.limits import MAX_RECORD_BYTES
from streamtally.sources.messages import JsonDecoder

from .gather import blocks_of, gather

EVENTS = [{"y_true": 1, "y_pred": "caf\xe9"}, {"y_true": "0", "y_pred": True}]
LINES = [json.dumps(event, ensure_ascii=False) for event in EVENTS]
GOOD = b'{"y_true": 1, "y_pred": 0}'

FORMS = {
    "lines": "\n".join(LINES) + "\n",
    "no last line end": "\n".join(LINES),
    "blank lines": "\r\n\r\n".join(["", *LINES, ""]),
    "commas": ",\n".join(LINES),
    "array": json.dumps(EVENTS),
    "indented array": json.dumps(EVENTS, indent=2),
    "two arrays": f"[{LINES[0]}]\n[]\n[{LINES[1]}]",
    "indented objects": "\n".join(json.dumps(event, indent=2) for event in EVENTS),
    "no line ends": "".join(LINES),
    "utf-16": "\n".join(LINES).encode("utf-16"),
    "windows-1252": "\n".join(LINES).encode("cp1252"),
    "a bom each": "\n".join("\ufeff" + line for line in LINES),
    "nan elsewhere": "\n".join(json.dumps({**event, "loss": float("nan")}) for event in EVENTS),
    "key case": "\n".join(LINES).replace("y_true", "Y_True"),
}


@pytest.mark.parametrize("form", FORMS)
def test_saved_forms_read_as_the_clean_file(read, form):
    found = read(FORMS[form])
    assert (found.pairs, found.skipped) == ([(1, "caf\xe9"), (0, 1)], {})


BAD = {
    "tombstone": [None],
    "malformed_json": [b"", b"{", b"\xff\x00", GOOD + GOOD, b'{"y_true": 1,', b'"y_pred": 0}'],
    "wrong_type": [b"[1]", b"null", b'{"y_true": [1, 0], "y_pred": 0}'],
    "missing_true": [b"{}", b'{"y_true": NaN, "y_pred": 0}', b'{"y_true": "NA", "y_pred": 0}'],
    "missing_pred": [b'{"y_true": 1}'],
    "too_large": [b'{"x":' + b"[" * 100_000, GOOD + b" " * MAX_RECORD_BYTES],
}


@pytest.mark.parametrize("reason", BAD)
def test_a_bad_message_is_counted_and_costs_no_other(reason):
    for message in BAD[reason]:
        batch = JsonDecoder(Fields()).decode([GOOD, message, GOOD], range(40, 43), "offset")
        found = gather([batch])
        assert (found.pairs, found.rows) == ([(1, 0)] * 2, [40, 42])
        assert (found.skipped, found.examples[reason].where) == ({reason: 1}, "offset 41")


def test_a_decoder_waits_for_messages_that_have_the_fields():
    decoder = JsonDecoder(Fields(by=("user.country",)))
    early = gather([decoder.decode([]), decoder.decode([None, b'{"ping": 1}'])])
    assert (early.skipped, decoder.columns) == ({"tombstone": 1, "missing_true": 1}, None)
    later = b'{"y_true": 1, "y_pred": 0, "user": {"country": "NA"}}'
    found = gather([decoder.decode([GOOD]), decoder.decode([later])])
    assert (found.by, found.skipped) == ({"user.country": [None, "NA"]}, {})


def test_first_messages_that_lack_a_column_of_explain_still_count():
    batch = JsonDecoder(Fields(explain=("device",))).decode([b'{"y_true": 1, "score": 0.9}'])
    assert (batch.score.tolist(), batch.skipped.counts) == ([0.9], {})


def test_messages_are_judged_alone():
    dated = [b'{"y_true":1,"y_pred":1,"t":"%s"}' % day for day in (b"13/02/2024", b"01/02/2024")]
    assert JsonDecoder(Fields(time="t")).decode(dated).skipped.counts == {"ambiguous_date": 1}


def test_dots_reach_into_objects_or_name_a_key(read):
    found = read(
        '{"a": {"b": {"c": 1}, "s": 0.5}, "x.y": "k"}\n{"a": {"b": null, "s": 1}}\n{"x.y": 2}\n',
        true="a.b.c",
        score="a.s",
        by=("x.y",),
    )
    assert (found.true, found.score, found.by) == ([1], [0.5], {"x.y": ["k"]})
    assert found.skipped == {"missing_true": 2}


def test_groups_and_ids_keep_apart_what_python_would_equate(read):
    events = [
        {"y_true": 1, "y_pred": 1, "g": g, "i": 2**63 + i} for i, g in enumerate([1, True, 1.0])
    ]
    events.append({"y_true": 1, "y_pred": 1, "i": 1e17})
    found = read(json.dumps(events), by=("g",), id=("i",))
    assert found.by == {"g": [1, "true", 1]}
    assert (found.id, found.skipped) == ([str(2**63 + i) for i in range(3)], {"bad_id": 1})


def test_a_rare_field_is_found(read):
    found = read((GOOD + b"\n") * 3000 + b'{"y_true": 1, "y_pred": 0, "g": 5}\n', by=("g",))
    assert found.by == {"g": [None] * 3000 + [5]}


def test_cut_off_files(read):
    found = read(b"start of run\n" + GOOD + b"\n\n" + GOOD + b"\n" + GOOD[:-3])
    assert (found.rows, found.skipped) == ([2, 4], {"malformed_json": 1, "cut_off": 1})
    with pytest.raises(InputError, match="never closed"):
        read(json.dumps(EVENTS)[:-5])


@pytest.mark.parametrize(
    ("content", "mend"),
    [
        ('{"y_true": {"0": 1}, "y_pred": {"0": 1}}', "orient='records'"),
        ("// exported today\n" + json.dumps(EVENTS), "comment or code fence"),
        ("[[1, 0], [0, 0]]", "one object a line"),
    ],
)
def test_other_shapes_are_named(read, content, mend):
    with pytest.raises(InputError, match=mend):
        read(content)


CLUTTER = st.recursive(
    st.text('\\"{}[],a'), lambda inner: st.lists(inner, max_size=2), max_leaves=3
)


@settings(suppress_health_check=list(HealthCheck), max_examples=60)
@given(st.lists(CLUTTER, min_size=1), st.sampled_from([None, 1]), st.integers(20, 60))
def test_any_blocks_give_the_records_that_were_written(read, notes, indent, size):
    events = [{"note": note, "y_true": i, "y_pred": 0} for i, note in enumerate(notes)]
    joined = "\n".join(json.dumps(event, indent=indent) for event in events)
    for content in json.dumps(events, indent=indent), joined:
        with blocks_of(size):
            found = read(content)
        assert (found.true, found.skipped) == (list(range(len(notes))), {})
        assert found.rows == list(range(1, len(notes) + 1))
