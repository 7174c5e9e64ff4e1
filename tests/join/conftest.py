import pandas as pd
import pytest
from command.conftest import log, run, write  # noqa: F401
from kafka.conftest import launch  # noqa: F401
from watch.conftest import watch  # noqa: F401


@pytest.fixture
def put(write):  # noqa: F811
    def put(predictions, labels):
        write("p.csv", pd.DataFrame(predictions))
        write("l.csv", pd.DataFrame(labels))

    return put
