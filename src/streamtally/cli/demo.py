"""The demo: the Shuttle stream through a model, counted in shards and by the monitor."""

from __future__ import annotations

import copy
import itertools
import math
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
from streamtally.outputs import page, server
from streamtally.outputs.terminal.grid import table
from streamtally.outputs.text import amount, in_words, rate
from streamtally.report import Report, Status
from streamtally.tallies import Confusion
from streamtally.tallies.bundle import from_bytes
from streamtally.windows import Decay, Sliding

_SHARDS = 4
_START = 1_704_067_200  # 2024-01-01. The stream has no times, so it is played at one a second.
_FAULT = 45_000
_DEAD_SENSORS = dict.fromkeys(("f1", "f7", "f8", "f9"), 0)
_RULE = "recall<0.85"
_STEP = 250
_SHOWN_AT = (15_000, 30_000, 45_000, 45_500, 46_000, 47_000, 48_000, 49_000)
_BAR = 20
# Seconds a step when served, so that there is something to watch.
_PACE, _PACE_OF_FAULT = 0.06, 0.6
_WINDOWS = {"all time": None, "sliding hour": Sliding("1h"), "half-life 30 min": Decay("30m")}
_NOTE = (
    "UCI Statlog (Shuttle) through river's logistic regression. The times are simulated, and so is "
    f"the fault: from event {_FAULT:,} on, four of the nine sensors read 0."
)


def run(address: str | None) -> None:
    draw(
        Text("Finding anomalies in a space shuttle's sensor readings", "bold"),
        Text("Data:   UCI Statlog (Shuttle), with simulated times: one event a second."),
        Text("Model:  river's logistic regression, which predicts each event, then learns it."),
        Text(f"Fault:  simulated. From event {_FAULT:,} on, four of the nine sensors read 0."),
        Text(f"Shards: {_SHARDS}, each counting its share of the events under every window.\n"),
    )
    monitor = Monitor(time="time", sliding="1h", alert=_RULE)
    latest = _as_live(monitor)
    single = {name: Confusion(window) for name, window in _WINDOWS.items()}
    shards = [copy.deepcopy(single) for _ in range(_SHARDS)]
    progress = _progress_table()
    with ExitStack() as stack:
        stop = threading.Event() if address is None else stack.enter_context(stop_on_signals())
        if address is not None:
            site = server.serve(address, lambda: latest, lambda: True, _NOTE)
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
    return monitor.report().replace(status=Status(taken_at=time.time(), caught_up=True))


def _progress_table() -> Table:
    drawn = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for heading in ("events", "F1 of all time", "F1 of the sliding hour", _RULE):
        drawn.add_column(heading, no_wrap=True)
    return drawn


def _add_row(progress: Table, report: Report, merged: dict[str, Confusion]) -> None:
    firing = report.rules[0].state == "firing"
    mark = "#" if Console().options.ascii_only else "■"

    def bar(window: str, style: str) -> Text:
        f1 = merged[window].f1()
        return Text.assemble(f"{rate(f1)} ", (mark * round(_BAR * f1), style))

    progress.add_row(
        f"{report.events:,}",
        bar("all time", "dim"),
        bar("sliding hour", "red" if firing else "green"),
        Text("FIRING", "bold red") if firing else Text("ok", "green"),
    )
    if report.events == _FAULT:
        progress.add_row("", Text("-- simulated fault --", "yellow"))


def _stream() -> Iterator[tuple[dict[str, Any], int, float]]:
    """The model's predictions, a batch at a time, with the events so far and their share."""
    from river import compose, datasets, linear_model, preprocessing

    stream = datasets.Shuttle()
    model = compose.Pipeline(preprocessing.StandardScaler(), linear_model.LogisticRegression())
    events = enumerate(stream, start=1)
    while part := list(itertools.islice(events, _STEP)):
        truth, scores = [], []
        for number, (sensors, y_true) in part:
            if number > _FAULT:
                sensors = sensors | _DEAD_SENSORS
            scores.append(model.predict_proba_one(sensors)[True])
            model.learn_one(sensors, y_true)
            truth.append(y_true)
        rows, score = np.array([number for number, _ in part]), np.array(scores)
        columns = {"y_true": np.array(truth, int), "y_pred": (score >= 0.5).astype(int)}
        columns |= {"score": score, "time": _START + rows}
        yield columns, int(rows[-1]), rows[-1] / stream.n_samples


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
        Text("The all-time figure hides the fault. The window and the alert show it.", "bold cyan"),
        progress,
        Text("\nThe merged shards at the end", "bold cyan"),
        table(["window", "in view", "precision", "recall", "F1"], rows, 80),
        Text(f"\nThe merged counts differ from a single pass: {', '.join(unlike)}.", "red")
        if unlike
        else Text("\nUnder every window, the merged counts equal those of a single pass.", "green"),
        *(Text(f"Alert: {in_words(alert)}.", "red") for alert in final.alerts),
        Text(f"\nThe HTML report is at {report}"),
        Text("Next, a log of your own: streamtally report predictions.csv"),
    )
