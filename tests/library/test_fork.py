"""A forked child can use whatever another thread of its parent was using, and finds it whole."""

import contextlib
import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest

from streamtally import Alert, Confusion, Grouped, Join, Monitor

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="this platform cannot fork"),
    pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning"),
]
ROWS = np.arange(20_000) % 200


@contextlib.contextmanager
def meanwhile(work):
    done = threading.Event()

    def repeat():
        for _ in range(10**6):
            if done.is_set():
                return
            work()

    (thread := threading.Thread(target=repeat)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def holds_in_a_child(check):
    if not (child := os.fork()):
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(30)
            os._exit(0 if check() else 1)
        finally:
            os._exit(2)
    return os.waitpid(child, 0)[1] == 0


@pytest.fixture
def a_tally_that_is_read():
    cm = Confusion()
    cm.update_many(ROWS, ROWS)
    return cm.to_bytes, lambda: cm.update(1, 1) is None and cm.total == len(ROWS) + 1


@pytest.fixture
def a_tally_that_is_written():
    grouped = Grouped(Confusion(), by="site")
    return (
        lambda: grouped.update_many({"site": ROWS}, ROWS % 2, ROWS % 2),
        lambda: grouped.overall().total % len(ROWS) == 0,
    )


@pytest.fixture
def an_alert():
    cm, alert = Confusion(), Alert("accuracy<0.5")
    cm.update_many(ROWS, ROWS)
    return lambda: alert.check(cm), lambda: alert.check(cm) == "ok"


@pytest.fixture
def a_join():
    with Join(Confusion(), wait="1h") as join:
        join.add_prediction("a", 1)
        yield join.coverage, lambda: join.coverage()["pending"] == 1


@pytest.fixture
def a_monitors_report():
    monitor, reports = Monitor(by="site"), []
    monitor.update_many({"y_true": ROWS % 2, "y_pred": ROWS % 2, "site": ROWS % 20})
    reports.append(monitor.report())

    def read():
        reports[0] = monitor.report()
        reports[0].to_dict()

    return read, lambda: reports[0].to_dict()["events"] == monitor.report().events == len(ROWS)


@pytest.mark.parametrize(
    "case",
    ["a_tally_that_is_read", "a_tally_that_is_written", "an_alert", "a_join", "a_monitors_report"],
)
def test_twenty_children_can_use(case, request):
    work, check = request.getfixturevalue(case)
    with meanwhile(work):
        assert all(holds_in_a_child(check) for _ in range(20))


FORKS_A_JOIN = """
import os, sys
from streamtally import Confusion, InputError, Join

with Join(Confusion(), wait="1h", state=sys.argv[1] or None) as join:
    join.add_prediction("a", 1)
    if not (child := os.fork()):
        try:
            join.add_label("a", 0)
        except InputError as error:
            sys.exit(0 if "forked" in str(error) else 1)
        sys.exit(1)
    assert os.waitpid(child, 0)[1] == 0
    join.add_label("a", 1)
    join.commit()
    assert join.tally().precision() == 1
"""


@pytest.mark.parametrize("lasting", [False, True])
def test_a_child_can_neither_write_to_its_parents_join_nor_end_it(lasting, tmp_path):
    state = str(tmp_path / "join.db") * lasting
    subprocess.run([sys.executable, "-c", FORKS_A_JOIN, state], check=True, timeout=120)
    if lasting:
        with Join(Confusion(), wait="1h", state=state) as join:
            assert (join.tally().total, join.tally().precision()) == (1, 1)
