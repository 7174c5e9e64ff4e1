"""Costs, against a plain recount and an exact search over every score."""

import json
import math
import pickle

import numpy as np
import pandas as pd
import pytest

from streamtally import InputError, Monitor, Scores

COSTS = [(1, 20), (5, "amount"), ("fee", 0.5), ("fee", "amount")]


@pytest.fixture
def priced(log):
    rng = np.random.default_rng(1)
    amounts = rng.lognormal(2, 1, len(log)).round(2)
    return log.assign(amount=amounts, fee=rng.integers(0, 9, len(log)), id=range(len(log)))


def flags(fp, fn):
    return f"--cost-fp={fp}", f"--cost-fn={fn}"


def recount(rows, fp, fn, w=1.0):
    """The JSON's `cost`, with every distinct score tried as the threshold."""
    truth, score = rows.y_true.to_numpy() == 1, rows.score.to_numpy()
    fp, fn = (rows[cost] if isinstance(cost, str) else cost for cost in (fp, fn))
    stake = np.where(truth, fn, fp) * np.asarray(w, float)
    thresholds, place = np.unique(-score, return_inverse=True)
    added = np.bincount(place, np.where(truth, -stake, stake)).cumsum()
    costs = stake[truth].sum() + np.r_[0, added]
    best = int(np.argmax(costs <= costs.min() + 1e-9))
    return {
        "total": stake[truth != (rows.y_pred == 1)].sum(),
        "cheapest_threshold": -thresholds[best - 1] if best else None,
        "cheapest_total": costs[best],
    }


def expected(*arguments):
    return pytest.approx(recount(*arguments))


@pytest.mark.parametrize(("fp", "fn"), COSTS)
def test_a_log_its_saved_parts_and_its_store(run, write, priced, fp, fn):
    asked, path = flags(fp, fn), write(frame=priced)
    whole = expected(priced, fp, fn, priced.w)
    assert run.json(path, "--weight=w", *asked)["cost"] == whole

    for truth, rows in priced.groupby("y_true"):
        run("report", write("part.csv", rows), "--weight=w", *asked, f"--save={truth}.tally")
    run("merge", "1.tally", "0.tally", "-o", "all.tally")
    assert run.json("all.tally", *asked)["cost"] == whole

    watch = ["--weight=w", "--by=site", *asked, "--state=s.db", "--until-end", "--format=json"]
    run("watch", write("grows.csv", priced[:200]), *watch)
    assert json.loads(run("watch", write("grows.csv", priced), *watch).stdout)["cost"] == whole
    assert run.json("s.db", *asked)["cost"] == whole
    rows = priced[priced.site == "a"]
    assert run.json("s.db", "--where=site=a", *asked)["cost"] == expected(rows, fp, fn, rows.w)


@pytest.mark.parametrize(("fp", "fn"), [COSTS[0], COSTS[3]])
def test_the_cost_covers_the_events_of_the_headline(run, write, priced, fp, fn):
    call = [write(frame=priced), "--time=ts", *flags(fp, fn)]
    assert run.json(*call, "--last=100")["cost"] == expected(priced[-100:], fp, fn)
    assert run.json(*call, "--tumbling=1h")["cost"] == expected(priced[-60:], fp, fn)
    assert run.json(*call, f"--since={priced.ts[240]}")["cost"] == expected(priced[240:], fp, fn)
    assert run.json(*call, "--since=59m")["cost"] == expected(priced[-60:], fp, fn)
    faded = 0.5 ** ((priced.ts.max() - priced.ts) / 3600)
    assert run.json(*call, "--half-life=1h")["cost"] == expected(priced, fp, fn, faded)


def test_a_history_answers_for_numbers_and_by_whole_hours_for_columns(run, write, priced):
    priced = priced.assign(ts=1_767_225_600 + 60 * priced.id)
    watch = ["--time=ts", "--by=site", "--weight=w", "--cost-fn=amount", "--state=s", "--until-end"]
    for rows in priced[:270], priced:  # The hour that is cut here is stored twice.
        run("watch", write(frame=rows), *watch)
    since, late = f"--since={priced.ts[240]}", priced[240:]
    assert run.json("s", since, *flags(1, 20))["cost"] == expected(late, 1, 20, late.w)
    for where, rows in ([], late), (["--where=site=a"], late[late.site == "a"]):
        found = run.json("s", since, *where, *flags(3, "amount"))["cost"]
        assert found["total"] == pytest.approx(recount(rows, 3, "amount", rows.w)["total"])
        assert found["cheapest_total"] is None
    for asked in [f"--since={priced.ts[250]}", "--cost-fn=amount"], [since, "--cost-fn=fee"]:
        result = run("report", "s", *asked, "--require=cost<=1e9", "--format=json", status=1)
        assert set(json.loads(result.stdout)["cost"].values()) == {None}
        assert "There is no cost" in result.stderr

    monitor = Monitor(time="ts", cost_fn="amount")
    monitor.update_many(priced)
    cost = monitor.report(since=int(priced.ts[60]), until=int(priced.ts[180])).cost
    assert cost.total == pytest.approx(recount(priced[60:180], 1, "amount")["total"])


def test_a_range_from_before_a_column_was_counted_has_no_cost(run, write, priced):
    priced = priced.assign(ts=1_767_225_600 + 60 * priced.id)
    watch = ["--time=ts", "--state=s", "--until-end", "--accept-changes"]
    run("watch", write(frame=priced[:60]), *watch)
    run("watch", write(frame=priced), *watch, "--cost-fn=amount")
    # The hours that hold this range have as many priced events as it has events.
    cut = f"--since={priced.ts[30]}", f"--until={priced.ts[150]}"
    assert run.json("s", *cut, "--cost-fn=amount")["cost"]["total"] is None
    found = run.json("s", f"--since={priced.ts[60]}", "--cost-fn=amount")["cost"]["total"]
    assert found == pytest.approx(recount(priced[60:], 1, "amount")["total"])


@pytest.mark.parametrize(("fp", "fn"), [COSTS[0], COSTS[3]])
def test_among_the_rows_of_two_models_the_cost_is_the_champions(run, write, priced, fp, fn):
    priced = priced.assign(ts=1_767_225_600 + 60 * priced.id)
    new = priced.assign(score=1 - priced.score, y_pred=1 - priced.y_pred)
    rows = pd.concat([priced.assign(v="old"), new.assign(v="new")]).sort_values("id")
    models = ["--model=v", "--id=id", "--champion=old", "--challenger=new", "--time=ts"]
    call = [write(frame=rows), *models, *flags(fp, fn)]
    assert run.json(*call)["cost"] == expected(priced, fp, fn)
    pooled = Monitor(model="v", id="id", champion="old", challenger="new", cost_fp=fp, cost_fn=fn)
    assert pooled.read(call[0]).report()._charts.scores.cost == ()
    assert "The champion's errors cost" in run("watch", *call, "--state=s", "--until-end").stdout
    assert run.json("s", *flags(fp, fn))["cost"] == expected(priced, fp, fn)
    assert run.json("s", "--where=v=new", *flags(fp, fn))["cost"] == expected(new, fp, fn)
    found = run.json("s", f"--since={priced.ts[240]}", *flags(fp, fn))["cost"]["total"]
    assert found == pytest.approx(recount(priced[240:], fp, fn)["total"])


def test_a_cost_never_covers_only_some_of_the_events(run, write, priced):
    path = write(frame=priced)
    run("report", path, "--save=plain.tally")
    run("report", path, "--cost-fn=amount", "--save=amount.tally")
    run("report", path, "--cost-fn=fee", "--save=fee.tally")
    run("report", "amount.tally", path, "--save=more.tally")
    for paths in (
        ["plain.tally", path],
        [path, "plain.tally"],
        ["amount.tally", "fee.tally"],
        ["more.tally"],
    ):
        assert run.json(*paths, "--cost-fn=amount")["cost"]["total"] is None
    both = run.json("amount.tally", path, "--cost-fn=amount")["cost"]
    assert both == expected(priced, 1, "amount", 2)


def test_a_store_takes_another_number_but_not_another_column(run, write, priced):
    watch = ["watch", write(frame=priced[:200]), "--state=s", "--until-end", "--format=json"]
    run(*watch, *flags(1, "amount"))
    assert json.loads(run(*watch, *flags(7, "amount")).stdout)["cost"] == expected(
        priced[:200], 7, "amount"
    )
    write(frame=priced)
    assert "--cost-fn was 'amount'" in run.error(*watch, *flags(7, "fee"))
    after = json.loads(run(*watch, *flags(7, "fee"), "--accept-changes").stdout)
    assert (after["overall"]["total"], after["cost"]) == (400, expected(priced[200:], 7, "fee"))


@pytest.mark.parametrize("command", [["report"], ["watch", "--until-end", "--wait=1d"]])
def test_a_join_takes_the_costs_from_the_predictions(run, write, priced, command):
    labelled = priced[priced.id % 3 > 0]
    predictions = write("predictions.csv", priced.drop(columns="y_true"))
    labels = write("labels.csv", labelled[["id", "y_true", "ts"]])
    join = [f"--truth-from={labels}", "--id=id", "--time=ts", "--unit=site", "--format=json"]
    join += ["--challenger=y_pred", "--explain=site"]  # Their columns wait beside the costs.
    found = json.loads(run(*command, predictions, *join, *flags("fee", "amount")).stdout)
    assert found["cost"] == expected(labelled, "fee", "amount")


def test_monitors_add_up(priced):
    one, other = (Monitor(cost_fp=5, cost_fn="order.amount", pos_label="fraud") for _ in "ab")
    names = {0: "fine", 1: "fraud"}
    for place, row in enumerate(priced.itertuples()):
        event = {"y_true": names[row.y_true], "y_pred": names[row.y_pred], "score": row.score}
        (one if place % 2 else other).update(event | {"order": {"amount": row.amount}})
    report = (pickle.loads(pickle.dumps(one)) + other).report()
    assert report.to_dict()["cost"] == expected(priced, 5, "amount")
    assert "a false positive costs 5 and a miss its 'order.amount'" in report.to_html()


def test_a_row_needs_only_the_cost_of_its_own_error(run, write):
    path = write(y_true=[1, 0, 1, 1, 1], y_pred=[0, 1, 0, 0, 0], amount=[30, "", "", -1, "x"])
    report = run.json(path, *flags(2, "amount"))
    assert report["skipped"] == {"bad_cost": 2, "missing_cost": 1}
    assert report["cost"] == {"total": 32, "cheapest_threshold": None, "cheapest_total": None}


def test_the_sentence(run, write):
    path = write(y_true=[0, 1, 0, 1, 0], score=[0.1, 0.3, 0.4, 0.6, 0.9])
    said = " ".join(run("report", path, *flags(2, 1500)).stdout.split())
    assert "The errors cost 1,502, where a false positive costs 2 and a miss 1,500. " in said
    assert "At the cheapest threshold, 0.3, they would cost 4." in said
    said = " ".join(run("report", path, "--cost-fp=9").stdout.split())
    assert "No threshold is cheaper than flagging nothing, which would cost 2." in said


def test_costs_that_cannot_work(run, write, priced):
    path = write(frame=priced)
    for bad in "-1", "nan", "inf", "":
        assert "or the name of a column" in run.error("report", path, f"--cost-fp={bad}")
    assert "Try --cost-fn amount" in run.error("report", path, "--cost-fn=amout")
    result = run("report", write(y_true=["a", "b"], y_pred=["b", "b"]), "--cost-fp=2")
    assert "--pos-label" in result.stderr and "errors cost" not in result.stdout


def test_the_edges_of_cheapest_threshold():
    scores = Scores()
    assert math.isnan(scores.cheapest_threshold())
    scores.update_many([1, 0, 1, 0], [0.2, 0.4, 0.6, 1.0])
    assert scores.cheapest_threshold() == math.inf  # a tie with 0.6 and 0.2
    assert scores.at(math.inf).counts(1)[:3] == (0, 0, 2)
    assert scores.cheapest_threshold(fp=1e307, fn=1e308) == 0.2
    for bad in -1, math.nan, math.inf, "1":
        with pytest.raises(InputError, match="is no cost"):
            scores.cheapest_threshold(fn=bad)


def assert_near_the_exact_search(rows):
    rows = rows.assign(amount=np.random.default_rng(0).lognormal(1, 1, len(rows)))  # simulated
    for fp, fn in (1, 1), (1, 5), (5, 1), (1, 20), (20, 1), (1, 100), (100, 1), (3, "amount"):
        monitor = Monitor(cost_fp=fp, cost_fn=fn)
        monitor.update_many(rows)
        cost, exact = monitor.report().cost, recount(rows, fp, fn)["cheapest_total"]
        threshold = math.inf if cost.cheapest_threshold is None else cost.cheapest_threshold
        paid = recount(rows.assign(y_pred=rows.score >= threshold), fp, fn)["total"]
        assert cost.cheapest_total == pytest.approx(paid)
        assert exact * (1 - 1e-9) <= paid <= exact * 1.005


def test_the_cheapest_threshold_on_the_census_log(real_logs):
    assert_near_the_exact_search(pd.read_parquet(real_logs / "census_ma_employment.parquet"))


def test_the_cheapest_threshold_on_a_simulated_log():
    rng = np.random.default_rng(0)
    score = rng.beta(0.6, 0.6, 50_000)
    rows = pd.DataFrame({"y_true": rng.random(len(score)) < score, "score": score})
    assert_near_the_exact_search(rows.assign(y_pred=score >= 0.5).astype({"y_true": int}))
