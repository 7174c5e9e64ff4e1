"""How a whole process grows with ten times the rows, from a size that has filled its buffers."""

import time

import pytest

from .data import T0, events
from .harness import COMMAND, memory, peak_mb

BLOCK = 100_000
TABLE = "y_true,y_pred,score,ts,site\n", "{},{},0.{:03},{},s{}\n"
LINES = "", '{{"y_true":{},"y_pred":{},"score":0.{:03},"ts":{},"site":"s{}"}}\n'
RUNS = {
    "`report` on a CSV": (TABLE, ["report"]),
    "`report` on JSON Lines": (LINES, ["report"]),
    "`watch` on a CSV": (TABLE, ["watch", "--until-end"]),
}
OPTIONS = ["--by", "site", "--time", "ts", "--sliding", "1h", "--format", "json"]


@memory(
    "{work} with scores, groups and `--sliding`, 1M rows and 10M",
    target="at most 11x the time; no more memory, within 5%",
)
@pytest.mark.parametrize("work", RUNS, ids=["csv", "json", "watch"])
def test_growth(work, tmp_path):
    (head, row), command = RUNS[work]
    rows = enumerate(events(BLOCK))
    block = "".join(row.format(y, p, i % 997, T0 + i % 3600, i % 5) for i, (y, p) in rows)
    log, seconds, peaks = tmp_path / "log", [], []
    try:
        for blocks in 10, 100:
            with log.open("w") as file:
                file.writelines([head, *[block] * blocks])
            start = time.perf_counter()
            peaks.append(peak_mb(*COMMAND, *command, log, *OPTIONS))
            seconds.append(time.perf_counter() - start)
    finally:
        log.unlink(missing_ok=True)
    growth = seconds[1] / seconds[0]
    measured = f"{growth:.1f}x the time; {peaks[0]:.0f} MB, then {peaks[1]:.0f} MB"
    return measured, growth <= 11 and peaks[1] <= 1.05 * peaks[0]
