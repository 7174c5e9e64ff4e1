import csv
import io

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from streamtally._errors import InputError
from streamtally.events.fields import Fields
from streamtally.events.limits import MAX_RECORD_BYTES
from streamtally.sources import files

from .gather import blocks_of, gather

CLEAN = "y_true,y_pred,score\n1,caf\xe9,0.25\n0,1,0.5\ncaf\xe9,0,1\n"
PAIRS, SCORES = [(1, "caf\xe9"), (0, 1), ("caf\xe9", 0)], [0.25, 0.5, 1.0]
HEAD, *BODY = CLEAN.splitlines()
REUSED = {"suppress_health_check": list(HealthCheck), "max_examples": 100}


def lines(head, row="{}"):
    return "\n".join([head, *(row.format(line, i=i) for i, line in enumerate(BODY, 1))]) + "\n"


FORMS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces": "# " + CLEAN.replace(",", " "),
    "sep line": "sep=;\r\n" + CLEAN.replace(",", ";"),
    "utf-8 bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without bom": CLEAN.encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "windows-1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "title": 'Model 3; the "best", so far\nscore\n\n' + CLEAN,
    "comment": "# columns: id, y_true, y_pred, score\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", '\n\n,,\n  \n"","",""\n'),
    "pandas index": lines("," + HEAD, "{i},{}"),
    "r row names": lines(HEAD, '"{i}",{}'),
    "trailing separator": lines(HEAD, "{},"),
    "trailing separator in header": lines(HEAD + ","),
    "header case": lines(" Y_True , Y_PRED,Score "),
    "header with a line break": lines(HEAD + ',"a\nnote"', "{},x"),
    "padded": lines("y_true, y_pred, score, note", '{}, "a,\nb"'),
    "spark escapes": lines(HEAD + ",note", '{},"say \\"a, b\\" now"'),
    "spark escapes and line breaks": lines(HEAD + ",note", '{},"say \\"a\\"\nnow \\\\"'),
    "a backslash before the closing quote": lines("dir,note," + HEAD, '"C:\\","a",{}'),
    "dashes under the header": lines(HEAD + "\n------,------,-----"),
    "unquoted tabs": (
        'note\ty_true\ty_pred\tscore\n"a\t1\tcaf\xe9\t0.25\nb\t0\t1\t0.5\nc"\tcaf\xe9\t0\t1\n'
    ),
    "cat": f"{HEAD}\n{BODY[0]}\n{HEAD}\n{BODY[1]}\n\ufeff{HEAD.upper()}\n{BODY[2]}\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_saved_forms_read_as_the_clean_file(read, form):
    found = read(FORMS[form])
    assert (found.pairs, found.score, found.skipped) == (PAIRS, SCORES, {})


def test_a_label_named_like_its_column_is_no_header(read):
    assert read("a,b\na,a\nb,c\n", true="a", pred="b").pairs == [("a", "a"), ("b", "c")]


def test_joined_files_with_another_column_order_are_refused(read):
    with pytest.raises(InputError, match="line 3 is a second header"):
        read("y_true,y_pred\n1,0\ny_pred,y_true\n1,0\n")
    with pytest.raises(InputError, match="line 3 is a second header"):
        read("y_true,y_pred\n1,0\ny_true,y_pred,score\n1,0,0.2\n")


def test_unquoted_decimal_commas_do_not_shift_the_columns(read):
    found = read("y_true,y_pred,score\n1,0,0,25\n0,1,0,75\n")
    assert (found.pairs, found.skipped) == ([], {"malformed_row": 2})


def test_a_column_that_turns_to_text_late(read):
    found = read("y_true,y_pred\n" + "1,0\n" * 600_000 + "cat,1.0\n")
    assert (len(found.rows), found.pairs[-2:]) == (600_001, [(1, 0), ("cat", 1)])
    assert found.rows[-1] == 600_002


def test_each_bad_row_counts_once_and_is_named(read):
    found = read(
        "y_true,y_pred,score,w\n1,1,.5,1\nNA,,x,-1\n1,,.5,1\n1,1,inf,1\n1,1,,1\n"
        '1,1,.5,-1\n1,1\n1,"1,.5,1\n0,0,.1,2\n1,1,.',
        weight="w",
    )
    assert (found.rows, found.weight) == ([2, 10], [1, 2])
    assert found.skipped == {
        **dict.fromkeys(["missing_true", "missing_pred", "bad_score", "missing_score"], 1),
        "bad_weight": 1,
        "malformed_row": 2,
        "cut_off": 1,
    }
    assert found.examples["bad_score"].where.endswith("log, line 5")
    assert found.examples["bad_score"].value == "'score' is 'inf'"


def test_a_last_line_needs_no_line_end(read):
    found = read("y_true,y_pred\nAA,AA\nAA,A")
    assert (found.pairs, found.skipped) == ([("AA", "AA"), ("AA", "A")], {})


def test_examples_are_safe_to_print(read):
    found = read("y_true,score\n1,\x1b[2J" + "x" * 500 + "\n")
    assert str(found.examples["bad_score"]).isprintable()
    assert len(found.examples["bad_score"].value) < 120


@pytest.mark.parametrize(
    ("content", "weights"),
    [
        ("y_true;score;w\n1;0,5;1,234\n1;0,5;1.234,5\n", [1.234, 1234.5]),
        ("y_true;score;w\n1;0.5;1.234\n", [1.234]),
        ("y_true\tscore\tw\n1\t0,5\t1,234\n", [1.234]),
        ("y_true,score,w\n1,1,1.234\n", [1.234]),
        ("y_true;score;w\n1;0,5;1.234\n", None),
        ("y_true;score;w\n1;1;1.234\n", None),
        ('y_true,score,w\n1,0.5,"1,234"\n', None),
    ],
)
def test_a_mark_that_may_be_for_thousands_is_not_guessed(read, content, weights):
    if weights:
        assert read(content, weight="w").weight == weights
    else:
        with pytest.raises(InputError, match="decimal or for thousands"):
            read(content, weight="w")


def days(read, *dates, **fields):
    found = read("y_true,y_pred,t\n" + "".join(f"1,1,{d}\n" for d in dates), time="t", **fields)
    return [str(day) for day in np.array(found.time, "M8[ns]").astype("M8[D]")]


def test_day_and_month(read):
    with pytest.raises(InputError, match=r"line 2.*01/02/2024.*`date_order`"):
        days(read, "01/02/2024")
    assert days(read, "01/02/2024", date_order="dmy") == ["2024-02-01"]
    assert days(read, "01/02/2024", date_order="mdy") == ["2024-01-02"]
    assert days(read, "01/02/2024", "13/02/2024") == ["2024-02-01", "2024-02-13"]
    with pytest.raises(InputError, match="`date_order`"):
        days(read, "01/02/2024", "13/02/2024", "02/13/2024")


def test_dates_written_as_numbers_are_not_taken_for_1970(read):
    assert days(read, 20240131, 20240201) == ["2024-01-31", "2024-02-01"]
    assert days(read, 0, 1, 20240131) == ["1970-01-01", "1970-01-01", "1970-08-23"]
    with pytest.raises(InputError, match="spreadsheet"):
        days(read, 45292, 45293.5)


def test_an_open_quote_does_not_make_one_batch_of_all_that_follows(tmp_path):
    long_field = '2,2,"' + "1,1,x\n" * 2000 + '"\n'
    content = "y_true,y_pred,note\n" + long_field + '1,1,"stray\n' + "0,0,x\n" * 5000
    (tmp_path / "log").write_text(content)
    with blocks_of(600):
        batches = list(files.read(tmp_path / "log", Fields()))
    found = gather(batches)
    assert (found.true, found.skipped) == ([2] + [0] * 5000, {"malformed_row": 1})
    assert max(map(len, batches)) <= 400


def test_a_line_past_the_limit_is_refused(read):
    with pytest.raises(InputError, match="more than 16 MiB"):
        read(b"y_true,y_pred\n1," + b"x" * (MAX_RECORD_BYTES + 1))


NOTES = st.text('a ,;"\n', max_size=6)
ROWS = st.lists(st.tuples(NOTES, st.integers(0, 3), st.sampled_from(["x", 'y"', "z,\nz"]), NOTES))
# Enough good rows that the search for the header ends before the rows under test.
LEAD = [("", 0, "x", "")] * 101


@settings(**REUSED)
@given(ROWS, st.sampled_from(",;\t"), st.sampled_from(["\n", "\r\n"]), st.booleans(), st.data())
def test_any_blocks_give_what_the_csv_module_wrote(read, rows, separator, end, quote_all, data):
    out = io.StringIO()
    writer = csv.writer(out, delimiter=separator, lineterminator=end, quoting=int(quote_all))
    writer.writerow(["before", "y_true", "y_pred", "after"])
    starts = []
    for row in LEAD + rows:
        starts.append(out.getvalue().count("\n") + 1)
        writer.writerow(row)
    with blocks_of(data.draw(st.sampled_from([1 << 20, 400, 401, 402, 403, 450]))):
        found = read(out.getvalue())
    assert (found.pairs, found.skipped) == ([row[1:3] for row in LEAD + rows], {})
    assert found.rows == starts


@settings(**REUSED)
@given(st.lists(st.sampled_from(["ok", "ok", "1", "1,2,3,4", '1,"2,x', 'x,y"']), max_size=40))
def test_bad_lines_never_cost_their_neighbours(read, kinds):
    # One quote that opens and a later one that closes would make a proper field between them.
    kinds = [kind for kind in kinds if kind != 'x,y"' or '1,"2,x' not in kinds]
    rows = [
        f'{i},1,5" disk' if kind == "ok" else kind for i, kind in enumerate(["ok"] * 101 + kinds)
    ]
    for size in 1 << 20, 350:
        with blocks_of(size):
            found = read("\n".join(["y_true,y_pred,note", *rows, ""]))
        assert found.true == [i for i, row in enumerate(rows) if row.endswith("disk")]
        assert sum(found.skipped.values()) == len(rows) - len(found.true)


@settings(**REUSED)
@given(st.lists(st.sampled_from([b",", b'"', b"\n", b"\r", b"1", b"\xff", b"\\", b" ", b"y_true"])))
def test_any_bytes_give_clean_rows_or_an_input_error(read, pieces):
    try:
        found = read(b"y_true,y_pred\n7,7\n" + b"".join(pieces))
    except InputError as error:
        assert "log" in str(error)
    else:
        assert found.pairs[0] == (7, 7)


@settings(**REUSED)
@given(st.lists(st.text('ab" \n\\', max_size=6), min_size=1, max_size=30), st.integers(20, 200))
def test_sparks_escapes_give_back_the_text(read, texts, size):
    texts = [f'x"x{text}x' for text in texts]
    escaped = (text.replace("\\", "\\\\").replace('"', '\\"') for text in texts)
    with blocks_of(size):
        found = read("y_true,y_pred\n" + "".join(f'"{text}",1\n' for text in escaped))
    assert (found.true, found.skipped) == (texts, {})


def as_spark_writes(text):
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    return f'"{escaped}"' if set(text) & set('",\n') else text


DENSE = st.text('a",\n\\', min_size=1, max_size=6).filter(lambda text: text == text.strip())


@settings(**REUSED)
@given(st.lists(st.tuples(DENSE, DENSE), max_size=8))
def test_a_file_of_sparks_is_read_as_such_where_a_field_fits_both_forms(read, pairs):
    pairs = [('5" wide', "a"), *pairs]
    found = read(
        "y_true,y_pred\n" + "".join(",".join(map(as_spark_writes, p)) + "\n" for p in pairs)
    )
    assert (found.pairs, found.skipped) == (pairs, {})


def test_an_escaped_quote_before_a_separator(read):
    found = read('y_true,y_pred\n"5\\", wide",1\n"a,b",1,,""\n1,1,x\n')
    assert (found.true, found.skipped) == (['5", wide', "a,b"], {"malformed_row": 1})


def test_a_stand_in_among_digit_dates_is_skipped(read):
    times = ["20260101", "0", "20260102", "unknown", "20260103"]
    found = read("y_true,y_pred,t\n" + "".join(f"1,1,{t}\n" for t in times), time="t")
    assert found.time == [(1_767_225_600 + 86_400 * day) * 10**9 for day in range(3)]
    assert found.skipped == {"bad_time": 2}


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("1e+05", "100000"),
        ("1.2e+07", "12000000"),
        ("1.230000000000000000e+02", "123"),
        ("1790000000000004901.0000000000", "1790000000000004901"),
        ("123456789012345.0", "123456789012345"),
        ("12e45", "12e45"),
        ("+4917", "+4917"),
        ("9007199254740992.0", None),
        ("1.7900000000000049e+18", None),
        ("1.23457E+11", None),
        ("1.23E+11", None),
        ("1.23457e+11", None),
    ],
)
def test_an_id_in_float_form_is_read_only_if_exact(read, written, meant):
    found = read(f"y_true,y_pred,id\n1,1,{written}\n", id=("id",))
    assert (found.id, found.skipped) == (([meant], {}) if meant else ([], {"bad_id": 1}))


@settings(**REUSED)
@given(st.lists(st.text('a",\n\\', max_size=6), min_size=1, max_size=30), st.integers(20, 200))
def test_backslashes_in_a_standard_file_are_text(read, texts, size):
    rows = [[f"x{text}y\\", f"x{text}x"] for text in texts]
    writer = csv.writer(out := io.StringIO(), quoting=csv.QUOTE_ALL, lineterminator="\n")
    writer.writerows([["y_pred", "y_true"], *(row[::-1] for row in rows)])
    with blocks_of(size):
        found = read(out.getvalue().rstrip("\n"))
    assert (found.pairs, found.skipped) == (list(map(tuple, rows)), {})
