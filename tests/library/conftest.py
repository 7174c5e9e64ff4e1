import time
import warnings

import pytest

pytest.register_assert_rewrite(f"{__package__}.checks")


@pytest.fixture(autouse=True)
def warnings_are_errors():
    """Undefined values are NaN by design, so no read may leak a warning from NumPy."""
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        yield


@pytest.fixture
def far_from_utc(monkeypatch):
    """A local zone in which reading a naive time as local would show."""
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "XXX-11")
        time.tzset()
        yield
    time.tzset()
