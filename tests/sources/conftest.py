import pytest

from streamtally.events.fields import Fields
from streamtally.sources import files

from .gather import gather


@pytest.fixture
def read(tmp_path):
    """Writes bytes or text to a file whose name says nothing, and reads it back."""

    def read(content, **fields):
        path = tmp_path / "log"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return gather(files.read(path, Fields(**fields)))

    return read
