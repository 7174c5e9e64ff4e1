"""The guide to watching a topic, on a real broker."""

from guides.guide import Reader
from services.process import HOST, free_port


def test_the_guide_runs_as_written(kafka, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", HOST)
    own = {"8099": str(free_port()), "127.0.0.1:9092": kafka.address}
    Reader(own).follow("watch-a-topic.md")
