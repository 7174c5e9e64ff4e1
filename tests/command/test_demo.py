import json
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from services.process import PATIENCE, wait_for


def test_the_window_shows_the_fault_that_rivers_all_time_f1_hides(run, tmp_path, monkeypatch):
    from river import datasets, linear_model, metrics, preprocessing

    dead = {"f1": 0, "f7": 0, "f8": 0, "f9": 0}
    stream = ((x | dead if i >= 45_000 else x, y) for i, (x, y) in enumerate(datasets.Shuttle()))
    model = preprocessing.StandardScaler() | linear_model.LogisticRegression()
    f1 = metrics.F1()
    for x, y in stream:
        # The first score is exactly 0.5, which `predict_one` would call negative.
        f1.update(y, model.predict_proba_one(x)[True] >= 0.5)
        model.learn_one(x, y)
    expected = f1.get()

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    shown = run("demo").stdout
    assert re.search(rf"all time +49,097 .* {expected:.4f}\n", shown)
    windowed = float(re.search(r"\nsliding hour .* (\S+)\n", shown)[1])
    assert windowed < 0.5 and expected > 0.9
    assert "equal those of a single pass" in shown
    (event,) = re.findall(r"fired at event ([\d,]+\d)", shown)
    assert 45_000 < int(event.replace(",", "")) <= 46_000
    report = Path(re.search(r"report is at\s+(\S+)", shown)[1]).read_text("utf-8")
    assert f"fired at event {event}" in report and "times are simulated" in report


def test_the_served_demo_plays_until_it_is_stopped(tmp_path):
    said = tmp_path / "stderr"
    with said.open("wb") as file:
        command = [sys.executable, "-m", "streamtally", "demo", "--serve"]
        demo = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=file)
    try:
        url = wait_for(lambda: re.search(r"(http://127\S+)\s", said.read_text()), "the address")[1]

        def events():
            with build_opener(ProxyHandler({})).open(f"{url}/page.json", timeout=PATIENCE) as reply:
                return json.load(reply)["summary"]["events"]

        first = wait_for(events, "events")
        wait_for(lambda: events() > first, "more events")
        demo.send_signal(signal.SIGINT)
        assert demo.wait(PATIENCE) == 0, said.read_text()
    finally:
        demo.kill()
        demo.wait()


def test_an_address_needs_serve(run):
    assert "--serve" in run.error("demo", "8000")
