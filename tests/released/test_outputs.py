"""JSON, CSV and /metrics still hold all that the release put out for the same simulated logs."""

import json

import pytest

from . import cases, logs, objects
from .cases import frozen, run
from .compare import assert_holds, series, table


@pytest.mark.parametrize("name", cases.REPORTS)
def test_a_report(name):
    logs.write()
    as_json, as_csv = (
        run("report", *cases.REPORTS[name].split(), "--format", form) for form in ("json", "csv")
    )
    assert_holds(json.loads(as_json.stdout), frozen(f"reports/{name}.json"))
    assert_holds(table(as_csv.stdout), table(frozen(f"reports/{name}.csv")), "csv")
    assert as_json.exit_code == as_csv.exit_code == frozen("reports/statuses.json")[name]


@pytest.mark.parametrize("name", cases.SERVED)
def test_the_metrics_of_watch(name):
    logs.write()
    found = series(cases.served(cases.SERVED[name]))
    assert_holds(found, series(frozen(f"metrics/watch-{name}.prom")), "metrics")


def test_the_metrics_of_collectors():
    for name, text in objects.scrapes().items():
        assert_holds(series(text), series(frozen(f"metrics/collector-{name}.prom")), name)


@pytest.mark.parametrize(
    "changed",
    [
        {"f1": 0.5 + 1e-8},
        {"f1": None},
        {"labels": ["0", "1"]},
        {"labels": [False, True]},
        {"labels": [0, 1, 2]},
        {"skipped": {"bad_time": 1}},
    ],
    ids=str,
)
def test_the_comparison_allows_new_fields_and_no_other_change(changed):
    old = {"f1": 0.5, "labels": [0, 1], "skipped": {}}
    assert_holds(old | {"f1": 0.5 + 1e-12, "new": 1}, old)
    with pytest.raises(AssertionError):
        assert_holds(old | changed, old)
    with pytest.raises(AssertionError):
        assert_holds({name: old[name] for name in old.keys() - changed.keys()}, old)
