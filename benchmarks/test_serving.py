"""What it costs `watch` to serve its page and to be scraped, as a whole process."""

import json
import re
import resource
import subprocess
from http.client import HTTPConnection

import numpy as np
import pytest

from .data import labels
from .harness import COMMAND, scaled, speed

BLOCK, BLOCKS = 500_000, scaled(40)
KINDS = {"scores and 20 groups": (2, ["--by", "site"]), "1,000 classes": (1000, ["--score", ""])}


@pytest.fixture
def command(kind, tmp_path):
    classes, options = KINDS[kind]
    y_true, y_pred = labels(BLOCK, classes)
    scores = (np.random.default_rng(0).random(BLOCK) + (y_pred == 1)) / 2
    block = "".join(
        f'{{"y_true": {y}, "y_pred": {p}, "score": {score:.4f}, "site": "site-{i % 20}"}}\n'
        for i, (y, p, score) in enumerate(zip(y_true, y_pred, scores, strict=True))
    )
    path = tmp_path / "log.jsonl"
    with path.open("w") as file:
        file.writelines([block] * BLOCKS)
    yield [*COMMAND, "watch", path, *options, "--until-end", "--format", "json"]
    path.unlink()


def get(address, path):
    connection = HTTPConnection(address, timeout=60)
    try:
        connection.request("GET", path)
        reply = connection.getresponse()
        assert reply.status == 200 and reply.read()
    finally:
        connection.close()


def visit(process):
    """Asks for what an open page and Prometheus would, each second until the server ends."""
    address = re.search(r"http://(\S+)", process.stderr.readline())[1]
    get(address, "/")
    for second in range(3600):
        try:
            get(address, "/page.json")
            get(address, "/metrics")
            process.wait(1)
        except subprocess.TimeoutExpired:
            continue
        except OSError:
            process.wait(60)
        assert second > 1, "too short a run to tell"
        return


def child_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


@speed(
    "`watch --serve`, 20M JSON lines, {kind}, polled and scraped each second",
    against="`watch` alone",
    target=0.95,
    rounds=5,
)
@pytest.mark.parametrize("kind", KINDS)
def test_serving(kind, command, tmp_path, benchmark):
    def watch(serve):
        # On a busy machine, processor time is the steadier measure.
        spent = benchmark.extra_info.setdefault("cpu_seconds" if serve else "peer_cpu_seconds", [])
        before, output = child_seconds(), tmp_path / "report.json"
        with (
            output.open("w") as file,
            subprocess.Popen(
                command + ["--serve", "0"] * serve, stdout=file, stderr=subprocess.PIPE, text=True
            ) as process,
        ):
            if serve:
                visit(process)
            said = process.stderr.read()
        assert process.returncode == 0, said
        spent.append(child_seconds() - before)
        return json.loads(output.read_text())["overall"]["f1"]

    return lambda: watch(True), lambda: watch(False)
