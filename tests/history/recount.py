"""Simulated logs that span months, and a pandas recount of what a report says that it covers."""

import json

import numpy as np
import pandas as pd
import pytest

END = pd.Timestamp("2025-11-02T12:00Z")
# Berlin's days of 23 and 25 hours, and New York's of 25.
CLOCK_CHANGES = pd.to_datetime(["2025-03-30T01:00Z", "2025-10-26T01:00Z", "2025-11-02T06:00Z"])
FUTURE = pd.Timestamp("2200-01-01T00:00Z")


def simulated(size=1500, seed=0, days=230):
    """Dense round the clock changes and at the end. One row in ten comes days late."""
    rng = np.random.default_rng(seed)
    near = rng.choice(CLOCK_CHANGES.as_unit("s").asi8, size) + rng.integers(-86_400, 20_000, size)
    spread = END.timestamp() - rng.integers(0, rng.choice([9, days], size) * 86_400)
    ts = np.where((rng.random(size) < 0.3) & (days >= 230), near, spread).astype(int)
    ts[::7] -= ts[::7] % 3600  # on the very edge of a period
    late = rng.integers(0, 120 * 86_400, size) * (rng.random(size) < 0.1)
    y_true = rng.integers(0, 2, size)
    score = np.clip(rng.normal(0.35 + 0.3 * y_true, 0.2), 0, 1).round(2)
    columns = {
        "y_true": y_true,
        "y_pred": (score >= 0.45).astype(int),
        "score": score,
        "w": rng.integers(1, 9, size) / 4,
        "ts": pd.to_datetime(ts, unit="s", utc=True),
        "site": rng.choice(["a", "b", "7"], size),
        "plan": rng.choice(["free", "paid"], size),
    }
    return pd.DataFrame(columns).iloc[np.argsort(ts + late)].reset_index(drop=True)


def watch(run, log, state, *options, status=0):
    words = ["--time", "ts", "--state", state, "--until-end", "--format", "json", *options]
    result = run("watch", log, *words, status=status)
    return result.stderr if status else json.loads(result.stdout)


def append(path, rows):
    with open(path, "a") as file:
        rows.to_csv(file, header=not file.tell(), index=False)


def between(rows, since, until):
    rows = rows if since is None else rows[rows.ts >= pd.Timestamp(since)]
    return rows if until is None else rows[rows.ts < pd.Timestamp(until)]


def assert_figures(figures, rows, by=(), groups=()):
    """`rows` is a list of (truth, prediction, weight, *key), which is quick to go through."""
    expected = {}
    for truth, said, weight, *_ in rows:
        expected[truth, said] = expected.get((truth, said), 0) + weight
    labels = figures["labels"]
    found = {
        (truth, said): weight
        for truth, line in zip(labels, figures["matrix"], strict=True)
        for said, weight in zip(labels, line, strict=True)
        if weight
    }
    assert found == pytest.approx(expected)
    if by:
        by_key = {tuple(map(str, group["key"].values())): group for group in groups}
        assert by_key.keys() == {row[3:] for row in rows}
        for key, group in by_key.items():
            assert_figures(group, [row for row in rows if row[3:] == key])


def assert_recount(report, log, by=(), weight=None):
    """The whole, the groups and each period equal the log's rows in the range that is named."""
    for column, values in report["where"].items():
        log = log[log[column].isin(list(map(str, values)))]
    named = report["range"]
    inside = between(log, named["since"], named["until"]).sort_values("ts")
    inside = inside.assign(weight=inside[weight] if weight else 1)
    rows = list(inside[["y_true", "y_pred", "weight", *by]].itertuples(index=False, name=None))
    assert report["events"] == len(rows)
    assert_figures(report["overall"], rows, by, report["groups"])
    periods = report["history"]
    assert [each["start"] for each in periods[1:]] == [each["end"] for each in periods[:-1]]
    if periods:
        cuts = pd.to_datetime([periods[0]["start"], *(each["end"] for each in periods)])
        places = inside.ts.searchsorted(cuts)
        assert (places[0], places[-1]) == (0, len(rows))
        for period, first, end in zip(periods, places, places[1:], strict=False):
            assert_figures(period, rows[first:end], by, period["groups"])
