"""What a release has put out must still be there. Fields, columns and series may be added."""

import csv
import io
import math

from prometheus_client.parser import text_string_to_metric_families

# The keys of these objects are data, so one more is a change and not a new field.
_CLOSED = ("skipped", "key")


def assert_holds(found, frozen, path="report"):
    """Each field of `frozen` is in `found`, with the same type and value; floats within 1e-9."""

    def message():
        return f"{path} is {found!r}, and should be {frozen!r}"

    if isinstance(frozen, dict):
        assert isinstance(found, dict), message()
        assert found.keys() == frozen.keys() or not path.endswith(_CLOSED), message()
        for name, value in frozen.items():
            assert name in found, f"{path} lacks {name}"
            assert_holds(found[name], value, f"{path}.{name}")
    elif isinstance(frozen, list | tuple):
        assert isinstance(found, list | tuple), message()
        assert len(found) == len(frozen), message()
        for index, pair in enumerate(zip(found, frozen, strict=True)):
            assert_holds(*pair, f"{path}[{index}]")
    elif isinstance(frozen, float):
        assert isinstance(found, float), message()
        both_nan = math.isnan(found) and math.isnan(frozen)
        assert both_nan or math.isclose(found, frozen, rel_tol=0, abs_tol=1e-9), message()
    else:
        assert (type(found), found) == (type(frozen), frozen), message()


def assert_same(found, recount, released):
    """Compares the fields that the report `released` has. Newer ones may need more than it kept."""
    assert_holds(found, {name: recount[name] for name in released})


def table(text):
    """The rows of a CSV report, in order under each scope."""
    scopes = {}
    for row in csv.DictReader(io.StringIO(text)):
        cells = {name: _cell(name, value) for name, value in row.items()}
        scopes.setdefault(row["scope"], []).append(cells)
    return scopes


def _cell(column, text):
    try:
        return text if column == "label" or column.startswith("key.") else float(text)
    except ValueError:
        return text


def series(text):
    """The type and value of each series in a scrape."""
    return {
        f"{sample.name}{sorted(sample.labels.items())}": [family.type, float(sample.value)]
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


def without(report, *names):
    """A copy that lacks these fields, at any depth."""
    if isinstance(report, dict):
        return {k: without(v, *names) for k, v in report.items() if k not in names}
    return [without(each, *names) for each in report] if isinstance(report, list) else report
