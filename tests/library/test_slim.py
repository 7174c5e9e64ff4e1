"""With NumPy and msgspec alone, tallies work, and all else names the package that it lacks."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from streamtally import Monitor

SLIM = Path(__file__).with_name("slim.py")
FROZEN = sorted(Path(__file__).parents[1].glob("format/*-1.tally"))


def run(*arguments, cwd):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, cwd=cwd)


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    """What slim.py finds without the other packages, and with them."""
    folder = tmp_path_factory.mktemp("slim")
    monitor = Monitor(by="site", alert="recall<0.5")
    monitor.update_many({"y_true": [1, 1, 0], "score": [0.9, 0.2, 0.1], "site": ["a", "b", "b"]})
    monitor.save(folder / "monitor.tally")
    saved = [path for path in FROZEN if path.name != "alert-1.tally"]
    runs = [run("-P", SLIM, install, *saved, cwd=folder) for install in ("slim", "full")]
    assert [(own.returncode, own.stderr) for own in runs] == [(0, "")] * 2
    return [json.loads(own.stdout) for own in runs]


def test_every_tally_window_and_saved_file_reads_as_in_a_full_install(found):
    slim, full = found
    assert len(slim["read"]) > 60
    assert slim["read"] == full["read"]


@pytest.mark.parametrize(
    ("use", "package"),
    [
        ("Monitor", "pyarrow"),
        ("Join", "pyarrow"),
        ("saved monitor", "pyarrow"),
        ("Estimator", "scipy"),
        ("plot", "plotly"),
        ("to_frame", "pandas"),
        ("kafka", "confluent_kafka"),
        ("prometheus", "prometheus_client"),
        ("river", "river"),
        ("dask", "dask"),
        ("spark", "pyarrow"),
        ("torch", "torch"),
    ],
)
def test_anything_else_names_what_it_lacks(found, use, package):
    name, message = found[0]["lacks"][use]
    assert name == package
    assert package in message
    assert "install" in message


def test_the_command_names_what_it_lacks(found):
    status, message = found[0]["command"]
    assert status == 2
    assert message.startswith("error: The command needs the package typer")
