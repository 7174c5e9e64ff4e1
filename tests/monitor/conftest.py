import pytest


@pytest.fixture(params=["sqlite", "postgres"])
def state(request, tmp_path):
    """An empty store of each kind."""
    if request.param == "sqlite":
        return str(tmp_path / "state.db")
    return request.getfixturevalue("postgres").database()
