"""The example rules pass their own tests, and ask only for metrics that exist."""

import re
import subprocess
from pathlib import Path

from services.fixtures import started
from services.process import PATIENCE, program

from .streams import RULE

FOLDER = Path(__file__).resolve().parents[2] / "examples" / "prometheus"


def test_promtool_passes_them():
    command = [started(program, "promtool", "prometheus"), "test", "rules", "alerts.test.yml"]
    result = subprocess.run(command, cwd=FOLDER, capture_output=True, text=True, timeout=PATIENCE)
    assert result.returncode == 0, result.stdout + result.stderr


def test_watch_exports_every_metric_that_they_name(watch, tmp_path):
    (log := tmp_path / "log.csv").write_text("y_true,y_pred,site\n" + "1,0,a\n" * 50)
    process = watch(log, "--by", "site", "--alert", RULE, "--serve", 0)
    process.until(events=50)
    exported = set(re.findall(r"^\w+", process.get("/metrics"), re.MULTILINE))
    named = set(re.findall(r"streamtally_\w+", (FOLDER / "alerts.yml").read_text("utf-8")))
    assert named - exported == {"streamtally_monitor_failed"}  # Only `run` has that one.
