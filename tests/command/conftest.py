import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from streamtally.cli import app

START = 1_700_000_000 // 86_400 * 86_400


class Command:
    """Runs the command in this process. A traceback fails the test."""

    def __call__(self, *arguments, stdin=None, status=0):
        words = list(map(str, arguments))
        result = CliRunner().invoke(app, words, input=stdin, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    def json(self, *arguments, stdin=None):
        result = self("report", *arguments, "--format", "json", stdin=stdin)
        return json.loads(result.stdout, parse_constant=pytest.fail)

    def error(self, *arguments):
        result = self(*arguments, status=2)
        assert result.stdout == ""
        return result.stderr


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Command()


@pytest.fixture
def write(tmp_path):
    def write(name="log.csv", frame=None, **columns):
        (pd.DataFrame(columns) if frame is None else frame).to_csv(tmp_path / name, index=False)
        return name

    return write


@pytest.fixture
def log():
    """A simulated binary log, one row a minute."""
    rng = np.random.default_rng(0)
    size = 600
    y_true = rng.integers(0, 2, size)
    score = np.clip(rng.normal(0.35 + 0.3 * y_true, 0.2), 0, 1).round(3)
    return pd.DataFrame(
        {
            "y_true": y_true,
            "y_pred": (score >= 0.45).astype(int),
            "score": score,
            "w": rng.random(size).round(2),
            "ts": START + 60 * np.arange(size),
            "site": rng.choice(["a", "b", "007"], size),
        }
    )
