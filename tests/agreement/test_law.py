"""For the same events, every route gives the same report.

That holds under mergeable windows, below all caps and at the end of the input, apart from
`too_old`, alerts, and a library file's `events` and the times of its first and last.
"""

import contextlib
import tempfile
from dataclasses import replace
from functools import partial

import pytest
from confluent_kafka import TopicCollection
from hypothesis import example, given, settings
from released import cases as released
from released import logs
from released.compare import assert_holds, assert_same, without

from .cases import WINDOWS, Case, cases
from .routes import ROUTES, report_on_a_file, watch_on_a_topic

pytestmark = pytest.mark.filterwarnings("ignore:ROC AUC is only known")

SCORE_FIGURES = ("roc_auc", "roc_auc_bounds", "average_precision")
EVENT_TIMES = ("first_event", "last_event")
EXAMPLES = settings.default.max_examples


def follow(route, case):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        return route(case)


def assert_agree(case, routes):
    expected = follow(report_on_a_file, case)
    for name, route in routes.items():
        found, left_out = follow(route, case), ["too_old"]
        if name == "saved library tally":
            # A Confusion holds no scores, and no library file counts its expired events.
            left_out += ["events", *(() if case.predicts_from_scores else SCORE_FIGURES)]
            # Nor does one keep the time of any single event, so its report must name none.
            assert [found[name] for name in EVENT_TIMES] == [None, None]
            left_out += EVENT_TIMES
        ours, theirs = without(expected, *left_out), without(found, *left_out)
        if name == "library" or case.window == "half-life":
            # The library does not rank groups, and under decay, rounding may decide a tie.
            ours, theirs = sorted_by_key(ours), sorted_by_key(theirs)
        assert_holds(ours, theirs, f"against {name}, report")
        if name != "library":  # It gives only some of the fields.
            assert_holds(theirs, ours, name)


def sorted_by_key(report):
    return report | {"groups": sorted(report.get("groups", []), key=lambda g: str(g["key"]))}


def test_saved_scores_keep_their_positive_label():
    case = Case("none", "text", ("score",), pos_label="spam")
    assert_agree(case, ROUTES)


def test_macro_intervals_do_not_depend_on_how_decayed_weights_were_rounded():
    for seed in (3, 208):
        case = Case("half-life", "classes", size=15, seed=seed)
        assert_agree(case, ROUTES)


@pytest.mark.parametrize("window", WINDOWS)
@settings(max_examples=EXAMPLES // 3)
@given(case=cases())
def test_every_route_gives_the_same_report(window, case):
    assert_agree(replace(case, window=window), ROUTES)


@pytest.mark.parametrize("window", WINDOWS)
@settings(max_examples=EXAMPLES // 12)
@given(case=cases())
@example(case=Case("none", "integers and text", weighted=True, by=("site", "version")))
@example(case=Case("none", "-1/1", ("score",), threshold=0.3, by=("site",)))
def test_a_topic_gives_the_same_report(kafka, window, case):
    route = partial(watch_on_a_topic, kafka=kafka)
    assert_agree(replace(case, window=window), {"watch on a topic": route})


def test_a_topic_taken_up_from_released_checkpoints_gives_the_same_report(
    kafka, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    topic = kafka.create_topic(released.PARTITIONS, released.TOPIC_NAME)
    described = kafka.admin.describe_topics(TopicCollection([topic]))[topic].result(120)
    state = released.restore("topic", str(described.topic_id))
    # The checkpoints cover these offsets. Reading one again would count a row with no truth.
    released.produce(kafka, [row | {"y_true": None} for row in logs.first_half("labels-only.csv")])
    released.produce(kafka, logs.second_half("labels-only.csv"))
    words, frozen = released.TOPIC.split(), released.frozen("stores/topic.json")
    found = released.watch_to_end(kafka.url(topic), *words, "--state", state)

    logs.write()
    recount = released.report("labels-only.csv", *words)
    assert_same(found, recount, without(frozen, "too_old", "alerts", "rules"))
    firings = without(frozen["alerts"], "resolved_event", "dormant")
    assert_holds(found["alerts"][: len(firings)], firings)
