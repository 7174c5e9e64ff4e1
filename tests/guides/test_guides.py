"""Each guide's commands print what the guide shows."""

import pytest

from .guide import GUIDES, Reader

# The one that needs a broker runs in tests/alerts, which has one.
PAGES = sorted({page.name for page in GUIDES.glob("*.md")} - {"watch-a-topic.md"})


@pytest.mark.parametrize("name", PAGES)
def test_a_guide_runs_as_written(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Reader().follow(name)
