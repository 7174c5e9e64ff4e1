import subprocess
import sys

SCRIPT = """
import sys
import numpy
before = set(sys.modules)
import streamtally
cm = streamtally.Confusion(window=streamtally.Sliding("1h"))
cm.update("a", "b")
cm.update_many(["a"], numpy.array(["a"]))
cm.f1(average="macro"), cm.interval("f1", pos_label="a"), str(cm.report())
cm.metrics(), cm._repr_html_()
print(*{name.partition(".")[0] for name in set(sys.modules) - before})
"""
HEAVY = {
    "river",
    "scipy",
    "sklearn",
    "pandas",
    "polars",
    "pyarrow",
    "rich",
    "typer",
    "torch",
    "plotly",
}


def test_the_library_loads_nothing_heavier_than_numpy():
    run = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, check=True)
    loaded = set(run.stdout.split())
    assert "streamtally" in loaded
    assert not loaded & HEAVY
