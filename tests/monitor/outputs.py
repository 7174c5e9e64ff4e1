"""What the command prints, and what Prometheus would scrape."""

from typer.testing import CliRunner

from streamtally.cli import app
from streamtally.outputs.prometheus import render


def command(*words):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result.stdout


def exported(monitor):
    lines = render(monitor.report()).decode().splitlines()
    samples = (line.rpartition(" ") for line in lines if not line.startswith("#"))
    return {name: float(value) for name, _, value in samples}
