"""What the server tells of a monitor that cannot count, and what it keeps to itself."""

import json
from contextlib import closing, contextmanager

import pytest
from services.process import wait_for

from streamtally import InputError
from streamtally.monitor.many import plan
from streamtally.monitor.many.team import Team
from streamtally.outputs.site import Site

GOOD, BAD = "y_true,y_pred\n1,1\n", "a,b\n1,1\n"


@contextmanager
def served(folder, text):
    """Gives a function that gets a route, and the warnings so far."""
    (path := folder / "m.toml").write_text("[defaults]\ninterval = 0.05\n" + text)
    said = []
    with closing(Team({"link": "http://127.0.0.1"}, said.append)) as team:
        team.follow(plan.read(path).monitors)
        site = Site(team.served, "", "", True)

        def get(route, query=""):
            request = {"PATH_INFO": route, "REQUEST_METHOD": "GET", "QUERY_STRING": query}
            return b"".join(site(request, lambda *_: None)).decode()

        yield get, said


def health(get):
    return json.loads(get("/health"))["monitors"]["a"]


@pytest.mark.parametrize("source", ["logs/a.csv", "logs"])
def test_a_csv_without_its_columns_is_a_problem_until_it_is_mended(tmp_path, source):
    (tmp_path / "logs").mkdir()
    (log := tmp_path / "logs" / "a.csv").write_text(BAD * 3)
    with served(tmp_path, f'[monitors.a]\nsource = "{source}"') as (get, _):
        wait_for(lambda: "no column 'y_true'" in get("/api/report"), "the report's problem")
        assert "no column 'y_true'" in health(get)["problem"]
        assert 'streamtally_source_up{monitor="a"} 0.0' in get("/metrics")
        log.unlink()
        log.write_text(GOOD)
        wait_for(lambda: health(get)["events"] == 1 and not health(get)["problem"], "the mend")


def test_a_file_that_is_deleted_is_a_problem_until_it_is_back(tmp_path):
    (log := tmp_path / "a.csv").write_text(GOOD)
    with served(tmp_path, '[monitors.a]\nsource = "a.csv"') as (get, _):
        wait_for(lambda: health(get)["events"] == 1, "the row")
        log.unlink()
        wait_for(lambda: "was deleted" in (health(get)["problem"] or ""), "the problem")
        log.write_text("y_pred,y_true\n0,0\n")
        wait_for(lambda: health(get)["events"] == 2 and not health(get)["problem"], "the mend")


def test_no_route_or_warning_has_a_value_from_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("SECRET", "hunter2")
    (tmp_path / "hunter2.csv").write_text(BAD)
    (tmp_path / "hunter2.log").write_text(GOOD + ",1\n")
    sources = {"a": "${SECRET}.none", "b": "${SECRET}.csv", "c": "${SECRET}.log"}
    text = "".join(f'[monitors.{name}]\nsource = "{path}"\n' for name, path in sources.items())
    with served(tmp_path, text) as (get, said):
        wait_for(lambda: len(said) >= 3 and "no column" in get("/health"), lambda: str(said))
        assert health(get)["failed"] and "${SECRET}.none does not exist" in health(get)["problem"]
        assert 'streamtally_monitor_failed{monitor="a"} 1.0' in get("/metrics")
        queries = ["", *(f"monitor={name}" for name in sources), "monitor=c&since=1h"]
        routes = ["/", "/page.json", "/api/report", "/health", "/metrics"]
        for route in routes:
            assert not [query for query in queries if "hunter2" in get(route, query)], route
    assert "hunter2" not in str(said)


@pytest.mark.parametrize("secret", ["hunter2", "hunter2\\`'\"", "hunter2" * 30])
def test_a_mistake_names_the_variable_and_not_its_value(tmp_path, monkeypatch, secret):
    monkeypatch.setenv("SECRET", secret)
    (path := tmp_path / "m.toml").write_text('[monitors.a]\nsource = "a"\nsliding = "${SECRET}"')
    with pytest.raises(InputError, match=r"\$\{SECRET\}") as raised:
        plan.read(path)
    assert "hunter" not in str(raised.value)


def test_a_gate_on_a_challenger_does_not_keep_a_reader_from_a_baseline(tmp_path):
    (tmp_path / "a.csv").write_text("ts,y_true,y_pred,new\n1767225600,1,0,1\n1767231000,1,1,1\n")
    text = 'source = "a.csv"\ntime = "ts"\nchallenger = "new"\nrequire = "f1_diff>0"'
    with served(tmp_path, f"[monitors.a]\nstate = 's.db'\n{text}") as (get, _):
        wait_for(lambda: '"events": 1,' in get("/api/report", "since=1h"), "the checkpoint")
        assert json.loads(get("/api/report", "since=1h&baseline=1h"))["change"]["diff"] == 1
