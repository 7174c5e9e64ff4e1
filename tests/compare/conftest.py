import json

import pytest
from command.conftest import run  # noqa: F401
from watch.conftest import watch  # noqa: F401


@pytest.fixture
def report(run):  # noqa: F811
    return lambda *words: json.loads(run("report", *words, "--format", "json").stdout)
