"""Two gloo ranks on loopback run once, and each test looks at a part of what they found."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics

import streamtally
from streamtally import Confusion, Decay, Grouped, InputError, Last, MergeError, Scores, Sliding

from .common import ROOT, assert_same_counts, documented, single_pass

ENVIRONMENT = {
    **os.environ,
    "PYTHONPATH": str(Path(streamtally.__file__).parents[1]),
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "OMP_NUM_THREADS": "1",
}
PATTERNS = {
    "confusion": (Confusion(), "y_pred"),
    "scores": (Scores(Sliding("10d", "1d")), "score"),
    "grouped": (Grouped(Confusion(Decay("3d")), ["year", "sex"]), "y_pred"),
}
CUTS = {"uneven": 1000, "first empty": 0, "second empty": 10**9}
REFUSED = {"no order": (Last(5), Last(5)), "unlike": (None, Sliding("1h"))}
Y_TRUE = np.random.default_rng(0).integers(0, 3, 200)


@pytest.fixture(scope="module")
def ranks(torch_python, simulated, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    tallies = {
        (kind, split): [
            single_pass(pattern, part, second, t="ts")
            for part in (simulated[:cut], simulated[cut:])
        ]
        for kind, (pattern, second) in PATTERNS.items()
        for split, cut in CUTS.items()
    }
    tallies["both empty"] = [Confusion(), Confusion()]
    for name, windows in REFUSED.items():
        tallies[name] = [single_pass(Confusion(window), simulated[:3]) for window in windows]
    given = {
        "tallies": tallies,
        "documented": documented("torch.distributed"),
        "y_true": Y_TRUE.tolist(),
        "table": np.random.default_rng(1).dirichlet([1, 1, 1], len(Y_TRUE)).tolist(),
    }
    (folder / "given").write_bytes(pickle.dumps(given))
    script = Path(__file__).with_name("torch_rank.py")
    processes = [
        subprocess.Popen([torch_python, script, rank, folder], env=ENVIRONMENT) for rank in "01"
    ]
    try:
        assert [process.wait(300) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    return [pickle.loads((folder / f"found-{rank}").read_bytes()) for rank in "01"]


@pytest.mark.parametrize("split", CUTS)
@pytest.mark.parametrize("kind", PATTERNS)
def test_every_rank_gets_the_single_pass_in_place(ranks, simulated, kind, split):
    pattern, second = PATTERNS[kind]
    first, other = (found[kind, split] for found in ranks)
    want = single_pass(pattern, simulated, second, t="ts")
    assert_same_counts(first, want, 1e-9 if kind == "grouped" else 0)
    assert first.to_bytes() == other.to_bytes()


def test_no_rank_has_data(ranks):
    assert [found["both empty"].total for found in ranks] == [0, 0]


@pytest.mark.parametrize("name", REFUSED)
def test_a_refused_merge_raises_on_every_rank_and_changes_nothing(ranks, name):
    for found in ranks:
        error, tally = found[name]
        assert isinstance(error, MergeError)
        assert tally.total == 3


def test_a_merged_tally_counts_on(ranks):
    for found in ranks:
        assert found["goes on"][1].matrix().tolist() == [[0, 0, 0], [1, 0, 1], [0, 0, 0]]


def test_outside_a_job_or_a_group_nothing_changes(ranks):
    assert [found["no job"].total for found in ranks] == [1, 1]
    assert [found["subgroup"].labels for found in ranks] == [[0], [1]]


def test_wrong_input_is_named(ranks):
    for name, message in [("no tally", "not a Tensor"), ("off the cpu", "y_true.cpu()")]:
        assert isinstance(ranks[0][name], InputError)
        assert message in str(ranks[0][name])


def test_a_padding_sampler_repeats_a_row_and_the_documented_loop_does_not(ranks):
    assert sorted(ranks[0]["padded"].matrix().diagonal()) == [1, 1, 1, 1, 2]
    assert [found["documented"].counts(1) for found in ranks] == [(2, 1, 1, 1)] * 2


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "bfloat16"])
def test_tensors_that_need_gradients_are_columns(ranks, dtype):
    found = ranks[0][f"torch.{dtype}"]
    table, positive = found["values"], Y_TRUE == 1
    overall = found["groups"].overall()
    for scores in (
        found["scores"],
        found["tall"],
        found["classes"][1],
        found["one by one"],
        overall,
    ):
        low, high = scores.roc_auc_bounds()
        assert low <= metrics.roc_auc_score(positive, table[:, 1]) <= high < low + 0.01
        assert scores.brier() == pytest.approx(metrics.brier_score_loss(positive, table[:, 1]))
    want = metrics.confusion_matrix(Y_TRUE, table.argmax(1), sample_weight=table[:, 0])
    np.testing.assert_allclose(found["confusion"].matrix(), want)
    want = metrics.f1_score(np.eye(3)[Y_TRUE], table.round(), average=None)
    np.testing.assert_allclose(found["sets"].f1(average=None), want)


def test_the_example(torch_python):
    command = [torch_python, ROOT / "examples/torch_evaluation.py"]
    run = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, timeout=300)
    assert run.returncode == 0, run.stderr
    assert "10,001 predictions" in run.stdout
