"""`streamtally run` with 30 monitors on one real broker."""

import json
import os
import subprocess
import time
from pathlib import Path

from .harness import COMMAND, memory
from .test_watch import kafka  # noqa: F401

MONITORS, IDLE_SECONDS = 30, 20


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


@memory("`run` with 30 monitors on one broker", target="under 600 MB; idle, under 10% of a core")
def test_thirty_monitors(kafka, tmp_path):  # noqa: F811
    text = (
        'state = "s.db"\nserve = 0\n[defaults]\nsliding = "1h"\nalert = "recall<0.1"\nby = "site"\n'
    )
    rows = [{"y_true": n % 2, "score": n % 100 / 100, "site": n % 7} for n in range(10_000)]
    for number in range(MONITORS):
        kafka.produce(topic := kafka.create_topic(2), list(map(json.dumps, rows)))
        text += f'[monitors.m{number}]\nsource = "{kafka.url(topic)}"\n'
    (tmp_path / "monitors.toml").write_text(text)
    command = [*COMMAND, "run", tmp_path / "monitors.toml"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            time.sleep(40)
            before = cpu_seconds(process)
            time.sleep(IDLE_SECONDS)
            idle = (cpu_seconds(process) - before) / IDLE_SECONDS
            status = Path(f"/proc/{process.pid}/status").read_text()
        finally:
            process.terminate()
        reports = json.load(process.stdout)
    assert [report["events"] for report in reports.values()] == [len(rows)] * MONITORS
    peak = int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6
    return f"{peak:.0f} MB, {idle:.1%}", peak < 600 and idle < 0.1
