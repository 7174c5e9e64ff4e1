"""The answer for a whole topic, from its checkpoints alone."""

from __future__ import annotations

from streamtally._errors import InputError, show
from streamtally.monitor import rules
from streamtally.monitor.checkpoints import OFFSETS, Store
from streamtally.monitor.ledger import Ledger


def read(where: str, group: str | None, topic: str | None) -> tuple[Ledger, int]:
    """The merge of one stream's checkpoints, and its gaps. Consumers may be running meanwhile."""
    with Store(where, create=False) as store:
        streams = [stream for stream in store.streams() if not stream.group.endswith(OFFSETS)]
        chosen = [s for s in streams if group in (None, s.group) and topic in (None, s.topic)]
        if len({(stream.group, stream.topic) for stream in chosen}) != 1:
            listed = "; ".join(f"--group {show(s.group)} --topic {show(s.topic)}" for s in streams)
            problem = "several streams" if chosen else "no such checkpoints"
            mend = f"Choose from: {listed}." if streams else "Run streamtally watch first."
            raise InputError(f"{store.name} holds {problem}. {mend}")
        if (chosen[0].group, chosen[0].topic) == ("library", "join"):
            raise InputError(
                f"{store.name} is the state of a streamtally.Join. Open it with that, and report "
                "the file of its tally().save()."
            )
        checkpoints = store.load(chosen[0])
    found = [each for each in checkpoints if each.partition >= 0]
    if not found:
        raise InputError(f"{store.name} holds no counts yet. Let streamtally watch run first.")
    whole, *rest = (Ledger.from_bytes(each.data) for each in found)
    alerts = rules.stored(checkpoints, [whole, *rest])
    for ledger in rest:
        whole.merge(ledger)
    whole.alerts = whole.alerts or alerts
    return whole, sum(each.details.gaps for each in found)
