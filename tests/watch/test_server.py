import itertools
import json
import time
from http.client import HTTPConnection
from unittest import mock
from urllib.parse import urlsplit

import pytest

from streamtally import InputError, Monitor
from streamtally.outputs import prometheus, server
from streamtally.outputs.served import Served
from streamtally.outputs.server import serve
from streamtally.outputs.site import Site
from streamtally.report import Status


def fetch(url, path, method="GET"):
    connection = HTTPConnection(urlsplit(url).netloc, timeout=60)
    try:
        connection.request(method, path)
        reply = connection.getresponse()
        return reply.status, reply.read().decode()
    finally:
        connection.close()


def empty(**fields):
    return Monitor().report()._replace(status=Status(taken_at=time.time(), **fields))


def test_health_holds_through_an_outage_and_fails_when_the_loop_is_dead():
    alive = [True]
    with serve("0", lambda: empty(problem="The broker is down."), lambda: alive[0]) as url:
        assert url.startswith("http://127.0.0.1:")
        status, body = fetch(url, "/health")
        assert (status, json.loads(body)["problem"]) == (200, "The broker is down.")
        assert "streamtally_source_up 0.0" in fetch(url, "/metrics")[1]
        alive[0] = False
        assert fetch(url, "/health")[0] == 503


def test_routes_are_read_only():
    with serve("127.0.0.1:0", empty, lambda: True) as url:
        assert fetch(url, "/metrics", "POST")[0] == 405
        assert fetch(url, "/metrics", "HEAD") == (200, "")
        assert fetch(url, "/other")[0] == 404


def test_a_report_is_rendered_once_and_its_ages_go_on():
    reports = [empty(saved_at=time.time() - 100)]
    spy = mock.patch.object(prometheus, "render", wraps=prometheus.render)
    with spy as render, serve("0", lambda: reports[-1], lambda: True) as url:
        pages = [fetch(url, "/metrics")[1] for _ in range(2)]
        ages = [
            float(p.split("\nstreamtally_checkpoint_age_seconds ")[1].split()[0]) for p in pages
        ]
        assert 100 <= ages[0] < ages[1]
        assert render.call_count == 1
        reports.append(empty(lag=7))
        assert "streamtally_lag_bytes 7.0" in fetch(url, "/metrics")[1]


def test_figures_that_are_kept_for_their_cost_have_their_own_age_and_hide_no_outage(monkeypatch):
    def at(events, age, **status):
        status = Status(taken_at=time.time() - age, **status)
        return Monitor().report()._replace(events=events, status=status)

    def scraped():
        lines = (line.split() for line in fetch(url, "/metrics")[1].splitlines())
        found = {words[0]: float(words[1]) for words in lines if len(words) == 2}
        names = ("events_total", "source_up", "snapshot_age_seconds")
        return [found[f"streamtally_{name}"] for name in names]

    # Each rendering seems to take ten minutes.
    monkeypatch.setattr(time, "thread_time", itertools.count(step=600).__next__)
    reports = [at(1, age=86)]
    with serve("0", lambda: reports[-1], lambda: True) as url:
        scraped()
        reports.append(at(2, age=0))
        events, up, age = scraped()
        assert (events, up, age >= 86) == (1, 1, True)
        reports.append(at(3, age=0, problem="The broker is down."))
        assert scraped()[:2] == [3, 0]


def test_a_busy_port_is_refused_and_comes_free_again():
    with serve("0", empty, lambda: True) as url:
        port = str(urlsplit(url).port)
        fetch(url, "/health")
        with pytest.raises(InputError, match="in use"), serve(port, empty, lambda: True):
            pass
    with serve(port, empty, lambda: True) as again:
        assert fetch(again, "/health")[0] == 200


@pytest.mark.parametrize("address", ["", "http", "70000", "-1", "127.0.0.1", "127.0.0.1:x"])
def test_a_bad_address_is_refused(address):
    with pytest.raises(InputError, match="not an address"), serve(address, empty, lambda: True):
        pass


def test_examples_leave_the_machine_only_behind_a_token(monkeypatch):
    listener = mock.Mock(getsockname=lambda: ("192.0.2.7", 9464))
    monkeypatch.delenv("STREAMTALLY_TOKEN", raising=False)
    with pytest.raises(InputError, match="Set STREAMTALLY_TOKEN"):
        server.check_examples(listener, wanted=True)
    monkeypatch.setenv("STREAMTALLY_TOKEN", "sesame")
    assert server.may_show_rows(listener)

    monitor = Monitor(examples=1, id="id")
    monitor.update({"y_true": 1, "y_pred": 0, "id": "order-7"})
    request = {"PATH_INFO": "/api/report", "REQUEST_METHOD": "GET"}
    for rows in (True, False):
        [body] = Site(lambda: [Served("", monitor.report)], "", "", rows)(request, mock.Mock())
        assert (b"order-7" in body) == rows
