"""`streamtally run` as a process, with a real broker and a real Prometheus."""

import base64
import json
import signal
from pathlib import Path

import numpy as np
import pandas as pd
from services.process import wait_for

DASHBOARD = Path(__file__).parents[2] / "examples" / "grafana" / "dashboard.json"
rng = np.random.default_rng(0)
ROWS = pd.DataFrame({name: rng.integers(0, 2, 900) for name in ("y_true", "y_pred", "monitor")})
ROWS = ROWS.assign(id=ROWS.index, ts=1_767_225_600 + 60 * ROWS.index)


def lines(rows):
    return rows.to_json(orient="records", lines=True)


def append(path, rows):
    with path.open("a") as file:
        file.write(lines(rows))


def test_three_monitors_count_as_watch_does_through_kills(
    kafka, prometheus, running, run, tmp_path
):
    topic = kafka.create_topic(2)
    own = {
        "topic": {"source": kafka.url(topic), "by": "monitor", "alert": "recall<0.1"},
        "file": {"source": "log.jsonl", "sliding": "3650d"},
        "join": {"source": "said.jsonl", "truth_from": "truth.jsonl", "id": "id", "wait": "1h"},
    }
    text = 'state = "all.db"\nserve = 0\n[defaults]\ntime = "ts"\n'
    text += 'kafka = {"session.timeout.ms" = 3000, "heartbeat.interval.ms" = 300}\n'
    for name, settings in (own | {"broken": {"source": "log.jsonl", "true": "label"}}).items():
        text += f"[monitors.{name}]\n" + "".join(f'{k} = "{v}"\n' for k, v in settings.items())
    for end in (300, 600, 900):
        rows = ROWS[end - 300 : end]
        kafka.produce(topic, lines(rows).splitlines())
        append(tmp_path / "log.jsonl", rows)
        append(tmp_path / "said.jsonl", rows.drop(columns="y_true"))
        append(tmp_path / "truth.jsonl", rows[["id", "ts", "y_true"]])
        process = running(text)
        process.counted(topic=end, file=end, join=end)
        if end < 900:
            process.kill()

    health, metrics = process.health(), process.get("/metrics")
    assert [name for name, own in health.items() if own["failed"]] == ["broken"]
    assert "has no column 'label'" in health["broken"]["problem"]
    assert 'streamtally_monitor_failed{monitor="broken"} 1.0' in metrics
    assert 'streamtally_group_weight{by_monitor="1",monitor="topic"' in metrics
    assert prometheus.check_metrics(metrics).returncode == 0
    job = prometheus.scrape(process.address)
    for panel in json.loads(DASHBOARD.read_text())["panels"]:
        query = panel["targets"][0]["expr"].replace("$__rate_interval", "1m")
        query = query.replace('monitor=~"$monitor"', f'job="{job}"')
        wait_for(lambda query=query: prometheus.query(query), query)

    final = process.stop()
    for name, settings in own.items():
        words = [
            w for key, value in settings.items() for w in (f"--{key}".replace("_", "-"), value)
        ]
        alone = ["--time", "ts", "--state", f"{name}.db", "--until-end", "--format", "json"]
        expected = json.loads(run("watch", *words[1:], *alone).stdout)
        stored = json.loads(run("report", "all.db", "--monitor", name, "--format", "json").stdout)
        for field in ("events", "overall", "groups"):
            assert final[name][field] == stored[field] == expected[field]


def test_a_reload_leaves_the_unchanged_running_and_a_failed_one_is_retried(running, tmp_path):
    append(tmp_path / "a.jsonl", ROWS[:10])
    (tmp_path / "c.csv").write_text("y_true,y_pred\n1,1\n")
    (tmp_path / "c.db").write_text("This is not a store of checkpoints.")
    tables = {
        name[0]: f'[monitors.{name[0]}]\nsource = "{name}"\n' for name in ("a.jsonl", "c.csv")
    }
    process = running("serve = 0\n" + tables["a"] + tables["a"].replace(".a]", ".b]"))
    process.counted(a=10, b=10)
    (tmp_path / "a.jsonl").rename(tmp_path / "gone.jsonl")  # A new start would find nothing.
    for text, said in ("sevre = 0", "go on as they were"), ("serve = 0", "Reloaded"):
        (tmp_path / "monitors.toml").write_text(f"{text}\n{tables['a']}{tables['c']}state = 'c.db'")
        process.process.send_signal(signal.SIGHUP)
        wait_for(lambda said=said: said in process.stderr, said)
    wait_for(lambda: process.health()["c"]["failed"], "the failure")
    assert {name: own["events"] for name, own in process.health().items()} == {"a": 10, "c": 0}
    (tmp_path / "c.db").unlink()
    process.counted(c=1)
    assert "c: It runs again." in process.stderr


def test_the_api_answers_as_the_command_behind_a_token(
    running, run, tmp_path, monkeypatch, webhook
):
    append(tmp_path / "log.jsonl", ROWS)
    monkeypatch.setenv("STREAMTALLY_TOKEN", "sesame")
    process = running(
        'state = "s.db"\nserve = 0\n[monitors.fraud]\nsource = "log.jsonl"\ntime = "ts"\n'
        f'by = "monitor"\nexamples = 2\nalert = "recall<0.9"\nnotify = "{webhook.url}"'
    )
    notice = next(notice for notice in webhook.wait(3) if notice["key"] == {"monitor": 1})
    bearer = {"Authorization": "Bearer sesame"}
    for path in ("/", "/page.json", "/metrics", "/api/report"):
        assert process.ask(path)[0] == process.ask(path, Authorization="Bearer no")[0] == 401
        assert (
            process.ask(path, Authorization=f"Basic {base64.b64encode(b'a:sesame').decode()}")[0]
            == 200
        )
    link = notice["url"].removeprefix(f"http://{process.address}")
    assert link.startswith("/?monitor=fraud&since=")
    assert link.endswith("&where=monitor%3D1")
    assert process.ask(link, **bearer)[0] == 200

    query = "monitor=fraud&since=2026-01-01T06:00&where=monitor%3D1&every=1h&baseline=6h"
    found = json.loads(process.ask(f"/api/report?{query}", **bearer)[1])
    words = ["--since", "2026-01-01T06:00", "--where", "monitor=1", "--every", "1h"]
    expected = json.loads(
        run("report", "s.db", *words, "--baseline", "6h", "--format", "json").stdout
    )
    assert len(found["history"]) == 9
    assert {name: found[name] for name in expected} == expected
    for query, cause in {
        "since=soon": "`since`",
        "snice=1d": "There is no 'snice'",
        "monitor=spam": "one of 'fraud'",
        "where=id%3D1": "`where` cannot name 'id'",
        "baseline=log.jsonl": "`baseline` is a duration",
        "since=2026-01-01&until=2026-02-01&every=1m": "over 50,000 rows",
    }.items():
        status, body = process.ask(f"/api/report?{query}", **bearer)
        assert status == 400, query
        assert cause in json.loads(body)["error"]
