import csv
import io
import os
import re
import subprocess
import sys

import pandas as pd
import pytest

import streamtally

ODD = ["[bold]x[/]", "\x1b[2Jwiped", "=1+1", "@sum", "two\nlines", ":smile:", "a\u202eb", "-2+3"]


def python(*arguments, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    return subprocess.run([sys.executable, *arguments], text=True, timeout=120, **options)


def test_labels_and_groups_stay_text(run, write):
    arguments = write(y_true=ODD, y_pred=ODD, g=ODD), "--by", "g"
    assert run.json(*arguments)["overall"]["labels"] == sorted(ODD)
    shown = {
        name: run("report", *arguments, "--format", name).stdout
        for name in ("table", "json", "csv")
    }
    for text in shown.values():
        assert text.replace("\n", "").isprintable()
    for label in ("[bold]x[/]", r"\x1b[2Jwiped", r"two\nlines", ":smile:"):
        assert shown["table"].count(label) >= 2
    cells = [cell for row in csv.reader(io.StringIO(shown["csv"])) for cell in row]
    assert cells.count("'=1+1") == 2
    assert not [cell for cell in cells if cell.startswith(("=", "+", "-", "@"))]


def test_csv_holds_the_figures_of_the_json(run, write, log):
    arguments = write(frame=log), "--by", "site", "--time", "ts", "--tumbling", "2h"
    report = run.json(*arguments)
    rows = list(csv.DictReader(io.StringIO(run("report", *arguments, "--format", "csv").stdout)))
    parts = [
        report["overall"],
        *report["overall"]["classes"],
        *report["groups"],
        *report["history"],
    ]
    assert [float(row["f1"]) for row in rows] == [part["f1"] for part in parts]
    assert [row["scope"] for row in rows] == ["overall"] + 2 * ["class"] + 3 * ["group"] + 5 * [
        "period"
    ]
    assert rows[3]["key.site"] == report["groups"][0]["key"]["site"]
    assert float(rows[3]["f1_low"]) == report["groups"][0]["intervals"]["f1"][0]


def test_a_thousand_classes_show_the_worst(run, write):
    labels = [f"class{i}" for i in range(1000)]
    path = write(y_true=labels, y_pred=[*labels[:-1], "class0"])
    table = run("report", path).stdout
    assert "worst 20 of 1,000" in table and "class999" in table and table.count("\n") < 40
    overall = run.json(path)["overall"]
    assert (overall["matrix"], len(overall["classes"])) == (None, 1000)


def test_many_groups_show_the_worst(run, write):
    rows = [(g, y, y if y < 3 or g != 77 else 0) for g in range(120) for y in range(4)] * 2
    arguments = write(frame=pd.DataFrame(rows, columns=["g", "y_true", "y_pred"])), "--by", "g"
    assert re.search(r"worst 20 of 120 .*\n.*\n.*\n77 +8 .* to ", run("report", *arguments).stdout)
    groups = run.json(*arguments)["groups"]
    assert [list(group["intervals"]) for group in groups] == [["f1"]] * 100 + [[]] * 20
    assert [group["recall"] for group in groups] == [0.75] + [1] * 119


@pytest.mark.parametrize("width", [30, 60, 80])
def test_a_narrow_screen_cuts_no_figure(run, write, log, width, monkeypatch):
    arguments = write(frame=log.assign(site=log.site * 30)), "--by", "site"
    monkeypatch.setattr("streamtally.cli.console._PIPE_WIDTH", width)
    report, text = run.json(*arguments), run("report", *arguments).stdout
    for group in report["groups"]:
        figures = [f"{group[name]:.4f}" for name in ("precision", "recall", "f1")]
        assert re.search(
            " +".join([*figures, "{:.3f} to {:.3f}".format(*group["intervals"]["f1"])]), text
        )


@pytest.mark.parametrize("output", ["table", "json"])
def test_a_closed_pipe_is_quiet_and_still_saves(run, write, log, output):
    reader, writer = os.pipe()
    os.close(reader)
    arguments = "report", write(frame=log), "--format", output, "--save", "a.tally"
    result = python("-m", "streamtally", *arguments, stdout=writer)
    os.close(writer)
    assert (result.returncode, result.stderr) == (0, "")
    assert run.json("a.tally")["events"] == 600


def test_version(run):
    assert run("--version").stdout == f"streamtally {streamtally.__version__}\n"


def test_help_loads_nothing_heavy():
    result = python("-X", "importtime", "-m", "streamtally", "report", "--help")
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert result.returncode == 0 and "typer" in loaded
    assert not loaded & {"numpy", "pyarrow", "river"}
