"""The cost and the gate, on a topic and from its store."""

import pytest
from command.test_costs import recount
from monitor.logs import simulated

from streamtally import Monitor


def test_the_partitions_of_a_topic_add_up_to_the_cost_of_its_log(kafka, tmp_path):
    log = simulated(300).assign(score=lambda rows: rows.score.round(2))
    topic, state = kafka.create_topic(3), tmp_path / "state.db"
    for partition, rows in log.groupby("y_true"):  # The last partition stays empty.
        kafka.produce(topic, rows.to_json(orient="records", lines=True).splitlines(), partition)
    expected = recount(log, 2, "w")
    asked = {"cost_fp": 2, "cost_fn": "w", "require": f"cost<={expected['total']}"}
    with Monitor(**asked, state=state, group=topic, until_end=True) as monitor:
        list(monitor.watch(kafka.url(topic)))
    for report in monitor.report(), Monitor(**asked).read(state).report():
        assert report.to_dict()["cost"] == pytest.approx(expected)
        assert report.passed
