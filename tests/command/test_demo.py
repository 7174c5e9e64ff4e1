import json
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pandas as pd
from services.process import PATIENCE, wait_for
from sklearn.metrics import f1_score, recall_score

from streamtally.cli import demo


def test_the_demo_tells_the_whole_story(run, tmp_path, monkeypatch):
    from river import datasets

    batches, stream = [], demo._stream

    def recorded():
        for batch in stream():
            batches.append(pd.DataFrame(batch[0]))
            yield batch

    monkeypatch.setattr(demo, "_stream", recorded)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    shown = run("demo").stdout
    said, log = " ".join(shown.split()), pd.concat(batches)
    assert log.y_true.tolist() == [y for _, y in datasets.Shuttle()]

    # The window shows the fault that the all-time figure hides.
    all_time = f1_score(log.y_true, log.y_pred)
    assert re.search(rf"all time +49,097 .* {all_time:.4f}\n", shown)
    hour = log[-int(re.search(r"\nsliding hour +([\d,]+)", shown)[1].replace(",", "")) :]
    assert (
        recall_score(hour.y_true, hour.y_pred) < 0.85 < 0.9 < recall_score(log.y_true, log.y_pred)
    )
    assert "equal those of a single pass" in shown
    (event,) = re.findall(r"fired at event ([\d,]+\d)", shown)
    assert 40_000 < int(event.replace(",", "")) <= 43_600

    bad = hour[(hour.bay == "aft") & (hour.firmware == "v2")]
    named = f"worse in bay=aft and firmware=v2: {f1_score(bad.y_true, bad.y_pred):.2f}"
    challenger, champion = (f1_score(hour.y_true, hour[c]) for c in ("with_fallback", "y_pred"))
    wins = f"is better than the champion. F1 is {challenger:.4f} against {champion:.4f}"
    report = Path(re.search(r"report is at\s+(\S+)", shown)[1]).read_text("utf-8")
    for text in said, report:
        assert named in text and wins in text and "f1_diff_low>0 is met" in text
    assert f'"events":[{event.replace(",", "")},null]' in report  # the alert's mark on the chart
    assert "times are simulated" in report


def test_the_served_demo_plays_until_it_is_stopped(tmp_path):
    said = tmp_path / "stderr"
    with said.open("wb") as file:
        command = [sys.executable, "-m", "streamtally", "demo", "--serve"]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=file)
    try:
        url = wait_for(lambda: re.search(r"(http://127\S+)\s", said.read_text()), "the address")[1]

        def events():
            with build_opener(ProxyHandler({})).open(f"{url}/page.json", timeout=PATIENCE) as reply:
                return json.load(reply)["summary"]["events"]

        first = wait_for(events, "events")
        wait_for(lambda: events() > first, "more events")
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE) == 0, said.read_text()
    finally:
        process.kill()
        process.wait()


def test_an_address_needs_serve(run):
    assert "--serve" in run.error("demo", "8000")
