"""One of two gloo ranks: `torch_rank.py RANK FOLDER`. It leaves what it found in the folder."""

import pickle
import sys
from datetime import timedelta
from pathlib import Path

import numpy as np
import torch
from torch import distributed

import streamtally as st
from streamtally.torch import all_reduce

rank, folder = int(sys.argv[1]), Path(sys.argv[2])
given = pickle.loads((folder / "given").read_bytes())
found = {}


def attempt(function, *arguments):
    try:
        return function(*arguments)
    except st.Error as error:
        return error


def counted(tally, *columns, **named):
    tally.update_many(*columns, **named)
    return tally


found["no job"] = all_reduce(counted(st.Confusion(), [1], [1]))
distributed.init_process_group(
    "gloo", (folder / "store").as_uri(), timedelta(seconds=120), world_size=2, rank=rank
)
for name, tallies in given["tallies"].items():
    own = tallies[rank]
    result = attempt(all_reduce, own)
    found[name] = own if result is own else (result, own)

goes_on = all_reduce(counted(st.Grouped(st.Confusion(), "k"), [rank], [f"c{rank}"], ["c0"]))
goes_on.update(1, "c1", "c2")
found["goes on"] = goes_on
found["subgroup"] = all_reduce(counted(st.Confusion(), [rank], [rank]), distributed.new_group([1]))
found["no tally"] = attempt(all_reduce, torch.zeros(2))

rows = torch.utils.data.TensorDataset(torch.eye(2)[[0, 1, 1, 0, 1]], torch.tensor([0, 1, 1, 1, 0]))
exec(given["documented"], names := {"dataset": rows, "model": torch.nn.Identity()})
found["documented"] = names["cm"]
padded = list(torch.utils.data.DistributedSampler(rows))
found["padded"] = all_reduce(counted(st.Confusion(), padded, padded))
distributed.destroy_process_group()

y_true, table = torch.tensor(given["y_true"]), torch.tensor(given["table"], requires_grad=True)
for dtype in (torch.float64, torch.float32, torch.float16, torch.bfloat16):
    scores = table.to(dtype)
    assert scores.requires_grad
    column, weights = scores[:, 1], scores[:, 0]  # strided views
    found[str(dtype)] = {
        "values": np.array(scores.tolist()),
        "scores": counted(st.Scores(), y_true == 1, column),
        "tall": counted(st.Scores(), (y_true == 1).to(dtype)[:, None], scores[:, 1:2]),
        "classes": counted(st.ClassScores([0, 1, 2]), y_true, scores),
        "confusion": counted(st.Confusion(), y_true, scores.argmax(1), w=weights),
        "sets": counted(st.MultiLabel(), torch.eye(3, dtype=dtype)[y_true], scores.round()),
        "groups": counted(st.Grouped(st.Scores(), "y"), {"y": y_true}, y_true == 1, column),
    }
    one_by_one = found[str(dtype)]["one by one"] = st.Scores()
    for truth, score in zip(y_true == 1, column, strict=True):
        one_by_one.update(truth, score)
found["off the cpu"] = attempt(st.Confusion().update_many, y_true.to("meta"), y_true)
(folder / f"found-{rank}").write_bytes(pickle.dumps(found))
