"""The release's saved files, checkpoints and join state read as they did, and go on."""

import pytest

from . import cases, logs, objects
from .cases import FROZEN, frozen, report, rules, run, watch_to_end
from .compare import assert_holds, assert_same


@pytest.mark.parametrize("name", cases.SAVED)
def test_a_saved_file_reports_as_it_did(name):
    found = report(FROZEN / "saved" / f"{name}.tally", *rules(cases.SAVED[name]))
    assert_holds(found, frozen(f"saved/{name}.json"))


@pytest.mark.parametrize("name", cases.SAVED)
def test_a_saved_file_merges_with_a_new_one(name):
    line = cases.SAVED[name]
    for half in (logs.first_half, logs.second_half):
        logs.write(half)
        run("report", *line.split(), "--save", f"{half.__name__}.tally")
    run("merge", FROZEN / "saved" / f"{name}.tally", "second_half.tally", "-o", "old.tally")
    run("merge", "first_half.tally", "second_half.tally", "-o", "new.tally")
    merged = report("old.tally", *rules(line))
    released = frozen(f"saved/{name}.json")
    assert merged["events"] > released["events"]
    assert_same(merged, report("new.tally", *rules(line)), released)


@pytest.mark.parametrize("name", [*cases.STORES, "topic"])
def test_a_store_reports_as_it_did(name):
    found = report(cases.restore(name), *rules(cases.STORES.get(name, cases.TOPIC)))
    assert_holds(found, frozen(f"stores/{name}.json"))


@pytest.mark.parametrize("name", cases.STORES)
def test_watch_goes_on_from_a_store(name):
    words, state = cases.STORES[name].split(), cases.restore(name)
    if "--score" in words:
        cases.record_score(state)
    released = frozen(f"stores/{name}.json")
    logs.write(logs.first_half)
    assert_holds(watch_to_end(*words, "--state", state), released)

    logs.append_second_halves()
    found = watch_to_end(*words, "--state", state)
    assert found["events"] > released["events"]
    assert_same(found, report(*words), released)
    assert_same(report(state, *rules(cases.STORES[name])), found, released)


def test_a_store_that_named_no_score_goes_on_and_keeps_the_rows_with_a_bad_one():
    words, state = cases.STORES["file"].replace("--score score", "").split(), cases.restore("file")
    released = frozen("stores/file.json")
    logs.write(logs.first_half)
    assert_holds(watch_to_end(*words, "--state", state), released)

    logs.append_second_halves()
    found = watch_to_end(*words, "--state", state)
    logs.write(logs.second_half)
    assert found["events"] == released["events"] + report(*words)["events"]
    assert found["skipped"]["bad_score"] == released["skipped"]["bad_score"]
    assert "roc_auc" not in found["overall"]


def test_watch_does_not_read_again_what_a_store_has_counted():
    words, state = cases.STORES["file-text"].split(), cases.restore("file-text")
    logs.write(logs.first_half)
    # A file is known again by its first and last kilobyte, so this row's change goes unseen.
    with open(words[0], "r+b") as log:
        log.seek(log.read().index(b"\ncat,", 3000))
        log.write(b"\n,,,")
    assert report(*words)["skipped"]
    assert_holds(watch_to_end(*words, "--state", state), frozen("stores/file-text.json"))


def test_the_pending_rows_of_a_library_join_still_join():
    released = frozen("stores/join-library.json")
    with objects.open_join(cases.restore("join-library")) as old, objects.open_join() as new:
        assert_holds(objects.read_join(old), released)
        objects.start_join(new)
        for join in (old, new):
            objects.feed_join(join, logs.second_half)
            join.advance(logs.START + 4 * 3600)
        assert_holds(objects.read_join(old), objects.read_join(new))
    assert released["coverage"]["pending"] > 0
