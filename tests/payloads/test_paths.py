"""A path means the same in every kind of source. The oracle is plain loops over the records."""

import json
from collections import Counter
from random import Random

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sources.gather import blocks_of, gather

from streamtally import InputError, Monitor
from streamtally.events.fields import Fields
from streamtally.events.limits import MAX_PATH_STEPS, MAX_RECORD_EVENTS
from streamtally.sources.messages import JsonDecoder

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SETTINGS = {
    "true": "truth[*]",
    "pred": "out.items[*].top[-1]",
    "weight": "w",
    "by": ["meta.sites[0].name"],
}


def simulated(seed):
    random = Random(seed)
    for row in range(60):
        size = random.choice([0, 1, 1, 2, 5]) if row else 2
        items = [{"top": [9, random.choice([0, 1, 1, None])]} for _ in range(size)]
        truth = [random.randint(0, 1) for _ in range(size + (random.random() < 0.1))]
        sites = [{"name": name} for name in random.sample("abc", random.randint(0, 2))]
        meta = {"sites": sites} if random.random() < 0.9 else None
        yield {"truth": truth, "out": {"items": items}, "meta": meta, "w": random.randint(1, 3)}


def recount(records):
    cells, skipped = Counter(), Counter()
    for record in records:
        items, sites = record["out"]["items"], (record["meta"] or {}).get("sites")
        if len(items) != len(record["truth"]):
            skipped["unequal_lengths"] += 1
            continue
        for truth, item in zip(record["truth"], items, strict=True):
            if item["top"][-1] is None:
                skipped["missing_pred"] += 1
            else:
                cells[sites[0]["name"] if sites else None, truth, item["top"][-1]] += record["w"]
    return cells, skipped


def counted(report):
    cells = Counter()
    for group in report["groups"]:
        for truth, row in zip(group["labels"], group["matrix"], strict=True):
            for pred, weight in zip(group["labels"], row, strict=True):
                cells[*group["key"].values(), truth, pred] += weight
    return +cells, report["skipped"]


def as_text(records):
    return pd.DataFrame(records).map(json.dumps)


def as_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


FILES = {
    "lines": lambda records, path: path.write_text(as_lines(records)),
    "array": lambda records, path: path.write_text(json.dumps(records, indent=1)),
    "json in json": lambda records, path: as_text(records).to_json(path, orient="records"),
    "json in csv": lambda records, path: as_text(records).to_csv(path),
    "python in csv": lambda records, path: pd.DataFrame(records).to_csv(path),
    "json in excel": lambda records, path: as_text(records).to_excel(path),
    "parquet": lambda records, path: pq.write_table(pa.Table.from_pylist(records), path),
    "json in parquet": lambda records, path: as_text(records).to_parquet(path),
}
FRAMES = {
    "dicts": list,
    "pandas": pd.DataFrame,
    "pandas of arrays": lambda records: pa.Table.from_pylist(records).to_pandas(),
    "pandas of json": as_text,
    "polars": pl.DataFrame,
    "sliced arrow": lambda records: pa.Table.from_pylist(records[:3] + records)[3:],
}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", [*FILES, *FRAMES])
def test_every_source_gives_the_recount(kind, seed, tmp_path):
    records, monitor = list(simulated(seed)), Monitor(**SETTINGS)
    if kind in FILES:
        FILES[kind](records, path := tmp_path / ("log.xlsx" if "excel" in kind else "log"))
        monitor.read(path)
    else:
        monitor.update_many(FRAMES[kind](records))
    assert counted(monitor.report().to_dict()) == recount(records)


@pytest.mark.parametrize("kind", ["lines", "json in csv"])
def test_watch_goes_on_after_a_batch(run, tmp_path, kind):
    records = list(simulated(2))
    words = ["watch", "log", "--until-end", "--state", "state.db", "--format", "json"]
    words += [w for k, v in SETTINGS.items() for w in (f"--{k}", v if k != "by" else v[0])]
    for part in records[:30], records:
        FILES[kind](part, tmp_path / "log")
        assert counted(json.loads(run(*words).stdout)) == recount(part)


def test_a_later_change_to_an_event_changes_no_count():
    monitor, event = Monitor(true="a[*].t", pred="a[*].p"), {"a": [{"t": 1, "p": 1}]}
    for _ in range(3):
        monitor.update(event)
    event["a"][0]["p"] = 0
    assert monitor.report().overall.accuracy == 1


def test_a_column_of_exactly_the_name_wins(read):
    names = {"true": "t[*]", "pred": "p[0]", "by": ("@key", "@row")}
    record = {"t": [0, 0], "t[*]": 1, "p": [0], "p[0]": 1, "@key": "k", "@row": "r"}
    for content in as_lines([record]), pd.DataFrame([record]).to_csv():
        found = read(content, **names)
        assert (found.pairs, found.by) == ([(1, 1)], {"@key": ["k"], "@row": ["r"]})
    for given in [record], pd.DataFrame([record]):
        (monitor := Monitor(**names)).update_many(given)
        assert counted(monitor.report().to_dict()) == ({("k", "r", 1, 1): 1}, {})


@pytest.mark.parametrize("lists", [1, 200])
def test_a_list_of_one_value_is_that_value(read, lists):
    records = [{"y_true": 1, "p": [[0.25]], "m": [{"v": "a"}]}] * lists
    plain = [{"y_true": 1, "p": 0.25, "m": {"v": "a"}}] * (201 - lists)
    for content in as_lines(plain + records), as_lines(records + plain):
        with blocks_of(500):
            found = read(content + '{"y_true": 1, "p": [0, 1]}\n', score="p", by=("m.v",))
        assert (found.score, found.by) == ([0.25] * 201, {"m.v": ["a"] * 201})
        assert found.skipped == {"wrong_type": 1}
        assert "'p[1]'" in found.examples["wrong_type"].mend


def test_float32_keeps_its_side_of_a_threshold():
    score = np.float32([[0.3, 0.7]])
    by_name = pa.array([[("no", 0.3), ("yes", 0.7)]], pa.map_(pa.string(), pa.float32()))
    for column, path in (score, "p[1]"), (list(score), "p[1]"), (by_name, "p.yes"):
        monitor = Monitor(score=path, threshold=0.7)
        monitor.update_many({"y_true": [1], "p": column})
        assert monitor.report().overall.recall == 1


def test_cells_as_numpy_prints_them_and_broken_ones(read):
    found = read('y_true,p\n1,[0.25 0.75]\n1,"[0.1, 0."\n1,\n1,[1]\n1,"[NaN, 1]"\n', score="p[1]")
    assert (found.score, found.skipped) == ([0.75, 1], {"wrong_type": 1, "missing_score": 2})


def test_a_score_may_be_text_that_holds_a_list_of_one(read):
    found = read('y_true,p\n1,[0.25]\n1,[[1.]]\n1,"[0,1]"\n1,[1 000]\n', score="p")
    assert (found.score, found.skipped) == ([0.25, 1], {"bad_score": 2})


def test_batches_nest_and_keep_their_offsets():
    users = [{"g": "a", "t": [1, 0], "p": [1, 1]}, {"g": "b", "t": [0], "p": [0]}]
    uneven = [users[0], {"t": [1], "p": [1, 1]}]
    messages = [json.dumps({"u": each}).encode() for each in (users, uneven, [], users[1:])]
    decoder = JsonDecoder(Fields(true="u[*].t[*]", pred="u[*].p[*]", by=("u[*].g",)))
    found = gather([decoder.decode(messages, np.array([7, 9, 10, 15]), "offset")])
    assert (found.pairs, found.rows) == ([(1, 1), (0, 1), (0, 0), (0, 0)], [7, 7, 7, 15])
    assert (found.by["u[*].g"], found.skipped) == (list("aabb"), {"unequal_lengths": 1})
    assert found.examples["unequal_lengths"].where == "offset 9"


@pytest.mark.parametrize("path", ["meta.sites[0].nmae", "meta.sites[5].name", "w.name"])
@pytest.mark.parametrize("kind", ["lines", "json in csv", "parquet"])
def test_a_mistyped_path_is_no_empty_group(tmp_path, kind, path):
    records = [record for record in simulated(0) if record["meta"]]
    FILES[kind](records, tmp_path / "log")
    with pytest.raises(InputError, match="leads to nothing"):
        Monitor(**SETTINGS | {"by": [path]}).read(tmp_path / "log")


def test_a_mistyped_path_in_events_is_named():
    with pytest.warns(UserWarning, match=r"no column 'meta\.nmae'"):
        Monitor(by="meta.nmae").update({"y_true": 1, "y_pred": 1, "meta": {"name": "a"}})


def test_limits(read):
    def record(events, site=""):
        return {"y_true": 1, "p": [1] * events, "site": site}

    records = [record(MAX_RECORD_EVENTS), record(MAX_RECORD_EVENTS + 1), record(9000, "x" * 2000)]
    found = read(as_lines(records), pred="p[*]", by=("site",))
    assert (len(found.pairs), found.skipped) == (MAX_RECORD_EVENTS, {"too_large": 2})
    deep = "[" * MAX_PATH_STEPS + "1,0" + "]" * MAX_PATH_STEPS
    path = "p" + "[0]" * MAX_PATH_STEPS
    assert read(f'{{"y_true": 1, "p": {deep}}}', pred=path).pred == [1]
    with pytest.raises(InputError, match=f"more than {MAX_PATH_STEPS} steps"):
        Monitor(pred=path + "[0]")


@pytest.mark.parametrize("form", [list, np.array, lambda row: list(np.array(row))], ids=range(3))
def test_lists_of_text_as_pandas_saves_them(run, write, form):
    true, pred = ["a", "b c", "it's"] * 10, ["a", "a", "it's"] * 10
    log = write(t=[form(true)], p=[form(pred)], deep=[np.array([pred])])
    for path in "p[*]", "deep[0][*]":
        overall = run.json(log, "--true", "t[*]", "--pred", path)["overall"]
        assert overall["labels"] == ["a", "b c", "it's"]
        assert overall["matrix"] == [[10, 0, 0], [10, 0, 0], [0, 0, 10]]


def test_a_class_keeps_its_scores_when_they_are_explained_too(run, write):
    scores = {"p0": [0.6, 0.1], "p1": [0.3, 0.7], "p2": [0.1, 0.2], "price": [5, 6]}
    words = ["--class-scores", "p*", "--explain", "p0", "--explain", "price"]
    matrix = run.json(write(y_true=[1, 2], **scores), *words)["overall"]["matrix"]
    assert matrix == [[0, 0, 0], [1, 0, 0], [0, 1, 0]]
    log = write(y_true=["b"], p_a=[0.6], p_b=[0.3], p_c=[0.1])
    words = [log, "--class-scores", "p_*", "--explain", "p_a"]
    assert "--classes" in run.error("report", *words)
    assert run.json(*words, "--classes", "a,b,c")["overall"]["accuracy"] == 0
