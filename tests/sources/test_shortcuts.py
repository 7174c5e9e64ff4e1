"""The quick readers of plain text give what the full parsers give, or else stand aside."""

import random
from unittest import mock

import pytest

from streamtally.events.fields import Fields
from streamtally.sources import alike_lines, files, plain_cells

from .gather import blocks_of, gather

FIELDS = Fields(score="score", time="ts", by=("site",), id=("id",))
NAMES = "id", "y_true", "y_pred", "score", "ts", "site", "other"
USUAL = [
    ["0", "1"],
    ["0", "1", "7", "300", "-2", "-0"],
    ["0.5", "0.1234", "1.0", "0.0", "-0.0", "0.30000000000001"],
    ["1700000000.123", "1700000001.5"],
    ['"a"', '"caf\xe9"', '"1"', '""', '" b "', '"NA"', '"x:y"', '"2024-01-02"'],
    ["true", "false", "null", "1", "0.25", '"\\u00e9\\n\\""', "1e-3", "0.12345678901234567"],
]
ODD = [
    *("01", "1.", ".5", "-", "+1", "1e", "1e999", "NaN", "tru", "nulll", "", "1 ", "1,2", "[1]"),
    *("{}", '"\\x"', '"\\u12"', '"\\ud800"', '"\\ud83d\\ude00"', '"a', '"\t"', '"\udcff"', "1\n"),
    *("9007199254740993", "1" * 30, '1,"y_true":0', "1\r", "\ufeff1"),
]
FORMS = {
    "json": ("", "{" + ",".join(f'"{name}":%s' for name in NAMES) + "}\n"),
    "nested": ("", "{" + ", ".join(f'"{n}" : %s' for n in NAMES[:-1]) + ', "a": {"b": [%s]}}\r\n'),
    "csv": (",".join(NAMES) + "\n", ",".join(["%s"] * len(NAMES)) + "\n"),
}


def outcome(path):
    with blocks_of(1000):
        found = gather(files.read(path, FIELDS))
    return repr(vars(found))


@pytest.mark.parametrize("form", FORMS)
def test_they_read_as_the_full_parsers_do(form, tmp_path, monkeypatch):
    module, taken = plain_cells if form == "csv" else alike_lines, []
    quick, (head, line), path = module.columns, FORMS[form], tmp_path / "log"

    def watched(*arguments):
        taken.append((columns := quick(*arguments)) is not None)
        return columns

    monkeypatch.setattr(alike_lines, "FEWEST_LINES", 1)
    monkeypatch.setattr(module, "columns", watched)
    for seed, odd in enumerate(ODD):
        rng = random.Random(seed)
        kinds = rng.choices(USUAL, k=len(NAMES))
        kinds[4] = USUAL[3]
        rows = [[rng.choice(kind) for kind in kinds] for _ in range(120)]
        for place in range(len(NAMES)):
            rows[30 + 12 * place][place] = odd
        text = head + "".join(line % tuple(row) for row in rows)
        text = text.replace('"', "") if form == "csv" else text
        path.write_bytes(text.encode(errors="surrogateescape"))
        with mock.patch.object(module, "columns", return_value=None):
            expected = outcome(path)
        assert outcome(path) == expected, odd
    assert 0.2 < sum(taken) / len(taken) < 1
