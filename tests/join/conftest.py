import os

import pandas as pd
import pytest
from command.conftest import log, run, write  # noqa: F401
from kafka.conftest import launch  # noqa: F401
from services.fixtures import webhook  # noqa: F401
from watch.conftest import watch  # noqa: F401

from streamtally.monitor import join_watermark


@pytest.fixture
def put(write):  # noqa: F811
    def put(predictions, labels):
        write("p.csv", pd.DataFrame(predictions))
        write("l.csv", pd.DataFrame(labels))

    return put


@pytest.fixture
def soon_idle(monkeypatch, tmp_path):
    """A partition is idle after one second, in this process and in those that it starts."""
    monkeypatch.setattr(join_watermark, "IDLE_SECONDS", 1.0)
    (folder := tmp_path / "site").mkdir()
    code = f"import {join_watermark.__name__} as module\nmodule.IDLE_SECONDS = 1.0\n"
    (folder / "sitecustomize.py").write_text(code)
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
