"""The demo: a fault in one segment, its alert, the slice named, and a challenger that wins."""

from __future__ import annotations

import copy
import itertools
import math
import random
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from streamtally.cli.console import draw, progress_bar, say
from streamtally.cli.running import stop_on_signals
from streamtally.monitor.monitor import Monitor
from streamtally.outputs import comparison, decisions, explanation, page, server
from streamtally.outputs.terminal.grid import table
from streamtally.outputs.text import amount, in_words, rate
from streamtally.report import Report, Status
from streamtally.tallies import Confusion
from streamtally.tallies.bundle import from_bytes
from streamtally.windows import Decay, Sliding

_SHARDS = 4
_START = 1_704_067_200  # 2024-01-01. The stream has no times, so it is played at one a second.
_FAULT = 40_000
_DEAD_SENSORS = dict.fromkeys(("f1", "f7", "f8", "f9"), 0)
# The stream has no such columns either, so each event gets its values at random.
_COLUMNS = {"bay": ("fore", "aft"), "firmware": ("v1", "v2"), "crew": ("red", "blue", "gold")}
_SEGMENT = {"bay": "aft", "firmware": "v2"}
_RULE, _GATE = "recall<0.9", "f1_diff_low>0"
_STEP = 250
_SHOWN_AT = (20_000, 40_000, 41_000, 42_000, 43_000, 45_000, 49_000)
_BAR = 20
# Seconds a step when served, so that there is something to watch.
_PACE, _PACE_OF_FAULT = 0.05, 0.4
_WINDOWS = {"all time": None, "sliding hour": Sliding("1h"), "half-life 30 min": Decay("30m")}
_THE_FAULT = f"From event {_FAULT:,} on, four of the nine sensors read 0 where " + " and ".join(
    f"{name}={value}" for name, value in _SEGMENT.items()
)
_NOTE = (
    "UCI Statlog (Shuttle) through river's logistic regression. The times are simulated, and so "
    f"are the columns {', '.join(_COLUMNS)} and the fault. {_THE_FAULT}."
)
_INTRODUCTION = f"""\
Data:       UCI Statlog (Shuttle). The readings and their labels are real.
Simulated:  the times, at one event a second; the columns {", ".join(_COLUMNS)}; and a fault.
            {_THE_FAULT}.
Champion:   river's logistic regression, which predicts each event, then learns it.
Challenger: the same, but where those four read 0, it asks a tree that uses the other five.
"""


def run(address: str | None) -> None:
    draw(
        Text("Finding anomalies in a space shuttle's sensor readings", "bold"), Text(_INTRODUCTION)
    )
    monitor = Monitor(
        title="Shuttle anomalies",
        time="time",
        sliding="1h",
        alert=_RULE,
        explain=list(_COLUMNS),
        challenger="with_fallback",
        require=_GATE,
    )
    latest = _as_live(monitor)
    single = {name: Confusion(window) for name, window in _WINDOWS.items()}
    shards = [copy.deepcopy(single) for _ in range(_SHARDS)]
    progress = _progress_table()
    with ExitStack() as stack:
        stop = threading.Event() if address is None else stack.enter_context(stop_on_signals())
        if address is not None:
            site = server.serve(
                address, lambda: latest, lambda: True, _NOTE, ask=monitor._answer_reader
            )
            say(f"Serving on {stack.enter_context(site)}")
        with progress_bar() as show:
            show("loading river", None)
            for step, (rows, events, share) in enumerate(_stream()):
                monitor.update_many(rows)
                for tally in (*single.values(), *shards[step % _SHARDS].values()):
                    tally.update_many(rows["y_true"], rows["y_pred"], t=rows["time"])
                show(f"{events:,} events", share)
                if events in _SHOWN_AT:
                    _add_row(progress, monitor.report(), _merged(shards))
                if stop.is_set():
                    return
                if address is not None:
                    latest = _as_live(monitor)
                    time.sleep(_PACE if events < _FAULT else _PACE_OF_FAULT)
        _conclude(monitor.report(), progress, _merged(shards), single)
        if address is not None:
            say("The page stays up until Ctrl-C.")
            while not stop.is_set():
                time.sleep(0.1)


def _as_live(monitor: Monitor) -> Report:
    return monitor.report()._replace(status=Status(taken_at=time.time(), caught_up=True))


def _progress_table() -> Table:
    drawn = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for heading in ("events", "recall of all time", "recall of the last hour", _RULE):
        drawn.add_column(heading, no_wrap=True)
    return drawn


def _add_row(progress: Table, report: Report, merged: dict[str, Confusion]) -> None:
    firing = report.rules[0].state == "firing"
    mark = "#" if Console().options.ascii_only else "■"

    def bar(window: str, style: str) -> Text:
        recall = merged[window].recall()
        return Text.assemble(f"{rate(recall)} ", (mark * round(_BAR * recall), style))

    progress.add_row(
        f"{report.events:,}",
        bar("all time", "dim"),
        bar("sliding hour", "red" if firing else "green"),
        Text("FIRING", "bold red") if firing else Text("ok", "green"),
    )
    if report.events == _FAULT:
        progress.add_row("", Text("-- simulated fault --", "yellow"))


def _stream() -> Iterator[tuple[dict[str, Any], int, float]]:
    """Both models' predictions, a batch at a time, with the events so far and their share."""
    from river import compose, datasets, linear_model, preprocessing, tree

    stream, chance = datasets.Shuttle(), random.Random(0)
    model = compose.Pipeline(preprocessing.StandardScaler(), linear_model.LogisticRegression())
    fallback: Any = tree.HoeffdingTreeClassifier()

    def row(number: int, sensors: dict[Any, int], y_true: int) -> dict[str, Any]:
        where = {
            name: values[int(chance.random() * len(values))] for name, values in _COLUMNS.items()
        }
        if number > _FAULT and _SEGMENT.items() <= where.items():
            sensors = sensors | _DEAD_SENSORS
        others = {name: value for name, value in sensors.items() if name not in _DEAD_SENSORS}
        score = model.predict_proba_one(sensors)[True]
        y_pred = second = int(score >= 0.5)
        if _DEAD_SENSORS.items() <= sensors.items():
            second = int(fallback.predict_one(others) == 1)
        model.learn_one(sensors, y_true)
        fallback.learn_one(others, y_true)
        said = {"score": score, "y_pred": y_pred, "with_fallback": second}
        return {"time": _START + number, "y_true": y_true, **said, **where}

    rows, events = (row(number, *event) for number, event in enumerate(stream, start=1)), 0
    while part := list(itertools.islice(rows, _STEP)):
        events += len(part)
        columns = {name: np.array([each[name] for each in part]) for name in part[0]}
        yield columns, events, events / stream.n_samples


def _merged(shards: list[dict[str, Confusion]]) -> dict[str, Confusion]:
    """Adds the shards up by way of their bytes, as if each came from another machine."""
    return {name: sum(from_bytes(shard[name].to_bytes()) for shard in shards) for name in _WINDOWS}  # type: ignore[misc]


def _conclude(
    final: Report,
    progress: Table,
    merged: dict[str, Confusion],
    single: dict[str, Confusion],
) -> None:
    rows = [
        [name, amount(cm.total), rate(cm.precision()), rate(cm.recall()), rate(cm.f1())]
        for name, cm in merged.items()
    ]
    unlike = [
        n for n in single if not all(map(math.isclose, merged[n].counts(1), single[n].counts(1)))
    ]
    report = Path(tempfile.mkdtemp(prefix="streamtally-")) / "demo.html"
    report.write_bytes(page.to_html(final, _NOTE))
    draw(
        _heading(
            "1. Is something wrong? The window shows what all time hides.", f"--alert '{_RULE}'"
        ),
        progress,
        *(Text(f"Alert: {in_words(alert)}.", "red") for alert in final.alerts),
        _heading("\n2. Where?", " ".join(f"--explain {name}" for name in _COLUMNS)),
        *map(Text, explanation.sentences(final)),
        _heading("\n3. Is the challenger better?", "--challenger with_fallback"),
        *map(Text, comparison.sentences(final)),
        _heading("\n4. May it ship?", f"--require '{_GATE}'"),
        *map(Text, decisions.sentences(final)),
        _heading(f"\nThe champion again, counted in {_SHARDS} shards and merged"),
        table(["window", "in view", "precision", "recall", "F1"], rows, 80),
        Text(f"The merged counts differ from a single pass: {', '.join(unlike)}.", "red")
        if unlike
        else Text("Under every window, the merged counts equal those of a single pass.", "green"),
        Text(f"\nThe HTML report is at {report}"),
        Text("Next, a log of your own: streamtally report predictions.csv"),
    )


def _heading(text: str, options: str = "") -> Text:
    return Text.assemble((text, "bold cyan"), (f"  {options}", "dim"))
