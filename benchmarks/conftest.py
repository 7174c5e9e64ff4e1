"""Prints the rows that ran as Markdown tables."""

import os
import platform
from importlib.metadata import version

from .harness import SCALE

# Polars reads this when it is imported. Its row compares one thread with one.
os.environ["POLARS_MAX_THREADS"] = "1"

PACKAGES = ["numpy", "river", "scikit-learn", "polars", "pyarrow", "duckdb"]


def pytest_terminal_summary(terminalreporter):
    tables = {}
    for report in terminalreporter.getreports("passed"):
        if row := dict(report.user_properties).get("row"):
            tables.setdefault(tuple(row), []).append(list(row.values()))
    if not tables:
        return
    write = terminalreporter.write_line
    write(f"\n{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    write(", ".join(f"{name} {version(name)}" for name in PACKAGES))
    if SCALE != 1:
        write(f"BENCH_SCALE={SCALE:g}: sizes are not those named, and the targets do not apply.")
    for header, rows in sorted(tables.items(), reverse=True):
        widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
        write("")
        for cells in (header, ["-" * width for width in widths], *rows):
            write("| " + " | ".join(map(str.ljust, cells, widths)) + " |")
