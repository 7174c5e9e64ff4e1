"""Merge the tallies of the ranks of a torch.distributed job."""

from __future__ import annotations

from typing import Any

import torch
from torch import distributed

from streamtally._errors import InputError
from streamtally.tallies import Tally, bundle
from streamtally.tallies.frames import T, total

__all__ = ["all_reduce"]


def all_reduce(tally: T, group: Any = None) -> T:
    """Make `tally` the merge of every rank's, the same on all of them, and return it.

    Like torch's own, this works in place, so call it once; to look in mid-loop, pass a
    `copy.copy`. Every rank must call it, with an empty tally if it had no data. A merge that is
    refused raises on every rank. Outside a distributed job it changes nothing.
    """
    if not isinstance(tally, Tally):
        raise InputError(f"all_reduce takes a tally, not a {type(tally).__name__}.")
    if not (distributed.is_available() and distributed.is_initialized()):
        return tally
    if distributed.get_rank(group) < 0:  # not a member of the group
        return tally
    whole = total(map(bundle.from_bytes, _gather(tally.to_bytes(), group)))
    merged = tally.clone().merge(whole)  # under this rank's own limits
    with tally._guard:
        tally._install(merged._export())
    return tally


def _gather(data: bytes, group: Any) -> list[bytes]:
    """Every rank's bytes. They travel as tensors, since the object collectives unpickle."""
    # The configuration reads like "cpu:gloo,cuda:nccl". A bare "cuda" is the current device.
    devices = [pair.split(":")[0] for pair in distributed.get_backend_config(group).split(",")]
    device = torch.device("cpu" if "cpu" in devices else devices[0])

    def gathered(own: Any) -> list[Any]:
        own = own.to(device)
        everyone = [torch.empty_like(own) for _ in range(distributed.get_world_size(group))]
        distributed.all_gather(everyone, own, group=group)
        return [part.cpu() for part in everyone]

    sizes = [int(size) for size in gathered(torch.tensor([len(data)]))]
    padded = torch.frombuffer(bytearray(data.ljust(max(sizes), b"\0")), dtype=torch.uint8)
    parts = zip(gathered(padded), sizes, strict=True)
    return [part[:size].numpy().tobytes() for part, size in parts]
