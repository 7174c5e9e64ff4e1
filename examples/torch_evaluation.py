"""Evaluate a model of simulated data on two local ranks, counting each row exactly once.

It needs `pip install torch`.
"""

import os
import sys
import tempfile
from pathlib import Path

import torch
from torch import distributed
from torch.utils.data import DataLoader, TensorDataset

from streamtally import Confusion
from streamtally.torch import all_reduce

RANKS = 2


def evaluate(rank, store):
    distributed.init_process_group("gloo", store, rank=rank, world_size=RANKS)
    torch.manual_seed(0)  # Every rank makes the same model and data.
    model, features = torch.nn.Linear(8, 3), torch.randn(10_001, 8)
    dataset = TensorDataset(features, model(features + 0.3 * torch.randn(10_001, 8)).argmax(1))

    # DistributedSampler would repeat a row, to give both ranks as many.
    own_rows = range(rank, len(dataset), RANKS)
    cm = Confusion()
    with torch.no_grad():
        for x, y in DataLoader(dataset, batch_size=256, sampler=own_rows):
            cm.update_many(y, model(x).argmax(1))
    all_reduce(cm)

    if rank == 0:
        print(f"{cm.total:,.0f} predictions\n{cm.report()}")
    distributed.destroy_process_group()


if __name__ == "__main__":
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(evaluate, (Path(folder, "store").as_uri(),), RANKS)
