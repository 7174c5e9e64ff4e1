"""The command lines that are read without Typer mean what they would mean with it."""

import random
import subprocess
import sys

import typer

from streamtally.cli import app, plain_line
from streamtally.cli.flags import flag
from streamtally.spec import SETTINGS

COMMANDS = typer.main.get_command(app).commands
FLAGS = [*map(flag, SETTINGS), "-F", *["--format", "--save", "--serve"] * 5, "--help", "--tru"]
VALUES = ["a.csv", "json", "csv", "-", "", "a=b", "-1", "--by", "--", "-Xa=b", "é"]


def test_typer_reads_them_alike():
    rng, taken = random.Random(0), 0
    for _ in range(1000):
        parts = [[rng.choice(VALUES[:5])]]
        for name in rng.choices(rng.sample(FLAGS, 3), k=rng.randrange(4)):
            value = rng.choice(VALUES)
            parts.append(rng.choice([[name], [f"{name}={value}"], [name, value], [name, value]]))
        rng.shuffle(parts)
        command, words = rng.choice(["report", "watch"]), [w for part in parts for w in part]
        if (line := plain_line.read([command, *words])) is None:
            continue
        taken += 1
        theirs = COMMANDS[command].make_context(command, list(words)).params
        ours = {"paths" if command == "report" else "source": line.arguments[0], **line.options}
        assert spelled(ours) == spelled(theirs), words
    assert 300 < taken < 900


def spelled(values):
    """As Typer holds them before the call: a list is a tuple, which is empty if not given."""
    return {
        name: None if value in (None, ()) else tuple(value) if type(value) is list else value
        for name, value in values.items()
    }


def test_a_plain_report_loads_nothing_that_it_can_do_without(tmp_path):
    (log := tmp_path / "log.csv").write_text("y_true,y_pred\n1,1\n0,1\n")
    words = "-X", "importtime", "-m", "streamtally", "report", log, "--format", "json"
    done = subprocess.run([sys.executable, *words], capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    slow = {"typer", "rich", "scipy", "pandas", "pyarrow.compute", "numpy.ma", "multiprocessing"}
    assert "numpy" in loaded and not loaded & slow
