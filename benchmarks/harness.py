"""Turns a short function into a row of the table that `make bench` prints.

A row registers itself: put a `test_*` function under `@speed` or `@memory` in any `test_*.py` here.
Rows take fixtures and `pytest.mark.parametrize` as tests do, and `{name}` in a row's text stands
for the parameter of that name. A row that misses its target says so in the table and does not fail.
"""

import functools
import inspect
import os
import statistics
import subprocess
import sys
import time

import numpy as np

COMMAND = [sys.executable, "-m", "streamtally"]
SCALE = float(os.environ.get("BENCH_SCALE", "1"))


def scaled(rows):
    """The size to use. `BENCH_SCALE=0.1` tries a row quickly, on a tenth of its data."""
    return max(int(rows * SCALE), 1)


def speed(work, *, against, target, rounds=9, agree=True):
    """A row whose function prepares the data and returns two callables, `(ours, peer)`.

    They run in turn, so that a busy moment slows both. The ratio is the median over the rounds of
    the peer's time over ours. Unless `agree` is false, the two must return the same answer.
    The target is a number, or a function of the row's arguments.
    """

    def measure(benchmark, sides, target):
        ours, peer = sides
        answers = ours(), peer()  # Also warms both up.
        if agree:
            np.testing.assert_allclose(*answers, rtol=1e-4, equal_nan=False)
        peer_times = []

        def time_peer():
            start = time.perf_counter()
            peer()
            peer_times.append(time.perf_counter() - start)

        benchmark.pedantic(ours, setup=time_peer, rounds=rounds)
        our_times = benchmark.stats.stats.data
        ratios = [theirs / own for theirs, own in zip(peer_times, our_times, strict=True)]
        ratio = statistics.median(ratios)
        benchmark.extra_info.update(ratio=ratio, target=target, peer_seconds=peer_times)
        return {
            "ours": f"{statistics.median(our_times) * 1e3:,.1f} ms",
            "peer": f"{statistics.median(peer_times) * 1e3:,.1f} ms",
            "ratio": f"{ratio:.2f}x",
            "range": f"{min(ratios):.2f} to {max(ratios):.2f}",
            "target": f"{target:g}x",
            "holds": "yes" if ratio >= target else f"NO, {int(100 * ratio / target)}%",
        }

    return _row(
        {"work": work, "against": against},
        lambda request, sides, arguments: measure(
            request.getfixturevalue("benchmark"),
            sides,
            target(**arguments) if callable(target) else target,
        ),
    )


def memory(work, *, target):
    """A row whose function returns `(what it measured, as text; whether the target holds)`."""

    def measure(request, result, arguments):
        measured, holds = result
        return {"measured": measured, "target": target, "holds": "yes" if holds else "NO"}

    return _row({"memory": work}, measure)


def _row(text, measure):
    def decorate(function):
        @functools.wraps(function)
        def row(request, **arguments):
            cells = {column: value.format(**arguments) for column, value in text.items()}
            cells |= measure(request, function(**arguments), arguments)
            request.node.user_properties.append(("row", cells))

        # pytest reads the signature to choose the fixtures.
        signature = inspect.signature(function)
        request = inspect.Parameter("request", inspect.Parameter.POSITIONAL_OR_KEYWORD)
        row.__signature__ = signature.replace(parameters=[request, *signature.parameters.values()])
        return row

    return decorate


def run(*command):
    """The standard output of a process, which must succeed."""
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


# A child's peak starts from its parent's, so a small process stands between pytest and the command.
_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def peak_mb(*command):
    """The most memory that a whole process held, in millions of bytes."""
    unit = 1 if sys.platform == "darwin" else 1024
    return int(run(sys.executable, "-c", _PEAK, *command)) * unit / 1e6


def script_peak_mb(script):
    """`peak_mb` of a Python script that is given NumPy, streamtally and a seeded `rng`."""
    start = "import numpy as np; from streamtally import *; rng = np.random.default_rng(0)\n"
    return peak_mb(sys.executable, "-c", start + inspect.cleandoc(script))
