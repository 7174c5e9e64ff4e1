"""A report and an Alert that were saved in mid-fall open, and go on as if never stopped."""

import json
from pathlib import Path

import pytest
from alerts.streams import plain, turns
from command.conftest import Command

from streamtally import Alert, Confusion, Grouped

FOLDER = Path(__file__).parent
RULE = "recall<0.75"

# The frozen files hold the first SAVED rows. By then site "a" has fired, and "b" is about to.
SAVED = 160
ROWS = [("a", 0)] * 20 + [("b", 1)] * 130 + [("b", 0)] * 20 + [("a", 1)] * 60


def expected(site):
    trials = [(n, hit) for n, (own, hit) in enumerate(ROWS, 1) if site in (None, own)]
    return plain(trials, 0.75, 1e-5 / 2)


def log(rows):
    return "site,y_true,y_pred\n" + "".join(f"{site},1,{hit}\n" for site, hit in rows)


def test_the_files_were_saved_with_a_firing_open_and_evidence_under_way():
    assert expected("a")[0] < SAVED < expected("a")[1]
    assert SAVED < expected("b")[0] < SAVED + 10


@pytest.mark.parametrize("site", [None, "a", "b"])
def test_a_frozen_report(site):
    words = [FOLDER / "report-with-alerts-1.tally", "-", "--alert", RULE, "--format", "json"]
    result = Command()("report", *words, stdin=log(ROWS[SAVED:]), status=1)
    assert turns(json.loads(result.stdout)["alerts"], site and {"site": site}) == expected(site)


def test_a_frozen_alert():
    alert = Alert.from_bytes((FOLDER / "alert-1.tally").read_bytes())
    assert (alert.rule, alert.state) == (RULE, "firing")
    tally = Grouped(Confusion(), by="site")
    for number, (site, hit) in enumerate(ROWS, 1):
        tally.update(site, 1, hit)
        if number > SAVED:
            alert.check(tally)
    for site in (None, "a", "b"):
        assert turns(alert.firings, site and (site,)) == expected(site)
