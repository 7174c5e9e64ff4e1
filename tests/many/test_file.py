"""The file of monitors, and its mistakes."""

import json
from pathlib import Path

import pytest

from streamtally.monitor.many import plan

EXAMPLE = Path(__file__).parents[2] / "examples" / "monitors.toml"
ONE = '[monitors.fraud]\nsource = "log.csv"\n'


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (ONE + 'slidng = "1h"', "monitor 'fraud': There is no key 'slidng' here. Try 'sliding'."),
        (ONE + 'half-life = "1h"', "Try 'half_life'."),
        (ONE + 'sliding = "soon"', "monitor 'fraud': 'sliding'"),
        (ONE + 'alert = "recal<0.7"', "monitor 'fraud': The alert 'recal<0.7' cannot be read"),
        (
            ONE + 'notify = "${NO_SUCH_NAME}"',
            "'notify' needs the environment variable NO_SUCH_NAME",
        ),
        (ONE + 'truth_from = "b.csv"\nid = "id"', "monitor 'fraud': A running join needs 'wait'"),
        (ONE + ONE.replace("fraud", "b") + 'group = "fraud"', "source and 'group' of 'fraud'"),
        ("[defaults]\ntme = 1\n" + ONE, "[defaults]: There is no key 'tme' here. Try 'time'."),
        ('time = "ts"\n' + ONE, "Put it under [defaults] or a monitor."),
        (ONE.replace("monitors", "monitor"), "Try 'monitors'."),
        ("[monitors.fraud]", "Give its 'source'"),
        ('[monitors.fraud]\nsource = "kafka://localhost"', "monitor 'fraud'"),
        ("[monitors]\nfraud = 1", "Give a table of settings."),
        ("serve = 99999\n" + ONE, "is not an address"),
        ("state = 5\n" + ONE, "'state' cannot be a int"),
        (ONE + 'require = "group_f1>0.5"', "monitor 'fraud': group_f1>0.5 is about every group"),
        (ONE + "by = [", "It is not TOML"),
        ("", "tables such as [monitors.fraud]"),
    ],
)
def test_a_mistake_is_named_before_anything_starts(run, tmp_path, text, cause):
    (tmp_path / "m.toml").write_text(text)
    for words in (["--check"], []):
        assert cause in " ".join(run("run", "m.toml", *words, status=2).stderr.split())
    assert [path.name for path in tmp_path.iterdir()] == ["m.toml"]


def test_the_example_is_sound(run, monkeypatch):
    monkeypatch.setenv("PAGER_URL", "alertmanager://127.0.0.1:9093")
    assert "3 monitors" in run("run", EXAMPLE, "--check").stderr


def test_a_monitor_takes_the_defaults_that_fit_it(tmp_path, monkeypatch):
    monkeypatch.setenv("SECRET", "s3")
    (path := tmp_path / "m.toml").write_text(
        '\ufeff[defaults]\nsliding = "1h"\nkafka.sasl.password = "${SECRET}$${X}"\n'
        f'{ONE}last = 5\n[monitors.b]\nsource = "kafka://127.0.0.1:1/t"\n',
        "utf-8",
    )
    file, topic = plan.read(path).monitors.values()
    assert (file.source, file.settings) == (str(tmp_path / "log.csv"), {"last": 5, "name": "fraud"})
    assert topic.settings == {"sliding": "1h", "kafka": {"sasl.password": "s3${X}"}, "name": "b"}


def test_until_end_prints_each_and_fails_if_one_has(run, tmp_path):
    (tmp_path / "log.csv").write_text("y_true,y_pred\n1,1\n1,0\n")
    text = f'state = "s.db"\n{ONE}group = "old"\n[monitors.lost]\nsource = "log.csv"\ntrue = "x"'
    (tmp_path / "m.toml").write_text(text)
    found = json.loads(run("run", "m.toml", "--until-end", "--format", "json", status=2).stdout)
    assert found["fraud"]["overall"]["recall"] == 0.5
    assert "has no column 'x'" in found["lost"]["error"]
    assert "Failed: " in run("run", "m.toml", "--until-end", status=2).stdout
    stored = run("report", "s.db", "--monitor", "fraud", "--format", "json").stdout
    assert json.loads(stored)["events"] == 2
