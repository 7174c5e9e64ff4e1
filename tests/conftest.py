"""Settings and fixtures shared by all the tests."""

import functools
import gc
import os
from pathlib import Path

import pytest
import typer.testing
from hypothesis import HealthCheck, settings
from services.fixtures import kafka, pgbouncer, postgres, prometheus  # noqa: F401

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

# The longest first, so that none starts when the other workers are nearly done.
SHARING = ("kafka-faults", "kafka", "scaling", "join", "alerts", "agreement", "page", "watch")
# On one worker, the tests of Kafka would outlast all the others.
KAFKA_FAULTS = ("crashes", "history", "lost_records", "mixed_faults", "standing", "mistakes")

# The same examples on every run. HYPOTHESIS_PROFILE=explore draws many new ones instead.
UNTIMED = {"deadline": None, "database": None, "suppress_health_check": [HealthCheck.too_slow]}
settings.register_profile("quick", derandomize=True, max_examples=25, **UNTIMED)
settings.register_profile("explore", derandomize=False, max_examples=500, **UNTIMED)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))

# Typer's runner would build the command anew for each of thousands of calls.
typer.testing._get_command = functools.cache(typer.testing._get_command)
# In each child process, idle threads would spin on the cores that other tests need.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def real_logs():
    """The folder of real prediction logs, which is not part of the repository."""
    if not DATA.is_dir():
        pytest.skip("the real prediction logs are not beside this checkout")
    return DATA


def group_of(path):
    if path.parent.name == "kafka" and path.stem.removeprefix("test_") in KAFKA_FAULTS:
        return "kafka-faults"
    return path.parent.name if path.parent.name in SHARING else path.stem


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Tests that share a broker, a cluster or a browser go to one worker, which starts it once."""
    if config.pluginmanager.hasplugin("xdist"):
        for item in items:
            item.add_marker(pytest.mark.xdist_group(group_of(item.path)))
        places = {group: place for place, group in enumerate(SHARING)}
        items.sort(key=lambda item: places.get(group_of(item.path), len(places)))


def pytest_collection_finish():
    gc.freeze()  # The tests and their libraries stay, and need not be searched for cycles.


def pytest_make_parametrize_id(val, argname):
    """Workers must agree on ids, and compressed bytes hold the time at which they were made."""
    return argname if isinstance(val, bytes) else None
