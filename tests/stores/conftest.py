import pytest
from monitor.conftest import state  # noqa: F401
from watch.conftest import watch  # noqa: F401


class Log:
    """A file in which three of every four predictions are right."""

    def __init__(self, path):
        self.path, self.events = path, 0
        path.write_text("y_true,y_pred,site,ts\n")

    def grow(self):
        with self.path.open("a", encoding="utf-8") as file:
            for truth, said in ("11", "00", "11", "10"):
                file.write(f"{truth},{said},Zürich 東京,{1_790_000_000 + 60 * self.events}\n")
                self.events += 1

    def check(self, report):
        quarter = self.events / 4
        assert report["events"] == self.events > 0
        assert report["overall"]["matrix"] == [[quarter, 0], [quarter, 2 * quarter]]
        assert [group["key"] for group in report["groups"]] == [{"site": "Zürich 東京"}]


@pytest.fixture
def log(tmp_path):
    log = Log(tmp_path / "log.csv")
    log.grow()
    return log
