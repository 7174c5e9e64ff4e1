"""Notices, to a real Alertmanager and to a receiver that fails."""

import os
import pickle
import time

import pytest
from kafka.actors import stored_events
from services.process import wait_for
from services.webhook import SECRET

from streamtally import InputError, Monitor

from .streams import RULE

MISSES, HITS = "1,0,a\n" * 100, "1,1,a\n" * 200


@pytest.fixture
def log(tmp_path):
    class Log(type(tmp_path)):
        def append(self, text):
            with self.open("a") as file:
                file.write(text)

    path = Log(tmp_path / "fraud.csv")
    path.append("y_true,y_pred,site\n" + HITS)
    return path


@pytest.fixture
def watching(watch, log, tmp_path, webhook):
    def watching(*options, notify=webhook.url):
        usual = ["--alert", RULE, "--state", tmp_path / "state.db", "--notify", notify]
        return watch(log, *usual, "--no-data-after", "1h", *options)

    return watching


def told(notices):
    return [(notice["rule"], notice["status"]) for notice in notices]


def test_alertmanager_shows_the_alert_and_then_its_end(watching, log, alertmanager):
    watching("--by", "site", notify=f"alertmanager://{alertmanager.address}")
    log.append(MISSES)
    alerts = wait_for(lambda: len(found := alertmanager.alerts()) == 2 and found, "two alerts")
    [alert] = [alert for alert in alerts if "site" in alert["labels"]]
    names = {"alertname": "StreamtallyAlert", "monitor": "fraud.csv", "rule": RULE, "site": "a"}
    assert alert["labels"] == names
    assert alert["annotations"]["summary"] == "fraud.csv: recall fell to about 0.00 for site='a'"
    log.append(HITS)
    wait_for(lambda: not alertmanager.alerts(), "their end")


def test_notices_outlast_a_failing_receiver_and_a_kill(watching, log, webhook, tmp_path):
    webhook.status = 503
    first = watching("--serve", 0)
    log.append(MISSES)
    problem = "The receiver of --notify number 1 answers with status 503. Its notices wait."
    wait_for(lambda: problem in first.get("/health").replace("`notify`", "--notify"), "a problem")
    assert "streamtally_source_up 1.0" in first.get("/metrics")
    log.append(HITS)
    wait_for(lambda: stored_events(tmp_path / "state.db") == 500, "a checkpoint")
    pages = first.get("/") + first.get("/health")
    first.kill()

    webhook.status = 200
    second = watching()
    firing, resolved = webhook.wait(2)
    assert told(webhook.taken) == [(RULE, "firing"), (RULE, "resolved")]
    assert all(notice == firing for notice in webhook.refused)
    assert firing["incident"] == resolved["incident"]
    assert firing["id"] != resolved["id"]
    assert {"monitor", "key", "value", "time", "slices", "url"} < firing.keys()
    second.stop()

    third = watching()
    third.until(events=500, caught_up=True)
    third.stop()
    assert len(webhook.taken) == 2
    files = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert not any(SECRET.encode() in data for data in [*files, pages.encode()])


def test_a_receiver_that_hangs_holds_up_no_counting(watching, log, webhook):
    webhook.awake.clear()
    process = watching()
    log.append(MISSES)
    process.until(problem="The receiver of `notify` number 1 is slow to answer. Its notices wait.")
    log.append(MISSES)
    process.until(events=400)
    assert webhook.taken == []
    webhook.awake.set()
    process.until(problem=None)
    assert {notice["status"] for notice in webhook.wait(1)} == {"firing"}


def test_only_what_outlasts_a_backlog_is_told(run, log, webhook):
    log.append(MISSES + HITS + MISSES)
    run("watch", log, "--alert", RULE, "--notify", webhook.url, "--until-end")
    assert told(webhook.taken) == [(RULE, "firing")]
    with Monitor(alert=RULE, notify=webhook.url) as monitor:
        assert len(monitor.read(log).report().alerts) == 2
    assert len(webhook.taken) == 1


def test_a_long_silent_log_has_no_data_at_once_and_its_return_is_told(watching, log, webhook):
    os.utime(log, (time.time() - 7200,) * 2)
    process = watching()
    assert process.until(events=200, caught_up=True)["rules"][0]["state"] == "no_data"
    assert "Nothing has been counted since" in webhook.wait(1)[0]["summary"]
    process.stop()
    process = watching()
    assert process.until(events=200, caught_up=True)["rules"][0]["state"] == "no_data"
    log.append(HITS)
    assert told(webhook.wait(2)) == [("no_data", "firing"), ("no_data", "resolved")]


@pytest.mark.parametrize("shared", [False, True])
def test_a_monitor_in_a_program_tells_through_apprise(webhook, tmp_path, shared):
    address, state = webhook.url.replace("http", "json"), tmp_path / "s.db" if shared else None
    with Monitor(name="fraud", by="site", alert=RULE, notify=address, state=state) as monitor:
        for _ in range(100):
            monitor.update({"y_true": 1, "y_pred": 0, "site": "two\nlines"})
        titles = {notice["title"] for notice in webhook.wait(2)}
        assert SECRET.encode() not in pickle.dumps(monitor)
    fell = "fraud: recall fell to about 0.00"
    assert titles == {fell, fell + r" for site='two\nlines'"}
    assert len(webhook.taken) == 2


@pytest.mark.parametrize(
    "address", [SECRET, f"nobody://{SECRET}", f"http://:{SECRET}@", f"http://a:{SECRET}"]
)
def test_a_bad_address_is_refused_and_not_repeated(address):
    with pytest.raises(InputError, match="`notify` number 1 cannot be read") as error:
        Monitor(notify=address)
    assert SECRET not in str(error.value)


def test_a_program_that_restarts_and_gets_no_event_still_tells(webhook, tmp_path):
    settings = {"alert": RULE, "notify": webhook.url, "state": tmp_path / "s.db"}
    webhook.status = 503
    with pytest.warns(UserWarning, match="otices"), Monitor(**settings) as monitor:
        monitor.update_many({"y_true": [1] * 100, "y_pred": [0] * 100})
    webhook.status = 200
    with Monitor(**settings, no_data_after=0.1):
        assert told(webhook.wait(2)) == [(RULE, "firing"), ("no_data", "firing")]


def test_a_notice_has_its_events_time_unless_that_is_yet_to_come(webhook):
    start = time.strftime("%FT%T", time.gmtime())
    with Monitor(alert=RULE, by="site", time="t", notify=webhook.url) as monitor:
        times = {"old": "2020-01-01", "ahead": "2099-01-01"}
        sites = [site for site in times for _ in range(100)]
        monitor.update_many([{"y_true": 1, "y_pred": 0, "site": s, "t": times[s]} for s in sites])
    since = {notice["key"]["site"]: notice["since"] for notice in webhook.taken if notice["key"]}
    assert since["old"] == "2020-01-01T00:00:00Z"
    assert start <= since["ahead"] < "2099"


@pytest.mark.parametrize("mended", [True, False])
def test_a_group_that_comes_back_is_told_of_only_if_it_is_still_bad(webhook, mended):
    def rows(site, hour, size, hits):
        event = {"y_true": 1, "site": site, "t": hour * 3600}
        return [event | {"y_pred": int(n % 10 < hits)} for n in range(size)]

    settings = {"by": "site", "time": "t", "sliding": "1h"}
    with Monitor(alert="recall<0.6", notify=webhook.url, **settings) as monitor:
        bad, good = rows("a", 400_000, 2000, hits=4), rows("b", 400_000, 2000, hits=10)
        monitor.update_many([row for pair in zip(bad, good, strict=True) for row in pair])
        webhook.wait(1)
        monitor.update_many(rows("b", 400_002, 500, hits=10))
        webhook.wait(2)
        monitor.update_many(rows("a", 400_002, 20, hits=9 if mended else 1))
        assert monitor.report().rules[0].state == "firing"
    assert [notice["value"] for notice in webhook.taken[2:]] == ([] if mended else [0.1])


@pytest.mark.parametrize("site", [7, True, None, "NA"])
def test_a_groups_notice_has_its_slice_and_ends_when_it_falls_dormant(webhook, site):
    def rows(site, hour, size, bad=False):
        made = ({"y_true": 1, "site": site, "os": n % 2, "t": hour * 3600} for n in range(size))
        return [row | {"y_pred": int(not (bad and row["os"]))} for row in made]

    settings = {"by": "site", "explain": ["site", "os"], "time": "t", "sliding": "1h"}
    with Monitor(alert="recall<0.6", notify=webhook.url, **settings) as monitor:
        bad, good = rows(site, 400_000, 2000, bad=True), rows("other", 400_000, 2000)
        monitor.update_many([row for pair in zip(bad, good, strict=True) for row in pair])
        assert [each["text"] for each in webhook.wait(1)[0]["slices"]] == ["os=1"]
        monitor.update_many(rows("other", 400_002, 10))
    assert [notice["status"] for notice in webhook.taken] == ["firing", "resolved"]
    assert "fallen silent" in webhook.taken[1]["cause"]
